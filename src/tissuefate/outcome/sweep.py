"""From scores to a cleaned mask, at all 101 thresholds at once.

Closing and the removal of small pieces commute with thresholding. So they are done once, in grey scale, on the
number of thresholds that each voxel passes.
"""

from functools import reduce
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..base.arrays import Array
from ..base.parallel import kernel
from ..image import Image, Mask
from ..image.morphology import bounding_box

THRESHOLDS = np.arange(101) / 100
# On the 2 x 2 x 5 mm voxels of a diffusion scan, these are a 3 x 3 x 3 box and ten voxels.
CLOSING_MM, SMALLEST_ML = np.array([5.5, 2.0, 2.0]), 0.2


def levels(scores: Image, allowed: Mask, *, cleaned: bool = True) -> Array:
    """``levels > i`` is ``scores > THRESHOLDS[i]``, closed, kept within ``allowed``, and without small pieces."""
    passed = np.zeros(allowed.grid.shape, np.uint8)
    passed[allowed.values] = THRESHOLDS.astype(np.float32).searchsorted(np.nan_to_num(scores.values[allowed.values]))
    if not cleaned:
        return passed
    reach = np.maximum(np.rint(CLOSING_MM / allowed.grid.spacing_mm), [0, 1, 1]).astype(int)
    # Without space beyond the slab, a mask that ends one slice short of its edge would be copied into the last slice.
    closed = np.pad(passed[box := bounding_box(allowed.values)], 2 * np.c_[reach, reach])
    # Whole shifted arrays take a tenth of the time of SciPy's grey closing.
    for extreme, axis in product((np.maximum, np.minimum), range(3)):
        closed = reduce(extreme, np.moveaxis(sliding_window_view(closed, 2 * reach[axis] + 1, axis), -1, 0))
    padded = np.ascontiguousarray(np.pad(closed * allowed.values[box], 1))
    flat, least = padded.ravel(), max(round(SMALLEST_ML / allowed.grid.voxel_ml), 1)
    lit = np.flatnonzero(flat)
    _open_by_area(flat, lit[np.argsort(~flat[lit], kind="stable")], np.array(padded.strides), least)
    passed[box] = padded[1:-1, 1:-1, 1:-1]
    return passed


def dice_curve(passed: Array, infarct: Mask, seen: Mask) -> Array:
    """Dice at each threshold, from ``levels``. Without an infarct it is 0 throughout, and so favours no threshold."""
    predicted, hits = (
        np.bincount(passed[region.values], minlength=len(THRESHOLDS) + 1)[:0:-1].cumsum()[::-1]
        for region in (seen, infarct)
    )
    return 2 * hits / np.maximum(predicted + infarct.count, 1)


def best_threshold(curves: list[Array]) -> int:
    """The index with the highest mean Dice; of several that tie, the middle one."""
    mean = np.mean(curves, axis=0)
    best = np.flatnonzero(mean >= mean.max() - 1e-12)
    return int(best[len(best) // 2])


@kernel
def _open_by_area(values: Array, order: Array, steps: Array, least: int) -> None:
    """Meijster and Wilkinson's union-find. ``order`` lists the voxels above 0, brightest first."""
    parent = np.full(len(values), -1, np.int32)
    area = np.zeros(len(values), np.int32)
    for voxel in order:
        parent[voxel], area[voxel] = voxel, 1
        for side in range(6):
            root = voxel + steps[side // 2] * (2 * (side % 2) - 1)
            if parent[root] < 0:
                continue
            while parent[root] != root:
                parent[root] = parent[parent[root]]
                root = parent[root]
            if root == voxel:
                continue
            if area[root] < least:
                parent[root] = voxel
                area[voxel] += area[root]
            else:
                area[voxel] = least
    for voxel in order[::-1]:
        if parent[voxel] != voxel:
            values[voxel] = values[parent[voxel]]
        elif area[voxel] < least:
            values[voxel] = 0
