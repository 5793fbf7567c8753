"""The figures and table layouts of the search for each map's best threshold."""

from collections.abc import Iterator

import pandas as pd

from ..base.spelling import named
from ..experiments.results import Results
from ..lesion.conditions import LABELS
from ..study.layout import folder_name
from . import plots
from .document import Document
from .pages import is_known, number
from .tables import PrintedTable, Row, bracketed, words

_USES = {"core": "if these patients were reperfused early", "hypoperfused": "if these patients were never reperfused"}
_PAIRED = {"dice": 3, "volume_error_ml": 1, "absolute_error_ml": 1}


def thresholds_report(found: Results) -> Document:
    tables, optimal = found.tables, found.tables["optimal"]
    roc = tables["roc"].assign(score=tables["roc"]["map"].map(LABELS))
    figures = {"roc": plots.curves(roc, ["group", "tissue"], "score", "false_positive_rate", "sensitivity")}
    for (group, region), rows in (
        tables["scores"].groupby(["group", "region"], sort=False) if "scores" in tables else ()
    ):
        limits, ours = tables["limits"][tables["limits"]["region"] == region], ("predicted_ml", words(region))
        figure = plots.volumes(rows, limits, ["group", "threshold"], ours, ("true_ml", "Infarct"))
        figures[f"volumes_{folder_name(group)}_{region}"] = figure
    in_all, by_tissue = (_optimal(optimal[(optimal["tissue"] == "all") == is_all]) for is_all in (True, False))
    return Document("thresholds.html", figures, {"in_all": in_all, "by_tissue": by_tissue, "advice": _advice(found)})


def terminal_lines(found: Results) -> Iterator[str]:
    optimal = found.tables["optimal"]
    for group, rows in optimal[optimal["tissue"] == "all"].groupby("group", sort=False):
        yield f"Group {group}, {rows['n'].iloc[0]} scans. In parentheses: the conventional threshold's."
        for row in rows.to_dict("records"):
            dice, error = (_beside(row, name) for name in ("dice", "volume_error_ml"))
            yield f"  {_in_words(row)}: AUC {number(row['auc'], 3)}, held-out Dice {dice}, error {error} mL"
    yield from (advice.replace("`", "") for advice in _advice(found))


def _advice(found: Results) -> list[str]:
    return [
        f'Group {group}, {_USES[region]}: `{named[region + "_if"].strip("`")} "{condition}"`'
        for group, region, condition in found.tables["options"].to_numpy()
    ]


def _beside(row: Row, name: str) -> str:
    usual = row[f"conventional_{name}"]
    return number(row[name], _PAIRED[name]) + f" ({number(usual, _PAIRED[name])})" * is_known(usual)


def _in_words(row: Row) -> str:
    """A row of optimal.csv as "Tmax > 7.2 [6.5, 8] s"."""
    if not is_known(row["threshold"]):
        return f"{LABELS[row['map']]}: none"
    interval = f" [{row['low']:g}, {row['high']:g}]" * is_known(row["low"])
    return f"{LABELS[row['map']]} {row['sign']} {row['threshold']:g}{interval} {row['unit']}"


def _optimal(table: pd.DataFrame) -> PrintedTable:
    cells = [
        [row["group"], row["tissue"], _in_words(row), bracketed(row, "auc")]
        + [f"{row['conventional_threshold']:g}" if is_known(row["conventional_threshold"]) else number(None)]
        + [_beside(row, name) for name in _PAIRED]
        for row in table.to_dict("records")
    ]
    headings = ["Group", "Tissue", "Threshold", "AUC", "Conventional", "Dice", "Error (mL)", "Absolute error (mL)"]
    return PrintedTable(headings, cells, [True] * 3 + [False] * 5)
