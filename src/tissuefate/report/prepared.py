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
from .slices import (
    MAPS,
    Scale,
    as_jpeg,
    data_url,
    lesion_montage,
    lesion_outlines,
    lesion_slices,
    montage,
    slice_numbers,
)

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


def _draw(patient: Patient, head: Image) -> dict[str, Any]:
    """Write the thumbnail and the follow-up's picture, and give what the page shows."""
    # As in the patient's report, pictures are of the working grid, which is far smaller than a thin scan's own.
    infarct = patient.infarct().mask if patient.has_infarct else None
    given = {name: mask for name, mask in vars(patient.masks()).items() if name in ("core", "penumbra")}
    regions = {name: mask.resampled_to(head.grid) for name, mask in (given | {"infarct": infarct}).items() if mask}
    brain, known, has_scan = (
        patient.mask("brain").resampled_to(head.grid),
        patient.stored.side_is_known,
        patient.has("baseline"),
    )
    shown = near_brain(brain) if has_scan else brain.filled()
    marks: dict[str, Any] = {"side_is_known": known, "numbers": slice_numbers(patient.grid, head.grid)}
    grey = Scale.grey_for(head, brain, is_ct=has_scan and patient.modality == "ct")
    # The slice with the most lesion, or else the most brain.
    area = sum((mask.values.sum(axis=(1, 2)) for mask in regions.values()), 1e-6 * brain.values.sum(axis=(1, 2)))
    thumbnail = montage(head, grey, shown, [int(area.argmax())], lesion_outlines(regions), _THUMBNAIL_PX, **marks)
    (patient.folder / THUMBNAIL).write_bytes(as_jpeg(thumbnail.sheet()))
    pictures: dict[str, Any] = {"regions": lesion_montage(head, grey, shown, regions, **marks)}
    probabilities, through = {}, lesion_slices(reduce(or_, regions.values(), Mask.empty(brain.grid)), brain)
    if patient.has_imported:
        source = patient.stored.sources[IMPORTED]
        for name, saved in patient.maps(IMPORTED).images.items():
            image = saved.onto(brain)
            scale = Scale.grey_for(image, brain) if name in source["off_scale"] else MAPS[name][2]
            pictures[name] = montage(image, scale, brain, through, **marks)
        if source.get("probability"):
            chances = {
                name: patient.image(source["folder"] + name).onto(brain) for name in ("p_core", "p_hypoperfused")
            }
            probabilities = probability_pictures({"brain": brain, **chances}, known, through, marks["numbers"])
    if patient.has("followup/registered"):
        scans = head.resampled_to(patient.grid), patient.image("followup/registered")
        (patient.folder / _OVERLAY).write_bytes(registration_picture(*scans, patient.mask("brain"), infarct, known))
        with PIL.Image.open(patient.folder / _OVERLAY) as overlay:
            pictures["followup"] = data_url(as_jpeg(overlay))
    drawn = [name for name in regions if patient.has(f"drawn/{name}")]
    return {"pictures": pictures, "probabilities": probabilities, "drawn": drawn}
