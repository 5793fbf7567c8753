"""The one step from a patient's maps to their regions, whoever made the maps."""

from dataclasses import replace

from ..image import Mask
from ..lesion.regions import find_regions, without_ignored
from .given import given_mask
from .imported import bridged, can_apply, only_measured
from .maps import Maps
from .patient import Patient


def with_regions(patient: Patient) -> Patient:
    """Apply the rule. There are no regions if the maps can't bear it, or if the patient's notes say failed."""
    maps, anatomy, diffusion, notes = patient.working_maps, patient.working_anatomy, patient.diffusion, patient.notes
    assert anatomy
    rule, side, grid = patient.settings.thresholds, patient.settings.side, anatomy.brain.grid
    ignored = (given_mask(patient.given, "ignore") or Mask.empty(grid)).resampled_to(grid)
    core = diffusion.core if diffusion else None
    if maps is None or (isinstance(maps, Maps) and not can_apply(rule, maps, notes)):
        kept = diffusion and replace(diffusion, core=without_ignored(diffusion.core, ignored, notes))
        return replace(patient, diffusion=kept)
    if isinstance(maps, Maps):
        # Only what was measured can be judged.
        judged = replace(anatomy, brain=anatomy.brain & maps.images["cbf"].measured())
        images = maps.images | {"tmax": bridged(maps["tmax"])}
        regions = find_regions(images, judged, rule, side, notes, core=core, ignored=ignored, whose="the imported")
        regions = only_measured(regions, rule, maps["tmax"].measured())
    else:
        images, doubtful = maps.by_name() | (maps.relative or {}), maps.corrected.contrast.doubtful
        regions = find_regions(images, anatomy, rule, side, notes, core=core, ignored=ignored, doubtful=doubtful)
    return replace(patient, regions=None if notes.quality == "failed" else regions)
