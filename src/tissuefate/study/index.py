"""The tables at the top of a study: a row for everyone in the cohort, and each group's characteristics."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..base.rows import Row
from ..patient.folder import PatientFolder
from .layout import Entry, read_roster
from .study import Study

if TYPE_CHECKING:
    from ..stats.groups import GroupComparison

# Table 1 of Winder et al. (2019): each characteristic's label and test.
_CHARACTERISTICS = {
    "core_ml": ("Core (mL)", "anova"),
    "penumbra_ml": ("Penumbra (mL)", "anova"),
    "infarct_ml": ("Infarct within the scan (mL)", "anova"),
    "age": ("Age (years)", "anova"),
    "female": ("Female", "chi-squared"),
    "nihss": ("NIHSS at admission", "kruskal"),
    "onset_minutes": ("Onset to imaging (min)", "anova"),
}


def patient_rows(study: Study) -> list[Row]:
    """The rows of patients.csv, for everyone in the table and in its order."""
    rows = {patient.id: _row(patient.entry, patient.stored, "included", "") for patient in study}
    rows |= {out.id: _row(out.entry, out.stored, out.status, out.reason) for out in study.left_out}
    return [rows[entry.id] for entry in read_roster(study.folder).patients]


def _row(entry: Entry, record: PatientFolder | None, status: str, reason: str) -> Row:
    known = record if status == "included" else None
    followup = (known and known.followup) or {}
    return {
        "patient": entry.id,
        "person": entry.person,
        "group": entry.group,
        "status": status,
        "quality": record and record.quality,
        "side": known.side if known and known.side_is_known else None,
        **{
            f"{name}_ml": known and known.volumes[f"{name}_ml"]
            for name in ("core", "penumbra", "hypoperfused", "infarct")
        },
        "whole_infarct_ml": followup.get("whole_ml"),
        **entry.clinical,
        "modality": known and known.modality,
        "maps": known and known.chosen,
        "drawn": known and " ".join(Path(name).name.partition(".")[0] for name in known.files if "drawn/" in name),
        "alignment_score": followup.get("score"),
        "reason": reason or " ".join(record.reasons if record else []),
        "why_no_group": entry.why_no_group,
        "notes": record and " ".join(note for note in record.notes if note not in record.reasons),
    }


def characteristics(study: Study) -> "list[GroupComparison]":
    """A person counts once in a test, with the mean over their scans."""
    from ..stats.groups import compare_groups
    from ..stats.paired import mean_by_person

    groups, table = study.by_group(), []
    known = {p.id: p.volumes | p.clinical | {"female": {"F": 1, "M": 0}.get(p.clinical["sex"])} for p in study}
    for key, (label, test) in _CHARACTERISTICS.items():
        values = {
            name: mean_by_person([known[p.id][key] for p in patients], [p.person for p in patients])
            for name, patients in groups.items()
        }
        table.append(compare_groups(label, values, test))
    return table
