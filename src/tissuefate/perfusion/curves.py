"""Time curves of the brain's voxels: taken from a moving scan, and put on one clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ..base.arrays import Array, Bools
from ..base.parallel import blocks, kernel, thread_map
from ..image import Frames, Image, Mask, Series
from .motion import Motion

# A smaller share of a slice counts as no move, or the estimate's own jitter would blend skull into brain.
_STILL = 0.04
_MOST_MISSED, _BASELINE_WEIGHT = 0.15, 0.1  # of the bolus, weighing each frame by its contrast and this much more
_LONG_GAP = 2.5  # usual steps: a spline would swing with the noise at the ends of a longer gap, so a line bridges it


@dataclass(frozen=True, eq=False)
class Curves:
    """``values`` is (voxel, time) float32, for the voxels of ``mask`` in array order. All share ``times_s``."""

    values: Array
    mask: Mask
    times_s: Array

    def rows(self, region: Mask) -> Array:
        """Which curves lie in ``region``."""
        return region.values[self.mask.values]

    def cut_down(self, region: Mask) -> Curves:
        """The curves in ``region``, in these curves' own memory, which leaves them of no more use."""
        rows = np.flatnonzero(self.rows(region))
        for part in blocks(len(rows), 4096):
            self.values[part] = self.values.take(rows[part], axis=0)
        return Curves(self.values[: len(rows)], self.mask & region, self.times_s)

    def image(self, per_voxel: Array) -> Image:
        """One number for each curve, put back in its place."""
        return placed_in(self.mask, per_voxel)

    def row_numbers(self) -> Array:
        """For each voxel of the grid the row of its curve, or -1."""
        numbers = np.full(self.mask.grid.shape, -1, np.int32)
        numbers[self.mask.values] = np.arange(len(self.values))
        return numbers

    def above_baseline(self, arrival_s: float) -> Curves:
        """Take off each curve's mean up to ``arrival_s``, in place."""
        before = (self.times_s <= arrival_s).astype(np.float32)
        self.values[:] -= (self.values @ (before / before.sum()))[:, None]
        return self

    def means(self) -> Array:
        return self.values @ np.full(len(self.times_s), 1 / len(self.times_s), np.float32)

    def highest(self) -> Array:
        return self.values[np.arange(len(self.values)), self.values.argmax(axis=1)]


def placed_in(region: Mask, per_voxel: Array) -> Image:
    """An image from one number for each voxel of ``region``, in array order. It is not measured elsewhere."""
    values = np.full(region.grid.shape, np.nan, np.float32)
    values[region.values] = per_voxel
    return Image(values, region.grid)


def neighbour_table(region: Mask, usable: Bools, margin: Array) -> tuple[Array, Array, Array]:
    """A flat, padded grid that holds each ``usable`` curve's row, or -1; each curve's place in it; and its strides.

    A neighbour up to ``margin`` voxels away is then found by adding a fixed jump to a place.
    """
    inside = np.pad(region.values, np.c_[margin, margin])
    places, numbers = np.flatnonzero(inside), np.full(inside.size, -1, np.int32)
    numbers[places[usable]] = np.flatnonzero(usable)
    return numbers, places, np.array(inside.strides)


def corrected_samples(series: Series, motion: Motion, region: Mask) -> tuple[Array, Image]:
    """Values (voxel, frame) in the first frame's pose, NaN where the voxel had left the slab.

    The image says how far each voxel was blended across slices at worst: 0 for not at all, up to 0.25.
    """
    voxels = _voxels(region)
    maps = np.array([motion.index_map(frame, series.grid) for frame in range(len(series))])
    maps[~motion.usable] = np.eye(4)
    values, blending = np.empty((len(voxels), len(series)), np.float32), np.zeros(len(voxels), np.float32)
    frames = np.ascontiguousarray(series.values)
    thread_map(
        lambda part: _follow(frames, maps, voxels[part], values[part], blending[part]), blocks(len(voxels), 4096)
    )
    return values, placed_in(region, blending)


def corrected_frames(frames: Frames, motion: Motion, region: Mask) -> Iterator[Array]:
    """The same values for one usable frame at a time."""
    voxels = _voxels(region)
    values, blending = np.empty((len(voxels), 1), np.float32), np.zeros(len(voxels), np.float32)
    for number, frame in enumerate(frames.read()):
        if motion.usable[number]:
            index_map = motion.index_map(number, frames.grid)
            _follow(np.ascontiguousarray(frame)[None], index_map[None], voxels, values, blending)
            yield values[:, 0]


def _voxels(region: Mask) -> Array:
    """Slice by slice, since all at once would take several times their memory."""
    found = (np.argwhere(inside[None]) + np.array([number, 0, 0]) for number, inside in enumerate(region.values))
    return np.concatenate([part.astype(np.int16) for part in found])


def on_one_clock(samples: Array, region: Mask, times_s: Array) -> Curves:
    """Resample curves to every second, each slice from its own ``times_s`` (frame, slice).

    A voxel that was out of the slab for a small part of the bolus is bridged; any other is dropped.
    """
    gaps = np.isnan(samples @ np.ones(samples.shape[1], np.float32))
    if gaps.any() and not gaps.all():
        bolus = samples[np.flatnonzero(~gaps)[::16]].mean(axis=0)
        importance = np.abs(bolus - bolus[0]) + _BASELINE_WEIGHT * np.ptp(bolus) + 1e-9
        bridged = np.flatnonzero(gaps)[np.isnan(samples[gaps]) @ importance < _MOST_MISSED * importance.sum()]
        samples[bridged] = _bridged(samples[bridged])
        gaps[bridged] = False
    measured = np.zeros(region.grid.shape, bool)
    measured[region.values] = ~gaps
    clock_s = np.arange(np.floor(times_s[-1].min() + 1e-3) + 1)
    values = np.empty((np.count_nonzero(measured), len(clock_s)), np.float32)
    sources, targets = (np.r_[0, np.cumsum(mask.sum(axis=(1, 2)))] for mask in (region.values, measured))

    def one_slice(number: int) -> None:
        rows = slice(sources[number], sources[number + 1])
        weights = spline_weights(times_s[:, number], clock_s).T.astype(np.float32)
        np.matmul(
            samples[rows].compress(~gaps[rows], axis=0), weights, out=values[targets[number] : targets[number + 1]]
        )

    thread_map(one_slice, range(region.grid.shape[0]))
    return Curves(values, Mask(measured, region.grid), clock_s)


def spline_weights(times_s: Array, clock_s: Array) -> Array:
    """The matrix (clock, time) of cubic spline interpolation. Beyond either end, a curve holds its value."""
    steps = np.diff(times_s)
    usual, tick = np.median(steps), clock_s[1] - clock_s[0]
    pieces = np.where(steps > _LONG_GAP * usual, np.rint(steps / usual), 1).astype(int)
    knots = np.interp(np.arange(pieces.sum() + 1), np.r_[0, np.cumsum(pieces)], times_s)
    at_knots = np.column_stack([np.interp(knots, times_s, unit) for unit in np.eye(len(times_s))])
    # Frames that come faster than the clock are averaged over each tick, so that none is wasted.
    parts = max(round(tick / usual), 1)
    wanted = np.clip(clock_s[:, None] + ((np.arange(parts) + 0.5) / parts - 0.5) * tick, knots[0], knots[-1])
    return scipy.interpolate.CubicSpline(knots, at_knots, bc_type="natural")(wanted).mean(axis=1)


def _bridged(samples: Array) -> Array:
    """Fill each gap with the mean of the nearest known values on either side."""

    def held(values: Array) -> Array:
        last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
        return np.take_along_axis(values, last, axis=1)

    return np.nanmean([held(samples), held(samples[:, ::-1])[:, ::-1]], axis=0)


@kernel
def _follow(frames: Array, maps: Array, voxels: Array, values: Array, blending: Array) -> None:
    _, nz, ny, nx = frames.shape
    for frame in range(len(frames)):
        v, m = frames[frame], maps[frame]
        for n in range(len(voxels)):
            a, b, c = voxels[n, 0], voxels[n, 1], voxels[n, 2]
            z = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
            y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
            x = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
            if not (-0.5 <= z <= nz - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= x <= nx - 0.5):
                values[n, frame] = np.nan
                continue
            k, j, i = int(z + _STILL), int(y), int(x)
            z, y, x = z - k, max(y - j, 0.0), max(x - i, 0.0)
            j1, i1 = min(j + 1, ny - 1), min(i + 1, nx - 1)
            value = (v[k, j, i] * (1 - x) + v[k, j, i1] * x) * (1 - y) + (v[k, j1, i] * (1 - x) + v[k, j1, i1] * x) * y
            if abs(z) > _STILL:
                blending[n] = max(blending[n], abs(z) * (1 - abs(z)))
                if z > 0 and k < nz - 1:
                    above = (v[k + 1, j, i] * (1 - x) + v[k + 1, j, i1] * x) * (1 - y)
                    above += (v[k + 1, j1, i] * (1 - x) + v[k + 1, j1, i1] * x) * y
                    value += (above - value) * z
            values[n, frame] = value
