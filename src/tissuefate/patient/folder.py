"""A patient's folder on disk. docs/study-format.md describes it, and every later version must still read it."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.midline import Midline, Side
from ..base.arrays import Array
from ..base.notes import Note, Notes, Quality
from ..base.sharing import replacing
from ..image import Grid, Image, Mask
from ..image.quantities import MAP_NAMES
from ..io.files import open_file
from ..io.images import read_image, read_mask
from ..lesion.rules import CONVENTIONAL, DEFAULT
from .entry import Entry
from .integrity import RECORD, UNREADABLE, checksums, digest
from .maps import OWN
from .series import READ, fit_again, grid_from_data, regions_again
from .settings import Settings

DRAWN = ("core", "penumbra", "healthy")
_MASKS = (*READ, "healthy", "brain", "vessels", "untimed", "aif", "vof", "infarct", "seen")
_OF_ANY_READING = (*MAP_NAMES, *_MASKS, "baseline", "mip", "adc", "regions", "white_matter")
NOT_SAVED = ("path", "cache", "prepared", "reread_as", "review")


@dataclass(frozen=True, kw_only=True)
class PatientFolder:
    """Where a patient's files lie, and their list, patient.json. It is current if its two hashes are the entry's.

    ``sources`` describes the own and the imported maps, and ``chosen`` names the one that the top folder holds.
    ``readings`` describes the scan's conventional and default readings, by their rule, where they weren't asked for.
    ``prepared`` are the study's settings. With ``reread_as``, maps and masks are those of that method and rule.
    ``review`` is the decision in the study's log: "accepted", "lapsed" or "unchecked".
    """

    preparation: str
    inputs: str
    quality: Quality
    reasons: list[str]
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    modality: str | None = None
    fingerprint: str | None = None
    grid: dict[str, Any] | None = None
    midline: dict[str, Any] | None = None
    side: Side | None = None
    side_is_known: bool = True
    chosen: str | None = None
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)
    volumes: dict[str, Any] = field(default_factory=dict)
    atlas: dict[str, Any] | None = None
    followup: dict[str, Any] | None = None
    series: dict[str, Any] | None = None
    path: Path = Path(os.devnull)
    cache: Path = Path(os.devnull)
    prepared: Settings = field(default_factory=Settings)
    reread_as: tuple[str, str] | None = None
    review: str = "unchecked"

    def is_for(self, entry: Entry) -> bool:
        return (self.preparation, self.inputs) == (entry.preparation, entry.inputs)

    @cached_property
    def own_grid(self) -> Grid:
        """With the input's own order of axes."""
        return open_file(self.path / "brain.nii.gz", Notes()).grid

    @cached_property
    def axial_grid(self) -> Grid:
        """One voxel, if the preparation ended before there was an image."""
        if self.grid:
            return grid_from_data(self.grid)
        return self.own_grid.axial() if self.has("brain") else Grid((1, 1, 1), np.eye(4))

    @property
    def working_grid(self) -> Grid:
        return grid_from_data((self.series or {})["working_grid"])

    @property
    def plane(self) -> Midline | None:
        return Midline(np.array(self.midline["normal"]), self.midline["offset_mm"]) if self.midline else None

    @property
    def remarks(self) -> list[Note]:
        return [Note(text, self.quality if text in self.reasons else "ok") for text in self.notes]

    @cached_property
    def summary(self) -> dict[str, Any]:
        saved = json.loads((self.path / "summary.json").read_bytes())
        if saved.get("probability"):
            # Before 0.3.0, every probability came from a logistic model.
            saved["probability"].setdefault("is_own", False)
        return saved

    @cached_property
    def curves(self) -> dict[str, Array]:
        if "curves.csv" not in self.files:
            return {}
        table = np.genfromtxt(self.path / "curves.csv", delimiter=",", names=True, encoding="utf-8-sig")
        return {column: table[column] for column in table.dtype.names or ()}

    @property
    def kept_reading(self) -> dict[str, Any] | None:
        return self.readings.get(self.reread_as[1]) if self.reread_as in (DEFAULT, CONVENTIONAL) else None

    def has(self, name: str) -> bool:
        is_of_this_reading = not self.reread_as or "/" in name or name in _OF_ANY_READING or "given_" in name
        return is_of_this_reading and f"{name}.nii.gz" in self.files

    def read(self, name: str) -> Any:
        """One file as it is stored: a ``Mask`` or an ``Image``."""
        path, stem = self.path / f"{name}.nii.gz", name.rpartition("/")[2]
        if stem in _MASKS or stem.startswith(("infarct_", "given_")):
            return read_mask(path, None, Notes())
        image = read_image(path, Notes())
        # Labels are stored as integers, which have no NaN.
        return image.within(image.above(0)) if name == "regions" else image

    def part(self, name: str) -> Any:
        """The same on the axial grid, and by the method and rule that are asked for."""
        if not (self.reread_as and name in (*READ, *MAP_NAMES)) or (name == "core" and self.has("adc")):
            return self.read(name).resampled_to(self.axial_grid)
        if name == "penumbra":
            return self.part("hypoperfused") - self.part("core")
        if (kept := self.kept_reading) and self.has(kept["folder"] + name):
            return self.part(kept["folder"] + name)
        brain = self.part("brain")
        if name in MAP_NAMES:
            return self.fitted(self.reread_as[0])[name].resampled_to(brain.grid, nearest=True).within(brain)
        return Mask(self.cached("regions-2", self._regions)[name], self.working_grid).resampled_to(brain.grid) & brain

    def fitted(self, method: str) -> dict[str, Image]:
        """A method's maps on the working grid, from the stored curves."""

        def fitted() -> dict[str, Array]:
            images = fit_again(self.path, self.working_grid, method, self.sources[OWN]["settings"]["modality"])
            return {name: image.values for name, image in images.items()}

        arrays = replace(self, reread_as=None).cached(f"maps-{method}", fitted)
        return {name: Image(values, self.working_grid) for name, values in arrays.items()}

    @property
    def stamp(self) -> str:
        """It changes with any of the patient's files, with how they are read, and with tissuefate's version."""
        return digest([self.reread_as, checksums(self.path, {*self.files, RECORD}, self.cache), version("tissuefate")])

    def cached(self, name: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        path = self.cache / f"{digest([name, self.stamp])}.npz"
        with suppress(*UNREADABLE), path.open("rb") as file:
            return dict(np.load(file))
        arrays: dict[str, Any] = compute()
        with suppress(OSError), replacing(path) as partial:
            np.savez(partial, **arrays)
        return arrays

    def _regions(self) -> dict[str, Array]:
        assert self.reread_as
        assert self.plane
        (method, rule), ignored = self.reread_as, self.part("given_ignore") if self.has("given_ignore") else None
        return regions_again(self.path, self.fitted(method), self.part("brain"), self.plane, rule, self.side, ignored)


NO_FOLDER = PatientFolder(preparation="", inputs="", quality="ok", reasons=[])
"""That of a patient who is only in memory."""


@dataclass(frozen=True, eq=False)
class StoredImages(Mapping[str, Image | Mask]):
    """The images at the top of a folder. Each is read anew, so that a whole study fits in memory."""

    folder: PatientFolder

    def __iter__(self) -> Iterator[str]:
        names = (file.removesuffix(".nii.gz") for file in self.folder.files if "/" not in file)
        return (name for name in names if name in self)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.folder.has(name) and not name.startswith(("given_", "hemispheres"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Image | Mask:
        if name not in self:
            raise KeyError(name)
        return self.folder.part(name)
