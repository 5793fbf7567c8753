"""Where features are taken: over each region of each slice, as in the paper, or over square tiles of one size."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from ..base.arrays import Array
from ..image import Image, Mask
from .regions import REGIONS, Tissue, label_of

LEAST_PIXELS = 4
MOST_TILES = 128
_SURROUNDINGS_MM = 5.0

Kind = Literal["tile", "region", "published region"]


class Footprint(NamedTuple):
    """The flat pixel numbers, in one slice, that give one feature vector."""

    slice: int
    pixels: Array
    kind: Kind


@dataclass(frozen=True, eq=False)
class Sample:
    """One patient's feature vectors. Every array has a row for each; ``values`` holds an array for each family.

    Only tiles have ``position_mm``, their place in the slice, and ``depth``, the share of their surroundings that is
    of their own admission class.
    """

    labels: Array
    slices: Array
    pixels: Array
    position_mm: Array = field(default_factory=lambda: np.empty((0, 2)))
    depth: Array = field(default_factory=lambda: np.empty(0))
    values: dict[str, Array] = field(default_factory=dict)

    def rows(self, region: str, family: str) -> Array:
        """The rows of a region that the family could describe."""
        rows = np.flatnonzero(self.labels == label_of(region))
        return rows[~np.isnan(self.values[family][rows]).all(axis=1)]

    def of(self, region: str, family: str) -> Array:
        return self.values[family][self.rows(region, family)]


def slice_regions(labels: Array, kind: Kind) -> tuple[Sample, list[Footprint]]:
    """A row for every slice and region. One of fewer than LEAST_PIXELS has an empty footprint."""
    slices, names = np.divmod(np.arange(len(labels) * len(REGIONS)), len(REGIONS))
    sets = [np.flatnonzero(labels[number] == name + 1) for number, name in zip(slices, names, strict=True)]
    footprints = [
        Footprint(int(number), pixels if len(pixels) >= LEAST_PIXELS else pixels[:0], kind)
        for number, pixels in zip(slices, sets, strict=True)
    ]
    return Sample(names + 1, slices, np.array(list(map(len, sets)))), footprints


def class_depths(tissue: Tissue) -> dict[str, Image]:
    """For core and penumbra: the share of each place's surroundings that belongs to the class."""
    depths = {}
    for name, mask in {"core": tissue.core, "penumbra": tissue.penumbra}.items():
        coarse = Image(mask.values, mask.grid).binned(mask.grid.factors_for(2.0, 2.0))
        sigma = _SURROUNDINGS_MM / coarse.grid.spacing_mm
        depths[name] = Image(ndimage.gaussian_filter(coarse.values, sigma, mode="constant", truncate=3), coarse.grid)
    return depths


def place_tiles(
    tissue: Tissue, labels: Array, depths: dict[str, Image], margin_mm: float, tile_mm: float, seed: int
) -> tuple[Sample, list[Footprint]]:
    """Up to MOST_TILES squares in each region, drawn evenly from all the places where one fits. They may overlap."""
    grid, rng = tissue.core.grid, np.random.default_rng(seed)
    height, width = np.clip(np.rint(tile_mm / grid.spacing_mm[1:]), 2, grid.shape[1:]).astype(int)
    # An infarct that stops at its class's edge loses the margin there, so the survivors must lose it too.
    rim = Mask.empty(grid)
    for mask in (tissue.core, tissue.penumbra):
        rim |= mask - tissue.inner(mask, margin_mm)
    fitting = _where_a_tile_fits(labels * ~rim.values, height, width)
    places = [np.flatnonzero(fitting == label_of(region)) for region in REGIONS]
    chosen = np.concatenate([np.sort(rng.choice(one, min(len(one), MOST_TILES), replace=False)) for one in places])
    corners, names = np.column_stack(np.unravel_index(chosen, fitting.shape)), fitting.ravel()[chosen]
    centres = corners + np.array([0, height - 1, width - 1]) / 2
    depth = np.zeros(len(corners))
    for name, image in depths.items():
        own = np.isin(names, [label_of(f"{name}_survived"), label_of(f"{name}_infarcted")])
        indices = image.grid.to_index(grid.to_world(centres[own]))
        depth[own] = ndimage.map_coordinates(image.values, indices.T, order=1, mode="nearest")
    square = (np.arange(height)[:, None] * grid.shape[2] + np.arange(width)).ravel()
    sets = (corners[:, 1] * grid.shape[2] + corners[:, 2])[:, None] + square
    footprints = [
        Footprint(number, pixels, "tile") for number, pixels in zip(corners[:, 0].tolist(), sets, strict=True)
    ]
    sizes = np.full(len(corners), height * width)
    return Sample(names, corners[:, 0], sizes, centres[:, 1:] * grid.spacing_mm[1:], depth), footprints


def _where_a_tile_fits(labels: Array, height: int, width: int) -> Array:
    """At each tile's first pixel the label that fills it, or 0."""
    for _ in range(height - 1):
        labels = labels[:, 1:] * (labels[:, 1:] == labels[:, :-1])
    for _ in range(width - 1):
        labels = labels[:, :, 1:] * (labels[:, :, 1:] == labels[:, :, :-1])
    return labels
