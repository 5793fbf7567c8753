"""Matplotlib figures for a page and for a paper. Importing this module imports Matplotlib."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from .slices import Colour, Scale, data_url

# Okabe and Ito's colours, which stay apart without colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")
# Marks are drawn in this unless their colour means something.
INK = "#39424e"
# Shrunk from this width to a journal's 180 mm, text of 9 pt still has 6.8.
WIDEST_IN = 9.4
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "tissuefate", "pdf.fonttype": 42}


def panels(
    titles: Collection[str] = ("",), columns: int = 1, *, width_in: float = 3.8, height_in: float = 3.3
) -> tuple[Figure, list[Axes]]:
    """A figure with axes for each title, row by row, each at most of the size given. It needs no display or closing."""
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(min(width_in * columns, WIDEST_IN), height_in * rows), layout="constrained")
    for place, title in enumerate(titles, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_prop_cycle(color=[INK])
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(literal(title), fontsize=10)
    return figure, figure.axes


def show_picture(axes: Axes, picture: PIL.Image.Image) -> None:
    axes.imshow(picture, interpolation="none")
    axes.set_axis_off()


def colour_bar_of(scale: Scale) -> ScalarMappable:
    colours = LinearSegmentedColormap.from_list("", np.divide(scale.colours, 255))
    return ScalarMappable(Normalize(scale.low, scale.high), colours)


def as_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def literal(text: str) -> str:
    """A user's text as a label, where Matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, stem: Path) -> str:
    """Write SVG with editable text, PDF with embedded fonts, and PNG of 300 dpi, none of them with a date.

    Returns the SVG for the ``src`` of an image, which keeps each figure's styles and IDs apart from the page's.
    """
    stem.parent.mkdir(exist_ok=True)
    with rc_context(_STYLE):
        figure.savefig(svg := Path(f"{stem}.svg"), metadata={"Date": None, "Creator": None})
        # Laying it out takes most of the time, and once is enough.
        figure.set_layout_engine("none")
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    figure.savefig(f"{stem}.png", dpi=300, pil_kwargs={"compress_level": 1})
    return data_url(svg.read_bytes(), "svg+xml")
