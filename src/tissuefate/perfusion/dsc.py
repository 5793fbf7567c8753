"""From dynamic susceptibility contrast (DSC) MRI to the change in R2*."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ..anatomy.midline import Midline, find_midline
from ..anatomy.mr_brain import mr_brain
from ..base.arrays import Array
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Image, Mask, Series
from ..image.regional import regional_mean
from .bolus import arrival_s, shape_of, tissue_curve
from .concentration import INNER_MM, Concentration, disturbance, mean_before, require_brain, stepped, still_curves
from .curves import placed_in
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, deconvolve
from .motion import estimate_motion
from .vessels import VESSEL, Vessel, Vessels, blood_share

Relaxation = Literal["kjolby", "linear"]

# By field strength in T: tissue has ΔR2* = rC, and blood ΔR2* = aC + bC², with C in mM.
KJOLBY = {1.5: (44.0, 7.6, 0.574), 3.0: (87.0, 0.49, 2.6)}
_FIELD_WITHIN_T = 0.2  # a "3 T" magnet may report 2.89 T
_FIRST_PASS_S, _WIDER = (
    12.0,
    1.05,
)  # up to this long after its centre, an AIF may be this much wider than tissue's curve
_LEAST_BOLUS = 0.02  # the share of its signal that healthy tissue must lose
_UNSTEADY = 0.008  # of the first frame's signal: a smaller fall to the next frame is the steady state
# Of the brain's median signal: what is darker is bone or air, what motion may change, and where noise cuts a curve off.
_NO_TISSUE, _BEARABLE, _NOISE_FLOOR = 0.4, 0.04, 0.07
_BLOODLESS, _CSF_BRIGHT, _CSF_PAIRED_MM = 0.35, 1.2, 4.0  # CSF, against tissue's contrast and its surroundings' signal
_COARSE_MM = 4.0  # voxels this large are enough for the coil's shading
# Of the signal within 25 mm. A brighter voxel is mostly CSF, and a darker one near the surface is mostly bone or air.
_BRIGHT, _DARK, _SURFACE_MM, _SHADING_MM = 1.22, 0.85, 8.0, 25.0
_NORMAL_CBV = 3.1  # mL/100 mL: about 4 in grey matter and 2 in white
# The carotid siphon and tip, M1, its division and the insular branches, on the right in MNI mm.
_ARTERY_PLACES = np.array([(13, 2, -30), (14, 1, -19), (27, 5, -16), (38, 9, -13), (43, 5, -3), (43, -10, 5)], float)
_ARTERY_SD_MM, _ELSEWHERE = 12.0, 0.5  # how far arteries stray from those places, and the weight of any other


def dsc_concentration(
    series: Series, echo_time_s: float | None, given_brain: Mask | None, also: Mask, notes: Notes
) -> Concentration:
    """ΔR2* = -ln(S / S₀) / TE, in the brain and in ``also``."""
    head = require_brain(given_brain or mr_brain(series.frame(0)), notes)
    if unsteady := _unsteady_frames(series.values[:, head.values].mean(axis=1)):
        notes.add(f"The signal hadn't reached a steady state in the first {unsteady} frame(s), which were left out.")
    rough = require_brain(given_brain or mr_brain(series.frame(unsteady)), notes)
    motion = estimate_motion(series, rough, notes, first=unsteady)
    if echo_time_s is None:
        notes.add(
            f"The echo time is unknown, so concentration is linear and in arbitrary units. Give {named.echo_time_ms}."
        )
    echo_s = echo_time_s or 1.0

    silent = Mask(series.values[motion.usable].min(axis=0) <= 0, series.grid)
    raw, blending = still_curves(series, motion, (rough | also) - silent, echo_s, notes)
    arrival = arrival_s(raw, rough.eroded(INNER_MM, in_plane=True))
    baseline = mean_before(series, motion, arrival, notes)
    brain = require_brain(given_brain or mr_brain(baseline) & rough, notes)
    if left_out := (silent & brain).count:
        notes.add(f"{left_out} brain voxels had a signal at or below zero, and were left out.")
    notes.method("The brain mask was given." if given_brain else "The brain was found by thresholding the baseline.")
    notes.method("Signal was converted to ΔR2* = -ln(S / S₀) / TE.")
    notes.add("Absolute CBF and CBV from DSC-MRI depend on the artery's voxels. Relative values and times are sounder.")

    curves = raw.cut_down(brain | also).above_baseline(arrival)
    tissue, mip, midline = tissue_curve(curves), curves.image(curves.highest()), find_midline(baseline, brain)
    blood = blood_share(curves, tissue)
    typical = float(np.median(baseline.values_in(brain)))
    inner = (brain - baseline.below(_NO_TISSUE * typical)).eroded(series.grid.at_least_a_pixel(), in_plane=True)
    moved = disturbance(baseline, blending).above(_BEARABLE * typical) | stepped(curves, tissue, blood, blending)
    saturated = Image(baseline.values * np.exp(-echo_s * mip.values), series.grid).below(_NOISE_FLOOR * typical)
    return Concentration(
        curves=curves,
        tissue=tissue,
        unit="1/s" if echo_time_s else "arbitrary units",
        least_bolus=_LEAST_BOLUS / echo_s,
        arrival_s=arrival,
        baseline=baseline,
        density=baseline,
        mip=mip,
        brain=brain,
        csf=(csf := _csf(blood, baseline.within(brain), midline)),
        fluid=csf | _mostly_not_tissue(baseline, brain),
        vessels=(blood.above(VESSEL) & inner) - moved,
        doubtful=((brain | also) - inner) | moved,
        for_artery=inner - moved - saturated,
        for_vein=inner - moved - saturated,
        midline=midline,
        motion=motion,
    )


def artery_prior(contrast: Concentration, notes: Notes) -> Image:
    """A weight for the artery search, highest where the atlas puts the carotid and middle cerebral arteries."""
    from ..anatomy.atlas import atlas_transform  # slow to import, and CT has no use for it

    places = atlas_transform(contrast.baseline, contrast.brain, Notes())(
        np.vstack([_ARTERY_PLACES, _ARTERY_PLACES * [-1, 1, 1]])
    )
    points = contrast.for_artery.points()
    distance_mm = np.min([np.linalg.norm(points - place, axis=1) for place in places], axis=0)
    weights = _ELSEWHERE + (1 - _ELSEWHERE) * np.exp(-((distance_mm / _ARTERY_SD_MM) ** 2) / 2)
    notes.method("The search for the artery favoured the carotid and middle cerebral arteries' places in MNI space.")
    return placed_in(contrast.for_artery, weights)


def in_blood(
    artery: Vessel,
    vein: Vessel | None,
    contrast: Concentration,
    field_strength_t: float | None,
    relaxation: Relaxation | None,
    notes: Notes,
) -> tuple[Vessel, Vessel | None]:
    """Turn the vessels' ΔR2* into what tissue would show at their concentration, by Kjølby's relations.

    Those hold for pure blood. Unless ``relaxation`` insists, they aren't used where they would make the artery's
    curve wider than the tissue's, which no passage through capillaries allows.
    """
    if relaxation == "linear" or contrast.unit != "1/s":
        notes.method("Concentration was taken as proportional to ΔR2*.")
        return artery, vein
    field = next((field for field in KJOLBY if abs(field - (field_strength_t or 0)) < _FIELD_WITHIN_T), None)
    if field is None:
        known = f"is unknown (give {named.field_strength_t})" if field_strength_t is None else "is neither 1.5 nor 3 T"
        notes.add(f"The field strength {known}, so concentration is linear in ΔR2*.")
        return artery, vein
    r, a, b = KJOLBY[field]

    def converted(vessel: Vessel) -> Vessel:
        # Before the bolus there is only noise, which a square root would blow up.
        rate = np.where(contrast.curves.times_s > contrast.arrival_s, vessel.curve, 0).clip(0)
        return replace(vessel, curve=r * (np.sqrt(a**2 + 4 * b * rate) - a) / (2 * b))

    def breadth(curve: Array) -> float:
        shape = shape_of(curve, contrast.curves.times_s)
        return float(curve[contrast.curves.times_s <= shape.centre_s + _FIRST_PASS_S].sum() / shape.height)

    if relaxation is None and breadth(converted(artery).curve) > _WIDER * breadth(contrast.tissue):
        notes.add("The artery's voxels don't behave as pure blood, so concentration is linear in ΔR2*.")
        return artery, vein
    notes.method(f"Concentration followed Kjølby's relations for {field:g} T: linear in tissue, quadratic in blood.")
    return converted(artery), vein and converted(vein)


def scaled_to_normal(vessels: Vessels, tissue: Array, times_s: Array, notes: Notes) -> Vessels:
    """Blood and tissue relax so differently that ΔR2* has no common scale, so healthy tissue's CBV sets it."""
    notes.method(f"The AIF was rescaled to give healthy tissue a mean CBV of {_NORMAL_CBV:g} mL/100 mL.")
    notes.add(
        "Absolute CBF and CBV are scaled to a normal brain's CBV, so they can't compare one patient with another."
    )
    cbv = float(deconvolve(tissue, vessels.aif, times_s, scale=HAEMATOCRIT_OVER_DENSITY).cbv)
    return replace(vessels, aif=vessels.aif * cbv / _NORMAL_CBV)


def _unsteady_frames(signal: Array) -> int:
    """How many frames at the start are brighter than the level that the mean signal settles at."""
    trough = int(signal.argmin())
    steps = -np.diff(signal[: trough + 1]) / signal[0]
    # The approach to a steady state slows with every frame, and the bolus's fall speeds up.
    count = 0
    while count + 1 < len(steps) and steps[count] > max(_UNSTEADY, steps[count + 1]):
        count += 1
    return count


def _mostly_not_tissue(baseline: Image, brain: Mask) -> Mask:
    brightness = Image(baseline.values / regional_mean(baseline, brain, _SHADING_MM).values, baseline.grid)
    surface = brain - brain.eroded(_SURFACE_MM)
    return (brightness.above(_BRIGHT) & brain) | (brightness.below(_DARK) & surface)


def _csf(blood: Image, baseline: Image, midline: Midline) -> Mask:
    """What takes up no contrast, and is either brighter than the brain around it or alike on both sides."""
    bloodless = blood.below(_BLOODLESS)
    coarse = baseline.binned(baseline.grid.factors_for(_COARSE_MM, _COARSE_MM)).smoothed(_SHADING_MM)
    shading = Image(np.nan_to_num(coarse.values, nan=float(np.nanmedian(coarse.values))), coarse.grid)
    bright = Image(baseline.values / shading.resampled_to(baseline.grid).values, baseline.grid).above(_CSF_BRIGHT)
    paired = bloodless.resampled_to(bloodless.grid, midline.mirror()).dilated(_CSF_PAIRED_MM)
    return bloodless & (bright | paired)
