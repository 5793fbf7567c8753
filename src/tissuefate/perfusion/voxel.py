"""One voxel's curve, with the fit and the residue behind its values in the maps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from ..base.arrays import Array
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, method_of, own_residues
from .fitting import Problem
from .residues import SHAPES
from .svd import OSVD_CUTS, circulant_inverse, standard_inverse

# Gamma distributions of transit times, from an exponential residue to a box.
_SHAPES = {"bayes": SHAPES, "nlr": (1e6,), "arrival-sensitive": (1e6,)}


@dataclass(frozen=True, eq=False)
class VoxelFit:
    """Curves at every second, in HU for CT and 1/s for MRI.

    Attributes:
        times_s: The times of the three curves, from the first frame.
        curve: The measured concentration.
        denoised: The same after the spatial filter.
        fit: The AIF convolved with ``residue``.
        lags_s: The times of ``residue``. A negative one means that the tissue leads the artery.
        residue: Flow times the residue function, in 1/s. For a model, it has the maps' CBF, MTT and delay, and that
            shape among the method's which fits best.
    """

    times_s: Array
    curve: Array
    denoised: Array
    fit: Array
    lags_s: Array
    residue: Array


def fit_voxel(
    curve: Array, denoised: Array, aif: Array, method: str, modality: str, maps: Mapping[str, float]
) -> VoxelFit:
    """``maps`` holds the voxel's values. Residues run on a circle of twice the scan's length, as bSVD's do."""
    count, chosen, flow = len(aif), method_of(method), maps["cbf"] / (6000 * HAEMATOCRIT_OVER_DENSITY)
    problem, lags_s = Problem(denoised[None], aif, 1.0, np.empty(0), 0.0, None), np.r_[:count, -count:0].astype(float)

    def convolved(residue: Array) -> Array:
        return np.fft.irfft(np.fft.rfft(aif, 2 * count) * np.fft.rfft(residue, 2 * count))[:count]

    if callable(chosen.function):
        residue = np.pad(own_residues(chosen.function, problem)[0], (0, count))
    elif method in _SHAPES:
        # Each second holds its mean, or a box's edges would jump by whole seconds.
        since = (lags_s[:, None] + np.linspace(-0.45, 0.45, 10) - maps.get("delay", 0.0)) / maps["mtt"]
        shapes = [(scipy.special.gammaincc(k, k * since.clip(0)) * (since >= 0)).mean(axis=1) for k in _SHAPES[method]]
        residue = flow * min(shapes, key=lambda shape: np.square(convolved(flow * shape) - denoised).sum())
    elif method == "ssvd":
        residue = np.pad(denoised @ standard_inverse(problem, chosen.cuts[modality]), (0, count))
    else:
        cuts = [chosen.cuts[modality]] if chosen.cuts else OSVD_CUTS
        residue = min((denoised @ circulant_inverse(problem, cut) for cut in cuts), key=lambda k: abs(k.max() - flow))
    return VoxelFit(problem.times_s, curve, denoised, convolved(residue), *map(np.fft.fftshift, (lags_s, residue)))
