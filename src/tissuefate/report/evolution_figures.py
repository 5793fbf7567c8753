"""The figures of the bi-temporal analysis."""

from collections.abc import Mapping

import numpy as np
import PIL.Image
from matplotlib.figure import Figure

from ..evolution.analysis import Findings
from ..evolution.regions import REGIONS
from .figures import as_hex, panels, show_picture
from .slices import Colour

# Cool colours survive and warm ones die.
_PALETTE: list[Colour] = [(0, 158, 115), (240, 228, 66), (86, 180, 233), (230, 130, 0), (0, 90, 178), (200, 30, 90)]
COLOURS = dict(zip(REGIONS, _PALETTE, strict=True))
_MARKERS = {"healthy": "o", "normal": "^", "penumbra": "s", "core": "X"}
_WITH_UNIT = ("Mean", "Std", "Min", "Max")


def construction(pictures: Mapping[str, PIL.Image.Image]) -> Figure:
    """The paper's Figure 2."""
    figure, axes = panels(pictures, len(pictures), width_in=2.35, height_in=3.0)
    for one, picture in zip(axes, pictures.values(), strict=True):
        show_picture(one, picture)
    return figure


def flows(findings: Findings) -> Figure:
    """Where the cohort's tissue went."""
    figure, (axes,) = panels(width_in=10.8, height_in=2.3)
    for row, name in enumerate(_MARKERS):
        volumes = {f: sum(p.flows_ml[name, f] for p in findings.patients) for f in ("infarcted", "survived")}
        total, left = sum(volumes.values()), 0.0
        for fate, volume in volumes.items():
            axes.barh(row, share := 100 * volume / (total or 1), left=left, color=_colour(f"{name}_{fate}"))
            left += share
        axes.text(101, row, f"{volumes['infarcted']:,.0f} of {total:,.0f} mL infarcted", va="center")
    axes.set(xlim=(0, 100), xlabel="Share of the class (%): infarcted, then survived")
    axes.set_yticks(range(len(_MARKERS)), list(_MARKERS))
    return figure


def boxes(findings: Findings, unit: str) -> Figure:
    """The paper's Figure 5."""
    plain = [tested for tested in findings.tested if not tested.family.is_embedding]
    shown = [(tested.family.name, *feature) for tested in plain for feature in enumerate(tested.features)]
    figure, axes = panels([f"{family}: {feature}" for family, _, feature in shown], 4, width_in=2.35, height_in=2.1)
    for one, (family, column, feature) in zip(axes, shown, strict=True):
        for place, (region, table) in enumerate(findings.overviews[family].distributions.items()):
            values = table[:, column][~np.isnan(table[:, column])]
            style = {"boxprops": {"facecolor": _colour(region)}, "medianprops": {"color": "black"}}
            one.boxplot(values, positions=[place + 1], widths=0.7, patch_artist=True, flierprops={"ms": 3}, **style)  # type: ignore[arg-type]
        one.set_ylabel(unit * (feature in _WITH_UNIT))
    return _with_key(figure)


def tsne(findings: Findings) -> Figure:
    """The paper's Figure 6."""
    titles = [family + ": too few points" * (not len(found.tsne)) for family, found in findings.overviews.items()]
    figure, axes = panels(titles, 2, width_in=5.5, height_in=4.0)
    for one, found in zip(axes, findings.overviews.values(), strict=True):
        for region in REGIONS if len(found.tsne) else ():
            x, y = found.tsne[[point[2] == region for point in found.points]].T
            one.scatter(x, y, 22, _colour(region), marker=_MARKERS[region.split("_")[0]], edgecolors="k", lw=0.2)
        one.set(xticks=[], yticks=[])
    return _with_key(figure)


def _with_key(figure: Figure) -> Figure:
    keys = [figure.axes[0].scatter([], [], 50, _colour(name), marker=_MARKERS[name.split("_")[0]]) for name in REGIONS]
    labels = [f"{n} {name.replace('_', ' ')}" for n, name in enumerate(REGIONS, start=1)]
    figure.legend(keys, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=9, handletextpad=0)
    return figure


def _colour(region: str) -> str:
    return as_hex(COLOURS.get(region, (190, 195, 200)))
