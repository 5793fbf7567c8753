"""From values at pixels to one vector for each set of pixels."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel

Pooling = Literal["max", "mean", "median"]


def pooled(sets: Sequence[Array], compute: Callable[[Array], Iterable[Array]], features: int, how: Pooling) -> Array:
    """(set, feature), ignoring NaN. Sets may overlap, and an empty one gives NaN.

    ``compute`` gets every place once, sorted, and yields their rows in that order, in blocks of any size. A block is
    dropped once it is pooled, except for the median, which needs them all.
    """
    members, result = np.concatenate(sets), np.full((len(sets), features), np.nan)
    if not members.size:
        return result
    order = np.argsort(members, kind="stable")
    is_new = np.diff(members[order], prepend=-1) > 0
    places, rows = members[order][is_new], np.cumsum(is_new) - 1
    if how == "median":
        values = np.concatenate(list(compute(places)))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for number, one in enumerate(sets):
                part = values[np.searchsorted(places, one)]
                result[number] = (np.nanmedian if np.isnan(part).any() else np.median)(part, axis=0)
        return result
    owners, counts, done = np.repeat(np.arange(len(sets)), list(map(len, sets)))[order], np.zeros(result.shape), 0
    for block in compute(places):
        first, last = np.searchsorted(rows, [done, done + len(block)])
        _add(block, rows[first:last] - done, owners[first:last], how == "max", result, counts)
        done += len(block)
    return result if how == "max" else result / np.maximum(counts, 1)


@kernel
def _add(block: Array, rows: Array, owners: Array, is_max: bool, result: Array, counts: Array) -> None:
    for n in range(len(rows)):
        for k in range(block.shape[1]):
            value, before = block[rows[n], k], result[owners[n], k]
            if not np.isnan(value):
                result[owners[n], k] = value if np.isnan(before) else max(before, value) if is_max else before + value
                counts[owners[n], k] += 1
