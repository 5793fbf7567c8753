"""What a study keeps on disk. docs/study-format.md describes it, and every later version must still read it."""

import json
import re
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from ..base.errors import InputError
from ..image.quantities import MAP_NAMES as MAP_NAMES
from ..lesion.rules import CONVENTIONAL
from ..patient.entry import Entry as Entry
from ..patient.folder import DRAWN as DRAWN
from ..patient.folder import NOT_SAVED, PatientFolder
from ..patient.integrity import RECORD
from ..patient.integrity import digest as digest
from ..patient.maps import IMPORTED as IMPORTED
from ..patient.maps import OWN as OWN
from ..patient.settings import Settings

FORMAT = 1
ROSTER, CHECKS, THUMBNAIL = "study.json", "checks.html", "thumbnail.jpg"

_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
Kind = TypeVar("Kind", Entry, PatientFolder, "Roster")


@dataclass(frozen=True, kw_only=True)
class Roster:
    """study.json: everyone in the table, and the settings that they share.

    Only in a study that ``is_reviewed`` do doubtful patients wait for a person. Those of 0.2.0 and before aren't.
    """

    patients: list[Entry]
    settings: dict[str, Any]
    notes: list[str]
    is_reviewed: bool = False

    @cached_property
    def reading(self) -> Settings:
        """The settings that decide everyone's maps and regions."""
        names = ("method", "rule", "core_if", "hypoperfused_if", "concentration")
        saved: dict[str, Any] = dict(zip(names, CONVENTIONAL, strict=False)) | self.settings
        return Settings(**{name: saved[name] for name in names if name in saved})


def folder_name(patient_id: str) -> str:
    """The ID, with whatever a file system would read as more than a name written as %XX."""
    name = re.sub(r"[^\w .+=@,()-]|^\.|[. ]$", lambda unsafe: _escaped(unsafe[0]), patient_id)
    return _escaped(name[0]) + name[1:] if _DEVICES.match(name) else name


def patient_folder(study: Path, patient_id: str) -> Path:
    return study / "patients" / folder_name(patient_id)


def cache_folder(study: Path, patient_id: str) -> Path:
    return study / "cache" / folder_name(patient_id)


def patient_link(patient_id: str) -> str:
    """The address of a patient's folder, relative to the study's."""
    return f"patients/{quote(folder_name(patient_id))}"


def as_json(stored: Roster | PatientFolder) -> str:
    return json.dumps({"format": FORMAT, **_as_data(stored)}, indent=1, allow_nan=False, default=_as_data) + "\n"


def read_roster(study: Path) -> Roster:
    path = study / ROSTER
    if not path.is_file():
        raise InputError(f"{study}: this isn't a study. Give the folder that `tissuefate prepare` wrote.")
    try:
        saved = _load(path)
        return _build(Roster, saved | {"patients": [_build(Entry, entry) for entry in saved["patients"]]})
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: this file is damaged. Run `tissuefate prepare` again to write it anew.") from error


def read_folder(study: Path, patient_id: str, prepared: Settings) -> PatientFolder | None:
    """None unless patient.json is sound, and every file that it lists is there."""
    path = patient_folder(study, patient_id)
    try:
        place = {"path": path, "cache": cache_folder(study, patient_id), "prepared": prepared}
        folder = _build(PatientFolder, _load(path / RECORD), **place)
        return folder if all((path / name).is_file() for name in folder.files) else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _load(path: Path) -> dict[str, Any]:
    saved = json.loads(path.read_bytes())
    if saved["format"] > FORMAT:
        raise InputError(f"{path}: this has format {saved['format']}, from a later tissuefate. Upgrade to read it.")
    return saved


def _build(kind: type[Kind], saved: dict[str, Any], **place: Any) -> Kind:
    """Fields that a later version added within this format are passed over."""
    return kind(**{name: saved[key] for key, name in _keys(kind).items() if key in saved}, **place)


def _as_data(value: Any) -> dict[str, Any]:
    return {key: getattr(value, name) for key, name in _keys(type(value)).items()}


def _keys(kind: Any) -> dict[str, str]:
    """Each saved field's name, by its key in format 1."""
    names = [part.name for part in fields(kind) if not (kind is PatientFolder and part.name in NOT_SAVED)]
    return {"recipe" if name == "preparation" else name: name for name in names}


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())
