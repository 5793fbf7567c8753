"""The comparisons on a study: of thresholds, of maps, and the experiments of Peerlings and of Winder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..base.jobs import Counted
from ..experiments import agreement, peerlings, thresholds, winder
from ..experiments.results import open_study
from ..outcome.training import Protocol
from ..report.agreement import agreement_report
from ..report.outcome import peerlings_report, winder_report
from ..report.thresholds import thresholds_report
from ..study import Study
from ..study.selection import Names
from .experiment import Experiment, reported


def compare_thresholds(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    within: str | None = None,
    criterion: str = "dice",
    seed: int = 0,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Find the best threshold of each map for each group, in all tissue and in grey and white matter.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        within: A condition, such as ``"tmax>6"``. Only the tissue that passes it is searched.
        criterion: What the best threshold is best by: "dice", "youden" or "volume".
        seed: For the resampling behind the intervals.
        progress: Told how many scans are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``optimal``, ``options``, ``applied``, ``scores``, ``limits`` and ``roc``), figures and notes.
    """
    run = partial(thresholds.run, open_study(study, **picked), within, criterion, seed, progress)
    return reported(run, thresholds_report, output, "compare thresholds")


def compare_maps(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    jobs: int | None = None,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Compare our maps and volumes with imported ones, in each patient with both, over the tissue that both measured.

    The reference's regions are our thresholds on its maps, not the volumes that its software would print.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        jobs: Patients at once. By default, one for each core.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables ``maps``, ``volumes`` and ``profiles``, with rows for each patient, and ``map_agreement``,
        ``volume_agreement`` and ``profile_agreement``. Differences are ours minus the reference's. Those of the
        conventional reading start with ``conventional_``, unless it is the study's own.
    """
    run = partial(agreement.run, open_study(study, **picked), jobs, progress)
    return reported(run, agreement_report, output, "compare maps")


def compare_probability_maps(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    maps: Sequence[str] = (),
    seed: int = 0,
    trim: str = "auto",
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Fit thresholds and logistic models on two thirds of each group, and score both on the rest.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        maps: Methods, or "imported". By default the paper's three and the imported maps, if everyone has them.
        seed: For the 2:1 split.
        trim: Whether to remove outliers: "auto", "always" (as published) or "never".
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``finding``, ``thresholds``, ``coefficients``, ``scores`` and more), figures and notes.
    """
    run = partial(peerlings.run, open_study(study, **picked), maps, seed, trim, progress)
    return reported(run, peerlings_report, output, "compare probability-maps")


def compare_classifiers(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    folds: int | None = None,
    protocol: Protocol = "nested",
    seed: int = 0,
    repeats: int = 3,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Cross-validate the 18 settings and the single-map baselines, and test their differences. A second run resumes.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        folds: Folds in each group. By default, one person is held out at a time.
        protocol: "nested", or "published" to tune thresholds as the paper did, which leaks.
        seed: For folds, sampling and trees.
        repeats: The number of sampling seeds for the paper's best setting.
        jobs: Processes at once; by default one for each core.
        scheduler: The address of a Dask scheduler to run on.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``finding``, ``ranking``, ``scores`` and more), figures and notes.
    """
    studies = open_study(study, **picked), open_study(study, **picked | {"group": ()})
    design = partial(winder.run, *studies, folds=folds, protocol=protocol, seed=seed, repeats=repeats)
    run = partial(design, jobs=jobs, scheduler=scheduler, progress=progress)
    return reported(run, winder_report, output, "compare classifiers")
