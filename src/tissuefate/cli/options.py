"""Options that several commands share, declared once.

A parameter of type ``Annotated[T, function]`` stands for all of that function's options, and gets its result.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

import tissuefate as tf

from .terminal import say_who_waits

Fields = TypeVar("Fields")
NAMES = "Repeat it, or part them with commas"

Output = Annotated[Path, Option("--output", "-o", help="The folder for the results.")]
Folder = Annotated[Path, Argument(help="The folder that `prepare` wrote.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Patients at once. By default, one for each core.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
Folds = Annotated[int | None, Option(help="Folds in each group. By default, one patient is held out at a time.")]
Protocol = Annotated[str, Option(help="nested, or published: thresholds tuned as Winder et al. did, which leaks.")]
Series = Annotated[int | None, Option(help="The DICOM series number, if several could be the scan.")]
DwiSeries = Annotated[int | None, Option(help="The DWI's DICOM series number.")]
AdcSeries = Annotated[int | None, Option(help="The ADC map's DICOM series number.")]
BValues = Annotated[str | None, Option(help="One for each DWI volume, as in 0,1000.")]
BrainMask = Annotated[str | None, Option(help="A brain mask, in place of the automatic one.")]
Atlas = Annotated[Path | None, Option(help="Your own label image in MNI space.")]
FrameTimes = Annotated[Path | None, Option(help="A text file with each frame's time in seconds.")]
FrameInterval = Annotated[float | None, Option(help="Seconds from one frame to the next.")]


def picked(
    group: Annotated[list[str] | None, Option(help=f"Only these groups. {NAMES}.")] = None,
    only: Annotated[list[str] | None, Option(help=f"Only these patients. {NAMES}; @TABLE reads a list.")] = None,
    exclude: Annotated[list[str] | None, Option(help=f"Not these patients. {NAMES}; @TABLE reads a list.")] = None,
) -> dict[str, Any]:
    return given(group=group, only=only, exclude=exclude)


def opened(
    study: Folder,
    include_review: Annotated[
        bool, Option("--include-review", help="Also take in the patients who still wait for review.")
    ] = False,
) -> "tf.Study":
    say_who_waits(found := tf.Study.open(study, include_review=include_review))
    return found


def scan_settings(
    method: Annotated[
        str | None, Option(help="bayes (the default), bsvd, nlr or another. A wrong name lists all.")
    ] = None,
    rule: Annotated[str | None, Option(help="tissue (the default), rapid or another. A wrong name lists all.")] = None,
    core_if: Annotated[str | None, Option(help='Your own condition for core, as in "rcbf<20%".')] = None,
    hypoperfused_if: Annotated[str | None, Option(help='Your own for hypoperfused tissue, as in "tmax>8".')] = None,
    modality: Annotated[str | None, Option(help="ct or mr, if the file doesn't show which.")] = None,
    series: Series = None,
    frame_times: FrameTimes = None,
    frame_interval: FrameInterval = None,
    b_values: BValues = None,
    echo_time: Annotated[float | None, Option(help="MRI: in ms.")] = None,
    field_strength: Annotated[float | None, Option(help="MRI: in T.")] = None,
    slice_times: Annotated[
        str | None, Option(help="MRI: seconds into a frame, lowest slice first, as in 0,0.75,0.1.")
    ] = None,
    concentration: Annotated[str | None, Option(help="MRI: linear (the default for bayes) or kjolby.")] = None,
    settings: Annotated[Path | None, Option(help="An earlier result to take settings from; options win.")] = None,
) -> "tf.Settings":
    """The settings of ``perfusion`` that a whole cohort can share."""
    from ..io.curves import read_frame_times

    base = tf.Settings.from_result(settings) if settings else tf.Settings()
    if frame_times or frame_interval is not None:
        base = replace(base, frame_times_s=None, frame_interval_s=None, times_only_if_missing=False)
    reading = given(method=method, rule=rule, core_if=core_if, hypoperfused_if=hypoperfused_if)
    scan = given(modality=modality and modality.lower(), series=series, b_values=numbers(b_values, "--b-values"))
    times = given(frame_times_s=frame_times and read_frame_times(frame_times), frame_interval_s=frame_interval)
    times |= given(slice_times_s=numbers(slice_times, "--slice-times"))
    mri = given(echo_time_ms=echo_time, field_strength_t=field_strength, concentration=concentration)
    return replace(base, **reading, **scan, **times, **mri)


Picked = Annotated[dict[str, Any], picked]
OpenStudy = Annotated["tf.Study", opened]
ScanSettings = Annotated["tf.Settings", scan_settings]
_LISTED_LAST = ("group", "only", "exclude", "include_review")


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def from_options(settings: Callable[..., Fields], options: Mapping[str, Any]) -> Fields:
    """A dataclass whose every field is the option of the same name."""
    return settings(**{field.name: options[field.name] for field in fields(settings)})  # type: ignore[arg-type]


def numbers(text: str | None, option: str) -> tuple[float, ...] | None:
    """An option's list of numbers, parted by commas or spaces."""
    try:
        return None if text is None else tuple(float(word) for word in text.replace(",", " ").split())
    except ValueError as error:
        raise tf.InputError(f"{option}: {text!r} isn't a list of numbers. Part them with commas.") from error


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with the options that its parameters stand for."""
    parameters, shared = list[inspect.Parameter](), {}
    for name, own in inspect.signature(command).parameters.items():
        if inspect.isfunction(function := own.annotation.__metadata__[0]):
            shared[name] = function, (options := inspect.signature(function).parameters)
        parameters += options.values() if name in shared else [own]

    @wraps(command)
    def run(**values: Any) -> None:
        results = {name: call(**{key: values.pop(key) for key in keys}) for name, (call, keys) in shared.items()}
        command(**values, **results)

    parameters.sort(key=lambda one: one.name in _LISTED_LAST)
    run.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
