"""Six statistics of the 3 x 3 x T window around each pixel."""

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel

NAMES = ("Mean", "Std", "Skewness", "Kurtosis", "Min", "Max")


def window_statistics(curves: Array, rows: Array, pixels: Array, *, zero_outside: bool = False) -> Array:
    """(pixel, statistic) for flat pixel numbers. ``rows`` gives each pixel's row in ``curves``, or -1 if it has none.

    Neighbours with a NaN are left out, and so are those outside the brain unless ``zero_outside`` counts them as 0.
    A flat window has no skewness or kurtosis.
    """
    result = np.empty((len(pixels), len(NAMES)))
    _combine(_moments(curves), rows, pixels, zero_outside, result)
    return result


@kernel
def _moments(curves: Array) -> Array:
    """Each curve's mean, three central moments and range. A last row of zeros stands for outside the brain."""
    moments, frames = np.zeros((len(curves) + 1, 6)), curves.shape[1]
    for row in range(len(curves)):
        total, low, high = 0.0, curves[row, 0], curves[row, 0]
        for t in range(frames):
            value = curves[row, t]
            total, low, high = total + value, min(low, value), max(high, value)
        mean, second, third, fourth = total / frames, 0.0, 0.0, 0.0
        for t in range(frames):
            d = curves[row, t] - mean
            second, third, fourth = second + d * d, third + d * d * d, fourth + (d * d) * (d * d)
        # Assigning a whole row at once would take seconds to compile.
        for at, moment in enumerate((mean, second / frames, third / frames, fourth / frames, 1.0 * low, 1.0 * high)):
            moments[row, at] = moment
    return moments


@kernel
def _combine(moments: Array, rows: Array, pixels: Array, zero_outside: bool, result: Array) -> None:
    height, width = rows.shape
    near = np.empty(9, np.int64)
    for number, pixel in enumerate(pixels):
        count, mean, low, high = 0, 0.0, np.inf, -np.inf
        for y in range(max(pixel // width - 1, 0), min(pixel // width + 2, height)):
            for x in range(max(pixel % width - 1, 0), min(pixel % width + 2, width)):
                row = rows[y, x]
                if (row >= 0 or zero_outside) and not np.isnan(moments[row, 0]):
                    near[count], count = row, count + 1
                    mean, low, high = mean + moments[row, 0], min(low, moments[row, 4]), max(high, moments[row, 5])
        mean, second, third, fourth = mean / count, 0.0, 0.0, 0.0
        # Moving central moments to a common mean loses none of the digits that sums of raw powers would.
        for n in range(count):
            d, m2, m3, m4 = moments[near[n], 0] - mean, moments[near[n], 1], moments[near[n], 2], moments[near[n], 3]
            second += m2 + d * d
            third += m3 + d * (3 * m2 + d * d)
            fourth += m4 + d * (4 * m3 + d * (6 * m2 + d * d))
        variance = second / count if high > low else np.nan
        spread = np.sqrt(variance)
        skewness, kurtosis = third / (count * variance * spread), fourth / (count * variance * variance) - 3
        for at, statistic in enumerate((mean, spread if high > low else 0.0, skewness, kurtosis, low, high)):
            result[number, at] = statistic
