"""Perfusion maps from concentration curves and an arterial input."""

from dataclasses import dataclass, fields

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..image import Image, Mask
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, METHODS, deconvolve
from .denoise import Denoised
from .fitting import refined_peak


@dataclass(frozen=True, eq=False)
class PerfusionMaps:
    """CBF in mL/100 mL/min, CBV in mL/100 mL, and times in s. TTP counts from the start of the scan.

    ``delay`` is None unless the method fits one.
    """

    cbf: Image
    cbv: Image
    mtt: Image
    tmax: Image
    ttp: Image
    delay: Image | None = None

    def by_name(self) -> dict[str, Image]:
        return {field.name: image for field in fields(self) if (image := getattr(self, field.name))}


def fit_maps(denoised: Denoised, aif: Array, csf: Mask, method: str, modality: str, notes: Notes) -> PerfusionMaps:
    """Deconvolve every curve. CSF holds no bolus to time, so it gets only CBF and CBV."""
    curves = denoised.curves
    chosen = METHODS[method]
    cut = chosen.cuts.get(modality)
    fitted = deconvolve(
        curves.values, aif, curves.times_s, method, HAEMATOCRIT_OVER_DENSITY, cut=cut, where=curves.mask
    )
    notes.method(chosen.sentence.format(cut=cut and 100 * cut))
    notes.method("CBF and CBV assume a haematocrit factor of 0.733 and a density of 1.04 g/mL.")
    if chosen.caution:
        notes.add(chosen.caution)
    ttp = refined_peak(curves.values)[1]
    # Where no bolus stands out from the noise, all we know is that it hadn't come by the end of the scan.
    expected = fitted.cbf / (6000 * HAEMATOCRIT_OVER_DENSITY) * 5.0 * np.linalg.norm(aif)
    relative = fitted.cbf / np.median(fitted.cbf[::10])
    absent = ((expected < 2.5 * denoised.noise) | (fitted.tmax < -4)) & (relative < 0.3)
    # Next to no flow, yet on time: that is the neighbours' bolus, blurred in.
    absent |= (relative < 0.12) & (fitted.tmax < 6)
    latest_s = curves.times_s[-1] - curves.times_s[aif.argmax()]
    fluid = curves.rows(csf)
    times = [fitted.mtt.clip(0), np.where(absent, latest_s, fitted.tmax), np.where(absent, curves.times_s[-1], ttp)]
    if fitted.delay is not None:
        times.append(np.where(absent, np.nan, fitted.delay))
    return PerfusionMaps(
        curves.image(fitted.cbf),
        curves.image(fitted.cbv),
        *(curves.image(np.where(fluid, np.nan, time)) for time in times),
    )
