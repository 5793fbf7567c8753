"""Pooling the curves of tissue that is perfused alike, by adaptive weights smoothing (Polzehl and Spokoiny 2000).

A core's bolus is far weaker than one voxel's noise, so hundreds of voxels must be averaged. Each curve is first put
relative to the blood that its voxel normally holds. Grey and white matter then look alike, and only a lesion has edges.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..base.parallel import blocks, kernel, thread_map
from ..base.robust import robust_sd
from ..image import Image, Mask
from ..image.regional import block_means
from .bolus import tissue_curve
from .concentration import Concentration, require_brain
from .curves import Curves, neighbour_table, placed_in
from .normal import normal_blood
from .vessels import VESSEL_MM

_BLOCK_MM = (2.5, 3.0)  # in plane and across: pooled maps hold no finer detail
RADII_MM = (3.0, 5.0, 7.5, 11.0)  # each pass pools three or four times the voxels of the last
_ENOUGH_SNR = 40.0  # a curve this far above its noise gains less from a wider pass than its edges lose
# Curves are pooled until they differ by this many variances, where equal tissue differs by 3. Less would lock in noise.
_TOLERANCE = 22.0
_TEXTURE = 0.02  # the SD of equal tissue's curves even without noise, as a share of their height
_VESSEL, _VESSEL_NOISE = 2.6, 4.0  # a vessel is this many times tissue's height, and this many SDs of noise above it
_TALLEST_TISSUE, _VESSEL_RIM_MM = 1.5, 1.0  # that noise counts from grey matter's height; a vessel blurs into its rim
_MARGIN_PIXELS = 1.5  # around the brain, so that maps can be interpolated up to its edge
_MOSTLY_TISSUE = 0.49  # of a full block: half, allowing for rounding
_LEAST_REACH_PIXELS, _LEAST_NEARNESS = 1.3, 0.05  # a pass reaches the next block, and skips those of next to no weight
_PLATEAU = 1.5  # the slope of the similarity weight, which stays 1 for the first third of the tolerance
# The basis is made for curves with these delays in s. Healthy ones repeat, and rare ones get this weight.
_COMMON_S, _RARE_S, _RARE_WEIGHT = np.r_[np.zeros(8), np.arange(-1, 12, 0.5)], np.arange(-6, 26), 0.2
_EDGE_WEIGHT = 0.2  # a region's outermost voxels are partly their neighbours' tissue
# Of the temporal components, the first few tell tissues apart, and these later ones hold only noise.
_RANK, _SIGNAL, _NOISE = 16, 3, slice(6, 8)


@dataclass(frozen=True, eq=False)
class Pool:
    """The curves of blocks of voxels, as ``parts`` along the columns of ``basis``, for a voxel of average ``blood``.

    ``weight`` is each block's precision. ``guide`` is the pooled estimate so far, made with a radius of ``radius_mm``,
    and ``variance`` its noise along any one component.
    """

    mask: Mask
    blood: Image
    basis: Array
    parts: Array
    weight: Array
    guide: Array
    variance: Array
    radius_mm: Array

    @classmethod
    def of(cls, contrast: Concentration, notes: Notes) -> Self:
        curves, basis = contrast.curves, _basis(contrast.tissue, contrast.curves.times_s)
        parts, healthy = curves.values @ basis, (contrast.tissue @ basis).astype(np.float32)
        brain = contrast.brain & curves.mask
        solid = brain - contrast.doubtful - _vessels(contrast, parts, healthy)
        usable = require_brain(solid - contrast.fluid, notes)

        factors = brain.grid.factors_for(*_BLOCK_MM)
        share, inside = (Image(mask.values, mask.grid).binned(factors) for mask in (usable, brain))
        mask = inside.above(0).dilated(_MARGIN_PIXELS * share.grid.spacing_mm[1:].max(), in_plane=True)
        rows = Curves(np.empty(mask.count), mask, curves.times_s).row_numbers()
        rows, parts = rows[tuple((np.argwhere(usable.values) // factors).T)], parts[curves.rows(usable)]
        count = np.bincount(rows, minlength=mask.count)
        means = np.column_stack([np.bincount(rows, part, mask.count) for part in parts.T]) / count.clip(1)[:, None]

        baseline = block_means(contrast.density.within(solid), factors)
        tissue = share.above(_MOSTLY_TISSUE * share.values.max())
        blood = normal_blood(baseline, placed_in(mask, means @ healthy), tissue, contrast.midline)
        expected = blood.values[mask.values]
        parts, weight = (means / expected[:, None]).astype(np.float32), (count * expected**2).astype(np.float32)
        unknown = np.full(mask.count, np.inf, np.float32)
        return cls(mask, blood, basis, parts, weight, np.zeros_like(parts), unknown, np.zeros(mask.count))

    @property
    def snr(self) -> Array:
        return np.linalg.norm(self.guide[:, :_SIGNAL], axis=1) / np.sqrt(self.variance)

    def image(self, per_block: Array) -> Image:
        return placed_in(self.mask, per_block)

    def kinds(self, regions: list[Mask]) -> Array:
        """For each block the number of its region, from 1, or 0."""
        return np.select([region.values[self.mask.values] for region in regions], range(1, len(regions) + 1))

    def healthy_curve(self, contrast: Concentration) -> Array:
        """The mean curve of healthy tissue, weighted as the pooled curves are."""
        usable, times_s = self.weight > 0, contrast.curves.times_s
        curve = tissue_curve(Curves(self.guide[usable] @ self.basis.T, self.image(usable).above(0), times_s))
        return curve - curve[times_s <= contrast.arrival_s].mean()

    def smoothed(self) -> Self:
        """Pool ever more widely, each time among the neighbours that the last estimate shows to be alike."""
        pool, same = self, np.zeros(len(self.parts), int)
        for radius_mm in RADII_MM:
            height = np.square(pool.guide[:, :_SIGNAL]).sum(axis=1)
            allowed = np.float32(_TOLERANCE) * (pool.variance + np.float32(_TEXTURE**2) * height)
            pool = pool._pooled(np.flatnonzero(pool.snr < _ENOUGH_SNR), radius_mm, same, self.weight, allowed)
        return pool

    def within(self, regions: list[Mask]) -> Self:
        """Pool each of ``regions`` again on its own, so that what lies around it no longer blurs into it."""
        kind, weight = self.kinds(regions), self.weight.copy()
        for region in regions:
            rim = region - region.eroded(region.grid.at_least_a_pixel(), in_plane=True)
            weight[rim.values[self.mask.values]] *= _EDGE_WEIGHT
        pool, any_difference = self, np.full(len(kind), np.inf, np.float32)
        for radius_mm in RADII_MM:
            rows = np.flatnonzero((kind > 0) & (self.radius_mm == radius_mm))
            pool = pool._pooled(rows, radius_mm, kind, weight, any_difference)
        return pool

    def _pooled(self, rows: Array, radius_mm: float, kind: Array, weight: Array, allowed: Array) -> Self:
        if not len(rows):
            return self
        spacing_mm = self.mask.grid.spacing_mm
        reach_mm = max(radius_mm, _LEAST_REACH_PIXELS * spacing_mm[1:].max())
        margin = (reach_mm / spacing_mm).astype(int)
        steps = np.indices(2 * margin + 1).reshape(3, -1).T - margin
        nearness = (1 - np.square(steps * spacing_mm / reach_mm).sum(axis=1)).astype(np.float32)
        numbers, places, strides = neighbour_table(self.mask, weight > 0, margin)
        taps = (steps @ strides)[nearness > _LEAST_NEARNESS], nearness[nearness > _LEAST_NEARNESS]
        guide, left = self.guide.copy(), np.zeros(len(kind), np.float32)
        voxels = self.parts, weight, kind, self.guide, allowed
        one_block = partial(_weighted_means, voxels, (numbers, places, *taps), guide, left)
        thread_map(one_block, [rows[part] for part in blocks(len(rows), 2048)])

        # Neighbours share noise, so what averaging gains is measured and not assumed.
        done, variance, radius = left > 0, self.variance.copy(), self.radius_mm.copy()
        if done.any():
            unit = np.median(np.square(guide[done, _NOISE]).mean(axis=1) / left[done]) / np.log(2)
            variance[done], radius[done] = (unit + 1e-12) * left[done], radius_mm
        return replace(self, guide=guide, variance=variance, radius_mm=radius)


def _basis(tissue: Array, times_s: Array) -> Array:
    """Orthonormal columns for a healthy curve and its earlier and later copies, without the baseline's constant."""
    copies = np.array([np.interp(times_s - delay_s, times_s, tissue, left=0) for delay_s in np.r_[_COMMON_S, _RARE_S]])
    copies[len(_COMMON_S) :] *= _RARE_WEIGHT
    vectors = np.linalg.svd(copies - copies.mean(axis=1, keepdims=True), full_matrices=False)[2]
    return np.ascontiguousarray(vectors[: min(_RANK, len(times_s) - 1)].T, np.float32)


def _vessels(contrast: Concentration, parts: Array, healthy: Array) -> Mask:
    """Vessels and their rims, whenever they fill: collaterals are as late as the lesion that they lie over."""
    first, second, noise = (
        contrast.curves.image(parts[:, column]).smoothed(VESSEL_MM, in_plane=True) for column in (0, 1, _NOISE.start)
    )
    height, spread = np.linalg.norm(healthy), robust_sd(noise.values_in(contrast.curves.mask)[::7])
    bright = Image(np.hypot(first.values, second.values), first.grid)
    found = bright.above(max(_VESSEL * height, _TALLEST_TISSUE * height + _VESSEL_NOISE * spread))
    return found.dilated(_VESSEL_RIM_MM, in_plane=True)


@kernel
def _weighted_means(
    voxels: tuple[Array, ...], near: tuple[Array, ...], result: Array, left: Array, rows: Array
) -> None:
    """One pass over some rows. ``left`` is the variance that remains of a unit's, or 0 without a neighbour."""
    (parts, weight, kind, guide, allowed), (numbers, places, jumps, nearness) = voxels, near
    total = np.empty(parts.shape[1], np.float32)
    for row in rows:
        total[:] = 0
        weights, squares = np.float32(0), np.float32(0)
        for tap in range(len(jumps)):
            other = numbers[places[row] + jumps[tap]]
            if other < 0 or kind[other] != kind[row]:
                continue
            difference = np.float32(0)
            for part in range(_SIGNAL):
                difference += (guide[row, part] - guide[other, part]) ** 2
            likeness = np.float32(1) - difference / (allowed[row] + allowed[other])
            if likeness <= 0:
                continue
            share = nearness[tap] * min(np.float32(_PLATEAU) * likeness, np.float32(1))
            counted = share * weight[other]
            weights += counted
            squares += share * counted
            for part in range(len(total)):
                total[part] += counted * parts[other, part]
        if weights > 0:
            for part in range(len(total)):
                result[row, part] = total[part] / weights
            left[row] = squares / (weights * weights)
