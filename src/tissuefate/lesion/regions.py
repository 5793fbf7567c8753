"""From maps to the affected side, core and penumbra."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np

from ..anatomy.midline import Side
from ..base.notes import Notes
from ..image import Image, Mask
from ..image.morphology import components
from .rules import Rule, Threshold
from .side import LEAST_LESION_ML, affected_side, note_small_lesion

_SPECK_ML = 1.0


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
    """``tmax_over`` is keyed by seconds, and ``rcbf_under`` by per cent. ``relative`` holds rcbf, rcbv and rmtt."""

    side: Side | None
    core: Mask
    hypoperfused: Mask
    tmax_over: dict[int, Mask]
    rcbf_under: dict[int, Mask]
    relative: dict[str, Image]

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
) -> Regions:
    """Apply ``rule``. Without a ``side``, it is the one with more tissue of Tmax > 6 s.

    A ``core`` from a diffusion scan takes the place of the rule's, and needn't be hypoperfused.
    ``doubtful`` voxels, whose values come from their neighbours, can join a lesion but not make one.
    """
    parenchyma = anatomy.parenchyma
    room = (anatomy.brain - anatomy.csf) & maps["cbf"].measured()

    typical_cbf = np.median(maps["cbf"].values_in(parenchyma)[::7])
    # Partial volume with skull or fluid makes rinds of false delay, so a true lesion must reach further in.
    deep = room.eroded(2.5, in_plane=True) - (doubtful or Mask.empty(room.grid))
    # Nor is it made of what is late but has plenty of flow, which is the fringe of a vein.
    deep -= maps["cbf"].above(1.2 * typical_cbf)
    speck_ml = _speck_ml(maps["tmax"], parenchyma, anatomy.left, notes)
    plainly_normal = (maps["cbf"].above(0.6 * typical_cbf) & maps["tmax"].below(4.0)).opened(4.0, in_plane=True)

    def whole(passing: Mask) -> Mask:
        # Vessels are left out of the test, since veins are late anyway; those inside a lesion return as its holes.
        thinnest_mm = max(1.5, 1.01 * room.grid.spacing_mm[1:].max())
        solid = _rooted((passing & parenchyma).opened(thinnest_mm, in_plane=True), deep, speck_ml)
        return (solid | (solid.closed(2.5, in_plane=True).filled() - plainly_normal)) & room

    late = whole(maps["tmax"].above(6.0))
    lesion = late | core if core else late
    side = side or affected_side(lesion, anatomy.left, notes)
    if max((lesion & half).volume_ml for half in (anatomy.left, ~anatomy.left)) < LEAST_LESION_ML:
        note_small_lesion(maps["tmax"].within(deep & parenchyma), anatomy.left, speck_ml, notes)
    reference = (anatomy.opposite(side) & parenchyma) - maps["tmax"].above(6.0)
    if reference.volume_ml < 0.1 * parenchyma.volume_ml:
        notes.add("Too little of the opposite hemisphere has normal timing to serve as the reference.", "failed")
        reference = parenchyma
    relative = {
        f"r{name}": Image(maps[name].values / maps[name].values_in(reference).mean(), room.grid)
        for name in ("cbf", "cbv", "mtt")
    }

    def passing(thresholds: list[Threshold]) -> Mask:
        return reduce(and_, (threshold.select({**maps, **relative}) for threshold in thresholds))

    def within(region: Mask, low: Mask) -> Mask:
        return (low & region).without_specks(_SPECK_ML)

    hypoperfused = whole(passing(rule.hypoperfused))
    regions = Regions(
        side=side,
        core=core or within(hypoperfused, passing(rule.core)),
        hypoperfused=hypoperfused,
        tmax_over={s: late if s == 6 else whole(maps["tmax"].above(s)) for s in (4, 6, 8, 10)},
        rcbf_under={percent: within(late, relative["rcbf"].below(percent / 100)) for percent in (30, 34, 38)},
        relative=relative,
    )
    inner = "" if core else f", and core had {' and '.join(map(str, rule.core))} within it"
    notes.method(
        f"Hypoperfused tissue had {' and '.join(map(str, rule.hypoperfused))}, with holes filled{inner} "
        f"({rule.source}'s thresholds on our maps). Relative values were "
        "against the mean of the opposite hemisphere without CSF, vessels or tissue of Tmax > 6 s. "
        f"Hypoperfused pieces under {speck_ml:.2g} mL, and core under {_SPECK_ML:g} mL, were dropped."
    )
    _judge(regions, anatomy, maps["cbf"].measured(), rule, notes)
    return regions


def _rooted(solid: Mask, deep: Mask, speck_ml: float) -> Mask:
    """The pieces that are no specks and reach into ``deep``. Of a small one, a third must lie there."""
    (labels, counts), inner, voxel_ml = components(solid.values), solid & deep, solid.grid.voxel_ml
    within, well_within = (
        np.bincount(labels[part.values], minlength=len(counts)) for part in (inner, inner.eroded(2.0, in_plane=True))
    )
    is_rooted = (well_within > 0) & (within >= np.minimum(counts / 3, LEAST_LESION_ML / voxel_ml))
    return Mask((is_rooted & (counts * voxel_ml >= speck_ml))[labels], solid.grid)


def _speck_ml(tmax: Image, parenchyma: Mask, left: Mask, notes: Notes) -> float:
    """The size under which a piece is dropped: 1 mL, or more where noise alone would make bigger ones.

    Disease only lengthens Tmax, so the spread below the earlier hemisphere's median is noise.
    """
    halves = [values for half in (left, ~left) if (values := tmax.values_in(parenchyma & half)[::5]).size]
    low, usual = min((np.quantile(values, [0.16, 0.5]) for values in halves), key=lambda pair: pair[1])
    speck_ml = float(np.clip((7 * (usual - low) / max(6.5 - usual, 1.0)) ** 2, _SPECK_ML, 15.0))
    if speck_ml > LEAST_LESION_ML:
        notes.add(
            f"Tmax is noisy (by {usual - low:.1f} s in healthy tissue), so a lesion under {speck_ml:.0f} mL can't be "
            "told from noise and isn't shown.",
            "review" if speck_ml > 10 else "ok",
        )
    return speck_ml


def _judge(regions: Regions, anatomy: Anatomy, measured: Mask, rule: Rule, notes: Notes) -> None:
    lesion_ml = regions.hypoperfused.volume_ml
    stray_ml = (regions.hypoperfused & anatomy.opposite(regions.side)).volume_ml
    if rule.is_absolute:
        notes.add(f"These are vendor thresholds on our maps: {rule.source}'s absolute values belong to its own scale.")
    if stray_ml > max(10.0, 0.15 * lesion_ml):
        where = "the healthy side" if regions.side else "a brain with no one affected side"
        notes.add(
            f"The rule marks {stray_ml:.0f} mL of {where}, and the volumes include it. The cause may be "
            "noise, motion, disease on both sides, or thresholds that don't suit these maps.",
            "failed" if regions.side is None and regions.tmax_over[6].volume_ml > 150 else "review",
        )
    lost = anatomy.brain - measured
    if lost.volume_ml > 10:
        hidden_ml = (lost & regions.hypoperfused.dilated(max(lost.grid.spacing_mm[0], 5.0))).volume_ml
        notes.add(
            f"{lost.volume_ml:.0f} mL of brain wasn't measured, as when a move takes it out of the slab; "
            f"{hidden_ml:.0f} mL of that lies beside the lesion. The volumes cover the rest.",
            "review" if hidden_ml > max(15.0, 0.15 * lesion_ml) or lost.count > 0.3 * anatomy.brain.count else "ok",
        )
