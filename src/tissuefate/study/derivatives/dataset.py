"""The whole folder: its description, its subjects and its groups."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...base.jobs import Counted
from ...base.parallel import thread_map
from ...io.bids import DESCRIPTION, labels_for, write_json
from ...patient.patient import Patient
from ..layout import MAP_NAMES
from ..study import Study
from .frequency import frequency_maps
from .images import MNI, derivatives_of, mni_grid, to_mni
from .participants import own_columns, write_participants

_BIDS_VERSION = "1.11.0"
# BIDS has no name yet for these. Its `cbv` is a time series.
_UNNAMED = (*(f"*_{suffix}.*" for suffix in (*MAP_NAMES, "delay", "baseline", "count")), "*.ctbl", "*.lut")
_README = """\
Perfusion maps and masks of a stroke study, exported by tissuefate {version}. For research; not a medical device.

Each subject is one scan, and `person` in participants.tsv links the scans of one person. NaN means not measured.
The maps and masks are those that tissuefate's analyses use. Each sidecar gives the unit and the method.
"""


def write_dataset(study: Study, folder: Path, *, mni: bool, columns: Sequence[str], progress: Counted) -> list[str]:
    """Returns what the reader should know, which the README holds too."""
    # Those who are out keep their labels free, so that a label means the same in every export of the study.
    everyone = [one.entry for one in (*study, *study.left_out)]
    labels = labels_for([entry.id for entry in everyone], "sub")
    write_participants(folder, study, labels, own_columns(study, columns))
    software = {"Name": "tissuefate", "Version": version("tissuefate")}
    description = {"Name": "A tissuefate study", "BIDSVersion": _BIDS_VERSION, "DatasetType": "derivative"}
    write_json(folder / DESCRIPTION, description | {"GeneratedBy": [software]})
    (folder / ".bidsignore").write_text("\n".join([*_UNNAMED, ""]))
    (folder / "code").mkdir()
    write_json(folder / "code" / "settings.json", study.settings)
    for done, patient in enumerate(study, start=1):
        _write_subject(patient, folder, f"sub-{labels[patient.id]}", mni)
        progress(done, len(study))
    notes = [f"{len(study.left_out)} of the study's {len(everyone)} scans are left out."] if study.left_out else []
    if unsided := sum(not patient.stored.side_is_known for patient in study):
        notes.append(f"{unsided} scans may be mirrored: their headers don't establish left and right.")
    if mni:
        placed = study.grouped().without(lambda patient: None if patient.stored.side_is_known else "No known side.")
        groups = placed.by_group()
        names = labels_for([*groups, *(entry.group for entry in everyone if entry.group)], "cohort")
        for group, patients in groups.items():
            place, start = folder / f"tpl-{MNI}" / f"cohort-{names[group]}", f"tpl-{MNI}_cohort-{names[group]}"
            for derivative in frequency_maps(patients):
                derivative.write(place, start, {"Group": group}, "mni")
        if missing := len(study) - len(placed):
            notes.append(f"{missing} scans are in no frequency map, for want of a group or of a known left and right.")
    (folder / "README").write_text("\n".join([_README.format(version=software["Version"]), *notes, ""]), "utf-8")
    return notes


def _write_subject(patient: Patient, folder: Path, subject: str, mni: bool) -> None:
    # The input's own order of axes, so that the images overlay it voxel for voxel.
    grid = patient.stored.own_grid
    shared: dict[str, Any] = {"LeftAndRightAreKnown": patient.stored.side_is_known}
    moved = shared | {"Registration": "affine", "AffineToTemplate": to_mni(patient).matrix.round(9).tolist()}
    derivatives, place = list(derivatives_of(patient)), folder / subject
    thread_map(lambda one: one.on(grid).write(place, subject, shared), derivatives)
    if mni:
        start, template = f"{subject}_space-{MNI}", mni_grid()
        thread_map(lambda one: one.on(template, to_mni(patient)).write(place, start, moved, "mni"), derivatives)
