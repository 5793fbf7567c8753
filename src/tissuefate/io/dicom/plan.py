"""A stack laid out as frames by slices, with its grid and times, from headers alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.notes import Notes
from ...image import Grid
from ..holes import slice_names
from ..limits import MIN_FRAMES, check_size
from ..planes import Planes, fit_planes
from ..timing import ASK_FOR_TIMES, GivenTimes, is_believable, with_slice_offsets
from .clocks import CONTENT_TIME, find_clock, without_rounding
from .frames import Frame
from .slots import slots_by_number, slots_by_time
from .stacks import Stack

_TO_RAS = np.array([-1, -1, 1])
_WANDER_MM = 0.3


@dataclass(frozen=True)
class Plan:
    """``cells`` (frame, slice) holds a Frame or None. Its slices, and those of ``times_s``, run along the normal."""

    stack: Stack
    cells: Array
    planes: Planes
    times_s: Array
    time_source: str = ""

    @property
    def grid(self) -> Grid:
        return self.planes.grid

    @property
    def missing(self) -> Bools:
        return is_missing(self.cells)


def is_missing(cells: Array) -> Bools:
    return np.array([[frame is None or not frame.is_whole for frame in row] for row in cells])


def plan_scan(where: Path, stack: Stack, given: GivenTimes, notes: Notes) -> Plan:
    slices = _without_strays(stack, notes)
    check_size(where, max(map(len, slices)), (len(slices), *stack.kind.shape))
    cells, times_s, source = _timed(where, stack, slices, given, notes)
    missing = is_missing(cells)
    # Nothing follows the last frames to interpolate from. If many lack slices, they count as holes instead.
    kept = 1 + int(np.flatnonzero(~missing.any(axis=1)).max(initial=-1))
    if max(MIN_FRAMES, 2 * len(cells) / 3) <= kept < len(cells):
        later = len(cells) - kept - 1
        notes.add(
            f"At the end of the scan, frame {kept + 1} lacks {slice_names(missing[kept])} and was left out"
            + (f", with the {later} after it." if later else "."),
            "review" if later else "ok",
        )
        cells, times_s = cells[:kept], times_s[:kept]
    if not all(map(is_believable, times_s.T)):
        raise InputError(f"{where}: the slices' times don't fall into frames. Export the scan again.")
    return Plan(stack, cells, planes_of(where, stack, slices, len(cells), notes), times_s - times_s.min(), source)


def planes_of(where: Path, stack: Stack, slices: list[list[Frame]], frames: int, notes: Notes) -> Planes:
    positions = [np.array([frame.position for frame in frames]) for frames in slices]
    if max(np.ptp(group, axis=0).max() for group in positions) > _WANDER_MM:
        raise InputError(
            f"{where}: in {stack.name} a slice moves from one frame to the next. "
            "Export the scan as reconstructed at fixed positions."
        )
    step_mm = stack.frames[0].source.slice_step_mm
    if len(slices) == 1 and not step_mm:
        raise InputError(f"{where}: {stack.name} is one slice with no thickness. Export it again with its full header.")
    origins = np.array([np.median(group, axis=0) for group in positions]) * _TO_RAS
    steps = stack.axes * _TO_RAS[:, None] * [step_mm if len(slices) == 1 else 1.0, *stack.kind.spacing_mm]
    return fit_planes(where, origins, steps, (frames, *stack.kind.shape), notes)


def _without_strays(stack: Stack, notes: Notes) -> list[list[Frame]]:
    """Leave out positions that were imaged once or twice only, such as a monitoring slice or a wider mask volume."""
    slices = [frames for frames in stack.slices if len(frames) > 2]
    if strays := len(stack.slices) - len(slices):
        notes.add(f"{strays} of the series' positions had only one or two images, and were left out.")
    return slices


def _timed(
    where: Path, stack: Stack, slices: list[list[Frame]], given: GivenTimes, notes: Notes
) -> tuple[Array, Array, str]:
    clock = find_clock(slices)
    repetition_s = stack.frames[0].source.echo_planar_step_s
    numbered = slots_by_number(slices) if clock is None or clock.name == CONTENT_TIME else None
    # ContentTime is often when an image was reconstructed, so an MRI's repetition time is the better guide.
    if clock is not None and not (repetition_s and numbered):
        if max(map(np.min, clock.times_s)) > min(map(np.max, clock.times_s)):
            raise InputError(f"{where}: the slabs were scanned one after the other. Export each into its own folder.")
        slots, times_s = slots_by_time(clock.times_s)
        cells = _cells(slices, slots, len(times_s))
        taken = ~is_missing(cells).all(axis=1)
        if given.frame_times_s is not None and len(given.frame_times_s) == taken.sum():
            cells, times_s = cells[taken], times_s[taken]
        if (chosen := given.starts(where, len(cells))) is not None:
            offsets_s = (times_s - times_s.min(axis=1, keepdims=True)) * (clock.name != CONTENT_TIME)
            return cells, with_slice_offsets(chosen[0], offsets_s, notes), chosen[1]
        if clock.name == CONTENT_TIME:
            notes.add("The only times are ContentTime, which may be when images were reconstructed.", "review")
        if (even_s := without_rounding(times_s)) is not None:
            notes.add(
                f"The times are in whole seconds, and were evened out to steps of {np.diff(even_s[:2, 0])[0]:.2f} s."
            )
            return cells, even_s, clock.name
        return cells, times_s, clock.name

    if numbered is None:
        raise InputError(
            f"{where}: in {stack.name} neither times nor image numbers put the frames in order, so even "
            "--frame-interval can't time them. Export one reconstruction again, with its acquisition times."
        )
    cells = _cells(slices, numbered, 1 + max(map(np.max, numbered)))
    chosen = given.starts(where, len(cells))
    if chosen is None and repetition_s and is_believable(starts := np.arange(len(cells)) * repetition_s):
        notes.add(f"The images carry no usable times, so the repetition time of {repetition_s:g} s was used.")
        chosen = starts, "RepetitionTime"
    if chosen is None:
        raise InputError(
            f"{where}: the {len(cells)} frames of {stack.name} carry no usable times; an anonymiser may have removed "
            f"them. {ASK_FOR_TIMES}"
        )
    if len({frames[0].source.series_uid for frames in slices}) > 1 and len(stack.numbers) < len(cells):
        notes.add("Slabs from several series have no times, and were taken as sampled together.", "review")
    delays_s = np.array([np.median([frame.delay_s for frame in frames]) for frames in slices])
    return cells, with_slice_offsets(chosen[0], delays_s, notes), chosen[1]


def _cells(slices: list[list[Frame]], slots: list[Array], count: int) -> Array:
    cells = np.full((count, len(slices)), None)
    for number, (frames, places) in enumerate(zip(slices, slots, strict=True)):
        for frame, place in zip(frames, places, strict=True):
            if place >= 0:
                cells[place, number] = frame
    return cells
