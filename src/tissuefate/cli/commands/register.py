from pathlib import Path
from typing import Annotated, Literal

import typer

from ..terminal import conclude


def command(
    moving: Annotated[Path, typer.Argument(help="The follow-up CT, DWI or FLAIR.")],
    fixed: Annotated[Path, typer.Argument(help="The admission scan, on whose grid the results are written.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    mask: Annotated[str | None, typer.Option(help="A mask drawn on MOVING. FILE:2 picks a label.")] = None,
    model: Annotated[Literal["rigid", "similarity"], typer.Option(help="similarity also fits a scale.")] = "rigid",
    moving_series: Annotated[int | None, typer.Option(help="MOVING's DICOM series number.")] = None,
    fixed_series: Annotated[int | None, typer.Option(help="FIXED's DICOM series number.")] = None,
) -> None:
    """Align a follow-up scan and its infarct mask to the admission scan."""
    from ...workflows.registration import register_scans

    result = register_scans(
        moving, fixed, output, mask=mask, model=model, moving_series=moving_series, fixed_series=fixed_series
    )
    print(f"Score {result.registration.score:.2f}.")
    conclude(result.notes.quality, (note.text for note in result.notes.remarks), output / "overlay.png")
