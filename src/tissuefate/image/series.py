"""A dynamic scan."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array
from ..base.parallel import thread_map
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

    def binned(self, factors: Triple) -> Series:
        """The float32 block means of every frame."""
        grid = self.grid.binned(factors)
        values = np.empty((len(self), *grid.shape), np.float32)
        thread_map(lambda n: resample.bin_mean(self.values[n], factors, out=values[n]), range(len(self)))
        return Series(values, grid, resample.bin_mean(self.times_s[None], (1, 1, factors[0]))[0].astype(float))

    def cropped(self, box: tuple[slice, ...]) -> Series:
        """A view of the part that ``values[frame][box]`` covers."""
        return Series(self.values[:, *box], self.grid.cropped(box), self.times_s[:, box[0]])

    def frames(self, which: slice | Array) -> Series:
        """Some of the frames, at their own times."""
        return replace(self, values=self.values[which], times_s=self.times_s[which])
