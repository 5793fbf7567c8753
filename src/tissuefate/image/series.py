"""A dynamic scan, whole or frame by frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array
from . import resample
from .grid import Grid, Triple
from .volume import Image


@dataclass(frozen=True, eq=False)
class Series:
    """Finite values (frame, slice, row, column) as int16 or float32, on an axial grid with square corners.

    ``times_s`` is (frame, slice), since a slice may be sampled at times of its own. It starts at 0 and rises.
    """

    values: Array
    grid: Grid
    times_s: Array

    def __post_init__(self) -> None:
        if self.values.shape[1:] != self.grid.shape or self.times_s.shape != self.values.shape[:2]:
            raise ValueError(
                f"Values {self.values.shape}, grid {self.grid.shape} and times {self.times_s.shape} don't fit together."
            )

    def __len__(self) -> int:
        return len(self.values)

    def frame(self, number: int) -> Image:
        return Image(self.values[number], self.grid)

    def one_by_one(self) -> Frames:
        return Frames(self.values.__iter__, self.grid, self.times_s)

    def without_voxels(self) -> Series:
        """The times alone, which leaves the memory of the values free."""
        return replace(empty := self.cropped(np.s_[:, :0, :0]), values=empty.values.copy())

    def cropped(self, box: tuple[slice, ...]) -> Series:
        """A view of the part that ``values[frame][box]`` covers."""
        return Series(self.values[:, *box], self.grid.cropped(box), self.times_s[:, box[0]])

    def frames(self, which: slice | Array) -> Series:
        """Some of the frames, at their own times."""
        return replace(self, values=self.values[which], times_s=self.times_s[which])


@dataclass(frozen=True, eq=False)
class Frames:
    """A ``Series`` that needn't fit in memory: each call of ``read`` goes through its frames, one at a time."""

    read: Callable[[], Iterable[Array]]
    grid: Grid
    times_s: Array

    def whole(self) -> Series:
        """As int16 if that loses nothing."""
        values: Array = np.empty((len(self.times_s), *self.grid.shape), np.int16)
        for number, frame in enumerate(self.read()):
            with np.errstate(invalid="ignore"):
                if values.dtype == np.int16 != frame.dtype and not np.array_equal(frame, frame.astype(np.int16)):
                    earlier, values = values[:number], np.empty(values.shape, np.float32)
                    values[:number] = earlier
            values[number] = frame
        return Series(values, self.grid, self.times_s)

    def binned(self, factors: Triple, *, rounded: bool = False) -> Series:
        """The block means of every frame, as float32 or ``rounded`` to int16."""
        grid = self.grid.binned(factors)
        values = np.empty((len(self.times_s), *grid.shape), np.int16 if rounded else np.float32)
        for target, frame in zip(values, self.read(), strict=True):
            means = resample.bin_mean(frame, factors, out=None if rounded else target)
            if rounded:
                target[:] = np.rint(means, out=means)
        return Series(values, grid, self.binned_times(factors[0]))

    def binned_times(self, slices: int) -> Array:
        return resample.bin_mean(self.times_s[None], (1, 1, slices))[0].astype(float) if slices > 1 else self.times_s
