"""A patient from their perfusion scan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.parallel import meanwhile
from ..base.spelling import named
from ..diffusion.maps import DiffusionMaps
from ..image import Mask
from ..io import read
from ..io.memory import Source, placed
from ..io.scan import Scan
from ..lesion.certainty import certainty, check_against
from ..lesion.regions import Anatomy
from ..lesion.rules import CONVENTIONAL, DEFAULT
from ..perfusion.concentration import QualityError
from ..perfusion.steps import (
    CorrectedScan,
    FittedMaps,
    VesselCurve,
    compute_maps,
    correct_motion,
    select_aif,
    select_vof,
)
from .diffusion import align_diffusion, read_core
from .given import UserInputs, given_mask, read_given
from .patient import Patient
from .regions import with_regions
from .settings import Settings

Progress = Callable[[str], None]


def read_scan(
    scan: Source | Scan, settings: Settings | None = None, *, affine: Array | None = None, coarse: bool = False
) -> Scan:
    """Read a CT perfusion or DSC-MRI scan.

    Args:
        scan: A DICOM folder or a zip of one, a 4D file, a nibabel image, or an array (x, y, z, t).
        settings: Its ``series``, ``modality``, times and MR sequence win over the headers.
        affine: An array's 4 x 4 matrix to RAS mm.
        coarse: Whether to average thin voxels as they are read, as the analysis would. A large scan always is.

    Returns:
        The scan, with its frames and times in ``series``, and each repair in ``notes``.
    """
    settings, notes = settings or Settings(), Notes()
    if isinstance(scan, Scan):
        notes.include(scan.notes)
    else:
        names = ("series", "frame_times_s", "frame_interval_s", "times_only_if_missing", "modality")
        chosen = {name: getattr(settings, name) for name in names}
        scan = read.read_scan(placed(scan, affine), notes, coarse=coarse, **chosen)
    series = scan.full_size
    if (offsets_s := settings.slice_times_s) is not None:
        frames_s = series.times_s.min(axis=1, keepdims=True)
        if len(offsets_s) != series.grid.shape[0] or not np.ptp(offsets_s) < np.diff(frames_s[:, 0]).min():
            raise InputError(
                f"{named.slice_times_s}: give {series.grid.shape[0]} times in seconds, from the lowest slice up, "
                "all within one frame."
            )
        scan = scan.at_times(frames_s + np.subtract(offsets_s, min(offsets_s)))
    elif scan.modality == "mr" and series.grid.shape[0] > 1 and not np.ptp(series.times_s, axis=1).any():
        notes.add("The scan gives no time for each slice, so slice timing wasn't corrected.", give="slice_times_s")
    return replace(
        scan,
        echo_time_s=settings.echo_time_ms / 1000 if settings.echo_time_ms else scan.echo_time_s,
        field_strength_t=settings.field_strength_t or scan.field_strength_t,
        notes=notes,
    )


def from_scan(scan: Scan | CorrectedScan, settings: Settings, progress: Progress = lambda stage: None) -> Patient:
    """The patient's anatomy and curves, for ``with_lesion``. The frames take most of the memory, and can go between."""
    patient, own_core = _started(scan if isinstance(scan, Scan) else scan.scan, settings)
    progress("Correcting motion and finding the brain")
    if isinstance(scan, Scan):
        vessels = [mask for name in ("aif", "vof") if (mask := given_mask(patient.given, name))]
        try:
            scan = correct_motion(scan, given_mask(patient.given, "brain_mask"), vessels)
        except QualityError as failure:
            patient.notes.include(failure.notes)
            return patient
    return _with_anatomy(patient, scan, own_core)


def with_lesion(patient: Patient, progress: Progress = lambda stage: None) -> Patient:
    """With maps and regions, as far as quality control allows."""
    scan, given, settings = patient.corrected, patient.given, patient.settings
    if scan is None:
        return patient
    progress("Finding the AIF and the VOF")
    try:
        aif = select_aif(scan, given.get("aif"))
        vof = select_vof(scan, aif, given_mask(given, "vof")) if "vof" in given else None
        progress("Making maps, and finding core and penumbra")
        with meanwhile(partial(_maps_as, settings.as_published(*CONVENTIONAL), scan, aif, vof)) as conventional:
            maps = conventional() if settings.is_conventional else _maps_as(settings, scan, aif, vof)
            return _with_maps(patient, maps, conventional)
    except QualityError as failure:
        patient.notes.include(failure.notes)
        return patient


def from_fitted(maps: FittedMaps, settings: Settings) -> Patient:
    """The maps bring their own method, AIF and VOF."""
    pooled = maps.relative is not None
    if (settings.aif, settings.vof) != (None, None) or (settings.reading_was_chosen and settings.is_default != pooled):
        raise InputError("The settings ask for other maps than these. Give the AIF, VOF and method to compute_maps.")
    rule = CONVENTIONAL[1] if settings.is_default and maps.method == DEFAULT[0] and not pooled else settings.rule
    settings = replace(settings, method=maps.method, rule=rule, concentration=maps.concentration)
    patient, own_core = _started(maps.corrected.scan, settings)
    conventional = partial(_maps_as, settings.as_published(*CONVENTIONAL), maps.corrected, maps.aif, maps.vof)
    return _with_maps(_with_anatomy(patient, maps.corrected, own_core), maps, conventional)


def read_as(patient: Patient, settings: Settings) -> Patient:
    """The same scan, AIF and VOF by another method and rule, with only that reading's notes."""
    own = patient.working_maps
    assert isinstance(own, FittedMaps)
    return _read(replace(patient, settings=settings), _maps_as(settings, own.corrected, own.aif, own.vof))


def _maps_as(settings: Settings, scan: CorrectedScan, aif: VesselCurve, vof: VesselCurve | None) -> FittedMaps:
    return compute_maps(
        scan, aif, vof, settings.method, pooled=settings.is_default, concentration=settings.concentration
    )


def _started(scan: Scan, settings: Settings) -> tuple[Patient, DiffusionMaps | None]:
    """Whatever else the settings name is read now, so that a refusal needn't wait for the maps."""
    grid, notes = scan.stored_grid.axial(), Notes()
    notes.include(scan.notes)
    acquisition = {
        "modality": scan.modality,
        "matrix": list(grid.shape[::-1]),
        "spacing_mm": grid.spacing_mm[::-1].round(3).tolist(),
        "frames": len(scan.series),
        "duration_s": round(float(scan.series.times_s.max()), 2),
        **{name: getattr(scan, name) for name in ("echo_time_s", "field_strength_t", "time_source", "side_is_known")},
    }
    patient = Patient(scan.stored_grid, settings, notes, acquisition, read_given(settings, grid, notes), scan.headers)
    return patient, read_core(settings, notes)


def _with_anatomy(patient: Patient, corrected: CorrectedScan, own_core: DiffusionMaps | None) -> Patient:
    contrast, notes = corrected.contrast, patient.notes
    if "brain_mask" in patient.given and not corrected.given_brain:
        raise InputError("The brain of this scan is already found. Give the brain mask to correct_motion.")
    notes.include(corrected.notes)
    brain: UserInputs = {"brain_mask": corrected.given_brain} if corrected.given_brain else {}
    return replace(
        patient,
        given=patient.given | brain,
        corrected=corrected,
        working_anatomy=Anatomy(
            contrast.brain, contrast.csf, contrast.vessels, contrast.midline.left(contrast.brain.grid)
        ),
        midline=contrast.midline,
        images={"baseline": contrast.baseline, "mip": contrast.mip},
        diffusion=align_diffusion(own_core, contrast.baseline, contrast.brain, notes) if own_core else None,
    )


def _read(patient: Patient, maps: FittedMaps) -> Patient:
    assert patient.working_anatomy
    contrast, notes = maps.corrected.contrast, Notes()
    notes.include(maps.notes)
    csf: Mask = contrast.fluid if patient.settings.is_default else contrast.csf
    unread = replace(patient, certainty=None, conventional=None, default=None, forecast=None)
    return with_regions(
        replace(unread, notes=notes, working_anatomy=replace(patient.working_anatomy, csf=csf), working_maps=maps)
    )


def _with_maps(patient: Patient, maps: FittedMaps, conventional_maps: Callable[[], FittedMaps]) -> Patient:
    """With the regions of the chosen reading, the ranges of the default one, and the conventional one beside them."""
    settings, notes = patient.settings, patient.notes
    vessels = {name: vessel for name, vessel in (("aif", maps.aif), ("vof", maps.vof)) if vessel}
    chosen = _read(
        replace(patient, given=patient.given | {n: one.given for n, one in vessels.items() if one.given}), maps
    )
    notes.include(*(vessel.notes for vessel in vessels.values()), maps.corrected.denoised[1], chosen.notes)
    if notes.quality == "failed" or not chosen.regions:
        return replace(chosen, notes=notes, regions=None)
    if settings.is_default:
        maps.corrected.contrast.motion.check_slab_ends(chosen.regions.hypoperfused, notes)

    default, conventional = (settings.as_published(*reading) for reading in (DEFAULT, CONVENTIONAL))
    modelled, ranges = chosen if settings.is_default else read_as(chosen, default), None
    rule = settings.thresholds
    # The default reading's ranges say nothing about a user's thresholds on another method's maps.
    if modelled.regions and isinstance(modelled.working_maps, FittedMaps) and (settings.is_default or not rule.own):
        brain = maps.corrected.contrast.brain
        ranges = certainty(
            modelled.working_maps,
            modelled.regions,
            modelled.settings.thresholds,
            brain,
            notes if settings.is_default else Notes(),
            chosen.diffusion.own.mixed_share if chosen.diffusion else 0.0,
        )
    if ranges and modelled.regions and not settings.is_default:
        check_against(chosen.regions, modelled.regions, ranges, notes, is_conventional=settings.is_conventional)
    elif not (ranges or rule.own):
        text = "The model-based reading of this scan failed, so these volumes have no range and no check."
        notes.add(text, "ok" if settings.is_conventional else "review")
    if rule.own or not settings.is_conventional:
        notes.method("The conventional reading beside it used bSVD, Tmax > 6 s and rCBF < 30 % of the healthy side.")
    is_beside = settings.is_conventional and not (chosen.diffusion or rule.own)
    beside = chosen if is_beside else _read(replace(chosen, diffusion=None, settings=conventional), conventional_maps())
    return replace(chosen, notes=notes, certainty=ranges, conventional=beside, default=modelled)
