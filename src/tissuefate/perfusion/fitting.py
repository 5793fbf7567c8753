"""What every deconvolution method is given and gives back, and the arithmetic that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Bools
from ..base.parallel import blocks, thread_map
from .curves import spline_weights

FINE_S = 0.05  # the step at which models follow the AIF between its samples
EARLIEST_S, _LATEST_S = -10.0, 25.0  # the delays that models try
_PEAK_MARGIN_S = 2.0  # a bolus whose peak misses the scan would fit noise with any flow


@dataclass(frozen=True, eq=False)
class Layout:
    """Curves lie at the true ``places`` of an image, in array order. ``reach`` is how far, in voxels along each axis,
    tissue tends to be alike.
    """

    places: Bools
    reach: Array

    def keeping(self, rows: Bools) -> "Layout":
        places = self.places.copy()
        places[self.places] = rows
        return Layout(places, self.reach)


@dataclass(frozen=True, eq=False)
class Problem:
    """``curves`` (voxel, time) are finite float32, sampled like ``aif`` every ``step_s``.

    ``area`` is each curve's area over the artery's. ``cut`` is the truncation, for the methods that have one.
    Curves that are ``is_pooled`` stand relative to their own kind of tissue, and share their noise with many others.
    """

    curves: Array
    aif: Array
    step_s: float
    area: Array
    cut: float
    layout: Layout | None
    is_pooled: bool = False

    @property
    def times_s(self) -> Array:
        return self.step_s * np.arange(len(self.aif))

    @property
    def latest_delay_s(self) -> float:
        return float(np.clip(self.times_s[-1] - self.times_s[self.aif.argmax()] - _PEAK_MARGIN_S, 1, _LATEST_S))

    def fine_aif(self) -> tuple[Array, Array]:
        """Times every ``FINE_S`` and the AIF at them, held past the scan's end for tissue that leads the artery."""
        clock_s = np.arange(0, self.times_s[-1] - EARLIEST_S + 1, FINE_S)
        return clock_s, spline_weights(self.times_s, clock_s) @ self.aif


@dataclass(frozen=True, eq=False)
class Fit:
    """For each curve: flow in 1/s, volume as a share of the voxel, and times in s."""

    flow: Array
    volume: Array
    tmax: Array
    delay: Array | None = None


def by_block(function: Callable[[Array], Sequence[Array]], rows: Array, outputs: int, size: int = 4096) -> Array:
    """Gather (output, row) from ``function`` of each block of ``size`` rows, so that its work stays in the cache."""
    results = np.empty((outputs, len(rows)), np.float32)

    def one_block(part: slice) -> None:
        results[:, part] = function(rows[part])

    thread_map(one_block, blocks(len(rows), size))
    return results


def refined_peak(rows: Array, *, wraps: bool = False) -> tuple[Array, Array]:
    """Each row's highest sample, and its place refined by a parabola. Unless rows wrap, an end isn't refined."""
    length, flat = rows.shape[1], rows.ravel()
    index, starts = rows.argmax(axis=1), np.arange(0, rows.size, length)
    first, last = index == 0, index == length - 1
    at = starts + index
    before, top, after = flat[at - 1 + length * first], flat[at], flat[at + 1 - length * last]
    shift = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-30)
    return top, index.astype(np.float32) + (shift if wraps else shift * ~(first | last))


def basis_of(atoms: Array, lost: float) -> Array:
    """Orthonormal columns (time, rank) that hold all but the share ``lost`` of the energy of unit-length ``atoms``."""
    power, vectors = np.linalg.eigh(atoms.T @ atoms)
    return vectors[:, np.cumsum(power) > lost * power.sum()]


def unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-100)
