"""The 24 grey-level co-occurrence features, with PyRadiomics' definitions: 13 offsets, symmetric, averaged."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.parallel import blocks, kernel
from ..image.morphology import bounding_box

NAMES = (
    *("Autocorrelation", "JointAverage", "ClusterProminence", "ClusterShade", "ClusterTendency", "Contrast"),
    *("Correlation", "DifferenceAverage", "DifferenceEntropy", "DifferenceVariance", "JointEnergy", "JointEntropy"),
    *("Imc1", "Imc2", "Idm", "Idmn", "Id", "Idn", "InverseVariance", "MaximumProbability", "SumAverage"),
    *("SumEntropy", "SumSquares", "MCC"),
)
PAPERS_FOUR = ("Imc1", "Imc2", "Correlation", "MCC")
MOST_BINS, _FEW_BINS, _WIDEST_SPAN = 1024, 256, 65_000
_COUNT, _OFFSETS = len(NAMES), 13
# Bounds the memory of the matrices that wait to be described.
_CELLS_AT_ONCE = 2**22
_EPS = float(np.spacing(1))


def glcm_features(values: ArrayLike, mask: ArrayLike, bin_width: float = 8) -> dict[str, float]:
    """Texture features from the grey-level co-occurrence matrix (GLCM).

    Args:
        values: A 3D array.
        mask: The voxels to describe, of the same shape.
        bin_width: The width of a grey level, in the unit of ``values``.

    Returns:
        Each feature by its name. All are NaN if no two voxels of the mask touch.
    """
    image, inside = np.asarray(values), np.asarray(mask)
    if image.ndim != 3 or inside.shape != image.shape:
        raise InputError(f"glcm_features: values are {image.shape} and mask {inside.shape}. Give 3D arrays of a shape.")
    if not (isinstance(bin_width, Real) and 0 < bin_width < np.inf):
        raise InputError(f"glcm_features: bin_width is {bin_width!r}. Give a number above 0.")
    if inside.dtype != bool and len(np.unique(inside[inside != 0], equal_nan=False)) > 1:
        raise InputError("glcm_features: the mask holds several values. Pick one label, as in mask == 1.")
    inside = inside.astype(bool, copy=False)
    if not inside.any():
        return dict.fromkeys(NAMES, np.nan)
    box = bounding_box(inside)
    inside, used = np.ascontiguousarray(inside[box]), inside[box].any(axis=0)
    image = np.ascontiguousarray(image[box], np.float32 if image.dtype == np.float32 else float)
    low, high = _range(image, inside)
    if not np.isfinite(high - low):
        raise InputError("glcm_features: the mask holds NaN or infinite values. Take those voxels out of the mask.")
    first = np.floor(low / bin_width)
    too_many = InputError(f"glcm_features: a width of {bin_width:g} gives over {MOST_BINS} bins. Give a larger one.")
    if (span := np.floor(high / bin_width) - first + 1) > _WIDEST_SPAN:
        raise too_many
    codes = _binned(image, inside, np.flatnonzero(used), float(bin_width), first)
    grey = np.arange(int(span) + 1)
    if span > _FEW_BINS:
        occupied, codes = np.unique(np.r_[0, codes.ravel()], return_inverse=True)
        grey, codes = occupied[1:], codes[1:].reshape(-1, len(image)).astype(np.uint16)
    if len(grey) > MOST_BINS:
        raise too_many
    rows = np.where(used, np.cumsum(used).reshape(used.shape) - 1, -1)
    found = describe_pixel_sets(codes, grey, rows, [np.flatnonzero(used)])
    return dict(zip(NAMES, found[0, :_COUNT].tolist(), strict=True))


def describe_pixel_sets(codes: Array, grey: Array, rows: Array, sets: Sequence[Array]) -> Array:
    """For each set of flat pixel numbers, the features over (x, y, t), and last the number of occupied bins.

    ``codes`` is (curve, time) uint16: 0 for a value to leave out, or n for the bin ``grey[n - 1]``. ``rows`` gives
    each pixel's curve.
    """
    result, rows = np.full((len(sets), _COUNT + 1), np.nan), rows.astype(np.int32)
    inside, counts = np.zeros(rows.shape, bool), np.empty((_OFFSETS, len(grey) + 1, len(grey) + 1), np.int32)
    for block in blocks(len(sets), max(_CELLS_AT_ONCE // counts.size, 1)):
        # Sets with equally many occupied bins have matrices of one size, and are described together.
        alike = defaultdict(list)
        for number, pixels in enumerate(sets[block], block.start):
            counts.fill(0)
            inside.ravel()[pixels] = True
            seen = np.zeros(len(grey) + 1, bool)
            _count(codes, rows, pixels, inside, counts, seen)
            inside.ravel()[pixels] = False
            present = np.flatnonzero(seen[1:]) + 1
            alike[len(present)].append((number, counts.take(present, 1).take(present, 2), grey[present - 1]))
        for bins, members in alike.items():
            numbers, pairs, levels = map(np.array, zip(*members, strict=True))
            result[numbers, _COUNT] = bins
            if bins:
                result[numbers, :_COUNT] = _features(pairs + pairs.swapaxes(2, 3), levels - levels[:, :1] + 1)
    return result


@kernel
def _range(image: Array, inside: Array) -> tuple[float, float]:
    values, counted, low, high, holes = image.ravel(), inside.ravel(), np.inf, -np.inf, False
    for n in range(len(values)):
        if counted[n]:
            low, high, holes = min(low, values[n]), max(high, values[n]), holes | np.isnan(values[n])
    return np.nan if holes else low, high


@kernel
def _binned(image: Array, inside: Array, pixels: Array, width: float, first: float) -> Array:
    values, counted = image.reshape(len(image), -1), inside.reshape(len(image), -1)
    codes = np.zeros((len(pixels), len(image)), np.uint16)
    for t in range(len(image)):
        for row, pixel in enumerate(pixels):
            if counted[t, pixel]:
                # Fast-math may divide by a reciprocal, which puts a value on a bin's edge into the wrong bin.
                level = np.floor(values[t, pixel] / width + 0.5)
                codes[row, t] = max(level - (level * width > values[t, pixel]) - first, 0) + 1
    return codes


@kernel
def _count(codes: Array, rows: Array, pixels: Array, inside: Array, counts: Array, seen: Array) -> None:
    """Add each pair of neighbours to its offset's matrix, and mark the bins that occur."""
    (height, width), frames = rows.shape, codes.shape[1]
    for pixel in pixels:
        y, x = pixel // width, pixel % width
        own = codes[rows[y, x]]
        seen[own[0]] = True
        for t in range(1, frames):
            before, now = own[np.uintp(t - 1)], own[np.uintp(t)]
            seen[now] = True
            counts[12, before, now] += 1
        for way, (dy, dx) in enumerate(((0, 1), (1, -1), (1, 0), (1, 1))):
            if y + dy < height and 0 <= x + dx < width and inside[y + dy, x + dx]:
                other = codes[rows[y + dy, x + dx]]
                same, earlier, later = counts[3 * way], counts[3 * way + 1], counts[3 * way + 2]
                same[own[0], other[0]] += 1
                mine, theirs = own[0], other[0]
                for t in range(1, frames):
                    mine_before, theirs_before, mine, theirs = mine, theirs, own[np.uintp(t)], other[np.uintp(t)]
                    same[mine, theirs] += 1
                    earlier[mine, theirs_before] += 1
                    later[mine_before, theirs] += 1


def _features(pairs: Array, levels: Array) -> Array:
    """(set, feature), from symmetric counts (set, offset, bin, bin) and each bin's grey level (set, bin), from 1."""
    totals = pairs.sum(axis=(2, 3))
    p, i, j = pairs / np.maximum(totals, 1)[..., None, None], levels[:, None, :, None], levels[:, None, None, :]
    margin, top, highest = p.sum(axis=3), levels[:, None, -1:], int(levels.max())

    def chances(of: Array, size: int) -> Array:
        cells = np.arange(totals.size).reshape(*totals.shape, 1, 1) * size + of
        return np.bincount(cells.ravel(), p.ravel(), totals.size * size).reshape(*totals.shape, size)

    sums, differences, k = chances(i + j, 2 * highest + 1), chances(abs(i - j), highest), np.arange(highest)
    mean, apart, cells = np.vecdot(margin, levels[:, None]), differences @ k, p.reshape(*totals.shape, -1)
    centred, sum_centred = levels[:, None] - mean[..., None], np.arange(2 * highest + 1) - 2 * mean[..., None]
    variance, covariance = np.vecdot(margin, centred**2), np.vecdot(centred, np.vecdot(p, centred[..., None, :]))
    joint, single, spread = _entropy(cells), _entropy(margin), sums * sum_centred**2
    # Both cross-entropies of the definition equal twice the margin's entropy, which leaves the mutual information.
    shared, varies = 2 * single - joint, np.count_nonzero(margin, axis=2) > 1
    shared *= varies & (shared > 1e-12)
    scale = 1 / np.sqrt(np.maximum(margin, 1e-300))
    spectrum = np.sort(np.abs(np.linalg.eigvalsh(p * scale[..., None] * scale[..., None, :])))
    found = {
        "Autocorrelation": covariance + mean**2,
        "JointAverage": mean,
        "ClusterProminence": np.vecdot(spread, sum_centred**2),
        "ClusterShade": np.vecdot(spread, sum_centred),
        "ClusterTendency": spread.sum(axis=2),
        "Contrast": differences @ k**2,
        "Correlation": np.where(varies, covariance / (variance + _EPS), 1),
        "DifferenceAverage": apart,
        "DifferenceEntropy": _entropy(differences),
        "DifferenceVariance": np.vecdot(differences, (k - apart[..., None]) ** 2),
        "JointEnergy": np.vecdot(cells, cells),
        "JointEntropy": joint,
        "Imc1": -shared / np.where(varies, single, 1),
        "Imc2": np.sqrt(1 - np.exp(-2 * shared)),
        "Idm": differences @ (1 / (1 + k**2)),
        "Idmn": np.vecdot(differences, 1 / (1 + (k / top) ** 2)),
        "Id": differences @ (1 / (1 + k)),
        "Idn": np.vecdot(differences, 1 / (1 + k / top)),
        "InverseVariance": differences[..., 1:] @ (1 / k[1:] ** 2),
        "MaximumProbability": cells.max(axis=2),
        "SumAverage": 2 * mean,
        "SumEntropy": _entropy(sums),
        "SumSquares": variance,
        "MCC": spectrum[..., -2] if levels.shape[1] > 1 else np.ones_like(mean),
    }
    # An offset at which no two voxels touch has no say.
    with np.errstate(invalid="ignore"):
        return (np.vecdot([found[name] for name in NAMES], totals > 0) / np.count_nonzero(totals, axis=1)).T


def _entropy(chances: Array) -> Array:
    return -np.vecdot(chances, np.log2(chances + _EPS))
