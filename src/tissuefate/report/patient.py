"""One patient's report."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import PIL.Image

from ..base.arrays import Array
from ..image import Image, Mask
from ..lesion.rules import Rule
from .charts import line_chart
from .pages import render
from .probability import probability_pictures
from .slices import FLOW, TIME, Colour, Outline, Scale, data_url, montage, spread_slices
from .viewer import SHARED_SCRIPT, niivue_script, viewer_data

# NiiVue is in the page, or two folders up as a study keeps it, or there is no viewer.
Viewer = Literal["inlined", "shared"] | None

COLOURS = {
    "core": (255, 64, 160),
    "penumbra": (60, 230, 120),
    "artery": (255, 70, 60),
    "vein": (70, 160, 255),
    "brain": (255, 210, 80),
    "csf": (80, 210, 255),
}
# The same ranges for every patient.
MAPS = {
    "cbf": ("CBF", "mL/100 mL/min", Scale(0, 60, FLOW)),
    "cbv": ("CBV", "mL/100 mL", Scale(0, 6, FLOW)),
    "mtt": ("MTT", "s", Scale(0, 16, TIME)),
    "tmax": ("Tmax", "s", Scale(0, 12, TIME)),
    "adc": ("ADC", "× 10⁻⁶ mm²/s", Scale(200, 1400)),
    "ttp": ("TTP", "s", Scale(10, 46, TIME)),
}


def patient_report(
    summary: Mapping[str, Any],
    rule: Rule,
    parts: Mapping[str, Image | Mask],
    curves: Mapping[str, Array],
    unit: str,
    *,
    viewer: Viewer = "inlined",
) -> str:
    """The page for whatever the run reached. ``parts`` share an axial grid, and ``unit`` is that of the curves."""
    charts = {}
    if curves:
        vessels = {name: curves[name] for name in ("artery", "vein") if name in curves}
        lines = vessels | {"tissue × 10" if vessels else "tissue": curves["tissue"] * (10 if vessels else 1)}
        charts["curves"] = line_chart(curves["time_s"], lines, "Time (s)", f"Enhancement ({unit})", at_least=5)
        moved = np.array(summary["motion_mm"])
        frames = np.arange(1, len(moved) + 1)
        charts["motion"] = line_chart(frames, {"before correction": moved}, "Frame", "Displacement (mm)", at_least=2)
    pictures = {name: data_url(picture) for name, picture in patient_pictures(parts, summary["scan"]).items()}
    data = None
    if viewer and "cbf" in parts:
        masks = {name: part for name, part in parts.items() if isinstance(part, Mask)}
        regions: dict[str, tuple[Mask, Colour]] = {
            name: (masks[name], COLOURS[name]) for name in ("penumbra", "core") if name in masks
        }
        data = viewer_data(layers_of(parts, summary["scan"]["modality"]), regions, masks["brain"])
    return render(
        "patient.html",
        s=summary,
        rule=rule,
        pictures=pictures,
        probabilities=probability_pictures(parts, summary["scan"]["side_is_known"]),
        charts=charts,
        maps=MAPS,
        colours=COLOURS,
        viewer=data,
        niivue=niivue_script() if data and viewer == "inlined" else None,
        shared_script=SHARED_SCRIPT,
    )


def layers_of(parts: Mapping[str, Image | Mask], modality: str) -> dict[str, tuple[str, str, Scale, Image]]:
    """The label, unit, scale and image of the scan itself, of each map, and of each probability."""
    images, brain = {name: part for name, part in parts.items() if isinstance(part, Image)}, parts.get("brain")
    if not isinstance(brain, Mask):
        return {}
    plain = ("CT", "HU", Scale(0, 80)) if modality == "ct" else ("MRI", "", Scale.grey_for(images["baseline"], brain))
    chances = {name: (f"P({name[2:]})", "", Scale(0, 1, TIME)) for name in images if name.startswith("p_")}
    return {
        name: (label, unit, scale, images[name])
        for name, (label, unit, scale) in ({"baseline": plain} | MAPS | chances).items()
        if name in images
    }


def patient_pictures(parts: Mapping[str, Image | Mask], scan: Mapping[str, Any]) -> dict[str, PIL.Image.Image]:
    """The static figures that the run reached."""
    if not parts:
        return {}
    images = {name: part for name, part in parts.items() if isinstance(part, Image)}
    masks = {name: part for name, part in parts.items() if isinstance(part, Mask)}
    brain, baseline = masks["brain"], images["baseline"]
    # The skull is shown, but nothing as far out as the face.
    head = brain.filled().dilated(7.0, in_plane=True)
    is_ct = scan["modality"] == "ct"
    grey = layers_of(parts, scan["modality"])["baseline"][2]
    draw = partial(montage, side_is_known=scan["side_is_known"])
    few = spread_slices(brain, 8)

    def outlines(*names: str, tint: float = 0.0) -> list[Outline]:
        return [Outline(masks[name], COLOURS[name], tint) for name in names if name in masks]

    halves = [Outline(half, COLOURS["brain"]) for half in (brain & masks["left"], brain - masks["left"])]
    pictures = {"anatomy": draw(baseline, grey, head, few, outlines=[*outlines("csf"), *halves])}
    if "core" in masks:
        many = spread_slices(brain, 18)
        columns = 6 if len(many) % 6 == 0 or len(many) > 16 else 4
        regions = outlines("penumbra", "core", tint=0.25)
        pictures["regions"] = draw(
            baseline, grey, head, many, outlines=regions, columns=columns, panel_px=1320 // columns
        )
    pictures |= {
        name: draw(images[name], scale, brain, few, panel_px=170)
        for name, (*_, scale) in MAPS.items()
        if name in images
    }
    sites = {name: masks[name] for name in ("artery", "vein") if name in masks and masks[name].count}
    if sites:
        counts = [site.values.sum(axis=(1, 2)) for site in sites.values()]
        slices = sorted({int(number) for count in counts for number in np.argsort(-count)[:2] if count[number]})
        rings = [Outline(site.dilated(3.5, in_plane=True), COLOURS[name]) for name, site in sites.items()]
        mip = images["mip"]
        scale = Scale(20, 180) if is_ct else Scale.grey_for(mip, brain)
        pictures["sites"] = draw(mip, scale, brain & mip.measured(), slices, outlines=rings, panel_px=280)
    return pictures
