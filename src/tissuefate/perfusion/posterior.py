"""The posterior over a dictionary of model curves, for a given prior.

A curve is a height times one unit-length model, plus noise. The prior is a table of weights over (class of height,
model). Classes are narrow Gaussians on a logarithmic ladder, so heights integrate out in closed form.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.arrays import Array
from ..base.parallel import blocks, kernel, thread_map
from .fitting import by_block, unit

_LADDER_STEP, _CLASS_SD = 1.45, 0.22  # ratio from one class's height to the next, and an SD that makes them overlap
_LOWEST_SDS, _QUIETEST, _LEAST_SPAN = 0.3, 0.01, 10  # heights start under the noise at this quantile, and span tenfold
_BELOW_SDS, _ABOVE_SDS = (4, 3), (2.5, 1.5)  # of noise and of a class: a curve skips classes that lie further off
_DIP_SDS = 2  # a curve that dips is as unlike tissue as this much noise can explain, and no more
_TABLE = 2**17  # matches of curves with atoms that stay in the cache


@dataclass(frozen=True, eq=False)
class Posterior:
    """``atoms`` (rank, model) have unit length, and ``curves`` (voxel, rank) share their basis.

    ``best`` is each curve's highest match with an atom, ``noise`` its SD, and ``heights`` the classes' middles. No one
    curve tells apart two atoms that are closer than ``alike``.
    """

    atoms: Array
    curves: Array
    best: Array
    noise: Array
    heights: Array
    alike: float

    @classmethod
    def of(cls, atoms: Array, curves: Array, best: Array, noise: Array, alike: float) -> Self:
        """With classes from well under the noise to above the highest curve."""
        lowest = _LOWEST_SDS * float(np.quantile(noise, _QUIETEST))
        steps = np.log(max(float(best.max()) / lowest, _LEAST_SPAN)) / np.log(_LADDER_STEP)
        heights = lowest * _LADDER_STEP ** np.arange(steps + 2)
        return cls(atoms, curves, best, noise, heights.astype(np.float32), alike)

    def means(self, rows: Array, prior: Array, features: Array) -> Array:
        """For these rows, the mean logarithm of the height, and then the mean of each row of ``features``."""
        weights = prior.sum(axis=0, dtype=float)
        atoms, into = merged(self.atoms, weights, self.alike)
        prior, features = _sums(prior, into), _sums(features * weights, into) / _sums(weights[None], into)

        def one_block(part: Array) -> list[Array]:
            chances = self.curves[part] @ atoms
            log_heights = _weigh(chances, self.best[part], self.noise[part], self.heights, prior, prior[:0])
            return [log_heights, *(features @ chances.T)]

        return by_block(one_block, rows, 1 + len(features), _rows_at_once(atoms))

    def counts(self, rows: Array, prior: Array) -> Array:
        """The probabilities of (class, model), summed over these rows. Many curves do tell close atoms apart."""

        def one_block(part: slice) -> Array:
            counts, some = np.zeros_like(prior), rows[part]
            _weigh(self.curves[some] @ self.atoms, self.best[some], self.noise[some], self.heights, prior, counts)
            return counts

        return np.sum(thread_map(one_block, blocks(len(rows), 2 * _rows_at_once(self.atoms))), axis=0)


def merged(atoms: Array, prior: Array, alike: float) -> tuple[Array, Array]:
    """Fewer atoms, each the mean of those closer than ``alike`` to a likely one; and which each old one went into."""
    into, left, count = np.arange(len(prior)), np.argsort(-prior, kind="stable"), 0
    while alike and len(left):
        near = (atoms[:, left[0]] @ atoms)[left] >= min(1 - alike**2 / 2, 1 - 1e-6)
        into[left[near]], left, count = count, left[~near], count + 1
    return np.ascontiguousarray(unit(_sums(atoms * prior / np.bincount(into, prior)[into], into).T).T), into


def best_matches(curves: Array, atoms: Array) -> Array:
    return by_block(lambda part: [(atoms.T @ part.T).max(axis=0)], curves, 1, _rows_at_once(atoms))[0]


def _sums(rows: Array, into: Array) -> Array:
    return np.array([np.bincount(into, row) for row in rows], np.float32)


def _rows_at_once(atoms: Array) -> int:
    return max(_TABLE // atoms.shape[1], 16)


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
def _weigh(table: Array, best: Array, noise: Array, heights: Array, prior: Array, counts: Array) -> Array:
    """Turn the matches in ``table`` into probabilities, add to ``counts`` unless it is empty, and give log heights."""
    count = table.shape[1]
    fit, chance, joint = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(prior.shape, np.float32)
    log_heights = np.empty(len(table), np.float32)
    for row in range(len(table)):
        z, sd = table[row], noise[row]
        floor, top = np.float32(-_DIP_SDS) * sd, max(best[row], np.float32(0))
        highest, sharpness = max(top * top, floor * floor), np.float32(0.5) / (sd * sd)
        for k in range(count):
            z[k] = match = max(z[k], floor)
            fit[k], chance[k] = _falloff((highest - match * match) * sharpness), 0

        first = np.searchsorted(heights, (top - _BELOW_SDS[0] * sd) / (1 + _BELOW_SDS[1] * _CLASS_SD))
        last = np.searchsorted(heights[:-1], (top + _ABOVE_SDS[0] * sd) / (1 - _ABOVE_SDS[1] * _CLASS_SD)) + 1
        total = log_height = np.float64(0)
        for j in range(first, last):
            middle, weights, kept = heights[j], prior[j], joint[j]
            spread = np.float32((_CLASS_SD * middle) ** 2)
            precision = np.float32(1) / (spread + sd * sd)
            half, level = precision / np.float32(2), sd * np.sqrt(precision)
            mass = moment = np.float32(0)
            for k in range(count):
                off = z[k] - middle
                p = level * weights[k] * fit[k] * _falloff(off * off * half)
                kept[k] = p
                chance[k] += p
                mass += p
                moment += p * off
            if mass > 0:
                total += mass
                log_height += mass * np.log(max(middle + spread * precision * moment / mass, 0.1 * middle))
        log_heights[row], share = log_height / total, np.float32(1 / total)
        for k in range(count):
            z[k] = chance[k] * share
        for j in range(first, last if len(counts) else first):
            kept, summed = joint[j], counts[j]
            for k in range(count):
                summed[k] += kept[k] * share
    return log_heights
