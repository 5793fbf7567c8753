"""An AIF that agrees with healthy tissue.

A small artery's curve is noisy, and an error of a second in its time or width goes straight into every Tmax and MTT.
The mean curve of healthy tissue has little noise, and is that same curve after a normal passage through the brain. So
the AIF is the posterior mean given both, over the passages that healthy brain has. A bright artery is hardly changed,
and a dim one follows physiology. All is Gaussian for any one passage, so the posterior has a closed form.
"""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from .bolus import Shape, roughness, shape_of
from .vessels import TISSUE_SHARE, Vessel

# Healthy brain: the median MTT in s with the SD of its logarithm, and the mean delay behind the artery with its SD.
_MTT_S, _DELAY_S = (4.3, 0.2), (0.6, 0.6)
_SHAPES = (1.0, 2.0, 5.0, 40.0)  # of gamma-distributed transit times: from an exponential residue to a box
_MTTS_S, _DELAYS_S = np.geomspace(2.4, 8, 6), np.arange(-1.0, 3.1, 0.5)  # tried: about 3 SDs either way
_TISSUE_SHARE_SD = 0.2  # of the share of healthy tissue's curve in an artery's voxels
# ΔR2* in a vessel is anything from saturated to quadratic in concentration. This is the SD of a square root's bend.
_BEND, _BEND_FOOT = {"ct": 0.0, "mr": 0.7}, 0.01  # the foot keeps its slope finite at 0
_MISFIT = 0.02  # of a curve's height: no model is better than this
_ARTERY_MISFIT = {"ct": _MISFIT, "mr": 0.05}
_ARTERY_DRIFT, _TISSUE_DRIFT = 0.1, 0.05  # of the height, over the scan: motion that was left over
_SELECTION = 2.0  # choosing bright, early voxels from noise can bend their curve by this many times the shrinkage
_NOISE_S = 1.2  # samples this close share their noise, after resampling to 1 s
_OWN_NOISE, _OFFSET = 0.2, 0.01  # more variance in tissue: each sample's own noise, and an offset of 10 % of its height
# The prior on the AIF. It begins a bolus's width and _ONSET_S before the tissue's centre, and peaks _LEAD_S before it.
_ONSET_S, _RISE_S, _LEAD_S, _BEFORE_ONSET = 6.0, 1.5, 3.0, 0.002
_FIRST_PASS_WIDTHS = 0.4  # of the bolus's width: the first pass changes no faster
_TAIL_S, _RIPPLE_S, _RIPPLE_VARIANCE = 15.0, 4.0, 0.02  # the tail changes slowly, but for a little recirculation
_PADDED, _HELD = 512, 8  # samples: against wrapping around, and for which the AIF holds its value past the scan's end
_TAPER_HZ = 0.42  # tapering here stops a delay between samples from ringing


@dataclass(frozen=True, eq=False)
class FittedAif:
    """``curve`` is on the artery's scale. ``time_sd_s`` is the uncertainty that it leaves in every Tmax.

    ``shading`` is what no passage explains in the tissue's curve: the error that whole frames share.
    """

    curve: Array
    time_sd_s: float
    shading: Array


def fit_aif(artery: Vessel, tissue: Array, times_s: Array, modality: str, notes: Notes) -> FittedAif:
    normal, ramp = shape_of(tissue, times_s), times_s / times_s[-1]
    shared = _correlated(times_s, _NOISE_S)
    aif, noise = artery.curve - TISSUE_SHARE * tissue, roughness(artery.curve)
    height = aif.max()
    errors = np.array(
        [
            np.full_like(ramp, noise),
            _ARTERY_DRIFT * height * ramp,
            _TISSUE_SHARE_SD * tissue,
            _SELECTION * artery.shrinkage + 0 * ramp,
            _BEND[modality]
            * height
            * (np.sqrt(np.abs(aif / height) + _BEND_FOOT) - _BEND_FOOT**0.5)
            * (1 - aif / height),
        ]
    )
    covariance = (2 * noise**2 + (_ARTERY_MISFIT[modality] * height) ** 2) * shared + errors.T @ errors
    covariance += (_SELECTION * np.max(artery.shrinkage)) ** 2 * _correlated(times_s, normal.width_s / 4)
    smooth = height**2 * _bolus_prior(times_s, normal)
    gain = np.linalg.solve(smooth + covariance, smooth).T
    aif, covariance = gain @ aif, gain @ covariance

    passages, mtt_s, delay_s = _passages(len(times_s))
    volume = tissue.std() / (passages @ aif).std(axis=1)
    passages *= volume[:, None, None]
    shading = (roughness(tissue) ** 2 + (_MISFIT * normal.height) ** 2) * (shared + _OWN_NOISE * np.eye(len(ramp)))
    shading += normal.height**2 * (_TISSUE_DRIFT**2 * np.outer(ramp, ramp) + _OFFSET)
    cross = covariance @ passages.transpose(0, 2, 1)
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
    begun = _BEFORE_ONSET + 1 / (1 + np.exp(-(since_s + tissue.width_s + _ONSET_S) / _RISE_S))
    first_pass = np.exp(-(((since_s + _LEAD_S) / tissue.width_s) ** 2))
    slow = _correlated(times_s, _TAIL_S) + _RIPPLE_VARIANCE * _correlated(times_s, _RIPPLE_S)
    quick = _correlated(times_s, _FIRST_PASS_WIDTHS * tissue.width_s)
    return np.outer(begun, begun) * slow + np.outer(first_pass, first_pass) * quick


def _correlated(times_s: Array, over_s: float) -> Array:
    return np.exp(-(((times_s[:, None] - times_s) / over_s) ** 2) / 2)


def _passages(count: int) -> tuple[Array, Array, Array]:
    """Matrices from an AIF to a tissue curve of the same area, at 1 s steps, with each one's MTT and delay."""
    shape, mtt_s, delay_s = (grid.reshape(-1, 1) for grid in np.meshgrid(_SHAPES, _MTTS_S, _DELAYS_S))
    frequency = np.fft.rfftfreq(_PADDED + count) + 1e-6
    s = 2j * np.pi * frequency
    spectra = (1 - (1 + s * mtt_s / shape) ** -shape) / (s * mtt_s) * np.exp(-s * delay_s)
    responses = np.fft.irfft(spectra * np.exp(-((frequency / _TAPER_HZ) ** 8)), _PADDED + count)
    held = np.eye(count)[np.minimum(np.arange(count + _HELD), count - 1)]
    return responses[:, np.arange(count)[:, None] - np.arange(count + _HELD)] @ held, mtt_s[:, 0], delay_s[:, 0]
