"""From a scan to its maps, one step at a time. Each result holds the notes of its own step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from ..anatomy.size import check_brain_size
from ..base.arrays import Array
from ..base.checks import check_choice
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.parallel import meanwhile
from ..base.spelling import named
from ..image import Image, Mask
from ..io.masks import MaskSource
from ..io.memory import Source
from ..io.read import read_scan
from ..io.scan import Scan, on_working_grid
from .aif import FittedAif, fit_aif
from .bolus import check_bolus, check_gaps
from .concentration import Concentration, QualityError
from .ct import ct_concentration
from .deconvolution import named_method
from .denoise import Denoised, denoise
from .dsc import artery_prior, dsc_concentration, in_blood, scaled_to_normal
from .given import Curve, binned_to, read_given_aif, read_given_mask
from .maps import PerfusionMaps, fit_maps
from .modelled import modelled_maps
from .pooling import Pool
from .vessels import Vessel, Vessels, check_input, find_artery, find_vein, low_passed, pair_vessels
from .voxel import VoxelFit, fit_voxel

_GIVEN_TIME_SD_S = 0.2  # a given AIF is taken at its word, but for its sampling
_DENOISING = Lock()  # both readings ask for the same curves at once


@dataclass(frozen=True, eq=False, repr=False)
class CorrectedScan:
    """A scan without its motion, as concentration curves.

    Attributes:
        scan: All that was read of the scan but its voxels.
        contrast: The brain's curves at every second, with the baseline, brain, CSF, midline and ``motion``.
        given_brain: The brain mask that was given, on the scan's own grid.
        notes: This step's repairs and doubts.
    """

    scan: Scan
    contrast: Concentration
    given_brain: Mask | None
    notes: Notes

    @property
    def denoised(self) -> tuple[Denoised, Notes]:
        """The curves that maps are fitted to, and what was done to them."""
        with _DENOISING:
            return self._denoised

    @cached_property
    def _denoised(self) -> tuple[Denoised, Notes]:
        contrast, notes = self.contrast, Notes()
        apart = [contrast.csf - contrast.doubtful, contrast.vessels]
        return denoise(contrast.curves, apart, contrast.doubtful, notes), notes


@dataclass(frozen=True, eq=False, kw_only=True)
class VesselCurve(Vessel):
    """An AIF or a VOF before any correction.

    Attributes:
        curve: Its concentration at every second.
        where: The voxels that it came from; none for a given curve.
        shrinkage: What was taken off it, for having been chosen as the best of many noisy curves.
        times_s: The times of ``curve``, from the first frame.
        given: The mask or curve that it was made from; None if it was found.
        notes: This step's repairs and doubts.
    """

    times_s: Array
    given: Mask | Curve | None = None
    notes: Notes = field(default_factory=Notes)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMaps(PerfusionMaps):
    """Maps on the working grid, and how they were made.

    Attributes:
        cbf: In mL/100 mL/min.
        cbv: In mL/100 mL.
        mtt: In s.
        tmax: In s.
        ttp: In s from the first frame.
        untimed: The voxels that had no bolus to time.
        delay: In s, if the method fits one.
        relative: For pooled maps, ``rcbf``, ``rcbv`` and ``rmtt`` against each voxel's own kind of tissue.
        uncertainty: For pooled maps, the noise from which the ranges follow.
        corrected: The scan that they were fitted to.
        aif: The AIF as it was selected.
        vof: The VOF, if one was given to ``compute_maps``.
        vessels: The AIF and VOF as they were used.
        method: The method's name.
        concentration: For MRI, the relation between ΔR2* and contrast that was asked for.
        notes: This step's repairs and doubts.
    """

    corrected: CorrectedScan
    aif: VesselCurve
    vof: VesselCurve | None
    vessels: Vessels
    method: str
    concentration: Any
    notes: Notes

    def __getitem__(self, name: str) -> Image:
        return self.by_name()[name]

    def voxel(self, x: int, y: int, z: int) -> VoxelFit:
        """One voxel's curve, with its fit and residue.

        Args:
            x: The first index of the voxel in a saved NIfTI map.
            y: The second.
            z: The third.

        Returns:
            The curves of the working grid's voxel in which it lies.
        """
        curves, grid = self.corrected.contrast.curves, self.tmax.grid
        index = np.rint(grid.to_index(self.corrected.scan.stored_grid.to_world(np.array([z, y, x])))).astype(int)
        if not ((index >= 0) & (index < grid.shape)).all() or np.isnan(self.tmax.values[at := tuple(index)]):
            raise InputError(f"Voxel ({x}, {y}, {z}) has no Tmax: it lies outside the brain or in CSF. Choose another.")
        row, values = curves.row_numbers()[at], {name: image.values[at] for name, image in self.by_name().items()}
        denoised = self.corrected.denoised[0].curves.values[row]
        return fit_voxel(
            curves.values[row], denoised, self.vessels.aif, self.method, self.corrected.scan.modality, values
        )


def correct_motion(
    scan: Scan | Source, brain_mask: MaskSource | None = None, vessels: Sequence[Mask] = ()
) -> CorrectedScan:
    """Undo the head's motion, find the brain, and turn its signal into concentration.

    Args:
        scan: What ``read_scan`` gave, or anything that it reads.
        brain_mask: A mask to use in the place of the automatic one.
        vessels: Masks of vessels outside the brain, whose curves are to be kept for ``select_aif`` or ``select_vof``.

    Returns:
        The corrected scan. InputError if it shows no brain.
    """
    notes = Notes()
    scan = scan if isinstance(scan, Scan) else read_scan(scan, notes, coarse=True)
    series, grid = on_working_grid(scan), scan.stored_grid.axial()
    given = None if brain_mask is None else read_given_mask("brain_mask", brain_mask, grid, notes)
    brain, also = given and binned_to(given, series.grid), Mask.empty(series.grid)
    for mask in vessels:
        also |= binned_to(mask.resampled_to(grid), series.grid)
    if scan.modality == "ct":
        contrast = ct_concentration(series, brain, also, notes)
    else:
        contrast = dsc_concentration(series, scan.echo_time_s, brain, also, notes)
    check_brain_size(contrast.brain, notes)
    notes.method("The midline was the brain's best plane of symmetry.")
    return CorrectedScan(replace(scan, series=series.without_voxels(), unaveraged=None), contrast, given, notes)


def select_aif(corrected: CorrectedScan, given: Any = None) -> VesselCurve:
    """Find the arterial input function (AIF), or take a given one.

    Args:
        corrected: What ``correct_motion`` gave.
        given: A mask of an artery, ``(times_s, values)``, a value for each frame, or a table's path.

    Returns:
        The AIF. InputError if the scan shows no bolus or no artery.
    """
    contrast, notes, scan = corrected.contrast, Notes(), corrected.scan
    curves, frame_times_s = contrast.curves, scan.series.times_s.mean(axis=1)
    given = None if given is None else read_given_aif(given, scan.stored_grid.axial(), notes)
    given = given.timed(frame_times_s, curves.times_s) if isinstance(given, Curve) else given
    if not check_bolus(contrast.tissue, curves.times_s, contrast.least_bolus, contrast.unit, notes):
        raise QualityError(notes)
    check_gaps(contrast.tissue, curves.times_s, frame_times_s, contrast.motion.usable, notes)
    if given:
        source = "a given curve" if isinstance(given, Curve) else "the mean curve in a given mask"
        notes.method(f"The arterial input was {source}.")
        return _given_vessel("aif", given, contrast, notes)
    weights = artery_prior(contrast, notes) if scan.modality == "mr" else contrast.for_artery
    if (artery := find_artery(curves, contrast.tissue, weights, notes)) is None:
        raise QualityError(notes)
    return VesselCurve(**vars(artery), times_s=curves.times_s, notes=notes)


def select_vof(
    corrected: CorrectedScan, aif: VesselCurve | None = None, given: MaskSource | None = None
) -> VesselCurve | None:
    """Find the venous output function (VOF), whose area corrects the AIF for partial volume, or take a given one.

    Args:
        corrected: What ``correct_motion`` gave.
        aif: What ``select_aif`` gave, which the vein must follow. By default it is found.
        given: A mask of a vein.

    Returns:
        The VOF, or None if no vein was found.
    """
    contrast, notes = corrected.contrast, Notes()
    if given is not None:
        notes.method("The venous output was the mean curve in a given mask.")
        mask = read_given_mask("vof", given, corrected.scan.stored_grid.axial(), notes)
        return _given_vessel("vof", mask, contrast, notes)
    vein = find_vein(contrast.curves, aif or select_aif(corrected), contrast.for_vein)
    return VesselCurve(**vars(vein), times_s=contrast.curves.times_s) if vein else None


def compute_maps(
    corrected: CorrectedScan,
    aif: Any = None,
    vof: VesselCurve | None = None,
    method: str | Callable[..., Array] = "bayes",
    *,
    pooled: bool = True,
    concentration: str | None = None,
) -> FittedMaps:
    """Deconvolve the brain's curves.

    Args:
        corrected: What ``correct_motion`` gave.
        aif: What ``select_aif`` gave, or anything that it takes. By default it is found.
        vof: What ``select_vof`` gave. By default it is found.
        method: A method's name, or your own function, as ``Settings`` describes it.
        pooled: Whether ``bayes`` pools like voxels, as the rule ``tissue`` needs. No other method does.
        concentration: For MRI, "linear" or "kjolby".

    Returns:
        The maps, for ``analyse_maps``.
    """
    check_choice("concentration", concentration or "linear", ("linear", "kjolby"))
    aif, method = aif if isinstance(aif, VesselCurve) else select_aif(corrected, aif), named_method(method)
    contrast, scan, notes = corrected.contrast, corrected.scan, Notes()
    times_s, is_curve, pooled = contrast.curves.times_s, isinstance(aif.given, Curve), pooled and method == "bayes"
    artery = aif if pooled or aif.given else low_passed(aif, times_s, notes)
    vein = vof or find_vein(contrast.curves, artery, contrast.for_vein)
    if is_measured_by_mr := scan.modality == "mr" and not is_curve:
        relation: Any = concentration or ("linear" if pooled else None)
        artery, vein = in_blood(artery, vein, contrast, scan.field_strength_t, relation, notes)

    def paired(artery: Vessel, *, is_pure: bool) -> Vessels:
        vessels = pair_vessels(artery, vein, contrast.tissue, times_s, notes, is_pure=is_pure)
        check_input(vessels.aif, contrast.tissue, times_s, notes, has_scale=scan.modality == "ct")
        return vessels

    if pooled:
        with meanwhile(lambda: corrected.denoised[0]) as denoised:
            pool = Pool.of(contrast, notes).smoothed()
            tissue = pool.healthy_curve(contrast)
            if is_curve:
                fitted = FittedAif(artery.curve, _GIVEN_TIME_SD_S, np.zeros_like(tissue))
            else:
                fitted = fit_aif(artery, tissue, times_s, scan.modality, notes)
            vessels = paired(replace(artery, curve=fitted.curve), is_pure=True)
            if is_measured_by_mr and concentration != "kjolby":
                vessels = scaled_to_normal(vessels, tissue, times_s, notes)
            maps = modelled_maps(pool, contrast, denoised, replace(fitted, curve=vessels.aif), notes)
    else:
        vessels = paired(artery, is_pure=is_curve)
        maps = fit_maps(corrected.denoised[0], vessels.aif, contrast.csf, method, scan.modality, notes)
    return FittedMaps(
        **vars(maps),
        corrected=corrected,
        aif=aif,
        vof=vof,
        vessels=vessels,
        method=method,
        concentration=concentration,
        notes=notes,
    )


def _given_vessel(setting: str, given: Mask | Curve, contrast: Concentration, notes: Notes) -> VesselCurve:
    curves, option = contrast.curves, named[setting]
    if isinstance(given, Curve):
        curve, where = given.at(curves.times_s), Mask.empty(curves.mask.grid)
        curve -= curve[curves.times_s <= contrast.arrival_s].mean()
    elif (where := binned_to(given, curves.mask.grid) & curves.mask).count:
        curve = curves.values[curves.rows(where)].mean(axis=0, dtype=np.float64)
    else:
        raise InputError(f"{option}: nothing could be measured in this mask. Draw it further inside the slab.")
    if not curve.sum() > 0:
        raise InputError(f"{option}: this doesn't rise with the contrast. Give a vessel's mask, or its concentration.")
    return VesselCurve(curve, where, times_s=curves.times_s, given=given, notes=notes)
