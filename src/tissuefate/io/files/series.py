"""A perfusion scan from one 4D file, or from a folder of 3D files."""

from collections.abc import Iterator

import numpy as np

from ...base.arrays import Array
from ...base.errors import InputError
from ...base.notes import Notes
from ...image.resample import view_on
from ..limits import MIN_FRAMES
from ..memory import Source, path_of
from ..planes import Planes, fit_planes
from ..scan import Modality, Plan
from ..timing import SECONDS, TIME_SETTINGS, GivenTimes, Timing, is_believable, with_slice_offsets
from . import is_image_file, open_file
from .folder import frame_files, open_folder
from .sidecar import START_KEYS, Sidecar
from .stored import Stored

_HEADER_STEP = "the header's time step"
_SQUARE_COSINE = 0.005


def is_file_scan(source: Source) -> bool:
    """Whether ``plan_file`` reads this. Anything else is taken for DICOM."""
    return is_image_file(source) or (path_of(source).is_dir() and bool(frame_files(path_of(source))))


def plan_file(source: Source, given: GivenTimes, notes: Notes) -> Plan:
    path = path_of(source)
    stored, sidecar = open_folder(path, notes) if path.is_dir() else (open_file(source, notes), Sidecar.of(path))
    if stored.frames < MIN_FRAMES:
        what = "a single 3D image" if stored.frames == 1 else f"only {stored.frames} frames"
        raise InputError(
            f"{path}: this holds {what}, not a perfusion scan. Give the 4D series, with {MIN_FRAMES} frames or more."
        )
    times_s, time_source = _times(stored, sidecar, given, notes)
    echo_time_s, field_t = sidecar.number("EchoTime") or stored.echo_time_s, sidecar.number("MagneticFieldStrength")
    if echo_time_s and not 0 < echo_time_s < 1:
        raise InputError(f"{sidecar.path}: an EchoTime of {echo_time_s:g} isn't in seconds, as BIDS asks. Correct it.")
    named: dict[str, Modality] = {"CT": "ct", "MR": "mr", "MRI": "mr"}
    modality = named.get(str(sidecar.fields.get("Modality")).upper(), "mr" if field_t else None)
    axial, planes = stored.grid.axial(), _unshear(stored, notes)

    def volumes() -> Iterator[Array]:
        return (view_on(volume, stored.grid, axial) for volume in stored.volumes())

    return Plan(
        path,
        f"{'3D images' if path.is_dir() else 'one 4D image'} of {stored.frames} frames",
        volumes,
        planes or Planes(axial),
        planes.grid if planes else stored.grid,
        times_s,
        np.zeros(times_s.shape, bool),
        time_source,
        modality,
        {
            "side_is_known": stored.side_is_known,
            "echo_time_s": echo_time_s or None,
            "field_strength_t": field_t or None,
        },
    )


def _times(stored: Stored, sidecar: Sidecar, given: GivenTimes, notes: Notes) -> tuple[Array, str]:
    grid, frames = stored.grid, stored.frames
    direction = str(sidecar.fields.get("SliceEncodingDirection") or "k")
    if direction.removesuffix("-") not in ("i", "j", "k"):
        raise InputError(f"{sidecar.path}: SliceEncodingDirection is {direction!r}, not i, j or k. Correct it.")
    axis = "kji".index(direction[0])
    if (table := sidecar.numbers("FrameSliceTiming", (frames, grid.shape[axis]))) is not None:
        offsets: Array | None = table - table.min(axis=1, keepdims=True)
    elif (offsets := sidecar.numbers("SliceTiming", (grid.shape[axis],))) is not None:
        offsets = offsets[::-1] if direction.endswith("-") else offsets
    else:
        offsets, axis = stored.slice_times_s, stored.slice_axis
    stated = _sidecar_timing(sidecar, frames, table) or stored.timing or _header_timing(stored)
    is_believed = is_believable(stated.starts_s)
    chosen = given.choose(stored.path, frames, stated if is_believed else None, notes)
    if chosen is None:
        step = f" of {stored.step:g} {stored.step_unit or 'with no unit'}" if stated.source == _HEADER_STEP else ""
        raise InputError(
            f"{stored.path}: {stated.source}{step} can't be trusted to time the frames. "
            f"Their real times are needed, in seconds.",
            give=TIME_SETTINGS,
        )
    starts, source = chosen
    if source == _HEADER_STEP and not stored.step_unit:
        notes.add(f"The header's time step of {stored.step:g} has no unit, and was taken as seconds.")

    axial = grid.axial()
    along = int(np.rint(axial.index_map(grid)[axis, 0]))
    if offsets is not None and not along:
        notes.add("The slices weren't acquired axially, so their separate times were left out.", "review")
    if offsets is None or not along:
        return with_slice_offsets(starts, np.zeros(axial.shape[0]), notes), source
    return with_slice_offsets(starts, offsets[..., ::along], notes), source


def _sidecar_timing(sidecar: Sidecar, frames: int, table: Array | None) -> Timing | None:
    if table is not None:
        return Timing(table.min(axis=1), "the sidecar's FrameSliceTiming")
    for key in START_KEYS:
        if (starts := sidecar.numbers(key, (frames,))) is not None:
            return Timing(starts, f"the sidecar's {key}")
    step = sidecar.number("RepetitionTime")
    return None if step is None else Timing(np.arange(frames) * step, "the sidecar's RepetitionTime")


def _header_timing(stored: Stored) -> Timing:
    step, unit = float(f"{stored.step:.7g}"), stored.step_unit
    # Writers that know nothing about time leave a step of 1.
    scale = SECONDS.get(unit, np.nan) if unit else np.nan if step == 1 else 1.0
    return Timing(np.arange(1, stored.frames + 1) * step * scale, _HEADER_STEP)


def _unshear(stored: Stored, notes: Notes) -> Planes | None:
    axial = stored.grid.axial()
    steps = axial.affine[:3, :3].copy()
    cosines = steps / axial.spacing_mm
    skew = np.abs(cosines.T @ cosines - np.eye(3))
    if skew.max() < _SQUARE_COSINE:
        return None
    if skew[1, 2] > 4 * _SQUARE_COSINE:
        raise InputError(f"{stored.path}: the rows and columns of a slice aren't at right angles. Resample it first.")
    normal = np.cross(cosines[:, 1], cosines[:, 2])
    origins = axial.affine[:3, 3] + np.arange(axial.shape[0])[:, None] * steps[:, 0]
    steps[:, 0] = normal * (normal @ steps[:, 0])
    return fit_planes(stored.path, origins, steps, (stored.frames, *axial.shape[1:]), notes)
