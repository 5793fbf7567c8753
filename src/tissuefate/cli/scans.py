"""The commands on one patient's images."""

import json
from dataclasses import asdict, replace
from math import isnan
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo, secho

import tissuefate as tf

from .options import (
    AdcSeries,
    Atlas,
    BrainMask,
    BValues,
    DwiSeries,
    FrameInterval,
    FrameTimes,
    Output,
    ScanSettings,
    Series,
    given,
    numbers,
)
from .terminal import conclude, progress_bar, stage_printer

Export = Annotated[Path, Argument(help="A DICOM folder, a zip of one, or a 4D NIfTI, NRRD or MHA file.")]


def demo(
    output: Output = Path("tissuefate-demo"),
    study: Annotated[bool, Option("--study", help="Simulate a small cohort instead, and analyse that.")] = False,
) -> None:
    """Simulate a stroke patient as DICOM, and analyse the scan."""
    progress = stage_printer()
    if study:
        for report in tf.run_study_demo(output, progress=progress):
            echo(report.resolve())
        return
    patient, truth = tf.run_demo(output, progress=progress)
    core, whole = truth.core.volume_ml, truth.hypoperfused.volume_ml
    echo(f"Simulated: {truth.side}; core {core:.0f} mL, hypoperfused {whole:.0f} mL")
    _finish(patient, output)


def inspect(
    path: Export,
    series: Series = None,
    frame_times: FrameTimes = None,
    frame_interval: FrameInterval = None,
    cohort: Annotated[Path | None, Option(help="Draft this new CSV table of the patients in PATH.")] = None,
    centres: Annotated[bool | None, Option(help="With --cohort: whether PATH's folders are centres.")] = None,
) -> None:
    """Say what is here and whether it can be analysed, from headers alone."""
    if cohort and (series is not None or frame_times or frame_interval is not None):
        raise tf.InputError(
            "--cohort takes no option but --centres. Fill in the table's `series` or `frame_interval` column."
        )
    if cohort:
        return _draft(path, cohort, centres)
    if centres is not None:
        raise tf.InputError("--centres goes with --cohort. Give that too.")
    from ..io.curves import read_frame_times

    times_s = read_frame_times(frame_times) if frame_times else None
    inspection = tf.inspect_export(path, series=series, frame_times_s=times_s, frame_interval_s=frame_interval)
    if text := str(inspection):
        echo(text)
    if inspection.refusal:
        raise tf.InputError(inspection.refusal)


def _draft(folder: Path, table: Path, centres: bool | None) -> None:
    from ..node.cohort import draft_received
    from ..node.folder import NodeFolder

    with progress_bar("Inspecting") as progress:
        if (node := NodeFolder(folder)).exists():
            draft = draft_received(node, table, progress)
        else:
            draft = tf.draft_cohort(folder, table, centres=centres, progress=progress)
    excluded = [f"{row['patient']}: {row['exclude']}" for row in draft.rows if row.get("exclude")]
    count = f"{table} has {len(draft.rows)} patients, {len(excluded)} of them marked `exclude`."
    echo("\n".join([*draft.notes, *excluded, count]))


def perfusion(
    scan: Export,
    output: Output,
    settings: ScanSettings,
    aif: Annotated[str | None, Option(help="The artery: a mask, or a CSV of times and values.")] = None,
    vof: Annotated[str | None, Option(help="The vein: a mask.")] = None,
    ignore: Annotated[str | None, Option(help="A mask of tissue that is no lesion, such as an artefact.")] = None,
    label: Annotated[str | None, Option(help="A name to head the report with.")] = None,
    brain_mask: BrainMask = None,
    dwi: Annotated[list[Path] | None, Option(help="Diffusion images to take the core from; may be repeated.")] = None,
    adc: Annotated[Path | None, Option(help="An ADC map to take the core from.")] = None,
    dwi_series: DwiSeries = None,
    adc_series: AdcSeries = None,
    side: Annotated[str | None, Option(help="The affected side, left or right.")] = None,
    age: Annotated[float | None, Option(help="In years.")] = None,
    sex: Annotated[str | None, Option(help="F or M.")] = None,
    nihss: Annotated[int | None, Option(help="The stroke scale at admission.")] = None,
    onset_minutes: Annotated[float | None, Option(help="From symptom onset to the scan.")] = None,
    model: Annotated[Path | None, Option(help="A trained model, to predict the infarct under each group.")] = None,
    covariate: Annotated[list[str] | None, Option(help="NAME=VALUE, for the model. May be repeated.")] = None,
    dicom: Annotated[bool, Option("--dicom", help="Also write the results as DICOM, under dicom/.")] = False,
) -> None:
    """Make maps, core, penumbra and a report for one patient."""
    progress, covariates = stage_printer(), dict(text.partition("=")[::2] for text in covariate or ())
    masks = given(aif=aif, vof=vof, ignore=ignore, brain_mask=brain_mask)
    images = given(dwi=tuple(dwi) if dwi else None, adc=adc, dwi_series=dwi_series, adc_series=adc_series)
    clinical = given(side=side and side.lower(), age=age, sex=sex and sex.upper(), nihss=nihss)
    settings = replace(settings, **masks, **images, **clinical, **given(onset_minutes=onset_minutes))
    patient = tf.analyse_perfusion(
        scan, output, settings, model=model, covariates=covariates, dicom=dicom, label=label, progress=progress
    )
    _finish(patient, output)


def _finish(patient: "tf.Patient", folder: Path) -> None:
    if patient.quality != "failed":
        summary = patient.summary
        volumes = (f"{name} {summary[f'{name}_ml']:.0f} mL" for name in ("core", "penumbra", "hypoperfused"))
        side = summary["side"] or ("unknown" if summary["side_as_shown"] else "none")
        secho(f"Side: {side}; {', '.join(volumes)}", bold=True)
        if summary["core_range_ml"]:
            (low, high), (least, most) = summary["core_range_ml"], summary["hypoperfused_range_ml"]
            echo(f"90 % ranges: core {low:.0f} to {high:.0f} mL, hypoperfused {least:.0f} to {most:.0f} mL")
    conclude(patient.notes, folder / "report.html")


def diffusion(
    output: Output,
    dwi: Annotated[list[Path] | None, Option(help="Diffusion images; repeat it for separate files.")] = None,
    adc: Annotated[Path | None, Option(help="An ADC map, in any usual unit.")] = None,
    b_values: BValues = None,
    seeds: Annotated[str | None, Option(help="A mask of seeds, in place of the automatic ones.")] = None,
    brain_mask: BrainMask = None,
    atlas: Atlas = None,
    threshold: Annotated[
        float | None, Option(help="The core's upper ADC, in 1e-6 mm2/s; by default 550, or lower at a high b.")
    ] = None,
    dwi_series: DwiSeries = None,
    adc_series: AdcSeries = None,
) -> None:
    """ADC, brain, CSF, core and atlas regions, without a perfusion scan."""
    result = tf.analyse_diffusion(**given(**locals() | {"b_values": numbers(b_values, "--b-values")}))
    if result.core_ml is not None:
        bright = "" if result.dwi_bright_ml is None else f", DWI-bright {result.dwi_bright_ml:.1f} mL"
        echo(f"Core {result.core_ml:.1f} mL{bright}, side {result.side or 'none'}.")
    conclude(result.notes, output / "core.png")


def register(
    moving: Annotated[Path, Argument(help="The follow-up CT, DWI or FLAIR.")],
    fixed: Annotated[Path, Argument(help="The admission scan, on whose grid the results are written.")],
    output: Output,
    mask: Annotated[str | None, Option(help="A mask drawn on MOVING. FILE:2 picks a label.")] = None,
    model: Annotated[Literal["rigid", "similarity"], Option(help="similarity also fits a scale.")] = "rigid",
    moving_series: Annotated[int | None, Option(help="MOVING's DICOM series number.")] = None,
    fixed_series: Annotated[int | None, Option(help="FIXED's DICOM series number.")] = None,
) -> None:
    """Align a follow-up scan and its infarct mask to the admission scan."""
    result = tf.register_scans(**locals())
    echo(f"Score {result.registration.score:.2f}.")
    conclude(result.notes, output / "overlay.png")


def infarct(
    image: Annotated[Path, Argument(help="A follow-up DWI, FLAIR or plain CT.")],
    seeds: Annotated[str, Option(help="A mask with a voxel or a small patch in each lesion.")],
    output: Output,
    adc: Annotated[Path | None, Option(help="The DWI's ADC map, in any usual unit.")] = None,
    extent: Annotated[float, Option(help="From 0.4 to 2.5; over 1 takes in fainter tissue.")] = 1.0,
    series: Series = None,
) -> None:
    """Grow a draft of the infarct from a seed in each lesion."""
    draft = tf.draft_infarct(**locals())
    echo(f"Infarct {draft.mask.volume_ml:.1f} mL.")
    conclude(draft.notes, output / "infarct.png")


def score(
    predicted: Annotated[str, Argument(help="A mask, or a folder of masks. FILE:2 picks a label.")],
    true: Annotated[str, Argument(help="The true mask, or a folder with files of the same names.")],
    brain: Annotated[str | None, Option(help="Count true negatives only in this mask, or folder of them.")] = None,
    lesion_iou: Annotated[float, Option(help="The intersection over union at which lesions match.")] = 0.2,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with null for what is undefined.")] = False,
) -> None:
    """Dice and the other metrics, for two masks or two folders."""
    scores = tf.score_masks(predicted, true, brain=brain, lesion_iou=lesion_iou)
    cases, means = {name: _defined(asdict(case)) for name, case in scores.cases.items()}, scores.mean()
    notes = [note.text for note in scores.notes.remarks]
    if as_json:
        whole = {
            "cases": cases,
            "mean": _defined({metric: mean for metric, (mean, _) in means.items()}),
            "n": {metric: count for metric, (_, count) in means.items()},
        }
        return echo(json.dumps({**cases.get("", whole), "notes": notes}, indent=2, allow_nan=False))
    for metric, (mean, count) in means.items():
        value = "undefined" if isnan(mean) else f"{round(mean, 4):g}"
        echo(f"{metric:26}{value:>10}" + ("" if "" in cases else f"   mean of {count} of {len(cases)}"))
    for note in notes:
        echo(f"Note: {note}")


def _defined(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: None if isnan(value) else value for name, value in metrics.items()}
