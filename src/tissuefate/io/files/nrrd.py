"""Reading NRRD, with 3D Slicer's segmentations and sequences."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...base.arrays import Array
from ...base.errors import InputError
from ...image import Grid
from .stored import Stored, no_voxel_size, reading, too_many_axes

_TO_RAS = {"RAS": (1, 1, 1), "LAS": (-1, 1, 1), "LPS": (-1, -1, 1)}
_MM = {"m": 1000.0, "cm": 10.0, "um": 0.001, "micron": 0.001}


def open_nrrd(path: Path) -> Stored:
    with reading(path, "NRRD"):
        header = nrrd.read_header(str(path))
        sizes = [int(size) for size in header["sizes"]]
        if any("color" in kind.lower() for kind in header.get("kinds", [])):
            raise InputError(f"{path}: this holds colours. Export the measured values instead.")
        directions = _directions(path, header)
        space = [axis for axis, step in enumerate(directions) if np.isfinite(step).all() and step[:3].any()][:3]
        other = [axis for axis in range(len(sizes)) if axis not in space]
        if len(space) < 3 or sum(sizes[axis] != 1 for axis in other) > 1:
            raise too_many_axes(path, tuple(sizes))
        name = header.get("space", "").upper().removesuffix("-TIME")
        name = "".join(word[0] for word in name.split("-")) if "-" in name else name[:3]
        affine = np.eye(4)
        affine[:3, :3] = directions[space[::-1], :3].T
        affine[:3, 3] = header.get("space origin", np.zeros(3))[:3]
        affine[:3] *= np.array(_TO_RAS.get(name, _TO_RAS["LPS"]))[:, None]
        affine[:3] *= _MM.get(header.get("space units", ["mm"])[0], 1.0)
        shape = sizes[space[2]], sizes[space[1]], sizes[space[0]]
        time = max(other, key=sizes.__getitem__, default=None)
        step, unit = (0.0, "") if time is None else _step(header, directions, time)
        listed = header.get(f"axis {time} index values") if header.get(f"axis {time} index type") == "numeric" else None
        is_time = time is not None and header.get("labels", [""] * len(sizes))[time] == "time"

        def volumes() -> Iterator[Array]:
            with reading(path, "NRRD"):
                values = nrrd.read(str(path))[0]
            yield from values.transpose(*other, *space[::-1]).reshape(-1, *shape)

        return Stored(
            path,
            Grid(shape, affine),
            1 if time is None else sizes[time],
            volumes,
            # ITK, whose world is LPS, leaves the space unnamed when it has four dimensions.
            side_is_known=name in _TO_RAS or header.get("space dimension") == 4,
            step=step,
            step_unit=unit,
            frame_times_s=_listed_times(listed) if listed and is_time else None,
            segments=_segments(header),
        )


def _directions(path: Path, header: dict[str, Any]) -> Array:
    """A row for each axis: its step in the world, or NaN if it has none."""
    if "space directions" in header:
        return np.asarray(header["space directions"], float)
    if "spacings" not in header:
        raise no_voxel_size(path)
    spacings = np.asarray(header["spacings"], float)
    directions = np.full((len(spacings), 3), np.nan)
    space = np.flatnonzero(np.isfinite(spacings))[:3]
    directions[space] = np.diag(spacings[space])
    return directions


def _step(header: dict[str, Any], directions: Array, axis: int) -> tuple[float, str]:
    if directions.shape[1] == 4:
        return float(directions[axis, 3]), header.get("space units", [""] * 4)[-1]
    blank = [""] * len(directions)
    return float(header["spacings"][axis]) if "spacings" in header else 0.0, header.get("units", blank)[axis]


def _listed_times(text: str) -> Array | None:
    """A Slicer sequence's times, unless they only count the frames."""
    times = np.array(text.split(), float)
    return None if np.array_equal(times, np.arange(len(times))) else times


def _segments(header: dict[str, Any]) -> dict[str, tuple[int, int]]:
    segments: dict[str, tuple[int, int]] = {}
    while (name := header.get(f"Segment{len(segments)}_Name")) is not None:
        number = len(segments)
        # Before Slicer 4.11 each segment had a layer to itself, and neither field.
        layer = header.get(f"Segment{number}_Layer", 0 if header["dimension"] == 3 else number)
        label = header.get(f"Segment{number}_LabelValue", 1)
        segments[f"{name} ({number + 1})" if name in segments else name] = int(layer), int(label)
    return segments
