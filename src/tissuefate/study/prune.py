"""Deleting from a study what it holds of patients who have left it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ..base.errors import InputError
from ..base.output import MANIFEST, read_manifest
from ..patient.integrity import find_changes
from .decisions import forget, review_folder
from .layout import cache_folder, patient_folder, read_roster
from .store import patient_lock, patient_lock_file


@dataclass(frozen=True)
class Pruning:
    """The IDs whose files were deleted, and the files in their folders that are the user's, and so were ``kept``."""

    removed: list[str]
    kept: list[Path]


def prune_study(study: str | Path) -> Pruning:
    """Delete every file of everyone who wasn't in the table, or was excluded, at the last ``prepare``.

    Args:
        study: The study's folder.

    Returns:
        The IDs that were ``removed``, and the files that were ``kept`` because the user added or edited them.
    """
    study = Path(study).absolute()
    removed, kept = departed(study), list[Path]()
    try:
        for name in removed:
            with patient_lock(study, name):
                kept += _remove(patient_folder(study, name), cache_folder(study, name))
                if (repairs := review_folder(study, name)).is_dir():
                    shutil.rmtree(repairs)
            patient_lock_file(study, name).unlink()
        forget(study, removed)
        # What is cached for several patients at once holds their scores.
        for shared in study.glob("cache/.*") if removed else ():
            shutil.rmtree(shared) if shared.is_dir() else shared.unlink()
    except OSError as error:
        raise InputError(
            f"{error.filename}: this can't be deleted ({error.strerror}). Check its permissions."
        ) from error
    return Pruning(removed, kept)


def departed(study: Path) -> list[str]:
    """The IDs with files in the study who are excluded, or no longer in its table."""
    staying = [entry.id for entry in read_roster(study).patients if not entry.excluded]
    names = set()
    for place in (patient_folder, cache_folder):
        # By identity, since on some systems P1 and p1 are one folder.
        needed = {folder.stat().st_ino for name in staying if (folder := place(study, name)).is_dir()}
        for folder in place(study, "any").parent.glob("[!.]*/"):
            is_ours = place is cache_folder or (folder / MANIFEST).exists()
            if is_ours and folder.stat().st_ino not in needed and place(study, unquote(folder.name)) == folder:
                names.add(unquote(folder.name))
    return sorted(names - set(staying))


def _remove(folder: Path, cache: Path) -> list[Path]:
    if (folder / MANIFEST).exists():
        edited = find_changes(folder, cache).edited
        for unfinished in folder.glob(".tissuefate-*"):
            shutil.rmtree(unfinished)
        for name in [*(name for name in read_manifest(folder)[1] if name not in edited), MANIFEST]:
            (folder / name).unlink(missing_ok=True)
    if cache.is_dir():
        shutil.rmtree(cache)
    for part in sorted([folder, *folder.rglob("*/")], reverse=True):
        with suppress(OSError):
            part.rmdir()
    return sorted(path for path in folder.rglob("*") if path.is_file())
