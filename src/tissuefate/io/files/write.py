"""Writing NIfTI-1. nibabel makes the header, and ISA-L packs the values several times as fast as zlib."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Literal

import nibabel
import numpy as np
from isal import igzip

from ...base.arrays import Array
from ...base.parallel import blocks
from ...image import Grid, Image, Mask, Series
from ...image.resample import nearest
from ..scan import Scan
from .colours import Colour, write_colour_tables
from .meanings import Meaning, meaning_of
from .sidecar import beside

Space = Literal["scanner", "mni"]
# An image is enlarged this many voxels at a time, which stay in the cache.
_SLAB_VOXELS = 2**20


def write_image(
    image: Image | Mask, path: Path, meaning: Meaning | None = None, space: Space = "scanner", onto: Mask | None = None
) -> None:
    """Write float32, or uint8 for a mask. The same image always gives the same bytes.

    The header says what the image shows, which by default the file's name tells. With ``onto``, it is
    ``image.onto(onto)`` that is written, without being held whole.
    """
    if isinstance(image, Mask):
        meaning, intent = (meaning or _named(path, "Mask"))._replace(shown=(0, 1)), "label"
    else:
        meaning, intent = meaning or _named(path, "Image"), "estimate"
    grid, parts = (image.grid, None) if onto is None else (onto.grid, _slabs(image, onto))
    _write(image.values, grid, path, meaning, intent, space, parts=parts)


def _slabs(image: Image | Mask, region: Mask) -> Iterator[Array]:
    for part in blocks(len(region.values), 1 + _SLAB_VOXELS // region.values[0].size):
        yield image.onto(Mask(region.values[part], region.grid.cropped(np.s_[part, :, :]))).values


def write_labels(
    values: Array,
    grid: Grid,
    path: Path,
    names: Mapping[int, str],
    colours: Mapping[str, Colour] | None = None,
    meaning: Meaning | None = None,
    space: Space = "scanner",
    onto: Mask | None = None,
) -> None:
    """Write the smallest integers that hold ``names``, with NaN as 0, and the colour tables beside them."""
    values, top = np.nan_to_num(values) if values.dtype.kind == "f" else values, max(names, default=1)
    labels = values.astype(np.uint8 if top < 2**8 else np.int16 if top < 2**15 else np.int32, copy=False)
    if values.shape != grid.shape or not np.array_equal(labels, values) or labels.max() > top:
        raise ValueError(f"Labels must be whole numbers from 0 to {top}, of shape {grid.shape}.")
    if onto is not None:
        labels, grid = nearest(labels, onto.grid.index_map(grid), onto.grid.shape, 0) * onto.values, onto.grid
    _write(labels, grid, path, (meaning or _named(path, "Labels"))._replace(shown=(0, top)), "label", space)
    write_colour_tables(Path(path), names, colours or {})


def write_series(series: Series | Scan, path: Path) -> None:
    """Write a 4D file and a BIDS sidecar of its times. Given a scan, the sidecar also says how it was acquired."""
    fields: dict[str, object] = {}
    if isinstance(series, Scan):
        fields = {
            "Modality": series.modality.upper(),
            "EchoTime": series.echo_time_s,
            "MagneticFieldStrength": series.field_strength_t,
        }
        series = series.series
    starts = series.times_s.min(axis=1)
    offsets = series.times_s - starts[:, None]
    fields["VolumeTiming"] = starts.tolist()
    if np.allclose(offsets, offsets[0], rtol=0, atol=1e-9):
        fields["SliceTiming"] = offsets[0].tolist() if offsets.any() else None
    else:
        # BIDS has no field for slice times that change from frame to frame, as those of a spiral sweep do.
        fields["FrameSliceTiming"] = series.times_s.tolist()
    steps = np.diff(starts)
    step_s = float(steps[0]) if steps.size and np.allclose(steps, steps[0]) else 0.0
    _write(series.values, series.grid, path, _named(path, "Time series"), "time series", "scanner", step_s)
    known = {key: value for key, value in fields.items() if value is not None}
    beside(Path(path), ".json").write_text(json.dumps(known, allow_nan=False))


def _named(path: Path, otherwise: str) -> Meaning:
    # A name that isn't one of ours could be a patient's ID, and so stays out of the header.
    return meaning_of(Path(path).name.partition(".")[0]) or Meaning(otherwise)


def _write(
    values: Array,
    grid: Grid,
    path: Path,
    meaning: Meaning,
    intent: str,
    space: Space,
    step_s: float = 0.0,
    parts: Iterable[Array] | None = None,
) -> None:
    """Any ``parts`` are written in the place of ``values``."""
    header = _header(values, grid, space, step_s)
    header["descrip"] = f"{meaning.label} ({meaning.unit})" if meaning.unit else meaning.label
    header.set_intent(intent)
    header["cal_min"], header["cal_max"] = meaning.shown or _window(values)
    header.write_to(block := io.BytesIO())
    raw = (np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data.cast("B") for part in parts or values)
    with Path(path).open("wb") as file:
        is_packed = str(path).endswith(".gz")
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as stream:
            stream.writelines(chain([block.getvalue()], raw))


def _window(values: Array) -> tuple[float, float]:
    """With the tissue in the middle of the image at mid-grey. On CT that is close to the usual brain window."""
    first = values[0] if values.ndim == 4 else values
    middle = first[tuple(slice(size // 4, size - size // 4, 1 + size // 64) for size in first.shape)]
    tissue = middle[middle > 0]
    return 0.0, 2 * float(np.median(tissue)) if tissue.size else 1.0


def _header(values: Array, grid: Grid, space: Space, step_s: float) -> nibabel.Nifti1Header:
    affine = grid.affine[:, [2, 1, 0, 3]]
    cosines = grid.affine[:3, :3] / grid.spacing_mm
    header = nibabel.Nifti1Header(endianness="<")
    header.set_data_shape((*values.shape[:-3], *grid.shape)[::-1])
    header.set_data_dtype(np.uint8 if values.dtype == bool else values.dtype)
    header.set_sform(affine, space)
    # A quaternion can't hold a shear, and a qform that is only nearly right would contradict the sform.
    header.set_qform(affine, space if np.allclose(cosines.T @ cosines, np.eye(3), atol=0.005) else "unknown")
    header.set_xyzt_units("mm", "sec" if values.ndim == 4 else None)
    header["pixdim"][4] = step_s
    return header
