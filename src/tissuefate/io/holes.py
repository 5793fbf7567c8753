"""Images that are missing from a series: how much they matter, and what stands in for them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..base.arrays import Array, Bools
from ..base.errors import InputError
from ..base.notes import Notes, numbered

# A bolus peak is about this wide, so a straight line across a longer gap can hide it.
_HARMLESS_GAP_S = 4.5
_HOPELESS_GAP_S = 15.0
_NAMED = 8


def note_holes(where: Path, missing: Bools, times_s: Array, notes: Notes) -> None:
    """Name the holes in a table (frame, slice), or refuse if too much is missing."""
    if not missing.any():
        return
    holes = np.argwhere(missing) + 1
    gaps = [_longest_gap_s(lost, times) for lost, times in zip(missing.T, times_s.T, strict=True)]
    share = missing.mean(axis=0)
    if share.max() > 1 / 3 or (max(gaps) > _HOPELESS_GAP_S and (missing[1:] & missing[:-1]).any()):
        worst = int(share.argmax() if share.max() > 1 / 3 else np.argmax(gaps))
        raise InputError(
            f"{where}: {len(holes)} of {missing.size} images are missing or damaged, and slice {worst + 1} lacks "
            f"{missing[:, worst].sum()} of its {len(missing)} frames. That is too many to fill in. Export it again."
        )
    names = [
        f"all of frame {frame + 1}" if lost.all() else f"{slice_names(lost)} of frame {frame + 1}"
        for frame, lost in enumerate(missing)
        if lost.any()
    ]
    more = f"; and slices of {len(names) - _NAMED} more frames" if len(names) > _NAMED else ""
    matters = missing.mean() > 0.05 or (missing[1:] & missing[:-1]).any() or max(gaps) > _HARMLESS_GAP_S
    notes.add(
        f"Missing or damaged images were filled in from their neighbours in time: {'; '.join(names[:_NAMED])}{more}.",
        "review" if matters else "ok",
    )


def slice_names(which: Bools) -> str:
    numbers = np.flatnonzero(which) + 1
    return f"slice{'s' * (len(numbers) > 1)} {numbered(numbers)}"


def without_holes(where: Path, frames: Iterator[Array], missing: Bools, times_s: Array) -> Iterator[Array]:
    """The frames, filled in. One with a hole waits for the next whole one, and ``missing`` may grow meanwhile."""
    waiting: list[Array] = []
    has_given = False
    for number, frame in enumerate(frames):
        waiting.append(frame)
        if missing[number].any() and number + 1 < len(missing):
            continue
        rows = slice(number + 1 - len(waiting), number + 1)
        if missing[rows].any():
            note_holes(where, missing, times_s, Notes())
            _fill(filled := np.array(waiting), missing[rows], times_s[rows])
            waiting = list(filled)
        # The last stays for the next hole's sake, and isn't given a second time.
        ready, waiting = waiting[has_given:], waiting[-1:]
        has_given = True
        yield from ready


def _fill(values: Array, missing: Bools, times_s: Array) -> None:
    """Interpolate each hole in place from its own slice. At either end the nearest image is repeated."""
    for frame, number in np.argwhere(missing):
        known = np.flatnonzero(~missing[:, number])
        place = float(np.interp(times_s[frame, number], times_s[known, number], np.arange(len(known))))
        before, after, weight = known[int(place)], known[int(np.ceil(place))], place % 1
        blend = values[before, number] * (1 - weight) + values[after, number] * weight
        values[frame, number] = np.rint(blend) if values.dtype.kind == "i" else blend


def _longest_gap_s(lost: Bools, times_s: Array) -> float:
    kept = np.union1d(np.flatnonzero(~lost), [0, len(lost) - 1])
    bridges = (np.diff(kept) > 1) | lost[kept[1:]] | lost[kept[:-1]]
    return float(np.diff(times_s[kept])[bridges].max(initial=0))
