"""What an export holds and whether it can be analysed, from headers alone."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.notes import Note, Notes
from .dicom.export import open_export
from .dicom.plan import plan_export
from .files.series import is_file_scan, plan_file
from .holes import note_holes
from .scan import Plan
from .timing import GivenTimes


@dataclass(frozen=True)
class Inspection:
    """Either ``scan`` is what would be analysed, or ``refusal`` says why nothing can be. ``str`` gives it as text."""

    found: list[str]
    notes: list[Note]
    scan: Plan | None = None
    refusal: str | None = None

    def __str__(self) -> str:
        sections = {
            "Found": self.found,
            "Would analyse": _scan_lines(self.scan) if self.scan else [],
            "Defects and repairs": [note.text + " (needs review)" * (note.quality != "ok") for note in self.notes]
            or ["None that the headers show."] * bool(self.scan),
        }
        return "\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def inspect_export(
    path: str | Path,
    *,
    series: int | None = None,
    frame_times_s: list[float] | None = None,
    frame_interval_s: float | None = None,
) -> Inspection:
    """List the series of an export, and say what ``analyse_perfusion`` would make of it.

    Args:
        path: A DICOM folder or zip, or an image file.
        series: The DICOM series number, where there are several candidates.
        frame_times_s: The time of each frame, in place of the headers'.
        frame_interval_s: The time between frames, in place of the headers'.

    Returns:
        What was ``found``, and either the ``scan`` that would be analysed or the ``refusal``. Print it to read it.
    """
    path, given, notes = Path(path), GivenTimes(frame_times_s, frame_interval_s), Notes()
    found: list[str] = []
    try:
        if is_file_scan(path):
            plan = plan_file(path, given, notes)
            found.append(plan.name)
            name = f"{plan.modality.upper()} scan" if plan.modality else "scan whose modality the values will tell"
            plan = replace(plan, name=name)
        else:
            export = open_export(path, join=True)
            found += [stack.describe() for stack in export.stacks]
            found += [f"files skipped, {reason}: {count}" for reason, count in export.skipped.items()]
            plan = plan_export(export, series, given, notes)
        note_holes(path, plan.missing, plan.times_s, notes)
    except InputError as error:
        return Inspection(found, notes.remarks, refusal=str(error))
    return Inspection(found, notes.remarks, plan)


def _scan_lines(scan: Plan) -> list[str]:
    grid, starts = scan.grid.axial(), scan.times_s.min(axis=1)
    steps = dict.fromkeys(f"{step:.3g}" for step in (np.diff(starts).min(), np.diff(starts).max()))
    lag_s = np.ptp(scan.times_s, axis=1).max()
    return [
        scan.name,
        f"grid: {' x '.join(map(str, grid.shape[::-1]))} voxels of "
        f"{' x '.join(f'{size:.3g}' for size in grid.spacing_mm[::-1])} mm",
        f"frames: {len(starts)} over {starts[-1]:.1f} s, {' to '.join(steps)} s apart",
        f"frame times (s): {' '.join(f'{round(start, 2):g}' for start in starts)}",
        f"slice times: up to {lag_s:.2f} s apart within a frame" if lag_s else "slice times: the same within a frame",
        f"source of times: {scan.time_source}",
    ]
