"""The node's folder, and writes that outlast a crash. Whatever names a patient lies under ``private``."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..base.errors import InputError
from ..base.sharing import locked

_MARK = ".tissuefate-node"


@dataclass(kw_only=True)
class ReceivedStudy:
    """What is known of one received study. ``identity`` is from its first object, by DICOM keyword.

    ``person`` is the code of the same patient's first study. ``is_waiting`` says that images came since the last
    analysis, and ``unreleased`` names the transfers that brought some and haven't ended in good order.
    ``results`` counts the results so far. The latest is of the scan whose hash is ``scan``.
    """

    code: str
    person: str
    identity: dict[str, str]
    is_waiting: bool = True
    unreleased: list[str] = field(default_factory=list)
    results: int = 0
    scan: str = ""
    was_cut_off: bool = False


class NodeFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.patients, self.private = self.root / "patients", self.root / "private"
        self.received, self.outbox = self.private / "received", self.private / "outbox"
        self.work, self.key, self._records = self.private / "work", self.private / "key.csv", self.private / "records"

    def exists(self) -> bool:
        return (self.root / _MARK).is_file()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make the folder or take it over, for this process alone, and clear what a killed node left half done."""
        with ExitStack() as stack:
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                if not self.exists() and any(entry.name != "lost+found" for entry in self.root.iterdir()):
                    raise InputError(f"{self.root}: this folder holds other files than a node's. Choose a new folder.")
                stack.enter_context(locked(self.root / _MARK, "Another node is using this folder. Stop that first."))
                shutil.rmtree(self.work, ignore_errors=True)
                self.private.mkdir(mode=0o700, exist_ok=True)
                for folder in (self.patients, self.received, self.outbox, self.work, self._records):
                    folder.mkdir(exist_ok=True)
                sync(self.private, self.root)
            except OSError as error:
                raise InputError(f"{self.root}: can't write here ({error.strerror}). Choose another folder.") from error
            yield

    def records(self) -> list[ReceivedStudy]:
        records = []
        for path in sorted(self._records.glob("P*.json")):
            try:
                records.append(ReceivedStudy(**json.loads(path.read_bytes())))
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"{path}: this can't be read. Restore it, or give the node a new folder.") from error
        return records

    def save(self, record: ReceivedStudy) -> None:
        with self.writing(self._records / f"{record.code}.json") as partial:
            partial.write_text(json.dumps(asdict(record), indent=1))

    def new_code(self) -> str:
        """Counted apart from the records, so that a deleted study's code is never given again."""
        counter = self._records / "count"
        number = 1 + (int(counter.read_text()) if counter.exists() else 0)
        with self.writing(counter) as partial:
            partial.write_text(str(number))
        return f"P{number:05d}"

    def outbox_of(self, code: str, result: int) -> Path:
        return self.outbox / f"{code}-{result}"

    def scratch(self) -> Path:
        return self.work / uuid.uuid4().hex

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Give a path to write to. When the block ends it is at ``path``, whole, and on the disk itself."""
        partial = self.scratch()
        try:
            yield partial
            sync(partial)
            if not path.parent.exists():
                path.parent.mkdir(exist_ok=True)
                sync(path.parent.parent)
            partial.replace(path)
            sync(path.parent)
        finally:
            partial.unlink(missing_ok=True)


def sync(*paths: Path) -> None:
    """Wait until each file, or each folder's list of names, has reached the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
