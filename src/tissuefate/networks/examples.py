"""Training examples. Slices are prepared once into files, and each batch reads only what it needs of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from ..base.arrays import Array
from ..study import StudyPatient
from .inputs import NetworkInput
from .mjnet import PATCH, PATCH_STRIDE
from .spec import CLASSES, Spec

BRAIN, PENUMBRA, CORE = map(CLASSES.index, ("brain", "penumbra", "core"))
_LESION_WEIGHT = 6.0


class Examples:
    """``places`` holds (scan, slice, row, column) for mJ-Net's patches, or for nnU-Net's whole slices."""

    def __init__(self, patients: Sequence[StudyPatient], spec: Spec, folder: Path) -> None:
        folder.mkdir()
        self._folder, self._size = folder, spec.unet.patch_size if spec.unet else (PATCH, PATCH)
        self.lesion_areas: list[tuple[int, int, int]] = []
        places, weights = [np.empty((0, 4), np.int32)], [np.empty(0)]
        for scan, patient in enumerate(patients):
            for number, labels in enumerate(self._write(scan, patient, spec)):
                windows = sliding_window_view(labels, self._size)[::PATCH_STRIDE, ::PATCH_STRIDE].max(axis=(2, 3))
                corners = np.argwhere(windows >= BRAIN) * PATCH_STRIDE
                places.append(np.column_stack([np.full((len(corners), 2), (scan, number)), corners]).astype(np.int32))
                weights.append(np.where(windows[windows >= BRAIN] > BRAIN, _LESION_WEIGHT, 1.0))
                self.lesion_areas.append((scan, number, int(np.count_nonzero(labels > BRAIN))))
        self.places, self._cumulative = np.concatenate(places), np.cumsum(np.concatenate(weights))

    def slice(self, scan: int, number: int) -> tuple[torch.Tensor, Array]:
        frames, labels = self._open(scan, number)
        return torch.from_numpy(frames.astype(np.float32)).permute(2, 0, 1), np.array(labels)

    def batch(self, size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Lesions are drawn six times as often. Each example is mirrored, shifted, and changed in gain and level."""
        inputs, targets = [], []
        drawn = np.searchsorted(self._cumulative, rng.random(size) * self._cumulative[-1])
        for scan, number, y, x in self.places[drawn]:
            frames, labels = self._open(scan, number)
            shift = rng.integers(-PATCH_STRIDE // 2, PATCH_STRIDE // 2 + 1, 2)
            rows = np.clip(y + shift[0] + np.arange(self._size[0]), 0, labels.shape[0] - 1)[:: rng.choice([1, -1])]
            columns = np.clip(x + shift[1] + np.arange(self._size[1]), 0, labels.shape[1] - 1)[:: rng.choice([1, -1])]
            targets.append(labels[np.ix_(rows, columns)])
            changed = frames[np.ix_(rows, columns)].astype(np.float32) * rng.uniform(0.85, 1.15) + rng.normal(0, 0.05)
            inputs.append(changed * (targets[-1] > 0)[..., None])
        return torch.from_numpy(np.array(inputs)).permute(0, 3, 1, 2), torch.from_numpy(np.array(targets)).long()

    def _path(self, scan: int, number: int, part: str) -> Path:
        return self._folder / f"{scan}-{number}-{part}.npy"

    def _open(self, scan: int, number: int) -> list[Array]:
        return [np.load(self._path(scan, number, part), mmap_mode="r") for part in ("frames", "labels")]

    def _write(self, scan: int, patient: StudyPatient, spec: Spec) -> Iterator[Array]:
        prepared, masks = NetworkInput(patient.series(), spec), patient.masks()
        assert masks.core
        assert masks.penumbra
        classes = np.select([masks.core.values, masks.penumbra.values], [CORE, PENUMBRA], BRAIN).astype(np.uint8)
        pixels = prepared.pixels()
        for place, number in enumerate(prepared.numbers):
            measured = classes[number] * ~np.isnan(prepared.series.slice(number)).any(axis=0)
            labels = measured.ravel()[pixels] * (pixels >= 0)
            frames = prepared.slice(number).permute(1, 2, 0).half().contiguous().numpy()
            # Written through a memory map, a full disk would kill the process without a word.
            np.save(self._path(scan, place, "frames"), frames)
            np.save(self._path(scan, place, "labels"), labels)
            yield labels
