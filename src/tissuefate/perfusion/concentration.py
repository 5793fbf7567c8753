"""Contrast concentration in the brain: the steps that CT and MRI share on the way there, and the result."""

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.midline import Midline
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..base.robust import median_and_sd
from ..base.spelling import named
from ..image import Image, Mask, Series
from .curves import Curves, corrected_samples, on_one_clock
from .motion import Motion

INNER_MM = 6.0  # the bolus is timed this far inside the brain, clear of the skull and the sinuses
_LEAST_BRAIN_ML, _LEAST_BRAIN_VOXELS = 5.0, 500
_LEAST_FRAMES = 5  # with fewer usable ones there is no curve, so all are kept
_LEAST_SIGNAL = 1e-3  # of the median MR signal, which keeps its logarithm finite
_BASELINE_FRAMES, _OFF_PLANE_SLICES, _STILL_MM = 12, 0.1, 0.25  # at most; a frame that moved less isn't resampled
_BLENDING_MM, _END_MM = 1.0, 1.3  # smoothing against noise: of the image across slices, and of the curves' last values
_END_S, _STEP_MARGIN_MM = 4, 3.0  # a step is judged by the last seconds, and is taken out with this margin
_STEP_SDS, _STEP_OF_TISSUE, _STEP_OF_OWN = 4.0, 0.2, 0.35  # it exceeds the noise and these shares of the two peaks


class QualityError(InputError):
    """The scan failed quality control at this step, for the reasons in ``notes``."""

    def __init__(self, notes: Notes) -> None:
        super().__init__(" ".join(notes.reasons))
        self.notes = notes


@dataclass(frozen=True, eq=False)
class Concentration:
    """Curves that start from 0, in ``unit``, with the anatomy behind them. ``tissue`` is healthy tissue's mean curve.

    ``doubtful`` voxels are those that motion may have disturbed. A vessel's curve can be trusted in ``for_artery`` or
    ``for_vein``. ``least_bolus`` is the lowest tissue curve that counts as a bolus.
    ``density`` is the baseline with less noise, and ``fluid`` the voxels that are mostly CSF, or bone at the rim.
    """

    curves: Curves
    tissue: Array
    unit: str
    least_bolus: float
    arrival_s: float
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


def still_curves(
    series: Series, motion: Motion, region: Mask, echo_time_s: float | None, notes: Notes
) -> tuple[Curves, Image]:
    """Curves of the usable frames without motion, and how far each voxel was blended across slices.

    They rise with the contrast: HU for CT, and R2* up to a constant for MRI, which is what ``echo_time_s`` asks for.
    """
    samples, blending = corrected_samples(series, motion, region)
    times_s = series.times_s
    if not motion.usable.all() and motion.usable.sum() >= _LEAST_FRAMES:
        samples, times_s = samples[:, motion.usable], times_s[motion.usable]
    notes.method("Each slice was resampled from its own times to 1 s steps with a natural cubic spline.")
    if echo_time_s is not None:
        samples = np.log(np.maximum(samples, _LEAST_SIGNAL * np.nanmedian(samples[::10]))) / np.float32(-echo_time_s)
    curves = on_one_clock(samples, region, times_s)
    require_brain(curves.mask, notes)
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
        if frame != first and (off_plane > _OFF_PLANE_SLICES or not motion.usable[frame]):
            return None
        if motion.displacement_mm[frame] < _STILL_MM:
            return series.values[frame]
        index_map[0] = (1, 0, 0, 0)
        moved = Image(series.values[frame], replace(series.grid, affine=series.grid.affine @ np.linalg.inv(index_map)))
        values = moved.resampled_to(series.grid).values
        return np.where(np.isnan(values), series.values[first], values)

    count = int(np.clip(np.count_nonzero(series.times_s.max(axis=1) <= time_s + 1e-3) - first, 1, _BASELINE_FRAMES))
    frames = [values for values in thread_map(in_first_pose, range(first, first + count)) if values is not None]
    return Image(sum(frames[1:], frames[0].astype(np.float32)) / len(frames), series.grid)


def disturbance(image: Image, blending: Image) -> Image:
    """By how much blending across slices changes each value: most over and under bone."""
    smooth = np.pad(image.smoothed(_BLENDING_MM, in_plane=True).values, [(1, 1), (0, 0), (0, 0)], mode="edge")
    return Image(np.abs(np.diff(smooth, 2, axis=0)) * blending.values, image.grid)


def stepped(curves: Curves, tissue: Array, blood: Image, blending: Image) -> Mask:
    """Where a move brought in something that wasn't there before, such as bone from beyond the slab.

    Blood washes out, and the vein's curve is the only one that can still be high at the end.
    """
    if not (blending.values > 0).any():
        return Mask.empty(blending.grid)
    late = np.zeros(len(tissue), np.float32)
    late[-_END_S:] = 1 / _END_S
    end = curves.image(curves.values @ late).smoothed(_END_MM, in_plane=True)
    _, sd = median_and_sd(end.values_in(curves.mask)[::5], below=False)
    odd = np.abs(end.values - blood.values * (late @ tissue)) - _STEP_OF_OWN * np.abs(blood.values) * tissue.max()
    steps = Image(odd, end.grid).above(_STEP_SDS * sd + _STEP_OF_TISSUE * tissue.max()) & blending.above(0)
    return steps.dilated(_STEP_MARGIN_MM, in_plane=True)


def require_brain(brain: Mask, notes: Notes) -> Mask:
    if brain.volume_ml < _LEAST_BRAIN_ML or brain.count < _LEAST_BRAIN_VOXELS:
        advice = f"If it is there, check the voxel sizes in the header, or give {named.brain_mask}."
        notes.add(f"No brain was found, or it didn't stay in the slab. {advice}", "failed")
        raise QualityError(notes)
    return brain
