"""A training's report. It travels with the encoder, so it names no patient."""

from collections.abc import Sequence

import numpy as np

from ..base.arrays import Array
from ..image import Grid, Image, Mask
from ..networks.spec import Spec
from .figures import as_svg, panels, svg_url
from .pages import render
from .prepared import COLOURS
from .slices import Outline, Scale, data_url, montage

_EXAMPLES = 6


def encoder_report(spec: Spec, shown: Sequence[tuple[Array, Array, Array]]) -> str:
    """``shown`` holds validation slices: a picture, and the true and found (penumbra, core)."""
    figure, (loss, dice) = panels(2, width_in=5.4)
    steps = [point.step for point in spec.history]
    loss.plot(steps, [point.loss for point in spec.history], marker="o")
    loss.set(xlabel="Step", ylabel="Training loss", ylim=(0, None))
    for name in ("hypoperfused", "core"):
        dice.plot(steps, np.array([getattr(point, f"dice_{name}") for point in spec.history], float), "o-", label=name)
    dice.set(xlabel="Step", ylabel="Validation Dice", ylim=(0, 1))
    dice.legend(frameon=False)
    ranked = sorted((one for one in shown if np.isfinite(one[0]).any()), key=lambda one: -one[1].sum())
    examples = [_pair(spec, *one) for one in ranked[:: max(len(ranked) // _EXAMPLES, 1)][:_EXAMPLES]]
    return render("encoder.html", spec=spec, curves=svg_url(as_svg(figure)), examples=examples, colours=COLOURS)


def _pair(spec: Spec, picture: Array, true: Array, found: Array) -> list[str]:
    grid = Grid.upright((1, picture.shape[0], picture.shape[1]), (1.0, *spec.pixel_mm))
    image, (low, high) = Image(picture[None], grid), np.nanpercentile(picture, [1, 99.5])
    outlines = [
        [
            Outline(Mask(mask[None], grid), COLOURS[name], 0.25)
            for name, mask in zip(("penumbra", "core"), masks, strict=True)
        ]
        for masks in (true, found)
    ]
    return [
        data_url(montage(image, Scale(low, high + 1e-6), image.measured(), [0], outlines=one, panel_px=180))
        for one in outlines
    ]
