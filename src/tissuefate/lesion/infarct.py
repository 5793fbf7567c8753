"""A draft of the infarct on a follow-up DWI, FLAIR or CT, grown from a seed in each lesion.

A lesion's edge lies at a share of its own contrast. Normal cortex can reach that too, so the draft spreads only near
voxels that no normal tissue explains: those that outdo the other hemisphere, and are either vivid or in a thick patch.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..base.arrays import Array, Bools
from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Image, Mask, morphology
from .contrast import FollowUpScan

EXTENTS = (0.4, 2.5)

_CORNERS = np.ones((3, 3, 3), bool)
# A click may miss a small lesion by this much.
_AIM_MM = 2.5
# Before anything is grown, tissue this near a seed isn't taken as normal.
_SUSPECT_MM = 8.0
# More pieces than this are a mask, not clicks.
_MOST_SEEDS = 500
# A lesion's contrast is this percentile of its voxels', since its rim is diluted by partial volume.
_LEVEL_PERCENTILE = 70
# The draft spreads through voxels this near a definite one, and its rim may lie this much further out.
_SPREAD_MM, _RIM_MM = 2.5, 2.5
# A definite voxel outdoes its twin by this much: alone, or on average in a thick patch.
_OVER_TWIN, _THICK_OVER_TWIN = 0.35, 0.1
# A draft of this size is no leak. Its fainter parts are then let in, with each threshold cut to this share.
_LARGE_ML, _LARGE_LENIENCE = 5.0, 0.7
# Averaged over this width, a ribbon of normal cortex fades, and a thick lesion doesn't.
_THICK_MM = 3.0
# Normal tissue's contrast stays within this many SDs when so averaged, and below the second value when not.
_THICK_SDS, _VIVID = 3.0, 0.6
# An ADC that has fallen by this share marks a lesion as acute. The fall then adds to its contrast, with this weight,
# up to this limit.
_ACUTE_FALL, _ADC_WEIGHT, _MOST_FALL = 0.1, 0.3, 0.5
# People draw smooth outlines, across gaps of up to twice this.
_CLOSING_MM = 3.0
# On CT, partial volume with CSF is as dark as an infarct this far from it.
_CSF_RIM_MM = 2.0
# A lesion is grown again until its contrast changes by under this share.
_MOST_ROUNDS, _SETTLED = 5, 0.03


@dataclass(frozen=True)
class _Edge:
    """The edge lies at ``share`` of a lesion's contrast, but no lower than ``sds`` of normal tissue's scatter."""

    smoothing_mm: float
    share: float
    sds: float
    # Where the scatter is wide, as on FLAIR, it is cortex against white matter and no noise.
    highest_floor: float = 0.25


_MR, _CT = _Edge(0.6, 0.45, 2.5), _Edge(1.6, 0.5, 1.5)


@dataclass(frozen=True, eq=False)
class _Evidence:
    contrast: Array
    floor: float
    edge_share: float
    strength: Array


def grow_infarct(scan: FollowUpScan, seeds: Mask, notes: Notes, extent: float = 1.0) -> Mask:
    """The draft on the scan's own grid. ``seeds`` are on any grid. An ``extent`` over 1 takes in fainter tissue."""
    grid = scan.image.grid
    pieces, count = _seed_pieces(scan, seeds, notes)
    marked = Mask(pieces > 0, grid)
    lesion, bare = marked.dilated(_SUSPECT_MM), 0
    # The first draft goes by the other hemisphere alone, and shows which tissue of its own side is normal.
    for is_second in (False, True):
        evidence = _evidence(scan, lesion, lesion if is_second else marked, is_second, extent)
        found, bare = np.zeros(grid.shape, bool), 0
        for piece in 1 + np.argsort(-scipy.ndimage.maximum(evidence.contrast, pieces, range(1, count + 1))):
            if not found[seed := pieces == piece].all():
                grown = _grown(seed, evidence, grid.spacing_mm)
                bare += not grown.any()
                found |= grown
        lesion = Mask(found, grid) | marked
    if bare:
        kind = "darker" if scan.is_ct else "brighter"
        notes.add(
            f"Nothing grew from {bare} of the {count} seeds: the tissue there is no {kind} than normal.", "review"
        )
    lesion |= lesion.closed(_CLOSING_MM).filled() & scan.tissue
    notes.method(
        "The infarct was drafted by growing each seed through tissue that was "
        f"{'darker' if scan.is_ct else 'brighter'} than the other hemisphere, to a share of the lesion's own contrast."
    )
    return Image(lesion.values, grid).resampled_to(scan.grid).above(0.5)


def _seed_pieces(scan: FollowUpScan, seeds: Mask, notes: Notes) -> tuple[Array, int]:
    grid = scan.image.grid
    indices = np.rint(grid.to_index(seeds.points())).astype(int)
    on_grid = ((indices >= 0) & (indices < grid.shape)).all(axis=1)
    marked = Mask.empty(grid)
    marked.values[tuple(indices[on_grid].T)] = True
    inside = marked & scan.brain.dilated(_SUSPECT_MM)
    if not inside.count:
        raise InputError("No seed lies in the brain. Put one in each lesion, on this image.")
    if inside.count < marked.count or not on_grid.all():
        notes.add("Seeds outside the brain were left out.", "review")
    pieces, count = scipy.ndimage.label(inside.values, _CORNERS)
    if count > _MOST_SEEDS:
        raise InputError(f"There are {count} seeds, and at most {_MOST_SEEDS} can be grown. Give one in each lesion.")
    return pieces, count


def _evidence(scan: FollowUpScan, lesion: Mask, certain: Mask, trust_own_side: bool, extent: float) -> _Evidence:
    contrast, over_twin = scan.contrast(lesion, trust_own_side=trust_own_side)
    edge, normal = _CT if scan.is_ct else _MR, scan.tissue - lesion
    if scan.adc is not None:
        fall = np.nan_to_num(1 - scan.adc.values / np.median(scan.adc.values_in(normal)))
        if np.median(fall[certain.values]) > _ACUTE_FALL:
            contrast = Image(contrast.values + _ADC_WEIGHT * fall.clip(-1, _MOST_FALL), contrast.grid)

    def scatter(image: Image) -> float:
        return float(scipy.stats.iqr(image.values_in(normal)[::5], scale="normal")) or 1e-3

    fine, thick = contrast.smoothed(edge.smoothing_mm), contrast.smoothed(_THICK_MM)
    values = np.nan_to_num(fine.values, nan=-1)
    if scan.is_ct:
        values[(scan.brain - scan.tissue).dilated(_CSF_RIM_MM, in_plane=True).values] = -1
    floor = min(edge.sds * scatter(fine), edge.highest_floor) / extent
    thick_floor = min(_THICK_SDS * scatter(thick), edge.highest_floor)
    thick_over_twin = Image(over_twin, contrast.grid).smoothed(_THICK_MM).values
    # How many times over a voxel passes both tests of one kind or the other.
    strength = extent * np.fmax(
        np.minimum(thick.values / thick_floor, thick_over_twin / _THICK_OVER_TWIN),
        np.minimum(values / _VIVID, over_twin / _OVER_TWIN),
    )
    return _Evidence(values, floor, edge.share / extent, strength)


def _grown(seed: Bools, evidence: _Evidence, spacing_mm: Array) -> Bools:
    """The lesion and its contrast define each other, so neither depends on just where the seed fell."""
    values, aim = evidence.contrast, morphology.dilate(seed, spacing_mm, _AIM_MM)
    level, region = float(values[aim].max()), np.zeros_like(seed)
    large = 1000 * _LARGE_ML / spacing_mm.prod()
    for _ in range(_MOST_ROUNDS):
        lenience = _LARGE_LENIENCE if region.sum() > large else 1.0
        bright = values > max(evidence.edge_share * level, lenience * evidence.floor)
        if not bright[aim].any():
            break
        near = morphology.dilate(bright & (evidence.strength > lenience), spacing_mm, _SPREAD_MM / lenience)
        body = _joined(bright & (near | aim), aim)
        region = _joined(bright & morphology.dilate(body, spacing_mm, _RIM_MM), aim)
        level, before = float(np.percentile(values[region], _LEVEL_PERCENTILE)), level
        if abs(level - before) < _SETTLED * before and (lenience < 1 or region.sum() < large):
            break
    return region


def _joined(inside: Bools, seeds: Bools) -> Bools:
    """The pieces that hold a seed. In thick slices a lesion often goes on only through a corner."""
    box, joined = morphology.bounding_box(inside), np.zeros_like(inside)
    labels = scipy.ndimage.label(inside[box], _CORNERS)[0]
    joined[box] = np.isin(labels, labels[(seeds & inside)[box]], kind="table")
    return joined
