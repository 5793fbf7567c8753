"""The report of an analysis, whose every table is also a CSV file and every figure an SVG, PDF and PNG."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .figures import save_figure
from .pages import render
from .tables import listed


@dataclass(frozen=True)
class Document:
    """The text is in a template that extends document.html. ``figures`` are by file name, and ``values`` are whatever
    else the template names, such as a table that needs a layout of its own."""

    template: str
    figures: Mapping[str, Figure] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)

    def write(self, folder: Path, results: Mapping[str, Any]) -> None:
        """``results`` holds the ``headline``, ``tables``, ``notes`` and ``study``. With no study, nobody is listed."""
        urls = {name: save_figure(figure, folder / name) for name, figure in self.figures.items()}
        page = render(self.template, **{**results, **self.values}, urls=urls, listed=listed)
        (folder / "report.html").write_text(page, encoding="utf-8")
