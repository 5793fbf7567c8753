"""One patient's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..anatomy.defacing import near_brain
from ..base.arrays import Array
from ..image import Grid, Image, Mask
from ..lesion.rules import Rule
from .pages import render
from .probability import SCALE, label_of, probability_pictures
from .slices import COLOURS, MAPS, Outline, Panels, Scale, lesion_montage, lesion_slices, montage, slice_numbers
from .viewer import Layer, viewer_data

__all__ = ["COLOURS", "layers_of", "patient_pictures", "patient_report"]


def patient_report(
    summary: Mapping[str, Any],
    rule: Rule,
    parts: Mapping[str, Image | Mask],
    curves: Mapping[str, Array],
    *,
    viewer: bool = True,
    patient_id: str | None = None,
    label: str | None = None,
    source: Grid | None = None,
) -> str:
    """The page for whatever the run reached. ``parts`` share an axial grid.

    ``patient_id`` is the one in a cohort's table, for a page that lies in the patient's folder of a study.
    ``label`` is any other name for the page. Slices are numbered as on ``source``, the scan's own grid.
    """
    masks, scan, data = _masks(parts), summary["scan"], None
    numbers = slice_numbers(source, masks["brain"].grid) if source and masks else []
    if viewer and {"cbf", "baseline"} <= set(parts):
        layers, known = layers_of(parts, scan["modality"]), scan["side_is_known"]
        regions: dict[str, Mask] = {name: masks[name] for name in ("penumbra", "core") if name in masks}
        data = viewer_data(layers, regions, masks["brain"], numbers=numbers, side_is_known=known)
    pictures = patient_pictures(parts, scan, numbers)
    probabilities = probability_pictures(parts, scan["side_is_known"], _strip_slices(masks), numbers)
    shown = {"pictures": pictures, "probabilities": probabilities, "curves": curves, "viewer": data, "maps": MAPS}
    return render("patient.html", s=summary, rule=rule, patient_id=patient_id, label=label, **shown)


def layers_of(parts: Mapping[str, Image | Mask], modality: str) -> dict[str, Layer]:
    """The label, unit, scale and image of the scan itself, of each map, and of each probability."""
    images, brain = {name: part for name, part in parts.items() if isinstance(part, Image)}, parts.get("brain")
    if not isinstance(brain, Mask):
        return {}
    grey = Scale.grey_for(images["baseline"], brain, is_ct=modality == "ct") if "baseline" in images else SCALE
    plain = ("CT", "HU", grey) if modality == "ct" else ("MRI", "", grey)
    chances = {name: (label_of(name), "", SCALE) for name in images if name.startswith("p_")}
    return {
        name: (label, unit, scale, images[name])
        for name, (label, unit, scale) in ({"baseline": plain} | MAPS | chances).items()
        if name in images
    }


def patient_pictures(
    parts: Mapping[str, Image | Mask], scan: Mapping[str, Any], numbers: Sequence[str] = ()
) -> dict[str, Panels]:
    """The static figures that the run reached."""
    if not parts:
        return {}
    images, masks = {name: part for name, part in parts.items() if isinstance(part, Image)}, _masks(parts)
    brain, is_ct = masks["brain"], scan["modality"] == "ct" and "baseline" in images
    marks = {"side_is_known": scan["side_is_known"], "numbers": numbers}
    # Imported maps may come with no picture of the anatomy.
    baseline = next(images[name] for name in ("baseline", *MAPS) if name in images)
    head, grey = near_brain(brain) if "baseline" in images else brain, Scale.grey_for(baseline, brain, is_ct=is_ct)
    csf = [Outline(masks["csf"], COLOURS["csf"])] if "csf" in masks else []
    halves = [Outline(half, COLOURS["brain"]) for half in (brain & masks["left"], brain - masks["left"])]
    pictures, through = {"anatomy": montage(baseline, grey, head, (), csf + halves, **marks)}, _strip_slices(masks)
    if "core" in masks:
        unmeasured = {"unmeasured": brain - images.get("cbf", baseline).measured()}
        pictures["regions"] = lesion_montage(baseline, grey, head, masks | unmeasured, **marks)
    pictures |= {name: montage(images[name], MAPS[name][2], brain, through, **marks) for name in MAPS if name in images}
    if sites := {vessel: masks[name] for name, vessel in (("aif", "artery"), ("vof", "vein")) if name in masks}:
        counts, mip = [site.values.sum(axis=(1, 2)) for site in sites.values()], images["mip"]
        slices = sorted({int(number) for count in counts for number in np.argsort(-count)[:2] if count[number]})
        rings = [Outline(site.dilated(3.5, in_plane=True), COLOURS[name]) for name, site in sites.items()]
        scale = Scale(20, 180) if is_ct else Scale.grey_for(mip, brain)
        pictures["sites"] = montage(mip, scale, brain & mip.measured(), slices, rings, 280, **marks)
    return pictures


def _strip_slices(masks: Mapping[str, Mask]) -> list[int]:
    return lesion_slices(masks["core"] | masks["penumbra"], masks["brain"]) if "penumbra" in masks else []


def _masks(parts: Mapping[str, Image | Mask]) -> dict[str, Mask]:
    return {name: part for name, part in parts.items() if isinstance(part, Mask)}
