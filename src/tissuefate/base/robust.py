"""Spreads that outliers hardly move. Each equals the SD for Gaussian values."""

import numpy as np

from .arrays import Array


def robust_sd(residuals: Array) -> float:
    """From the median absolute value of what is centred on 0."""
    return 1.48 * np.median(np.abs(residuals))


def median_and_sd(values: Array, *, below: bool) -> tuple[float, float]:
    """The SD is taken on one side of the median alone, for values whose other side has a tail."""
    median, one_sd_off = np.quantile(values, [0.5, 0.16 if below else 0.84])
    return median, abs(one_sd_off - median)
