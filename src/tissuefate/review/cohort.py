"""The cohort's own files, which repairs are computed from. They are only ever read."""

import threading
from pathlib import Path

from ..base.errors import InputError
from ..study.cohort import read_cohort
from ..study.decisions import Decisions
from ..study.layout import Entry, read_roster
from ..study.preparation.task import StudySettings, Task
from ..study.repairs import with_repairs
from ..study.store import inputs_hash
from ..study.whereabouts import remembered_inputs
from ..workflows.prepare import prepare_study


class CohortFiles:
    """``cohort`` is the table; with None, the one that this user prepared the study from."""

    def __init__(self, study: Path, cohort: Path | None) -> None:
        self._study, self._given = study, cohort
        self._found: tuple[Path | None, Path | None] = None, None
        self._preparing = threading.Lock()
        if cohort:
            self._checked()

    def task(self, entry: Entry) -> Task:
        """How the patient was prepared. Refused if their row or files have changed since."""
        cohort, settings = self._checked()
        row = next(row for row in read_cohort(cohort).rows if row.entry.id == entry.id)
        task = Task(with_repairs(row, Decisions.read(self._study)), settings, self._study)
        if (task.preparation, inputs_hash(task.files)) != (entry.preparation, entry.inputs):
            raise InputError(
                f"{entry.id}: their row or files have changed. Run `tissuefate prepare`, then repair them."
            )
        return task

    def prepare(self, patient_id: str) -> None:
        cohort, settings = self._checked()
        with self._preparing:
            run = prepare_study(cohort, self._study, settings, jobs=1, only=[patient_id])
        for out in run.study.left_out:
            if out.id == patient_id and out.status in ("failed", "not prepared"):
                raise InputError(f"{patient_id} was prepared again, and failed. {out.reason}")

    def _checked(self) -> tuple[Path, StudySettings]:
        roster = read_roster(self._study)
        if (remembered := remembered_inputs(roster))[0]:
            self._found = remembered
        cohort = self._given or self._found[0]
        if cohort is None or not (self._given or cohort.exists()):
            raise InputError("Repairs need the study's scans. Start `tissuefate review` again with --cohort TABLE.")
        if {row.entry.id for row in read_cohort(cohort).rows} != {entry.id for entry in roster.patients}:
            raise InputError(f"{cohort}: this table's patients aren't the study's. Give its own, or prepare it again.")
        atlas = self._found[1] if roster.settings["atlas"] == "given" else None
        return cohort, StudySettings(atlas=atlas).over(roster.settings)
