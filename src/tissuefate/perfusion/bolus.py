"""The timing of the bolus, and whether the scan caught it."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Bools
from ..base.notes import Notes
from ..base.robust import robust_sd
from ..image import Mask
from .curves import Curves

_SEPARATE_PEAK = 0.15  # of the height: a smaller rise out of a trough is no second peak
_SECTORS, _TISSUE_AREAS = 8, (0.15, 0.85)  # quantiles of a curve's area: CSF and core lie under them, and vessels over
_FOOT = 0.04  # of its peak: where a curve's rise begins
_VOXELS_PER_ARTERY, _LEAD_S, _MOST_LEAD_S = 500, 3, 6  # one voxel in so many is artery, and leads tissue by about this
_SHORTEST_TAIL_S = 6.0  # after the tissue's peak: in less, delayed tissue can't show
_ALREADY_RISING, _ENDS_BELOW = 0.12, -0.1  # of tissue's height, at 1 s and at the end: the baseline held contrast
_REVIEW_GAP_S, _FAILED_GAP_S = 4.5, 8.0  # of the first pass, which interpolation can't make up


@dataclass(frozen=True)
class Shape:
    """A curve's first pass. ``centre_s`` is the centroid of what lies above half its height, so noise moves it little.

    ``end`` and ``second_rise`` are shares of the height: the last value, and the highest separate peak.
    """

    height: float
    centre_s: float
    width_s: float
    end: float
    second_rise: float


def shape_of(curve: Array, times_s: Array) -> Shape:
    curve = np.convolve(np.pad(curve, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    peak = int(curve.argmax())
    height = max(float(curve[peak]), 1e-9)
    low = np.flatnonzero(curve < height / 2)
    first_pass = slice(low[low < peak].max(initial=-1) + 1, low[low > peak].min(initial=len(curve)))
    excess = np.clip(curve[first_pass] - height / 2, 0, None) + 1e-12
    away = [curve[peak:], curve[peak::-1]]
    second = max(side[side - np.minimum.accumulate(side) > _SEPARATE_PEAK * height].max(initial=0) for side in away)
    return Shape(
        height=height,
        centre_s=float(times_s[first_pass] @ excess / excess.sum()),
        width_s=len(excess) * float(times_s[1] - times_s[0]),
        end=float(curve[-2:].mean() / height),
        second_rise=float(second / height),
    )


def roughness(curve: Array) -> float:
    """The SD of a curve's noise, from third differences over 2 s, which a bolus hardly has."""
    return float(robust_sd(np.diff(curve[::2], 3)) / 20**0.5)


def tissue_curve(curves: Curves) -> Array:
    """The mean curve of healthy tissue: without vessels, in the half of the brain's sectors that fill first."""
    rows = slice(None, None, max(len(curves.values) // 60_000, 1))
    values = curves.values[rows]
    _, y, x = np.unravel_index(np.flatnonzero(curves.mask.values)[rows], curves.mask.grid.shape)
    sector = ((np.arctan2(y - y.mean(), x - x.mean()) / np.pi + 1) * (_SECTORS / 2)).astype(int) % _SECTORS
    area = values.sum(axis=1)
    low, high = np.quantile(area, _TISSUE_AREAS)
    members = (sector == np.arange(_SECTORS)[:, None]) & (area >= low) & (area <= high)
    means = (members.astype(np.float32) @ values / members.sum(axis=1, keepdims=True).clip(1))[members.any(axis=1)]
    order = np.argsort([shape_of(mean, curves.times_s).centre_s for mean in means])
    return means[order[: (len(order) + 1) // 2]].mean(axis=0)


def arrival_s(curves: Curves, region: Mask) -> float:
    """The last time before contrast reaches the arteries, from curves that rise with contrast and hold a baseline."""
    rows = np.flatnonzero(curves.rows(region))
    whole = curves.values[rows[:: max(len(rows) // 60_000, 1)]] if len(rows) > 100 else curves.values
    mean = whole.mean(axis=0, dtype=np.float64)
    peak = int(mean.argmax())
    if peak < 2:
        return 0.0
    mean -= np.median(mean[: max(_foot(mean - mean[:peak].min(), peak), 1)])
    # The voxels that are brightest on the way up, next to on the way down, are arteries.
    rising = _foot(mean, peak, share=0.5) + 1
    gain = whole[:, rising] - whole[:, min(2 * peak - rising, len(mean) - 1)]
    early = whole[np.argsort(gain)[-max(len(gain) // _VOXELS_PER_ARTERY, 1) :]].mean(axis=0, dtype=np.float64)
    tissue_foot = _foot(mean, peak)
    early -= np.median(early[: max(tissue_foot - _LEAD_S, 1)])
    arterial_foot = _foot(early, int(early[: peak + 1].argmax()))
    return float(curves.times_s[max(min(arterial_foot, tissue_foot - 1), tissue_foot - _MOST_LEAD_S, 0)])


def _foot(curve: Array, peak: int, share: float = _FOOT) -> int:
    """Searching back from the peak, the first sample under a share of it."""
    return int(np.flatnonzero(curve[: peak + 1] <= share * curve[peak]).max(initial=0))


def check_bolus(tissue: Array, times_s: Array, least: float, unit: str, notes: Notes) -> bool:
    """Judge the bolus by the tissue's mean curve, which is nearly free of noise, and say whether there is one."""
    shape, peak_s = shape_of(tissue, times_s), times_s[tissue.argmax()]
    if shape.height < least:
        late = ", or the scan began after it had passed" if tissue.min() < -least else ""
        notes.add(f"No contrast arrives{late}: the brain changes by only {shape.height:.1f} {unit}.", "failed")
        return False
    if times_s[-1] - peak_s < _SHORTEST_TAIL_S:
        notes.add(
            "The scan ends too soon after the contrast arrives for delayed tissue to show. "
            "Tmax, and absolute CBF and CBV, are unreliable.",
            "failed",
        )
    elif tissue[1] > _ALREADY_RISING * shape.height or shape.end < _ENDS_BELOW:
        notes.add(
            "Contrast had already arrived when the scan began, so there is no true baseline.",
            "failed" if shape.end < _ENDS_BELOW else "review",
        )
    return True


def check_gaps(tissue: Array, times_s: Array, frames_s: Array, usable: Bools, notes: Notes) -> None:
    """Judge the frames that were left out by when they were: during the first pass, nothing can stand in for them."""
    shape, kept = shape_of(tissue, times_s), np.flatnonzero(usable)
    starts, ends = (frames_s[kept[part]][np.diff(kept) > 1] for part in (slice(-1), slice(1, None)))
    # The arteries lead the tissue by some seconds.
    during = np.minimum(ends, shape.centre_s + shape.width_s / 2) - np.maximum(starts, shape.centre_s - shape.width_s)
    if (gap_s := during.max(initial=0)) > _REVIEW_GAP_S:
        notes.add(
            f"The frames that were left out hide {gap_s:.0f} s of the bolus's first pass.",
            "failed" if gap_s > _FAILED_GAP_S else "review",
        )
