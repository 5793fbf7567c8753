from pathlib import Path
from typing import Annotated

import typer

from ...base.errors import InputError


def command(
    path: Annotated[Path, typer.Argument(help="A DICOM folder, a zip of one, or a 4D NIfTI, NRRD or MHA file.")],
    series: Annotated[int | None, typer.Option(help="The DICOM series number, if there are several scans.")] = None,
    frame_times: Annotated[Path | None, typer.Option(help="A text file with each frame's time in seconds.")] = None,
    frame_interval: Annotated[float | None, typer.Option(help="The seconds from one frame to the next.")] = None,
) -> None:
    """Say what is here and whether it can be analysed, from headers alone."""
    from ...io.curves import read_frame_times
    from ...workflows.inspection import inspect_export

    times_s = read_frame_times(frame_times) if frame_times else None
    inspection = inspect_export(path, series=series, frame_times_s=times_s, frame_interval_s=frame_interval)
    if text := str(inspection):
        print(text)
    if inspection.refusal:
        raise InputError(inspection.refusal)
