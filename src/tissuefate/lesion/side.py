"""Which hemisphere is affected, and whether a scan with no lesion may still show a small stroke."""

import numpy as np

from ..anatomy.midline import Side
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Image, Mask

LEAST_LESION_ML = 3.0  # less is reported as no lesion, and has no side
_UNSEEN_ML = 5.0  # if noise hides lesions larger than this, finding none needs review
_BOTH_SIDES = 0.67  # with this share of one side's lesion on the other, neither is the affected one
# Averaged over about a millilitre, healthy tissue stays under this Tmax, and the hemispheres' peaks this close.
_FOCUS_MM, _FOCUS_S, _FOCUS_LEAD_S = 4.0, 5.5, 0.9
_LATEST_S = 10.0  # Tmax is clipped before that average, so that a few very late voxels don't make a spot


def affected_side(lesion: Mask, left: Mask, given: Side | None, notes: Notes) -> Side | None:
    """The side that the images show. A ``given`` one is no finding, and is only checked against it."""
    left_ml, right_ml = (lesion & left).volume_ml, (lesion - left).volume_ml
    larger_ml = max(left_ml, right_ml)
    found: Side = "left" if left_ml > right_ml else "right"
    if given:
        notes.add(f"The side was given as {given}.")
    if larger_ml < LEAST_LESION_ML:
        return None
    if min(left_ml, right_ml) > _BOTH_SIDES * larger_ml:
        notes.add(
            f"Both hemispheres hold delayed tissue ({left_ml:.0f} mL on the left, {right_ml:.0f} mL on the right)"
            + ("." if given else f", so no side was chosen. Give it with {named.side}."),
            "review",
        )
        return None
    if given not in (None, found):
        notes.add(f"The side was given as {given}, but the images show the lesion on the {found}.", "review")
    return found


def note_small_lesion(tmax: Image, left: Mask, speck_ml: float, notes: Notes) -> None:
    """Denoising and the removal of specks erase a lesion of a few mL, but it still makes the brain's latest spot."""
    if speck_ml > _UNSEEN_ML:
        notes.add(f"No lesion was found, but noise could hide one of up to {speck_ml:.0f} mL.", "review")
        return
    surrounded = Image(tmax.measured().values, tmax.grid).smoothed(_FOCUS_MM).above(0.5)
    local = Image(tmax.values.clip(0, _LATEST_S), tmax.grid).smoothed(_FOCUS_MM).within(surrounded)
    on_left, on_right = (np.max(local.values_in(half), initial=0) for half in (left, ~left))
    if max(on_left, on_right) > _FOCUS_S or (min(on_left, on_right) and abs(on_left - on_right) > _FOCUS_LEAD_S):
        notes.add(
            f"A spot on the {'left' if on_left > on_right else 'right'} has a Tmax of {max(on_left, on_right):.1f} s, "
            f"against at most {min(on_left, on_right):.1f} s opposite. It is too small or faint to measure, but may "
            "be a small stroke.",
            "review",
        )
