"""From maps to the affected side, core and penumbra."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..anatomy.midline import Side
from ..base.notes import Notes
from ..image import Image, Mask
from ..perfusion.modelled import LATE_S, LEAST_REFERENCE
from .cleaning import RIND_MM, SPECK_ML, Cleaning, by_tissue, conventional
from .conditions import Above, in_words, passing
from .rules import Rule
from .side import LEAST_LESION_ML, affected_side, note_small_lesion

LATE = Above("tmax", LATE_S)
_TMAX_LEVELS_S, _RCBF_LEVELS_PERCENT = (4, 6, 8, 10), (30, 34, 38)  # whose volumes clinical software reports
_BESIDE_MM = 5.0  # unmeasured brain this near a lesion, or a slice from it, may hide part of it
# Quality control. Tissue marked on the healthy side, or hidden beside the lesion, matters past its mL and this share.
_STRAY_ML, _HIDDEN_ML, _LESION_SHARE = 10.0, 15.0, 0.15
_SIDELESS_ML = 150.0  # this much delay with no one affected side fails the scan
_LOST_ML, _MOST_LOST = 10.0, 0.3  # unmeasured brain that gets a note, and the share of it that needs review


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What a lesion is drawn on. ``left`` is the patient's left half of the grid."""

    brain: Mask
    csf: Mask
    vessels: Mask
    left: Mask

    @property
    def parenchyma(self) -> Mask:
        return self.brain - self.csf - self.vessels

    def hemisphere(self, side: Side) -> Mask:
        return self.brain & self.left if side == "left" else self.brain - self.left

    def opposite(self, side: Side | None) -> Mask:
        """The hemisphere to compare with; both if neither is affected."""
        return self.brain - self.hemisphere(side) if side else self.brain


@dataclass(frozen=True, eq=False)
class Regions:
    """``side`` decides the reference hemisphere: it is the one given, or else ``side_found``, which the images show.

    ``core`` is ``perfusion_core`` unless a diffusion scan gave it. ``tmax_over`` is keyed by seconds, and
    ``rcbf_under`` by per cent. ``relative`` holds rcbf, rcbv and rmtt.
    """

    side: Side | None
    side_found: Side | None
    core: Mask
    perfusion_core: Mask
    hypoperfused: Mask
    tmax_over: dict[int, Mask]
    rcbf_under: dict[int, Mask]
    relative: dict[str, Image]
    cbv_index: float | None

    @property
    def penumbra(self) -> Mask:
        return self.hypoperfused - self.core


def find_regions(
    maps: Mapping[str, Image],
    anatomy: Anatomy,
    rule: Rule,
    side: Side | None,
    notes: Notes,
    *,
    core: Mask | None = None,
    doubtful: Mask | None = None,
    ignored: Mask | None = None,
    whose: str = "our",
) -> Regions:
    """Apply ``rule``. Without a ``side``, it is the one with more tissue of Tmax > 6 s.

    A rule that goes by tissue needs the relative maps among ``maps``. A ``core`` from a diffusion scan takes the place
    of the rule's, and needn't be hypoperfused. ``doubtful`` voxels, whose values come from their neighbours, can join a
    lesion but not make one. ``ignored`` ones are in no region. ``whose`` maps they are is for the notes.
    """
    parenchyma, tmax = anatomy.parenchyma, maps["tmax"]
    cleaning = cleaning_for(maps, anatomy, rule, doubtful, notes)

    ignored = ignored or Mask.empty(tmax.grid)
    late = cleaning.whole(tmax.above(LATE_S))
    lesion = without_ignored(late | core if core else late, ignored, notes)
    late, core = late - ignored, core and core - ignored
    found = affected_side(lesion, anatomy.left, side, notes)
    side = side or found
    if max((lesion & half).volume_ml for half in (anatomy.left, ~anatomy.left)) < LEAST_LESION_ML:
        note_small_lesion(cleaning.suspect_s.within(parenchyma), anatomy.left, cleaning.speck_ml, notes)
    normal = normal_tissue(tmax.above(LATE_S), anatomy, side, notes)
    relative = {
        f"r{name}": maps.get(f"r{name}") or relative_to(maps[name], normal)
        for name in ("cbf", "cbv", "mtt")
        if name in maps
    }
    maps = {**maps, **relative}

    def whole(region: Mask) -> Mask:
        return cleaning.whole(region) - ignored

    hypoperfused = late if rule.hypoperfused == [LATE] else whole(passing(rule.hypoperfused, maps))
    own_core = part_of(hypoperfused, passing(rule.core, maps))
    blood = relative["rcbv"].values_in(late & parenchyma) if "rcbv" in relative else np.empty(0)
    regions = Regions(
        side=side,
        side_found=found,
        core=core or own_core,
        perfusion_core=own_core,
        hypoperfused=hypoperfused,
        tmax_over={s: late if s == LATE_S else whole(tmax.above(s)) for s in _TMAX_LEVELS_S},
        rcbf_under={percent: part_of(late, relative["rcbf"].below(percent / 100)) for percent in _RCBF_LEVELS_PERCENT},
        relative=relative,
        cbv_index=float(blood.mean()) if blood.size else None,
    )
    inner = "" if core else f", and core had {in_words(rule.core)} within it"
    source = "" if rule.by_tissue or rule.own else f" ({rule.source}'s thresholds on {whose} maps)"
    notes.method(f"Hypoperfused tissue had {in_words(rule.hypoperfused)}{inner}{source}. {cleaning.sentence}")
    if rule.own:
        unused = " The core came from diffusion, so its condition wasn't used." * bool(core and "core" in rule.own)
        notes.add(f"The thresholds were given ({rule.own_conditions}), so trial profiles may not apply.{unused}")
    if rule.is_absolute:
        notes.add(
            f"These are vendor thresholds on {whose} maps: {rule.source}'s absolute values belong to its own scale."
        )
    _judge(regions, anatomy, maps["cbf"].measured(), notes)
    return regions


def without_ignored(lesion: Mask, ignored: Mask, notes: Notes) -> Mask:
    if ignored.count:
        notes.add(f"A given mask of tissue to ignore took {(lesion & ignored).volume_ml:.1f} mL out of the lesion.")
    return lesion - ignored


def cleaning_for(
    maps: Mapping[str, Image], anatomy: Anatomy, rule: Rule, doubtful: Mask | None, notes: Notes
) -> Cleaning:
    solid = (anatomy.brain - anatomy.csf) & maps["cbf"].measured()
    deep = solid.eroded(RIND_MM, in_plane=True) - (doubtful or Mask.empty(solid.grid))
    if rule.by_tissue:
        return by_tissue(maps, anatomy.brain, solid, deep)
    return conventional(maps, anatomy.parenchyma, anatomy.left, solid, deep, notes)


def part_of(region: Mask, low: Mask) -> Mask:
    """What passes a core's thresholds within a region."""
    return (low & region).without_specks(SPECK_ML)


def normal_tissue(late: Mask, anatomy: Anatomy, side: Side | None, notes: Notes) -> Mask:
    """The reference for relative values: the opposite hemisphere's parenchyma that isn't ``late``."""
    parenchyma = anatomy.parenchyma
    normal = (anatomy.opposite(side) & parenchyma) - late
    if normal.volume_ml >= LEAST_REFERENCE * parenchyma.volume_ml:
        return normal
    notes.add("Too little of the opposite hemisphere has normal timing to serve as the reference.", "failed")
    return parenchyma


def relative_to(image: Image, normal: Mask) -> Image:
    return Image(image.values / (image.values_in(normal).mean() or np.nan), image.grid)


def hidden_ml(unmeasured: Mask, lesion: Mask) -> float:
    return (unmeasured & lesion.dilated(max(lesion.grid.spacing_mm[0], _BESIDE_MM))).volume_ml


def _judge(regions: Regions, anatomy: Anatomy, measured: Mask, notes: Notes) -> None:
    lesion_ml = regions.hypoperfused.volume_ml
    stray_ml = (regions.hypoperfused & anatomy.opposite(regions.side)).volume_ml
    if stray_ml > max(_STRAY_ML, _LESION_SHARE * lesion_ml):
        where = "the healthy side" if regions.side else "a brain with no one affected side"
        notes.add(
            f"The rule marks {stray_ml:.0f} mL of {where}, and the volumes include it. The cause may be "
            "noise, motion, disease on both sides, or thresholds that don't suit these maps.",
            "failed" if regions.side is None and regions.tmax_over[6].volume_ml > _SIDELESS_ML else "review",
        )
    lost = anatomy.brain - measured
    if lost.volume_ml > _LOST_ML:
        beside_ml = hidden_ml(lost, regions.hypoperfused)
        matters = (
            beside_ml > max(_HIDDEN_ML, _LESION_SHARE * lesion_ml) or lost.count > _MOST_LOST * anatomy.brain.count
        )
        notes.add(
            f"{lost.volume_ml:.0f} mL of brain wasn't measured, as when a move takes it out of the slab; "
            f"{beside_ml:.0f} mL of that lies beside the lesion. The volumes cover the rest.",
            "review" if matters else "ok",
        )
