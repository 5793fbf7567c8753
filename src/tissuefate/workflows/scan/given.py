"""The brain mask and the artery that a user may supply."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...base.arrays import Array
from ...base.errors import InputError
from ...base.notes import Notes
from ...image import Image, Mask, Series
from ...image.grid import Triple
from ...io.curves import read_curve, write_curves
from ...io.files import is_image_file
from ...io.images import read_mask
from ...io.masks import split_selector
from ...perfusion.concentration import Concentration
from ...perfusion.curves import spline_weights
from ...perfusion.vessels import Vessel
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Given:
    """The masks are on the scan's grid. The artery is a mask, or times and values."""

    brain: Mask | None = None
    artery_mask: Mask | None = None
    artery_curve: tuple[Array, Array] | None = None

    @classmethod
    def read(cls, settings: Settings, series: Series, notes: Notes) -> Self:
        def mask(path: str | Path, option: str) -> Mask:
            region = read_mask(path, series.grid, notes)
            if not region.count:
                raise InputError(f"{path}: this mask is empty within the scan. Give another for {option}, or none.")
            return region

        brain = mask(settings.brain_mask, "--brain-mask") if settings.brain_mask else None
        if settings.aif is None:
            return cls(brain)
        name = str(settings.aif)
        if is_image_file(split_selector(name)[0]):
            return cls(brain, artery_mask=mask(name, "--aif"))
        return cls(brain, artery_curve=_read_artery_curve(name, series.times_s.mean(axis=1)))

    @property
    def copies(self) -> dict[str, str]:
        """The file in the result that stands for each setting."""
        names = {"brain_mask": "brain.nii.gz"} if self.brain else {}
        if self.artery_mask or self.artery_curve:
            names["aif"] = "given_aif.nii.gz" if self.artery_mask else "given_aif.csv"
        return names

    def binned(self, factors: Triple) -> Self:
        """With each mask on the working grid, as the voxels that it fills best, so that a thin one keeps some."""

        def coarse(mask: Mask) -> Mask:
            share = Image(mask.values, mask.grid).binned(factors)
            return Mask(share.values >= 0.5 * share.values.max(), share.grid)

        masks = (mask and coarse(mask) for mask in (self.brain, self.artery_mask))
        return type(self)(next(masks), next(masks), self.artery_curve)

    def artery(self, contrast: Concentration, notes: Notes) -> Vessel | None:
        """The given artery on the scan's clock. The masks must be on the working grid."""
        curves = contrast.curves
        if self.artery_mask:
            if not (where := self.artery_mask & curves.mask).count:
                raise InputError("--aif: nothing could be measured in this mask. Draw it further inside the slab.")
            notes.method("The arterial input was the mean curve in a given mask.")
            artery = Vessel(curves.values[curves.rows(where)].mean(axis=0, dtype=np.float64), where)
        elif self.artery_curve:
            notes.method("The arterial input was a given curve.")
            curve = spline_weights(self.artery_curve[0], curves.times_s) @ self.artery_curve[1]
            artery = Vessel(curve - curve[curves.times_s <= contrast.arrival_s].mean(), Mask.empty(curves.mask.grid))
        else:
            return None
        if not artery.curve.sum() > 0:
            raise InputError("--aif: this doesn't rise with the contrast. Give an artery's mask, or its concentration.")
        return artery

    def write_curve(self, folder: Path) -> None:
        if self.artery_curve:
            write_curves(folder / self.copies["aif"], dict(zip(("time_s", "artery"), self.artery_curve, strict=True)))


def _read_artery_curve(path: str, frame_times_s: Array) -> tuple[Array, Array]:
    times_s, values = read_curve(path)
    if times_s is None and len(values) != len(frame_times_s):
        raise InputError(
            f"{path}: it has {len(values)} values for {len(frame_times_s)} frames. "
            "Give one for each, or add a time column."
        )
    times_s = frame_times_s if times_s is None else times_s
    slack_s = 1 + 2 * np.median(np.diff(frame_times_s))
    if len(values) < 4 or times_s[0] > slack_s or not -slack_s < times_s[-1] - frame_times_s[-1] < 300:
        raise InputError(
            f"{path}: its times run from {times_s[0]:g} to {times_s[-1]:g} s, but the scan's from 0 to "
            f"{frame_times_s[-1]:g} s. Give seconds from the first frame, for the whole scan."
        )
    return times_s, values
