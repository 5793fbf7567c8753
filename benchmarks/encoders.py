"""mJ-Net's embedding at every pixel: shared between patches, and patch by patch. CPU time, one thread."""

import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch

from tissuefate.networks.dense import DenseMJNet
from tissuefate.networks.mjnet import MJNet


def per_second(function):
    start = time.process_time()
    found = torch.cat(list(function()))
    return len(found) / (time.process_time() - start), found


@torch.no_grad()
def main():
    torch.manual_seed(0)
    network, frames = MJNet().eval(), torch.randn(30, 512, 512)
    # A band across one hemisphere. The slow way does every eighth pixel of it.
    rows, columns = np.mgrid[240:272, 90:250].reshape(2, -1)
    patches = torch.stack(
        [frames[:, y - 8 : y + 8, x - 8 : x + 8] for y, x in zip(rows[::8], columns[::8], strict=True)]
    )
    dense, slow, fast = DenseMJNet(network), 0.0, 0.0
    for _ in range(3):
        for batch in (8, 64):
            rate, expected = per_second(lambda batch=batch: map(network.embed, patches.split(batch)))
            slow = max(slow, rate)
        rate, found = per_second(lambda: dense.embed(frames, rows, columns))
        fast = max(fast, rate)
    error = float((found[::8] - expected).abs().max())
    print(f"patch by patch {slow:.0f}/s, dense {fast:.0f}/s: {fast / slow:.1f} times; largest difference {error:.1e}")
    return fast >= 6 * slow and error <= 1e-4


if __name__ == "__main__":
    sys.exit(0 if main() else "The dense embedding missed its target.")
