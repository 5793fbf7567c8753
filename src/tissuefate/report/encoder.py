"""A training's report. It travels with the encoder, so it names no patient."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..image import Grid, Image, Mask
from ..networks.spec import Spec
from .figures import panels, save_figure
from .pages import render
from .slices import Panels, Scale, lesion_outlines, montage

_EXAMPLES = 6


def write_encoder_report(folder: Path, spec: Spec, shown: Sequence[tuple[Array, Array, Array]]) -> None:
    """``shown`` holds validation slices: a picture, and the true and found (penumbra, core)."""
    figure, (loss, dice) = panels(("", ""), 2, width_in=5.4)
    steps = [point.step for point in spec.history]
    loss.plot(steps, [point.loss for point in spec.history], marker="o")
    loss.set(xlabel="Step", ylabel="Training loss", ylim=(0, None))
    for name, style in (("hypoperfused", "o-"), ("core", "s--")):
        scores = np.array([getattr(point, f"dice_{name}") for point in spec.history], float)
        dice.plot(steps, scores, style, label=name, clip_on=False)
    dice.set(xlabel="Step", ylabel="Validation Dice", ylim=(0, 1))
    dice.legend(frameon=False)
    ranked = sorted((one for one in shown if np.isfinite(one[0]).any()), key=lambda one: -one[1].sum())
    places = np.unique(np.linspace(0, len(ranked) - 1, min(len(ranked), _EXAMPLES)).round().astype(int))
    rows = _rows(spec, [ranked[place] for place in places]) if ranked else []
    curves = save_figure(figure, folder / "training")
    page = render("encoder.html", spec=spec, curves=curves, rows=rows)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _rows(spec: Spec, examples: Sequence[tuple[Array, Array, Array]]) -> list[Panels]:
    """The examples on one grey scale, first with the true masks and then with the found ones."""
    pictures, true, found = zip(*examples, strict=True)
    values = _stacked(pictures, np.nan)
    grid = Grid.upright((len(values), values.shape[1], values.shape[2]), (1.0, *spec.pixel_mm))
    image, (low, high), rows = Image(values, grid), np.nanpercentile(values, [1, 99]), []
    for masks in (_stacked(true, False), _stacked(found, False)):
        outlines = lesion_outlines({"penumbra": Mask(masks[:, 0], grid), "core": Mask(masks[:, 1], grid)})
        rows.append(montage(image, Scale(low, high + 1e-6), image.measured(), range(len(values)), outlines, 220))
    return rows


def _stacked(slices: Sequence[Array], fill: float) -> Array:
    """Each in the middle of the largest one's rows and columns."""
    gaps = np.max([one.shape for one in slices], axis=0) - [one.shape for one in slices]
    pads = np.stack([gaps // 2, gaps - gaps // 2], axis=-1)
    return np.array([np.pad(one, pad, constant_values=fill) for one, pad in zip(slices, pads, strict=True)])
