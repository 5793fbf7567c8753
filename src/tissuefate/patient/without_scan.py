"""A patient from other software's maps, or from diffusion images alone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from ..anatomy.ct_brain import ct_csf
from ..anatomy.midline import find_midline
from ..anatomy.mr_brain import brain_among
from ..anatomy.size import check_brain_size
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..diffusion.images import DiffusionImages
from ..diffusion.maps import diffusion_maps
from ..image import Grid, Image, Mask, Transform
from ..image.quantities import LABELS
from ..lesion.regions import Anatomy
from ..lesion.rules import CONVENTIONAL
from .diffusion import AlignedDiffusion, align_diffusion, carried, read_core
from .given import given_mask, read_given
from .imported import measured_parts, note_discord, note_gaps, note_strangers, off_scale
from .maps import IMPORTED, Maps
from .patient import Patient
from .regions import with_regions
from .settings import Settings


def from_diffusion(images: DiffusionImages, settings: Settings, notes: Notes) -> Patient:
    """They have a core, but no maps and no penumbra."""
    given = read_given(settings, images.grid, notes)
    own = diffusion_maps(images, notes, brain=given_mask(given, "brain_mask"))
    notes.add("There is no perfusion scan or map, so hypoperfused tissue and penumbra can't be computed.")
    patient = Patient(
        images.grid,
        settings,
        notes,
        {"modality": "mr", "side_is_known": images.side_is_known},
        given,
        working_anatomy=Anatomy(own.brain, own.csf, Mask.empty(own.brain.grid), own.midline.left(own.brain.grid)),
        midline=own.midline,
        images={"baseline": own.t2},
        diffusion=AlignedDiffusion(own.adc, own.core, own, Transform(np.eye(4), "diffusion", "admission")),
    )
    return with_regions(patient)


def from_imported(
    stored: Mapping[str, Image],
    settings: Settings,
    notes: Notes,
    *,
    side_is_known: bool,
    scales: Mapping[str, float],
    software: str | None = None,
    plain_ct: Image | None = None,
    scanned: Patient | None = None,
    are_used: bool = True,
) -> Patient:
    """The maps lie on the anatomy of the patient as ``scanned``, if they were. ``scales`` bring them into our units."""
    first = next(iter(stored.values())).grid
    stored = {name: image.resampled_to(first.axial(), nearest=True) for name, image in stored.items()}
    maps = measured_parts(stored, scales)
    # Imported maps can't be read by tissue, which takes the scan's curves.
    settings = replace(settings, method=CONVENTIONAL[0], rule=CONVENTIONAL[1]) if settings.is_default else settings
    if scanned:
        patient = _on_own_voxels(scanned.conventional or scanned, scanned.diffusion, settings, notes)
    else:
        patient = _outlined(maps, first, settings, notes, plain_ct, side_is_known)
    assert patient.working_anatomy
    anatomy, brain = patient.working_anatomy, patient.working_anatomy.brain
    if not first.axial().matches(brain.grid):
        notes.add("The imported maps are on another grid than the scan, and were aligned through world coordinates.")
    maps = {name: image.resampled_to(brain.grid, nearest=True) for name, image in maps.items()}
    for name, image in maps.items():
        inside, whole = (image.measured() & brain).count, image.measured().count
        if inside < 0.05 * brain.count or (scanned and inside < 0.6 * min(whole, brain.count)):
            raise InputError(
                f"The imported {LABELS[name]} has values in only {inside / brain.count:.0%} of the brain. "
                "Check that it is this patient's, and in the same space as their other images."
            )
    maps = {name: image.within(brain) for name, image in maps.items()}
    note_gaps(maps, anatomy.parenchyma, notes, are_used=are_used)
    note_strangers(stored, notes)
    wrong = off_scale(maps, anatomy.parenchyma)
    for problem in wrong.values():
        notes.add(problem, "review")
    if {"cbf", "tmax"} <= set(maps) and "tmax" not in wrong:
        note_discord(maps["cbf"], maps["tmax"], anatomy.parenchyma, anatomy.left, notes)
    patient.acquisition.update(scales=dict(scales), off_scale=wrong)
    made_with = {"source": IMPORTED, "software": software}
    return with_regions(replace(patient, working_maps=Maps("", maps, made_with, wrong)))


def _on_own_voxels(scanned: Patient, diffusion: AlignedDiffusion | None, settings: Settings, notes: Notes) -> Patient:
    """The scan's anatomy without its maps, at the scan's own resolution."""
    anatomy, grid = scanned.axial_anatomy, scanned.grid.axial()
    if diffusion:
        adc, core = diffusion.adc.resampled_to(grid, nearest=True), diffusion.core.resampled_to(grid) & anatomy.brain
        diffusion = replace(diffusion, adc=adc, core=core)
    baseline = scanned.image("baseline").resampled_to(grid)
    acquisition = {name: scanned.acquisition[name] for name in ("modality", "side_is_known")}
    own = scanned.grid, settings, notes, acquisition, scanned.given
    return Patient(
        *own, working_anatomy=anatomy, midline=scanned.midline, images={"baseline": baseline}, diffusion=diffusion
    )


def _outlined(
    maps: dict[str, Image],
    stored_grid: Grid,
    settings: Settings,
    notes: Notes,
    plain: Image | None,
    side_is_known: bool,
) -> Patient:
    """What anatomy the maps give, with any plain CT or diffusion scan."""
    grid = stored_grid.axial()
    given = read_given(settings, grid, notes)
    if (brain := given_mask(given, "brain_mask")) is None:
        # Some software maps the temporal muscles and the scalp too.
        brain = brain_among(reduce(or_, (image.measured() for image in maps.values())))
        notes.method("The brain was taken as the region that the imported maps cover.")
    if brain.volume_ml < 5 or (brain.count > 0.95 * brain.values.size and "brain_mask" not in given):
        raise InputError(f"The imported maps don't outline a brain. Give a mask with {named.brain_mask}.")
    check_brain_size(brain, notes)
    head = plain = plain and plain.resampled_to(grid)
    if plain and not (plain.values_in(brain).size and 10 < np.median(plain.values_in(brain)) < 60):
        raise InputError("The plain CT shows no brain in HU where the maps lie. Leave it out.")
    own_core, csf = read_core(settings, notes), ct_csf(plain, brain) if plain else Mask.empty(grid)
    diffusion = align_diffusion(own_core, plain or next(iter(maps.values())), brain, notes) if own_core else None
    if diffusion and not plain:
        csf = carried(diffusion.own.csf, brain, diffusion.to_perfusion)
        head = diffusion.own.t2.resampled_to(grid, diffusion.to_perfusion)
    elif not plain:
        notes.add("With maps alone, CSF and vessels can't be told from tissue. A `plain_ct` or `adc` would show CSF.")
    # The lesion is the maps' strongest asymmetry, so without a picture of the anatomy only the outline counts.
    midline = find_midline(head or Image(brain.values, grid), brain)
    modality = settings.modality or ("ct" if plain else "mr" if diffusion else None)
    return Patient(
        stored_grid,
        settings,
        notes,
        {"modality": modality, "side_is_known": side_is_known},
        given,
        working_anatomy=Anatomy(brain, csf, Mask.empty(grid), midline.left(grid)),
        midline=midline,
        images={"baseline": head} if head else {},
        diffusion=diffusion,
    )
