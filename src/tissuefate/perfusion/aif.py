"""An AIF that agrees with healthy tissue.

A small artery's curve is noisy, and an error of a second in its time or width goes straight into every Tmax and MTT.
The mean curve of healthy tissue has little noise, and is that same curve after a normal passage through the brain. So
the AIF is the posterior mean given both, over the passages that healthy brain has. A bright artery is hardly changed,
and a dim one leans on physiology. All is Gaussian for any one passage, so the posterior has a closed form.
"""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from .bolus import Shape, roughness, shape_of
from .vessels import Vessel

# Healthy brain: the median MTT in s with the SD of its logarithm, and the mean delay behind the artery with its SD.
_MTT_S, _DELAY_S = (4.3, 0.2), (0.6, 0.6)
_SHAPES = (1.0, 2.0, 5.0, 40.0)  # of gamma-distributed transit times: from an exponential residue to a box
_TISSUE_SHARE, _TISSUE_SHARE_SD = 0.4, 0.2  # of healthy tissue's curve in an artery's voxels
# ΔR2* in a vessel is anything from saturated to quadratic in concentration. This is the SD of a square root's bend.
_BEND = {"ct": 0.0, "mr": 0.7}
_MISFIT = 0.02  # of a curve's height: no model is better than this
_ARTERY_MISFIT = {"ct": _MISFIT, "mr": 0.05}
_ARTERY_DRIFT, _TISSUE_DRIFT = 0.1, 0.05  # of the height, over the scan: motion that was left over
_SELECTION = 2.0  # choosing bright, early voxels from noise can bend their curve by this many times the shrinkage
_NOISE_S = 1.2  # samples this close share their noise, after resampling to 1 s
_PADDED = 512  # samples, so that a passage's response doesn't wrap around


@dataclass(frozen=True, eq=False)
class FittedAif:
    """``curve`` is on the artery's scale. ``time_sd_s`` is the doubt that it leaves in every Tmax.

    ``shading`` is what no passage explains in the tissue's curve: the error that whole frames share.
    """

    curve: Array
    time_sd_s: float
    shading: Array


def fit_aif(artery: Vessel, tissue: Array, times_s: Array, modality: str, notes: Notes) -> FittedAif:
    normal, ramp = shape_of(tissue, times_s), times_s / times_s[-1]
    shared = _correlated(times_s, _NOISE_S)
    aif, noise = artery.curve - _TISSUE_SHARE * tissue, roughness(artery.curve)
    height = aif.max()
    errors = np.array(
        [
            np.full_like(ramp, noise),
            _ARTERY_DRIFT * height * ramp,
            _TISSUE_SHARE_SD * tissue,
            _SELECTION * artery.shrinkage + 0 * ramp,
            _BEND[modality] * height * (np.sqrt(np.abs(aif / height) + 0.01) - 0.1) * (1 - aif / height),
        ]
    )
    doubt = (2 * noise**2 + (_ARTERY_MISFIT[modality] * height) ** 2) * shared + errors.T @ errors
    doubt += (_SELECTION * np.max(artery.shrinkage)) ** 2 * _correlated(times_s, normal.width_s / 4)
    smooth = height**2 * _bolus_prior(times_s, normal)
    gain = np.linalg.solve(smooth + doubt, smooth).T
    aif, doubt = gain @ aif, gain @ doubt

    passages, mtt_s, delay_s = _passages(len(times_s))
    volume = tissue.std() / (passages @ aif).std(axis=1)
    passages *= volume[:, None, None]
    shading = (roughness(tissue) ** 2 + (_MISFIT * normal.height) ** 2) * (shared + 0.2 * np.eye(len(ramp)))
    shading += normal.height**2 * (_TISSUE_DRIFT**2 * np.outer(ramp, ramp) + 0.01)
    cross = doubt @ passages.transpose(0, 2, 1)
    passed = passages @ aif
    # The last term leaves the blood volume free, or some of the bolus would pass for shading.
    total, left = passages @ cross + shading + passed[:, :, None] * passed[:, None], tissue - passed
    solved = np.linalg.solve(total, left[..., None])
    # The determinant is left out: it rewards long passages for hiding the AIF's noise, which makes a dim AIF early.
    cost = (left * solved[..., 0]).sum(axis=1)
    cost += (np.log(mtt_s / _MTT_S[0]) / _MTT_S[1]) ** 2 + ((delay_s - _DELAY_S[0]) / _DELAY_S[1]) ** 2
    chance = np.exp((cost.min() - cost) / 2)
    chance /= chance.sum()
    notes.method(
        "The AIF was then fitted jointly to that curve and to healthy tissue's, taking the passage between them to "
        f"have an MTT near {_MTT_S[0]:g} s and a delay near {_DELAY_S[0]:g} s"
        + ", and letting the artery's signal be nonlinear in concentration" * (modality == "mr")
        + ". What this left unexplained in the tissue was subtracted from all curves as frame-to-frame shading."
    )
    return FittedAif(
        curve=aif + chance @ (cross @ solved)[..., 0],
        time_sd_s=float(np.sqrt(np.cov(delay_s + mtt_s / 2, aweights=chance, ddof=0))),
        shading=shading @ (chance @ solved[..., 0]),
    )


def _bolus_prior(times_s: Array, tissue: Shape) -> Array:
    """The covariance of arterial curves of unit height: nothing before the bolus, quick during it, and slow after."""
    since_s = times_s - tissue.centre_s
    begun = 0.002 + 1 / (1 + np.exp(-(since_s + tissue.width_s + 6) / 1.5))
    first_pass = np.exp(-(((since_s + 3) / tissue.width_s) ** 2))
    slow = _correlated(times_s, 15.0) + 0.02 * _correlated(times_s, 4.0)
    return np.outer(begun, begun) * slow + np.outer(first_pass, first_pass) * _correlated(times_s, 0.4 * tissue.width_s)


def _correlated(times_s: Array, over_s: float) -> Array:
    return np.exp(-(((times_s[:, None] - times_s) / over_s) ** 2) / 2)


def _passages(count: int) -> tuple[Array, Array, Array]:
    """Matrices from an AIF to a tissue curve of the same area, at 1 s steps, with each one's MTT and delay."""
    grids = np.meshgrid(_SHAPES, np.geomspace(2.4, 8, 6), np.arange(-1.0, 3.1, 0.5))
    shape, mtt_s, delay_s = (grid.reshape(-1, 1) for grid in grids)
    frequency = np.fft.rfftfreq(_PADDED + count) + 1e-6
    s = 2j * np.pi * frequency
    spectra = (1 - (1 + s * mtt_s / shape) ** -shape) / (s * mtt_s) * np.exp(-s * delay_s)
    # Tapering stops a delay between samples from ringing. Past the scan's end, the AIF holds its value.
    responses = np.fft.irfft(spectra * np.exp(-((frequency / 0.42) ** 8)), _PADDED + count)
    held = np.eye(count)[np.minimum(np.arange(count + 8), count - 1)]
    return responses[:, np.arange(count)[:, None] - np.arange(count + 8)] @ held, mtt_s[:, 0], delay_s[:, 0]
