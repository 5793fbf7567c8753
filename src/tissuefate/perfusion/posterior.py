"""The posterior over a dictionary of model curves, for a given prior.

A curve is a height times one unit-length model, plus noise. The prior is a table of weights over (class of height,
model). Classes are narrow Gaussians on a logarithmic ladder, so heights integrate out in closed form.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel
from .dictionary import unit
from .fitting import by_block

_LADDER_STEP, _CLASS_SD = 1.45, 0.22
_TABLE = 2**17  # matches of curves with atoms that stay in the cache


@dataclass(frozen=True, eq=False)
class Atoms:
    """``shapes`` (rank, atom) have unit length. Each stands for the models that ``of_model`` sends to it."""

    shapes: Array
    of_model: Array

    @classmethod
    def merging(cls, models: Array, prior: Array, closer_than: float) -> Self:
        """Merge the unit-length ``models`` (model, rank) that noise wouldn't tell apart, around the likeliest."""
        of_model, left, count = np.arange(len(models)), np.argsort(-prior, kind="stable"), 0
        while closer_than and len(left):
            near = models[left] @ models[left[0]] >= min(1 - closer_than**2 / 2, 1 - 1e-6)
            of_model[left[near]], left, count = count, left[~near], count + 1
        sums = np.column_stack([np.bincount(of_model, prior * part) for part in models.T])
        return cls(np.ascontiguousarray(unit(sums).T, np.float32), of_model)

    @property
    def block(self) -> int:
        return max(_TABLE // self.shapes.shape[1], 16)

    def summed(self, by_model: Array) -> Array:
        return np.array([np.bincount(self.of_model, row) for row in by_model], np.float32)


@dataclass(frozen=True, eq=False)
class Posterior:
    """``curves`` (voxel, rank) share the atoms' basis.

    ``best`` is each curve's highest match with an atom, ``noise`` its SD, and ``heights`` the classes' middles.
    """

    atoms: Atoms
    curves: Array
    best: Array
    noise: Array
    heights: Array

    @classmethod
    def of(cls, atoms: Atoms, curves: Array, best: Array, noise: Array) -> Self:
        """With classes from well under the noise to above the highest curve."""
        lowest = 0.3 * float(np.quantile(noise, 0.01))
        steps = np.log(max(float(best.max()) / lowest, 10)) / np.log(_LADDER_STEP)
        return cls(atoms, curves, best, noise, (lowest * _LADDER_STEP ** np.arange(steps + 2)).astype(np.float32))

    def means(self, rows: Array, prior: Array, features: Array) -> Array:
        """For these rows, the mean logarithm of the height, and then the mean of each row of ``features``."""
        weights, summed = prior.sum(axis=0, dtype=float), self.atoms.summed(prior)
        features = self.atoms.summed(features * weights) / self.atoms.summed(weights[None])

        def one_block(part: Array) -> list[Array]:
            chances, log_heights = self._weigh(part, summed, np.empty((0, 0), np.float32))
            return [log_heights, *(features @ chances.T)]

        return by_block(one_block, rows, 1 + len(features), self.atoms.block)

    def counts(self, rows: Array, prior: Array) -> Array:
        """The probabilities of (class, model), summed over these rows."""
        summed = self.atoms.summed(prior)
        counts = np.zeros_like(summed)
        self._weigh(rows, summed, counts)
        return prior * (counts / summed)[:, self.atoms.of_model]

    def _weigh(self, rows: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
        table = self.curves[rows] @ self.atoms.shapes
        return table, _weigh(table, self.best[rows], self.noise[rows], self.heights, prior, counts)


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
        # A curve that dips is as unlike tissue as noise can explain, and no more.
        floor, top = np.float32(-2) * sd, max(best[row], np.float32(0))
        highest, sharpness = max(top * top, floor * floor), np.float32(0.5) / (sd * sd)
        for k in range(count):
            z[k] = match = max(z[k], floor)
            fit[k], chance[k] = _falloff((highest - match * match) * sharpness), 0

        first = np.searchsorted(heights, (top - 4 * sd) / (1 + 3 * _CLASS_SD))
        last = min(np.searchsorted(heights, (top + 2.5 * sd) / (1 - 1.5 * _CLASS_SD)) + 1, len(heights))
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
