"""Our maps against a reference: the page, and its figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..base.arrays import Array
from ..stats.agreement import Limits
from ..study import Study
from ..study.layout import IMPORTED
from .figures import as_svg, panels, svg_url
from .pages import render
from .patient import MAPS

Rows = Sequence[Mapping[str, Any]]

_GREY = "#55606e"


def agreement_report(study: Study, tables: Mapping[str, Rows]) -> tuple[str, dict[str, str]]:
    """The page, and each figure as SVG by its name."""
    figures = {"correlations": _correlations(tables["maps"])}
    for summary in tables["volume_agreement"]:
        rows = [row for row in tables["volumes"] if row["region"] == summary["region"]]
        ours, theirs = np.array([(row["our_ml"], row["reference_ml"]) for row in rows]).T
        figure, (left, right) = panels(2, width_in=4.6)
        identity_plot(left, theirs, ours, "Reference (mL)", "Ours (mL)")
        limits = Limits(summary["bias_ml"], summary["low_ml"], summary["high_ml"])
        bland_altman_plot(right, ours, theirs, limits, "Ours minus reference (mL)")
        figure.suptitle(f"{summary['region'].capitalize()} volume")
        figures[summary["region"]] = as_svg(figure)
    software = sorted({patient.map_settings(IMPORTED)["software"] or "the imported maps" for patient in study})
    page = render(
        "agreement.html",
        study=study,
        tables=tables,
        software=" and ".join(software),
        maps=MAPS,
        figures={name: svg_url(svg) for name, svg in figures.items()},
        furthest=sorted(tables["volumes"], key=lambda row: -abs(row["our_ml"] - row["reference_ml"]))[:8],
    )
    return page, figures


def identity_plot(axes: Axes, x: Array, y: Array, x_label: str, y_label: str) -> None:
    """Volumes against each other, on equal axes with the line of agreement."""
    top = max(x.max(), y.max(), 1.0)
    axes.axline((0, 0), slope=1, color=_GREY, linewidth=1)
    axes.plot(x, y, "o", alpha=0.7)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.04 * top, 1.06 * top), ylim=(-0.04 * top, 1.06 * top))


def bland_altman_plot(axes: Axes, first: Array, second: Array, limits: Limits, y_label: str) -> None:
    """``first`` minus ``second`` against their mean, in mL, with the bias and the limits of agreement."""
    axes.axhline(0, color="#d8dde4", linewidth=1)
    axes.plot((first + second) / 2, first - second, "o", alpha=0.7)
    for value, style in ((limits.bias, "-"), (limits.low, "--"), (limits.high, "--")):
        if np.isfinite(value):
            axes.axhline(value, color=_GREY, linestyle=style, linewidth=1)
            axes.text(1.01, value, f"{value:+.1f}", transform=axes.get_yaxis_transform(), va="center", color=_GREY)
    axes.set(xlabel="Mean of the two (mL)", ylabel=y_label)


def _correlations(rows: Rows) -> str:
    figure, (axes,) = panels(width_in=6.5, height_in=2.8)
    names = [name for name in MAPS if any(row["map"] == name for row in rows)]
    for place, name in enumerate(names):
        values = [row["spearman"] for row in rows if row["map"] == name]
        axes.plot(place + np.random.default_rng(0).uniform(-0.15, 0.15, len(values)), values, "o", alpha=0.6)
    axes.set_xticks(range(len(names)), [MAPS[name][0] for name in names])
    axes.set(ylabel="Spearman's correlation", xlim=(-0.5, len(names) - 0.5), ylim=(min(axes.get_ylim()[0], 0), 1.03))
    return as_svg(figure)
