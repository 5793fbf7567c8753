"""The commands that make a study, look after it and write it out."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo, secho

import tissuefate as tf

from .options import NAMES, Atlas, Folder, Jobs, OpenStudy, Output, Picked, ScanSettings, Scheduler, from_options, given
from .terminal import conclude, progress_bar, say_who_waits

Scale = Annotated[float | None, Option(help="Multiplies the imported map: 0.1 if it is stored times ten.")]
Patients = Annotated[
    list[str] | None, Option(help=f"Decide so on these, with no screen. {NAMES}; @TABLE reads a list.")
]


def simulate(
    output: Output,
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
    with progress_bar("Simulating") as progress:
        cohort = tf.simulate_cohort(output, from_options(tf.CohortPlan, locals()), jobs=jobs, progress=progress)
    echo(cohort.resolve())


def prepare(
    cohort: Annotated[Path, Argument(help="A table (CSV, TSV, xlsx), or a public data set's folder.")],
    output: Output,
    who: Picked,
    scans: ScanSettings,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    maps: Annotated[
        Literal["own", "imported"] | None, Option(help="Whose maps to use. By default ours, where there is a scan.")
    ] = None,
    cbf_scale: Scale = None,
    cbv_scale: Scale = None,
    mtt_scale: Scale = None,
    tmax_scale: Scale = None,
    ttp_scale: Scale = None,
    atlas: Atlas = None,
    followup_model: Annotated[
        Literal["rigid", "similarity"] | None,
        Option(help="How a follow-up is aligned: rigid by default. similarity also fits a scale."),
    ] = None,
    dicom: Annotated[bool | None, Option(help="Also write DICOM scans' results as DICOM, with their names.")] = None,
    forget_settings: Annotated[
        bool, Option("--forget-settings", help="Start from the defaults, not from the study's own settings.")
    ] = False,
) -> None:
    """Turn a cohort into a study, which the later commands read. A second run redoes only what changed."""
    from ..study.preparation.task import shareable

    scales = given(cbf=cbf_scale, cbv=cbv_scale, mtt=mtt_scale, tmax=tmax_scale, ttp=ttp_scale)
    settings = tf.StudySettings(
        perfusion=shareable(scans), maps=maps, scales=scales, atlas=atlas, followup_model=followup_model, dicom=dicom
    )
    options = given(forget_settings=forget_settings, jobs=jobs, scheduler=scheduler, **who)
    with progress_bar("Preparing") as progress:
        run = tf.prepare_study(cohort, output, settings, progress=progress, **options)
    for note in (study := run.study).notes:
        echo(f"Note: {note}")
    for out in study.left_out:
        if out.status == "waiting" and out.stored and out.id in run.prepared:
            secho(f"Review {out.id}: {' '.join(out.stored.reasons)}", fg="yellow")
        if out.status == "excluded":
            echo(f"Excluded {out.id}: {out.reason}")
    for name, reason in run.failures.items():
        secho(f"Failed {name}: {reason}", fg="red", err=True)
    if run.departed:
        secho(
            f"The study still holds files of {', '.join(run.departed)}, excluded or no longer in the table. "
            f"To delete them, run: tissuefate prune {shlex.quote(str(study.folder))}",
            fg="yellow",
        )
    echo(f"Prepared {len(run.prepared)}, unchanged {len(run.unchanged)}, failed {len(run.failures)}.")
    _say_who_is_in(study)
    echo(study.folder / "report.html")
    if run.failures:
        raise Exit(3)


def review(
    study: Folder,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; by default a free one.")] = 0,
    cohort: Annotated[Path | None, Option(help="The table, for repairs, if you didn't prepare the study here.")] = None,
    accept: Patients = None,
    reject: Patients = None,
    reopen: Annotated[list[str] | None, Option(help="Take back the decision on these patients.")] = None,
    reason: Annotated[str, Option(help="Why, for the log. A rejection needs one.")] = "",
    reviewer: Annotated[str | None, Option(help="Your name, for the log; by default your login.")] = None,
) -> None:
    """Check, repair and sign off a study's patients in the browser."""
    decisions = given(accept=accept, reject=reject, reopen=reopen)
    if len(decisions) > 1 or (reason and not decisions):
        raise tf.InputError("Give one of --accept, --reject and --reopen at a time, with its --reason.")
    if reject and not reason.strip():
        raise tf.InputError("A rejection needs a reason. Give it with --reason.")
    for what, names in decisions.items():
        return _say_who_is_in(tf.decide(study, names, what, reason, reviewer=reviewer))
    from ..review.server import serve

    def announce(link: str) -> None:
        echo(link)
        secho("Open this link in a browser, and press Ctrl+C here when you are done.", dim=True, err=True)

    serve(study, port, cohort, reviewer, announce)


def _say_who_is_in(study: "tf.Study") -> None:
    secho(f"The study has {len(study)} patients in and {len(study.left_out)} out.", bold=True)
    say_who_waits(study)


def prune(study: Folder) -> None:
    """Delete a study's images and cache of patients who left the table or are excluded. Run `prepare` first."""
    done = tf.prune_study(study)
    echo(f"Removed {', '.join(done.removed)}." if done.removed else "There is nobody to remove.")
    for path in done.kept:
        secho(f"Kept {path}, which you added or edited. Delete it yourself.", fg="yellow", err=True)
    if done.kept:
        raise Exit(3)


def table(
    study: OpenStudy,
    output: Output,
    who: Picked,
    measure: Annotated[
        list[str] | None, Option(help='Add the volume under a condition, as in "rcbf<20% and tmax>6". May be repeated.')
    ] = None,
    atlas: Atlas = None,
    row: Annotated[list[str] | None, Option(help="A column for Table 1 to describe. May be repeated.")] = None,
    by: Annotated[str, Option(help="The column that gives Table 1 its groups.")] = "group",
) -> None:
    """One row for each scan, with Table 1, the patient flow and volumes by region."""
    options = given(measure=measure, atlas=atlas, rows=row, by=by, **who)
    with progress_bar("Measuring") as progress:
        found = tf.tabulate_study(study, output, progress=progress, **options)
    echo(f"{output / 'table.csv'} has {found.headline}, with {len(found.study.left_out)} left out.")
    conclude(found.notes, output / "report.html")


def export(
    study: OpenStudy,
    output: Output,
    who: Picked,
    mni: Annotated[bool, Option("--mni", help="Add images in MNI space, and each group's lesion frequency.")] = False,
    column: Annotated[list[str] | None, Option(help="Your own, to add to participants.tsv. May be repeated.")] = None,
) -> None:
    """Write a study's maps, masks and participants as BIDS derivatives."""
    with progress_bar("Exporting") as progress:
        found = tf.export_study(study, output, mni=mni, columns=column or (), progress=progress, **who)
    echo("\n".join([f"Exported {len(found.study)} patients.", *found.notes, str(output.resolve())]))
