"""A simulated cohort on disk: scans, masks, follow-ups, a table, and the truth behind them."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.jobs import Counted, Crashed, run_jobs
from ..base.output import output_folder
from ..base.spelling import named
from ..io.tables import write_table
from ..simulation.cohort import CohortPlan
from ..simulation.files import write_member


def simulate_cohort(
    output: str | Path,
    plan: CohortPlan | None = None,
    *,
    jobs: int | None = None,
    progress: Counted = lambda done, total: None,
) -> Path:
    """Simulate a cohort, with its truth on each admission scan's grid.

    Args:
        output: The folder for ``scans/ID``, ``truth/ID`` and ``cohort.csv``. The truth's ``probability.nii.gz`` is each
            voxel's true chance of infarction.
        plan: What to simulate; by default 15 patients with CT.
        jobs: How many patients to simulate at once; by default one for each core.
        progress: Called with the number of patients done, and their total.

    Returns:
        The path of the cohort table.
    """
    plan = plan or CohortPlan()
    with output_folder(Path(output), "simulate") as folder:
        write, tasks = partial(write_member, plan, folder.absolute()), range(plan.patients)
        needs = [(0.9 + 1.5 * ((plan.matrix or 256) / 512) ** 2 * (plan.slices or 16) / 16) * 1e9] * len(tasks)
        finished = dict(run_jobs(write, tasks, jobs=jobs, needs_bytes=needs, progress=progress))
        rows = [row for _, row in sorted(finished.items()) if not isinstance(row, Crashed)]
        if len(rows) < len(tasks):
            raise InputError(f"{output}: a process died, probably short of memory. Give a smaller {named.matrix}.")
        write_table(folder / "cohort.csv", rows)
        (folder / "truth" / "plan.json").write_text(json.dumps(asdict(plan), indent=1) + "\n")
    return Path(output) / "cohort.csv"
