"""Breiman's random forest, by scikit-learn's rules but on binned values.

LightGBM's forest mode isn't used: on these features it scored 0.03 Dice below scikit-learn's forest.
"""

import numpy as np

from ...base.arrays import Array, Bools
from ...base.parallel import kernel
from .base import transposed
from .trees import Trees

_BINS = 128
# Under 2**16, which is as far as a node counts.
_ROWS_FOR_A_TREE = 50_000
_BLOCK = 4096
_Tree = tuple[Array, ...]


class Forest(Trees):
    """Each tree is grown to purity on a bootstrap sample, trying the root of the number of columns at each split."""

    def __init__(self, trees: int = 100, seed: int = 0) -> None:
        self.trees, self.seed = trees, seed

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        rng, count, (bins, lows, highs) = np.random.default_rng(self.seed), len(values), _binned(values)
        gains, shares = np.zeros(values.shape[1]), None if weights is None else np.cumsum(weights) / weights.sum()
        trees, size = [], min(count, _ROWS_FOR_A_TREE)
        for _ in range(self.trees):
            drawn = rng.integers(count, size=size) if shares is None else shares[:-1].searchsorted(rng.random(size))
            rows, times = np.unique(drawn.astype(np.uint32), return_counts=True)
            # A row's number lies above 16 bits for its draws of class 1 and 16 for all, so one addition counts both.
            packed = (rows.astype(np.int64) << 32) + times * (1 + (labels[rows].astype(np.int64) << 16))
            trees.append(_grow(bins, packed, lows, highs, gains, int(rng.integers(2**32))))
        self._keep(trees, gains)

    def _risk(self, values: Array) -> Array:
        return np.clip(self._sum(values) / len(self.roots_), 0, 1)


def _binned(values: Array) -> tuple[Array, Array, Array]:
    """Each value's quantile bin (column, row), and the least and greatest value in each bin (column, bin)."""
    bins, (lows, highs) = np.empty(values.shape[::-1], np.uint8), np.zeros((2, values.shape[1], _BINS))
    for at, column in enumerate(transposed(values)):
        ordered = np.sort(column)
        tops = np.unique(ordered[np.linspace(0, len(ordered) - 1, _BINS).astype(int)])
        highs[at, : len(tops)] = tops
        _place(column, tops, bins[at])
        lows[at, 1 : len(tops)] = ordered[ordered.searchsorted(tops[:-1], "right")]
    return bins, lows, highs


@kernel
def _place(values: Array, tops: Array, bins: Array) -> None:
    """``tops.searchsorted(values)``. Counting takes no branch, and is several times faster."""
    for start in range(0, len(values), _BLOCK):
        block, counts = values[start : start + _BLOCK], np.zeros(_BLOCK, np.uint8)
        for top in tops:
            for row in range(len(block)):
                counts[row] += block[row] > top
        for row in range(len(block)):
            bins[start + row] = counts[row]


@kernel
def _grow(bins: Array, rows: Array, lows: Array, highs: Array, gains: Array, seed: int) -> _Tree:
    """One tree's columns, splits, children and leaves. Each split's gain is added to its column's."""
    size, columns = len(rows), len(bins)
    column, split, leaves = np.empty(size, np.int32), np.empty(size), np.empty(size)
    # The last link leads to the root, and isn't kept.
    links, histogram = np.empty(2 * size + 1, np.int32), np.zeros(_BINS, np.int64)
    filled, lefts = np.empty(_BINS, np.int64), np.empty(_BINS, np.int64)
    stack, order = np.zeros((size + 1, 5), np.int64), np.arange(columns)
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, size, rows.sum(), 2 * size
    top, nodes, ends, tries, state = 1, 0, 0, int(np.sqrt(columns)), seed
    while top > 0:
        top -= 1
        start, stop, total, link = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        own = rows[start:stop]
        # A column that is constant in a node is so in all below it. There is a bit for each of the first 63.
        every, dead, constant = total & 0xFFFF, total >> 16 & 0xFFFF, stack[top, 4]
        best, best_column, best_bin, next_bin, best_left = -1.0, -1, 0, 0, 0
        for tried in range(columns if 0 < dead < every else 0):
            if tried >= tries and best_column >= 0:
                break
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            other = tried + (state * (columns - tried) >> 32)
            order[tried], order[other] = order[other], order[tried]
            binned, first, last, bit = bins[order[tried]], _BINS, 0, 1 << order[tried] if order[tried] < 63 else 0
            if constant & bit:
                continue
            for at in range(len(own)):
                value = binned[np.uint32(own[at] >> 32)]
                histogram[value] += own[at]
                first, last = min(first, int(value)), max(last, int(value))
            # Listing the occupied bins first spares the next loop a branch that can't be foreseen.
            occupied, left = 0, 0
            for level in range(np.uint64(first), np.uint64(last + 1)):
                left += histogram[level]
                filled[np.uint64(occupied)], lefts[np.uint64(occupied)] = level, left
                occupied, histogram[level] = occupied + (histogram[level] != 0), 0
            constant |= bit * (occupied == 1)
            for at in range(occupied - 1):
                left = lefts[at]
                n, d = float(left & 0xFFFF), float(left >> 16 & 0xFFFF)
                # The fall in Gini impurity, but for a factor that is the same for every split of this node.
                gain = (d * every - dead * n) ** 2 / (n * (every - n))
                if gain > best:
                    best, best_column, best_left = gain, order[tried], left
                    best_bin, next_bin = filled[at], filled[at + 1]
        if best_column < 0:
            leaves[ends], links[link] = dead / every, ~ends
            ends += 1
            continue
        binned, middle = bins[best_column], 0
        for at in range(len(own)):
            row, place = own[at], np.uint64(middle)
            own[at], own[place] = own[place], row
            middle += binned[np.uint32(row >> 32)] <= best_bin
        gains[best_column] += best / every
        column[nodes], links[link] = best_column, nodes
        split[nodes] = (highs[best_column, best_bin] + lows[best_column, next_bin]) / 2
        for side, part in enumerate(((start, start + middle, best_left), (start + middle, stop, total - best_left))):
            stack[top, 0], stack[top, 1], stack[top, 2] = part
            stack[top, 3], stack[top, 4], top = 2 * nodes + side, constant, top + 1
        nodes += 1
    return column[:nodes].copy(), split[:nodes].copy(), links[: 2 * nodes].copy().reshape(-1, 2), leaves[:ends].copy()
