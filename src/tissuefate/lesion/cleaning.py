"""From the voxels that pass a threshold to a region, without what noise, vessels and the brain's edge add or take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..base.notes import Notes
from ..base.robust import median_and_sd
from ..image import Image, Mask
from ..image.morphology import components
from ..image.regional import median_in
from ..perfusion.modelled import DEAD_FLOW, LATE_S
from .side import LEAST_LESION_ML

SPECK_ML = 1.0  # the cluster filter of the conventional reading
RIND_MM = 2.5  # partial volume with skull or CSF makes false delay this far in, so a true lesion must reach further
_ROOT_MM, _ROOT_SHARE = 2.0, 1 / 3  # it must do so with a part of this radius, and a small one with this share of it
_SHORT_OF_FLOW = 0.8  # of normal: a delay with more flow than this is harmless, as behind a stenosis
_HARMLESS_S = 3.5  # healthy white matter's Tmax, which any harmless delay counts as
_VENOUS_FLOW = 1.2  # of the median: what is late with this much flow is the fringe of a vein
_THREAD_MM, _GAP_MM = 1.5, 2.5  # thinner parts of a region are noise, and narrower gaps in it are vessels
_NORMAL_FLOW, _NORMAL_S, _HOLE_MM = 0.6, 4.0, 4.0  # a hole this normal and this wide isn't filled
# Noise makes pieces of 1 mL when healthy Tmax lies this many SDs under this time. They grow with its variance.
_SPECK_SDS, _SPECK_TMAX_S = 7, 6.5
_REVIEW_SPECK_ML, _LARGEST_SPECK_ML = 10.0, 15.0


@dataclass(frozen=True, eq=False)
class Cleaning:
    """``whole`` turns the voxels that pass a threshold into a region. ``suspect_s`` is the Tmax in which a lesion
    too small for that may show.
    """

    whole: Callable[[Mask], Mask]
    suspect_s: Image
    speck_ml: float
    sentence: str


def by_tissue(maps: Mapping[str, Image], brain: Mask, solid: Mask, deep: Mask) -> Cleaning:
    """Pooled maps hold no vessels and little noise, so they need no filling."""
    dead, short = maps["rcbf"].below(DEAD_FLOW), deep & maps["rcbf"].below(_SHORT_OF_FLOW)
    # A core's faint bolus can be its normal neighbours', and so on time. Far from any delay, that is CSF or a scar.
    untimely = (dead - (late := maps["tmax"].above(LATE_S))) & late.dilated(_HOLE_MM)
    rind_mm = solid.grid.at_least_a_pixel(RIND_MM)

    def whole(passing: Mask) -> Mask:
        # Motion leaves a thin false delay along the brain's edge, which must neither make a lesion nor trail from one.
        region = (passing | untimely) & solid
        pieces = _rooted(region.opened(rind_mm, in_plane=True), passing & short, SPECK_ML)
        return region & pieces.dilated(rind_mm, in_plane=True)

    sentence = (
        f"Tissue under {100 * DEAD_FLOW:g} % of its normal flow beside it was included, whatever its Tmax. Pieces "
        f"under {SPECK_ML:g} mL or {2 * RIND_MM:g} mm wide were dropped, as were those that kept "
        f"{100 * _SHORT_OF_FLOW:g} % of their normal flow."
    )
    inner = deep & brain.eroded(2 * RIND_MM, in_plane=True)
    spots = (inner & maps["rcbf"].below(_NORMAL_FLOW) & maps["tmax"].above(_NORMAL_S)).opened(rind_mm, in_plane=True)
    suspect = np.where(spots.without_specks(SPECK_ML).values, maps["tmax"].values, _HARMLESS_S)
    return Cleaning(whole, Image(suspect, deep.grid).within(inner), SPECK_ML, sentence)


def conventional(
    maps: Mapping[str, Image], parenchyma: Mask, left: Mask, solid: Mask, deep: Mask, notes: Notes
) -> Cleaning:
    cbf, typical_cbf = maps["cbf"], median_in(maps["cbf"], parenchyma)
    deep -= cbf.above(_VENOUS_FLOW * typical_cbf)
    speck_ml = _speck_ml(maps["tmax"], parenchyma, left, notes)
    normal = (cbf.above(_NORMAL_FLOW * typical_cbf) & maps["tmax"].below(_NORMAL_S)).opened(_HOLE_MM, in_plane=True)
    thinnest_mm = solid.grid.at_least_a_pixel(_THREAD_MM)

    def whole(passing: Mask) -> Mask:
        # Vessels are left out of the test, since veins are late anyway; those inside a lesion return as its holes.
        pieces = _rooted((passing & parenchyma).opened(thinnest_mm, in_plane=True), deep, speck_ml)
        return (pieces | (pieces.closed(_GAP_MM, in_plane=True).filled() - normal)) & solid

    sentence = (
        "Relative values were against the mean of the opposite hemisphere without CSF, vessels or tissue of "
        f"Tmax > 6 s. Hypoperfused tissue was opened by {thinnest_mm:.2g} mm and had its holes filled. Its pieces "
        f"under {speck_ml:.2g} mL or wholly within {RIND_MM:g} mm of the brain's edge, and core under "
        f"{SPECK_ML:g} mL, were dropped."
    )
    return Cleaning(whole, maps["tmax"].within(deep), speck_ml, sentence)


def _rooted(solid: Mask, deep: Mask, speck_ml: float) -> Mask:
    """The pieces that are no specks and reach into ``deep``."""
    (labels, counts), inner, voxel_ml = components(solid.values), solid & deep, solid.grid.voxel_ml
    parts = inner, inner.eroded(_ROOT_MM, in_plane=True)
    within, well_within = (np.bincount(labels[part.values], minlength=len(counts)) for part in parts)
    is_rooted = (well_within > 0) & (within >= np.minimum(counts * _ROOT_SHARE, LEAST_LESION_ML / voxel_ml))
    return Mask((is_rooted & (counts * voxel_ml >= speck_ml))[labels], solid.grid)


def _speck_ml(tmax: Image, parenchyma: Mask, left: Mask, notes: Notes) -> float:
    """The size under which a piece is dropped: 1 mL, or more where noise alone would make bigger ones.

    Disease only lengthens Tmax, so the spread below the earlier hemisphere's median is noise.
    """
    halves = [values for half in (left, ~left) if (values := tmax.values_in(parenchyma & half)[::5]).size]
    usual, sd = min((median_and_sd(values, below=True) for values in halves), key=lambda pair: pair[0])
    speck_ml = float(np.clip((_SPECK_SDS * sd / max(_SPECK_TMAX_S - usual, 1.0)) ** 2, SPECK_ML, _LARGEST_SPECK_ML))
    if speck_ml > LEAST_LESION_ML:
        notes.add(
            f"Tmax is noisy (by {sd:.1f} s in healthy tissue), so a lesion under {speck_ml:.0f} mL can't be "
            "told from noise and isn't shown.",
            "review" if speck_ml > _REVIEW_SPECK_ML else "ok",
        )
    return speck_ml
