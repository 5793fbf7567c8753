from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..terminal import finish, numbers, stage_printer


def command(
    scan: Annotated[Path, Argument(help="A DICOM folder, a zip of one, or a 4D NIfTI.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the maps and the report.")],
    method: Annotated[
        str | None, Option(help="bsvd (the default), ssvd, osvd, nlr, bayes or arrival-sensitive.")
    ] = None,
    rule: Annotated[str | None, Option(help="rapid (the default), intellispace, syngo or vitrea.")] = None,
    modality: Annotated[str | None, Option(help="ct or mr, if the file doesn't show which.")] = None,
    series: Annotated[int | None, Option(help="The series number, if several could be the scan.")] = None,
    frame_times: Annotated[Path | None, Option(help="A text file with each frame's time in seconds.")] = None,
    frame_interval: Annotated[float | None, Option(help="Seconds from one frame to the next.")] = None,
    aif: Annotated[str | None, Option(help="The artery: a mask, or a CSV of times and values.")] = None,
    brain_mask: Annotated[str | None, Option(help="A mask to use in place of the automatic one.")] = None,
    dwi: Annotated[list[Path] | None, Option(help="Diffusion images to take the core from; may be repeated.")] = None,
    adc: Annotated[Path | None, Option(help="An ADC map to take the core from.")] = None,
    b_values: Annotated[str | None, Option(help="One for each DWI volume, as in 0,1000.")] = None,
    echo_time: Annotated[float | None, Option(help="MRI: in ms.")] = None,
    field_strength: Annotated[float | None, Option(help="MRI: in T.")] = None,
    slice_times: Annotated[
        str | None, Option(help="MRI: seconds into a frame, lowest slice first, as in 0,0.75,0.1.")
    ] = None,
    concentration: Annotated[str | None, Option(help="MRI: kjolby or linear. By default the artery decides.")] = None,
    side: Annotated[str | None, Option(help="The affected side, left or right.")] = None,
    age: Annotated[float | None, Option(help="In years.")] = None,
    sex: Annotated[str | None, Option(help="F or M.")] = None,
    nihss: Annotated[int | None, Option(help="The stroke scale at admission.")] = None,
    onset_minutes: Annotated[float | None, Option(help="From symptom onset to the scan.")] = None,
    settings: Annotated[Path | None, Option(help="An earlier result to take settings from; options win.")] = None,
) -> None:
    """Make maps, core, penumbra and a report for one patient."""
    progress = stage_printer()
    from ...io.curves import read_frame_times
    from ...workflows.perfusion import analyse_perfusion
    from ...workflows.settings import Settings

    options: dict[str, Any] = {
        "method": method,
        "rule": rule,
        "modality": modality and modality.lower(),
        "series": series,
        "frame_times_s": frame_times and read_frame_times(frame_times),
        "frame_interval_s": frame_interval,
        "aif": aif,
        "brain_mask": brain_mask,
        "dwi": tuple(dwi) if dwi else None,
        "adc": adc,
        "b_values": numbers(b_values, "--b-values"),
        "echo_time_ms": echo_time,
        "field_strength_t": field_strength,
        "slice_times_s": numbers(slice_times, "--slice-times"),
        "concentration": concentration,
        "side": side and side.lower(),
        "age": age,
        "sex": sex and sex.upper(),
        "nihss": nihss,
        "onset_minutes": onset_minutes,
    }
    base = Settings.from_result(settings) if settings else Settings()
    if frame_times or frame_interval is not None:
        base = replace(base, frame_times_s=None, frame_interval_s=None)
    chosen = replace(base, **{name: value for name, value in options.items() if value is not None})
    finish(analyse_perfusion(scan, output, chosen, progress=progress).summary, output)
