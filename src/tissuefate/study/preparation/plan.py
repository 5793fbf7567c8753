"""Entering a cohort in a study, and finding who has yet to be prepared."""

from dataclasses import replace
from pathlib import Path

from ...base.output import MANIFEST
from ..cohort import read_cohort
from ..decisions import Decisions
from ..layout import Roster, patient_folder
from ..repairs import with_repairs
from ..selection import Selection
from ..store import earlier_roster, enrol, inputs_hash
from ..whereabouts import remember_inputs
from .task import StudySettings, Task


def enter_cohort(
    cohort: Path, study: Path, settings: StudySettings, forget_settings: bool, selection: Selection
) -> tuple[list[Task], list[Task]]:
    """Write the study's roster. Gives the tasks of those who are picked, and of the excluded who have a folder."""
    table = read_cohort(cohort)
    if not forget_settings and (earlier := earlier_roster(study)):
        settings = settings.over(earlier.settings)
    passed_over = selection.passed_over([row.entry for row in table.rows])
    entries, picked, excluded = [], [], []
    decisions = Decisions.read(study)
    for row in (with_repairs(row, decisions) for row in table.rows):
        task = Task(row, settings, study)
        is_picked = row.entry.id not in passed_over and not row.entry.excluded
        entries.append(
            replace(row.entry, preparation=task.preparation, inputs=inputs_hash(task.files) if is_picked else "")
        )
        task = replace(task, row=replace(row, entry=entries[-1]))
        if is_picked:
            picked.append(task)
        elif row.entry.excluded and (patient_folder(study, row.entry.id) / MANIFEST).exists():
            excluded.append(task)
    roster = enrol(study, Roster(patients=entries, settings=settings.saved(), notes=table.notes, is_reviewed=True))
    remember_inputs(roster, cohort, settings.atlas)
    return picked, excluded
