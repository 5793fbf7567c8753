"""The ischaemic core: tissue under an ADC threshold, grown from seeds.

A bare threshold marks tens of mL in a healthy brain: noise, dense fibres, iron and the rim of the brain. So the
threshold decides each voxel, but only in and around a place where there is firmer evidence of an infarct.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..anatomy.midline import Midline
from ..base.arrays import Array
from ..image import Image, Mask, morphology

CORE_ADC = 550.0
# No tissue is this slow: such a voxel is bone, air or lost signal.
_LOWEST_ADC = 150.0
# An ADC that falls from 800 to 550 brightens a b = 1000 image by 1.28, and an infarct's longer T2 adds to that.
# Iron and blood lower the ADC too, but darken the image.
_BRIGHT, _VERY_BRIGHT, _DARK = 1.28, 1.5, 0.85
# Nuclei, fibre tracts and the artefacts over the petrous bones are paired and small. A larger pair is two infarcts.
_PAIRED_ML = 3.0


@dataclass(frozen=True, eq=False)
class CoreSearch:
    """The evidence for core on one axial grid. ``tissue`` is the brain without CSF."""

    adc: Image
    dwi: Image | None
    brain: Mask
    tissue: Mask
    midline: Midline
    threshold: float = CORE_ADC

    def seeds(self) -> Mask:
        """Places where the ADC is low over a patch, or low where the DWI is very bright, unlike the other side."""
        seeds = self._patches - self.paired_patches
        normal = self._brightness.values_in(self._normal)
        if not normal.size:
            return seeds
        noise = 1.4826 * np.median(np.abs(normal - np.median(normal)))
        spots = (self._brightness.above(max(_VERY_BRIGHT, 1 + 4 * noise)) & self._interior).without_specks(0.05)
        # Next to air and bone, distortion piles up signal in a thin bright rim, but leaves the ADC as it was.
        labels, counts = morphology.components(spots.pieces_touching(self.brain.eroded(6.5)).values)
        slow = np.bincount(labels[self._low.values], minlength=len(counts)) >= 0.1 * counts
        spots = Mask((slow & (counts > 0))[labels], spots.grid)
        return seeds | (spots - self._paired(spots, self._brightness))

    @cached_property
    def paired_patches(self) -> Mask:
        """Patches of low ADC that are no seeds, because the other side has the like."""
        return self._paired(self._patches, Image(1 / self._smooth_adc.values, self.adc.grid))

    def grow(self, seeds: Mask) -> Mask:
        """The voxels under the threshold in the lesions that hold a seed."""
        # The lesion is followed on smoothed images, so that noise neither breaks it up nor leads out of it.
        lesion = self._smooth_adc.below(1.1 * self.threshold) - self._dark
        if self.dwi is not None:
            lesion |= self._brightness.above(_BRIGHT)
        lesion = ((lesion & self._interior) | seeds).pieces_touching(seeds)
        # Smoothing and the brain's rim hide about a voxel of its border.
        reach = lesion.dilated(1.5 * max(2.0, *self.adc.grid.spacing_mm[1:]))
        return (self._low & reach).pieces_touching(lesion)

    @cached_property
    def _patches(self) -> Mask:
        # Where there is little signal, as in bone, a low ADC comes mixed with impossible values.
        unreliable = (~self.adc.above(_LOWEST_ADC)).closed(4.0, in_plane=True)
        patches = (self._smooth_adc.below(self.threshold) & self._interior) - self._dark - unreliable
        # Scalp fat has a very low ADC, and chemical shift can lay it over the cortex.
        return patches.without_specks(0.2).pieces_touching(self.brain.eroded(10.0))

    @cached_property
    def _low(self) -> Mask:
        return self.adc.below(self.threshold) & self.adc.above(0) & self.tissue

    @cached_property
    def _smooth_adc(self) -> Image:
        return self.adc.within(self.tissue & self.adc.above(_LOWEST_ADC)).smoothed(1.5)

    @cached_property
    def _interior(self) -> Mask:
        """The brain without its outer voxels, whose ADC is mixed with bone's."""
        return self.brain.eroded(max(3.0, *self.adc.grid.spacing_mm[1:]))

    @cached_property
    def _normal(self) -> Mask:
        return self._smooth_adc.above(650) & self._smooth_adc.below(1100)

    @cached_property
    def _brightness(self) -> Image:
        """The DWI over that of normal tissue nearby, which removes the coil's shading. Not measured without a DWI."""
        grid = self.adc.grid
        if self.dwi is None or not (known := self._normal & self.dwi.above(0)).count:
            return Image(np.full(grid.shape, np.nan), grid)
        typical = np.median(self.dwi.values_in(known))
        factors = grid.factors_for(6.0, 6.0)
        total, weight = (
            Image(values, grid).binned(factors).smoothed(12.0).resampled_to(grid).values
            for values in (np.where(known.values, self.dwi.values, 0), known.values)
        )
        # Deep in a large infarct no normal tissue is near, and the whole brain's level takes over.
        level = (total + 0.02 * typical) / (weight + 0.02)
        return Image(self.dwi.within(self.tissue).smoothed(1.0).values / level, grid)

    @cached_property
    def _dark(self) -> Mask:
        return self._brightness.within(self.tissue).smoothed(1.5).below(_DARK)

    def _paired(self, pieces: Mask, strength: Image) -> Mask:
        """The small pieces, off the midline, that aren't a fifth stronger than the other side."""
        if not pieces.count:
            return pieces
        labels, counts = morphology.components(pieces.values)
        points = pieces.points()
        mirrored = self.midline.mirror()(points)
        filled = Image(np.nan_to_num(strength.values, nan=np.nanmedian(strength.values)), strength.grid)

        def by_piece(values: Array) -> Array:
            return np.bincount(labels[pieces.values], np.nan_to_num(values), len(counts))

        # No brain is quite symmetric, so the twin is looked for a few mm around its place.
        shifts = 3.0 * (np.indices((3, 3, 3)).reshape(3, -1).T - 1)
        twin = np.max([by_piece(filled.at(mirrored + shift)) for shift in shifts], axis=0)
        alike = by_piece(filled.values[pieces.values]) < 1.2 * twin
        central = by_piece(np.linalg.norm(points - mirrored, axis=1) < 6) > 0
        return Mask((alike & ~central & (counts * pieces.grid.voxel_ml < _PAIRED_ML))[labels], pieces.grid)
