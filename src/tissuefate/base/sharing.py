"""Files that several runs may write at once."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import InputError

_LONGEST_WAIT_S = 6 * 3600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of ``path`` at once if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for every other process that holds the lock at ``path``. A killed process holds none."""
    # SQLite is the standard library's one portable way to the operating system's file locks.
    try:
        connection = sqlite3.connect(path, timeout=_LONGEST_WAIT_S)
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        raise InputError(
            f"{path.parent}: no file can be locked here ({error}). Choose a writable folder on a disk with file locks."
        ) from error
    with closing(connection):
        yield
