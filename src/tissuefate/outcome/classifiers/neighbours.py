"""k nearest neighbours, among small clusters of the training voxels."""

from typing import ClassVar

import numpy as np

from ...base.arrays import Array, Bools
from ...base.parallel import kernel
from .base import Classifier, standard_scale

_CLUSTERS_IN_REACH = 8
_WIDEST_SD = 0.5
_BUCKET = 16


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
        order, spans, first_child, _, _ = _kd_tree(points, most, _WIDEST_SD)
        starts = np.sort(spans[first_child < 0, 0])
        weights = np.ones(len(points)) if weights is None else weights[order] / weights.mean()
        self.sizes_ = np.add.reduceat(weights, starts)
        self.shares_ = np.add.reduceat(weights * labels[order], starts) / self.sizes_
        self.centres_ = np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None].astype("f4")
        self._index()

    def _index(self) -> None:
        centres = self.centres_.copy()
        order, *tree = _kd_tree(centres, _BUCKET, np.inf)
        self._tree = (centres, self.sizes_[order], self.shares_[order], *tree)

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
def _kd_tree(points: Array, most: int, widest: float) -> tuple[Array, Array, Array, Array, Array]:
    """Sort ``points`` in place by halving each box across its longest side, until all are few and narrow.

    Gives their old places, and for each node its span of points, its first child (-1 for a leaf) and its box.
    """
    count, columns = points.shape
    order = np.arange(count)
    spans, first_child = np.empty((2 * count, 2), np.int32), np.empty(2 * count, np.int32)
    # Pages that are never written cost nothing, so there is room for the worst case.
    lows, highs = np.empty((2 * count, columns), np.float32), np.empty((2 * count, columns), np.float32)
    spans[0, 0], spans[0, 1] = 0, count
    node, nodes = 0, 1
    while node < nodes:
        start, stop = spans[node]
        low, high = lows[node], highs[node]
        low[:], high[:] = points[start], points[start]
        for row in range(start + 1, stop):
            for at in range(columns):
                low[at], high[at] = min(low[at], points[row, at]), max(high[at], points[row, at])
        axis = np.argmax(high - low)
        first_child[node] = -1
        if high[axis] - low[axis] > (0.0 if stop - start > most else widest):
            cut, middle = np.float32(0.5) * (low[axis] + high[axis]), start
            for row in range(start, stop):
                if points[row, axis] <= cut and points[row, axis] < high[axis]:
                    for at in range(columns):
                        points[row, at], points[middle, at] = points[middle, at], points[row, at]
                    order[row], order[middle] = order[middle], order[row]
                    middle += 1
            if start < middle < stop:
                first_child[node] = nodes
                spans[nodes, 0], spans[nodes, 1], spans[nodes + 1, 0], spans[nodes + 1, 1] = start, middle, middle, stop
                nodes += 2
        node += 1
    return order, spans[:nodes].copy(), first_child[:nodes].copy(), lows[:nodes].copy(), highs[:nodes].copy()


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
    risk, columns = np.empty(len(queries)), queries.shape[1]
    found, distances = np.empty(len(centres) + 1, np.int64), np.empty(len(centres) + 1, np.float32)
    stack, gaps = np.empty(len(spans) + 1, np.int64), np.empty(len(spans) + 1, np.float32)
    zero = np.float32(0)
    for row in range(len(queries)):
        query = queries[row]
        kept, held, reach, top = 0, 0.0, np.float32(np.inf), 1
        stack[0], gaps[0] = 0, 0
        while top > 0:
            top -= 1
            if gaps[top] >= reach:
                continue
            node = stack[top]
            child = first_child[node]
            if child >= 0:
                first, second = zero, zero
                for at in range(columns):
                    first += max(lows[child, at] - query[at], query[at] - highs[child, at], zero) ** 2
                    second += max(lows[child + 1, at] - query[at], query[at] - highs[child + 1, at], zero) ** 2
                nearer = int(second < first)
                stack[top], gaps[top] = child + 1 - nearer, max(first, second)
                stack[top + 1], gaps[top + 1] = child + nearer, min(first, second)
                top += 2
                continue
            for cluster in range(spans[node, 0], spans[node, 1]):
                distance = zero
                for at in range(columns):
                    distance += (centres[np.uint64(cluster), at] - query[at]) ** 2
                if distance >= reach:
                    continue
                place = kept
                while place > 0:
                    if distances[place - 1] <= distance:
                        break
                    found[place], distances[place] = found[place - 1], distances[place - 1]
                    place -= 1
                found[place], distances[place] = cluster, distance
                kept, held = kept + 1, held + sizes[cluster]
                while held - sizes[found[kept - 1]] >= wanted:
                    kept, held = kept - 1, held - sizes[found[kept - 1]]
                if held >= wanted:
                    reach = distances[kept - 1]
        # Only part of the furthest cluster is within reach.
        dead, left = 0.0, wanted
        for rank in range(kept):
            dead += min(sizes[found[rank]], left) * shares[found[rank]]
            left -= sizes[found[rank]]
        risk[row] = dead / min(held, wanted)
    return risk
