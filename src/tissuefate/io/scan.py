"""A perfusion scan as it was read, whatever the format."""

from dataclasses import dataclass
from typing import Literal

from ..image import Grid, Series

Modality = Literal["ct", "mr"]


@dataclass(frozen=True)
class Scan:
    """CT values are in HU, with padding turned into air.

    ``stored_grid`` is the grid that results are written on: the series' own voxels, in the file's axis order.
    """

    series: Series
    stored_grid: Grid
    modality: Modality
    time_source: str
    side_is_known: bool = True
    echo_time_s: float | None = None
    field_strength_t: float | None = None
