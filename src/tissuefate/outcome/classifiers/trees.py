"""Trees as plain arrays, and gradient boosting. LightGBM only grows the trees.

So a stored model needs no particular LightGBM, and predicting never loads its OpenMP runtime.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ...base.arrays import Array, Bools
from ...base.parallel import kernel
from .base import Classifier, transposed

_SETTINGS: dict[str, Any] = {
    "objective": "binary",
    "num_leaves": 8,
    "min_data_in_leaf": 100,
    "lambda_l2": 50.0,
    "max_delta_step": 2.0,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "max_bin": 63,
    "use_missing": False,
    "verbosity": -1,
    # One thread gives the same trees on any machine. Folds and groups are what runs in parallel.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
}
_FIELDS = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")


class Trees(Classifier):
    """Node ``n`` sends a row to ``children_[n, 0]`` if its value in ``column_[n]`` is at most ``split_[n]``.

    A negative child or root ``c`` is the leaf ``~c``. ``importance_`` is each column's share of the total gain.
    """

    STATE: ClassVar = {
        **dict.fromkeys(("roots", "column"), (np.int32, 1)),
        **dict.fromkeys(("split", "leaves", "importance"), (np.float64, 1)),
        "children": (np.int32, 2),
    }

    def _keep(self, trees: Sequence[Sequence[Array]], gains: Array) -> None:
        """Join trees, each as its own columns, splits, children and leaves."""
        # A first node that nothing leads to keeps the arrays from being empty when no tree could split.
        parts, roots, nodes, ends = [(np.zeros(1), np.zeros(1), np.full((1, 2), -1), np.empty(0))], [], 1, 0
        for column, split, children, leaves in trees:
            roots.append(nodes if len(column) else ~ends)
            parts.append((column, split, np.where(children < 0, children - ends, children + nodes), leaves))
            nodes, ends = nodes + len(column), ends + len(leaves)
        column, self.split_, children, self.leaves_ = map(np.concatenate, zip(*parts, strict=True))
        self.roots_, self.column_, self.children_ = (np.array(one, np.int32) for one in (roots, column, children))
        self.importance_ = gains / (gains.sum() or 1)

    def _sum(self, values: Array) -> Array:
        return _walk(transposed(values), self.roots_, self.column_, self.split_, self.children_, self.leaves_)

    def _is_sound(self) -> bool:
        nodes, links = len(self.column_), np.append(self.children_, self.roots_)
        return bool(
            (self.children_.shape, len(self.split_), len(self.importance_)) == ((nodes, 2), nodes, self.n_features_in_)
            and 0 <= self.column_.min() <= self.column_.max() < self.n_features_in_
            and -len(self.leaves_) <= links.min() <= links.max() < nodes
            # Children come after their parents, so every walk ends.
            and ((self.children_ < 0) | (self.children_ > np.arange(nodes)[:, None])).all()
        )


class Boosted(Trees):
    """Small boosted trees. ``directions`` holds 1 or -1 for a column that risk may only rise or fall with.

    Voxels are many but patients few, so the trees are kept too simple to tell patients apart.
    """

    def __init__(self, trees: int = 100, seed: int = 0, directions: tuple[int, ...] = ()) -> None:
        self.trees, self.seed, self.directions = trees, seed, directions

    def _risk(self, values: Array) -> Array:
        return expit(self._sum(values))

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        import lightgbm

        own = {"learning_rate": min(8 / self.trees, 0.3), "monotone_constraints": list(self.directions)}
        data = lightgbm.Dataset(values, labels.astype(np.float32), weight=weights)
        booster = lightgbm.train(_SETTINGS | own | {"seed": self.seed}, data, self.trees, keep_training_booster=True)
        trees = []
        for text in booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]:
            tree = dict(line.partition("=")[::2] for line in text.splitlines())
            column, split, left, right, leaves = (np.array(tree[name].split(), float) for name in _FIELDS)
            trees.append((column, split, np.column_stack([left, right]), leaves))
        self._keep(trees, booster.feature_importance("gain"))


@kernel
def _walk(values: Array, roots: Array, column: Array, split: Array, children: Array, leaves: Array) -> Array:
    """The sum of each row's leaves, from ``values`` (column, row). A node parts all of its rows without a branch."""
    count = values.shape[1]
    total, rows, stack = np.zeros(count), np.empty((2, count), np.uint32), np.empty((count + 2, 4), np.int64)
    for root in roots:
        for row in range(count):
            rows[0, row] = row
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], top = root, 0, count, 0, 1
        while top > 0:
            top -= 1
            node, start, stop, here = stack[top, 0], stack[top, 1], stack[top, 2], np.uint64(stack[top, 3])
            if node < 0:
                leaf = leaves[~node]
                for at in range(np.uint64(start), np.uint64(stop if leaf else start)):
                    total[rows[here, at]] += leaf
                continue
            asked, cut, there, low, high = np.uint32(column[node]), split[node], np.uint64(here == 0), start, stop - 1
            for at in range(np.uint64(start), np.uint64(stop)):
                voxel = rows[here, at]
                is_above = values[asked, voxel] > cut
                rows[there, np.uint64(low)] = rows[there, np.uint64(high)] = voxel
                low, high = low + 1 - is_above, high - is_above
            for child, first, last in ((children[node, 1], low, stop), (children[node, 0], start, low)):
                stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = child, first, last, there
                top += first < last
    return total
