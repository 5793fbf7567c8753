"""A study as one table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..base.jobs import Counted
from ..experiments import table
from ..experiments.results import open_study
from ..report.table import table_report
from ..study import Study
from ..study.selection import Names
from .experiment import Experiment, reported


def tabulate_study(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    measure: str | Sequence[str] = (),
    atlas: str | Path | None = None,
    rows: str | Sequence[str] = (),
    by: str = "group",
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Give a row for each scan, with the cohort table's own columns and every measurement.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        measure: Conditions whose volumes are added, such as ``"rcbf<20% and tmax>6"``.
        atlas: A label image in MNI space for ``by_region``, in the place of the study's.
        rows: The columns that Table 1 describes. By default, the clinical data and the main volumes.
        by: The column whose values are Table 1's groups.
        progress: Told how many scans are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``table``, ``dictionary``, ``by_region``, ``table_1``, ``flow`` and ``left_out``), and the figure.
    """
    measure, rows = ([given] if isinstance(given, str) else given for given in (measure, rows))
    run = partial(table.run, open_study(study, **picked), measure, Path(atlas) if atlas else None, rows, by, progress)
    return reported(run, table_report, output, "table")
