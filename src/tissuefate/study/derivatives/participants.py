"""participants.tsv, and the dictionary of its columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...io.bids import PARTICIPANTS, write_json, write_tsv
from ...io.tables import plain_name
from ..study import Study

_COLUMNS: dict[str, dict[str, Any]] = {
    "study_id": {"Description": "The scan's ID in the study"},
    "person": {"Description": "The participant_id of this person's first scan. Hold out people, not scans"},
    "group": {"Description": "The study's group"},
    "age": {"Description": "Age", "Units": "year"},
    "sex": {"Description": "Sex", "Levels": {"F": "Female", "M": "Male"}},
    "nihss": {"Description": "NIHSS at admission"},
    "onset_minutes": {"Description": "From onset to the scan", "Units": "min"},
    "modality": {"Description": "The admission scan", "Levels": {"ct": "CT", "mr": "MRI"}},
    "side": {
        "Description": "The affected hemisphere; n/a if none was found, or the header doesn't give left and right"
    },
    "quality": {"Description": "The automatic checks", "Levels": {"ok": "Passed", "review": "Raised a doubt"}},
    **{
        f"{name}_ml": {"Description": f"Volume of label-{name}, within the scan and in its space", "Units": "mL"}
        for name in ("core", "penumbra", "hypoperfused", "infarct")
    },
}


def own_columns(study: Study, asked: Sequence[str]) -> list[str]:
    """The headings of those of the user's columns that are asked for, and aren't written anyway."""
    known = dict.fromkeys(name for patient in study for name in patient.entry.extra)
    ours, found = list(map(plain_name, _COLUMNS)), []
    for name in asked:
        matches = [name] if name in known else [one for one in known if plain_name(one) == plain_name(name)]
        if len(matches) != 1 and (matches or plain_name(name) not in ours):
            raise InputError(f"{name!r} isn't one column of this study. Choose from: {', '.join(known) or 'none'}.")
        found += matches
    return list(dict.fromkeys(found))


def write_participants(folder: Path, study: Study, labels: dict[str, str], columns: list[str]) -> None:
    first = {patient.person: labels[patient.id] for patient in reversed(study.patients)}
    headings: dict[str, str] = {}
    for name in columns:
        heading = "_".join(name.split())
        # BIDS gives its own meaning and values to the names in the last place.
        while heading in (*_COLUMNS, *headings.values(), "participant_id", "species", "handedness", "strain", "HED"):
            heading = f"cohort_{heading}"
        headings[name] = heading
    rows = []
    for patient in study:
        facts = {"study_id": patient.id, "person": f"sub-{first[patient.person]}", "group": patient.group}
        facts |= {"modality": patient.modality, "quality": patient.quality}
        facts |= {"side": patient.side if patient.stored.side_is_known else None}
        ours = facts | patient.clinical | patient.volumes
        rows.append(
            {"participant_id": f"sub-{labels[patient.id]}"}
            | {name: ours.get(name) for name in _COLUMNS}
            | {heading: patient.entry.extra.get(name) for name, heading in headings.items()}
        )
    write_tsv(folder / PARTICIPANTS, rows)
    theirs = {heading: {"Description": f"The cohort table's column {name}"} for name, heading in headings.items()}
    write_json(folder / "participants.json", _COLUMNS | theirs)
