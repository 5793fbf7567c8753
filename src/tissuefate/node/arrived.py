"""Which of a study's series is the perfusion scan, and whether all of it has arrived, from headers alone."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.notes import Notes
from ..io.dicom.elements import read_header, tags
from ..io.dicom.export import Export, open_export
from ..io.dicom.frames import read_frames
from ..io.dicom.members import members_of
from ..io.dicom.plan import plan_export
from ..io.dicom.stacks import Stack
from ..io.timing import GivenTimes

# Instance numbers with more gaps than this for each image aren't a count.
_SPARSEST = 100
# A scan that lacks whole frames at its end has no gap to show it. But a protocol is made to outlast the first pass.
_SHORTEST_SCAN_S = 40.0


@dataclass(frozen=True)
class Arrived:
    """``fingerprint`` changes with the scan's files and ``doubts``, and is empty if there is no scan.

    ``source`` is the folder, with its headers if they were read.
    """

    source: Any = field(compare=False)
    fingerprint: str = ""
    series: int | None = None
    doubts: tuple[str, ...] = ()


def find_scan(folder: Path, series: int | None, times: GivenTimes) -> Arrived:
    """Nobody is there to choose among several dynamic series, so the largest is taken, or of equals the last."""
    with suppress(InputError):
        export = open_export(folder, join=True)
        candidates = [stack for stack in export.stacks if stack.is_dynamic and series in (None, *stack.numbers)]
        if candidates:
            scan = max(candidates, key=lambda stack: (len(stack.frames), stack.numbers))
            sign = _sign_of_loss(export, scan, times)
            doubts = [f"The scan may not have arrived whole: {sign}. Send it again."] if sign else []
            # One slice that is imaged again and again is the bolus tracking of an angiogram.
            if any(other.numbers != scan.numbers and len(other.slices) > 1 for other in candidates):
                doubts.append(f"Several series could be the perfusion scan. The largest was read: {scan.name}.")
            files = sorted({Path(frame.source.member.name) for frame in scan.frames})
            state = repr([[(file.name, file.stat().st_mtime_ns) for file in files], doubts])
            return Arrived(export, hashlib.sha256(state.encode()).hexdigest(), scan.numbers[0], tuple(doubts))
    return Arrived(folder, series=series)


def _sign_of_loss(export: Export, scan: Stack, times: GivenTimes) -> str | None:
    # A scan that can't be laid out is refused by the analysis, with the reason.
    with suppress(InputError):
        plan = plan_export(export, scan.numbers[0], times, Notes())
        # The plan leaves out last frames that lack slices. Where two slabs overlap, a slice has twice the images.
        if plan.missing.any() or any(1 < len(images) / len(plan.missing) <= 1.5 for images in scan.slices):
            return "some frames lack slices"
        if (duration_s := plan.times_s.max()) < _SHORTEST_SCAN_S:
            return f"it lasts only {duration_s:.0f} s"
    if export.skipped["damaged"] and _has_damaged_files(export, scan):
        return "some of its files are damaged"
    if lacking := _lacking_numbers(export, scan):
        return f"its instance numbers skip {lacking} image{'s' * (lacking > 1)}"
    if header := read_header(scan.frames[0].source.member):
        counts = {"NumberOfTemporalPositions": scan.repeats, "ImagesInAcquisition": _images_in_series(export, scan)}
        for keyword, count in counts.items():
            if count < (stated := header.elements.number(getattr(tags, keyword)) or 0):
                return f"its {keyword} is {stated:g}, but {count} came"
    return None


def _series_of(scan: Stack) -> set[str]:
    return {frame.source.series_uid for frame in scan.frames}


def _has_damaged_files(export: Export, scan: Stack) -> bool:
    read, own, unread = {frame.source.member.name for frame in scan.frames}, _series_of(scan), []
    for member in (member for member in members_of(export.path) if member.name not in read):
        with suppress(Exception):
            if (header := read_header(member)) and header.elements.text(tags.SeriesInstanceUID) in own:
                unread.append(member)
    return bool(read_frames(export.path, unread)[1]["damaged"])


def _images_in_series(export: Export, scan: Stack) -> int:
    """With those that share the scan's series and not its kind, such as another echo."""
    own = _series_of(scan)
    return sum(frame.source.series_uid in own for stack in export.stacks for frame in stack.frames)


def _lacking_numbers(export: Export, scan: Stack) -> int:
    by_series: dict[str, set[int]] = defaultdict(set)
    for frame in (frame for stack in export.stacks for frame in stack.frames if frame.counters.instance is not None):
        by_series[frame.source.series_uid].add(int(frame.counters.instance or 0))
    numbers = set().union(*(by_series.pop(uid, ()) for uid in _series_of(scan)))
    if len(numbers) < 2:
        return 0
    carries_on = any(max(others) + 1 == min(numbers) for others in by_series.values())
    lacking = max(numbers) + 1 - (min(numbers) if carries_on else min(1, *numbers)) - len(numbers)
    return lacking if lacking <= _SPARSEST * len(numbers) else 0
