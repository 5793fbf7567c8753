"""The arterial input and the venous output."""

from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..base.robust import median_and_sd, robust_sd
from ..base.spelling import named
from ..image import Image, Mask
from .bolus import Shape, shape_of
from .curves import Curves
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, deconvolve

VESSEL = 3.0  # times the contrast that healthy tissue takes up
VESSEL_MM, _MATCH_MM = 0.9, 1.1  # smoothing against noise that leaves a narrow vessel bright
TISSUE_SHARE = 0.4  # of what isn't blood in an artery's voxels; the rest is CSF
_LEAST_BLOOD = 0.02  # of an artery's voxels, which limits the correction for partial volume
_CYCLES_IN_A_BOLUS = 1.7  # a bolus holds next to nothing faster than this, over its width
_EARLY_WIDTHS, _LATE_WIDTHS, _VEIN_LAG_S = 0.4, 0.5, 6.0  # the templates' SDs in bolus widths, and a vein's usual lag
# A cluster's centre is over this quantile of the matches. Its voxels are this near, with this share of its match.
_CENTRE_QUANTILE, _CLUSTER_MM, _CLUSTER_SHARE = 0.995, 2.0, 0.75
_CANDIDATES, _MOST_MERGED = 40, 20  # clusters
# A first pass is this high and this wide, and dips by no more than this and its noise: a step or a spike is motion.
_PEAK_SDS, _LEAST_WIDTH_S, _DIP, _DIP_SDS = 5.0, 4.0, 0.25, 2.0
_TAIL_VOXELS, _MOST_SHRINKAGE = 400, 0.5  # the best matches that show the tail, and the share of them that may be noise
_ARTERY_HEIGHT, _ARTERY_LEAD_S, _LIKELY_LEAD_S = 2.0, (0.8, 12.0), 7.0  # against tissue; longer leads are a last resort
# Clusters with this share of the best match set the AIF's time, since noise and skull-base vessels both look early.
_TIMING_SHARE, _AGREEING_S = 0.6, 1.5
_VEIN_HEIGHT, _VEIN_LAGS_S = 0.3, (1.5, 15.0)  # against the artery
_IN_AIF, _IN_VOF = 0.5, 0.9  # of the best cluster's height: the AIF needs many for its shape, and the VOF pure blood
# Quality control, in shares of the peak: recirculation is lower than a second bolus, and a finished pass ends lower.
_SECOND_PEAK, _END = {"artery": 0.5, "tissue": 0.7}, {"artery": 0.5, "vein": 0.6, "tissue": 0.7}
_SOUND_LEAD_S, _SOUND_CBV = (1.5, 8.0), (1.0, 6.5)  # well around the usual 2 to 5 s, and 2 to 5 mL/100 mL
_EARLIEST_S, _LATEST_S = 0.9, 4.2  # of healthy tissue's Tmax by bSVD, which a wide bolus lengthens


@dataclass(frozen=True, eq=False)
class Vessel:
    """A vessel's curve, and the voxels it came from. Those are none if the user gave the curve.

    ``shrinkage`` is what was taken off the curve because its voxels were chosen as the best of many noisy ones.
    """

    curve: Array
    where: Mask
    shrinkage: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Vessels:
    """``aif`` is the artery's curve, corrected for partial volume."""

    artery: Vessel
    vein: Vessel | None
    aif: Array


@dataclass(frozen=True, eq=False)
class _Cluster:
    rows: Array
    curve: Array
    shape: Shape


def blood_share(curves: Curves, tissue: Array) -> Image:
    """How much contrast each voxel takes up, where healthy tissue is 1."""
    shares = curves.values @ (tissue / (tissue @ tissue + 1e-9)).astype(np.float32)
    return curves.image(shares).smoothed(VESSEL_MM, in_plane=True)


def find_artery(curves: Curves, tissue: Array, allowed: Image | Mask, notes: Notes) -> Vessel | None:
    """The brightest clusters that lead the tissue. ``allowed`` is where they may lie, or weighs each place."""
    normal = shape_of(tissue, curves.times_s)
    template = _early_template(tissue, curves.times_s)
    found = [one for one in _clusters(curves, template, allowed) if one.shape.height > _ARTERY_HEIGHT * normal.height]
    found = [one for one in found if _ARTERY_LEAD_S[0] <= normal.centre_s - one.shape.centre_s <= _ARTERY_LEAD_S[1]]
    found = [one for one in found if normal.centre_s - one.shape.centre_s <= _LIKELY_LEAD_S] or found
    if not found:
        notes.add(
            "No artery was found in the slab: no bright vessel fills before the tissue. "
            f"Give a mask or a curve with {named.aif}.",
            "failed",
        )
        return None
    scores, centres_s = np.array([(cluster.curve @ template, cluster.shape.centre_s) for cluster in found]).T
    first_s = np.median(centres_s[scores >= _TIMING_SHARE * scores.max()])
    agreeing = [cluster for cluster in found if abs(cluster.shape.centre_s - first_s) <= _AGREEING_S] or found[:1]
    notes.method(
        "The arterial input function (AIF) was the mean of the brightest vessels that filled before the tissue, "
        "shrunk by Tweedie's formula for having been chosen from many noisy ones."
    )
    artery = _merged(curves, agreeing, at_least=_IN_AIF)
    return replace(artery, shrinkage=curves.values[curves.rows(artery.where)].mean(axis=0) - artery.curve)


def low_passed(artery: Vessel, times_s: Array, notes: Notes) -> Vessel:
    """Remove what changes faster than a bolus this wide can. Such noise would slip past the truncation of the SVD."""
    mirrored, width_s = np.r_[artery.curve, artery.curve[::-1]], shape_of(artery.curve, times_s).width_s
    gain = 1 / (1 + (np.fft.rfftfreq(len(mirrored)) * width_s / _CYCLES_IN_A_BOLUS) ** 8)
    notes.method(f"The AIF was low-pass filtered at {_CYCLES_IN_A_BOLUS / width_s:.2f} Hz.")
    return replace(artery, curve=np.fft.irfft(np.fft.rfft(mirrored) * gain)[: len(times_s)])


def find_vein(curves: Curves, artery: Vessel, allowed: Mask) -> Vessel | None:
    """The brightest clusters that follow the artery: those most likely to be pure blood."""
    first = shape_of(artery.curve, curves.times_s)
    found = _clusters(curves, _late_template(first, curves.times_s), allowed)
    found = [one for one in found if one.shape.height > _VEIN_HEIGHT * first.height]
    found = [one for one in found if _VEIN_LAGS_S[0] <= one.shape.centre_s - first.centre_s <= _VEIN_LAGS_S[1]]
    return _merged(curves, found, at_least=_IN_VOF) if found else None


def ranked_vessels(curves: Curves, tissue: Array, *, early: bool, most: int = 8) -> list[Vessel]:
    """Candidates for a person to choose the AIF from, or else the VOF, best first. None is ruled out by its place."""
    times_s = curves.times_s
    template = _early_template(tissue, times_s) if early else _late_template(shape_of(tissue, times_s), times_s)
    return [_merged(curves, [cluster], at_least=0) for cluster in _clusters(curves, template, curves.mask)[:most]]


def pair_vessels(
    artery: Vessel, vein: Vessel | None, tissue: Array, times_s: Array, notes: Notes, *, is_pure: bool
) -> Vessels:
    """Scale the artery to the vein's area, and judge both curves. Unless it ``is_pure``, tissue is taken off it."""
    first, normal = shape_of(artery.curve, times_s), shape_of(tissue, times_s)
    if first.second_rise > _SECOND_PEAK["artery"] or normal.second_rise > _SECOND_PEAK["tissue"]:
        notes.add("The contrast rises twice: there were two boluses, or the head moved during the first.", "review")
    lead_s, (shortest_s, longest_s) = normal.centre_s - first.centre_s, _SOUND_LEAD_S
    if not shortest_s <= lead_s <= longest_s:
        fault = "long" if lead_s > longest_s else "short"
        notes.add(
            f"The artery peaks {lead_s:.1f} s before the tissue, where 2 to 5 s is usual, so Tmax may be too "
            f"{fault} everywhere. Check where it was taken, or give one with {named.aif}.",
            "review",
        )
    last = shape_of(vein.curve, times_s) if vein else None
    if first.end > _END["artery"] or (last.end > _END["vein"] if last else normal.end > _END["tissue"]):
        notes.add("The scan ends before the vein's curve does, so absolute CBF and CBV are unreliable.", "review")
    if vein is None or last is None:
        notes.add("No vein was found to correct the artery by, so absolute CBF and CBV may be too high.")
        return Vessels(artery, None, artery.curve)
    # The vein has had less time to show its tail, so the artery's is cut short by as much.
    until = times_s <= times_s[-1] - (last.centre_s - first.centre_s)
    blood = np.clip(artery.curve[until].sum() / vein.curve.sum(), _LEAST_BLOOD, 1)
    pure = artery.curve
    if not is_pure:
        # The tissue's later curve would make a dim artery look late.
        pure = pure - TISSUE_SHARE * (1 - blood) * tissue
        pure[: np.flatnonzero(pure[: pure.argmax()] <= 0).max(initial=-1) + 1] = 0
        notes.method(
            f"The AIF had {TISSUE_SHARE * (1 - blood):.2f} times the tissue's mean curve subtracted, for the tissue "
            "in its voxels, and was set to 0 before its rise."
        )
    notes.method("The AIF was scaled to the area under the venous output function (VOF), against partial volume.")
    return Vessels(artery, vein, pure * artery.curve[until].sum() / (blood * pure[until].sum()))


def check_input(aif: Array, tissue: Array, times_s: Array, notes: Notes, *, has_scale: bool) -> None:
    """Judge the input by what it makes of healthy tissue, which has a Tmax of 2 to 3 s and a CBV of 2 to 5 %."""
    healthy = deconvolve(tissue, aif, times_s, scale=HAEMATOCRIT_OVER_DENSITY)
    check_healthy_tmax(float(healthy.tmax), _LATEST_S, notes)
    if has_scale and not _SOUND_CBV[0] <= (cbv := float(healthy.cbv)) <= _SOUND_CBV[1]:
        notes.add(
            f"Healthy tissue's CBV comes out at {cbv:.1f} mL/100 mL, so absolute CBF and CBV are unreliable. "
            "Relative values and times don't depend on that scale.",
            "review",
        )


def check_healthy_tmax(tmax_s: float, latest_s: float, notes: Notes) -> None:
    if not _EARLIEST_S <= tmax_s <= latest_s:
        fault, size = ("early or disturbed by motion", "large") if tmax_s > latest_s else ("late or noisy", "small")
        notes.add(
            f"Healthy tissue's Tmax comes out at {tmax_s:.1f} s, so the artery is {fault}, and the lesion may read too "
            f"{size}. Check where it was taken, or give one with {named.aif}.",
            "review",
        )


def _early_template(tissue: Array, times_s: Array) -> Array:
    """Brightness before the tissue's peak minus brightness after it: high only for a voxel both bright and early."""
    normal = shape_of(tissue, times_s)
    since = (times_s - normal.centre_s) / (_EARLY_WIDTHS * normal.width_s)
    template = -since * np.exp(-(since**2) / 2)
    return template - tissue * (template @ tissue) / (tissue @ tissue)


def _late_template(first: Shape, times_s: Array) -> Array:
    return np.exp(-(((times_s - first.centre_s - _VEIN_LAG_S) / (_LATE_WIDTHS * first.width_s)) ** 2) / 2)


def _clusters(curves: Curves, template: Array, allowed: Image | Mask) -> list[_Cluster]:
    """The bright centres around the highest peaks of the match with ``template``, best first."""
    grid = curves.mask.grid
    match = np.nan_to_num(curves.image(curves.values @ template.astype(np.float32)).values * allowed.values)
    score = Image(match, grid).smoothed(_MATCH_MM, in_plane=True).values * (match > 0)
    reach = np.maximum(np.rint(_CLUSTER_MM / grid.spacing_mm).astype(int), [0, 1, 1])
    tops = np.flatnonzero(score > max(np.quantile(score[curves.mask.values][::5], _CENTRE_QUANTILE), 0))
    tops = tops[np.argsort(-score.ravel()[tops], kind="stable")]
    numbers, taken, clusters = curves.row_numbers(), np.zeros(grid.shape, bool), []
    shrinkage = template / (template @ template) * _shrinkage(score[curves.mask.values][::5], score.ravel()[tops])
    for centre in zip(*np.unravel_index(tops, grid.shape), strict=True):
        if taken[centre]:
            continue
        box = tuple(slice(max(at - far, 0), at + far + 1) for at, far in zip(centre, reach, strict=True))
        rows = numbers[box][(score[box] >= _CLUSTER_SHARE * score[centre]) & ~taken[box]]
        taken[box] = True
        curve = curves.values[rows].mean(axis=0, dtype=np.float64) - shrinkage
        shape = shape_of(curve, curves.times_s)
        noise = robust_sd(np.diff(curve[::2], 2)) / 6**0.5
        lowest = -_DIP * shape.height - _DIP_SDS * noise
        if shape.height > _PEAK_SDS * noise and shape.width_s >= _LEAST_WIDTH_S and curve.min() > lowest:
            clusters.append(_Cluster(rows, curve, shape))
        if len(clusters) == _CANDIDATES:
            break
    return clusters


def _shrinkage(everywhere: Array, best: Array) -> float:
    """How much of the best scores is noise that happened to fit, by Tweedie's formula for an exponential tail.

    Left in, it would make a dim artery look earlier than it is.
    """
    sd, tail = median_and_sd(everywhere, below=False)[1], best[:_TAIL_VOXELS]
    return min(sd**2 / (tail.mean() - tail[-1] + 1e-9), _MOST_SHRINKAGE * tail[-1]) if tail.size else 0.0


def _merged(curves: Curves, clusters: list[_Cluster], at_least: float) -> Vessel:
    """The mean of the best clusters that reach a share of the best one's height."""
    bright = [one for one in clusters[:_MOST_MERGED] if one.shape.height >= at_least * clusters[0].shape.height]
    chosen = np.zeros(len(curves.values), bool)
    chosen[np.concatenate([cluster.rows for cluster in bright])] = True
    curve = np.average([cluster.curve for cluster in bright], 0, [len(cluster.rows) for cluster in bright])
    return Vessel(curve, curves.image(chosen).above(0))
