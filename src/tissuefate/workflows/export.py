"""A study as BIDS derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.jobs import Counted
from ..base.output import output_folder
from ..experiments.results import open_study
from ..study import Study
from ..study.derivatives.dataset import write_dataset
from ..study.selection import Names


@dataclass(frozen=True)
class Exported:
    study: Study
    notes: list[str]


def export_study(
    study: str | Path | Study,
    output: str | Path,
    *,
    mni: bool = False,
    columns: str | Sequence[str] = (),
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Exported:
    """Write a study's maps, masks and participants.tsv as a BIDS derivatives data set.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: A new folder, or an earlier export to replace.
        mni: Whether to add each image in MNI space, and each group's lesion-frequency maps.
        columns: Your own columns to add to participants.tsv. They may identify people, so none is added unasked.
        progress: Told how many patients are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The ``study`` with the patients who were written, and the ``notes`` of the data set's README.
    """
    study, asked = open_study(study, **picked).or_refuse(), [columns] if isinstance(columns, str) else columns
    with output_folder(Path(output), "export") as folder:
        return Exported(study, write_dataset(study, folder, mni=mni, columns=asked, progress=progress))
