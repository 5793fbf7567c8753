"""What the experiments on a study share: their design, their result and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

from ..base.checks import check_choice
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.rows import Row
from ..outcome.training import Protocol
from ..report.document import Section, write_document
from ..study import Study
from ..study.study import POOLED
from .summaries import write_summary


@dataclass(frozen=True)
class Experiment:
    """Who took part, the tables by their files' names, and the notes, which are failed if a part is missing."""

    study: Study
    tables: dict[str, list[Row]]
    notes: Notes

    @classmethod
    def of(cls, study: Study, tables: dict[str, list[Row]], notes: Notes) -> Self:
        """The patients of a group with no scores count as out."""
        scored, reason = {row["group"] for row in tables["scores"]}, "Their group's model couldn't be fitted."
        return cls(study.without(lambda p: None if (p.group or POOLED) in scored else reason), tables, notes)

    def write_into(
        self, folder: Path, title: str, heading: str, sections: Sequence[Section], settings: Mapping[str, Any]
    ) -> None:
        write_document(folder, title, heading, sections, self.tables, self.notes, self.study)
        write_summary(folder, {"patients": len(self.study)}, settings, self.notes)


def check_design(folds: int | None, protocol: str) -> None:
    if folds is not None and folds < 2:
        raise InputError(f"--folds is {folds}. Give 2 or more, or leave it out to hold out one patient at a time.")
    check_choice("protocol", protocol, get_args(Protocol))


def note_design(folds: int | None, protocol: str, notes: Notes) -> None:
    notes.method(f"Patients were held out {f'in {folds} folds' if folds else 'one at a time'}, within each group.")
    if protocol == "published":
        notes.add("Thresholds were tuned as published, on maps from models that had seen the test patient.", "review")
