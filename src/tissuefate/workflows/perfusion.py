"""One patient, from the scanner's export to maps, regions and volumes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..anatomy.midline import find_midline
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.output import check_output
from ..image import Grid, Image, Mask
from ..io.curves import read_curve
from ..io.files import is_image_file
from ..io.images import read_mask
from ..io.read import read_scan
from ..io.scan import Scan
from ..lesion.regions import Anatomy, find_regions
from ..lesion.rules import RULES
from ..perfusion.bolus import check_bolus, tissue_curve
from ..perfusion.concentration import Concentration, NoBrainError, ct_concentration
from ..perfusion.curves import spline_weights
from ..perfusion.denoise import denoise
from ..perfusion.maps import fit_maps
from ..perfusion.vessels import Vessel, find_artery, find_vein, given_artery, pair_vessels, vessel_mask
from .result import Given, PerfusionResult
from .settings import Settings

Progress = Callable[[str], None]

# Maps hold no finer detail than this once they are denoised, so thinner voxels are averaged first.
_WORKING_PIXEL_MM, _WORKING_SLICE_MM = 1.3, 3.0


def analyse_perfusion(
    scan: str | Path | Scan,
    output: str | Path | None = None,
    settings: Settings | None = None,
    *,
    progress: Progress = lambda stage: None,
) -> PerfusionResult:
    """Make perfusion maps, core and penumbra from a DICOM folder, a zip of one, or a 4D NIfTI.

    With ``output``, the patient's folder is written there. ``progress`` is told the name of each stage.
    Input that can't be read raises InputError. A scan that fails quality control gives a result without volumes.
    """
    settings, notes = settings or Settings(), Notes()
    if output is not None:
        check_output(Path(output), "perfusion")
    progress("Reading the scan")
    if not isinstance(scan, Scan):
        scan = read_scan(
            scan,
            notes,
            series=settings.series,
            frame_times_s=settings.frame_times_s,
            frame_interval_s=settings.frame_interval_s,
            modality=settings.modality,
        )
    result = _analyse(scan, settings, notes, progress)
    if output is not None:
        progress("Writing the maps and the report")
        result.save(output)
    return result


def _analyse(scan: Scan, settings: Settings, notes: Notes, progress: Progress) -> PerfusionResult:
    given = _read_given(settings, scan, notes)
    result = PerfusionResult.of(scan, settings, given, notes)
    series = scan.series.binned(scan.series.grid.factors_for(_WORKING_PIXEL_MM, _WORKING_SLICE_MM))

    progress("Correcting motion and finding the brain")
    artery_mask = _coarse(given.aif, series.grid) if isinstance(given.aif, Mask) else Mask.empty(series.grid)
    try:
        contrast = ct_concentration(series, given.brain and _coarse(given.brain, series.grid), artery_mask, notes)
    except NoBrainError:
        notes.add(
            "No brain was found in the scan, or it didn't stay in the slab. Give --brain-mask if it is there.", "failed"
        )
        return result
    curves, times_s = contrast.curves, contrast.curves.times_s
    tissue = tissue_curve(curves)
    left = find_midline(contrast.baseline, contrast.brain).left(series.grid)
    notes.method("The midline was the brain's best plane of symmetry.")
    anatomy = Anatomy(contrast.brain, contrast.csf, Mask.empty(series.grid), left)
    result = replace(result, contrast=contrast, anatomy=anatomy, tissue=tissue)
    if not check_bolus(tissue, times_s, contrast.least, contrast.unit, notes):
        return result

    progress("Finding the artery and the vein")
    steady = Image((contrast.brain - contrast.doubtful).values, series.grid)
    artery = _given_artery(given, artery_mask, contrast, notes) or find_artery(curves, tissue, steady, notes)
    if artery is None:
        return result
    vessels = pair_vessels(artery, find_vein(curves, artery, steady), tissue, times_s, notes)
    anatomy = replace(anatomy, vessels=vessel_mask(curves, tissue) - contrast.doubtful)

    progress("Denoising and deconvolving")
    denoised = denoise(curves, [contrast.csf - contrast.doubtful, anatomy.vessels], contrast.doubtful, notes)
    maps = fit_maps(denoised, vessels, contrast.csf, settings.method, notes)

    progress("Finding core and penumbra")
    regions = find_regions(maps.by_name(), anatomy, RULES[settings.rule], settings.side, notes)
    return replace(
        result, anatomy=anatomy, vessels=vessels, maps=maps, regions=None if notes.quality == "failed" else regions
    )


def _read_given(settings: Settings, scan: Scan, notes: Notes) -> Given:
    def mask(path: str | Path, option: str) -> Mask:
        region = read_mask(path, scan.series.grid, notes)
        if not region.count:
            raise InputError(f"{path}: this mask is empty within the scan. Give another for {option}, or none.")
        return region

    brain = mask(settings.brain_mask, "--brain-mask") if settings.brain_mask else None
    if settings.aif is None:
        return Given(brain, None)
    name = str(settings.aif)
    if is_image_file(Path(name)) or is_image_file(Path(name.rpartition(":")[0])):
        return Given(brain, mask(name, "--aif"))
    times_s, values = read_curve(name)
    frame_times_s = scan.series.times_s.mean(axis=1)
    if times_s is None and len(values) != len(frame_times_s):
        raise InputError(
            f"{name}: it has {len(values)} values for {len(frame_times_s)} frames. "
            "Give one for each, or add a time column."
        )
    times_s = frame_times_s if times_s is None else times_s
    slack_s = 1 + 2 * np.median(np.diff(frame_times_s))
    if len(values) < 4 or times_s[0] > slack_s or not -slack_s < times_s[-1] - frame_times_s[-1] < 300:
        raise InputError(
            f"{name}: its times run from {times_s[0]:g} to {times_s[-1]:g} s, but the scan's from 0 to "
            f"{frame_times_s[-1]:g} s. Give seconds from the first frame, for the whole scan."
        )
    return Given(brain, (times_s, values))


def _given_artery(given: Given, mask: Mask, contrast: Concentration, notes: Notes) -> Vessel | None:
    if given.aif is None:
        return None
    curves = contrast.curves
    source = mask if isinstance(given.aif, Mask) else spline_weights(given.aif[0], curves.times_s) @ given.aif[1]
    if isinstance(source, Mask) and not curves.rows(source).any():
        raise InputError("--aif: the head's movement took this mask out of the slab. Draw it further in.")
    artery = given_artery(curves, source, int(contrast.arrival_s) + 1, notes)
    if not artery.curve.sum() > 0:
        raise InputError("--aif: this curve doesn't rise with the contrast. Give an artery's mask or its curve.")
    return artery


def _coarse(mask: Mask, grid: Grid) -> Mask:
    """The working voxels that the mask fills best, so that even a thin one keeps some."""
    factors = mask.grid.factors_for(_WORKING_PIXEL_MM, _WORKING_SLICE_MM)
    share = Image(mask.values, mask.grid).binned(factors)
    return Mask(share.values >= 0.5 * share.values.max(), grid)
