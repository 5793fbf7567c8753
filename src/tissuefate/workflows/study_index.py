"""The files at the top of a study: patients.csv, characteristics.csv and the report."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from ..base.arrays import Array
from ..base.output import output_folder
from ..base.rows import Row
from ..io.tables import write_table
from ..patient.folder import PatientFolder
from ..patient.patient import Patient
from ..study.layout import Entry, digest, read_roster
from ..study.store import KIND, study_lock
from ..study.study import Study

_STATE = ".state"
_FILES = ("patients.csv", "characteristics.csv", "report.html")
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


def write_index(folder: Path) -> Study:
    """Bring the three files up to date with the patients' records, unless they already are."""
    with study_lock(folder):
        study = Study.open(folder)
        rows = patient_rows(study)
        state = digest([version("tissuefate"), rows, asdict(read_roster(folder))])
        if all((folder / name).is_file() for name in (_STATE, *_FILES)) and (folder / _STATE).read_text() == state:
            return study
        from ..report.cohort import study_report
        from ..stats.groups import compare_groups

        groups = {name: _by_person(patients) for name, patients in study.by_group().items()}
        table = [
            compare_groups(label, {name: members[key] for name, members in groups.items()}, test)
            for key, (label, test) in _CHARACTERISTICS.items()
        ]
        with output_folder(folder, KIND) as staging:
            write_table(staging / "patients.csv", rows)
            flat = [row for comparison in table for row in comparison.rows()]
            write_table(staging / "characteristics.csv", flat, None if flat else ["characteristic"])
            (staging / "report.html").write_text(study_report(study, table), encoding="utf-8")
            (staging / _STATE).write_text(state)
    return study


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


def _by_person(patients: list[Patient]) -> dict[str, Array]:
    """Each characteristic's mean over each person's scans, so that nobody counts twice in a test. NaN is unknown."""
    from ..stats.paired import mean_by_person

    scans: list[Row] = [p.volumes | p.clinical | {"female": {"F": 1, "M": 0}.get(p.clinical["sex"])} for p in patients]
    people = [patient.person for patient in patients]
    return {key: mean_by_person([scan[key] for scan in scans], people) for key in _CHARACTERISTICS}
