"""How much brighter (MRI) or darker (CT) a follow-up scan is than normal tissue would be at the same place."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ..anatomy.ct_brain import ct_brain
from ..anatomy.midline import Midline, find_midline
from ..anatomy.mr_brain import rough_mr_brain
from ..anatomy.registration.view import is_ct
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..diffusion.adc import in_standard_unit
from ..image import Grid, Image, Mask, morphology
from ..image.regional import median_in

# Finer voxels add noise but no detail that an outline follows.
_PIXEL_MM, _SLICE_MM = 1.5, 3.0
# A mask of the brain can miss cortex, so this much of what lies around it is kept.
_SURROUND_MM = 8.0
# On MRI, CSF and bone are darker than this share of the typical tissue.
_DARKEST_TISSUE = 0.6
# An infarct of some days is above the first, and bone and blood above the second say nothing about oedema.
_FLUID_HU, _DENSEST_HU = 12.0, 50.0
# Tissue this much darker than usual has a contrast of 1, like tissue twice as bright on MRI.
_UNIT_CONTRAST_HU = 25.0
# Tissue brighter than this on MRI is a lesion or an artefact, whether or not it has a seed.
_BRIGHTEST_NORMAL = 1.7
# Nearer the midline than this, a lesion's mirror place may be the lesion itself.
_CENTRAL_MM = 15.0
# A head that lies nearer the coil on one side is brighter there, by at most this share for each mm.
_STEEPEST_TILT = 0.002
# The coil's shading changes over centimetres, and grey and white matter over millimetres.
_SHADING_MM, _ANATOMY_MM = 12.0, 3.0
# How far the other side's anatomy is trusted. White matter on CT is nearly as dark as infarcted cortex.
_MIRROR_TRUST_MR, _MIRROR_TRUST_CT = 0.4, 0.9
# No brain is quite symmetric, so a voxel's twin is looked for this far around the mirror place.
_TWIN_MM, _TWIN_BLUR_MR_MM, _TWIN_BLUR_CT_MM = 2.0, 1.0, 2.0  # and both are smoothed against noise
_CORTEX_MM, _FLUID_BLUR_MM = 2.0, 1.2  # the rough MR brain misses this much; CT is smoothed to tell CSF from tissue
_LESION_MARGIN_MM = 4.0  # tissue this near a lesion isn't taken as normal
_COARSE_MM = 4.1  # voxels this large are enough for the normal level
_SHADING_PRIOR, _ANATOMY_PRIOR = 0.01, 0.1  # the weight of the wider level, where little normal tissue is in reach


@dataclass(frozen=True, eq=False)
class FollowUpScan:
    """A DWI, FLAIR or CT on a cropped axial grid. ``grid`` is its own, and ``tissue`` the brain without CSF."""

    grid: Grid
    image: Image
    brain: Mask
    tissue: Mask
    midline: Midline
    is_ct: bool
    adc: Image | None

    @classmethod
    def of(cls, image: Image, adc: Image | None, notes: Notes) -> Self:
        own, ct = image.grid, is_ct(image)
        image = image.resampled_to(own.axial()).binned(own.axial().factors_for(_PIXEL_MM, _SLICE_MM))
        brain = ct_brain(image) if ct else rough_mr_brain(image).dilated(_CORTEX_MM)
        if not brain.count:
            raise InputError("No brain was found in the image. Give a DWI, FLAIR or plain CT of the head.")
        box = morphology.bounding_box(brain.values, np.ceil(_SURROUND_MM / image.grid.spacing_mm).astype(int))
        image = Image(image.values[box], image.grid.cropped(box))
        brain = Mask(brain.values[box], image.grid)
        if ct:
            tissue = image.within(brain).smoothed(_FLUID_BLUR_MM, in_plane=True).above(_FLUID_HU)
        else:
            tissue = brain & image.above(_DARKEST_TISSUE * float(np.median(image.values_in(brain))))
        if adc is not None:
            if ct:
                raise InputError("The image is a CT, so an ADC map doesn't belong to it. Leave the ADC out.")
            adc = adc.resampled_to(image.grid)
            if (adc.measured() & tissue).count < tissue.count / 2:
                raise InputError("The ADC map doesn't cover the image's brain. Give the map of the same scan.")
            adc = in_standard_unit(adc, tissue, notes)[0]
        return cls(own, image, brain, tissue, find_midline(image, brain), ct, adc)

    def contrast(self, lesion: Mask, *, trust_own_side: bool) -> tuple[Image, Array]:
        """Each voxel's contrast, and by how much it outdoes the most that its mirror place has nearby.

        ``lesion`` is what is known of it so far, and is kept out of what counts as normal.
        """
        grid, normal = self.image.grid, self.tissue - lesion.dilated(_LESION_MARGIN_MM)
        if not normal.count:
            raise InputError("The seeds cover the whole brain. Give a small seed in each lesion.")
        typical, twins = float(median_in(self.image, normal, every=5)), normal
        if self.is_ct:
            relative = 1 + (typical - self.image.within(self.tissue).values.clip(None, _DENSEST_HU)) / _UNIT_CONTRAST_HU
        else:
            relative = self.image.within(self.tissue | (lesion & self.image.above(typical))).values / typical
            across_mm = self._across_mm(np.indices(grid.shape, np.float32).transpose(1, 2, 3, 0))
            vivid = Mask(relative > _BRIGHTEST_NORMAL, grid)
            # A lesion that crosses the midline, as in the cerebellum, must not be its own twin.
            on_midline = Mask(np.abs(across_mm) < grid.spacing_mm[2], grid)
            twins -= vivid.pieces_touching(lesion).pieces_touching(on_midline).dilated(_LESION_MARGIN_MM)
            normal = twins - vivid
            relative = relative * np.exp(-across_mm * self._tilt(Image(relative, grid).within(normal)))
            # Artefacts beside the petrous bones are bright on both sides, and must stay each other's twins.
            twins = normal | (twins & Mask(np.abs(across_mm) > _CENTRAL_MM, grid))
        expected = self._expected(relative, normal, trust_own_side)
        smooth = Image(relative, grid).smoothed(_TWIN_BLUR_CT_MM if self.is_ct else _TWIN_BLUR_MR_MM).values
        window = 2 * np.rint(_TWIN_MM / grid.spacing_mm).astype(int) + 1
        most = Image(scipy.ndimage.maximum_filter(np.where(twins.values, smooth, 0), window), grid)
        twin = np.fmax(most.resampled_to(grid, self.midline.mirror(), nearest=True).values, expected)
        return Image(relative - expected if self.is_ct else relative / expected - 1, grid), smooth - twin

    def _across_mm(self, indices: Array) -> Array:
        steps = (self.midline.normal @ self.image.grid.affine[:3]).astype(np.float32)
        return indices @ steps[:3] + np.float32(steps[3] - self.midline.offset_mm)

    def _tilt(self, normal: Image) -> float:
        """The logarithm's slope from left to right. The median is blind to a lesion."""
        indices = np.argwhere(np.isfinite(normal.values))[::23]
        points, across_mm = normal.grid.to_world(indices), self._across_mm(indices)
        ratios = normal.at(points) / normal.at(self.midline.mirror()(points))
        paired = np.isfinite(ratios) & (across_mm > _CENTRAL_MM)
        slopes = np.log(ratios[paired]) / (2 * across_mm[paired])
        return float(np.clip(np.median(slopes), -_STEEPEST_TILT, _STEEPEST_TILT)) if slopes.size else 0.0

    def _expected(self, relative: Array, normal: Mask, trust_own_side: bool) -> Array:
        factors = normal.grid.factors_for(_COARSE_MM, _COARSE_MM)
        parts = (np.where(normal.values, relative, 0), normal.values)
        own = [Image(values, normal.grid).binned(factors) for values in parts]
        coarse = own[0].grid
        other = [np.nan_to_num(image.resampled_to(coarse, self.midline.mirror()).values) for image in own]

        def average(sums: list[Array], sigma_mm: float, prior: Array | float, prior_weight: float) -> Array:
            total, weight = (Image(values, coarse).smoothed(sigma_mm).values for values in sums)
            return (total + prior_weight * prior) / (weight + prior_weight)

        both = [mirrored + trust_own_side * image.values for mirrored, image in zip(other, own, strict=True)]
        shading = average(both, _SHADING_MM, 1.0, _SHADING_PRIOR)
        anatomy = average(other, _ANATOMY_MM, shading, _ANATOMY_PRIOR) - shading
        trust = _MIRROR_TRUST_CT if self.is_ct else _MIRROR_TRUST_MR
        return Image(shading + trust * anatomy, coarse).resampled_to(normal.grid).values
