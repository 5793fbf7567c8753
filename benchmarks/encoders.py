"""mJ-Net's embedding at every pixel: shared between patches, and patch by patch. CPU time, one thread.

An argument names a trained mJ-Net of 30 frames to use instead of random weights.
"""

import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch

from tissuefate.networks.encoder import Encoder
from tissuefate.networks.spec import Spec

BATCHES, ROUNDS = (4, 8, 16, 32, 64), 3


def regions():
    """On a slice of 512 x 512 at 0.45 mm. The target holds for the first two."""
    y, x = np.indices((512, 512))
    tiles = np.zeros(y.shape, bool)
    for top, left in np.random.default_rng(0).integers(100, 400, (40, 2)):
        tiles[top : top + 9, left : left + 9] = True
    brain = np.hypot((y - 256) / 190, (x - 256) / 150) < 1
    return {
        "a whole brain": brain,
        "a lesion": np.hypot((y - 250) / 70, (x - 170) / 45) < 1,
        "40 scattered tiles of 9 x 9": tiles,
        "every fourth pixel of every fourth row": brain & (y % 4 == 0) & (x % 4 == 0),
        "200 lone pixels": brain & (np.random.default_rng(0).random(y.shape) < 200 / brain.sum()),
    }


def per_second(blocks):
    start = time.process_time()
    count = sum(map(len, blocks))
    return count / (time.process_time() - start)


@torch.no_grad()
def main(encoder):
    frames, places = torch.randn(30, 512, 512), {name: np.nonzero(mask) for name, mask in regions().items()}
    rows, columns = places["a lesion"]
    patches = [frames[:, y - 8 : y + 8, x - 8 : x + 8] for y, x in zip(rows[::20], columns[::20], strict=True)]
    patches, found = torch.stack(patches), np.concatenate(list(encoder.embed(frames, rows, columns)))
    error = np.abs(found[::20] - encoder.network.embed(patches).numpy()).max()
    slow, fast = dict.fromkeys(BATCHES, 0.0), dict.fromkeys(places, 0.0)
    for _ in range(ROUNDS):
        for batch in BATCHES:
            slow[batch] = max(slow[batch], per_second(map(encoder.network.embed, patches.split(batch))))
        for name, where in places.items():
            fast[name] = max(fast[name], per_second(encoder.embed(frames, *where)))
    best = max(slow, key=slow.get)
    print(f"patch by patch, in batches of {best}: {slow[best]:.0f}/s; the values differ by {error:.1e} at most")
    for name, rate in fast.items():
        print(f"{name}, {len(places[name][0])} pixels: {rate:.0f}/s, {rate / slow[best]:.1f} times")
    return min(fast["a whole brain"], fast["a lesion"]) >= 6 * slow[best] and error <= 1e-4


def untrained():
    plain = {"frame_times_s": None, "clock": "start", "preprocessing": "window", "trained_on": None}
    encoder = Encoder.untrained(Spec(architecture="mjnet", frames=30, pixel_mm=(0.45, 0.45), **plain))
    encoder.network.eval()
    return encoder


if __name__ == "__main__":
    torch.manual_seed(0)
    is_met = main(Encoder.load(sys.argv[1]) if sys.argv[1:] else untrained())
    sys.exit(0 if is_met else "The dense embedding missed its target.")
