"""Contrast concentration in the brain: the steps that CT and MRI share on the way there, and the result."""

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.midline import Midline
from ..base.arrays import Array
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..image import Image, Mask, Series
from .curves import Curves, corrected_samples, on_one_clock
from .motion import Motion

VESSEL = 3.0


class NoBrainError(Exception):
    """The scan shows no brain to analyse."""


@dataclass(frozen=True, eq=False)
class Concentration:
    """Curves that start from 0, in ``unit``, with the anatomy behind them. ``tissue`` is healthy tissue's mean curve.

    ``doubtful`` voxels are those that motion may have disturbed. A vessel's curve can be trusted in ``for_artery`` or
    ``for_vein``. ``least`` is the lowest tissue curve that counts as a bolus. ``echo_time_s`` is None for CT.
    ``density`` is the baseline with less noise, and ``fluid`` the voxels that are mostly CSF, or bone at the rim.
    """

    curves: Curves
    tissue: Array
    unit: str
    least: float
    arrival_s: float
    echo_time_s: float | None
    baseline: Image
    density: Image
    mip: Image
    brain: Mask
    csf: Mask
    fluid: Mask
    vessels: Mask
    doubtful: Mask
    for_artery: Mask
    for_vein: Mask
    midline: Midline
    motion: Motion


def rising_curves(samples: Array, region: Mask, times_s: Array, echo_time_s: float | None) -> Curves:
    """Curves (every second) that rise in step with the contrast, from a still scan's samples (voxel, frame).

    They are HU for CT, and R2* up to a constant for MRI, which is what ``echo_time_s`` asks for.
    """
    if echo_time_s is not None:
        samples = np.log(np.maximum(samples, 1e-3 * np.nanmedian(samples[::10]))) / np.float32(-echo_time_s)
    return on_one_clock(samples, region, times_s)


def above_baseline(curves: Curves, arrival_s: float) -> Curves:
    """Take off each curve's mean up to ``arrival_s``, in place."""
    values, before = curves.values, (curves.times_s <= arrival_s).astype(np.float32)
    values -= (values @ (before / before.sum()))[:, None]
    return curves


def still_curves(
    series: Series, motion: Motion, region: Mask, echo_time_s: float | None, notes: Notes
) -> tuple[Curves, Image]:
    """``rising_curves`` of the usable frames without motion, and how far each voxel was blended across slices."""
    samples, blending = corrected_samples(series, motion, region)
    times_s = series.times_s
    if not motion.usable.all() and motion.usable.sum() > 4:
        samples, times_s = samples[:, motion.usable], times_s[motion.usable]
    notes.method("Each slice was resampled from its own times to 1 s steps with a natural cubic spline.")
    curves = rising_curves(samples, region, times_s, echo_time_s)
    require_brain(curves.mask)
    return curves, blending


def mean_before(series: Series, motion: Motion, time_s: float, notes: Notes) -> Image:
    """The whole head, averaged over the usable frames up to ``time_s`` that needed only a move within the plane."""
    notes.method(
        f"The baseline ended at {time_s:.0f} s, before contrast reached the arteries."
        if time_s
        else "The baseline was the first frame."
    )
    centre = np.append((np.array(series.grid.shape) - 1) / 2, 1)
    first = int(motion.usable.argmax())

    def in_first_pose(frame: int) -> Array | None:
        index_map = motion.index_map(frame, series.grid)
        off_plane = abs(index_map[0] @ centre - centre[0]) + np.abs(index_map[0, 1:3]) @ centre[1:3] / 2
        if frame != first and (off_plane > 0.1 or not motion.usable[frame]):
            return None
        if motion.displacement_mm[frame] < 0.25:
            return series.values[frame]
        index_map[0] = (1, 0, 0, 0)
        moved = Image(series.values[frame], replace(series.grid, affine=series.grid.affine @ np.linalg.inv(index_map)))
        values = moved.resampled_to(series.grid).values
        return np.where(np.isnan(values), series.values[first], values)

    count = int(np.clip(np.count_nonzero(series.times_s.max(axis=1) <= time_s + 1e-3) - first, 1, 12))
    frames = [values for values in thread_map(in_first_pose, range(first, first + count)) if values is not None]
    return Image(sum(frames[1:], frames[0].astype(np.float32)) / len(frames), series.grid)


def disturbance(image: Image, blending: Image) -> Image:
    """By how much blending across slices changes each value: most over and under bone."""
    smooth = np.pad(image.smoothed(1.0, in_plane=True).values, [(1, 1), (0, 0), (0, 0)], mode="edge")
    return Image(np.abs(np.diff(smooth, 2, axis=0)) * blending.values, image.grid)


def stepped(curves: Curves, tissue: Array, blood: Image, blending: Image) -> Mask:
    """Where a move brought in something that wasn't there before, such as bone from beyond the slab.

    Blood washes out, and the vein's curve is the only one that can still be high at the end.
    """
    if not (blending.values > 0).any():
        return Mask.empty(blending.grid)
    late = np.zeros(len(tissue), np.float32)
    late[-4:] = 0.25
    end = curves.image(curves.values @ late).smoothed(1.3, in_plane=True)
    spread = np.subtract(*np.quantile(end.values_in(curves.mask)[::5], [0.84, 0.5]))
    odd = np.abs(end.values - blood.values * (late @ tissue)) - 0.35 * np.abs(blood.values) * tissue.max()
    return Image(odd, end.grid).above(4 * spread + 0.2 * tissue.max()) & blending.above(0)


def blood_share(curves: Curves, tissue: Array) -> Image:
    """How much contrast each voxel takes up, where healthy tissue is 1. Over ``VESSEL`` it is a vessel."""
    return curves.image(curves.values @ (tissue / (tissue @ tissue + 1e-9)).astype(np.float32)).smoothed(
        0.9, in_plane=True
    )


def require_brain(brain: Mask) -> Mask:
    if brain.volume_ml < 5 or brain.count < 500:
        raise NoBrainError
    return brain
