"""The files of an export. A zip is read where it lies and never extracted, so its names can't reach the disk."""

import os
import zipfile
import zlib
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path
from typing import IO

from ...base.errors import InputError
from ..limits import MAX_FILES, MAX_UNPACKED_BYTES, check_limit

# What reading one damaged file or zip entry can raise.
UNREADABLE = (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error, LZMAError)


@dataclass(frozen=True, eq=False, slots=True)
class Member:
    name: str
    size: int
    entry: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = None

    def open(self) -> IO[bytes]:
        return Path(self.name).open("rb") if self.entry is None else self.entry[0].open(self.entry[1])


def members_of(path: Path) -> list[Member]:
    """Every file in a folder, a zip or a lone file, in a fixed order. A zip stays open while they are in use."""
    if path.is_dir():
        return _walk(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    return (
        _entries(path)
        if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)
        else [Member(str(path), path.stat().st_size)]
    )


def _is_litter(name: str) -> bool:
    return name.startswith("._") or name.upper() in ("DICOMDIR", "THUMBS.DB", ".DS_STORE")


def _walk(root: Path) -> list[Member]:
    members: list[Member] = []
    seen, folders = set(), [root]
    while folders:
        folder = folders.pop().resolve()
        if folder in seen:
            continue
        seen.add(folder)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir():
                        folders.append(Path(entry.path))
                    elif entry.is_file() and not _is_litter(entry.name):
                        members.append(Member(entry.path, entry.stat().st_size))
                    check_limit(root, len(members) + len(folders) + len(seen) - 1, MAX_FILES, "files or more")
        except OSError as error:
            raise InputError(f"{folder}: this folder can't be read ({error.strerror}). Check its rights.") from error
    return sorted(members, key=lambda member: member.name)


def _entries(path: Path) -> list[Member]:
    try:
        archive = zipfile.ZipFile(path)
    except UNREADABLE as error:
        raise InputError(f"{path}: this zip is damaged or cut short. Copy it again.") from error
    entries = [e for e in archive.infolist() if not e.is_dir() and not _is_litter(e.filename.rpartition("/")[2])]
    check_limit(path, len(entries), MAX_FILES, "files")
    check_limit(path, sum(entry.file_size for entry in entries), MAX_UNPACKED_BYTES, "unpacked bytes")
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{path}: this zip needs a password. Unpack it, and give the folder.")
    return [Member(e.filename, e.file_size, (archive, e)) for e in sorted(entries, key=lambda entry: entry.filename)]
