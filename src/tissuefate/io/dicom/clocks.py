"""Which of a header's several clocks tells when each image was taken."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...base.arrays import Array
from ..timing import is_believable, unwrapped
from .frames import Clocks, Frame

CONTENT_TIME = "ContentTime"
# A slice keeps its place within each volume far better than this.
_SAME_DELAY_S = 0.05


def with_first_volume_retimed(slices: list[list[Frame]], slots: list[Array]) -> list[list[Frame]] | None:
    """Multiband MRI often stamps its first volume wrongly: GE with timers of 0, Siemens with a reference scan's times.

    Then each image of that volume is timed one step before its successor. None if there is no such fault.
    """
    ordered = [[frames[index] for index in np.argsort(row)] for frames, row in zip(slices, slots, strict=True)]

    def is_faulty(first: Frame, second: Frame) -> bool:
        lacks_timer = first.clocks.private is None and second.clocks.private is not None
        return lacks_timer or abs(first.delay_s - second.delay_s) > _SAME_DELAY_S

    if not any(is_faulty(*frames[:2]) and not is_faulty(*frames[1:3]) for frames in ordered):
        return None
    for frames, row in zip(ordered, map(np.sort, slots), strict=True):
        if row[0] == 0:
            later = np.array([frame.clocks for frame in frames[1:]], float)
            steps = np.median(np.diff(later, axis=0) / np.diff(row[1:])[:, None], axis=0)
            clocks = Clocks(*(None if np.isnan(time) else time for time in later[0] - row[1] * steps))
            frames[0] = replace(frames[0], clocks=clocks, delay_s=frames[1].delay_s)
    return ordered


def find_clock(slices: list[list[Frame]]) -> tuple[str, list[Array]] | tuple[None, None]:
    """The most trusted clock that gives every slice distinct, believable times: its name, and each slice's times."""
    cuts = np.cumsum([len(frames) for frames in slices])[:-1]
    frames = [frame for frames in slices for frame in frames]
    delays = np.array([frame.delay_s for frame in frames])
    valid = [
        (name, times - times.min())
        for name, times in _readings(frames)
        if all(is_believable(np.sort(part)) for part in np.split(times, cuts))
    ]
    if not valid:
        return None, None
    name, times = valid[0]
    if not (times % 1).any():
        # A clock of whole seconds gives way to a finer one that agrees with it.
        finer = (c for c in valid if c[0] != CONTENT_TIME and (c[1] % 1).any() and np.ptp(c[1] - times) < 1)
        name, times = next(finer, (name, times))
    if name != CONTENT_TIME and _is_one_per_frame(times, cuts):
        # So does a clock that stamps whole volumes, to one that keeps the same pace but tells the slices apart.
        by_slice = (c for c in valid if c[0] != CONTENT_TIME and _keeps_pace(c[1], times, cuts))
        name, times = next((c for c in by_slice if not _is_one_per_frame(c[1], cuts)), (name, times))
    return name, np.split(times + delays, cuts)


def _is_one_per_frame(times: Array, cuts: Array) -> bool:
    return len(np.unique(times.round(3))) <= max(map(len, np.split(times, cuts)))


def _keeps_pace(times: Array, other: Array, cuts: Array) -> bool:
    return all(np.ptp(part) < 0.1 for part in np.split(times - other, cuts))


def _readings(frames: list[Frame]) -> Iterator[tuple[str, Array]]:
    acquired, reference, offset, private, trigger, content = np.array([frame.clocks for frame in frames], float).T
    acquired = unwrapped(acquired)
    yield "the acquisition time", acquired
    yield "FrameReferenceDateTime", unwrapped(reference)
    is_ct = frames[0].kind.modality == "CT"
    for name, elapsed in (
        ("TemporalPositionTimeOffset", offset),
        ("GE's mid-scan time (0019,xx24)" if is_ct else "the vendor's private timer", private),
        ("TriggerTime", trigger),
    ):
        if not np.isfinite(elapsed).all():
            continue
        # These may start again with each pass of a scan, or with each series, whose start the acquisition time gives.
        starts, passes = np.unique(np.nan_to_num(acquired), return_inverse=True)
        first = np.full(len(starts), np.inf)
        np.minimum.at(first, passes, elapsed)
        restarted = f"the acquisition time with {name}", starts[passes] + elapsed - first[passes]
        # The slices of one MR series share a timer, though their acquisition time may tick over between them.
        if len(starts) > 1 and np.ptp(first) < 0.05 and (is_ct or len({f.source.series_uid for f in frames}) > 1):
            yield restarted
        yield name, elapsed
        yield restarted
    yield CONTENT_TIME, unwrapped(content)
