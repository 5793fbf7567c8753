"""Figures from pandas tables, with a panel for each value of some columns. Panels share their ranges."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .figures import COLOURS, INK, literal, panels
from .pages import number
from .tables import words

_GREY, _PALE = "#55606e", "#b8c0ca"
_SIDEWAYS: dict[str, Any] = {"orientation": "horizontal"} if matplotlib.__version_info__ >= (3, 10) else {"vert": False}
_LEAST_FOR_A_BOX = 5
# A colour always means one map, so groups differ by marker and dashes.
_COLOUR_OF = dict(zip(("CBF", "Tmax", "CBV", "MTT", "rTTP", "Probability"), COLOURS, strict=True)) | {"ADC": COLOURS[4]}
_MARKERS, _DASHES = "os^vDPX", ("-", "--", ":", "-.")


def curves(rows: pd.DataFrame, by: list[str], line: str, x: str, y: str, *, diagonal: bool = False) -> Figure:
    """Lines within the unit square. A line looks the same in every panel."""
    figure, parts = _facets(rows, by)
    styles: dict[str, dict[str, Any]] = {
        name: {"color": _COLOUR_OF[name]}
        if name in _COLOUR_OF and line == "score"
        else {"color": _COLOUR_OF[name.removeprefix("r")], "linestyle": "--"}
        if line == "score"
        else {"color": INK, "marker": marker, "linestyle": dashes, "markersize": 4, "linewidth": 1, "fillstyle": "none"}
        for name, marker, dashes in zip(rows[line].unique(), cycle(_MARKERS), cycle(_DASHES))
    }
    keys = {}
    for axes, some in parts:
        if diagonal:
            axes.axline((0, 0), slope=1, color=_PALE, linewidth=1)
        for name, points in some.groupby(line, sort=False):
            (keys[name],) = axes.plot(points[x], points[y], **styles[name])
        axes.set(xlabel=words(x), ylabel=words(y), xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(
        keys.values(), map(literal, keys), loc="outside upper center", ncols=2 + 2 * len(figure.axes[:3]), frameon=False
    )
    return figure


def boxes(rows: pd.DataFrame, by: list[str], box: str, value: str, label: str) -> Figure:
    """A point for each row and, where there are enough, their median and quartiles."""
    figure, parts = _facets(rows, by, width_in=4.0, height_in=1.2 + 0.24 * rows[box].nunique())
    for axes, some in parts:
        groups = dict(list(some.groupby(box, sort=False)[value]))
        axes.axvline(0, color=_PALE, linewidth=1)
        for place, values in enumerate(group.dropna() for group in groups.values()):
            if len(values) >= _LEAST_FOR_A_BOX:
                axes.boxplot(
                    values, positions=[place], widths=0.7, showfliers=False, medianprops={"color": INK}, **_SIDEWAYS
                )
            axes.plot(values, place + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1], ".", alpha=0.7)
        axes.set_yticks(range(len(groups)), map(literal, groups), fontsize=9)
        axes.set(xlabel=label, ylim=(len(groups) - 0.4, -0.6))
    _share(figure.axes, "x")
    return figure


def bars(rows: pd.DataFrame, most: int = 12) -> Figure:
    """Each group's most important features."""
    figure, parts = _facets(rows, ["group"], width_in=4.2)
    for axes, some in parts:
        top = some[:most][::-1]
        axes.barh(range(len(top)), top["share"], color=INK, tick_label=top["feature"].map(literal))
        axes.tick_params(labelsize=9)
        axes.set(xlabel="Share of the gain")
    _share(figure.axes, "x")
    return figure


def volumes(
    rows: pd.DataFrame, limits: pd.DataFrame, by: list[str], ours: tuple[str, str], theirs: tuple[str, str]
) -> Figure:
    """A scatter plot and a Bland-Altman plot for each panel. ``ours`` and ``theirs`` are a column and its label.

    ``limits`` has each panel's ``bias_ml``, ``low_ml`` and ``high_ml``.
    """
    parts, lines = _split(rows, by), _split(limits, by)
    figure, axes = panels([title for title in parts for _ in range(2)], 2, width_in=4.0, height_in=3.0)
    scatters, differences = axes[::2], axes[1::2]
    top = max(1.0, *rows[ours[0]], *rows[theirs[0]])
    low = min(0.0, *rows[ours[0]]) - 0.04 * top
    for (title, some), scatter, difference in zip(parts.items(), scatters, differences, strict=True):
        first, second = some[ours[0]], some[theirs[0]]
        scatter.axline((0, 0), slope=1, color=_GREY, linewidth=1)
        scatter.plot(second, first, "o", alpha=0.7)
        scatter.set(xlabel=f"{theirs[1]} (mL)", ylabel=f"{ours[1]} (mL)", xlim=(low, 1.06 * top))
        scatter.set_ylim(scatter.get_xlim())
        _bland_altman(difference, first, second, lines[title].iloc[0])
        difference.set(xlabel="Mean of the two (mL)", ylabel=f"{ours[1]} minus {theirs[1].lower()} (mL)")
    _share(differences, "x")
    _share(differences, "y")
    return figure


def _bland_altman(axes: Axes, first: pd.Series, second: pd.Series, limits: pd.Series) -> None:
    axes.axhline(0, color=_PALE, linewidth=1)
    axes.plot((first + second) / 2, first - second, "o", alpha=0.7)
    for value, style in ((limits.bias_ml, "-"), (limits.low_ml, "--"), (limits.high_ml, "--")):
        if np.isfinite(value):
            axes.axhline(value, color=_GREY, linestyle=style, linewidth=1)
            axes.text(1.01, value, number(value), transform=axes.get_yaxis_transform(), va="center", color=_GREY)


def _facets(rows: pd.DataFrame, by: list[str], **size: float) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    parts = _split(rows, by)
    figure, axes = panels(
        parts, min(rows[by[-1]].nunique(), 3), **size | ({"width_in": 4.7} if len(parts) == 1 else {})
    )
    return figure, zip(axes, parts.values(), strict=True)


def _share(axes: Sequence[Axes], axis: str) -> None:
    ends = [end for one in axes for end in getattr(one, f"get_{axis}lim")()]
    for one in axes:
        one.set(**{f"{axis}lim": (min(ends), max(ends))})


def _split(rows: pd.DataFrame, by: list[str]) -> dict[str, pd.DataFrame]:
    return {", ".join(key): some for key, some in rows.groupby(by, sort=False)}
