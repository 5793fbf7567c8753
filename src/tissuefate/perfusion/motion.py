"""Rigid motion between frames, by Gauss-Newton steps on a few thousand edge points."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Bools
from ..base.notes import Notes, numbered
from ..base.parallel import read_ahead
from ..image import Grid, Image, Mask, Series
from ..image.grid import apply_affine, rigid_matrix
from ..image.resample import sample

# Pixel size and blur in mm, and the number of points. The coarse level catches a sudden move.
_LEVELS = ((4.2, 5.0, 1500), (2.1, 1.8, 5000))
_HEAD_RADIUS_MM = 60.0
# The most that edges may still be out after a move: in mm, or as a share of a thick slice or a coarse pixel.
_UNFIT_MM, _UNFIT_SLICES, _UNFIT_PIXELS = 0.8, 0.16, 0.28
# The bolus alone changes edges by about this much.
_HARMLESS_MM, _HARMLESS_PIXELS = 0.25, 0.18
# Detail finer than this changes whenever it is sampled anew, which would pass for a misfit.
_LEAST_BLUR_PIXELS = 0.85
# How far the landmarks reach from the brain's edge, and how far bone does after a small move.
_SHELL_MM, _RIM_MM = 7.0, 3.0
_AIR_HU, _HIGHEST_BRAIN_HU = -1024, 100
# In a still head, the brain's rim changes no more than its middle from the first frame to the last.
_RIM_CHANGE, _CHANGE_QUANTILE = 3.0, 0.9
_STRIPPED, _ONE_MASK = 0.6, 0.99  # of the brain's surroundings hold one value, and of those still do in the last frame
# Thick slices leave some misfit after any move across them, so a frame must also stand out from this quantile of all.
_OUTLIER, _USUAL_QUANTILE = 2.5, 0.75
# Quality control: the share of frames left out, the largest move, and jumps between frames, which blur a frame itself.
_FAILED_UNFIT, _REVIEW_MM, _FAILED_MM = 0.25, 10, 25
_JUMP_MM, _REVIEW_JUMPS, _FAILED_JUMP_SHARE = 3, 4, 0.3
_THICK_BLURS = 1.5  # slices thicker than this many blurs aren't blurred across
# The skull is too round to show rotation alone, so edges inside the brain have a share of the landmarks.
_SHELL_SHARE, _INTERIOR_SHARE, _EDGE_QUANTILE = 0.7, 0.3, 0.6
# A landmark's error: this quantile of the slopes, and shares of its own slope and of the curvature across slices.
_NOISE_QUANTILE, _SLOPE_ERROR, _CURVATURE_ERROR = 0.15, 0.05, 0.1
_CAUCHY = 6  # a landmark with this many times the median squared error has half its weight
_DAMPING = 1e-3  # holds still whatever the slab can't show, such as a shift along a cylinder
_MOST_STEPS, _SETTLED_PIXELS, _LEAST_SEEN = 30, 0.01, 0.1  # a fit fails with a smaller share of landmarks in the slab
_PAST_THE_END = 0.15  # of a slice: beside a ventricle, this much changes a voxel as a weak bolus does


@dataclass(frozen=True, eq=False)
class Motion:
    """``poses`` (frame, 4, 4) take a world point of the first frame to where it is in each frame.

    ``displacement_mm`` is the mean over the brain. A frame is not ``usable`` if no rigid move explains it.
    """

    poses: Array
    displacement_mm: Array
    usable: Bools

    def index_map(self, frame: int, grid: Grid) -> Array:
        return np.linalg.inv(grid.affine) @ self.poses[frame] @ grid.affine

    def check_slab_ends(self, lesion: Mask, notes: Notes) -> None:
        """Past the middle of an end slice there is nothing to interpolate with, so a move there stays in the curves."""
        voxels, last = np.argwhere(lesion.values), lesion.grid.shape[0] - 1
        depth = np.array(
            [apply_affine(self.index_map(int(f), lesion.grid), voxels)[:, 0] for f in np.flatnonzero(self.usable)]
        )
        if 2 * (np.abs(depth - last / 2) > last / 2 + _PAST_THE_END).any(axis=0).sum() > len(voxels):
            notes.add(
                "Most of the lesion lies in an end slice, where the head moved outward. Such a move can't be "
                "corrected, and may pass for a lesion.",
                "review",
            )


def estimate_motion(series: Series, brain: Mask, notes: Notes, *, first: int = 0) -> Motion:
    """Follow the head from the ``first`` frame of use, in which ``brain`` was drawn."""
    fill = _stripped_fill(series.frame(first), brain)
    if fill is not None:
        _check_stripping(series.frame(first), series.frame(len(series) - 1), brain, fill, notes)
        # On MRI the brain's edge is strong already.
        fill = fill if np.median(series.frame(first).values_in(brain)) < _HIGHEST_BRAIN_HU else None
    pyramids = read_ahead(_pyramid(series.frame(number), fill) for number in range(first, len(series)))
    levels = [_Landmarks.on(image, brain, count) for image, (_, _, count) in zip(next(pyramids), _LEVELS, strict=True)]
    poses, misfit_mm, start = [np.eye(4)] * (first + 1), [np.inf] * first + [0.0], np.eye(4)
    unfit_mm = max(_UNFIT_MM, *(series.grid.spacing_mm[:2] * (_UNFIT_SLICES, _UNFIT_PIXELS)))
    for pyramid in pyramids:
        pose = start
        for level, image in zip(levels, pyramid, strict=True):
            pose, misfit = level.align(image, pose)
        poses.append(pose)
        misfit_mm.append(misfit)
        start = pose if misfit < unfit_mm else start

    harmless_mm = max(_HARMLESS_MM, _HARMLESS_PIXELS * series.grid.spacing_mm[1])
    limit_mm = np.clip(
        _OUTLIER * np.quantile(misfit_mm[first:], _USUAL_QUANTILE, method="lower"), harmless_mm, unfit_mm
    )
    limit_mm += series.grid.spacing_mm[1] * _signal_lost(series, brain, first)
    points = levels[0].world[levels[0].interior]
    moved = np.array([apply_affine(pose, points) - points for pose in poses])
    motion = Motion(np.array(poses), np.linalg.norm(moved, axis=2).mean(axis=1), np.array(misfit_mm) < limit_mm)
    notes.method("Head motion was corrected rigidly in three dimensions, to the pose of the first frame.")
    _judge(motion, first, np.linalg.norm(np.diff(moved, axis=0), axis=2).mean(axis=1), notes)
    return motion


def _signal_lost(series: Series, brain: Mask, first: int) -> Array:
    """The share of the brain's MR signal that the bolus takes in each frame. Its edges seem to move by that share of a
    pixel, since cortex darkens and the CSF beside it doesn't. On CT it is 0.
    """
    signal = series.values.reshape(len(series), -1)[:, np.flatnonzero(brain.values)[::16]].mean(axis=1)
    return np.clip(1 - signal / signal[first], 0, 1) if signal[first] > _HIGHEST_BRAIN_HU else np.zeros(len(series))


def _judge(motion: Motion, first: int, jumps_mm: Array, notes: Notes) -> None:
    unfit = np.flatnonzero(~motion.usable[first:]) + first + 1
    if unfit.size:
        share = unfit.size / len(motion.usable)
        notes.add(
            f"Motion couldn't be corrected in {unfit.size} of {len(motion.usable)} frames "
            f"({numbered(unfit)}), so they were left out.",
            "failed" if share > _FAILED_UNFIT else "review" if unfit.size > 1 else "ok",
        )
    largest, jumps = motion.displacement_mm[motion.usable].max(), np.count_nonzero(jumps_mm > _JUMP_MM)
    if largest > _REVIEW_MM or jumps > _REVIEW_JUMPS:
        notes.add(
            f"Motion was violent: the head moved by up to {largest:.0f} mm, and by over {_JUMP_MM} mm in {jumps} of "
            f"{jumps_mm.size} steps between frames. Correction can't undo movement within a frame.",
            "failed" if largest > _FAILED_MM or jumps / jumps_mm.size > _FAILED_JUMP_SHARE else "review",
        )


def _stripped_fill(frame: Image, brain: Mask) -> float | None:
    """The one value that surrounds a skull-stripped brain; None if the skull is there."""
    around = frame.values_in(brain.dilated(_SHELL_MM, in_plane=True) - brain)
    return float(fill) if around.size and np.mean(around == (fill := np.median(around))) > _STRIPPED else None


def _check_stripping(first: Image, last: Image, brain: Mask, fill: float, notes: Notes) -> None:
    """One mask over all frames is an edge that stands still, whatever the head does."""
    outside = brain.dilated(_SHELL_MM, in_plane=True).values & (first.values == fill) & ~brain.values
    middle = brain.eroded(brain.grid.at_least_a_pixel(_RIM_MM), in_plane=True)
    if np.mean(last.values[outside] == fill) < _ONE_MASK or not 0 < middle.count < brain.count:
        return
    change = np.abs(last.values - first.values)
    at_rim, within = (np.quantile(change[part.values], _CHANGE_QUANTILE) for part in (brain - middle, middle))
    if at_rim > _RIM_CHANGE * within:
        notes.add(
            "The skull was stripped with one mask while the head still moved, and that motion can't be corrected. "
            "Give the scan with its skull, or correct motion before stripping it.",
            "review",
        )


def _pyramid(frame: Image, fill: float | None) -> list[Image]:
    levels: list[Image] = []
    if fill is not None:
        # Against 0 HU, the brain's edge would be fainter than the contrast and the specks of bone along it.
        outside = Mask(frame.values == fill, frame.grid).opened(_RIM_MM, in_plane=True)
        frame = Image(np.where(outside.values, min(fill, _AIR_HU), frame.values), frame.grid)
    for pixel_mm, blur_mm, _ in reversed(_LEVELS):
        frame = frame.binned(frame.grid.factors_for(pixel_mm, pixel_mm))
        blur_mm = max(blur_mm, _LEAST_BLUR_PIXELS * frame.grid.spacing_mm[1:].max())
        levels.insert(0, frame.smoothed(blur_mm, in_plane=frame.grid.spacing_mm[0] > blur_mm * _THICK_BLURS))
    return levels


@dataclass(frozen=True, eq=False)
class _Landmarks:
    """Points of the first frame, their values, and how those change with each of the six ways to move."""

    world: Array
    interior: Bools
    brain: Array
    values: Array
    jacobian: Array
    precision: Array
    slope: Array
    centre: Array

    @classmethod
    def on(cls, image: Image, brain: Mask, count: int) -> "_Landmarks":
        grid, values = image.grid, _extended(image.values)
        inside = brain.resampled_to(grid)
        gradient = np.stack([part[1:-1] for part in np.gradient(values)], axis=-1) @ np.linalg.inv(grid.affine[:3, :3])
        steepness = np.linalg.norm(gradient, axis=-1)
        # The skull is taken only this far out, so that the head holder, which doesn't move, stays out of it.
        reach_mm = grid.at_least_a_pixel(_SHELL_MM)
        core = inside.eroded(reach_mm, in_plane=True)
        shell = inside.dilated(reach_mm, in_plane=True) - core
        chosen = []
        for region, part in ((shell, _SHELL_SHARE), (core, _INTERIOR_SHARE)):
            # A mask that fills the image has no shell, and a thin one no core, or no voxel at all on this grid.
            index = np.flatnonzero(next(one for one in (region, inside, ~inside) if one.count).values)
            strength = steepness.ravel()[index]
            strong = index[strength >= np.quantile(strength, _EDGE_QUANTILE)]
            chosen.append(np.random.default_rng(0).permutation(strong)[: int(part * count)])
        where = np.unravel_index(np.concatenate(chosen), grid.shape)
        world = grid.to_world(np.column_stack(where))
        centre = world.mean(axis=0)
        slope = steepness[where]
        # Between thick slices, interpolation errs by an amount that grows with the curvature across them.
        curvature = np.abs(np.diff(values, 2, axis=0))[where]
        noise = np.quantile(slope, _NOISE_QUANTILE)
        precision = 1 / (noise**2 + (_SLOPE_ERROR * slope) ** 2 + (_CURVATURE_ERROR * curvature) ** 2 + 1e-12)
        jacobian = np.hstack([np.cross(world - centre, gradient[where]) / _HEAD_RADIUS_MM, gradient[where]])
        share = Image(inside.values, grid).smoothed(grid.spacing_mm[1], in_plane=True).values[where]
        interior = np.arange(len(world)) >= len(chosen[0])
        return cls(world.astype(np.float32), interior, share, image.values[where], jacobian, precision, slope, centre)

    def align(self, frame: Image, pose: Array) -> tuple[Array, float]:
        """The frame's pose, from a first guess, and how far the edges still lie from where they should, in mm."""
        values, slices = _extended(frame.values), frame.grid.shape[0]
        to_index = np.linalg.inv(frame.grid.affine)
        to_index[0, 3] += 1
        # Contrast changes the brain's brightness, which three more unknowns take up.
        design = np.column_stack([self.jacobian, self.values, self.brain, self.brain * self.values])
        for _ in range(_MOST_STEPS):
            index_map = to_index @ pose
            residual = sample(values, self.world, index_map) - self.values
            depth = self.world @ index_map[0, :3] + index_map[0, 3]
            seen = np.clip(1 + 2 * np.minimum(depth - 1, slices - depth), 0, 1) * np.isfinite(residual)
            if seen.sum() < _LEAST_SEEN * len(seen):
                return pose, np.inf
            residual = np.nan_to_num(residual)
            error = residual**2 * self.precision
            weight = seen * self.precision / (1 + error / (_CAUCHY * np.median(error[seen > 0]) + 1e-12))
            normal = (design.T * weight) @ design
            damping = np.full(6, _DAMPING * np.trace(normal[:6, :6]) / 6)
            normal += np.diag(np.r_[damping, 1e-6 * normal.diagonal()[6:]] + 1e-9)
            step, brightening = np.split(np.linalg.solve(normal, design.T @ (weight * residual)), [6])
            pose = pose @ rigid_matrix(-step[:3] / _HEAD_RADIUS_MM, -step[3:], self.centre)
            if np.abs(step).max() < _SETTLED_PIXELS * frame.grid.spacing_mm[1]:
                break
        residual -= design[:, 7:] @ brightening[1:]
        edges = (seen > 0.5) & ~self.interior
        return pose, float(np.median(np.abs(residual[edges]) / (self.slope[edges] + 1e-6))) if edges.any() else np.inf


def _extended(values: Array) -> Array:
    """With one more slice at each end, by linear extrapolation."""
    return np.pad(values, [(1, 1), (0, 0), (0, 0)], mode="reflect", reflect_type="odd")
