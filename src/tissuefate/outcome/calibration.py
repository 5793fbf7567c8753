"""From a classifier's scores to probabilities, and from expected volumes to intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import scipy

from ..base.arrays import Array, Bools

COVERAGE = 0.8
# Even in log odds, since most voxels score near 0 and their sum still makes millilitres.
_EDGES = scipy.special.expit(np.linspace(-9, 6, 46))


def score_counts(scores: Array, labels: Bools, edges: Array = _EDGES) -> Array:
    """For each bin of scores: its voxels, those that infarcted, and the sum of their scores. Patients' counts add."""
    bins = edges.searchsorted(scores)
    return np.array([np.bincount(bins, weights, len(edges) + 1) for weights in (None, labels, scores)], float)


@dataclass(frozen=True)
class Calibration:
    """A rising line through these points. The default leaves scores as they are."""

    scores: tuple[float, ...] = (0.0, 1.0)
    probabilities: tuple[float, ...] = (0.0, 1.0)

    def __post_init__(self) -> None:
        points = np.array([self.scores, self.probabilities])
        if not (points.size and (np.diff(points) >= 0).all() and 0 <= points.min() <= points.max() <= 1):
            raise ValueError("a calibration must rise, between 0 and 1")

    @classmethod
    def fit(cls, counts: Array) -> "Calibration":
        """Isotonic regression on ``score_counts``, through the middle of each step so that ranks are kept."""
        counts = counts[:, counts[0] > 0]
        if not counts.size:
            return cls()
        steps = scipy.optimize.isotonic_regression(counts[1] / counts[0], weights=counts[0]).blocks[:-1]
        voxels, dead, total = np.add.reduceat(counts, steps, axis=1)
        scores, shares = (np.maximum.accumulate(np.clip(part / voxels, 0, 1)) for part in (total, dead))
        return cls(tuple(scores.tolist()), tuple(shares.tolist()))

    def __call__(self, scores: Array) -> Array:
        return np.interp(scores, self.scores, self.probabilities)


def volume_error(expected_ml: float, true_ml: float) -> float:
    """On the scale of square roots, where large and small infarcts err more alike."""
    return abs(float(np.sqrt(expected_ml) - np.sqrt(true_ml)))


def volume_interval(expected_ml: float, errors: Sequence[float]) -> tuple[float, float] | None:
    """The conformal interval from held-out people's ``volume_error``. None if they are too few for ``COVERAGE``."""
    rank = ceil(COVERAGE * (len(errors) + 1) - 1e-9)
    if rank > len(errors):
        return None
    root, reach = expected_ml**0.5, sorted(errors)[rank - 1]
    return max(root - reach, 0.0) ** 2, (root + reach) ** 2
