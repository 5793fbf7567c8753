"""Posterior means over a dictionary of tissue curves, under a prior that the scan's own curves adapt.

One faint curve says little about its MTT, but a thousand like it say much. So the physiological prior is tilted toward
what all the curves show, and then toward what those with similar neighbours show. Nothing depends on the units.
"""

import numpy as np
from scipy import ndimage

from ..base.arrays import Array
from .fitting import Fit, Layout, Problem, basis_of, by_block, unit
from .posterior import Posterior, best_matches, merged
from .residues import Residues, residues_for

# No model fits better than this share of a curve's height, if only because the dictionary is a grid.
_MISFIT = 0.015
# Up to this many curves can't average the grid's steps out, and can afford one that is this much finer.
_FEW, _FINER = 100, 3
# How common each height is counts only to this power. In full it would pull a rare, faint core up toward normal.
_PREVALENCE = 0.5
_BATCH, _ROUNDS, _CURVES_A_ROUND = 1024, 30, 10
# This share of the prior stays as it was, in the end and in each round, for tissue too rare to have been learnt.
_UNLEARNT, _UNLEARNT_A_ROUND = 0.02, 1e-4
_BLUR_STEPS = (0.4, 1.0, 1.5)  # counts are smoothed along height, width and centre, lest the prior learn their noise
_LEAST_COUNT = 1e-3  # curves added to each cell, so that an empty one keeps its prior
_FILTERED = 1.3  # noise with this much more variance inside the basis than outside was interpolated or filtered
_VESSEL_QUANTILE = 0.95  # brighter curves are clipped, or vessels would outshine their neighbours
# Curves are grouped at these quantiles of their neighbours' enhancement: most finely where flow is low.
_GROUPS_AT = (0.02, 0.05, 0.1, 0.18, 0.3, 0.6)
_LEAST_GROUP = 50
# Models are merged if they lie within this many SDs of noise, as this share of the curves, the clearest, have it.
_MERGED_SD, _CLEAREST = 2.0, 0.1
# Pooled curves share their noise, which more rounds would learn as if it were physiology.
_POOLED_ROUNDS = 3
# They also mix tissues and small vessels, and keep the shading that pooling can't average out.
_POOLED_MISFIT = 0.045
# As tissue's enhancement falls from the first share of normal to the second, its blood comes by ever longer ways: the
# prior's odds rise e-fold with each 3 s of Tmax, up to 14 s.
_FAINT, _LATER_S, _LATEST_S = (0.85, 0.45), 3.0, 14.0


def posterior_mean(problem: Problem) -> Fit:
    flow, volume, tmax, delay = np.zeros((4, len(problem.curves)), np.float32)
    # Flat curves are background, and would pass for tissue without noise.
    live = (problem.curves != problem.curves[:, :1]).any(axis=1)
    if not live.any():
        return Fit(flow, volume, tmax, delay)
    residues, size = residues_for(problem, _FINER if live.sum() <= _FEW else 1), np.linalg.norm(problem.aif)
    # The baseline's own noise shifts a whole curve, so the constant is left out of both data and models.
    some = residues.curves[:: residues.fineness**3]
    basis = basis_of(unit(some - some.mean(axis=1, keepdims=True, dtype=float)), lost=1e-5).astype(np.float32)
    models = residues.curves @ basis / np.float32(size)
    lengths = np.linalg.norm(models, axis=1)
    misfit = _POOLED_MISFIT if problem.is_pooled else _MISFIT / residues.fineness**2
    posterior = _with_noise(problem.curves[live] / np.float32(size), basis, unit(models), residues, misfit)

    # Volume and MTT are averaged as logarithms, or the long upper tail of a faint curve's flow would hide core.
    features = np.array([np.log(lengths), np.log(residues.mtt_s), residues.delay_s])
    first = np.tile(residues.prior / len(posterior.heights), (len(posterior.heights), 1)).astype(np.float32)
    if problem.is_pooled:
        first = _fainter_is_later(first, posterior, residues)
    rounds = _POOLED_ROUNDS if problem.is_pooled else _ROUNDS
    common = _learnt(first, posterior, np.arange(np.count_nonzero(live)), residues, rounds, shapes_too=True)
    groups = _groups(posterior.curves, problem.layout and problem.layout.keeping(live))
    means = np.empty((4, np.count_nonzero(live)), np.float32)
    for rows in groups:
        prior = _learnt(common, posterior, rows, residues, rounds // 2 if len(groups) > 1 else 0, shapes_too=False)
        prior = prior * prior.sum(axis=1, keepdims=True) ** np.float32(_PREVALENCE - 1)
        means[:, rows] = posterior.means(rows, prior / prior.sum() + np.float32(_UNLEARNT) * first, features)
    volume[live], mtt, delay[live] = np.exp(means[0] - means[1]), np.exp(means[2]), means[3]
    flow[live], tmax[live] = volume[live] / mtt, delay[live] + mtt / 2
    return Fit(flow, volume, tmax, delay)


def _fainter_is_later(prior: Array, posterior: Posterior, residues: Residues) -> Array:
    faintness = np.interp(posterior.heights / np.median(posterior.best), _FAINT[::-1], (1, 0))
    tilted = prior * np.exp(
        np.outer(faintness, np.minimum(residues.delay_s + residues.mtt_s / 2, _LATEST_S) / _LATER_S)
    )
    return (tilted / tilted.sum(axis=1, keepdims=True) / len(prior)).astype(np.float32)


def _with_noise(curves: Array, basis: Array, models: Array, residues: Residues, misfit: float) -> Posterior:
    """Put the curves in the basis, and judge their noise by what the best model leaves, inside and outside it."""
    count, rank = basis.shape
    spare_inside, spare_outside = max(rank - 3, 1), max(count - rank - 1, 1)
    reduced = curves @ basis
    rest = (np.eye(count) - 1 / count - basis @ basis.T).astype(np.float32)

    def energies(rows: Array) -> list[Array]:
        return [np.einsum("ij,ij->i", part, part) for part in (rows @ basis, rows @ rest)]

    energy, outside = by_block(energies, curves, 2)
    outside /= spare_outside
    clearest = np.sqrt(np.quantile(outside / (energy + 1e-30), _CLEAREST))
    alike = np.hypot(_MERGED_SD * clearest, misfit) if residues.fineness == 1 else 0
    atoms = np.ascontiguousarray(models.T)
    best = best_matches(reduced, merged(atoms, residues.prior, alike)[0])
    inside = np.maximum(energy - best**2, 0) / spare_inside
    # Interpolated or filtered noise is weak at high frequencies, and then only the misfit at low ones shows it.
    own = inside if np.median(inside) > _FILTERED * np.median(outside) or spare_inside > spare_outside else outside
    noise = np.sqrt((own + np.median(own)) / 2 + (misfit * best) ** 2) + np.float32(1e-12)
    return Posterior.of(atoms, reduced, best, noise, alike)


def _groups(curves: Array, layout: Layout | None) -> list[Array]:
    """The rows, grouped by how strongly their neighbours follow the typical curve."""
    if layout is None or (edges := [at for at in _GROUPS_AT if at * len(curves) >= _LEAST_GROUP]) == []:
        return [np.arange(len(curves))]
    match = curves @ curves.mean(axis=0)
    # A curve's own value is left out, or its noise would choose its prior.
    match = match.clip(*np.quantile(match, [0, _VESSEL_QUANTILE]))
    centre = np.prod([ndimage.gaussian_filter1d(np.ones(1), sd, mode="constant")[0] for sd in layout.reach])

    def others(values: Array) -> Array:
        image = np.zeros(layout.places.shape, np.float32)
        image[layout.places] = values
        return ndimage.gaussian_filter(image, layout.reach, mode="constant")[layout.places] - centre * values

    around = (others(match) + 1e-4 * np.median(match)) / (others(np.ones(len(match))) + 1e-4)
    group = np.digitize(around, np.quantile(around, edges))
    return [np.flatnonzero(group == number) for number in np.unique(group)]


def _learnt(
    first: Array, posterior: Posterior, rows: Array, residues: Residues, rounds: int, *, shapes_too: bool
) -> Array:
    """Tilt a prior toward these rows, by smoothed steps of expectation-maximisation.

    Few curves get few steps, or each would only confirm its own noise. A residue's shape has one weight for all
    tissue: it shows only faintly, and flows read with different shapes could not be compared.
    """
    _, widths, centres = residues.grid
    shape, timing = np.divmod(residues.cell, widths * centres)
    cells = (np.arange(len(first))[:, None] * widths * centres + timing).ravel()

    def by_timing(weights: Array) -> Array:
        sums = np.bincount(cells, weights.ravel(), len(first) * widths * centres).reshape(-1, widths, centres)
        smooth = ndimage.gaussian_filter(sums, residues.fineness ** np.arange(3) * _BLUR_STEPS, truncate=2.5)
        return smooth.reshape(len(first), -1) + _LEAST_COUNT / residues.fineness**3

    def by_shape(weights: Array) -> Array:
        return np.bincount(shape, weights.sum(axis=0)) + 1

    # Sorting makes the batches, and so the result, independent of the order of the curves.
    rows = rows[np.argsort(posterior.best[rows], kind="stable")]
    batches = -(-len(rows) // (_BATCH if shapes_too else _BATCH // 2))
    rounds = min(len(rows) // _CURVES_A_ROUND, rounds)
    prior = first
    for step in range(rounds):
        batch = rows[step * max(batches // rounds, 1) % batches :: batches]
        seen, expected = posterior.counts(batch, prior), len(batch) * prior
        prior = prior * (by_timing(seen) / by_timing(expected))[:, timing]
        if shapes_too:
            prior *= (by_shape(seen) / by_shape(expected))[shape]
        prior = (prior / prior.sum() + _UNLEARNT_A_ROUND * first).astype(np.float32)
    return prior
