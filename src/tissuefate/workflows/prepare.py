"""From a cohort to a study: every patient prepared, whoever of them fails."""

from dataclasses import dataclass
from pathlib import Path

from ..base.jobs import Counted, Crashed, run_jobs
from ..study.preparation.plan import enter_cohort
from ..study.preparation.task import StudySettings, Task
from ..study.prune import departed
from ..study.selection import Names, Selection
from ..study.study import Study
from .study_index import write_index

_CRASHED = "The process died twice on this patient, probably from a damaged file or too little memory."


@dataclass(frozen=True)
class Preparation:
    """What one run did. ``failures`` gives the full reason for each ID; unlike the study, it may name input files.

    ``departed`` are excluded or no longer in the table, but have files that ``prune_study`` would delete.
    """

    study: Study
    prepared: list[str]
    unchanged: list[str]
    failures: dict[str, str]
    departed: list[str]


def prepare_study(
    cohort: str | Path,
    output: str | Path,
    settings: StudySettings | None = None,
    *,
    forget_settings: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Preparation:
    """Turn a cohort into a study. Only patients who are new, changed or failed are prepared.

    Several runs may share a study at once.

    Args:
        cohort: A table, or a public data set's folder. One with problems raises InputError before any work.
        output: The study's folder.
        settings: What all patients share. An existing study keeps each setting that isn't given.
        forget_settings: Whether to start from the defaults instead.
        jobs: Patients at once. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.
        progress: Told how many patients are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The ``study``, who was ``prepared`` or ``unchanged``, and the ``failures`` with their reasons.
    """
    study = Path(output).absolute()
    tasks, excluded = enter_cohort(
        Path(cohort), study, settings or StudySettings(), forget_settings, Selection(**picked)
    )
    due = [task for task in tasks if not task.is_done()]
    needs = [task.needs_bytes for task in due]
    results = dict(run_jobs(prepare_one, due, jobs=jobs, scheduler=scheduler, needs_bytes=needs, progress=progress))
    tried = {
        due[at].row.entry.id: prepare_one(due[at], _CRASHED) if isinstance(result, Crashed) else result
        for at, result in sorted(results.items())
    }
    closed = {task.row.entry.id: prepare_one(task) for task in excluded if not task.is_done()}
    prepared = [name for name, why in tried.items() if not why]
    unchanged = sorted({task.row.entry.id for task in tasks} - set(tried))
    failures = {name: why for name, why in (tried | closed).items() if why}
    return Preparation(write_index(study), prepared, unchanged, failures, departed(study))


def prepare_one(task: Task, failure: str | None = None) -> str | None:
    """Prepare one patient in this process, and return why they failed, if they did."""
    # Only workers need the pipeline, which is slow to import.
    from ..report.prepared import write_pages
    from ..study.preparation.patient import prepare_patient

    return prepare_patient(task, write_pages, failure)
