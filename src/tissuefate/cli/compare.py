"""The commands under ``compare``."""

from math import isnan
from typing import Annotated

from typer import Option, echo

import tissuefate as tf

from .options import Folds, Jobs, OpenStudy, Output, Picked, Protocol, Scheduler, given
from .terminal import conclude, progress_bar


def thresholds(
    study: OpenStudy,
    output: Output,
    who: Picked,
    within: Annotated[str | None, Option(help='Search only the tissue under a condition, as in "tmax>6".')] = None,
    criterion: Annotated[str, Option(help="What is best: dice, youden or volume.")] = "dice",
    seed: Annotated[int, Option(min=0, help="For the resampling behind the intervals.")] = 0,
) -> None:
    """Each map's best threshold for the final infarct, and the option that applies it."""
    from ..report.thresholds import terminal_lines

    options = given(within=within, criterion=criterion, seed=seed, **who)
    with progress_bar("Searching") as progress:
        found = tf.compare_thresholds(study, output, progress=progress, **options)
    echo("\n".join(terminal_lines(found)))
    conclude(found.notes, output / "report.html")


def maps(study: OpenStudy, output: Output, who: Picked, jobs: Jobs = None) -> None:
    """Our maps and volumes against another software's, in the patients with both a scan and imported maps."""
    with progress_bar("Comparing") as progress:
        found = tf.compare_maps(study, output, jobs=jobs, progress=progress, **who)
    echo(f"Compared {len(found.study)} patients; {len(found.study.left_out)} are out.")
    for name, table in found.tables.items():
        for row in table.to_dict("records") if name.endswith("map_agreement") else ():
            echo(f"{row['map']} by {row['method']}: median correlation {row['pearson']:.2f}")
        for row in table.to_dict("records") if name.endswith("volume_agreement") else ():
            agreement = "" if isnan(row["icc"]) else f", ICC {row['icc']:.2f}"
            echo(f"{row['region']} by {row['method']}: ours minus the reference's {row['bias_ml']:+.1f} mL{agreement}")
    conclude(found.notes, output / "report.html")


def probability_maps(
    study: OpenStudy,
    output: Output,
    who: Picked,
    maps: Annotated[list[str] | None, Option(help="Only these: a method, or imported. May be repeated.")] = None,
    seed: Annotated[int, Option(help="For the 2:1 split.")] = 0,
    trim: Annotated[str, Option(help="Remove outliers: auto, always (as published) or never.")] = "auto",
) -> None:
    """Probability maps against thresholds, as in Peerlings et al. (2022)."""
    options = given(maps=maps, seed=seed, trim=trim, **who)
    with progress_bar("Comparing") as progress:
        found = tf.compare_probability_maps(study, output, progress=progress, **options)
    echo(f"{found.headline}.")
    for row in found.tables["finding"].to_dict("records"):
        echo(
            f"{row['maps']}: median volume error {row['threshold_error_ml']:+.1f} mL by threshold and "
            f"{row['probability_error_ml']:+.1f} mL by probability, which leads in precision-recall in "
            f"{row['groups_won']} groups"
        )
    conclude(found.notes, output / "report.html")


def classifiers(
    study: OpenStudy,
    output: Output,
    who: Picked,
    folds: Folds = None,
    protocol: Protocol = "nested",
    seed: Annotated[int, Option(help="For folds, sampling and trees.")] = 0,
    repeats: Annotated[int, Option(min=1, max=20, help="Sampling seeds for the balanced forest.")] = 3,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """The 18 settings and the baselines of Winder et al. (2019). A second run resumes."""
    options = given(folds=folds, protocol=protocol, seed=seed, repeats=repeats, jobs=jobs, scheduler=scheduler, **who)
    with progress_bar("Comparing") as progress:
        found = tf.compare_classifiers(study, output, progress=progress, **options)
    echo(f"{found.headline}.")
    for row in found.tables["finding"].to_dict("records"):
        echo(f"{row['finding']}: {row['verdict']}")
    conclude(found.notes, output / "report.html")
