from pathlib import Path
from typing import Annotated, Literal

from typer import Option, echo

from ..options import Jobs
from ..progress import progress_bar


def command(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the scans, the truth and cohort.csv.")],
    patients: Annotated[int, Option(help="How many. Every experiment runs on 15.")] = 15,
    modality: Annotated[Literal["ct", "mr"], Option(case_sensitive=False, help="MRI comes with DWI and ADC.")] = "ct",
    seed: Annotated[int, Option(help="The same seed gives the same patients.")] = 0,
    matrix: Annotated[int | None, Option(help="Pixels across a slice: 256 for CT and 128 for MRI by default.")] = None,
    slices: Annotated[int | None, Option(help="By default 8 to 16 for CT, and 20 for MRI.")] = None,
    slice_mm: Annotated[float | None, Option(help="The slices' thickness, 5 by default.")] = None,
    followup: Annotated[
        Literal["mixed", "ct", "dwi", "flair", "none"],
        Option(help="The follow-up scan. With none, the infarct is in admission space, which is far quicker."),
    ] = "mixed",
    masks: Annotated[bool, Option(help="List the true admission masks in the table, as if drawn.")] = True,
    true_maps: Annotated[bool, Option("--true-maps", help="List the true maps in the table, as if imported.")] = False,
    null: Annotated[bool, Option("--null", help="Make fate independent of tissue, for null tests.")] = False,
    jobs: Jobs = None,
) -> None:
    """Simulate a cohort with treatment groups, follow-up and known truth."""
    from ...workflows.simulate import CohortPlan, simulate_cohort

    plan = CohortPlan(
        patients=patients,
        modality=modality,
        seed=seed,
        matrix=matrix,
        slices=slices,
        slice_mm=slice_mm,
        followup=followup,
        masks=masks,
        true_maps=true_maps,
        null=null,
    )
    with progress_bar("Simulating") as progress:
        table = simulate_cohort(output, plan, jobs=jobs, progress=progress)
    echo(table.resolve())
