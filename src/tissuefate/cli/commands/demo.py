from pathlib import Path
from typing import Annotated

from typer import Option, echo

from ..terminal import finish, stage_printer


def command(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the scan and its result.")] = Path(
        "tissuefate-demo"
    ),
    study: Annotated[bool, Option("--study", help="Simulate a small cohort instead, and analyse that.")] = False,
) -> None:
    """Simulate a stroke patient as DICOM, and analyse the scan."""
    progress = stage_printer()
    if study:
        from ...workflows.demo_study import run_study_demo

        for report in run_study_demo(output, progress=progress):
            echo(report.resolve())
        return
    from ...workflows.demo import run_demo

    result, truth = run_demo(output, progress=progress)
    echo(
        f"Simulated: {truth.side}; core {truth.core.volume_ml:.0f} mL, "
        f"hypoperfused {truth.hypoperfused.volume_ml:.0f} mL"
    )
    finish(result.summary, output)
