"""Figures from tables of rows, with a panel for each value of some columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..stats.agreement import bland_altman
from .agreement import bland_altman_plot, identity_plot
from .document import Rows
from .figures import as_svg, literal, panels

_GREY = "#9aa3ae"
_SIDEWAYS: dict[str, Any] = {"orientation": "horizontal"} if matplotlib.__version_info__ >= (3, 10) else {"vert": False}


def split(rows: Rows, *keys: str) -> dict[str, list[Any]]:
    """The rows by their values of ``keys``, in the order first met."""
    parts: dict[str, list[Any]] = {}
    for row in rows:
        parts.setdefault(", ".join(str(row[key]) for key in keys), []).append(row)
    return parts


def curves(rows: Rows, by: Sequence[str], line: str, x: str, y: str, *, diagonal: bool = False) -> str:
    """Lines within the unit square."""
    figure, parts = _facets(rows, by)
    for axes, some in parts:
        if diagonal:
            axes.axline((0, 0), slope=1, color=_GREY, linewidth=1)
        lines = split(some, line)
        drawn = [axes.plot(_column(p, x), _column(p, y), marker="." * (len(p) < 20))[0] for p in lines.values()]
        axes.set(xlabel=_label(x), ylabel=_label(y), xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(drawn, map(literal, lines), fontsize=8, frameon=False)
    return as_svg(figure)


def boxes(rows: Rows, by: Sequence[str], box: str, value: str, label: str) -> str:
    """Medians and quartiles, with whiskers to 1.5 times the interquartile range."""
    figure, parts = _facets(rows, by, width_in=4.0, height_in=1.2 + 0.24 * len(split(rows, box)))
    for axes, some in parts:
        groups = split(some, box)
        axes.axvline(0, color=_GREY, linewidth=1)
        axes.boxplot([_column(group, value) for group in groups.values()], widths=0.6, **_SIDEWAYS)
        axes.set_yticks(range(1, len(groups) + 1), map(literal, groups), fontsize=8)
        axes.set(xlabel=label, ylim=(len(groups) + 0.6, 0.4))
    return as_svg(figure)


def bars(rows: Rows, most: int = 12) -> str:
    """Each group's most important features."""
    figure, parts = _facets(rows, ["group"], width_in=4.2)
    for axes, some in parts:
        top = some[:most][::-1]
        axes.barh(range(len(top)), _column(top, "share"), tick_label=[literal(row["feature"]) for row in top])
        axes.tick_params(labelsize=8)
        axes.set(xlabel="Share of the gain")
    return as_svg(figure)


def volumes(rows: Rows, by: Sequence[str]) -> str:
    """A scatter plot above a Bland-Altman plot, for each panel."""
    parts = split(rows, *by)
    figure, axes = panels(len(parts), 2, height_in=3.0)
    for at, (title, some) in enumerate(parts.items()):
        predicted, true = _column(some, "predicted_ml"), _column(some, "true_ml")
        identity_plot(axes[at], true, predicted, "Follow-up infarct (mL)", "Predicted (mL)")
        axes[at].set_title(literal(title), fontsize=10)
        limits = bland_altman(predicted, true)
        bland_altman_plot(axes[at + len(parts)], predicted, true, limits, "Predicted minus true (mL)")
    return as_svg(figure)


def _facets(rows: Rows, by: Sequence[str], **size: float) -> tuple[Figure, Iterator[tuple[Axes, list[Any]]]]:
    parts = split(rows, *by)
    columns = min(len(split(rows, *by[-1:])), 4)
    figure, axes = panels(columns, -(-len(parts) // columns), **size)
    for spare in axes[len(parts) :]:
        spare.set_visible(False)
    for one, title in zip(axes, parts, strict=False):
        one.set_title(literal(title), fontsize=10)
    return figure, zip(axes, parts.values(), strict=False)


def _column(rows: Rows, name: str) -> Any:
    return np.array([row[name] for row in rows], float)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()
