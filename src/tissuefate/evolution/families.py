"""Feature families: each turns footprints in an admission scan into vectors. The hand-made ones are here."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from ..base.arrays import Array
from ..base.parallel import thread_map
from ..image import Image, Mask
from ..patient.series import BrainSeries
from . import glcm, window
from .pooling import pooled
from .samples import Footprint
from .settings import EvolutionSettings

Arrays = dict[str, Array]
_MR_BASELINE = 50.0


@dataclass(frozen=True, eq=False)
class AdmissionScan:
    """All that a family may look at. ``cached`` is ``Patient.cached``."""

    series: BrainSeries
    modality: str | None = "ct"
    maps: Mapping[str, Image] = field(default_factory=dict)
    cached: Callable[[str, Callable[[], Arrays]], Arrays] = lambda name, compute: compute()

    def plane(self, number: int) -> tuple[Array, Array]:
        """One slice's curves (pixel, frame), and for each pixel its row among them, or -1 outside the brain."""
        inside = self.series.brain.values[number]
        curves, rows = self.series.slice_curves(number), np.full(inside.shape, -1, np.int32)
        rows[inside] = np.arange(len(curves))
        return curves if self.modality == "ct" else curves * self._mr_gain, rows

    def measured(self) -> Mask:
        """The brain that stayed in the slab for every frame."""
        brain = self.series.brain
        gone = thread_map(lambda number: np.isnan(self.plane(number)[0].sum(axis=1)), range(brain.grid.shape[0]))
        values = brain.values.copy()
        values[brain.values] = ~np.concatenate(gone)
        return Mask(values, brain.grid)

    @cached_property
    def _mr_gain(self) -> np.float32:
        """MR signal has no unit, so the brain's median before the bolus is put at the middle of the CT window."""
        times_s = self.series.times_s[:, 0]
        before = max(int(np.sum(times_s <= self.series.arrival_s)), 1)
        return np.float32(_MR_BASELINE / np.nanmedian(self.series.curves()[:, before // 2 : before]))


class Family(Protocol):
    """Hand-made features are tested one by one, and an embedding as a whole, by its separation index."""

    @property
    def name(self) -> str: ...

    @property
    def features(self) -> tuple[str, ...]: ...

    @property
    def is_embedding(self) -> bool: ...

    def describe(self, scan: AdmissionScan, footprints: Sequence[Footprint]) -> Array:
        """(footprint, feature), for footprints that aren't empty. NaN where there is no value."""


def by_slice(
    footprints: Sequence[Footprint],
    features: int,
    describe: Callable[[int, list[Footprint]], Array],
    *,
    threads: bool = True,
) -> Array:
    """Describe the footprints of each slice together, and give the rows in the first order."""
    members, result = defaultdict(list), np.empty((len(footprints), features))
    for row, footprint in enumerate(footprints):
        members[footprint.slice].append(row)

    def one(number: int) -> None:
        result[members[number]] = describe(number, [footprints[row] for row in members[number]])

    thread_map(one, members) if threads else list(map(one, members))
    return result


@dataclass(frozen=True)
class Baseline:
    """The paper's FE1: window statistics in HU, pooled over the footprint."""

    settings: EvolutionSettings
    name = "baseline"
    features = window.NAMES
    is_embedding = False

    def describe(self, scan: AdmissionScan, footprints: Sequence[Footprint]) -> Array:
        # The paper's windows reach into the zeros that skull stripping leaves.
        stripped = np.array([footprint.kind == "published region" for footprint in footprints], bool)
        result = np.empty((len(footprints), len(self.features)))
        for zero_outside in (False, True):
            rows = np.flatnonzero(stripped == zero_outside).tolist()
            result[rows] = self._describe(scan, [footprints[row] for row in rows], zero_outside)
        return result

    def _describe(self, scan: AdmissionScan, footprints: Sequence[Footprint], zero_outside: bool) -> Array:
        def one(number: int, members: list[Footprint]) -> Array:
            def compute(pixels: Array) -> list[Array]:
                return [window.window_statistics(*scan.plane(number), pixels, zero_outside=zero_outside)]

            return pooled([member.pixels for member in members], compute, len(self.features), self.settings.pooling)

        return by_slice(footprints, len(self.features), one)


@dataclass(frozen=True)
class Texture:
    """The paper's FE2: every GLCM feature over (x, y, t), and the number of occupied bins."""

    settings: EvolutionSettings
    name = "glcm"
    features = (*glcm.NAMES, "bins")
    is_embedding = False

    def describe(self, scan: AdmissionScan, footprints: Sequence[Footprint]) -> Array:
        (low, high), scale, width = self.settings.window, self.settings.scale, self.settings.bin_width

        def one(number: int, members: list[Footprint]) -> Array:
            curves, rows = scan.plane(number)
            # fmax turns NaN into a valid code. No footprint holds such a pixel.
            bins = np.subtract(np.minimum(np.fmax(curves, low), high), low, dtype=float)
            bins *= scale
            bins /= (high - low) * width
            codes, grey = bins.astype(np.uint16) + np.uint16(1), np.arange(int(scale / width) + 2)
            return glcm.describe_pixel_sets(codes, grey, rows, [member.pixels for member in members])

        return by_slice(footprints, len(self.features), one)


@dataclass(frozen=True)
class MapMeans:
    """The maps' means: the yardstick for prediction. They aren't tested."""

    name = "maps"
    features = ("cbf", "cbv", "mtt", "tmax")
    is_embedding = False

    def describe(self, scan: AdmissionScan, footprints: Sequence[Footprint]) -> Array:
        def one(number: int, members: list[Footprint]) -> Array:
            def compute(pixels: Array) -> list[Array]:
                values = np.full((len(pixels), len(self.features)), np.nan)
                for column, name in enumerate(self.features):
                    if name in scan.maps:
                        values[:, column] = scan.maps[name].values[number].ravel()[pixels]
                return [values]

            return pooled([member.pixels for member in members], compute, len(self.features), "mean")

        return by_slice(footprints, len(self.features), one)
