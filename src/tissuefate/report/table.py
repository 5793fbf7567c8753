"""The patient flow as a diagram, and Table 1 as it is printed."""

from collections.abc import Mapping
from itertools import accumulate
from textwrap import wrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..experiments.flow import ANALYSED
from ..experiments.results import Results
from ..experiments.table_one import OVERALL
from .document import Document
from .figures import INK, literal, panels
from .pages import is_known, number, p_value
from .tables import PrintedTable, Row, listed

_SHOWN = {"median": ", median [quartiles]", "mean": ", mean (SD)", "count": ", n (%)"}
_LINE_IN, _GAP_IN, _CHARACTERS, _MOST_REASONS = 0.17, 0.16, 41, 8


def table_report(found: Results) -> Document:
    first = found.tables["table_1"]
    groups = first[(first["column"] == "person") & (first["group"] != OVERALL)]
    flow = _flow(found.tables["flow"], dict(zip(groups["group"], groups["n"], strict=True)))
    cautions = first.groupby("caution")["characteristic"].unique() if "caution" in first else {}
    doubts = [f"{', '.join(names)}: {caution}." for caution, names in cautions.items() if caution]
    # Under another name, an atlas's regions are printed as their user wrote them.
    regions = listed(found.tables["region_means"].rename(columns={"region": "of"}), ("kind", "label"), of="Region")
    return Document("table.html", {"flow": flow}, {"table_1": _table_one(first), "doubts": doubts, "regions": regions})


def _table_one(table: pd.DataFrame) -> PrintedTable:
    groups, has_p, lines = list(table["group"].unique()), "p" in table, []
    for _, rows in table.groupby("column", sort=False):
        first, each = rows.iloc[0], rows.drop_duplicates("group")
        rows = rows.assign(size=abs(first.get("mean", 0)))
        heading, p = first["characteristic"] + _SHOWN.get(first.get("shown"), ""), p_value(first.get("p"))
        if first.get("shown") == "count":
            lines.append([heading, *[""] * len(groups), p])
            for category, some in rows.groupby("category", sort=False):
                lines.append([f"\N{EM SPACE}{category}", *map(_cell, some.to_dict("records")), ""])
        else:
            lines.append([heading, *map(_cell, rows.to_dict("records")), p if is_known(first.get("shown")) else ""])
        if is_known(first.get("missing")) and first["missing"]:
            lines.append(["\N{EM SPACE}missing", *(f"{count:.0f}" for count in each["missing"]), ""])
    headings = ["Characteristic", *groups, *["p"] * has_p]
    return PrintedTable(headings, [line[: len(headings)] for line in lines], [True] + [False] * (len(headings) - 1))


def _cell(row: Row) -> str:
    if not is_known(row.get("shown")):
        return str(row["n"])
    if not row["n"]:
        return number(None)
    if row["shown"] == "count":
        return f"{row['count']:.0f} ({row['percent']:.0f})"
    # Three digits for the overall mean, so that a row's cells are alike.
    digits = 1 if row["column"].endswith("_ml") else int(np.clip(2 - np.floor(np.log10(row["size"] or 1)), 0, 6))
    if row["shown"] == "mean":
        return f"{number(row['mean'], digits)} ({number(row['sd'], digits)})"
    return "{} [{}, {}]".format(*(number(row[name], digits) for name in ("median", "q1", "q3")))


def _flow(flow: pd.DataFrame, groups: Mapping[str, int]) -> Figure:
    """A column of stages, with those who fall out in a box beside each arrow. Coordinates are inches from the top."""
    boxes: list[tuple[list[str], list[str]]] = []
    for stage, rows in flow.groupby("stage", sort=False):
        lost = rows[rows["lost"] > 0]
        if len(lost) or stage == ANALYSED or not boxes:
            reasons = [f"{row.lost}: {row.reason}" for row in lost[:_MOST_REASONS].itertuples()]
            reasons += [f"{rest}: other reasons (flow.csv)" for rest in [lost["lost"][_MOST_REASONS:].sum()] if rest]
            aside = [line for text in reasons for line in _wrapped(text, _CHARACTERS)]
            parts = [line for name, n in groups.items() if stage == ANALYSED for line in _wrapped(f"{name}: {n}", 26)]
            boxes.append(
                ([f"{stage}: {rows['scans'].iloc[0]}", *parts], [f"Out: {lost['lost'].sum()}", *aside] if aside else [])
            )
    steps = [(len(lines) * _LINE_IN + _GAP_IN) for stage, aside in boxes for lines in (aside or [""], stage)][1:]
    tops = [0.0, *accumulate(np.add(steps, 0.04))]
    figure, (axes,) = panels(width_in=5.6, height_in=tops[-1] + 0.1)
    figure.set_layout_engine("none")
    axes.set(position=(0, 0, 1, 1), xlim=(0, 5.6), ylim=(tops[-1] + 0.05, -0.05))
    axes.set_axis_off()
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}

    def box(lines: list[str], left: float, width: float, place: int) -> None:
        axes.bar(left, steps[place], width, tops[place], align="edge", fill=False, edgecolor=INK)
        for line, text in enumerate(lines):
            y = tops[place] + _GAP_IN / 2 + (line + 0.5) * _LINE_IN
            axes.text(left + 0.08, y, literal(text), va="center", size=9, weight="normal" if line else "bold")

    for at, (stage, aside) in enumerate(boxes):
        box(stage, 0.05, 2.25, 2 * at)
        if at:
            axes.annotate("", (1.2, tops[2 * at]), (1.2, tops[2 * at - 1] - 0.04), arrowprops=arrow)
        if aside:
            box(aside, 2.4, 3.15, 2 * at - 1)
            middle = tops[2 * at - 1] + steps[2 * at - 1] / 2
            axes.annotate("", (2.4, middle), (1.2, middle), arrowprops=arrow)
    return figure


def _wrapped(text: str, width: int) -> list[str]:
    return wrap(text, width, subsequent_indent="    ", max_lines=6, placeholder=" …")
