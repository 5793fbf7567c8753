"""What ``prepare`` adds to a patient's folder: a thumbnail, and a page to check masks, maps and follow-up on."""

import io
from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any

import PIL.Image

from ..anatomy.defacing import near_brain
from ..image import Image, Mask
from ..patient.folder import PatientFolder
from ..patient.patient import Patient
from ..study.layout import CHECKS, IMPORTED, THUMBNAIL
from . import slices
from .overlay import registration_picture
from .pages import render
from .patient import MAPS
from .probability import probability_pictures
from .slices import Scale, data_url, lesion_montage, lesion_slices, panels, strip

COLOURS = {name: slices.COLOURS[name] for name in ("core", "penumbra", "infarct")}
_OVERLAY = "followup/overlay.png"


def write_pages(patient: Patient, head: Image | None, methods: str) -> None:
    """The page of checks, which is also the report if there is no other. A patient with no ``head`` is out."""
    folder = patient.folder
    if patient.entry.excluded:
        page = render("excluded.html", patient_id=patient.id, reason=patient.entry.excluded)
    elif head is None:
        page = _page(patient.stored, patient.id, pictures={}, methods="")
    else:
        masks, infarct = patient.masks(), patient.infarct().mask if patient.has_infarct else None
        regions = {name: one for name, one in zip(COLOURS, (masks.core, masks.penumbra, infarct), strict=True) if one}
        if patient.has("followup/registered"):
            scans = head.resampled_to(patient.grid), patient.image("followup/registered")
            overlay = registration_picture(*scans, patient.mask("brain"), infarct, patient.stored.side_is_known)
            (folder / _OVERLAY).write_bytes(overlay)
        (folder / THUMBNAIL).write_bytes(_thumbnail(patient, head, regions))
        page = _checks_page(patient, head, regions, methods)
    (folder / CHECKS).write_text(page, encoding="utf-8")
    if not (folder / "report.html").exists():
        (folder / "report.html").write_text(page, encoding="utf-8")


def _thumbnail(patient: Patient, head: Image, regions: Mapping[str, Mask]) -> bytes:
    """A JPEG of the slice with the most lesion, or else the most brain."""
    brain = patient.mask("brain").values.sum(axis=(1, 2))
    area = sum((mask.values.sum(axis=(1, 2)) for mask in regions.values()), 1e-6 * brain)
    file = io.BytesIO()
    picture = _regions(patient, head, regions, slices=[int(area.argmax())], width_px=150)
    picture.save(file, "JPEG", quality=85, subsampling=0)
    return file.getvalue()


def _checks_page(patient: Patient, head: Image, regions: Mapping[str, Mask], methods: str) -> str:
    brain, record = patient.mask("brain"), patient.stored
    pictures: dict[str, Any] = {"regions": panels(_regions(patient, head, regions))}
    probabilities, through = {}, lesion_slices(reduce(or_, regions.values(), Mask.empty(brain.grid)), brain)
    if patient.has_imported:
        source = record.sources[IMPORTED]
        for name, image in patient.maps(IMPORTED).images.items():
            scale = Scale.grey_for(image, brain) if name in source["off_scale"] else MAPS[name][2]
            pictures[name] = panels(strip(image, scale, brain, record.side_is_known, slices=through))
        if source.get("probability"):
            chances = {name: patient.image(source["folder"] + name) for name in ("p_core", "p_hypoperfused")}
            probabilities = probability_pictures({"brain": brain, **chances}, record.side_is_known, through)
    if patient.has("followup/registered"):
        with PIL.Image.open(patient.folder / _OVERLAY) as overlay:
            pictures["followup"] = data_url(overlay)
    drawn = [name for name in regions if patient.has(f"drawn/{name}")]
    return _page(record, patient.id, pictures=pictures, probabilities=probabilities, drawn=drawn, methods=methods)


def _page(record: PatientFolder, patient_id: str, **values: Any) -> str:
    return render("prepared.html", r=record, patient_id=patient_id, maps=MAPS, **values)


def _regions(patient: Patient, head: Image, regions: Mapping[str, Mask], **layout: Any) -> PIL.Image.Image:
    brain, head = patient.mask("brain"), head.resampled_to(patient.grid, nearest=True)
    has_scan = patient.has("baseline")
    grey = Scale.grey_for(head, brain, is_ct=has_scan and patient.modality == "ct")
    shown = near_brain(brain) if has_scan else brain.filled()
    return lesion_montage(head, grey, shown, regions, patient.stored.side_is_known, **layout)
