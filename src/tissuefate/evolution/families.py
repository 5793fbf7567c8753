"""Feature families: each turns footprints in an admission scan into vectors. The hand-made ones are here."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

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


class Family:
    """Hand-made features are tested one by one, and an embedding as a whole, by its separation index.

    The ``repr`` of a family names its values in the cache, so it must show all that they depend on.
    """

    name: str
    features: tuple[str, ...]
    is_embedding = False

    def describe(self, scan: AdmissionScan, footprints: Sequence[Footprint]) -> Array:
        """(footprint, feature), for footprints that aren't empty. NaN where there is no value."""
        members, hashed = defaultdict(list), hashlib.sha256()
        for row, (number, pixels, kind) in enumerate(footprints):
            members[number].append(row)
            hashed.update(f"{number} {kind} {len(pixels)}".encode() + pixels.tobytes())

        def compute() -> Arrays:
            values = np.empty((len(footprints), len(self.features)), np.float32 if self.is_embedding else float)
            slices = {number: [footprints[row] for row in rows] for number, rows in members.items()}
            for rows, found in zip(members.values(), self.in_slices(scan, slices), strict=True):
                values[rows] = found
            return {"values": values}

        return scan.cached(f"{self!r} {hashed.hexdigest()}", compute)["values"]

    def in_slices(self, scan: AdmissionScan, slices: Mapping[int, list[Footprint]]) -> list[Array]:
        return thread_map(lambda number: self.in_slice(scan, number, slices[number]), slices)

    def in_slice(self, scan: AdmissionScan, number: int, members: list[Footprint]) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class Baseline(Family):
    """The paper's FE1: window statistics in HU, pooled over the footprint."""

    settings: EvolutionSettings
    name = "baseline"
    features = window.NAMES

    def in_slice(self, scan: AdmissionScan, number: int, members: list[Footprint]) -> Array:
        def over(zero_outside: bool) -> Array:
            # The paper's windows reach into the zeros that skull stripping leaves.
            sets = [
                pixels if (kind == "published region") == zero_outside else pixels[:0] for _, pixels, kind in members
            ]
            statistics = partial(window.window_statistics, *plane, zero_outside=zero_outside)
            return pooled(sets, lambda pixels: [statistics(pixels)], len(self.features), self.settings.pooling)

        plane = scan.plane(number)
        return np.fmax(over(False), over(True))


@dataclass(frozen=True)
class Texture(Family):
    """The paper's FE2: every GLCM feature over (x, y, t), and the number of occupied bins."""

    settings: EvolutionSettings
    name = "glcm"
    features = (*glcm.NAMES, "bins")

    def in_slice(self, scan: AdmissionScan, number: int, members: list[Footprint]) -> Array:
        (low, high), scale, width = self.settings.window, self.settings.scale, self.settings.bin_width
        curves, rows = scan.plane(number)
        # fmax turns NaN into a valid code. No footprint holds such a pixel.
        bins = np.subtract(np.minimum(np.fmax(curves, low), high), low, dtype=float)
        bins *= scale
        bins /= (high - low) * width
        codes, grey = bins.astype(np.uint16) + np.uint16(1), np.arange(int(scale / width) + 2)
        return glcm.describe_pixel_sets(codes, grey, rows, [member.pixels for member in members])


@dataclass(frozen=True)
class MapMeans(Family):
    """The maps' means: the yardstick for prediction. They aren't tested."""

    name = "maps"
    features = ("cbf", "cbv", "mtt", "tmax")

    def in_slice(self, scan: AdmissionScan, number: int, members: list[Footprint]) -> Array:
        lacking = np.full(scan.series.brain.values[number].shape, np.nan, np.float32)
        planes = [scan.maps[name].values[number] if name in scan.maps else lacking for name in self.features]

        def at(pixels: Array) -> list[Array]:
            return [np.column_stack([plane.ravel()[pixels] for plane in planes])]

        return pooled([member.pixels for member in members], at, len(planes), "mean")
