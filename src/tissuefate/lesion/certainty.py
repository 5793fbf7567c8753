"""How certain the default reading is, from this scan's own noise, bolus and coverage."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..base.notes import Notes
from ..image import Image, Mask
from ..perfusion.maps import PerfusionMaps
from ..perfusion.modelled import DEAD_FLOW, LATE_S
from .conditions import Above, Below
from .probability import Probabilities
from .regions import Regions, hidden_ml
from .rules import Rule
from .volumes import Range

_Z = 1.645  # of a 90 % range
_RESIDUE_SD = 0.15  # of log flow: no curve shows its residue's shape well enough for less
_WIDTH_SD = 0.012  # of log flow, for each second of the bolus's width: a wide one hides the MTT
_OVERREAD = 0.6  # of those errors, toward reading flow too high: collaterals disperse the bolus, so it reads low
_VOXEL_SD = 0.1  # of log flow, in any one voxel
_RESIDUE_SD_S = 0.3  # the same, of Tmax
# An edge is found to within this many mm, and further by this many for each unit of a healthy curve's relative noise.
_EDGE_MM, _EDGE_NOISE_MM = 1.0, 4.0
_MM_PER_S = 1.0  # how far the hypoperfused region's edge moves with Tmax
_EDGE_BLUR = 1.7  # any one stretch of an edge is this many times less certain than the edge's mean place
_SHELL_MM, _NEAR_MM = 2.0, 6.0  # the shell that measures a region's surface, and how far beyond it the region may lie
_PIECE_ML = 2.0  # pooling can make or lose a piece this large
_WIDEST_ML = 50.0  # a range this wide spans DAWN's limits on the core, or one of them and DEFUSE 3's
_FAR_ML, _FAR_SHARE = 12.0, 0.2  # the most that validation allows an ok core to be off
_BEYOND_ML = 2.0  # past a range: no more than rounding and a speck
_UNSEEN_CORE = 0.4  # of the hypoperfused volume for each unit of noise: core too small or shallow to survive pooling
# Past this relative noise in healthy tissue's pooled curve, that of a core at DEAD_FLOW is under twice its noise.
_WEAK_BOLUS = 0.15


@dataclass(frozen=True, eq=False)
class Certainty:
    """90 % ranges of the two volumes in mL, and each voxel's chance of belonging to them."""

    core_ml: Range
    hypoperfused_ml: Range
    probabilities: Probabilities


def certainty(
    maps: PerfusionMaps, regions: Regions, rule: Rule, brain: Mask, notes: Notes, mixed_share: float = 0.0
) -> Certainty | None:
    """None unless the rule is one threshold on rCBF within one on Tmax, whose errors alone are known.

    A core from diffusion may lack a ``mixed_share`` of itself, in cortex that is mixed with CSF.
    """
    assert maps.uncertainty is not None
    if (errors := maps.uncertainty).usual_noise > _WEAK_BOLUS:
        notes.add(
            f"The bolus is weak for this much noise: even pooled, healthy tissue's curve is only "
            f"{1 / errors.usual_noise:.0f} times its noise. The core can't be measured closely, so use its range.",
            "review",
        )
    match [one for one in rule.core if one not in rule.hypoperfused], rule.hypoperfused:
        case [Below("rcbf", core_flow)], [Above("tmax", late_s)]:
            pass
        case _:
            notes.add("There are no ranges or probabilities: they need one threshold on rCBF and one on Tmax.")
            return None
    flow, core, whole = regions.relative["rcbf"], regions.perfusion_core, regions.hypoperfused
    near, shell_mm = whole.dilated(_NEAR_MM), brain.grid.at_least_a_pixel(_SHELL_MM)
    # Errors that the whole lesion shares move its volume. A voxel's own noise mostly cancels, but for the edge's place.
    flow_sd = float(np.linalg.norm([_RESIDUE_SD, _WIDTH_SD * errors.bolus_width_s, errors.shading, errors.usual_noise]))
    time_sd_s = float(np.hypot(_RESIDUE_SD_S, errors.aif_time_sd_s))
    edge_mm = _EDGE_MM + _EDGE_NOISE_MM * errors.usual_noise
    unmeasured_ml = hidden_ml(brain - maps.cbf.measured(), whole)

    def span(region: Mask, fewer: Mask, more: Mask, unseen_ml: float, edge_mm: float = edge_mm) -> Range:
        shell_ml = ((region.dilated(shell_mm, in_plane=True) & flow.measured()) - region).volume_ml
        edge_ml = shell_ml * edge_mm / shell_mm
        below = _Z * np.linalg.norm([(region - fewer).volume_ml, edge_ml, _PIECE_ML])
        above = _Z * np.linalg.norm([((more & near) - region).volume_ml, edge_ml, _PIECE_ML, unseen_ml])
        share = min(region.volume_ml / max(whole.volume_ml, 1e-9), 1)
        return float(max(region.volume_ml - below, 0)), float(region.volume_ml + above + share * unmeasured_ml)

    lower, higher = (flow.below(core_flow * np.exp(share * flow_sd)) for share in (-1, _OVERREAD))
    later, earlier = (maps.tmax.above(late_s + sign * time_sd_s) for sign in (1, -1))
    notes.method("The 90 % ranges follow from this scan's noise, frame-to-frame shading, AIF and unmeasured brain.")
    if regions.core is core:
        core_ml = span(core, lower, higher & whole, _UNSEEN_CORE * errors.usual_noise * whole.volume_ml)
    else:
        core_ml = span(regions.core, regions.core, regions.core, mixed_share * regions.core.volume_ml)
    if np.ptp(core_ml) > max(_WIDEST_ML, regions.core.volume_ml):
        notes.add(
            f"Much of the lesion's flow lies too near the threshold for this scan to tell core from penumbra, so the "
            f"core may be anything from {core_ml[0]:.0f} to {core_ml[1]:.0f} mL.",
            "review",
        )
    hypoperfused_ml = span(whole, later | core, earlier, 0.0, float(np.hypot(edge_mm, _MM_PER_S * time_sd_s)))
    chances = _probabilities(maps, regions, near, (core_flow, late_s), time_sd_s, edge_mm)
    return Certainty(core_ml, hypoperfused_ml, chances)


def check_against(
    regions: Regions, default: Regions, ranges: Certainty, notes: Notes, *, is_conventional: bool
) -> None:
    """Flag another reading if it is far from the default or outside its ranges, as some pairs of method and rule do.

    The conventional reading is what it is, so it only gets a note.
    """
    notes.method("The ranges were those of the model-based reading of the same scan, widened to hold these volumes.")
    for name, (low, high) in {"core": ranges.core_ml, "hypoperfused": ranges.hypoperfused_ml}.items():
        volume_ml, own_ml = (getattr(reading, name).volume_ml for reading in (regions, default))
        is_far = abs(volume_ml - own_ml) > max(_FAR_ML, _FAR_SHARE * own_ml)
        if is_far or not low - _BEYOND_ML <= volume_ml <= high + _BEYOND_ML:
            notes.add(
                f"This method and rule give a {name} volume of {volume_ml:.0f} mL, but the model-based reading "
                f"puts it at {own_ml:.0f} mL ({low:.0f} to {high:.0f}).",
                "ok" if is_conventional else "review",
            )


def _probabilities(
    maps: PerfusionMaps, regions: Regions, near: Mask, thresholds: tuple[float, float], sd_s: float, edge_mm: float
) -> Probabilities:
    assert maps.uncertainty is not None
    flow, errors, noise = regions.relative["rcbf"], maps.uncertainty, maps.uncertainty.noise.values[near.values]
    flow_sd = np.hypot(float(np.hypot(_VOXEL_SD, errors.shading)), noise)
    time_sd_s = np.hypot(sd_s, noise * errors.bolus_width_s / 2)
    low, dead = (np.log(level / flow.values[near.values]) / flow_sd for level in (thresholds[0], DEAD_FLOW))
    late, timed = ((maps.tmax.values[near.values] - level_s) / time_sd_s for level_s in (thresholds[1], LATE_S))
    # Dead tissue with no delay is hypoperfused. With a delay short of a later threshold, it isn't.
    whole = np.maximum(late, np.minimum(dead, -timed) if thresholds[1] > LATE_S else dead)
    images = []
    for score in (np.minimum(low, whole), whole):
        chance = np.where(flow.measured().values, np.float32(0), np.float32("nan"))
        chance[near.values] = scipy.special.ndtr(score)
        images.append(Image(chance, flow.grid))
    if regions.core is not regions.perfusion_core:
        images[0] = Image(regions.core.values, flow.grid).within(flow.measured())
    images = [image.smoothed(_EDGE_BLUR * edge_mm, in_plane=True) for image in images]
    core_ml, hypoperfused_ml = (float(np.nansum(image.values)) * flow.grid.voxel_ml for image in images)
    return Probabilities("this scan's own noise", images[0], images[1], core_ml, hypoperfused_ml, is_own=True)
