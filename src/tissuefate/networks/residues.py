"""The ``pooled`` preprocessing: residue functions, relative to normal tissue's and averaged with their neighbours'.

A few dozen patients can't teach a network every bolus, nor that grey matter holds twice the blood of white. These
numbers are part of the stored format: to change one is to add another preprocessing.
"""

import numpy as np
from scipy import ndimage

from ..base.arrays import Array
from ..patient.series import BrainSeries

# Finer pixels are averaged to this size first, so that every scanner's noise is alike.
BLOCK_MM = 1.8
# The Gaussians' SDs: in 3D for curves, and in plane for telling tissues apart and for the baseline that is shown.
_POOLING_MM, _TISSUE_MM, _BASELINE_MM = 2.0, 1.0, 1.5
# Residues are sought among sums of exponentials with these delays and transit times, from healthy tissue's to core's.
_DELAYS_S, _TRANSITS_S = (grid.ravel() for grid in np.meshgrid(np.arange(-2, 12, 0.5), [3, 4, 6, 9, 13]))
_LAGS_S, _RISE_S = np.arange(-4.0, 30), 1.5
# Tikhonov's parameter, as a share of the largest singular value. It is the usual threshold of SVD in CT perfusion.
_REGULARISATION = 0.15
# Against the brain's medians: CSF is darker than this and bone brighter, and a vessel holds more blood.
_TISSUE_HU, _VESSEL = (-12, 15), 2.5
# Normal blood volume is learnt for so many classes of brightness. With less than this share, a voxel is mostly CSF.
_CLASSES, _LEAST_BLOOD = 12, 0.3
# The baseline's unit is about the difference between grey and white matter. Calcium would lie far beyond the limit.
_BASELINE_UNIT_HU, _LIMIT = 10.0, 3.0


def residue_weights(series: BrainSeries, times_s: Array, lags_s: Array) -> Array:
    """From a curve's frames to its baseline, its blood volume, and its flow-scaled residue at each later lag."""

    def exponentials(at_s: Array) -> Array:
        since_s = at_s[:, None] - _DELAYS_S
        return np.exp(-since_s.clip(0) / _TRANSITS_S) * (since_s / _RISE_S + 0.5).clip(0, 1) / _TRANSITS_S

    curves = np.interp(times_s[:, None] - _LAGS_S, series.artery_times_s, series.artery, left=0) @ exponentials(_LAGS_S)
    # Without their means, the baseline is fitted too, and so rests on more than the few frames before the bolus.
    left, singular, right = np.linalg.svd(curves - curves.mean(axis=0), full_matrices=False)
    inverse = right.T * singular / (singular**2 + (_REGULARISATION * singular[0]) ** 2) @ left.T
    baseline = 1 / len(times_s) - curves.mean(axis=0) @ inverse
    return np.vstack([baseline, inverse.sum(axis=0), exponentials(lags_s[1:]) @ inverse])


def pooled(values: Array, inside: Array, spacing_mm: Array) -> Array:
    """From the volumes of ``residue_weights`` to the baseline around 0, and residues that normally peak at 1."""
    baseline, blood = values[0] - np.median(values[0][inside]), values[1] / (np.median(values[1][inside]) or 1)
    in_plane = np.array([0, 1, 1]) / spacing_mm
    sharp_hu, sharp_blood = smoothed(np.array([baseline, blood]), inside, _TISSUE_MM * in_plane)
    tissue = inside & (sharp_hu > _TISSUE_HU[0]) & (sharp_hu < _TISSUE_HU[1]) & (sharp_blood < _VESSEL)
    baseline = smoothed(baseline, inside, _BASELINE_MM * in_plane)
    classes = np.array_split(np.flatnonzero(tissue)[np.argsort(baseline[tissue])], _CLASSES)
    typical_hu, typical_blood = ([np.median(image.flat[one]) for one in classes] for image in (baseline, blood))
    normal = np.interp(baseline, typical_hu, typical_blood).clip(_LEAST_BLOOD)
    residues = smoothed(values[2:] / normal, tissue * normal**2, _POOLING_MM / spacing_mm)
    residues /= np.median(residues[:, inside], axis=1).max() or 1
    return np.concatenate([baseline[None] / _BASELINE_UNIT_HU, residues]).clip(-_LIMIT, _LIMIT)


def smoothed(values: Array, weights: Array, sigma: Array) -> Array:
    """The weighted Gaussian mean over the last three axes, and 0 where no weight is in reach."""
    total, weight = (
        ndimage.gaussian_filter(one.astype(np.float32), sigma, mode="constant", truncate=3, axes=(-3, -2, -1))
        for one in (values * weights, weights)
    )
    return total / (weight + 1e-4)
