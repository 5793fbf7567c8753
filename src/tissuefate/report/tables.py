"""A pandas table as a reader can take it in."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .pages import is_known, number, p_value

Row = Mapping[str, Any]

_NAMES = {
    "n": "n",
    "p": "p",
    "t": "t",
    "df": "df",
    "df_error": "Error df",
    "at": "Within",
    "rho": "Spearman's rho",
    "p_bonferroni": "Corrected p",
    "partial_eta_squared": "Partial η²",
    "mauchly_w": "Mauchly's W",
    "mauchly_p": "Mauchly's p",
    "epsilon": "ε",
    "mcc": "Matthews correlation",
    "rttp": "rTTP",
    "specificity_hypoperfused": "Specificity in hypoperfused tissue",
    "volume_difference_ml": "Absolute volume error (mL)",
    "false_positive_ml": "False-positive volume (mL)",
    "growth_ml_per_hour": "Growth (mL an hour)",
    "brier": "Brier score",
    "brier_of_prevalence": "Brier score of the share alone",
    "chi_squared": "χ²",
    "precision_recall_holds": "Precision-recall holds",
    "isles_volume_difference_ml": "ISLES absolute volume difference of the mask (mL)",
}
_CAPITALISED = (
    "ADC",
    "AUC",
    "CBF",
    "CBV",
    "Dice",
    "F1",
    "ICC",
    "ISLES",
    "MTT",
    "NIHSS",
    "rCBF",
    "rCBV",
    "rMTT",
    "SD",
    "Tmax",
    "TTP",
)
_WORDS = {word.lower(): word for word in _CAPITALISED} | {"ml": "(mL)", "mm": "(mm)", "percent": "(%)"}
# These columns hold our own names, not a user's text.
_NAMING = ("metric", "parameter", "map", "region", "term")
_SHARES = ("coverage", "rate", "infarct_outliers", "other_outliers")
_RANGES = (("_low", "_high"), ("_q1", "_q3"))


@dataclass(frozen=True)
class PrintedTable:
    """``is_text`` says which columns are words. The others are aligned as numbers."""

    headings: list[str]
    cells: list[list[str]]
    is_text: list[bool]

    def __len__(self) -> int:
        return len(self.cells)


def listed(table: pd.DataFrame, without: Collection[str] = (), **headings: str) -> PrintedTable:
    """A line for each row. An interval or the quartiles, named after their column, are shown in its cell."""
    rows, ends = table.to_dict("records"), {name + end for name in table for pair in _RANGES for end in pair}
    names = [name for name in table if name not in {*without, *ends}]
    return PrintedTable(
        [headings.get(name) or words(name) for name in names],
        [[bracketed(row, name) for name in names] for row in rows],
        [any(isinstance(row[name], str | bool) for row in rows) for name in names],
    )


def crossed(table: pd.DataFrame, down: list[str], across: str, cell: Callable[[Row], str]) -> PrintedTable:
    """A line for each value of the columns ``down``, and a column for each value of ``across``."""
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for row in table.to_dict("records"):
        lines.setdefault(tuple(shown(row[name], name) for name in down), {})[row[across]] = cell(row)
    columns = table[across].unique()
    cells = [[*start, *(filled.get(name, number(None)) for name in columns)] for start, filled in lines.items()]
    headings = [*map(words, down), *(shown(name, across) for name in columns)]
    return PrintedTable(headings, cells, [True] * len(down) + [False] * len(columns))


def words(name: str) -> str:
    """A column's name as a heading."""
    text = " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return _NAMES.get(name) or text[:1].upper() + text[1:]


def shown(value: Any, name: str) -> str:
    """A value, to the precision that suits the column of that name."""
    if isinstance(value, str):
        return words(value) if name in _NAMING else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not is_known(value):
        return number(None)
    if name in _SHARES:
        return f"{100 * value:.0f} %"
    if not isinstance(value, float):
        return f"{value:,}"
    if "p" in name.split("_"):
        return p_value(value)
    if name.startswith("brier"):
        return number(value, 4)
    if name.startswith("c_"):
        return f"{value:#.4g}".replace("-", "−")
    return number(value, 1 if name.endswith(("_ml", "_mm", "_percent", "_median", "_per_hour")) else 3)


def bracketed(row: Row, name: str) -> str:
    """A value with its interval or quartiles, where the row has them."""
    text = shown(row.get(name), name)
    for low, high in _RANGES:
        if is_known(row.get(name + low)):
            return f"{text} [{shown(row[name + low], name)}, {shown(row[name + high], name)}]"
    return text
