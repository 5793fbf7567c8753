"""Training examples. Slices are prepared once into a file of pixels, and each batch reads only those that it needs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from ..base.arrays import Array
from ..study import Patient
from .inputs import NetworkInput
from .mjnet import PATCH, PATCH_STRIDE
from .procedures import procedure_for
from .spec import CLASSES, Spec

BRAIN, PENUMBRA, CORE = map(CLASSES.index, ("brain", "penumbra", "core"))
# How far an example's gain may lie from 1, and the SD of its change in level, in the units of the network's input.
_GAIN, _LEVEL = 0.15, 0.05


class Examples:
    """``places`` holds (slice, row, column) for mJ-Net's patches, or for nnU-Net's, which may be whole slices."""

    def __init__(self, patients: Sequence[Patient], spec: Spec, path: Path) -> None:
        self._size = spec.unet.patch_size if spec.unet else (PATCH, PATCH)
        self.has_lesion, places, weights, shapes = False, [], [], []
        # Written through a memory map, a full disk would kill the process without a word.
        with path.open("wb") as file:
            for number, (frames, labels) in enumerate(one for patient in patients for one in _slices(patient, spec)):
                file.write(np.dstack([frames, labels]).astype(np.float16).tobytes())
                windows = sliding_window_view(labels, self._size)[::PATCH_STRIDE, ::PATCH_STRIDE].max(axis=(2, 3))
                corners = np.argwhere(windows >= BRAIN) * PATCH_STRIDE
                places.append(np.column_stack([np.full(len(corners), number), corners]).astype(np.int32))
                weights.append(np.take(procedure_for(spec).odds, windows[windows >= BRAIN]))
                shapes.append(labels.shape)
                self.has_lesion |= bool(labels.max() > BRAIN)
        self.places, self._cumulative = np.concatenate(places), np.cumsum(np.concatenate(weights))
        self._shapes: Array = np.array(shapes)
        self._starts: Array = np.cumsum([0, *np.prod(shapes, axis=1)])
        # A row for each pixel: its frames, and then its label.
        self._pixels = np.asarray(np.memmap(path, np.float16, "r")).reshape(-1, spec.frames + 1)

    def slices(self, most: int) -> Iterator[tuple[Tensor, Array]]:
        """Whole slices and their labels, spread evenly through the scans."""
        for number in np.unique(np.linspace(0, len(self._shapes) - 1, most).round().astype(int)):
            pixels = self._pixels[self._starts[number] : self._starts[number + 1]].reshape(*self._shapes[number], -1)
            yield torch.tensor(pixels[..., :-1]).float().permute(2, 0, 1), pixels[..., -1]

    def batches(self, size: int, seed: int, first: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Inputs and labels from step ``first`` on. Each depends only on the seed and its step's number."""
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(self._read, size, np.random.default_rng([seed, step])) for step in count(first))
            # The next batch is read while the network works on this one.
            for read, _ in pairwise(reads):
                pixels, gain, level = (torch.from_numpy(part).to(device).float() for part in read.result())
                frames, labels = pixels[..., :-1], pixels[..., -1:]
                yield ((frames * gain + level) * (labels > 0)).permute(0, 3, 1, 2), labels[..., 0].long()

    def _read(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Mirrored and shifted examples, and a gain and level for each."""
        drawn = self.places[np.searchsorted(self._cumulative, rng.random(size) * self._cumulative[-1])]
        corners = drawn[:, 1:] + rng.integers(-PATCH_STRIDE // 2, PATCH_STRIDE // 2 + 1, (size, 2))
        shapes, spans = self._shapes[drawn[:, 0]], []
        for axis, side in enumerate(self._size):
            span = (corners[:, [axis]] + np.arange(side)).clip(0, shapes[:, [axis]] - 1)
            spans.append(np.where(rng.random((size, 1)) < 0.5, span, span[:, ::-1]))
        row_starts = self._starts[drawn[:, :1]] + spans[0] * shapes[:, 1:]
        pixels, each = self._pixels.take(row_starts[..., None] + spans[1][:, None], axis=0), (size, 1, 1, 1)
        return pixels, rng.uniform(1 - _GAIN, 1 + _GAIN, each), rng.normal(0, _LEVEL, each)


def _slices(patient: Patient, spec: Spec) -> Iterator[tuple[Array, Array]]:
    """Each slice as (row, column, frame), with its labels."""
    prepared, masks = NetworkInput(patient.series(), spec), patient.masks()
    assert masks.core
    assert masks.penumbra
    classes = np.select([masks.core.values, masks.penumbra.values], [CORE, PENUMBRA], BRAIN).astype(np.uint8)
    pixels = prepared.pixels()
    for number in prepared.numbers:
        measured = classes[number] * ~np.isnan(prepared.series.slice(number)).any(axis=0)
        yield prepared.slice(number).permute(1, 2, 0).numpy(), measured.ravel()[pixels] * (pixels >= 0)
