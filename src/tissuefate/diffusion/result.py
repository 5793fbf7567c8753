"""One diffusion scan's core and atlas regions, and their folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..anatomy.atlas import AtlasFit, fit_atlas
from ..anatomy.midline import HEMISPHERES, hemisphere_labels
from ..base.notes import Notes, Quality
from ..base.summaries import write_summary
from ..image import Grid, Image, Mask
from ..io.images import read_image, read_mask, write_image, write_labels
from .images import DiffusionImages
from .maps import DiffusionMaps, diffusion_maps

_File = str | Path | None


@dataclass(frozen=True, eq=False)
class DiffusionResult:
    """The maps and the atlas are on an axial grid. ``grid`` is the input's own, on which they are written."""

    maps: DiffusionMaps
    atlas: AtlasFit
    grid: Grid
    side_is_known: bool
    settings: dict[str, object]
    notes: Notes

    @property
    def side(self) -> str | None:
        return self.maps.side if self.side_is_known and self.quality != "failed" else None

    @property
    def quality(self) -> Quality:
        return self.notes.quality

    @property
    def core_ml(self) -> float | None:
        """None if quality control failed."""
        return None if self.quality == "failed" else self.maps.core.volume_ml

    @property
    def dwi_bright_ml(self) -> float | None:
        """The DWI-bright lesion, core included. None without a DWI, or if quality control failed."""
        return None if self.quality == "failed" else self.maps.bright_ml


def core_and_regions(
    images: DiffusionImages, seeds: _File, brain: _File, atlas: _File, threshold: float | None, notes: Notes
) -> DiffusionResult:
    labels = None if atlas is None else read_image(atlas, notes)
    given_seeds = None if seeds is None else read_mask(seeds, None, notes)
    given_brain = None if brain is None else read_mask(brain, images.grid, notes)
    maps = diffusion_maps(images, notes, seeds=given_seeds, brain=given_brain, threshold=threshold)
    # The ADC has the same scale on every scanner, and no coil shading.
    fit = fit_atlas(maps.adc, maps.brain, notes, labels=labels)
    settings: dict[str, object] = {
        "threshold": maps.threshold,
        "seeds": "automatic" if seeds is None else "given",
        "brain_mask": "automatic" if brain is None else "given",
        "atlas": "built in" if atlas is None else "given",
        "b_values": [images.shells.b_low, images.shells.b_high] if images.shells else None,
    }
    return DiffusionResult(maps, fit, images.grid, images.side_is_known, settings, notes)


def write_diffusion(result: DiffusionResult, folder: Path) -> None:
    maps, atlas, grid = result.maps, result.atlas, result.grid
    images: dict[str, Image | Mask] = {
        "adc": maps.adc,
        "brain": maps.brain,
        "csf": maps.csf,
        "core": maps.core,
        "core_distance": maps.core_distance_mm,
        "white_matter": atlas.white_matter,
    }
    if maps.bright is not None:
        images["dwi_bright"] = maps.bright
    for name, image in images.items():
        write_image(image.resampled_to(grid), folder / f"{name}.nii.gz")
    halves = hemisphere_labels(maps.brain.resampled_to(grid), maps.left)
    write_labels(halves, grid, folder / "hemispheres.nii.gz", HEMISPHERES)
    write_labels(atlas.regions.resampled_to(grid).values, grid, folder / "regions.nii.gz", atlas.names)
    in_core = atlas.regions.values_in(maps.core)
    by_region = {name: np.sum(in_core == label) * grid.voxel_ml for label, name in atlas.names.items()}
    fields = {
        "core_ml": result.core_ml,
        "dwi_bright_ml": result.dwi_bright_ml,
        "side": result.side,
        "core_by_region_ml": None if result.core_ml is None else by_region,
        "brain_ml": maps.brain.volume_ml,
        "csf_ml": maps.csf.volume_ml,
        "adc_unit": "1e-6 mm2/s",
        "adc_input_unit": maps.adc_unit,
        "voxels_left_out": maps.voxels_left_out,
        "regions": atlas.names,
        "mni_to_scan": atlas.to_patient.matrix.tolist(),
    }
    write_summary(folder, fields, result.settings, result.notes)
