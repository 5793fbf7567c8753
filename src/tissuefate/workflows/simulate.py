"""A simulated cohort on disk: scans, masks, follow-ups, a table, and the truth behind them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.jobs import Counted, Crashed, run_jobs
from ..base.output import output_folder
from ..base.spelling import named
from ..image import Image, Mask
from ..io.images import write_image, write_series
from ..io.tables import write_table
from ..simulation.cohort import CohortMember, CohortPlan, draw_member, drawn_masks, nihss, outcome
from ..simulation.dwi import simulate_dwi
from ..simulation.followup import Kind, simulate_followup
from ..simulation.mri import simulate_mr
from ..simulation.patient import Truth, simulate_ct

__all__ = ["CohortPlan", "simulate_cohort"]

_TRUTH = (
    "brain",
    "parenchyma",
    "left",
    "white_share",
    "cbf",
    "cbv",
    "tmax",
    "rcbf",
    "normal_cbf",
    "hypoperfused",
    "core",
)
_MIXED: dict[str, tuple[Kind, ...]] = {"ct": ("ct", "dwi"), "mr": ("flair", "dwi")}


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
        tasks = [(plan, number, folder.absolute()) for number in range(plan.patients)]
        needs = [(0.9 + 1.5 * ((plan.matrix or 256) / 512) ** 2 * (plan.slices or 16) / 16) * 1e9] * len(tasks)
        finished = dict(run_jobs(_write_member, tasks, jobs=jobs, needs_bytes=needs, progress=progress))
        rows = [row for _, row in sorted(finished.items()) if not isinstance(row, Crashed)]
        if len(rows) < len(tasks):
            raise InputError(f"{output}: a process died, probably short of memory. Give a smaller {named.matrix}.")
        write_table(folder / "cohort.csv", rows)
        (folder / "truth" / "plan.json").write_text(json.dumps(asdict(plan), indent=1) + "\n")
    return Path(output) / "cohort.csv"


def _write_member(task: tuple[CohortPlan, int, Path]) -> dict[str, Any]:
    plan, number, root = task
    member = draw_member(plan, number)
    scans, truths = root / "scans" / member.id, root / "truth" / member.id
    for folder in (scans, truths):
        folder.mkdir(parents=True, exist_ok=True)
    truth, columns = _write_admission(member, plan, scans)
    probability, infarct = outcome(member, truth, null=plan.null)
    facts: dict[str, Any] = {"side": truth.side, "group": member.group, **asdict(member.course)}
    images: dict[str, Image | Mask] = {**drawn_masks(truth), "infarct": infarct}
    if plan.followup != "none":
        kind = _MIXED[plan.modality][number % 2] if plan.followup == "mixed" else plan.followup
        followup = simulate_followup(member.patient.head, infarct, kind, member.seed)
        images |= {"followup": followup.image, "infarct": followup.infarct}
        facts |= {"followup": kind, "followup_to_admission": followup.to_admission.matrix.tolist()}
    for name, image in images.items():
        write_image(image, scans / f"{name}.nii.gz")
    columns += [name for name in images if plan.masks or name in ("followup", "infarct")]

    known = {name: getattr(truth, name) for name in _TRUTH}
    known.update(probability=probability, infarct=infarct)
    for name, image in known.items():
        write_image(image, truths / f"{name}.nii.gz")
    facts |= {f"{name}_ml": known[name].volume_ml for name in ("core", "hypoperfused", "infarct")}
    (truths / "truth.json").write_text(json.dumps(facts, indent=1) + "\n")
    true_maps = {name: f"truth/{member.id}/{name}.nii.gz" for name in ("cbf", "cbv", "tmax")}
    return {
        "patient": member.id,
        **{name: f"scans/{member.id}/{name}.nii.gz" for name in columns},
        **(true_maps | {"maps_source": "the simulator's truth"} if plan.true_maps else {}),
        "group": member.group,
        "treatment": member.treatment,
        "recanalised": "no" if member.course.reperfusion_minutes is None else "yes",
        "tici": member.tici,
        "age": member.age,
        "sex": member.sex,
        "nihss": nihss(member),
        "onset_minutes": member.course.onset_minutes,
    }


def _write_admission(member: CohortMember, plan: CohortPlan, folder: Path) -> tuple[Truth, list[str]]:
    scan, truth = (simulate_ct if plan.modality == "ct" else simulate_mr)(member.patient)
    write_series(scan, folder / "perfusion.nii.gz")
    if plan.modality == "ct":
        return truth, ["perfusion"]
    low, high = simulate_dwi(member.patient.head, scan.series.grid, drawn_masks(truth)["core"], b_values=(0, 1000))
    write_image(high, folder / "dwi.nii.gz")
    write_image(Image(1000 * np.log(low.values / high.values), low.grid), folder / "adc.nii.gz")
    return truth, ["perfusion", "dwi", "adc"]
