"""Which of a header's several clocks tells when each image was taken."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Array
from ..timing import is_believable
from .frames import Frame

CONTENT_TIME = "ContentTime"
_DAY_S = 86400.0


@dataclass(frozen=True)
class Clock:
    """For each slice, the times of its frames in their given order."""

    name: str
    times_s: list[Array]


def unwrapped(times_s: Array) -> Array:
    """Times of day on a scale that runs through midnight. Dates aren't used, since they often fail to roll over."""
    return np.where(times_s < np.nanmax(times_s, initial=0) - _DAY_S / 2, times_s + _DAY_S, times_s)


def find_clock(slices: list[list[Frame]]) -> Clock | None:
    """The most trusted clock that gives every slice distinct, believable times."""
    cuts = np.cumsum([len(frames) for frames in slices])[:-1]
    frames = [frame for frames in slices for frame in frames]
    delays = np.array([frame.delay_s for frame in frames])
    valid = [
        (name, times - times.min())
        for name, times in _readings(frames)
        if all(is_believable(np.sort(part)) for part in np.split(times, cuts))
    ]
    if not valid:
        return None
    name, times = valid[0]
    if not (times % 1).any():
        # A clock of whole seconds gives way to a finer one that agrees with it.
        finer = (c for c in valid if c[0] != CONTENT_TIME and (c[1] % 1).any() and np.ptp(c[1] - times) < 1)
        name, times = next(finer, (name, times))
    if name != CONTENT_TIME and _is_one_per_frame(times, cuts):
        # So does a clock that stamps whole volumes, to one that keeps the same pace but tells the slices apart.
        by_slice = (c for c in valid if c[0] != CONTENT_TIME and _keeps_pace(c[1], times, cuts))
        name, times = next((c for c in by_slice if not _is_one_per_frame(c[1], cuts)), (name, times))
    return Clock(name, np.split(times + delays, cuts))


def without_rounding(times_s: Array) -> Array | None:
    """Even times (frame, slice) that explain whole-second ones, as 0, 1.5, 3, 4.5 explain 0, 1, 3, 4; else None."""
    steps = np.diff(times_s, axis=0)
    # A rare long step is more likely a lost frame.
    if (times_s % 1).any() or np.ptp(steps) != 1 or not 0.15 < np.mean(steps == steps.min()) < 0.85:
        return None
    line = np.arange(len(times_s))[:, None] * np.polyfit(np.arange(len(times_s)), times_s.mean(axis=1), 1)[0]
    return line + (times_s - line).mean(axis=0) if np.ptp(times_s - line, axis=0).max() < 1.1 else None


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
        if len(starts) > 1 and np.ptp(first) < 0.05:
            yield restarted
        yield name, elapsed
        yield restarted
    yield CONTENT_TIME, unwrapped(content)
