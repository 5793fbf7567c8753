"""From a plan to a scan. Frames are repaired one at a time, so that a large scan is never held whole."""

from collections.abc import Iterator
from math import prod

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..base.parallel import read_ahead
from ..image import Frames, Series, resample
from .holes import note_holes, without_holes
from .scan import MOST_FLOATS, Modality, Plan, Scan, averaged
from .values import AIR_HU, HIGHEST_HU, PADDING_NOTE, check_baseline, check_hounsfield, has_air, modality_of

_LONGEST_PAUSE_S = 60.0


def load_scan(plan: Plan, modality: Modality | None, notes: Notes, *, coarse: bool) -> Scan:
    """What only the whole scan can show, such as its modality, is put right by reading it again."""
    # A hopeless scan is refused before its pixels are read.
    note_holes(plan.path, plan.missing, plan.times_s, Notes())
    modality, axial = modality or plan.modality, plan.grid.axial()
    reader = _Reader(plan, modality)
    frames = Frames(reader.frames, axial, _axial_times(plan, notes))
    coarse = coarse or len(plan.times_s) * prod(axial.shape) > MOST_FLOATS

    def read() -> Series:
        return averaged(frames, reader.modality) if coarse else frames.whole()

    series = read()
    check_baseline(plan.path, series.values)
    if reader.finds_blanks():
        del series
        series = read()
    note_holes(plan.path, plan.missing, plan.times_s, notes)
    if modality is None:
        modality = modality_of(plan.path, series.values)
        notes.add(f"The header names no modality. The values are those of {'CT' if modality == 'ct' else 'DSC-MRI'}.")
        if modality != reader.modality:
            reader.modality = modality
            del series
            series = read()
    if reader.blank.any():
        notes.add(f"{reader.blank.sum():,} voxels hold NaN or infinity, and were treated as outside the head.")
    if modality == "ct":
        check_hounsfield(plan.path, series.values)
        if reader.is_padded:
            notes.add(PADDING_NOTE)
    if (pause_s := np.diff(series.times_s, axis=0).max()) > _LONGEST_PAUSE_S:
        notes.add(f"The scan pauses for {pause_s:.0f} s, so it may hold more than one acquisition.", "review")
    return Scan(series, plan.grid, modality, plan.time_source, **plan.details, unaveraged=frames if coarse else None)


class _Reader:
    """Each pass over the frames repairs what is known so far. ``blank`` voxels aren't finite in some frame."""

    def __init__(self, plan: Plan, modality: Modality | None) -> None:
        self.plan, self.is_padded = plan, False
        self.modality = modality or ("ct" if has_air(next(plan.volumes())) else "mr")
        self.blank: Array = np.zeros((1, 1, 1), bool)
        self._flat, self._empty = np.zeros((2, *plan.missing.shape), bool)

    def frames(self) -> Iterator[Array]:
        plan, grid = self.plan, self.plan.planes.grid
        for values in without_holes(plan.path, self._cleaned(), plan.missing, plan.times_s):
            values = np.where(self.blank, self._outside, values) if self.blank.any() else values
            values = plan.planes.resample(values, self._outside, plan.times_s)
            yield resample.view_on(values, grid, grid.axial())

    def finds_blanks(self) -> bool:
        """After a pass. A slice that is seldom empty is missing then, as is a frame of one value."""
        is_seldom = self._empty.mean(axis=0) < 1 / 3
        if not is_seldom.all():
            self.blank[~is_seldom] = True
        lost = (self._flat | (self._empty & is_seldom)) & ~self.plan.missing
        self.plan.missing[lost] = True
        return bool(lost.any() or self.blank.any())

    @property
    def _outside(self) -> int:
        return AIR_HU if self.modality == "ct" else 0

    def _cleaned(self) -> Iterator[Array]:
        for number, stored in enumerate(read_ahead(self.plan.volumes())):
            with np.errstate(over="ignore"):
                values = stored if stored.dtype == np.int16 else stored.astype(np.float32, copy=False)
            low, high = values.min(), values.max()
            self._flat[number] = low == high
            if not (np.isfinite(low) and np.isfinite(high)):
                unknown = ~np.isfinite(values)
                self._empty[number] = unknown.all(axis=(1, 2))
                self.blank = self.blank | (unknown & ~self._empty[number, :, None, None])
                values = np.where(unknown, self._outside, values)
                low, high = values.min(), values.max()
            if self.modality == "ct" and (low < AIR_HU or high > HIGHEST_HU):
                self.is_padded = True
                values = np.where((values < AIR_HU) | (values > HIGHEST_HU), AIR_HU, values)
            yield values


def _axial_times(plan: Plan, notes: Notes) -> Array:
    times_s, axial = plan.planes.times(plan.times_s), plan.grid.axial()
    if along := int(np.rint(axial.index_map(plan.planes.grid)[0, 0])):
        return np.ascontiguousarray(times_s[:, ::along])
    if np.ptp(times_s, axis=1).any():
        notes.add("The slices weren't acquired axially, so their separate times were left out.", "review")
    starts = times_s.mean(axis=1, keepdims=True)
    return np.repeat(starts - starts[0], axial.shape[0], axis=1)
