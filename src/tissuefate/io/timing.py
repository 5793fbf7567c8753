"""Frame times: which can be believed, and what the user's own replace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes

STEPS_S = (0.1, 15.0)
_LONGEST_STEP_S = 600.0
ASK_FOR_TIMES = "Give the real step in seconds with --frame-interval, or each frame's time with --frame-times."


@dataclass(frozen=True)
class GivenTimes:
    """What the user says about time. It wins over any header."""

    frame_times_s: Sequence[float] | None = None
    frame_interval_s: float | None = None

    def __post_init__(self) -> None:
        if self.frame_times_s is not None and self.frame_interval_s is not None:
            raise InputError("Both --frame-times and --frame-interval were given. Give only one.")

    def starts(self, where: Path, frames: int) -> tuple[Array, str] | None:
        """The time of each frame and the option that gave it, if one did."""
        if self.frame_interval_s is not None:
            times, option = np.arange(1, frames + 1) * float(self.frame_interval_s), "--frame-interval"
        elif self.frame_times_s is not None:
            times, option = np.array(self.frame_times_s, float), "--frame-times"
        else:
            return None
        if times.shape != (frames,):
            raise InputError(
                f"{where}: the scan has {frames} frames, but {option} has {times.size}. Give one for each."
            )
        if not is_believable(times):
            raise InputError(
                f"{where}: the times from {option} must rise, in steps of {STEPS_S[0]:g} to {STEPS_S[1]:g} s. "
                "Give them in seconds."
            )
        return times - times[0], option


def is_believable(times_s: Array) -> bool:
    """Whether these could be the times of one slice of a perfusion scan."""
    if not np.isfinite(times_s).all():
        return False
    steps = np.diff(times_s)
    return bool(
        steps.min() > 0 and steps.max() <= _LONGEST_STEP_S and STEPS_S[0] - 1e-6 <= np.median(steps) <= STEPS_S[1]
    )


def with_slice_offsets(starts_s: Array, offsets_s: Array, notes: Notes) -> Array:
    """Times (frame, slice) from each frame's start and the delay of each slice, if that fits within a frame."""
    times = starts_s[:, None] + offsets_s - offsets_s.min()
    if np.ptp(offsets_s) > np.diff(starts_s).max() or (np.diff(times, axis=0) <= 0).any():
        notes.add("The slice times don't fit within one frame, and were left out.", "review")
        times = starts_s[:, None] + np.zeros_like(offsets_s)
    return times - times.min()
