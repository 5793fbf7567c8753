"""What ``prepare`` adds to a patient's folder: a thumbnail, and a page to check masks, maps and follow-up on."""

import io
from collections.abc import Mapping

import PIL.Image

from ..base.arrays import Array
from ..image import Image, Mask
from ..study.layout import IMPORTED, Record
from ..study.patient import StudyPatient
from . import patient as one_scan
from .pages import render
from .slices import TIME, Outline, Scale, data_url, montage, spread_slices

COLOURS = {name: one_scan.COLOURS[name] for name in ("core", "penumbra")} | {"infarct": (255, 225, 60)}
_OVERLAY = "followup/overlay.png"
_CHANCES = {f"p_{name}": (f"P({name})", "", Scale(0, 1, TIME)) for name in ("core", "hypoperfused")}
_MAPS = one_scan.MAPS | _CHANCES


def thumbnail(patient: StudyPatient, head: Image, regions: Mapping[str, Mask]) -> bytes:
    """A JPEG of the slice with the most lesion."""
    area = sum((mask.values.sum(axis=(1, 2)) for mask in regions.values()), 1e-6 * _brain_area(patient))
    file = io.BytesIO()
    _regions(patient, head, regions, [int(area.argmax())], 150).save(file, "JPEG", quality=85, subsampling=0)
    return file.getvalue()


def checks_page(patient: StudyPatient, head: Image, regions: Mapping[str, Mask], methods: str) -> str:
    brain, record = patient.mask("brain"), patient.record
    pictures = {"regions": data_url(_regions(patient, head, regions, spread_slices(brain, 12), 220))}
    if patient.has_imported:
        source, images = record.sources[IMPORTED], dict(patient.maps(IMPORTED).images)
        if source.get("probability"):
            images |= {name: patient.image(source["folder"] + name) for name in _CHANCES}
        for name, image in images.items():
            in_doubt = name in source["off_scale"]
            scale, slices = (
                Scale.grey_for(image, brain) if in_doubt else _MAPS[name][2],
                spread_slices(brain, 8),
            )
            pictures[name] = data_url(
                montage(image, scale, brain, slices, panel_px=170, side_is_known=record.side_is_known)
            )
    if _OVERLAY in record.files:
        with PIL.Image.open(patient.folder / _OVERLAY) as overlay:
            pictures["followup"] = data_url(overlay)
    drawn = [name for name in regions if patient.has(f"drawn/{name}")]
    return render(
        "prepared.html", r=record, pictures=pictures, drawn=drawn, methods=methods, maps=_MAPS, colours=COLOURS
    )


def failure_page(record: Record) -> str:
    return render("prepared.html", r=record, pictures={}, drawn=[], methods="", maps={}, colours=COLOURS)


def _brain_area(patient: StudyPatient) -> Array:
    return patient.mask("brain").values.sum(axis=(1, 2))


def _regions(
    patient: StudyPatient, head: Image, regions: Mapping[str, Mask], slices: list[int], panel_px: int
) -> PIL.Image.Image:
    brain, head = patient.mask("brain"), head.resampled_to(patient.grid, nearest=True)
    grey = Scale(0, 80) if patient.modality == "ct" and patient.has("baseline") else Scale.grey_for(head, brain)
    order = [name for name in ("penumbra", "core", "infarct") if name in regions]
    outlines = [Outline(regions[name], COLOURS[name], 0.0 if name == "infarct" else 0.25) for name in order]
    # The skull is shown, but nothing as far out as the face.
    shown = brain.filled().dilated(7.0 * patient.has("baseline"), in_plane=True)
    known, columns = patient.record.side_is_known, 4 if len(slices) in (7, 8) else 6
    return montage(
        head, grey, shown, slices, outlines=outlines, columns=columns, panel_px=panel_px, side_is_known=known
    )
