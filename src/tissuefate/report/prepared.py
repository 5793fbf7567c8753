"""What ``prepare`` adds to a patient's folder: a thumbnail, and a page to check masks, maps and follow-up on."""

from functools import reduce
from operator import or_
from typing import Any

import PIL.Image

from ..anatomy.defacing import near_brain
from ..image import Image, Mask
from ..patient.patient import Patient
from ..study.layout import CHECKS, IMPORTED, THUMBNAIL
from .overlay import registration_picture
from .pages import render
from .probability import probability_pictures
from .slices import MAPS, Scale, as_jpeg, data_url, lesion_montage, lesion_outlines, lesion_slices, montage

_OVERLAY, _THUMBNAIL_PX = "followup/overlay.png", 150


def write_pages(patient: Patient, head: Image | None, methods: str) -> None:
    """The page of checks, which is also the report if there is no other. A patient with no ``head`` is out."""
    if patient.entry.excluded:
        page = render("excluded.html", patient_id=patient.id, reason=patient.entry.excluded)
    else:
        shown = {"pictures": {}, "methods": ""} if head is None else _draw(patient, head) | {"methods": methods}
        page = render("prepared.html", r=patient.stored, patient_id=patient.id, maps=MAPS, **shown)
    (patient.folder / CHECKS).write_text(page, encoding="utf-8")
    if not (patient.folder / "report.html").exists():
        (patient.folder / "report.html").write_text(page, encoding="utf-8")


def _draw(patient: Patient, admission: Image) -> dict[str, Any]:
    """Write the thumbnail and the follow-up's picture, and give what the page shows."""
    masks, infarct = patient.masks(), patient.infarct().mask if patient.has_infarct else None
    given = {"core": masks.core, "penumbra": masks.penumbra, "infarct": infarct}
    regions = {name: mask for name, mask in given.items() if mask}
    brain, known, has_scan = patient.mask("brain"), patient.stored.side_is_known, patient.has("baseline")
    head, shown = admission.resampled_to(patient.grid, nearest=True), near_brain(brain) if has_scan else brain.filled()
    grey = Scale.grey_for(head, brain, is_ct=has_scan and patient.modality == "ct")
    # The slice with the most lesion, or else the most brain.
    area = sum((mask.values.sum(axis=(1, 2)) for mask in regions.values()), 1e-6 * brain.values.sum(axis=(1, 2)))
    thumbnail = montage(head, grey, shown, [int(area.argmax())], lesion_outlines(regions), _THUMBNAIL_PX, known)
    (patient.folder / THUMBNAIL).write_bytes(as_jpeg(thumbnail.sheet()))
    pictures: dict[str, Any] = {"regions": lesion_montage(head, grey, shown, regions, side_is_known=known)}
    probabilities, through = {}, lesion_slices(reduce(or_, regions.values(), Mask.empty(brain.grid)), brain)
    if patient.has_imported:
        source = patient.stored.sources[IMPORTED]
        for name, image in patient.maps(IMPORTED).images.items():
            scale = Scale.grey_for(image, brain) if name in source["off_scale"] else MAPS[name][2]
            pictures[name] = montage(image, scale, brain, through, side_is_known=known)
        if source.get("probability"):
            chances = {name: patient.image(source["folder"] + name) for name in ("p_core", "p_hypoperfused")}
            probabilities = probability_pictures({"brain": brain, **chances}, known, through)
    if patient.has("followup/registered"):
        scans = admission.resampled_to(patient.grid), patient.image("followup/registered")
        (patient.folder / _OVERLAY).write_bytes(registration_picture(*scans, brain, infarct, known))
        with PIL.Image.open(patient.folder / _OVERLAY) as overlay:
            pictures["followup"] = data_url(as_jpeg(overlay))
    drawn = [name for name in regions if patient.has(f"drawn/{name}")]
    return {"pictures": pictures, "probabilities": probabilities, "drawn": drawn}
