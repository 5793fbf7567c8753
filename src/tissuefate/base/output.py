"""Result folders that change all at once or not at all, and never at the cost of a file that isn't ours."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path

from .errors import InputError

MANIFEST = ".tissuefate.json"
_NEW, _OLD = ".tissuefate-new", ".tissuefate-old"
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", _NEW, _OLD}


def check_output(folder: Path, kind: str) -> None:
    """Refuse ``folder`` unless it is new, empty, or an unedited earlier result of the same ``kind``."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: this is a file. Give a folder for the output.")
    _undo_swap(folder)
    if not (folder / MANIFEST).exists():
        if any(entry.name not in _LITTER for entry in folder.iterdir()):
            raise InputError(f"{folder}: this folder holds files that tissuefate didn't write. Choose a new folder.")
        return
    found, files = read_manifest(folder)
    if found != kind:
        raise InputError(f"{folder}: this folder holds the result of `{found}`, not `{kind}`. Choose a new folder.")
    for name, written in files.items():
        if (folder / name).is_file() and checksum(folder / name) != written:
            raise InputError(
                f"{folder / name}: this file was changed after tissuefate wrote it. Move it, or choose a new folder."
            )


@contextmanager
def output_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Give an empty folder to write in, whose files replace the earlier result in ``folder`` if the block succeeds.

    Files that the user added to an earlier result stay. ``kind`` is the command's name.
    """
    check_output(folder, kind)
    created = not folder.exists()
    staging = folder / _NEW
    try:
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        yield staging
        _swap(folder, kind)
    except OSError as error:
        raise InputError(
            f"{folder}: the result couldn't be written ({error.strerror or error}). Nothing there was changed. "
            "Free some space, or choose another folder."
        ) from error
    finally:
        _undo_swap(folder)
        shutil.rmtree(staging, ignore_errors=True)
        if created and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def _swap(folder: Path, kind: str) -> None:
    # Every old file leaves before any new one arrives, so that even a kill can't leave a mixture of two results.
    new, old = folder / _NEW, folder / _OLD
    earlier = [MANIFEST, *read_manifest(folder)[1]] if (folder / MANIFEST).exists() else []
    names = _files(new)
    for name in names:
        if name not in earlier and os.path.lexists(folder / name):
            raise InputError(f"{folder / name}: tissuefate didn't write this file. Move it, or choose a new folder.")
    (new / MANIFEST).write_text(json.dumps({"kind": kind, "files": {name: checksum(new / name) for name in names}}))
    old.mkdir()
    _move([name for name in earlier if (folder / name).is_file()], folder, old)
    _move([*names, MANIFEST], new, folder)
    shutil.rmtree(old)


def _undo_swap(folder: Path) -> None:
    """Bring back the earlier result if a swap was cut short. It is complete once the new manifest has moved."""
    new, old = folder / _NEW, folder / _OLD
    if not old.is_dir():
        return
    if (new / MANIFEST).exists():
        _move([name for name in read_manifest(new)[1] if not (new / name).exists()], folder, new)
        _move(_files(old), old, folder)
    shutil.rmtree(old)


def read_manifest(folder: Path) -> tuple[str, dict[str, int]]:
    """The kind of result in a folder, and the checksum that each of its files was written with."""
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        # A study has tens of thousands of files, so only their folders are followed to see where they lead.
        inside, parents = folder.resolve(), {name: os.path.dirname(name) for name in manifest["files"]}  # noqa: PTH120
        ours = {parent for parent in set(parents.values()) if (folder / parent).resolve().is_relative_to(inside)}
        files = {name: crc for name, crc in manifest["files"].items() if parents[name] in ours}
        return manifest["kind"], files
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / MANIFEST}: this list of results is damaged. Choose a new folder.") from error


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _move(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)


def checksum(path: Path) -> int:
    with path.open("rb") as file:
        return reduce(lambda total, block: zlib.crc32(block, total), iter(partial(file.read, 2**20), b""), 0)
