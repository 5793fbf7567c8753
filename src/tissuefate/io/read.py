"""Perfusion and diffusion scans, from whatever form they were exported in."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Image
from .dicom.export import Export, open_export
from .dicom.plan import plan_export
from .dicom.read import read_dicom_diffusion
from .files import is_image_file, open_file
from .files.series import is_file_scan, plan_file
from .files.sidecar import read_b_values, read_directions
from .loading import load_scan
from .memory import Source, path_of
from .scan import Modality, Scan
from .timing import GivenTimes
from .values import measured


@dataclass(frozen=True)
class DiffusionScan:
    """Volumes on one grid and their b-values in s/mm², which are None if nothing states them.

    ``directions`` (n, 3) are the gradients', in no particular frame: zero for a trace image, and NaN if unknown.
    """

    images: list[Image]
    b_values: list[float] | None
    directions: Array


def read_scan(
    source: Source,
    notes: Notes,
    *,
    series: int | None = None,
    frame_times_s: Sequence[float] | None = None,
    frame_interval_s: float | None = None,
    times_only_if_missing: bool = False,
    modality: Modality | None = None,
    coarse: bool = False,
) -> Scan:
    """Read CT perfusion or DSC-MRI from DICOM (a folder, zip or file), or NIfTI, NRRD or MHA (4D, or a folder of 3D).

    Each repair goes into ``notes``. What can't be repaired raises InputError. With ``coarse``, as for any large
    scan, the frames are averaged onto the working grid as they are read.
    """
    path, given = path_of(source), GivenTimes(frame_times_s, frame_interval_s, times_only_if_missing)
    if is_file_scan(source):
        plan = plan_file(source, given, notes)
    else:
        export = source if isinstance(source, Export) else open_export(path, join=True)
        plan = plan_export(export, series, given, notes)
        if modality and plan.modality not in (None, modality):
            raise InputError(
                f"{path}: the headers say {str(plan.modality).upper()}, but {named.modality} says {modality}. "
                "Leave it out."
            )
    return load_scan(plan, modality, notes, coarse=coarse)


def read_diffusion(
    source: Source, notes: Notes, *, b_values: Sequence[float] | None = None, series: int | None = None
) -> DiffusionScan:
    """Read diffusion-weighted volumes. ``b_values`` wins over a .bval file or DICOM's tags.

    DICOM volumes come in order of rising b-value, or of image number if they have none.
    """
    path = path_of(source)
    if is_image_file(source):
        stored = open_file(source, notes)
        images = [Image(measured(values), stored.grid) for values in stored.volumes()]
        found = read_b_values(path) if b_values is None else None
        directions = read_directions(path, len(images))
    else:
        images, found, directions = read_dicom_diffusion(path, notes, series)
    chosen = found if b_values is None else [float(b) for b in b_values]
    if chosen is not None and (len(chosen) != len(images) or not all(0 <= b <= 20_000 for b in chosen)):
        raise InputError(
            f"{path}: its {len(images)} volumes don't fit the b-values {' '.join(f'{b:g}' for b in chosen[:20])}. "
            "Give one for each volume, in s/mm²."
        )
    return DiffusionScan(images, chosen, directions)
