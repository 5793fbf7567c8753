"""k nearest neighbours, among small clusters of the training voxels."""

from typing import ClassVar

import numpy as np

from ...base.arrays import Array, Bools
from ...base.parallel import kernel
from .base import Classifier, standard_scale

_CLUSTERS_IN_REACH = 8
_WIDEST_SD = 0.5
# Distances to a leaf's clusters are taken side by side, so large leaves cost less than more branches.
_LEAF = 256
# Loops run on to a multiple of this, since their last few steps would otherwise be taken one by one.
_LANES = 16
# A column with few values, such as age or the region, is split first. Within a leaf it is then one number.
_FEW_VALUES, _SAMPLED_ROWS, _PRIORITY = 100, 2000, 100.0
# Averaging equal values in single precision parts them by less than this.
_ROUNDING_SD = 1e-5
_INFINITE = int(np.float32(np.inf).view(np.int32))


class Neighbours(Classifier):
    """The share of class 1 among the ``neighbours`` nearest rows, after standardising.

    Rows within half a standard deviation of each other are merged into small clusters, each searched as one
    point. Every label still counts. With ``merge=False`` the search is exact.
    """

    STATE: ClassVar = {
        **dict.fromkeys(("mean", "spread", "sizes", "shares"), (np.float64, 1)),
        "centres": (np.float32, 2),
    }

    def __init__(self, neighbours: int = 100, merge: bool = True) -> None:
        self.neighbours, self.merge = neighbours, merge

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        self.mean_, self.spread_ = standard_scale(values)
        points = self._standardised(values)
        most = max(self.neighbours // _CLUSTERS_IN_REACH, 1) if self.merge else 1
        order, spans, first_child, _, _ = _kd_tree(points, most, _WIDEST_SD, np.ones(points.shape[1]))
        starts = np.sort(spans[first_child < 0, 0])
        weights = np.ones(len(points)) if weights is None else weights[order] / weights.mean()
        self.sizes_ = np.add.reduceat(weights, starts)
        self.shares_ = np.add.reduceat(weights * labels[order], starts) / self.sizes_
        self.centres_ = np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None].astype("f4")
        self._index()

    def _index(self) -> None:
        centres = self.centres_.copy()
        sampled = centres[:: max(len(centres) // _SAMPLED_ROWS, 1)].round(3)
        priority = np.array([_PRIORITY if len(np.unique(column)) <= _FEW_VALUES else 1.0 for column in sampled.T])
        order, *tree = _kd_tree(centres, _LEAF, np.inf, priority)
        self._tree = (
            np.pad(centres, ((0, _LANES), (0, 0))).T.copy(),
            self.sizes_[order].astype(np.float32),
            self.shares_[order],
            *map(np.copy, tree),
        )

    def _risk(self, values: Array) -> Array:
        return np.clip(_search(self._standardised(values), float(self.neighbours), *self._tree), 0, 1)

    def _standardised(self, values: Array) -> Array:
        return (values - self.mean_.astype(np.float32)) / self.spread_.astype(np.float32)

    def _is_sound(self) -> bool:
        shapes = {(len(a), len(b)) for a in (self.sizes_, self.shares_) for b in (self.mean_, self.spread_)}
        sound = shapes == {self.centres_.shape} and len(self.mean_) == self.n_features_in_
        if sound := sound and self.sizes_.min() > 0 and self.spread_.min() > 0:
            self._index()
        return bool(sound)


@kernel
def _kd_tree(points: Array, most: int, widest: float, priority: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Sort ``points`` in place by halving each box across its longest side times ``priority``, until all are small.

    Gives their old places, and for each node its span of points, its first child (-1 for a leaf) and its box.
    """
    count, columns = points.shape
    order, stack = np.arange(count), np.zeros(count + 1, np.int32)
    spans, first_child = np.empty((2 * count, 2), np.int32), np.empty(2 * count, np.int32)
    # Pages that are never written cost nothing, so there is room for the worst case.
    lows, highs = np.empty((2 * count, columns), np.float32), np.empty((2 * count, columns), np.float32)
    spans[0, 0], spans[0, 1] = 0, count
    top, nodes = 1, 1
    while top > 0:
        top -= 1
        node = stack[top]
        start, stop, low, high = spans[node, 0], spans[node, 1], lows[node], highs[node]
        own, axis, longest, first_child[node] = points[start:stop], 0, -1.0, -1
        for at in range(columns):
            low[at] = high[at] = own[0, at]
        for row in range(1, len(own)):
            for at in range(columns):
                value = own[row, at]
                low[at], high[at] = value if value < low[at] else low[at], value if value > high[at] else high[at]
        for at in range(columns):
            side = (high[at] - low[at]) * priority[at]
            if side > longest:
                axis, longest = at, side
        if longest > (0.0 if len(own) > most else widest):
            cut, middle = np.float32(0.5) * (low[axis] + high[axis]), start
            for row in range(start, stop):
                if points[row, axis] <= cut and points[row, axis] < high[axis]:
                    one, other = points[row], points[middle]
                    for at in range(columns if row > middle else 0):
                        one[at], other[at] = other[at], one[at]
                    order[row], order[middle] = order[middle], order[row]
                    middle += 1
            if start < middle < stop:
                first_child[node], stack[top], stack[top + 1] = nodes, nodes + 1, nodes
                spans[nodes, 0], spans[nodes, 1], spans[nodes + 1, 0], spans[nodes + 1, 1] = start, middle, middle, stop
                top, nodes = top + 2, nodes + 2
    return order, spans[:nodes], first_child[:nodes], lows[:nodes], highs[:nodes]


@kernel
def _search(
    queries: Array,
    wanted: float,
    centres: Array,
    sizes: Array,
    shares: Array,
    spans: Array,
    first_child: Array,
    lows: Array,
    highs: Array,
) -> Array:
    """Each query's risk. ``centres`` is (column, cluster), and every distance is squared."""
    risk, (columns, count), zero = np.empty(len(queries)), centres.shape, np.float32(0)
    found, in_leaf = np.empty(count, np.uint32), np.empty(count, np.float32)
    distances, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    stack, gaps = np.empty(len(spans) + 1, np.uint32), np.empty(len(spans) + 1, np.float32)
    # Numbers that aren't negative are in the same order as their bits.
    bits = distances.view(np.int32)
    for row in range(len(queries)):
        kept, checked, reach, top = 0, 0, np.float32(np.inf), 1
        stack[0], gaps[0] = 0, 0
        while top > 0:
            top -= 1
            node = stack[top]
            if gaps[top] < reach and first_child[node] >= 0:
                one, other, first, second = np.uint32(first_child[node]), np.uint32(first_child[node] + 1), zero, zero
                for at in range(columns):
                    first += _outside(queries[row, at], lows[one, at], highs[one, at]) ** 2
                    second += _outside(queries[row, at], lows[other, at], highs[other, at]) ** 2
                stack[top], stack[top + 1] = (one, other) if second < first else (other, one)
                gaps[top], gaps[top + 1] = max(first, second), min(first, second)
                top += 2
            elif gaps[top] < reach:
                start, size, common, before = np.uint64(spans[node, 0]), spans[node, 1] - spans[node, 0], zero, kept
                for at in range(_rounded_up(size)):
                    in_leaf[at] = 0
                for column in range(columns):
                    value = queries[row, column]
                    if highs[node, column] - lows[node, column] < _ROUNDING_SD:
                        common += (lows[node, column] - value) ** 2
                        continue
                    for at in range(_rounded_up(size)):
                        in_leaf[at] += (centres[column, start + at] - value) ** 2
                is_near = False
                for at in range(_rounded_up(size)):
                    in_leaf[at] += common
                    is_near |= in_leaf[at] < reach
                for at in range(np.uint64(size * is_near)):
                    found[np.uint64(kept)] = at
                    kept += in_leaf[at] < reach
                for at in range(np.uint64(before), np.uint64(kept)):
                    distances[at], found[at] = in_leaf[found[at]], start + found[at]
                    weights[at] = sizes[found[at]]
            # The reach is narrowed roughly whenever the candidates have doubled, and exactly at the end.
            if kept > 2 * checked or not top:
                limit, before, kept = _limit(bits, weights, kept, wanted, 5 if top else 32), kept, 0
                for at in range(before):
                    place, is_within = np.uint64(kept), bits[at] <= limit
                    found[place], bits[place], weights[place] = found[at], bits[at], weights[at]
                    kept += is_within
                bits[kept] = limit
                reach, checked = distances[kept], kept
        held, dead, at_edge, dead_at_edge = 0.0, 0.0, 0.0, 0.0
        for at in range(kept):
            within, edge = weights[at] * (distances[at] < reach), weights[at] * (distances[at] == reach)
            held, dead = held + within, dead + within * shares[found[at]]
            at_edge, dead_at_edge = at_edge + edge, dead_at_edge + edge * shares[found[at]]
        # Only part of the furthest cluster is within reach.
        risk[row] = (dead + (wanted - held) * (dead_at_edge / at_edge)) / wanted if at_edge else dead / held
    return risk


@kernel
def _outside(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    gap = low - value if low - value > value - high else value - high
    return gap if gap > 0 else np.float32(0)


@kernel
def _rounded_up(count: int) -> np.uint64:
    return np.uint64((count + _LANES - 1) & -_LANES)


@kernel
def _limit(bits: Array, weights: Array, count: int, wanted: float, steps: int) -> int:
    """The least distance within which the weights make up ``wanted``, by bisection from above; or else infinity."""
    for at in range(count, count + _LANES):
        bits[at], weights[at] = bits[0], 0
    low, high, held = np.int32(_INFINITE), np.int32(0), np.float32(0)
    for at in range(_rounded_up(count)):
        low, high, held = min(low, bits[at]), max(high, bits[at]), held + weights[at]
    if held < wanted:
        return _INFINITE
    for _ in range(steps):
        if low == high:
            break
        middle, held = np.int32((low + high) // 2), np.float32(0)
        for at in range(_rounded_up(count)):
            held += weights[at] if bits[at] <= middle else np.float32(0)
        low, high = (np.int32(middle + 1), high) if held < wanted else (low, middle)
    return int(high)
