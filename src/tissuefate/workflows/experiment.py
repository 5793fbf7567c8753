"""An experiment's results, joined to their report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from matplotlib.figure import Figure

from ..base.output import check_output, output_folder
from ..base.summaries import write_summary
from ..experiments.results import Results, Tables
from ..io.files.meanings import Meaning
from ..io.images import write_image
from ..io.tables import write_table
from ..report.document import Document

_Report = Callable[[Results], Document]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Experiment(Results):
    """``Results`` with their ``figures`` and ``save``."""

    _kind: str
    _report: _Report

    @property
    def figures(self) -> dict[str, Figure]:
        """Each Matplotlib figure by its name, to show or to change before ``save``."""
        return dict(self._document.figures)

    def save(self, output: str | Path) -> None:
        """Write the report, tables and figures into a new folder, or over an earlier result of this kind.

        Args:
            output: That folder.
        """
        with output_folder(Path(output), self._kind) as folder:
            write_results(self, folder, finding=self.headline)
            self._document.write(folder, vars(self))

    @cached_property
    def _document(self) -> Document:
        return self._report(self)


def reported(run: Callable[[], Results], report: _Report, output: str | Path | None, kind: str) -> Experiment:
    """Run an experiment, and save it in any ``output``, which is checked before the work starts."""
    if output is not None:
        check_output(Path(output), kind)
    found = Experiment(**vars(run()), _kind=kind, _report=report)
    if output is not None:
        found.save(output)
    return found


def write_results(found: Results, folder: Path, **fields: object) -> None:
    """The tables, the masks, and summary.json with any further ``fields``."""
    write_tables(folder, found.tables)
    for name, mask in found.masks.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(mask(), folder / f"{name}.nii.gz", Meaning("Predicted infarct"))
    write_summary(folder, {"patients": len(found.study), **fields}, found.settings, found.notes)


def write_tables(folder: Path, tables: Tables) -> None:
    for name, table in tables.items():
        if len(table):
            write_table(folder / f"{name}.csv", table.to_dict("records"))
