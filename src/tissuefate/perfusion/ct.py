"""From a CT perfusion scan to enhancement in HU."""

import numpy as np

from ..anatomy.ct_brain import ct_brain, ct_csf, ct_mostly_csf
from ..anatomy.midline import find_midline
from ..base.notes import Notes
from ..base.parallel import together
from ..base.robust import median_and_sd
from ..base.spelling import named
from ..image import Image, Mask, Series
from ..image.regional import median_in, regional_mean
from .bolus import arrival_s, tissue_curve
from .concentration import INNER_MM, Concentration, disturbance, mean_before, require_brain, stepped, still_curves
from .motion import estimate_motion
from .vessels import VESSEL, blood_share

# The core takes up less contrast, which mustn't pass for darker tissue over this distance: more if the bolus is weak.
_DENSITY_MM = (3.0, 10.0)
_LEAST_BOLUS_HU = 1.0  # of healthy tissue's peak
_MARGIN_MM = 2.0  # the baseline's brain may reach this far beyond that of one noisy frame
_NEAR_BONE_MM = 1.9  # partial volume with the skull reaches this far
_DENSE_HU, _DENSE_MM = 18.0, 1.5  # over the brain's median, after this smoothing, only blood or bone is mixed in
# Blending across slices may change a voxel by this much. The sinuses lie against the skull, and are bright enough.
_BEARABLE_HU = {"tissue": 4.0, "arrival": 10.0, "vein": 40.0}
# The skull may close in just beyond the slab, and shows only when a move blends it into the end slices' rim.
_END_RIM_MM, _END_BLENDING = 8.0, 0.08
_JUMP_CM2, _JUMP_CM2_PER_MM, _WIDEST_CM2 = 80, 9, 260  # a brain narrows slice by slice, and is no wider than a skull


def ct_concentration(series: Series, given_brain: Mask | None, also: Mask, notes: Notes) -> Concentration:
    """Enhancement over the mean of the frames before the bolus, in the brain and in ``also``."""
    rough = require_brain(given_brain or ct_brain(series.frame(0)), notes)
    motion = estimate_motion(series, rough, notes)
    region = (given_brain or rough.dilated(_MARGIN_MM, in_plane=True)) | also
    raw, blending = still_curves(series, motion, region, None, notes)
    disturbed = disturbance(series.frame(0), blending).above(_BEARABLE_HU["arrival"])
    arrival = arrival_s(raw, rough.eroded(INNER_MM, in_plane=True) - disturbed)
    baseline = mean_before(series, motion, arrival, notes)
    brain, mip, mean, change = together(
        lambda: require_brain(given_brain or ct_brain(baseline), notes),
        lambda: raw.image(raw.highest()),
        lambda: raw.image(raw.means()),
        lambda: disturbance(baseline, blending),
    )
    notes.method("The brain mask was given." if given_brain else "The brain was the soft tissue within the skull.")
    if not given_brain:
        _check_mask(brain, notes)

    curves, midline, csf = together(
        lambda: raw.cut_down(brain | also).above_baseline(arrival),
        lambda: find_midline(baseline, brain),
        lambda: ct_csf(baseline, brain),
    )
    tissue = tissue_curve(curves)
    blood = blood_share(curves, tissue)
    near_bone = (brain | also) - brain.eroded(max(_NEAR_BONE_MM, series.grid.spacing_mm[1:].max()), in_plane=True)
    steps = stepped(curves, tissue, blood, blending)
    rim = (brain - brain.eroded(_END_RIM_MM, in_plane=True)) & blending.above(_END_BLENDING)
    rim.values[1:-1] = False
    moved = change.above(_BEARABLE_HU["tissue"]) | steps | rim
    vessels = blood.above(VESSEL) - near_bone - moved
    dense = baseline.within(brain).smoothed(_DENSE_MM, in_plane=True).above(median_in(baseline, brain) + _DENSE_HU)
    doubtful = near_bone | moved | (dense - vessels)
    # All frames show fine anatomy with far less noise than the few before the bolus, which set only the local level.
    enhancement = curves.image(curves.means())
    noise = median_and_sd(enhancement.values_in(brain)[::7], below=True)[1] / max(tissue.mean(), 1e-3)
    enhancement = regional_mean(enhancement, brain - doubtful, float(np.clip(_DENSITY_MM[0] * noise, *_DENSITY_MM)))
    quiet = mean.within(curves.mask).values - enhancement.values
    density = Image(np.where(doubtful.values | np.isnan(quiet), baseline.values, quiet), series.grid)
    return Concentration(
        curves=curves,
        tissue=tissue,
        unit="HU",
        least_bolus=_LEAST_BOLUS_HU,
        arrival_s=arrival,
        baseline=baseline,
        density=density,
        mip=mip.within(curves.mask),
        brain=brain,
        csf=csf,
        fluid=ct_mostly_csf(density, brain),
        vessels=vessels,
        doubtful=doubtful,
        for_artery=brain - near_bone - moved,
        for_vein=brain - near_bone - steps - change.above(_BEARABLE_HU["vein"]),
        midline=midline,
        motion=motion,
    )


def _check_mask(brain: Mask, notes: Notes) -> None:
    area_cm2 = brain.values.sum(axis=(1, 2)) * brain.grid.spacing_mm[1:].prod() / 100
    breaks_off = np.abs(np.diff(area_cm2)).max(initial=0) > max(_JUMP_CM2, _JUMP_CM2_PER_MM * brain.grid.spacing_mm[0])
    if breaks_off or area_cm2.max() > _WIDEST_CM2:
        fault = "changes abruptly from one slice to the next" if breaks_off else "is wider than a brain"
        notes.add(f"The brain mask {fault}. Check it, and give {named.brain_mask} if it is wrong.", "review")
