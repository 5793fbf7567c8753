"""One patient's diffusion scan, from files to the core and the atlas."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..anatomy.atlas import AtlasFit, fit_atlas
from ..base.errors import InputError
from ..base.notes import Notes, Quality
from ..base.output import check_output, output_folder
from ..diffusion.adc import average_shells, geometric_mean, near_b_1000
from ..diffusion.core import CORE_ADC
from ..diffusion.maps import DiffusionImages, DiffusionMaps, diffusion_maps
from ..image import Grid, Image, Mask
from ..io.files import is_image_file, open_file
from ..io.images import read_image, read_mask, write_image, write_labels
from ..io.memory import takes_images
from ..io.read import read_diffusion
from ..report.overlay import core_picture
from .summaries import write_summary

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True, eq=False)
class DiffusionResult:
    """The maps and the atlas are on an axial grid. ``grid`` is the input's own, on which they are written."""

    maps: DiffusionMaps
    atlas: AtlasFit
    grid: Grid
    side: str | None
    notes: Notes

    @property
    def quality(self) -> Quality:
        return self.notes.quality

    @property
    def core_ml(self) -> float | None:
        """None if quality control failed."""
        return None if self.quality == "failed" else self.maps.core.volume_ml


@takes_images
def analyse_diffusion(
    *,
    dwi: Paths = (),
    adc: str | Path | None = None,
    output: str | Path | None = None,
    b_values: Sequence[float] | None = None,
    seeds: str | Path | None = None,
    brain_mask: str | Path | None = None,
    atlas: str | Path | None = None,
    threshold: float = CORE_ADC,
    dwi_series: int | None = None,
    adc_series: int | None = None,
) -> DiffusionResult:
    """Find the brain, CSF, core and atlas regions from a DWI, an ADC map or both, and write them to ``output``.

    ``dwi`` is one path or several, and ``b_values`` covers their volumes in order. ``seeds`` is a mask that replaces
    the automatic seeds, and ``atlas`` a label image in MNI space. ``threshold`` is in 10⁻⁶ mm²/s.
    """
    if output is not None:
        check_output(Path(output), "diffusion")
    notes = Notes()
    images = read_diffusion_images(dwi, adc, notes, b_values=b_values, dwi_series=dwi_series, adc_series=adc_series)
    labels = None if atlas is None else read_image(atlas, notes)
    maps = diffusion_maps(
        images,
        notes,
        seeds=None if seeds is None else read_mask(seeds, None, notes),
        brain=None if brain_mask is None else read_mask(brain_mask, images.grid, notes),
        threshold=threshold,
    )
    # The ADC has the same scale on every scanner, and no coil shading.
    fit = fit_atlas(maps.adc, maps.brain, notes, labels=labels)
    side_is_known = header_gives_side(_paths(dwi)[0] if adc is None else adc)
    side = maps.side if side_is_known and notes.quality != "failed" else None
    result = DiffusionResult(maps, fit, images.grid, side, notes)
    if output is not None:
        settings: dict[str, object] = {
            "threshold": threshold,
            "seeds": "automatic" if seeds is None else "given",
            "brain_mask": "automatic" if brain_mask is None else "given",
            "atlas": "built in" if atlas is None else "given",
            "b_values": [images.shells.b_low, images.shells.b_high] if images.shells else None,
        }
        with output_folder(Path(output), "diffusion") as folder:
            _write(result, settings, side_is_known, folder)
    return result


def read_diffusion_images(
    dwi: Paths,
    adc: str | Path | None,
    notes: Notes,
    *,
    b_values: Sequence[float] | None = None,
    dwi_series: int | None = None,
    adc_series: int | None = None,
) -> DiffusionImages:
    """Read what ``--dwi`` and ``--adc`` name. A supplied map is used as it is, and the DWI then only finds seeds."""
    paths = _paths(dwi)
    supplied = None if adc is None else read_image(adc, notes, series=adc_series)
    if not paths:
        if supplied is None:
            raise InputError("There is nothing to analyse. Give --dwi, --adc or both.")
        return DiffusionImages(supplied)
    # b-values for a lone file go to its reader, so that they can stand in for a damaged .bval.
    own = b_values if len(paths) == 1 else None
    scans = [read_diffusion(path, notes, b_values=own, series=dwi_series) for path in paths]
    volumes = [image for scan in scans for image in scan.images]
    if not all(volume.grid.axial().matches(volumes[0].grid.axial()) for volume in volumes):
        raise InputError(f"{paths[-1]}: the DWI files aren't on one grid. Give the images of one acquisition.")
    volumes = [volume.resampled_to(volumes[0].grid) for volume in volumes]
    if b_values is None and all(scan.b_values is not None for scan in scans):
        b_values = [b for scan in scans for b in scan.b_values or ()]
    if supplied is not None and len(volumes) == 1:
        return DiffusionImages(supplied, volumes[0])
    if b_values is None:
        raise InputError(
            f"{paths[0]}: nothing states the b-values. Give one for each of the {len(volumes)} volumes with "
            "--b-values, or put a .bval file beside the image. A lone weighted image also needs --adc."
        )
    if len(b_values) != len(volumes) or not all(0 <= b <= 20_000 for b in b_values):
        raise InputError(f"--b-values: give one for each of the {len(volumes)} volumes, in s/mm².")
    if supplied is None:
        return DiffusionImages(shells=average_shells(volumes, b_values, notes))
    return DiffusionImages(supplied, geometric_mean(volumes, near_b_1000(np.array(b_values))))


def header_gives_side(path: str | Path) -> bool:
    """Whether an image's header establishes the patient's left. DICOM always does."""
    return not is_image_file(Path(path)) or open_file(Path(path), Notes()).side_is_known


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def _write(result: DiffusionResult, settings: dict[str, object], side_is_known: bool, folder: Path) -> None:
    maps, atlas, grid = result.maps, result.atlas, result.grid
    images: dict[str, Image | Mask] = {
        "adc": maps.adc,
        "brain": maps.brain,
        "csf": maps.csf,
        "core": maps.core,
        "core_distance": maps.core_distance_mm,
        "white_matter": atlas.white_matter,
    }
    for name, image in images.items():
        write_image(image.resampled_to(grid), folder / f"{name}.nii.gz")
    hemispheres = Image(2 * maps.brain.values - maps.left.values, maps.brain.grid)
    for name, image in {"hemispheres": hemispheres, "regions": atlas.regions}.items():
        labels = np.nan_to_num(image.resampled_to(grid).values)
        if labels.max() <= 255:
            write_labels(labels, grid, folder / f"{name}.nii.gz")
        else:
            write_image(Image(labels, grid), folder / f"{name}.nii.gz")
    (folder / "core.png").write_bytes(core_picture(maps.adc, maps.dwi, maps.core, maps.brain, side_is_known))

    in_core = atlas.regions.values_in(maps.core)
    by_region = {name: np.sum(in_core == label) * grid.voxel_ml for label, name in atlas.names.items()}
    fields = {
        "core_ml": result.core_ml,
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
    write_summary(folder, fields, settings, result.notes)
