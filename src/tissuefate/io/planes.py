"""From parallel slices at any positions to an orthogonal, even grid. Shear and spacing come from positions alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..image import Grid
from .limits import check_size, check_voxel_size

# Positions are often printed to a tenth of a millimetre.
_ROUNDING_MM = 0.11
_SAME_MOMENT_S = 0.25
_WIDEST_GAP_MM = 30.0


@dataclass(frozen=True)
class Planes:
    """The grid that a stack of slices goes onto, and each slice's first pixel as an index (k, row, column) in it.

    There are no ``corners`` if the slices are on the grid already.
    """

    grid: Grid
    corners: Array | None = None

    def resample(self, values: Array, outside: float, times_s: Array | None = None) -> Array:
        """One frame on the grid. ``times_s`` (frame, slice) are those of its scan."""
        if (corners := self.corners) is None:
            return values
        below, above, weights = self._blend(corners, np.zeros((1, len(values))) if times_s is None else times_s)
        result = np.full(self.grid.shape, outside, np.float32)

        def one_slice(new: int) -> None:
            for old, weight in ((below[new], 1 - weights[new]), (above[new], weights[new])):
                if weight:
                    _add_shifted(result[new], values[old] - np.float32(outside), corners[old, 1:], weight)

        thread_map(one_slice, range(len(result)))
        return result

    def times(self, times_s: Array) -> Array:
        """Those of the grid's slices."""
        if self.corners is not None:
            below, above, weights = self._blend(self.corners, times_s)
            times_s = times_s[:, below] * (1 - weights) + times_s[:, above] * weights
        return times_s - times_s.min()

    def _blend(self, corners: Array, times_s: Array) -> tuple[Array, Array, Array]:
        """For each new slice the old ones around it, and the weight of the upper."""
        place = np.interp(np.arange(self.grid.shape[0]), corners[:, 0], np.arange(len(corners))).round(2)
        below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
        # A blend of two slabs of a shuttle scan would belong to neither's moment, so the nearer slice is taken whole.
        apart = np.abs(times_s[:, above] - times_s[:, below]).max(axis=0) > _SAME_MOMENT_S
        return below, above, np.where(apart, np.rint(place - below), place - below)


def _add_shifted(target: Array, image: Array, corner: Array, weight: float) -> None:
    (row, column), (down, across) = np.floor(corner).astype(int), corner % 1
    for top, row_share in ((row, 1 - down), (row + 1, down)):
        for left, share in ((column, row_share * (1 - across)), (column + 1, row_share * across)):
            if share:
                target[top : top + image.shape[0], left : left + image.shape[1]] += image * np.float32(share * weight)


def fit_planes(where: Path, origins: Array, steps: Array, shape: tuple[int, ...], notes: Notes) -> Planes:
    """Lay a grid over slices of ``shape`` (frames, rows, columns) whose first pixels lie at ``origins``, in order.

    The columns of ``steps`` are the world steps along the normal, down a slice and across it. The length of the
    first counts only for a lone slice.
    """
    sizes = np.linalg.norm(steps, axis=0)
    check_voxel_size(where, tuple(sizes[1:]))
    axes = steps / sizes
    offsets_mm = (origins - origins[0]) @ np.linalg.inv(axes).T
    depth, drift = offsets_mm[:, 0], offsets_mm[:, 1:]
    count = len(depth)
    is_even = count < 3 or np.abs(depth - np.linspace(0, depth[-1], count)).max() < max(
        _ROUNDING_MM, 0.02 * depth[-1] / (count - 1)
    )
    is_straight = np.abs(drift).max() < _ROUNDING_MM
    if is_even:
        depth = np.linspace(0, depth[-1], count)
    else:
        count = round(depth[-1] / _common_step(where, np.diff(depth), notes)) + 1
    if count > 1:
        sizes[0] = depth[-1] / (count - 1)
    check_voxel_size(where, tuple(sizes[::-1]))
    if is_straight:
        drift = np.zeros_like(drift)
    else:
        tilt = np.degrees(np.arctan2(np.linalg.norm(drift[-1]), depth[-1]))
        notes.add(f"The slices are sheared, as by a gantry tilt of {tilt:.1f}°, and were shifted onto a square grid.")
    if not is_even:
        gaps = np.diff(depth)
        notes.add(
            f"The slices lie {gaps.min():.2f} to {gaps.max():.2f} mm apart, and were resampled to {sizes[0]:.2f}."
        )

    corners = (np.column_stack([depth, drift]) / sizes).round(3)
    first = np.floor(corners.min(axis=0))
    corners -= first
    rows, columns = (int(size) for size in np.ceil(corners[:, 1:].max(axis=0)) + shape[1:])
    check_size(where, shape[0], (count, rows, columns))
    affine = np.eye(4)
    affine[:3, :3] = axes * sizes
    affine[:3, 3] = origins[0] + affine[:3, :3] @ first
    return Planes(Grid((count, rows, columns), affine), None if is_even and is_straight else corners)


def _common_step(where: Path, gaps: Array, notes: Notes) -> float:
    """The finest step that isn't a one-off, such as the overlap where two slabs meet."""
    beside = np.maximum(np.r_[0, gaps[:-1]], np.r_[gaps[1:], 0])
    wide = gaps > 1.75 * beside
    # Wide steps that recur are how the scan was planned, unless they are too wide to bridge.
    for number in np.flatnonzero(wide & ((3 * wide.sum() <= len(gaps) + 1) | (gaps > _WIDEST_GAP_MM))):
        gap = f"a gap of {gaps[number]:.1f} mm between slices {number + 1} and {number + 2}"
        if gaps[number] > _WIDEST_GAP_MM:
            raise InputError(f"{where}: there is {gap}. Export the missing slices too, or each slab on its own.")
        notes.add(f"There is {gap}, where the tissue was interpolated.", "review")
    alike = (np.abs(gaps[:, None] - gaps) < 0.05 * gaps).sum(axis=0)
    common = gaps[alike >= max(2, 0.15 * len(gaps))]
    return float(np.median(common[common < 1.05 * common.min()]) if common.size else np.median(gaps))
