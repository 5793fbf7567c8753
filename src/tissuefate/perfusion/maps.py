"""Perfusion maps from concentration curves and an arterial input."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..image import Image, Mask
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, SCALE_SENTENCE, deconvolve, method_of
from .denoise import Denoised
from .fitting import refined_peak

# Where no bolus stands out from the noise, all we know is that it hadn't come by the end of the scan.
_TIMED_SNR, _USUAL_MTT_S, _EARLIEST_S, _LOW_FLOW = 2.5, 5.0, -4.0, 0.3
# Next to no flow, yet on time: that is the neighbours' bolus, blurred in.
_NO_FLOW, _ON_TIME_S = 0.12, 6.0


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far this scan's maps may be off. ``noise`` is each voxel's, as a share of its own curve, and ``usual_noise``
    that of healthy tissue. ``shading`` is the error that whole frames share, as a share of healthy tissue's curve.
    """

    noise: Image
    bolus_width_s: float
    aif_time_sd_s: float
    shading: float
    usual_noise: float


@dataclass(frozen=True, eq=False)
class PerfusionMaps:
    """CBF in mL/100 mL/min, CBV in mL/100 mL, and times in s. TTP counts from the start of the scan.

    ``untimed`` voxels had no bolus to time. ``delay`` is None unless the method fits one. Only the default method has
    ``relative`` maps, against each voxel's own kind of tissue, and their ``uncertainty``.
    """

    cbf: Image
    cbv: Image
    mtt: Image
    tmax: Image
    ttp: Image
    untimed: Mask
    delay: Image | None = None
    relative: dict[str, Image] | None = None
    uncertainty: Uncertainty | None = None

    def by_name(self) -> dict[str, Image]:
        return {name: image for name, image in vars(self).items() if isinstance(image, Image)}


def fit_maps(denoised: Denoised, aif: Array, csf: Mask, method: str, modality: str, notes: Notes) -> PerfusionMaps:
    """Deconvolve every curve. CSF holds no bolus to time, so it gets only CBF and CBV."""
    curves = denoised.curves
    chosen = method_of(method)
    cut = chosen.cuts.get(modality)
    fitted = deconvolve(
        curves.values, aif, curves.times_s, method, HAEMATOCRIT_OVER_DENSITY, cut=cut, where=curves.mask
    )
    notes.method(chosen.sentence.format(cut=cut and 100 * cut))
    notes.method(SCALE_SENTENCE)
    if chosen.caution:
        notes.add(chosen.caution)
    ttp = refined_peak(curves.values)[1]
    expected = fitted.cbf / (6000 * HAEMATOCRIT_OVER_DENSITY) * _USUAL_MTT_S * np.linalg.norm(aif)
    relative = fitted.cbf / np.median(fitted.cbf[::10])
    absent = ((expected < _TIMED_SNR * denoised.noise) | (fitted.tmax < _EARLIEST_S)) & (relative < _LOW_FLOW)
    absent |= (relative < _NO_FLOW) & (fitted.tmax < _ON_TIME_S)
    notes.method(
        f"Tissue with under {100 * _LOW_FLOW:g} % of the median flow whose bolus was lost in noise, or with under "
        f"{100 * _NO_FLOW:g} % and yet on time, was given the latest Tmax and TTP that the scan could show."
    )
    latest_s = curves.times_s[-1] - curves.times_s[aif.argmax()]
    fluid = curves.rows(csf)

    def timed(values: Array) -> Image:
        return curves.image(np.where(fluid, np.nan, values))

    return PerfusionMaps(
        cbf=curves.image(fitted.cbf),
        cbv=curves.image(fitted.cbv),
        mtt=timed(fitted.mtt.clip(0)),
        tmax=timed(np.where(absent, latest_s, fitted.tmax)),
        ttp=timed(np.where(absent, curves.times_s[-1], ttp)),
        untimed=timed(absent).above(0),
        delay=None if fitted.delay is None else timed(np.where(absent, np.nan, fitted.delay)),
    )
