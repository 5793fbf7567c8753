"""What is to be done for one patient."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from ...base.checks import check_fields
from ...base.errors import InputError
from ...base.spelling import named
from ...io.files import is_image_file
from ...patient.integrity import find_changes
from ...patient.settings import IMAGES, Settings
from ...perfusion.deconvolution import method_of
from ..cohort import Row
from ..layout import IMPORTED, MAP_NAMES, OWN, digest, read_folder
from ..store import input_bytes
from .wording import COLUMNS, as_column

# Columns that describe a patient but change none of their images.
_LABELS = ("person", "group", "centre", "treatment", "recanalised", "tici", "maol", "exclude")
_SERIES = ("dwi_series", "adc_series")
_PERSONAL = (*IMAGES, *_SERIES, "side", "age", "sex", "nihss", "onset_minutes")


def shareable(settings: Settings) -> Settings:
    """One patient's settings, without what is theirs alone."""
    return replace(settings, **{name: getattr(Settings, name) for name in _PERSONAL})


@dataclass(frozen=True, kw_only=True)
class StudySettings:
    """What all patients share. What is left unset stays as an existing study has it.

    Attributes:
        perfusion: The settings of every scan. A patient's own cells win over them.
        maps: "own" or "imported". By default ours, where there is a scan.
        scales: Factors that turn imported maps, by name, into our units.
        atlas: The path of your own label image in MNI space.
        followup_model: The transform that aligns a follow-up: "rigid" by default, or "similarity".
        dicom: Whether to add each DICOM scan's results as DICOM, which carries the patient's name.
    """

    perfusion: Settings = field(default_factory=Settings)
    maps: Literal["own", "imported"] | None = None
    scales: dict[str, float] = field(default_factory=dict)
    atlas: str | Path | None = None
    followup_model: Literal["rigid", "similarity"] | None = None
    dicom: bool | None = None

    def __post_init__(self) -> None:
        check_fields(self, {"maps": (OWN, IMPORTED), "followup_model": ("rigid", "similarity")}, {})
        for name, scale in self.scales.items():
            if name not in MAP_NAMES or not (math.isfinite(scale) and scale > 0):
                raise InputError(f"{named[f'{name}_scale']}: {scale:g} can't be used. Give a map a factor above 0.")
        for name in _PERSONAL:
            if getattr(self.perfusion, name) not in (None, ()):
                raise InputError(f"{named[name]} would give every patient the same one. Use {as_column(name)}.")
        if self.atlas is not None:
            if not (is_image_file(Path(self.atlas)) and Path(self.atlas).is_file()):
                raise InputError(f"{named.atlas}: {self.atlas} is no NIfTI, NRRD or MHA file. Check the path.")
            object.__setattr__(self, "atlas", Path(self.atlas).absolute())

    def over(self, saved: dict[str, Any]) -> Self:
        """With a study's ``saved`` value of each setting that wasn't given.

        Args:
            saved: The study's settings.
        """
        if saved["atlas"] == "given" and not self.atlas:
            raise InputError(
                f"This study has its own atlas, whose path isn't kept. "
                f"Give {named.atlas} again, or {named.forget_settings}."
            )
        kept = {name: saved.get(name) for name in ("maps", "followup_model", "dicom") if getattr(self, name) is None}
        return replace(self, perfusion=self.perfusion.over(saved), scales=saved["scales"] | self.scales, **kept)

    def saved(self) -> dict[str, Any]:
        """As plain data, with no path."""
        shared = {name: value for name, value in self.perfusion.saved({}).items() if name not in _PERSONAL}
        return shared | {
            "maps": self.maps,
            "scales": self.scales,
            "atlas": "given" if self.atlas else "built in",
            "followup_model": self.followup_model or "rigid",
            **({"dicom": True} if self.dicom else {}),
        }


@dataclass(frozen=True)
class Task:
    """Only paths and settings, so that it can go to any worker."""

    row: Row
    shared: StudySettings
    study: Path

    @property
    def settings(self) -> Settings:
        cells = self.row.cells
        own: dict[str, Any] = {
            setting: self.row.file(column) if setting in IMAGES else cells[column]
            for setting, column in COLUMNS.items()
            if column in cells and setting != "followup_series"
        }
        if "frame_interval" in cells:
            own["frame_times_s"] = None
        return replace(self.shared.perfusion, times_only_if_missing="frame_interval" not in cells, **own)

    @property
    def chosen(self) -> str | None:
        """Whose maps give the regions. None with diffusion images alone."""
        has = {OWN: "perfusion" in self.row.cells, IMPORTED: bool(self.scales)}
        if not any(has.values()):
            return None
        if not has[chosen := self.shared.maps or (OWN if has[OWN] else IMPORTED)]:
            lacking = "perfusion scan" if chosen == OWN else "imported maps"
            raise InputError(
                f"{named.maps} is {chosen}, but this patient has no {lacking}. "
                f"Give {named.forget_settings}, and leave the option out."
            )
        return chosen

    @property
    def scales(self) -> dict[str, float]:
        """The factor for each of this patient's imported maps."""
        cells, shared = self.row.cells, self.shared.scales
        return {name: cells.get(f"{name}_scale", shared.get(name, 1.0)) for name in MAP_NAMES if name in cells}

    @property
    def files(self) -> dict[str, Path]:
        return self.row.files | ({"atlas": Path(self.shared.atlas)} if self.shared.atlas else {})

    @property
    def preparation(self) -> str:
        if self.row.entry.excluded:
            return digest(self.row.entry.excluded)
        cells = {column: value for column, value in self.row.cells.items() if column not in _LABELS}
        shared = self.shared.saved() | {"scales": self.scales}
        if shared["followup_model"] == "rigid" or "followup" not in cells or "followup_transform" in cells:
            del shared["followup_model"]
        function = method_of(self.shared.perfusion.method).function
        return digest([cells, shared, *([_code_of(function)] if callable(function) else [])])

    @property
    def needs_bytes(self) -> float:
        """A generous guess at the peak memory. Most of it is the scan and the follow-up, which may be packed."""
        large = [path for column, path in self.files.items() if column in ("perfusion", "followup")]
        unpacked = (input_bytes(path) * (10 if path.suffix in (".gz", ".zip") else 6) for path in large)
        # A scan that would take more is averaged as it is read.
        return 0.8e9 + sum(min(size, 2e9) for size in unpacked)

    def is_done(self) -> bool:
        entry = self.row.entry
        stored = read_folder(self.study, entry.id, self.shared.perfusion)
        if not (stored and stored.is_for(entry)) or any(stored.path.glob(".tissuefate-*")):
            return False
        return bool(entry.excluded) or (stored.quality != "failed" and not any(find_changes(stored.path, stored.cache)))


def _code_of(function: Callable[..., Any]) -> list[str]:
    """Changes when a user's function does. One from a module is pickled by its name alone, so its file counts too."""
    import cloudpickle

    module = Path(getattr(inspect.getmodule(function), "__file__", None) or "")
    is_imported = module.is_file() and function.__module__ != "__main__"
    return [cloudpickle.dumps(function).hex(), module.read_bytes().hex() if is_imported else ""]
