"""Whether a patient's files are still as ``prepare`` wrote them."""

import gzip
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import InputError
from ..base.output import checksum, read_manifest
from ..base.sharing import replacing

RECORD = "patient.json"
# The rest are pages and pictures, which no result is made from.
DATA = (".nii.gz", ".npy", ".npz", RECORD)
UNREADABLE = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)
_ENDS = {".html": b"</html>", ".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9"}


class Changes(NamedTuple):
    """An ``edited`` file may hold somebody's work. A ``damaged`` one can't be decoded, so it holds nothing."""

    edited: list[str]
    damaged: list[str]

    def to_data(self) -> "Changes":
        return Changes(*([name for name in names if name.endswith(DATA)] for names in self))

    @property
    def advice(self) -> str:
        return (
            f"The stored {', '.join(self.edited)} was changed after it was prepared. Move it out of the study and "
            "prepare again. A corrected mask belongs in the cohort table."
        )


def digest(value: Any) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def find_changes(folder: Path, cache: Path) -> Changes:
    """The files in a patient's folder that differ from its list of checksums."""
    try:
        written = read_manifest(folder)[1]
    except (OSError, InputError):
        return Changes([], [])
    changed = [name for name, found in checksums(folder, written, cache).items() if found != written[name]]
    damaged = [name for name in changed if _is_damaged(folder / name)]
    return Changes([name for name in changed if name not in damaged], damaged)


def checksums(folder: Path, names: Iterable[str], cache: Path) -> dict[str, int]:
    """Of those files that are there. They are read again only once the file system shows that one was touched."""
    stamps = {}
    for name in sorted(names):
        with suppress(OSError):
            facts = (folder / name).stat()
            stamps[name] = facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return _checksums(folder, tuple(stamps), digest(stamps), cache / "checksums.json")


@lru_cache(maxsize=1024)
def _checksums(folder: Path, names: tuple[str, ...], stamp: str, kept: Path) -> dict[str, int]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(kept.read_bytes())
        if saved["seal"] == digest([stamp, saved["files"]]):
            return saved["files"]
    found = {}
    for name in names:
        with suppress(OSError):
            found[name] = checksum(folder / name)
    with suppress(OSError), replacing(kept) as partial:
        partial.write_text(json.dumps({"seal": digest([stamp, found]), "files": found}))
    return found


def _is_damaged(path: Path) -> bool:
    try:
        content = path.read_bytes()
        if not content.strip(b"\0"):
            return True
        # Whatever was saved under this name without compression is not ours.
        if path.suffix == ".gz" and content.startswith(b"\x1f"):
            gzip.decompress(content)
        elif path.suffix == ".npy":
            np.load(io.BytesIO(content))
        elif path.suffix == ".npz":
            return zipfile.ZipFile(io.BytesIO(content)).testzip() is not None
        elif path.suffix == ".json":
            json.loads(content)
        elif path.suffix in _ENDS:
            return _ENDS[path.suffix] not in content
    except UNREADABLE:
        return True
    return False
