"""What an export holds, and which of its series is meant."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...base.errors import InputError
from ...base.notes import Notes
from ...base.spelling import named
from ..files import ENDINGS
from .frames import BARE_MOSAIC, COLOUR, read_frames
from .members import members_of
from .pixels import checksum
from .stacks import Stack, join_series, series_stacks

_LISTED = 12


@dataclass(frozen=True)
class Export:
    """The stacks of a folder, zip or file, and how many files gave no image, by the reason."""

    path: Path
    stacks: list[Stack]
    skipped: Counter[str]

    def __fspath__(self) -> str:
        """It can be given in its folder's place, which saves reading the headers again."""
        return str(self.path)

    def choose(self, fits: Callable[[Stack], bool], wanted: str, series: int | None, notes: Notes) -> Stack:
        """The one stack that ``fits``, among those of ``series`` if that is given."""
        stacks = [stack for stack in self.stacks if series is None or series in stack.numbers]
        if not stacks:
            raise InputError(
                f"{self.path}: there is no series {series}. Give {named.series} one of these: {_listing(self.stacks)}."
            )
        candidates = _without_twins([stack for stack in stacks if fits(stack)], notes)
        if not candidates:
            raise InputError(f"{self.path}: no {wanted} was found, only {_listing(stacks)}. {_advice(stacks, wanted)}")
        if len(candidates) > 1:
            can_choose = len({tuple(stack.numbers) for stack in candidates}) > 1
            raise InputError(
                f"{self.path}: {len(candidates)} series could be the {wanted}: {_listing(candidates)}. "
                + (
                    f"Choose one with {named.series}."
                    if can_choose
                    else f"{named.series} can't tell them apart: export only one."
                )
            )
        (stack,) = candidates
        if len(self.stacks) > 1:
            notes.add(f"Of the {len(self.stacks)} sets of images in the export, {stack.name} was read.")
        if len(uids := {frame.source.series_uid for frame in stack.frames}) > 1:
            notes.add(f"{len(uids)} series were joined into one scan.")
        if stack.copies:
            notes.add(f"Resent copies of images were left out: {stack.copies}.")
        if self.skipped["damaged"]:
            notes.add(f"DICOM files with a damaged header were skipped: {self.skipped['damaged']}.")
        if any(frame.source.is_lossy for frame in stack.frames):
            notes.add("The images went through lossy compression, which changes their values.", "review")
        return stack


def open_export(path: Path, *, join: bool) -> Export:
    """Read every header. ``join`` unites the series of a dynamic scan."""
    members = members_of(path)
    frames, skipped = read_frames(path, members)
    if not frames:
        largest_first = sorted(members, key=lambda member: -member.size)
        inner = [Path(m.name).name for m in largest_first if m.name.lower().endswith((*ENDINGS, ".zip"))]
        counts = ", ".join(f"{count} {reason}" for reason, count in skipped.items()) or "none"
        advice = "Give a DICOM folder, a zip of one, or a NIfTI, NRRD or MHA file."
        advice = f"If you mean {inner[0]}, give that file itself." if inner else advice
        raise InputError(f"{path}: no DICOM images were found (files: {counts}). {advice}")
    stacks = series_stacks(frames)
    return Export(path, join_series(stacks) if join else stacks, skipped)


def _without_twins(stacks: list[Stack], notes: Notes) -> list[Stack]:
    """Of one series sent twice keep one, and of several echoes the longest, which is the most sensitive to contrast."""
    kept: list[Stack] = []
    for stack in sorted(stacks, key=lambda stack: (stack.numbers, -(stack.kind.echo_time_ms or 0))):
        other = kept[-1] if kept and kept[-1].numbers == stack.numbers else None
        if other is None or other.kind[:-1] != stack.kind[:-1]:
            kept.append(stack)
        elif other.kind != stack.kind:
            notes.add(f"The series has several echoes. That at {other.kind.echo_time_ms:g} ms was read.")
        elif _fingerprint(other) == _fingerprint(stack):
            notes.add("A resent copy of the series was left out.")
        else:
            kept.append(stack)
    return kept


def _fingerprint(stack: Stack) -> object:
    middle = stack.slices[len(stack.slices) // 2]
    return len(stack.frames), Counter((frame.position, frame.clocks.acquired, checksum(frame)) for frame in middle)


def _listing(stacks: list[Stack]) -> str:
    more = f"; and {len(stacks) - _LISTED} more" if len(stacks) > _LISTED else ""
    return "; ".join(stack.describe() for stack in stacks[:_LISTED]) + more


def _advice(stacks: list[Stack], wanted: str) -> str:
    roles = {stack.kind.role for stack in stacks}
    if BARE_MOSAIC in roles:
        return "Export it again with its private tags, which say how a mosaic is tiled."
    if COLOUR in roles or any(stack.is_map for stack in stacks):
        return f"Export the source images of the {wanted}, not maps or screenshots made from them."
    return f"Export all the source images of the {wanted}, and give the whole folder."
