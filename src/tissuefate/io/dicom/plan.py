"""A stack laid out as frames by slices, with its grid and times, from headers alone."""

from functools import partial
from pathlib import Path

import numpy as np

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.notes import Notes
from ...base.spelling import named
from ..holes import slice_names
from ..limits import MIN_FRAMES, check_size
from ..planes import Planes, fit_planes
from ..scan import Modality, Plan
from ..timing import TIME_SETTINGS, GivenTimes, Timing, is_believable, with_slice_offsets, without_rounding
from .clocks import CONTENT_TIME, find_clock, with_first_volume_retimed
from .elements import DEFLATED
from .export import Export
from .frames import Frame, Source
from .pixels import read_volumes
from .slots import slots_by_number, slots_by_time
from .stacks import Stack

_TO_RAS = np.array([-1, -1, 1])
_WANDER_MM = 0.3
_MODALITIES: dict[str, Modality] = {"CT": "ct", "MR": "mr"}


def is_missing(cells: Array) -> Bools:
    return np.array([[frame is None or not frame.is_whole for frame in row] for row in cells])


def plan_export(export: Export, series: int | None, given: GivenTimes, notes: Notes) -> Plan:
    stack = export.choose(lambda stack: stack.is_dynamic, "dynamic perfusion scan", series, notes).as_signal()
    where, kind, slices = export.path, stack.kind, _without_strays(stack, notes)
    check_size(where, max(map(len, slices)), (len(slices), *kind.shape))
    cells, times_s, source = _timed(where, stack, slices, given, notes)
    times_s = _with_planned_delays(cells, times_s, notes)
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
        cells, times_s, missing = cells[:kept], times_s[:kept], missing[:kept]
    if not all(map(is_believable, times_s.T)):
        raise InputError(f"{where}: the slices' times don't fall into frames. Export the scan again.")
    planes, fullest = planes_of(where, stack, slices, len(cells), notes), missing.sum(axis=1).argmin()
    field_t = stack.frames[0].source.field_strength_t
    details = {
        "echo_time_s": kind.echo_time_ms / 1000 if kind.echo_time_ms else None,
        # Older GE scanners write gauss.
        "field_strength_t": (field_t / 10_000 if field_t > 100 else field_t) if field_t else None,
        "headers": tuple(map(_header, dict.fromkeys(frame.source for frame in cells[fullest][~missing[fullest]]))),
    }
    name, modality = f"{kind.modality} {stack.name}", _MODALITIES.get(kind.modality)
    volumes = partial(read_volumes, where, cells, missing, notes)
    return Plan(where, name, volumes, planes, planes.grid, times_s - times_s.min(), missing, source, modality, details)


def _header(source: Source) -> bytes:
    with source.member.open() as file:
        return file.read(-1 if source.layout.syntax == DEFLATED else source.pixel_offset)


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
    repetition_s = stack.frames[0].source.echo_planar_step_s
    if repetition_s and (numbered := slots_by_number(slices)):
        slices = with_first_volume_retimed(slices, numbered) or slices
    clock, readings_s = find_clock(slices)
    numbered = slots_by_number(slices) if clock in (None, CONTENT_TIME) else None
    # ContentTime is often when an image was reconstructed, so an MRI's repetition time is the better guide.
    if clock and readings_s and not (repetition_s and numbered):
        if max(map(np.min, readings_s)) > min(map(np.max, readings_s)):
            raise InputError(f"{where}: the slabs were scanned one after the other. Export each into its own folder.")
        slots, times_s = slots_by_time(readings_s)
        cells = _cells(slices, slots, len(times_s))
        taken = ~is_missing(cells).all(axis=1)
        if given.frame_times_s is not None and len(given.frame_times_s) == taken.sum() and not given.only_if_missing:
            cells, times_s = cells[taken], times_s[taken]
        is_doubtful = clock == CONTENT_TIME
        stated = None if is_doubtful else Timing(times_s.min(axis=1), clock)
        chosen = given.choose(where, len(cells), stated, notes)
        if chosen is not None and chosen is not stated:
            offsets_s = (times_s - times_s.min(axis=1, keepdims=True)) * (not is_doubtful)
            return cells, with_slice_offsets(chosen.starts_s, offsets_s, notes), chosen.source
        if is_doubtful:
            notes.add("The only times are ContentTime, which may be when images were reconstructed.", "review")
        return cells, without_rounding(times_s, notes), clock

    if numbered is None:
        raise InputError(
            f"{where}: in {stack.name} neither times nor image numbers put the frames in order, so even "
            f"{named.frame_interval_s} can't time them. Export one reconstruction again, with its acquisition times."
        )
    cells = _cells(slices, numbered, 1 + max(map(np.max, numbered)))
    starts_s = np.arange(len(cells)) * (repetition_s or 0)
    stated = Timing(starts_s, "RepetitionTime") if is_believable(starts_s) else None
    chosen = given.choose(where, len(cells), stated, notes)
    if stated and chosen is stated:
        notes.add(f"The images carry no usable times, so the repetition time of {repetition_s:g} s was used.")
    if chosen is None:
        raise InputError(
            f"{where}: the {len(cells)} frames of {stack.name} carry no usable times; an anonymiser may have removed "
            "them. The real ones are needed, in seconds.",
            give=TIME_SETTINGS,
        )
    if len({frames[0].source.series_uid for frames in slices}) > 1 and len(stack.numbers) < len(cells):
        notes.add("Slabs from several series have no times, and were taken as sampled together.", "review")
    delays_s = np.array([np.median([frame.delay_s for frame in frames]) for frames in slices])
    return cells, with_slice_offsets(chosen.starts_s, delays_s, notes), chosen.source


def _with_planned_delays(cells: Array, times_s: Array, notes: Notes) -> Array:
    """Where no clock tells the slices apart, the protocol may. It counts slices in the order of their numbers."""
    whole = cells[~is_missing(cells).any(axis=1)]
    delays_s = whole[0, 0].source.slice_delays_s if len(whole) else None
    if delays_s is None or len(delays_s) != cells.shape[1]:
        return times_s
    steps = np.diff([frame.counters.instance or 0 for frame in whole[0]])
    if np.ptp(times_s, axis=1).max() > 1e-6 or not ((steps > 0).all() or (steps < 0).all()):
        return times_s
    notes.add("The slices' times within a frame were worked out from GE's protocol block.")
    return with_slice_offsets(times_s.min(axis=1), delays_s[:: 1 if steps[0] > 0 else -1], notes)


def _cells(slices: list[list[Frame]], slots: list[Array], count: int) -> Array:
    cells = np.full((count, len(slices)), None)
    for number, (frames, places) in enumerate(zip(slices, slots, strict=True)):
        for frame, place in zip(frames, places, strict=True):
            if place >= 0:
                cells[place, number] = frame
    return cells
