"""A perfusion scan, whatever the format: as its headers lay it out, and as it was read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, Literal

from ..base.arrays import Array, Bools
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Frames, Grid, Series
from .planes import Planes

Modality = Literal["ct", "mr"]

# Maps hold no finer detail than this once they are denoised, so thinner voxels are averaged first.
WORKING_PIXEL_MM, WORKING_SLICE_MM = 1.3, 3.0
# A series of more values than this takes too much of 2 GB as float32. Whole HU halve that, and add 0.3 HU of noise.
MOST_FLOATS = 200_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the headers say. ``volumes`` reads the frames one at a time, as slices for ``planes``.

    ``times_s`` and ``missing`` are (frame, slice). Reading adds to ``missing`` the images that turn out to be damaged.
    ``details`` are further fields of the ``Scan``.
    """

    path: Path
    name: str
    volumes: Callable[[], Iterator[Array]]
    planes: Planes
    grid: Grid
    times_s: Array
    missing: Bools
    time_source: str
    modality: Modality | None
    details: dict[str, Any]


@dataclass(frozen=True)
class Scan:
    """A perfusion scan as it was read.

    Attributes:
        series: The frames, on an axial grid, and their times. CT is in HU, with padding turned into air. Those of a
            scan of over 200 million values are averaged onto the working grid.
        stored_grid: The grid that results are written on: the file's own voxels, in its axis order.
        modality: "ct" or "mr".
        time_source: Where the times came from.
        side_is_known: Whether the header establishes the patient's left.
        echo_time_s: For MRI.
        field_strength_t: For MRI.
        headers: Those of one time point's DICOM files. They name the patient, and serve only the DICOM export.
        notes: The repairs of ``tissuefate.read_scan``.
        unaveraged: If ``series`` was averaged as it was read, a way to read the frames again.
    """

    series: Series
    stored_grid: Grid
    modality: Modality
    time_source: str
    side_is_known: bool = True
    echo_time_s: float | None = None
    field_strength_t: float | None = None
    headers: tuple[bytes, ...] = field(default=(), repr=False)
    notes: Notes = field(default_factory=Notes, compare=False)
    unaveraged: Frames | None = field(default=None, repr=False, compare=False)

    @property
    def full_size(self) -> Frames:
        """The frames on the file's own voxels, one at a time."""
        return self.unaveraged or self.series.one_by_one()

    @property
    def largest(self) -> float:
        """About the most by which a value differs from 0. One voxel can be twice as bright as any block of them."""
        return max(float(self.series.values.max()), -float(self.series.values.min())) * (2 if self.unaveraged else 1)

    def at_times(self, times_s: Array) -> "Scan":
        """The scan with other times.

        Args:
            times_s: Those of the file's own slices, as (frame, slice).

        Returns:
            A new scan.
        """
        frames, step = replace(self.full_size, times_s=times_s), self.series.grid.spacing_mm[0]
        series = replace(self.series, times_s=frames.binned_times(round(step / frames.grid.spacing_mm[0])))
        return replace(self, series=series, unaveraged=self.unaveraged and frames)


def averaged(frames: Frames, modality: Modality | None) -> Series:
    """On the working grid."""
    factors = frames.grid.factors_for(WORKING_PIXEL_MM, WORKING_SLICE_MM)
    is_large = len(frames.times_s) * prod(frames.grid.binned(factors).shape) > MOST_FLOATS
    return frames.binned(factors, rounded=is_large and modality == "ct")


def on_working_grid(scan: Scan) -> Series:
    return scan.series if scan.unaveraged else averaged(scan.full_size, scan.modality)


def require_headers(headers: tuple[bytes, ...]) -> tuple[bytes, ...]:
    if not headers:
        raise InputError(
            f"{named.dicom}: the scan isn't DICOM, so there is no study to join. Give the DICOM export instead."
        )
    return headers
