"""The files at the top of a study: patients.csv, characteristics.csv and the report."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from ..base.output import output_folder
from ..io.tables import write_table
from ..study.index import characteristics, patient_rows
from ..study.layout import digest, read_roster
from ..study.store import KIND, study_lock
from ..study.study import Study

_STATE = ".state"
_FILES = ("patients.csv", "characteristics.csv", "report.html")


def write_index(folder: Path) -> Study:
    """Bring the three files up to date with the patients' records, unless they already are."""
    with study_lock(folder):
        study = Study.open(folder)
        rows = patient_rows(study)
        state = digest([version("tissuefate"), rows, asdict(read_roster(folder))])
        if all((folder / name).is_file() for name in (_STATE, *_FILES)) and (folder / _STATE).read_text() == state:
            return study
        from ..report.cohort import study_report

        table = characteristics(study)
        with output_folder(folder, KIND) as staging:
            write_table(staging / "patients.csv", rows)
            flat = [row for comparison in table for row in comparison.rows()]
            write_table(staging / "characteristics.csv", flat, None if flat else ["characteristic"])
            (staging / "report.html").write_text(study_report(study, table), encoding="utf-8")
            (staging / _STATE).write_text(state)
    return study
