"""A patient's admission images on the grid that models work on. Nothing here knows the outcome."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..anatomy.midline import Midline, Side
from ..base.arrays import Array
from ..base.errors import InputError
from ..image import Grid, Image, Mask
from ..image.grid import Triple
from ..image.morphology import bounding_box
from ..image.resample import bin_mean
from ..lesion.regions import Anatomy
from ..patient.patient import Patient

_VOXEL_MM = np.array([4.0, 2.0, 2.0])
_MARGIN = 4
_IMAGES = ("adc", "baseline", "regions", "white_matter")


def maps_for(patient: Patient, source: str | None) -> dict[str, Any] | None:
    """The settings of the maps that a recipe's ``maps`` take from a patient."""
    return patient.map_settings(source) if source or patient.chosen else None


def core_for(patient: Patient, kind: str) -> str | None:
    """What made the core that a recipe's ``core`` takes from a patient."""
    if patient.has("drawn/core") and (kind == "drawn" or not patient.has("core")):
        return "drawing"
    own = patient.settings.thresholds.own_conditions
    return core_origin(patient.has_adc, patient.reading[1], own) if patient.has("core") else None


def supplies(patient: Patient, source: str | None, kind: str) -> set[str]:
    """The images and clinical values that a patient has for a recipe. No image is read."""
    maps = patient.sources[made["source"]]["maps"] if (made := maps_for(patient, source)) else []
    clinical = [name for name, value in patient.clinical.items() if value is not None]
    return {*maps, *filter(patient.has, _IMAGES), *clinical, *["core"] * bool(core_for(patient, kind))}


def core_origin(from_diffusion: bool, rule: str, own_conditions: str = "") -> str:
    return "the ADC" if from_diffusion else f"the rule {rule}" + f" with {own_conditions}" * bool(own_conditions)


@dataclass(frozen=True, eq=False)
class Blocks:
    """``images`` holds the maps, ADC, baseline, atlas and core that exist, not measured outside the tissue.

    ``tissue`` and ``parenchyma`` give the share of each voxel that is brain without CSF, and without vessels too.
    """

    images: dict[str, Image]
    tissue: Image
    parenchyma: Image
    midline: Midline
    side: Side | None
    clinical: dict[str, Any]

    @classmethod
    def of(cls, patient: Patient, source: str | None, kind: str) -> Self:
        """With the maps and the core that a recipe names. A study caches them."""
        maps, core, grid = maps_for(patient, source), core_for(patient, kind), patient.grid.axial()

        def binned() -> dict[str, Array]:
            images = dict(patient.maps(source).images) if maps else {}
            images |= {name: patient.image(name) for name in _IMAGES if patient.has(name)}
            if core:
                images["core"] = patient.image("drawn/core" if core == "drawing" else "core")
            axial = {name: Image(image.resampled_to(grid).values, grid) for name, image in images.items()}
            return _coarsened(axial, patient.anatomy(grid))

        if patient.midline is None:
            raise InputError("A loaded result has no midline. Give a study's patient, or one that was just analysed.")
        arrays = patient.cached(f"case-1 {maps} {core}", binned)
        slices, rows, columns = arrays["tissue"].shape
        coarse = Grid((slices, rows, columns), arrays["affine"])
        images = {name: Image(values, coarse) for name, values in arrays.items() if name != "affine"}
        tissue, parenchyma = images.pop("tissue"), images.pop("parenchyma")
        clinical = patient.entry.extra | {name: value for name, value in patient.clinical.items() if value is not None}
        return cls(images, tissue, parenchyma, patient.midline, patient.affected_side, clinical)

    @property
    def grid(self) -> Grid:
        return self.tissue.grid

    @cached_property
    def inside(self) -> Mask:
        return self.tissue.above(0.49)

    @cached_property
    def solid(self) -> Mask:
        """The voxels that are mostly parenchyma."""
        return self.parenchyma.above(0.49)

    @cached_property
    def left(self) -> Mask:
        return self.midline.left(self.grid)

    @cached_property
    def affected(self) -> Mask:
        """The tissue of the affected hemisphere; of both, if admission data show no side."""
        return self.inside - self._unaffected if self.side else self.inside

    @cached_property
    def opposite(self) -> Mask:
        """The parenchyma of the other hemisphere, or of both."""
        return self.solid & self._unaffected if self.side else self.solid

    @cached_property
    def core(self) -> Mask:
        """The core within the affected hemisphere."""
        return self.images["core"].above(0.49) & self.affected if "core" in self.images else Mask.empty(self.grid)

    @property
    def _unaffected(self) -> Mask:
        return self.left if self.side == "right" else ~self.left


def _coarsened(images: Mapping[str, Image], anatomy: Anatomy) -> dict[str, Array]:
    """Whole blocks of the scan's voxels, as near as can be to 2 x 2 x 4 mm, cropped to the brain.

    A block takes the mean of its parenchyma, so that a vessel in it doesn't hide low flow.
    """
    grid, tissue, parenchyma = anatomy.brain.grid, anatomy.brain - anatomy.csf, anatomy.parenchyma
    factors = _factors(grid)
    coarse, masks = grid.binned(factors), {"tissue": tissue, "parenchyma": parenchyma}
    arrays = {name: bin_mean(mask.values.astype(np.float32), factors) for name, mask in masks.items()}
    inside, weights = arrays["tissue"] > 0.49, parenchyma.values + np.float32(1e-3) * tissue.values
    for name, image in images.items():
        if name == "regions":
            values = np.nan_to_num(image.resampled_to(coarse, nearest=True).values)
        else:
            values = _block_means(image, weights)
        arrays[name] = np.where(inside, values, np.float32("nan"))
    box = bounding_box(inside, _MARGIN)
    return {name: values[box] for name, values in arrays.items()} | {"affine": coarse.cropped(box).affine}


def coarse_region(region: Mask, tissue: Mask, grid: Grid) -> Mask:
    """The voxels of the blocks' ``grid`` in which most of the tissue belongs to ``region``."""
    shares = _block_means(Image(region.values, region.grid), tissue.values.astype(np.float32))
    # Giving every tie to one side would bias the volume, so ties go by turns.
    ties = 1e-3 * (np.indices(shares.shape).sum(axis=0) % 2 - 0.5)
    return Mask(shares > 0.5 + ties, region.grid.binned(_factors(region.grid))).resampled_to(grid)


def _factors(grid: Grid) -> Triple:
    slices, rows, columns = np.clip(np.rint(_VOXEL_MM / grid.spacing_mm), 1, grid.shape).astype(int).tolist()
    return slices, rows, columns


def _block_means(image: Image, weights: Array) -> Array:
    known, factors = np.isfinite(image.values), _factors(image.grid)
    with np.errstate(invalid="ignore"):
        return bin_mean(np.where(known, image.values, 0) * weights, factors) / bin_mean(known * weights, factors)
