"""A head scan of any modality, reduced to what registration looks at."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...base.arrays import Array
from ...image import Grid, Image, Mask, morphology
from ...image.regional import regional_mean
from ..ct_brain import ct_brain
from ..mr_brain import rough_mr_brain

# Half of the shades go to CSF, white and grey matter, which span only 60 of a CT's 3000 HU.
_CT_SHADES = ((-1000, -200, 0, 60, 250, 1500), (0, 0.1, 0.2, 0.7, 0.85, 1))
# A surface coil's sensitivity changes over a few centimetres, and anatomy within one.
_BIAS_MM = 15.0
# Slices differ in thickness, as far as a fit can tell, from this ratio on.
THICKER = 1.3
MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass(frozen=True, eq=False)
class View:
    """A head on an axial grid of 1 to 2 mm in plane: ``shades`` from 0 to 1, and roughly where the brain is."""

    shades: Image
    brain: Mask

    @classmethod
    def of(cls, image: Image, brain: Mask | None = None) -> View:
        """Reduce a CT or an MR image, told apart by their values. Without ``brain``, it is looked for."""
        image = image.resampled_to(image.grid.axial())
        image = Image(np.where(np.isinf(image.values), np.nan, image.values), image.grid)
        image = image.binned(image.grid.factors_for(2.0, 2.5))
        known = np.isfinite(image.values)
        ct = is_ct(image)
        filled = Image(np.where(known, image.values, -1000 if ct else 0), image.grid)
        if brain is None:
            brain = ct_brain(filled) if ct else rough_mr_brain(filled)
        brain = brain.resampled_to(image.grid)
        if brain.count > 0.6 * known.sum():
            # What wasn't measured is the outside of a masked brain, and its outline is worth matching.
            image = filled
        shades = np.interp(image.values, *_CT_SHADES) if ct else _mr_shades(image, brain)
        # The shoulders and the table would only cost time.
        box = morphology.bounding_box(brain.values, np.ceil(40 / image.grid.spacing_mm))
        grid = image.grid.cropped(box)
        return cls(Image(shades[box], grid), Mask(brain.values[box], grid))

    def blurred(self, sigma_mm: float) -> Image:
        """The shades at a coarser scale, on a grid to suit."""
        return self.shades.binned(self.shades.grid.factors_for(1.4 * sigma_mm, 1.4 * sigma_mm)).smoothed(sigma_mm)

    @cached_property
    def surroundings(self) -> Mask:
        """The brain with the skull and scalp around it. Head holder, jaw and neck mostly lie further out."""
        return self.brain.dilated(14.0)

    @cached_property
    def denoised(self) -> Image:
        """The shades, smoothed inside the brain only: there a perfusion CT is mostly noise, but the skull is sharp."""
        smooth = self.shades.within(self.brain.eroded(2.0, in_plane=True)).smoothed(1.5, in_plane=True).values
        return Image(np.where(np.isfinite(smooth), smooth, self.shades.values), self.shades.grid)

    @cached_property
    def interior(self) -> Mask:
        """The brain without its surface, where masks err and echo-planar images are bent most."""
        return self.brain.eroded(6.0, in_plane=True)

    @cached_property
    def detail(self) -> Image:
        """Sulci, ventricles and the border of grey and white matter, from 0 to 1. Outside the brain it is flat."""
        inside = self.shades.within(self.brain)
        detail = inside.smoothed(1.2).values - inside.smoothed(6.0).values
        known = detail[np.isfinite(detail)]
        contrast = np.tanh(np.nan_to_num(detail) / (2 * np.sqrt(known @ known / max(known.size, 1)) + 1e-6))
        return Image(np.where(np.isfinite(self.shades.values), 0.5 + contrast / 2, np.nan), self.shades.grid)

    def stripped(self) -> View:
        """The brain alone."""
        return View(Image(self.shades.values * self.brain.values, self.shades.grid), self.brain)

    def mirrored(self) -> View:
        """The same head with left and right swapped."""
        grid = Grid(self.shades.grid.shape, MIRROR @ self.shades.grid.affine)
        return View(Image(self.shades.values, grid), Mask(self.brain.values, grid))

    def in_slices_of(self, slab: Grid, pose: Array) -> View:
        """The head as the thicker slices of ``slab`` would see them, from about ``pose`` (its world to this one).

        A thick slice through a curved skull shifts its edge, and a sharp image would be shifted to follow it.
        """
        thickness_mm, own_mm = slab.spacing_mm[0], self.shades.grid.spacing_mm[0]
        if thickness_mm < THICKER * own_mm:
            return self
        width_mm = np.sqrt(thickness_mm**2 - own_mm**2)
        normal = pose[:3, :3] @ slab.affine[:3, 0] / thickness_mm
        # A line along the normal, drawn into a small kernel with linear weights.
        line = np.outer(
            np.linspace(-0.45, 0.45, 10) * width_mm, np.linalg.solve(self.shades.grid.affine[:3, :3], normal)
        )
        reach = np.ceil(np.abs(line).max(axis=0)).astype(int)
        z, y, x = (np.maximum(1 - np.abs(np.arange(-n, n + 1) - line[:, [axis]]), 0) for axis, n in enumerate(reach))
        weights = np.einsum("nz,ny,nx->zyx", z, y, x)
        weights[weights < 0.05 * weights.max()] = 0
        shades = ndimage.correlate(self.shades.values, weights / weights.sum(), mode="nearest")
        return View(Image(shades, self.shades.grid), self.brain)


def _mr_shades(image: Image, brain: Mask) -> Array:
    """The signal without the coil's bias field, which would give one tissue several shades."""
    tissue = brain & image.above(0)
    if not tissue.count:
        return np.zeros(image.grid.shape)
    # Clipped, so that ventricles and an infarct don't pass for bias.
    logs = np.log(np.clip(image.values / np.median(image.values_in(tissue)), 0.5, 2))
    signal = image.values / np.exp(regional_mean(Image(logs, image.grid), tissue, _BIAS_MM, prior=(0, 1e-3)).values)
    return np.interp(signal / np.percentile(signal[tissue.values], 90), (0, 1, 3), (0, 0.75, 1))


def is_ct(image: Image) -> bool:
    """Whether the values are in HU: there is air, or else, as some exports are floored, soft tissue ringed by bone."""
    values = image.values
    if np.mean(values < -500) > 0.02 and np.mean((values > 0) & (values < 100)) > np.mean(values > 300):
        return True
    bone = image.above(250)
    if bone.count < 0.01 * values.size:
        return False
    around = bone.points().mean(axis=0) + 10.0 * (np.indices((7, 7, 7)).reshape(3, -1).T - 3)
    middle = image.at(around)
    return bool(np.sum((middle > 10) & (middle < 70)) > 0.6 * np.isfinite(middle).sum())


def scatter(region: Mask, count: int, *, on_slices: bool = False) -> Array:
    """World points spread through ``region``, always the same ones.

    They lie off the voxel centres, or mutual information would favour poses in which the two grids line up.
    """
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (count, 3)) * [not on_slices, 1, 1]
    inside = np.flatnonzero(region.values)
    chosen = inside[np.linspace(0, len(inside), count, endpoint=False).astype(int)]
    indices = np.column_stack(np.unravel_index(chosen, region.grid.shape)) + jitter
    last = np.array(region.grid.shape) - 1
    return region.grid.to_world(last - np.abs(last - np.abs(indices)))
