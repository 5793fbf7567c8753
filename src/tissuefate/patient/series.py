"""The stored scan: the motion-corrected brain at its own resolution, and the curves that maps are fitted to."""

import hashlib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..anatomy.midline import Midline, Side
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Frames, Grid, Image, Mask
from ..lesion.regions import Anatomy, find_regions
from ..lesion.rules import RULES
from ..perfusion.concentration import Concentration
from ..perfusion.curves import Curves, corrected_frames
from ..perfusion.motion import Motion
from .integrity import UNREADABLE

READ = ("core", "penumbra", "hypoperfused", "csf")
"""The masks that depend on the method and the rule."""
_GONE, _HIGHEST = -32768, 32767
_SAMPLES, _CURVES, _CONTEXT = "series/samples.npy", "series/curves.npy", "series/context.npz"


@dataclass(frozen=True, eq=False)
class BrainSeries:
    """The brain in the first frame's pose, before denoising or baseline subtraction: HU for CT, raw signal for MRI.

    Values are float32, and NaN where movement took a voxel out of the slab. They stay on disk until asked for.
    ``times_s`` is (frame, slice), from the start of the scan; frames that no rigid move explained are left out.
    ``artery`` is the arterial input at ``artery_times_s``, and contrast first arrives after ``arrival_s``.
    """

    brain: Mask
    times_s: Array
    artery: Array
    artery_times_s: Array
    arrival_s: float
    _stored: Array
    _step: float

    @classmethod
    def load(cls, folder: Path, grid: Grid, facts: dict[str, Any]) -> Self:
        kept, samples = _load(folder, _SAMPLES)
        times = kept["times_s"], kept["artery"], kept["clock_s"]
        return cls(Mask(kept["brain"], grid), *times, facts["arrival_s"], samples, facts["step"])

    def curves(self, region: Mask | None = None) -> Array:
        """(voxel, frame) for the brain's voxels in ``region``, or for all of them, in array order."""
        return self._values(slice(None) if region is None else (region & self.brain).values[self.brain.values])

    def slice_curves(self, number: int, gone: float = np.nan) -> Array:
        """The same for the brain of one slice."""
        start, inside = np.count_nonzero(self.brain.values[:number]), self.brain.values[number]
        return self._values(np.s_[start : start + np.count_nonzero(inside)], gone)

    def slice(self, number: int, outside: float = np.nan) -> Array:
        """(frame, row, column) for one slice, with ``outside`` around the brain and wherever nothing was measured."""
        inside = self.brain.values[number]
        frames = np.full((len(self.times_s), *inside.shape), outside, np.float32)
        frames[:, inside] = self.slice_curves(number, outside).T
        return frames

    def _values(self, rows: Any, gone: float = np.nan) -> Array:
        stored = np.ascontiguousarray(self._stored[rows])
        values = stored * np.float32(self._step)
        values[stored == _GONE] = gone
        return values


def store_samples(folder: Path, frames: Frames, largest: float, brain: Mask, motion: Motion) -> float:
    """Write the scan without its motion, and return the step of its values, of which none is over ``largest``."""
    # A power of two keeps whole numbers exact, and int16 takes half the space of float32.
    step = 2.0 ** np.ceil(np.log2(max(largest, 1e-20) / _HIGHEST))
    with (folder / _SAMPLES).open("wb") as file:
        # In Fortran order each frame is in one piece, and can be written as it is read.
        header = {"descr": "<i2", "fortran_order": True, "shape": (brain.count, int(motion.usable.sum()))}
        np.lib.format.write_array_header_1_0(file, header)
        for samples in corrected_frames(frames, motion, brain):
            counts = np.rint(samples / np.float32(step)).clip(-_HIGHEST, _HIGHEST)
            file.write(np.fmax(counts, _GONE).astype("<i2").data)
    return float(step)


def store_curves(
    folder: Path, times_s: Array, brain: Mask, contrast: Concentration, anatomy: Anatomy, aif: Array
) -> dict[str, Any]:
    """Start ``series/`` and return the facts for the record. ``anatomy`` alone is on the working grid."""
    (folder / _CURVES).parent.mkdir()
    np.save(folder / _CURVES, contrast.curves.values.astype(np.float16))
    np.savez_compressed(
        folder / _CONTEXT,
        brain=brain.values,
        times_s=times_s[contrast.motion.usable],
        clock_s=contrast.curves.times_s,
        artery=aif,
        measured=contrast.curves.mask.values,
        csf=anatomy.csf.values,
        vessels=anatomy.vessels.values,
        doubtful=contrast.doubtful.values,
    )
    return {"arrival_s": contrast.arrival_s, "working_grid": grid_as_data(anatomy.brain.grid)}


def fit_again(folder: Path, grid: Grid, method: str, modality: str) -> dict[str, Image]:
    """Another method's maps, on the working grid, from the same curves and artery as the stored ones."""
    from ..perfusion.denoise import denoise
    from ..perfusion.maps import fit_maps

    kept, values = _load(folder, _CURVES)
    measured, csf, vessels, doubtful = (Mask(kept[name], grid) for name in ("measured", "csf", "vessels", "doubtful"))
    curves, aif = Curves(np.array(values, np.float32), measured, kept["clock_s"]), kept["artery"]
    denoised = denoise(curves, [csf - doubtful, vessels], doubtful, Notes())
    return fit_maps(denoised, aif, csf, method, modality, Notes()).by_name()


def stored_curves(folder: Path, facts: dict[str, Any]) -> Curves:
    """The concentration on the working grid. It stays on disk until asked for."""
    kept, values = _load(folder, _CURVES)
    return Curves(values, Mask(kept["measured"], grid_from_data(facts["working_grid"])), kept["clock_s"])


def regions_again(
    folder: Path,
    maps: dict[str, Image],
    brain: Mask,
    midline: Midline,
    rule: str,
    side: Side | None,
    ignored: Mask | None,
) -> dict[str, Array]:
    """Another rule's masks, from ``maps`` on the working grid."""
    grid, kept = maps["cbf"].grid, _load(folder, _CURVES)[0]
    csf, vessels, doubtful = (Mask(kept[name], grid) for name in ("csf", "vessels", "doubtful"))
    anatomy = Anatomy(brain.resampled_to(grid), csf, vessels, midline.left(grid))
    regions = find_regions(
        maps, anatomy, RULES[rule], side, Notes(), ignored=ignored and ignored.resampled_to(grid), doubtful=doubtful
    )
    return {name: getattr(anatomy if name == "csf" else regions, name).values for name in READ}


def doubtful_voxels(folder: Path, working_grid: Grid) -> Mask:
    with (folder / _CONTEXT).open("rb") as file:
        return Mask(np.load(file)["doubtful"], working_grid)


def _load(folder: Path, name: str) -> tuple[dict[str, Array], Array]:
    try:
        with (folder / _CONTEXT).open("rb") as file:
            return dict(np.load(file)), np.load(folder / name, mmap_mode="r")
    except UNREADABLE as error:
        raise InputError(f"{folder / 'series'}: a file here is damaged. Prepare again to rebuild it.") from error


def fingerprint(*volumes: Array) -> str:
    """A hash of axial volumes that survives another ID, file format, axis order or padding value."""
    hashed = hashlib.sha256()
    for values in chain.from_iterable(volumes):
        hashed.update(np.ascontiguousarray(np.where(values > 0, values, 0), "<f4").data)
    return hashed.hexdigest()[:32]


def grid_as_data(grid: Grid) -> dict[str, Any]:
    return {"shape": list(grid.shape), "affine": grid.affine.tolist()}


def grid_from_data(data: dict[str, Any]) -> Grid:
    slices, rows, columns = data["shape"]
    return Grid((slices, rows, columns), np.array(data["affine"]))
