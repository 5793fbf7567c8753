"""Rank tests and Cliff's delta."""

from math import nan

import numpy as np
from scipy import stats

from ..base.arrays import Array

_SIZES = ((0.474, "large"), (0.33, "medium"), (0.147, "small"), (0.0, "negligible"))
_MOST_EXACT = 100


def cliffs_delta(a: Array, b: Array, weights: Array) -> Array:
    """For each column, P(a > b) - P(a < b) over pairs of rows, which count by ``weights`` (rows of a, rows of b).

    Pairs with a NaN are left out; a column with no pair gives NaN.
    """
    signs = np.sign(a.T[:, :, None] - b.T[:, None, :]).reshape(a.shape[1], -1)
    known = ~np.isnan(signs)
    with np.errstate(invalid="ignore"):
        return np.where(known, signs, 0) @ weights.ravel() / (known @ weights.ravel())


def delta_size(delta: float) -> str:
    """The customary name for a Cliff's delta of this size."""
    return next((name for least, name in _SIZES if abs(delta) >= least), "")


def mann_whitney(a: Array, b: Array) -> tuple[float, float]:
    """The two-sided p and Cliff's delta, for independent values."""
    if not (a.size and b.size):
        return nan, nan
    if np.ptp(np.r_[a, b]) == 0:
        return 1.0, 0.0
    found = stats.mannwhitneyu(a, b)
    return float(found.pvalue), 2 * float(found.statistic) / (a.size * b.size) - 1


def signed_rank_p(values: Array, *, above_only: bool = False) -> float:
    """Wilcoxon's test against zero. It is exact, with ties too, for up to 100 values; zeros are dropped."""
    if not values.size:
        return nan
    values = values[values != 0]
    if values.size > _MOST_EXACT:
        return float(stats.wilcoxon(values, alternative="greater" if above_only else "two-sided").pvalue)
    # SciPy is exact with ties only up to 13 values, and bounded effects tie often. Doubled mid-ranks are whole numbers.
    ranks = np.rint(2 * stats.rankdata(np.abs(values))).astype(int)
    chances = np.r_[1.0, np.zeros(ranks.sum())]
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    if above_only:
        return min(1.0, float(chances[: ranks[values < 0].sum() + 1].sum()))
    smaller = min(ranks[values > 0].sum(), ranks[values < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """W and p; NaN for fewer than three values, or values that don't vary."""
    if values.size < 3 or np.ptp(values) < 1e-12:
        return nan, nan
    found = stats.shapiro(values)
    return float(found.statistic), float(found.pvalue)
