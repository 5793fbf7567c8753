"""The images of one screen, and the way between the viewer's voxels and their grid."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..anatomy.defacing import near_brain
from ..anatomy.registration import view
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.parallel import thread_map
from ..image import Grid, Image, Mask
from ..io.scan import WORKING_PIXEL_MM, WORKING_SLICE_MM
from ..patient.patient import Patient
from ..report.probability import SCALE, label_of
from ..report.slices import MAPS, Scale, slice_numbers
from ..report.viewer import Layer, layer_data, packed, viewer_box, viewer_data

_SHOWN = (
    *("baseline", "mip", *MAPS, "delay", "p_core", "p_hypoperfused", "brain", "core", "penumbra", "aif", "vof"),
    *("followup/registered", "followup/infarct", "own/mip", "own/aif", "own/vof"),
)
_REGIONS = ("penumbra", "core", "infarct", "artery", "vein", "brain")
# A vessel is a few voxels wide, so a ring is drawn around it.
_RING_MM = 3.5
_CT_MIP = Scale(20, 180)


def shown_parts(patient: Patient) -> dict[str, Image | Mask]:
    """On the grid that maps are computed on, since finer voxels would only repeat their values."""
    axial, found = patient.grid.axial(), {name.rpartition("/")[2]: name for name in _SHOWN if name in patient.parts}
    grid = axial.binned(axial.factors_for(WORKING_PIXEL_MM, WORKING_SLICE_MM))

    def shown(part: Image | Mask) -> Image | Mask:
        return part.resampled_to(grid, nearest=True) if isinstance(part, Image) else part.resampled_to(grid)

    parts = dict(zip(found, thread_map(lambda name: shown(patient.parts[name]), found.values()), strict=True))
    if patient.stored.grid and ("penumbra" not in parts or any("drawn/" in file for file in patient.stored.files)):
        masks = patient.masks()
        parts |= {name: shown(mask) for name in ("core", "penumbra") if (mask := getattr(masks, name))}
    return parts


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers and regions on the axial grid of ``shown``. ``source`` is the grid of the scan that they come from."""

    layers: dict[str, Layer]
    regions: dict[str, Mask]
    shown: Mask
    source: Grid
    side_is_known: bool

    @classmethod
    def of(cls, patient: Patient, parts: dict[str, Image | Mask]) -> Self:
        """``parts`` are those that ``shown_parts`` gives."""
        images = {name: part for name, part in parts.items() if isinstance(part, Image)}
        masks = {name: part for name, part in parts.items() if isinstance(part, Mask)}
        brain, layers, is_ct = masks["brain"], {}, patient.modality == "ct"
        off_scale = patient.sources.get(patient.chosen or "", {}).get("off_scale", ())

        def grey(label: str, image: Image, in_hu: bool) -> Layer:
            return label, "HU" if in_hu else "", Scale.grey_for(image, brain, is_ct=in_hu), image

        for name, image in images.items():
            if not (image.measured() & brain).count:
                continue
            if name == "baseline":
                layers[name] = grey("CT" if is_ct else "MRI", image, is_ct)
            elif name == "mip":
                layers[name] = ("MIP", "HU", _CT_MIP, image) if is_ct else grey("MIP", image, False)
            elif name == "registered":
                layers["followup"] = grey(
                    "Follow-up", image, view.is_ct(Image(np.nan_to_num(image.values), image.grid))
                )
            elif name in MAPS:
                layers[name] = grey(MAPS[name][0], image, False) if name in off_scale else (*MAPS[name][:3], image)
            elif name.startswith("p_"):
                layers[name] = label_of(name), "", SCALE, image
        order = ["baseline", "mip", *MAPS, "followup", *layers]
        for vessel, name in (("artery", "aif"), ("vein", "vof")):
            if name in masks:
                masks[vessel] = masks[name].dilated(_RING_MM, in_plane=True)
        regions = {name: masks[name] for name in _REGIONS if name in masks}
        ordered = {name: layers[name] for name in order if name in layers}
        return cls(ordered, regions, near_brain(brain), patient.grid, patient.acquisition["side_is_known"])

    @property
    def grid(self) -> Grid:
        return self.shown.grid

    def for_viewer(self) -> dict[str, Any]:
        numbers = slice_numbers(self.source, self.grid)
        data = viewer_data(
            self.layers, self.regions, self.shown, numbers=numbers, side_is_known=self.side_is_known, thinned=False
        )
        styles: dict[str, dict[str, Any]] = {
            "artery": {"label": "AIF"},
            "vein": {"label": "VOF"},
            "brain": {"off": True},
            "infarct": {},
        }
        for name, region in data["regions"].items():
            region |= styles[name] | {"tint": 0} if name in styles else {}
        return data

    def frames_for_viewer(self, frames: Array, source: Grid, number: int) -> dict[str, Any]:
        """One slice's ``frames`` (frame, row, column), on an axial grid ``source``, as one layer."""
        factors = np.rint(self.grid.spacing_mm / source.spacing_mm).astype(int)
        stack = Image(frames, Grid(frames.shape, source.affine)).binned((1, factors[1], factors[2])).values
        _, unit, scale, _ = next(iter(self.layers.values()))
        return layer_data("Frames", unit, scale, stack[:, self.shown.values[number]])

    def voxels(self, numbers: list[int]) -> Mask:
        """The voxels with these indices in the viewer."""
        mask = Mask.empty(self.grid)
        held = mask.values[viewer_box(self.shown)]
        if not all(0 <= number < held.size for number in numbers):
            raise InputError("This point is outside the image. Load the page again.")
        held[np.unravel_index(np.array(numbers, int), held.shape)] = True
        return mask

    def packed(self, mask: Mask) -> str:
        return packed(mask.resampled_to(self.grid).values[viewer_box(self.shown)])

    def unpacked(self, text: str) -> Mask:
        mask = Mask.empty(self.grid)
        held = mask.values[viewer_box(self.shown)]
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(text), held.size + 1)
            held[:] = np.frombuffer(content, np.uint8).reshape(held.shape)
        except (ValueError, zlib.error) as error:
            raise InputError("This drawing doesn't fit the image. Load the page again.") from error
        return mask
