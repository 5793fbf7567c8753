"""From a scan to contrast concentration in the brain. From here on, CT and MRI share one path."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..anatomy.ct_brain import ct_brain, ct_csf
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..image import Image, Mask, Series
from .bolus import arrival_s
from .curves import Curves, corrected_samples, on_one_clock
from .motion import Motion, estimate_motion


class NoBrainError(Exception):
    """The scan shows no brain to analyse."""


@dataclass(frozen=True, eq=False)
class Concentration:
    """Curves that start from 0, with the anatomy behind them.

    ``doubtful`` voxels are near enough to an edge for motion to have disturbed them. ``least`` is the smallest mean
    enhancement that counts as a bolus, in ``unit``.
    """

    curves: Curves
    unit: str
    least: float
    arrival_s: float
    baseline: Image
    mip: Image
    brain: Mask
    csf: Mask
    doubtful: Mask
    motion: Motion


def ct_concentration(series: Series, given_brain: Mask | None, also: Mask, notes: Notes) -> Concentration:
    """Enhancement in HU over the mean of the frames before the bolus, in the brain and ``also``."""
    rough = _checked(given_brain or ct_brain(series.frame(0)))
    motion = estimate_motion(series, rough, notes)
    raw, blending = still_curves(series, motion, (given_brain or rough.dilated(2.0, in_plane=True)) | also, notes)
    arrival = arrival_s(raw.within(rough.eroded(3.0, in_plane=True) - _disturbed(series.frame(0), blending, 10.0)))
    baseline = mean_before(series, motion, arrival)
    brain = _checked(given_brain or ct_brain(baseline))
    notes.method(
        f"The baseline was the mean of the first {arrival:.0f} s, before contrast reached the arteries."
        if arrival
        else "The baseline was the first frame."
    )
    notes.method(
        "The brain mask was given." if given_brain else "The brain was found as the soft tissue within the skull."
    )

    curves = raw.within(brain | also)
    mip = curves.image(curves.values.max(axis=1))
    values = curves.values
    values -= values[:, : int(arrival) + 1].mean(axis=1, keepdims=True)
    doubtful = ((brain | also) - brain.eroded(1.9, in_plane=True)) | _disturbed(baseline, blending, 4.0)
    return Concentration(curves, "HU", 1.0, arrival, baseline, mip, brain, ct_csf(baseline, brain), doubtful, motion)


def still_curves(series: Series, motion: Motion, region: Mask, notes: Notes) -> tuple[Curves, Image]:
    """The region's curves without motion and every second, and how far each was blended across slices."""
    if not motion.usable.all() and motion.usable.sum() > 4:
        series, motion = series.frames(motion.usable), replace(motion, poses=motion.poses[motion.usable])
    samples, blending = corrected_samples(series, motion, region)
    notes.method("Each slice was resampled from its own times to 1 s steps with a cubic spline.")
    curves = on_one_clock(samples, region, series.times_s)
    _checked(curves.mask)
    return curves, blending


def mean_before(series: Series, motion: Motion, time_s: float) -> Image:
    """The whole head, averaged over the frames up to ``time_s`` that needed no more than a shift in the plane."""
    centre = np.append((np.array(series.grid.shape) - 1) / 2, 1)

    def in_first_pose(frame: int) -> Image | None:
        index_map = motion.index_map(frame, series.grid)
        off_plane = abs(index_map[0] @ centre - centre[0]) + np.abs(index_map[0, 1:3]) @ centre[1:3] / 2
        if off_plane > 0.1 or not motion.usable[frame]:
            return None
        index_map[0] = (1, 0, 0, 0)
        moved = Image(series.values[frame], replace(series.grid, affine=series.grid.affine @ np.linalg.inv(index_map)))
        return series.frame(frame) if motion.displacement_mm[frame] < 0.25 else moved.resampled_to(series.grid)

    early = np.flatnonzero(series.times_s.max(axis=1) <= time_s + 1e-3)[:12]
    first, *others = [image.values for image in thread_map(in_first_pose, early if early.size else [0]) if image]
    return Image(
        sum((np.where(np.isnan(other), first, other) for other in others), first) / (1 + len(others)), series.grid
    )


def _disturbed(image: Image, blending: Image, limit: float) -> Mask:
    """Where blending across slices changes the value by more than ``limit``: mostly over and under bone."""
    smooth = np.pad(image.smoothed(1.0, in_plane=True).values, [(1, 1), (0, 0), (0, 0)], mode="edge")
    # Beyond the slab, the skull may close in by as much as a slice is thick, and more toward the vertex.
    reach = 2 * round(1.5 * image.grid.spacing_mm[0] / image.grid.spacing_mm[1]) + 1
    smooth[[0, -1]] = np.where(
        (near := ndimage.maximum_filter(smooth[[0, -1]], reach, axes=(1, 2))) > 200, near, smooth[[0, -1]]
    )
    return Image(np.abs(np.diff(smooth, 2, axis=0)) * blending.values, image.grid).above(limit)


def _checked(brain: Mask) -> Mask:
    if brain.volume_ml < 5 or brain.count < 500:
        raise NoBrainError
    return brain
