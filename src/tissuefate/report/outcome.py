"""The figures and table layouts of the reports on models of outcome, the two papers' experiments among them."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ..experiments.peerlings_tables import LOGISTIC, THRESHOLD
from ..experiments.results import Results, Tables
from ..patient.forecast import Forecast
from ..study import Patient
from ..study.layout import folder_name
from . import plots
from .document import Document
from .example import example_figure
from .pages import number, render
from .probability import probability_pictures
from .tables import PrintedTable, Row, bracketed, crossed, listed, shown, words

_VOLUMES = (("predicted_ml", "Predicted"), ("true_ml", "True"))
_PANELS = ["maps", "group"]
_EFFECT = ("effect", "f", "df", "df_error", "p", "partial_eta_squared", "corrected", "epsilon", "mauchly_p")


def model_report(tables: Tables) -> Document:
    figures = {"importance": plots.bars(tables["importance"])} if "importance" in tables else {}
    terms = _coefficients(tables["coefficients"]) if "coefficients" in tables else None
    return Document("model.html", figures, {"terms": terms})


def write_prediction_page(folder: Path, forecast: Forecast, patient: Patient) -> None:
    pictures = probability_pictures(forecast.parts, patient.stored.side_is_known)
    page = render("prediction.html", s={"outcome": forecast.summary}, probabilities=pictures, patient_id=patient.id)
    (folder / "report.html").write_text(page, encoding="utf-8")


def evaluation_report(found: Results) -> Document:
    tables = found.tables
    figures = {
        "volumes": plots.volumes(tables["scores"], tables["limits"], ["recipe"], *_VOLUMES),
        "calibration": _calibration(tables, "recipe"),
    }
    differences = listed(pd.DataFrame(map(_difference, tables["differences"].to_dict("records"))), n="People")
    return Document(
        "evaluation.html", figures, {"differences": differences, "metrics": metrics_table(tables["metrics"])}
    )


def peerlings_report(found: Results) -> Document:
    tables, scores, errors = found.tables, found.tables["scores"], found.tables["volume_errors"]
    figures = {f"example_{folder_name(group)}": example_figure(one) for group, one in found.illustrations.items()}
    for maps, rows in scores[scores["recipe"].isin([THRESHOLD, LOGISTIC])].groupby("maps", sort=False):
        figures[f"volumes_{maps}"] = plots.volumes(rows, tables["limits"], ["maps", "recipe"], *_VOLUMES)
    figures |= {
        "precision_recall": plots.curves(tables["precision_recall"], _PANELS, "score", "recall", "precision"),
        "volume_errors": plots.boxes(scores, _PANELS, "recipe", "volume_error_ml", "Predicted minus true (mL)"),
        "calibration": _calibration(tables, "maps"),
        "roc": plots.curves(tables["roc"], _PANELS, "score", "false_positive_rate", "sensitivity", diagonal=True),
    }
    # The pooled rows come last.
    is_pooled = errors["group"] == errors.groupby("maps")["group"].transform("last")
    printed = {
        "paired_tests": _paired_tests(tables["paired_tests"]),
        "terms": _coefficients(tables["coefficients"]),
        "areas": crossed(tables["average_precision"], _PANELS, "score", lambda row: bracketed(row, "area")),
        "by_group": listed(errors[~is_pooled]),
        "pooled": listed(errors[is_pooled], ("group",)),
    }
    return Document("peerlings.html", figures, printed)


def winder_report(found: Results) -> Document:
    tables, factors = found.tables, ["classifier", "sampling"]
    figures = {
        "figure_2": example_figure(found.illustrations["figure_2"]),
        "baselines": plots.boxes(tables["scores"].dropna(subset="parameter"), ["group"], "recipe", "dice", "Dice"),
    }
    printed = {
        "classifiers": _dice(tables["classifiers"].sort_values(["group", *factors]), factors),
        "baselines": _dice(tables["baselines"], ["parameter"]),
        "metrics": metrics_table(tables["metrics"].assign(recipe="Mean (standard deviation)")),
    }
    return Document("winder.html", figures, {**printed, "effect": _EFFECT})


def metrics_table(rows: pd.DataFrame) -> PrintedTable:
    """A metric has no value for some masks, as a distance has none for an empty one, so a smaller n is given."""
    most = int(rows["n"].max())

    def cell(row: Row) -> str:
        fewer = f", n = {row['n']}" * (row["n"] < most)
        return f"{shown(row['mean'], row['metric'])} ({shown(row['sd'], row['metric'])}){fewer}"

    return crossed(rows, ["metric"], "recipe", cell)


def _calibration(tables: Tables, by: str) -> Figure:
    return plots.curves(tables["calibration"], [by], "group", "predicted", "observed", diagonal=True)


def _difference(row: Row) -> Row:
    value, low, high = (shown(row[name], row["metric"]) for name in ("difference", "low", "high"))
    named = {name: row[name] for name in ("metric", "first", "second", "n")}
    return named | {"difference": f"{value} [{low}, {high}]", "p": row["p"], "p_bonferroni": row["p_bonferroni"]}


def _coefficients(table: pd.DataFrame) -> PrintedTable:
    """One model can have twenty terms, so they run down the page. An experiment has many models and few terms."""
    models = [name for name in _PANELS if name in table]
    terms = table.rename(columns=lambda name: name.removeprefix("c_")).melt(models, var_name="term")
    down, across = (models, "term") if "maps" in table else (["term"], "group")
    return crossed(terms, down, across, lambda row: shown(row["value"], "c_"))


def _paired_tests(tests: pd.DataFrame) -> PrintedTable:
    """The two kinds of error side by side."""
    sides = []
    for kind, some in tests[tests["recipe"] == THRESHOLD].groupby("error", sort=False):
        name = f"{kind}_error_ml"
        names = {"difference": name, "low": f"{name}_low", "high": f"{name}_high", "p": f"{kind}_p"}
        sides.append(some.set_index([*_PANELS, "n"])[list(names)].rename(columns=names))
    return listed(pd.concat(sides, axis=1).reset_index(), n="People", signed_p="p, signed", absolute_p="p, absolute")


def _dice(rows: pd.DataFrame, factors: list[str]) -> PrintedTable:
    rows, down = rows.assign(normalisation=rows["normalisation"].map(words)), ["group", "n", *factors]
    return crossed(rows, down, "normalisation", lambda row: f"{number(row['dice'], 3)} ({number(row['sd'], 3)})")
