"""A report as a list of sections, whose every table is also a CSV file and every figure an SVG file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.notes import Notes
from ..io.tables import write_table
from ..study import Study
from .figures import svg_url
from .pages import render

Rows = Sequence[Mapping[str, Any]]

_HEADINGS = {"auc": "AUC", "sd": "SD", "n": "n", "p": "p", "t": "t", "f": "F", "df": "df", "at": "Within"}
_HEADINGS |= {"partial_eta_squared": "Partial η²", "mauchly_w": "Mauchly's W", "mauchly_p": "Its p", "epsilon": "ε"}
_WORDS = {"ml": "(mL)", "cbf": "CBF", "cbv": "CBV", "mtt": "MTT", "tmax": "Tmax", "adc": "ADC", "percent": "(%)"}


@dataclass(frozen=True)
class Section:
    """``figures`` are SVG by file name, and ``pictures`` are data URLs by caption. Folded rows start hidden."""

    title: str
    text: str = ""
    rows: Rows = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    pictures: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False

    @property
    def columns(self) -> list[str]:
        """An interval, named ``x_low`` and ``x_high``, is shown in the cell of ``x``."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        ends = {f"{name}_{end}" for name in names for end in ("low", "high")}
        return [name for name in names if name not in ends]


def write_document(
    folder: Path,
    title: str,
    heading: str,
    sections: Sequence[Section],
    tables: Mapping[str, Rows],
    notes: Notes,
    study: Study | None,
) -> None:
    """Without a ``study``, the page lists no patient."""
    for name, rows in tables.items():
        if rows:
            write_table(folder / f"{name}.csv", rows)
    for section in sections:
        for name, svg in section.figures.items():
            (folder / f"{name}.svg").write_text(svg, encoding="utf-8")
    values = {"title": title, "heading": heading, "sections": sections, "notes": notes, "study": study}
    page = render("document.html" if study else "model.html", **values, cell=_cell, head=_heading, url=svg_url)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _heading(name: str) -> str:
    text = _HEADINGS.get(name) or " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return text if name in _HEADINGS or name.startswith("p_") else text[0].upper() + text[1:]


def _cell(row: Mapping[str, Any], name: str) -> str:
    text, low, high = (_shown(row.get(name + end), name) for end in ("", "_low", "_high"))
    return text if low == "–" else f"{text} [{low}, {high}]"


def _shown(value: Any, name: str) -> str:
    if value is None or value != value:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if "p" in name.split("_") and value < 0.001:
        return "< 0.001"
    decimals = 1 if name.endswith("_ml") or abs(value) >= 100 else 3
    return f"{round(value, decimals) + 0:.{decimals}f}".replace("-", "−")
