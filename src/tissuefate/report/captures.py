"""Pages of a patient's report as plain pictures, for archives that show nothing else."""

import textwrap
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import PIL.Image

from .pages import ml
from .slices import COLOURS, MAPS, Panels, Scale, caption, stacked

_WIDTH_PX, _MARGIN_PX = 1360, 20
_BANNER = "RESEARCH ONLY - NOT FOR CLINICAL USE - tissuefate"
_text = partial(caption, size_px=24, width_px=_WIDTH_PX)


def capture_pages(summary: Mapping[str, Any], pictures: Mapping[str, Panels]) -> list[PIL.Image.Image]:
    """A summary page, then the regions and the maps where the run reached them."""
    pages = [[_text(line) for line in _summary_lines(summary)]]
    if regions := pictures.get("regions"):
        keys = [_text(name.capitalize(), colour=COLOURS[name]) for name in ("core", "penumbra")]
        pages.append([*keys, regions.sheet(regions.columns)])
    if maps := [name for name in MAPS if name in pictures]:
        pages.append([part for name in maps for part in (_colour_bar(*MAPS[name]), pictures[name].sheet())])
    return [stacked([_text(_BANNER, colour=(255, 210, 80)), *parts], _MARGIN_PX) for parts in pages]


def _summary_lines(summary: Mapping[str, Any]) -> list[str]:
    lines = [f"Quality: {summary['quality']}", *summary["reasons"], ""]
    if summary["quality"] != "failed":
        doubt = "" if summary["scan"]["side_is_known"] else " (the file doesn't establish left and right)"
        lines += [f"Affected side: {summary['side_as_shown'] or 'none'}{doubt}"]
        lines += [f"{name.capitalize()}: {ml(summary[f'{name}_ml'])}" for name in ("core", "penumbra", "hypoperfused")]
        for name in ("core", "hypoperfused"):
            if ends := summary[f"{name}_range_ml"]:
                lines += [f"90 % range of the {name} volume: {ends[0]:.0f} to {ml(ends[1])}"]
        lines += ["", *(f"Tmax > {s} s: {ml(volume)}" for s, volume in summary["tmax_over_s_ml"].items()), ""]
        lines += [f"{trial} imaging profile: {answer}" for trial, answer in summary["trial_profiles"].items()]
    lines += ["", f"Method {summary['settings']['method']}, rule {summary['settings']['rule']}"]
    lines += [
        f"{n.capitalize()} if {text}" for n in ("core", "hypoperfused") if (text := summary["settings"].get(f"{n}_if"))
    ]
    return [piece for line in lines for piece in textwrap.wrap(line, 100) or [""]]


def _colour_bar(label: str, unit: str, scale: Scale) -> PIL.Image.Image:
    # The built-in font has no superscripts.
    unit = unit.replace("× 10⁻⁶ mm²/s", "x 1e-6 mm2/s")
    strip = _text(f"{label}: {scale.low} to {scale.high} {unit} (grey: not measured)")
    bar = scale.paint(np.tile(np.linspace(scale.low, scale.high, 300), (20, 1)))
    strip.paste(PIL.Image.fromarray(bar), (_WIDTH_PX - 300, 8))
    return strip
