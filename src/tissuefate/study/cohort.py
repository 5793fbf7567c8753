"""A cohort: a table or a public data set, checked as a whole before any work starts."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..io.masks import split_selector
from ..io.tables import Table
from ..io.workbooks import MERGED, NOT_CALCULATED
from .cells import COLUMNS, FILES, read_cell
from .columns import extra_columns, extra_notes, header_problems, read_patient_table
from .datasets import DATA_SETS, read_data_set
from .extras import Extra, typed
from .groups import contradiction, find_groups
from .layout import MAP_NAMES, Entry, folder_name

IDENTITY = "identity"
_LONGEST_FOLDER_NAME = 150
_KEPT = ("centre", "treatment", "recanalised", "tici", "maol")
SOURCES = ("perfusion", *MAP_NAMES, "dwi", "adc")


@dataclass(frozen=True)
class Row:
    """One scan. ``cells`` holds the values that were filled in, with paths as written, relative to ``folder``.

    A repaired cell holds only its file's name, so that the study can move. ``repairs`` has the paths.
    """

    entry: Entry
    cells: dict[str, Any]
    folder: Path
    repairs: dict[str, Path] = field(default_factory=dict)

    def repaired(self, repairs: dict[str, Path]) -> "Row":
        cells = self.cells | {column: path.name for column, path in repairs.items()}
        return replace(self, cells=cells, repairs=self.repairs | repairs)

    def file(self, column: str) -> str | None:
        """The absolute path in a column, with any label selector still on it."""
        return str(self.repairs.get(column, self.folder / self.cells[column])) if column in self.cells else None

    @property
    def files(self) -> dict[str, Path]:
        """The file or folder that each column names."""
        return _files(self.cells, self.folder) | self.repairs


@dataclass(frozen=True)
class Cohort:
    """``notes`` are about the whole cohort, and hold no path."""

    rows: list[Row]
    notes: list[str]


def read_cohort(path: str | Path) -> Cohort:
    """Read a CSV, TSV or xlsx table, a BIDS folder, or a public data set's folder.

    Every problem is listed with its row, in one InputError.
    """
    path = Path(path)
    problems: list[str] = []
    data_set = None
    if not path.is_dir():
        table, columns = read_patient_table(path)
        own = extra_columns(table.header, columns)
        folder, notes = path.absolute().parent, list(extra_notes(own.values(), columns))
        problems += header_problems(table, columns)
        texts = dict(_labelled(table, [own.get(at, column) for at, column in enumerate(columns)], problems))
    elif data_set := read_data_set(path):
        folder, notes = path.absolute(), [f"The cohort was read as {data_set.name}.", *data_set.notes]
        texts = {row["patient"]: row for row in data_set.rows}
    else:
        table_here = min(path.glob("*.csv"), default=None)
        advice = f", such as {table_here}" if table_here else f"; `tissuefate inspect {path} --cohort F.csv` drafts one"
        raise InputError(f"{path}: this folder isn't laid out as any of {', '.join(DATA_SETS)}. Give a table{advice}.")
    filled = {column: {text.get(column, "") for text in texts.values()} for column in ("patient", "group")}
    first_use: dict[str, str] = {}
    rows = []
    for where, text in texts.items():
        cells, unread = _values(text, filled)
        # Nobody can correct a published data set, so there a clinical value that can't be read counts as unknown.
        if data_set and data_set.name != "BIDS":
            notes += [f"{where}: {problem.split('. ')[0]}, and was left empty." for problem in unread]
            unread = []
        found = [*_id_problems(text.get("patient", ""), where, first_use), *unread, *_row_problems(cells, folder)]
        problems += [f"{where}: {problem}" for problem in found]
        rows.append(cells)
    if not texts:
        raise InputError(f"{path}: the table has no patients. Add a row for each scan.")
    problems += _near_duplicates(dict(zip(texts, rows, strict=True)))
    if problems:
        count = f"{len(problems)} problem{'s' * (len(problems) > 1)}"
        raise InputError("\n  ".join([f"{path}: {count}, so nothing was done.", *problems]))
    extras = typed([{name: cell for name, cell in text.items() if name not in COLUMNS} for text in texts.values()])
    return Cohort(list(_with_entries(rows, extras, folder)), notes)


def _labelled(table: Table, columns: list[str | None], problems: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    for number, cells in table.rows:
        text = {
            column: cell if column in FILES else unicodedata.normalize("NFKC", cell)
            for column, cell in zip(columns, cells, strict=False)
            if column
        }
        name = text.get("patient", "")[:40]
        where = f"row {number}" + (f" ({name if name.isprintable() else repr(name)})" if name else "")
        if set(cells[len(columns) :]) - {"", MERGED}:
            problems.append(f"{where}: it has more cells than the header. Put quotes around a cell with a separator.")
        yield where, text


def _values(text: dict[str, str], filled: dict[str, set[str]]) -> tuple[dict[str, Any], list[str]]:
    cells: dict[str, Any] = {"patient": text.get("patient", "")}
    problems = []
    for column, cell in text.items():
        try:
            value = read_cell(column, cell, filled) if column in COLUMNS else None
        except ValueError as advice:
            shown = "" if cell in (MERGED, NOT_CALCULATED) else f" {cell[:40]!r}"
            problems.append(f"{column}{shown} {advice}.")
            continue
        if value is not None:
            cells[column] = IDENTITY if column == "followup_transform" and cell.lower() == IDENTITY else value
    return cells, problems


def _files(cells: dict[str, Any], folder: Path) -> dict[str, Path]:
    return {name: folder / split_selector(cells[name])[0] for name in FILES if cells.get(name, IDENTITY) != IDENTITY}


def _id_problems(name: str, where: str, first_use: dict[str, str]) -> Iterator[str]:
    if not name:
        yield "patient is empty. Give an ID."
    elif not name.isprintable() or len(folder_name(name)) > _LONGEST_FOLDER_NAME:
        yield "the ID is too long, or holds a line break or a hidden character. Give a plain one."
    # Folders that differ only in case are one folder on Windows and macOS.
    elif (first := first_use.setdefault(name.casefold(), where)) != where:
        yield f"the ID repeats that of {first}. Give each scan its own, and link them in the `person` column."


def _row_problems(cells: dict[str, Any], folder: Path) -> Iterator[str]:
    if "exclude" in cells:
        return
    if problem := contradiction(cells):
        yield problem
    if not any(column in cells for column in SOURCES):
        yield f"it names no admission image. Fill in one of {', '.join(SOURCES)}, or give a reason in `exclude`."
    for column, path in _files(cells, folder).items():
        # Unlike Path.exists, this doesn't raise on a name that is too long or can't be reached.
        if not os.path.exists(path):  # noqa: PTH110
            yield f"{column} {cells[column]} doesn't exist. Paths are relative to the table."
    for column in ("followup_series", "followup_transform"):
        if column in cells and "followup" not in cells and not (column == "followup_transform" and "infarct" in cells):
            yield f"{column} is filled in, but followup isn't. Add the image, or empty the cell."
    for column in ("dwi", "adc"):
        if column in cells and cells[column] == cells.get("followup") and "followup_series" not in cells:
            yield f"{column} is also the follow-up, which would show a model its answer. Give the admission image."


def _with_entries(rows: list[dict[str, Any]], extras: list[dict[str, Extra]], folder: Path) -> Iterator[Row]:
    kept = [name for name in _KEPT if any(name in cells for cells in rows)]
    for cells, extra, grouping in zip(rows, extras, find_groups(rows), strict=True):
        entry = Entry(
            id=cells["patient"],
            person=cells.get("person", cells["patient"]),
            group=grouping.group,
            why_no_group=grouping.why_none,
            excluded=cells.get("exclude") or (f"{grouping.why_none}." if grouping.left_out else None),
            clinical={name: cells.get(name) for name in ("age", "sex", "nihss", "onset_minutes")},
            extra={name: cells.get(name) for name in kept} | extra,
        )
        yield Row(entry, cells, folder)


def _near_duplicates(rows: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Labels that differ by what looks like a slip would split one person across folds, or one group in two."""

    def plainly(name: str) -> tuple[str, ...]:
        parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", name.casefold()))
        return tuple(part.lstrip("0") for part in parts) or (name,)

    # A scan with no `person` is a person of its own, under its ID.
    unlinked = {cells["patient"]: where for where, cells in rows.items() if "person" not in cells}
    for column, key in (("person", plainly), ("group", lambda name: "".join(name.casefold().split()))):
        first = {key(name): (name, where) for name, where in unlinked.items() if column == "person"}
        for where, cells in rows.items():
            if (name := cells.get(column)) and not (column == "person" and name in unlinked):
                other, there = first.setdefault(key(name), (name, where))
                if other != name:
                    yield f"{where}: {column} {name!r} is nearly {other!r} of {there}. Make them equal or distinct."
