"""Writing NIfTI-1. The header is packed here, since importing nibabel takes longer than writing a patient's maps."""

import json
import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

from ...base.arrays import Array
from ...image import Grid, Image, Mask, Series
from ..scan import Scan
from .sidecar import beside

_DATATYPES = {"uint8": 2, "int16": 4, "float32": 16}
_MM, _SECONDS, _SCANNER, _DATA_OFFSET, _GZIP = 2, 8, 1, 352, 31


def write_image(image: Image | Mask, path: Path) -> None:
    """Write float32, or uint8 for a mask. The same image always gives the same bytes."""
    _write(image.values.view(np.uint8) if isinstance(image, Mask) else image.values, image.grid, path)


def write_labels(values: Array, grid: Grid, path: Path) -> None:
    labels = values.astype(np.uint8)
    if values.shape != grid.shape or not np.array_equal(labels, values):
        raise ValueError(f"Labels must be whole numbers from 0 to 255, of shape {grid.shape}.")
    _write(labels, grid, path)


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
    _write(series.values, series.grid, path, float(steps[0]) if steps.size and np.allclose(steps, steps[0]) else 0.0)
    known = {key: value for key, value in fields.items() if value is not None}
    beside(Path(path), ".json").write_text(json.dumps(known, allow_nan=False))


def _write(values: Array, grid: Grid, path: Path, step_s: float = 0.0) -> None:
    blocks = (np.ascontiguousarray(part, values.dtype.newbyteorder("<")).data.cast("B") for part in values)
    with Path(path).open("wb") as file:
        if not str(path).endswith(".gz"):
            file.writelines([_header(values, grid, step_s), *blocks])
            return
        packer = isal_zlib.compressobj(1, wbits=_GZIP)
        file.write(packer.compress(_header(values, grid, step_s)))
        file.writelines(map(packer.compress, blocks))
        file.write(packer.flush())


def _header(values: Array, grid: Grid, step_s: float) -> bytes:
    affine = grid.affine[:3, [2, 1, 0, 3]]
    sizes = grid.spacing_mm[::-1]
    cosines = affine[:, :3] / sizes
    handedness = np.sign(np.linalg.det(cosines))
    # A quaternion can't hold a shear, and a qform that is only nearly right would contradict the sform.
    qform_code = _SCANNER if np.allclose(cosines.T @ cosines, np.eye(3), atol=0.005) else 0
    header = bytearray(_DATA_OFFSET)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, values.ndim, *values.shape[::-1], *[1] * (7 - values.ndim))
    struct.pack_into("<2h", header, 70, _DATATYPES[values.dtype.name], 8 * values.itemsize)
    struct.pack_into("<11f", header, 76, handedness, *sizes, step_s, 0, 0, 0, _DATA_OFFSET, 1, 0)
    header[123] = _MM | (_SECONDS if values.ndim == 4 else 0)
    turn = _quaternion(cosines * [1, 1, handedness])
    struct.pack_into("<2h18f", header, 252, qform_code, _SCANNER, *turn[1:], *affine[:, 3], *affine.ravel())
    header[344:348] = b"n+1\0"
    return bytes(header)


def _quaternion(rotation: Array) -> Array:
    """The unit quaternion (a, b, c, d) of a rotation, with a >= 0 as NIfTI asks."""
    outer = np.empty((4, 4))
    outer[0, 0] = 1 + np.trace(rotation)
    outer[0, 1:] = outer[1:, 0] = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    outer[1:, 1:] = rotation + rotation.T + (1 - np.trace(rotation)) * np.eye(3)
    # Each row is a multiple of the quaternion; the longest is the least touched by rounding.
    row = outer[np.diag(outer).argmax()]
    return row / np.linalg.norm(row) * (-1 if row[0] < 0 else 1)
