"""From a CT perfusion scan to enhancement in HU."""

import numpy as np

from ..anatomy.ct_brain import ct_brain, ct_csf, ct_mostly_csf
from ..anatomy.midline import find_midline
from ..base.notes import Notes
from ..base.parallel import together
from ..base.spelling import named
from ..image import Image, Mask, Series
from ..image.regional import regional_mean
from .bolus import arrival_s, tissue_curve
from .concentration import (
    VESSEL,
    Concentration,
    above_baseline,
    blood_share,
    disturbance,
    mean_before,
    require_brain,
    stepped,
    still_curves,
)
from .motion import estimate_motion

# The core takes up less contrast, which mustn't pass for darker tissue over this distance: more if the bolus is weak.
_DENSITY_MM = (3.0, 10.0)


def ct_concentration(series: Series, given_brain: Mask | None, also: Mask, notes: Notes) -> Concentration:
    """Enhancement over the mean of the frames before the bolus, in the brain and in ``also``."""
    rough = require_brain(given_brain or ct_brain(series.frame(0)))
    motion = estimate_motion(series, rough, notes)
    raw, blending = still_curves(series, motion, (given_brain or rough.dilated(2.0, in_plane=True)) | also, None, notes)
    arrival = arrival_s(raw, rough.eroded(6.0, in_plane=True) - disturbance(series.frame(0), blending).above(10.0))
    baseline = mean_before(series, motion, arrival, notes)
    brain, mip, mean, change = together(
        lambda: require_brain(given_brain or ct_brain(baseline)),
        lambda: raw.image(raw.highest()),
        lambda: raw.image(raw.means()),
        lambda: disturbance(baseline, blending),
    )
    notes.method("The brain mask was given." if given_brain else "The brain was the soft tissue within the skull.")
    if not given_brain:
        _check_mask(brain, notes)

    curves, midline, csf = together(
        lambda: above_baseline(raw.cut_down(brain | also), arrival),
        lambda: find_midline(baseline, brain),
        lambda: ct_csf(baseline, brain),
    )
    tissue = tissue_curve(curves)
    blood = blood_share(curves, tissue)
    near_bone = (brain | also) - brain.eroded(max(1.9, series.grid.spacing_mm[1:].max()), in_plane=True)
    steps = stepped(curves, tissue, blood, blending).dilated(3.0, in_plane=True)
    # The skull may close in just beyond the slab, where no slice shows it until the head moves.
    rim = (brain - brain.eroded(8.0, in_plane=True)) & blending.above(0.08)
    rim.values[1:-1] = False
    moved = change.above(4.0) | steps | rim
    vessels = blood.above(VESSEL) - near_bone - moved
    # Apart from blood, nothing in the brain is this dense unless bone is mixed in.
    dense = baseline.within(brain).smoothed(1.5, in_plane=True).above(np.median(baseline.values_in(brain)[::7]) + 18)
    doubtful = near_bone | moved | (dense - vessels)
    # All frames show fine anatomy with far less noise than the few before the bolus, which set only the local level.
    enhancement = curves.image(curves.means())
    noise = np.subtract(*np.quantile(enhancement.values_in(brain)[::7], [0.5, 0.16])) / max(tissue.mean(), 1e-3)
    enhancement = regional_mean(enhancement, brain - doubtful, float(np.clip(_DENSITY_MM[0] * noise, *_DENSITY_MM)))
    quiet = mean.within(curves.mask).values - enhancement.values
    density = Image(np.where(doubtful.values | np.isnan(quiet), baseline.values, quiet), series.grid)
    return Concentration(
        curves=curves,
        tissue=tissue,
        unit="HU",
        least=1.0,
        arrival_s=arrival,
        echo_time_s=None,
        baseline=baseline,
        density=density,
        mip=mip.within(curves.mask),
        brain=brain,
        csf=csf,
        fluid=ct_mostly_csf(density, brain),
        vessels=vessels,
        doubtful=doubtful,
        for_artery=brain - near_bone - moved,
        # The sinuses lie against the skull, and are bright enough to bear more.
        for_vein=brain - near_bone - steps - change.above(40.0),
        midline=midline,
        motion=motion,
    )


def _check_mask(brain: Mask, notes: Notes) -> None:
    """A brain narrows slice by slice, and is no wider than a skull."""
    area_cm2 = brain.values.sum(axis=(1, 2)) * brain.grid.spacing_mm[1:].prod() / 100
    breaks_off = np.abs(np.diff(area_cm2)).max(initial=0) > max(80, 9 * brain.grid.spacing_mm[0])
    if breaks_off or area_cm2.max() > 260:
        fault = "changes abruptly from one slice to the next" if breaks_off else "is wider than a brain"
        notes.add(f"The brain mask {fault}. Check it, and give {named.brain_mask} if it is wrong.", "review")
