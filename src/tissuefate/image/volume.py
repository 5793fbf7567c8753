"""Three-dimensional images and masks. The type picks the interpolation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from ..base.arrays import Array, Bools
from ..base.parallel import thread_map
from . import morphology, resample
from .grid import Grid, Transform, Triple


@dataclass(frozen=True, eq=False)
class Image:
    """Measurements on a grid: float32, with NaN where nothing was measured."""

    values: Array
    grid: Grid

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", _checked(self.values, self.grid, np.float32))

    def above(self, threshold: float) -> Mask:
        return Mask(self.values > threshold, self.grid)

    def below(self, threshold: float) -> Mask:
        return Mask(self.values < threshold, self.grid)

    def measured(self) -> Mask:
        return Mask(np.isfinite(self.values), self.grid)

    def within(self, mask: Mask) -> Image:
        """The same image, not measured outside ``mask``."""
        return Image(np.where(_on(self.grid, mask), self.values, np.float32("nan")), self.grid)

    def values_in(self, mask: Mask) -> Array:
        """The measured values inside ``mask``, flat."""
        values = self.values[_on(self.grid, mask)]
        return values[np.isfinite(values)]

    def smoothed(self, sigma_mm: float, *, in_plane: bool = False) -> Image:
        """A Gaussian average over the measured voxels, which are the only ones to get a value."""
        sigma = sigma_mm / _spacing(self.grid, in_plane)
        sigma[sigma < 0.3] = 0
        known = np.isfinite(self.values)
        blurred = partial(scipy.ndimage.gaussian_filter, sigma=sigma, truncate=3)
        if known.all():
            return Image(blurred(self.values, mode="nearest"), self.grid)
        box = morphology.bounding_box(known)
        parts = np.where(known[box], self.values[box], 0), known[box].astype(np.float32)
        total, weight = thread_map(partial(blurred, mode="constant"), parts)
        result = np.full(self.grid.shape, np.nan, np.float32)
        np.divide(total, weight, out=result[box], where=known[box])
        return Image(result, self.grid)

    def binned(self, factors: Triple) -> Image:
        return Image(resample.bin_mean(self.values, factors), self.grid.binned(factors))

    def at(self, points: Array) -> Array:
        """Interpolated values at world points (n, 3); NaN outside the grid."""
        return resample.sample(self.values, points, np.linalg.inv(self.grid.affine))

    def resampled_to(self, grid: Grid, through: Transform | None = None, *, nearest: bool = False) -> Image:
        """The image on another grid, untouched if that only reorders the axes. ``through`` leads to that world."""
        index_map = grid.index_map(self.grid, through)
        values = resample.reordered(self.values, index_map, grid.shape)
        if values is None and nearest:
            values = resample.nearest(self.values, index_map, grid.shape, np.nan)
        return Image(resample.linear(self.values, index_map, grid.shape) if values is None else values, grid)

    def onto(self, region: Mask) -> Image:
        """Copied onto the voxels of a region on any grid, and not measured around it."""
        return self.resampled_to(region.grid, nearest=True).within(region)


@dataclass(frozen=True, eq=False)
class Mask:
    """A region on a grid. Sizes are radii in mm."""

    values: Bools
    grid: Grid

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", _checked(self.values, self.grid, bool))

    @classmethod
    def empty(cls, grid: Grid) -> Mask:
        return cls(np.zeros(grid.shape, bool), grid)

    @classmethod
    def full(cls, grid: Grid) -> Mask:
        return cls(np.ones(grid.shape, bool), grid)

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.values & _on(self.grid, other), self.grid)

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.values | _on(self.grid, other), self.grid)

    def __sub__(self, other: Mask) -> Mask:
        return Mask(self.values > _on(self.grid, other), self.grid)

    def __invert__(self) -> Mask:
        return Mask(~self.values, self.grid)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.values))

    @property
    def volume_ml(self) -> float:
        return self.count * self.grid.voxel_ml

    def points(self) -> Array:
        """World coordinates (n, 3) of the voxels inside, in array order."""
        return self.grid.to_world(np.argwhere(self.values))

    def dilated(self, radius_mm: float, *, in_plane: bool = False) -> Mask:
        return Mask(morphology.dilate(self.values, _spacing(self.grid, in_plane), radius_mm), self.grid)

    def eroded(self, radius_mm: float, *, in_plane: bool = False) -> Mask:
        return Mask(morphology.erode(self.values, _spacing(self.grid, in_plane), radius_mm), self.grid)

    def opened(self, radius_mm: float, *, in_plane: bool = False) -> Mask:
        return self.eroded(radius_mm, in_plane=in_plane).dilated(radius_mm, in_plane=in_plane)

    def closed(self, radius_mm: float, *, in_plane: bool = False) -> Mask:
        return self.dilated(radius_mm, in_plane=in_plane).eroded(radius_mm, in_plane=in_plane)

    def filled(self) -> Mask:
        """With the holes of each slice filled."""
        return Mask(morphology.fill_holes(self.values), self.grid)

    def without_specks(self, smaller_than_ml: float) -> Mask:
        labels, counts = morphology.components(self.values)
        return Mask((counts * self.grid.voxel_ml >= max(smaller_than_ml, 1e-9))[labels], self.grid)

    def pieces_touching(self, seeds: Mask) -> Mask:
        """The connected pieces that hold a seed."""
        labels, counts = morphology.components(self.values)
        keep = np.zeros(len(counts), bool)
        keep[labels[self.values & _on(self.grid, seeds)]] = True
        return Mask(keep[labels], self.grid)

    def distance_mm(self) -> Image:
        """The distance from each voxel to the region: 0 inside, and not measured if the region is empty."""
        if not self.values.any():
            return Image(np.full(self.grid.shape, np.nan), self.grid)
        return Image(scipy.ndimage.distance_transform_edt(~self.values, self.grid.spacing_mm), self.grid)

    def resampled_to(self, grid: Grid, through: Transform | None = None) -> Mask:
        """The region on another grid, by nearest neighbour. ``through`` leads to that grid's world."""
        index_map = grid.index_map(self.grid, through)
        values = resample.reordered(self.values, index_map, grid.shape)
        return Mask(resample.nearest(self.values, index_map, grid.shape, False) if values is None else values, grid)

    def onto(self, region: Mask) -> Mask:
        """The part of a region on any grid that lies in this one."""
        return self.resampled_to(region.grid) & region


def _checked(values: Array, grid: Grid, dtype: type) -> Array:
    if values.shape != grid.shape:
        raise ValueError(f"Values of shape {values.shape} don't fit a grid of shape {grid.shape}.")
    return np.ascontiguousarray(values, dtype=dtype)


def _on(grid: Grid, mask: Mask) -> Bools:
    if mask.grid is not grid and not mask.grid.matches(grid):
        raise ValueError("The mask is on another grid. Call resampled_to first.")
    return mask.values


def _spacing(grid: Grid, in_plane: bool) -> Array:
    return grid.spacing_mm * [np.inf if in_plane else 1, 1, 1]
