"""Posterior means over a dictionary of tissue curves, under a prior that the scan's own curves adapt.

A curve is a height times one unit-length model curve, plus a constant and noise. The prior is a table of weights over
(class of height, model). Classes are narrow Gaussians on a logarithmic ladder, so heights integrate out in closed form,
and nothing depends on the units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..base.arrays import Array
from ..base.parallel import blocks, kernel, thread_map
from .dictionary import basis_of, unit
from .fitting import Fit, Problem, by_block
from .residues import GRID, Residues, residues_for

_LADDER_STEP, _CLASS_SD = 1.4, 0.2
# No model fits better than this share of a curve's height, if only because the dictionary is a grid.
_MISFIT = 0.01
_BLOCK = 128
_BATCH, _ROUNDS, _CURVES_A_ROUND = 1536, 40, 10
# This share of the prior stays as it was, for tissue too rare to have been learnt.
_UNLEARNT = 0.02


@dataclass(frozen=True, eq=False)
class _Models:
    """``atoms`` (rank, model) have unit length, and ``heights`` are the middles of the classes."""

    atoms: Array
    heights: Array

    def weigh(self, rows: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
        """For ``rows`` of a curve and then its noise: each model's probability, and that times its mean height."""
        chance, height = np.zeros((2, len(rows), self.atoms.shape[1]), np.float32)
        _weigh(rows[:, :-1] @ self.atoms, rows[:, -1].copy(), self.heights, prior, chance, height, counts)
        return chance, height


def posterior_mean(problem: Problem) -> Fit:
    flow, volume, tmax, delay = np.zeros((4, len(problem.curves)), np.float32)
    # Flat curves are background, and would pass for tissue without noise.
    live = (problem.curves != problem.curves[:, :1]).any(axis=1)
    if not live.any():
        return Fit(flow, volume, tmax, delay)
    residues = residues_for(problem)
    # The baseline's own noise shifts a whole curve, so the constant is left out of both data and models.
    shapes = residues.curves - residues.curves.mean(axis=1, keepdims=True)
    basis = basis_of(unit(shapes), lost=1e-5)
    atoms = np.ascontiguousarray(unit(shapes @ basis).T, np.float32)
    size = np.linalg.norm(problem.aif)
    rows = _with_noise(problem.curves[live] / np.float32(size), basis.astype(np.float32), atoms)
    models = _Models(atoms, _ladder(rows))
    prior = _learnt_prior(rows, models, residues)

    volumes = (size / np.linalg.norm(shapes @ basis, axis=1)).astype(np.float32)
    times = np.column_stack([residues.mtt_s, residues.delay_s]).astype(np.float32)

    def means(part: Array) -> list[Array]:
        chance, height = models.weigh(part, prior, prior[:0])
        return [height @ volumes, *(chance @ times).T]

    volume[live], mtt, delay[live] = by_block(means, rows, 3, _BLOCK)
    flow[live], tmax[live] = volume[live] / mtt, delay[live] + mtt / 2
    return Fit(flow, volume, tmax, delay)


def _with_noise(curves: Array, basis: Array, atoms: Array) -> Array:
    """Each curve in the basis, followed by the SD of its noise there."""
    count, rank = basis.shape
    spare_inside, spare_outside = max(rank - 3, 1), max(count - rank - 1, 1)

    def one_block(part: Array) -> list[Array]:
        part = part - part.mean(axis=1, keepdims=True)
        reduced = part @ basis
        match = reduced @ atoms
        best = match.argmax(axis=1)
        height = match[np.arange(len(part)), best]
        inside = np.square(reduced - height[:, None] * atoms.T[best]).sum(axis=1) / spare_inside
        outside = np.square(part - reduced @ basis.T).sum(axis=1) / spare_outside
        return [*reduced.T, height, inside, outside]

    *reduced, height, inside, outside = by_block(one_block, curves, rank + 3, _BLOCK)
    # Interpolated or filtered noise is weak at high frequencies, so the misfit at low ones has to count too.
    slow = (inside + np.median(inside)) / 2
    fast = (outside + np.median(outside)) / 2
    variance = np.where(np.median(inside) > 1.3 * np.median(outside), slow, fast)
    return np.column_stack([*reduced, np.sqrt(variance + (_MISFIT * height) ** 2) + np.float32(1e-12)])


def _ladder(rows: Array) -> Array:
    """Heights from well under the noise to above the highest curve."""
    lengths = np.linalg.norm(rows[:, :-1], axis=1)
    lowest = 0.4 * np.quantile(rows[:, -1], 0.01)
    steps = np.log(max(lengths.max() / lowest, 10)) / np.log(_LADDER_STEP)
    return (lowest * _LADDER_STEP ** np.arange(steps + 2)).astype(np.float32)


def _learnt_prior(rows: Array, models: _Models, residues: Residues) -> Array:
    """Tilt the prior toward what the curves show together, by smoothed steps of expectation-maximisation.

    One faint curve says little about its MTT, but a thousand like it say much. Few curves earn few steps, or each
    would only confirm its own noise. All tissue shares one weight for each shape of residue.
    """
    classes = len(models.heights)
    first = np.tile(residues.prior / classes, (classes, 1)).astype(np.float32)
    shape, timing = np.divmod(residues.cell, GRID[1] * GRID[2])

    def by_timing(weights: Array) -> Array:
        sums = np.array([np.bincount(timing, row, GRID[1] * GRID[2]) for row in weights])
        return ndimage.gaussian_filter(sums.reshape(classes, *GRID[1:]), (0.4, 1, 2)).reshape(classes, -1)

    # Sorting makes the batches, and so the result, independent of the order of the curves.
    order = np.argsort(rows[:, -2], kind="stable")
    batches = -(-len(rows) // _BATCH)
    prior = first.copy()
    for step in range(min(len(rows) // _CURVES_A_ROUND, _ROUNDS)):
        batch = rows[order[step % batches :: batches]]
        seen, expected = _counts(batch, models, prior), len(batch) * prior
        prior = prior * ((by_timing(seen) + 1e-3) / (by_timing(expected) + 1e-3))[:, timing] ** _PACE
        prior *= ((np.bincount(shape, seen.sum(axis=0)) + 1) / (np.bincount(shape, expected.sum(axis=0)) + 1))[shape]
        prior = (prior / prior.sum() + 1e-4 * first).astype(np.float32)
    return prior + np.float32(_UNLEARNT) * first


_PACE = 1.0


def _counts(rows: Array, models: _Models, prior: Array) -> Array:
    """The posterior probabilities of (class, model), summed over the curves."""

    def one_block(part: slice) -> Array:
        counts = np.zeros_like(prior)
        models.weigh(rows[part], prior, counts)
        return counts

    return np.sum(thread_map(one_block, blocks(len(rows), _BLOCK)), axis=0)


@kernel
def _falloff(x: np.float32) -> np.float32:
    """Nearly exp(-x), in arithmetic that runs in vector registers. It stops short of the slow subnormal numbers."""
    y = min(x, np.float32(24)) * np.float32(1 / 64)
    y = np.float32(1) - y * (np.float32(1) - y * np.float32(0.5))
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@kernel
def _weigh(
    matches: Array, noise: Array, heights: Array, prior: Array, chances: Array, means: Array, counts: Array
) -> None:
    count = matches.shape[1]
    fit, joint = np.empty(count, np.float32), np.empty(prior.shape, np.float32)
    for row in range(len(matches)):
        z, sd, chance, mean = matches[row], noise[row], chances[row], means[row]
        # A curve that dips is as unlike tissue as noise can explain, and no more.
        floor = top = np.float32(-2) * sd
        for k in range(count):
            z[k] = max(z[k], floor)
            top = max(top, z[k])
        best, sharpness = max(top * top, floor * floor), np.float32(0.5) / (sd * sd)
        for k in range(count):
            fit[k] = _falloff((best - z[k] * z[k]) * sharpness)

        first = np.searchsorted(heights, (top - 4 * sd) / (1 + 3.5 * _CLASS_SD))
        last = min(np.searchsorted(heights, (max(top, 0) + 3 * sd) / (1 - 2.5 * _CLASS_SD)) + 1, len(heights))
        total = np.float32(0)
        for j in range(first, last):
            middle, weights, kept = heights[j], prior[j], joint[j]
            spread = np.float32((_CLASS_SD * middle) ** 2)
            precision = np.float32(1) / (spread + sd * sd)
            trust, half, level = spread * precision, precision / np.float32(2), sd * np.sqrt(precision)
            for k in range(count):
                off = z[k] - middle
                p = level * weights[k] * fit[k] * _falloff(off * off * half)
                kept[k] = p
                chance[k] += p
                mean[k] += p * (middle + trust * off)
                total += p
        share = np.float32(1) / total
        for k in range(count):
            chance[k] *= share
            mean[k] *= share
        for j in range(first, last if len(counts) else first):
            kept, summed = joint[j], counts[j]
            for k in range(count):
                summed[k] += kept[k] * share
