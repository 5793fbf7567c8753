"""From diffusion images to the brain, CSF, hemispheres and core."""

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.midline import Midline, Side, find_midline, side_of
from ..anatomy.mr_brain import mr_brain
from ..anatomy.size import check_brain_size
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Image, Mask
from .adc import HIGHEST_B, PLAUSIBLE_ADC, ROUTINE_B, dwi_at_b_1000, fall_in_adc, in_standard_unit
from .brain import adc_brain, adc_head
from .core import CORE_ADC, CoreSearch
from .images import DiffusionImages

# A voxel that is half fluid reads about this. Diseased white matter stays below it.
CSF_ADC = 1500.0
# CSF is mixed into voxels this near it, or a slice away. Cortex is up to the second thick.
_MIXED_MM, _CORTEX_MM = 3.0, 4.0
_SIDED_ML = 0.5
# A lesion is always a little wider than its core. More than this, and than half the core, is no mere rim.
_RIM_ML = 10.0
# CSF's at b = 1000, as b × ADC. Beyond it a DWI holds only noise, which mustn't be scaled up further.
_MOST_ATTENUATION = 3.0


@dataclass(frozen=True, eq=False)
class DiffusionMaps:
    """Everything is on one axial grid. ``adc`` is in 10⁻⁶ mm²/s, and not measured outside the brain.

    ``t2`` is the unweighted image, measured or worked back from the ADC; failing both, the ADC itself. It is the
    image to align a perfusion scan to. ``adc_unit`` is the unit of a supplied map. ``bright`` is the DWI-bright
    lesion, core included, and None without a DWI. ``threshold`` is the core's upper ADC.
    """

    adc: Image
    dwi: Image | None
    t2: Image
    brain: Mask
    csf: Mask
    midline: Midline
    core: Mask
    adc_unit: str | None
    voxels_left_out: int
    bright: Mask | None
    threshold: float

    @property
    def bright_ml(self) -> float | None:
        return None if self.bright is None else self.bright.volume_ml

    @property
    def left(self) -> Mask:
        return self.brain & self.midline.left(self.brain.grid)

    @property
    def side(self) -> Side | None:
        """The patient's side that holds at least two thirds of the core, if there is any to speak of."""
        return side_of(self.core, self.left) if self.core.volume_ml >= _SIDED_ML else None

    @property
    def mixed_share(self) -> float:
        """The cortex beside the core that CSF could lift over the threshold, however dead, as a share of the core."""
        near_csf = self.csf.dilated(max(_MIXED_MM, *self.csf.grid.spacing_mm)) & self.adc.below(CSF_ADC)
        return ((self.core.dilated(_CORTEX_MM) & near_csf) - self.core).count / max(self.core.count, 1)

    @property
    def core_distance_mm(self) -> Image:
        """From each brain voxel to the core; not measured if there is none."""
        return self.core.distance_mm().within(self.brain)


def diffusion_maps(
    images: DiffusionImages,
    notes: Notes,
    *,
    seeds: Mask | None = None,
    brain: Mask | None = None,
    threshold: float | None = None,
) -> DiffusionMaps:
    """Find the core, from ``seeds`` or from seeds of its own. A given ``brain`` replaces the one found here.

    A given ``threshold`` is used as it is. The default is lowered at a high b-value.
    """
    if threshold is not None and not 200 <= threshold <= 800:
        raise InputError(f"The core's threshold is {threshold:g}. Give it in 10⁻⁶ mm²/s, from 200 to 800.")
    grid = images.grid.axial()
    brain = None if brain is None else brain.resampled_to(grid)
    if images.adc is not None:
        b_value = images.dwi_b_value
        adc, dwi, t2, unit = _from_map(images.adc.resampled_to(grid), images.dwi, b_value, brain, notes)
    else:
        from .motion import aligned  # registration is slow to import, and a perfusion run has no use for it

        assert images.shells is not None
        shells = aligned(images.shells, notes)
        adc, dwi, t2 = (part.resampled_to(grid) for part in (shells.adc, shells.high, shells.low))
        b_value, unit = shells.b_high, None
    if brain is None:
        brain = adc_brain(adc) if t2 is adc else mr_brain(t2)
        if t2 is adc and (adc.above(0) - brain).count > 0.3 * (~brain).count:
            notes.add("On an unmasked ADC map the brain's outline is rough.", "review", give=("dwi", "brain_mask"))
    _require_brain(brain & adc.measured())

    # Scanners and skull stripping write zero where they computed nothing.
    adc = adc.within(brain & (adc.above(0) if unit else adc.measured()))
    left_out = (brain - adc.measured()).count
    if left_out:
        notes.add(
            f"{left_out} brain voxels had a signal at or below zero, or none, and were left out.",
            "review" if left_out > 0.1 * brain.count else "ok",
        )
    csf = adc.above(CSF_ADC)
    midline = find_midline(adc, brain)
    search = CoreSearch(adc, dwi, brain, adc.measured() - csf, midline, threshold or CORE_ADC)
    if b_value > ROUTINE_B:
        search = _at_high_b(search, b_value, threshold is None, notes)
    threshold = search.threshold
    core = search.grow(search.seeds() if seeds is None else _placed(seeds, brain))
    if seeds is not None and not core.count:
        notes.add(f"No seed lies in tissue with an ADC under {threshold:g}, so there is no core.", "review")
    if seeds is None and dwi is None:
        _note_adc_alone(core, search, notes)
    notes.method(
        f"CSF was ADC > {CSF_ADC:g}, and the core was grown below {threshold:g} × 10⁻⁶ mm²/s "
        f"from {'automatic' if seeds is None else 'given'} seeds."
    )
    bright = None if dwi is None else search.bright_lesion(core)
    maps = DiffusionMaps(adc, dwi, t2, brain, csf, midline, core, unit, left_out, bright, threshold)
    _check(maps, notes)
    return maps


def _at_high_b(search: CoreSearch, b_value: float, lower_threshold: bool, notes: Notes) -> CoreSearch:
    if search.dwi is None or not search.normal_adc > 0:
        return search
    threshold = round(fall_in_adc(b_value, search.normal_adc) * CORE_ADC) if lower_threshold else search.threshold
    if threshold < search.threshold:
        notes.add(
            f"ADC falls as b rises, so at b = {b_value:.0f} s/mm² the core's threshold was lowered from {CORE_ADC:g} "
            f"to {threshold:g}, in step with normal tissue.",
            "review" if b_value > HIGHEST_B else "ok",
        )
    return replace(search, dwi=dwi_at_b_1000(search.dwi, search.adc, b_value, search.normal_adc), threshold=threshold)


def _note_adc_alone(core: Mask, search: CoreSearch, notes: Notes) -> None:
    notes.add("Without a DWI, an infarct under about 1 mL can be missed, and an artefact can pass for core.")
    if core.volume_ml < 1:
        notes.add(
            "The ADC alone shows little or no core, but can't rule out an infarct that is small, or whose ADC is above "
            f"the threshold. Add the DWI with {named.dwi}.",
            "review",
        )
    if _far_exceeds(reduced_ml := search.reduced_around(core).volume_ml, core.volume_ml):
        notes.add(
            f"The core lies in {reduced_ml:.0f} mL of reduced ADC, so the infarct may be far larger. "
            f"Add the DWI with {named.dwi}.",
            "review",
        )
    if (doubtful_ml := (search.patches - core).volume_ml) >= 1:
        notes.add(
            f"{doubtful_ml:.1f} mL of low ADC is much like the other side, or lies where the skull may be, and wasn't "
            f"counted, though an infarct can hide in it. Add the DWI with {named.dwi}.",
            "review",
        )


def _far_exceeds(lesion_ml: float, core_ml: float) -> bool:
    return lesion_ml - core_ml > max(_RIM_ML, core_ml / 2)


def _from_map(
    adc: Image, dwi: Image | None, b_value: float, brain: Mask | None, notes: Notes
) -> tuple[Image, Image | None, Image, str]:
    """The ADC in our unit, the DWI on its grid if it is of use, an unweighted image, and the map's own unit."""
    rough = adc_head(adc) if brain is None else brain
    _require_brain(rough)
    adc, unit = in_standard_unit(adc, rough, notes)
    if dwi is None:
        return adc, None, adc, unit
    dwi = dwi.resampled_to(adc.grid)
    both = rough & dwi.measured() & adc.above(0)
    if both.count < 0.5 * rough.count:
        raise InputError("The DWI and the ADC map don't cover the same brain. Give the two images of one scan.")
    # Fast diffusion darkens a DWI. If it doesn't, this is the b = 0 image, or the two are out of line.
    fluid, tissue = dwi.values_in(both & adc.above(2000)), dwi.values_in(both & adc.below(1100))
    if both.count < 0.9 * rough.count or (fluid.size and np.median(fluid) > 0.9 * np.median(tissue)):
        notes.add("The DWI doesn't match the ADC map (part is missing, or CSF isn't dark), and wasn't used.", "review")
        return adc, None, adc, unit
    attenuation = b_value * np.nan_to_num(adc.values) / 1e6
    return adc, dwi, Image(dwi.values * np.exp(attenuation.clip(0, _MOST_ATTENUATION)), adc.grid), unit


def _require_brain(brain: Mask) -> None:
    if brain.volume_ml < 20:
        raise InputError(
            f"No brain was found in the diffusion images. "
            f"Check their voxel sizes, or give a mask with {named.brain_mask}."
        )


def _placed(seeds: Mask, brain: Mask) -> Mask:
    """The seeds on the brain's grid. One drawn on a finer grid mustn't be lost between the voxel centres."""
    index = np.rint(brain.grid.to_index(seeds.points())).astype(int)
    index = index[np.all((index >= 0) & (index < brain.grid.shape), axis=1)]
    placed = Mask.empty(brain.grid)
    placed.values[tuple(index.T)] = True
    placed |= seeds.resampled_to(brain.grid)
    if seeds.count and not (placed & brain).count:
        raise InputError(f"{named.seeds}: no seed lies in the brain. Draw them on the diffusion images.")
    return placed & brain


def _check(maps: DiffusionMaps, notes: Notes) -> None:
    check_brain_size(maps.brain, notes)
    values = maps.adc.values_in(maps.brain)
    median = float(np.median(values))
    if not 650 <= median <= 1200:
        notes.add(
            f"The brain's median ADC is {median:.0f} × 10⁻⁶ mm²/s, where about 850 is usual, so the core may be wrong. "
            "Check the b-values and the order of the volumes.",
            "review" if PLAUSIBLE_ADC[0] <= median <= PLAUSIBLE_ADC[1] else "failed",
        )
    if maps.csf.count < 0.005 * maps.brain.count:
        notes.add("The ADC shows next to no CSF. Check that it is an ADC map of a brain.", "review")
    core_ml = maps.core.volume_ml
    if maps.bright_ml is not None and maps.bright_ml - core_ml >= 1:
        is_large = _far_exceeds(maps.bright_ml, core_ml)
        notes.add(
            f"The DWI-bright lesion measures {maps.bright_ml:.1f} mL, and its core, with an ADC under "
            f"{maps.threshold:g}, {core_ml:.1f} mL."
            + " The core may be far smaller than the infarct, whose ADC rises again after the first days."
            * is_large,
            "review" if is_large else "ok",
        )
    if core_ml >= 1 and maps.side is None:
        notes.add("The core lies on both sides, so no side is given. Check it for artefacts.", "review")
