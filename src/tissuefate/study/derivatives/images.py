"""Each patient's images under their BIDS names, with their sidecars."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...anatomy.midline import HEMISPHERES, hemisphere_labels
from ...anatomy.templates import mni_image
from ...image import Grid, Image, Mask, Transform
from ...io.bids import write_json, write_tsv
from ...io.files.colours import colour_of
from ...io.files.meanings import Meaning, meaning_of
from ...io.files.sidecar import beside
from ...io.files.write import Space
from ...io.images import write_image, write_labels
from ...patient.patient import Patient

MNI = "MNI152NLin2009aSym"
# An affine fit is no better than this.
_MNI_MM = 2
_LESIONS = ("core", "penumbra", "hypoperfused", "infarct")


@cache
def mni_grid() -> Grid:
    """Every other voxel of the template, stored as the template is."""
    template = mni_image("t1").grid
    affine = np.diag([_MNI_MM, _MNI_MM, _MNI_MM, 1.0])[:, [2, 1, 0, 3]]
    affine[:3, 3] = template.to_world(np.array([[0, 0, 0], np.array(template.shape) - 1])).min(axis=0)
    return Grid(template.binned((_MNI_MM,) * 3).shape, affine)


def to_mni(patient: Patient) -> Transform:
    return Transform(np.array((patient.stored.atlas or {})["from_mni"]), "mni", "scan").inverse()


@dataclass(frozen=True, eq=False)
class Derivative:
    """``name`` is the end of the file's name, such as ``label-core_mask``. Only a label image has ``labels``."""

    datatype: str
    name: str
    image: Image | Mask
    meaning: Meaning
    fields: dict[str, Any] = field(default_factory=dict)
    labels: dict[int, str] | None = None

    def on(self, grid: Grid, through: Transform | None = None) -> Self:
        """By nearest neighbour, so that a map's values still agree with the masks that were made from it."""
        image = self.image
        if isinstance(image, Mask):
            return replace(self, image=image.resampled_to(grid, through))
        return replace(self, image=image.resampled_to(grid, through, nearest=True))

    def write(self, folder: Path, start: str, shared: dict[str, Any], space: Space = "scanner") -> None:
        (folder / self.datatype).mkdir(parents=True, exist_ok=True)
        path, image = folder / self.datatype / f"{start}_{self.name}.nii.gz", self.image
        fields: dict[str, Any] = {"Description": self.meaning.label}
        if self.labels:
            write_labels(image.values, image.grid, path, self.labels, None, self.meaning, space)
            rows = [(label, name, f"#{bytes(colour_of(label)).hex()}") for label, name in self.labels.items()]
            write_tsv(beside(path, ".tsv"), (dict(zip(("index", "name", "color"), row, strict=True)) for row in rows))
        else:
            write_image(image, path, self.meaning, space)
            if isinstance(image, Image):
                fields |= {"Units": self.meaning.unit or "1", "SkullStripped": True}
        write_json(beside(path, ".json"), fields | self.fields | shared)


def derivatives_of(patient: Patient) -> Iterator[Derivative]:
    """The maps and masks that analyses use, on the patient's axial grid.

    No variant is written beside them, since a longer name would inherit the shorter one's sidecar.
    """
    yield from _maps(patient)
    if patient.has_adc:
        yield Derivative("dwi", "ADC", patient.adc(), _meaning("adc"))
    if patient.has("baseline"):
        meaning = _meaning("baseline")._replace(unit="HU" if patient.modality == "ct" else "arbitrary")
        yield Derivative("perf", "baseline", patient.image("baseline"), meaning, {"SkullStripped": False})
    anatomy = patient.anatomy()
    yield _mask("brain", anatomy.brain, {"Type": "Brain"})
    yield _mask("csf", anatomy.csf)
    yield _mask("vessels", anatomy.vessels)
    yield from _lesions(patient)
    for name in ("core", "hypoperfused"):
        if patient.has(f"p_{name}"):
            image, fields = patient.image(f"p_{name}"), {"Model": patient.summary["probability"]["source"]}
            yield Derivative("anat", f"label-{name}_probseg", image, _meaning(f"p_{name}"), fields)
    atlas, halves = patient.atlas(), Image(hemisphere_labels(anatomy.brain, anatomy.left), patient.grid)
    yield Derivative("anat", "label-WM_probseg", atlas.white_matter, _meaning("white_matter"))
    yield Derivative("anat", "desc-regions_dseg", atlas.regions, _meaning("regions"), labels=atlas.names)
    yield Derivative("anat", "desc-hemispheres_dseg", halves, _meaning("hemispheres"), labels=HEMISPHERES)


def _maps(patient: Patient) -> Iterator[Derivative]:
    if not patient.stored.chosen:
        return
    maps = patient.maps()
    made = {"Settings": maps.settings} | _methods(patient)
    for name, image in maps.images.items():
        meaning, fields = _meaning(name), dict(made)
        if name in maps.off_scale:
            meaning = Meaning(meaning.label, "arbitrary")
            fields["Description"] = f"{meaning.label}. {maps.off_scale[name]}"
        yield Derivative("perf", name, image, meaning, fields)


def _lesions(patient: Patient) -> Iterator[Derivative]:
    used = patient.masks()
    rule = dict(zip(("method", "rule"), patient.reading, strict=True)) | {
        "maps": patient.stored.chosen,
        "core_from": "diffusion" if patient.has_adc else "perfusion",
    }
    made = {"Origin": "computed", "Settings": rule} | _methods(patient)
    for name in ("core", "penumbra", "hypoperfused", "healthy"):
        is_drawn = bool(set(used.drawn) & ({"core", "penumbra"} if name == "hypoperfused" else {name}))
        if mask := getattr(used, name):
            yield _mask(name, mask, {"Origin": "given"} if is_drawn else made)
    if patient.has_infarct:
        infarct, aligned_by = patient.infarct(), (patient.stored.followup or {})["aligned_by"]
        text = f"The infarct as given, placed by {aligned_by}. Outside the mask `seen`, the tissue's fate is unknown."
        yield _mask("infarct", infarct.mask, {"Description": text, "Origin": "given"})
        yield _mask("seen", infarct.seen)


def _mask(name: str, mask: Mask, fields: dict[str, Any] | None = None) -> Derivative:
    kind = {"Type": "Lesion" if name in _LESIONS else "ROI"}
    return Derivative("anat", f"label-{name}_mask", mask, _meaning(name), kind | (fields or {}))


def _methods(patient: Patient) -> dict[str, Any]:
    return {} if patient.stored.reread_as else {"Methods": patient.summary["methods"]}


def _meaning(name: str) -> Meaning:
    return meaning_of(name) or Meaning(name)
