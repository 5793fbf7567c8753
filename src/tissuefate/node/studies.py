"""The received studies: which code each has, which images are stored, and which study is due for analysis."""

import errno
import hashlib
import logging
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..io.limits import MAX_FILES
from ..io.tables import write_table
from .folder import NodeFolder, ReceivedStudy
from .settings import NodeSettings

log = logging.getLogger(__package__)

# Images are refused while this much is still free, so that those already here can get their results.
_RESERVE_BYTES, _RESERVE_SHARE = 1e9, 0.05


@dataclass(eq=False)
class Transfer:
    """One association's images. ``studies`` gives for each code the broken transfers that this one takes up again."""

    is_open: Callable[[], bool]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    studies: dict[str, list[str]] = field(default_factory=dict)
    latest: str | None = None
    lost_an_image: bool = False


@dataclass(eq=False)
class _Waiting:
    """A study's images since its last analysis. ``sizes`` has the bytes of all its files, by name."""

    sizes: dict[str, int]
    due_s: float
    arrivals: int = 0
    total: int = 0


@dataclass(frozen=True)
class Due:
    """A study as it was when it went quiet."""

    record: ReceivedStudy
    arrivals: int


class Studies:
    """Shared by the node's threads. A record is replaced on the disk before it is in memory."""

    def __init__(self, folder: NodeFolder, settings: NodeSettings) -> None:
        self._folder, self._settings, self._lock = folder, settings, threading.RLock()
        self._records = {record.code: record for record in folder.records()}
        self._codes = {_study_of(record.identity): record.code for record in self._records.values()}
        self._transfers: set[Transfer] = set()
        self._waiting: dict[str, _Waiting] = {}
        self._keyed: int | None = None
        for record in self._records.values():
            if record.is_waiting:
                self._note_arrival(record.code)

    def results(self, code: str) -> int:
        return self._records[code].results if code in self._records else 0

    def store(self, transfer: Transfer, identity: dict[str, str], image: Sequence[str], parts: Sequence[Any]) -> None:
        """Put one object on the disk, or raise OSError. ``image`` is what a resent copy shares with the first."""
        name, size = hashlib.sha256(repr(image).encode()).hexdigest()[:32] + ".dcm", sum(map(len, parts))
        with self._lock:
            record = self._enrolled(transfer, identity)
            waiting = self._note_arrival(record.code)
            total = waiting.total + size - waiting.sizes.get(name, 0)
            if total > 1e9 * self._settings.max_study_gb or len(waiting.sizes) - (name in waiting.sizes) >= MAX_FILES:
                raise OSError(errno.EFBIG, "The study is over the size limit")
        path = self._folder.received / record.code / name
        # The first part names the sender, so a copy is told by the data set alone.
        if not (path.exists() and path.read_bytes().endswith(parts[-1])):
            disk = shutil.disk_usage(self._folder.private)
            if disk.free - size < min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total):
                raise OSError(errno.ENOSPC, "The disk is full")
            with self._folder.writing(path) as partial, partial.open("wb") as file:
                file.writelines(parts)
        with self._lock:
            waiting = self._note_arrival(record.code)
            waiting.total += size - waiting.sizes.get(name, 0)
            waiting.sizes[name] = size

    def release(self, transfer: Transfer) -> None:
        """The sender has said that it is done."""
        with self._lock:
            for code in list(transfer.studies):
                self._settle(transfer, code)
            self._transfers.discard(transfer)

    def next_due(self) -> Due | None:
        """The study that has been quiet the longest, unless a sender may be in the middle of its next image."""
        with self._lock:
            self._transfers = {transfer for transfer in self._transfers if transfer.is_open()}
            busy, now_s = {transfer.latest for transfer in self._transfers}, time.monotonic()
            quiet = [code for code, waiting in self._waiting.items() if waiting.due_s <= now_s and code not in busy]
            if not quiet:
                return None
            code = min(quiet, key=lambda code: self._waiting[code].due_s)
            for transfer in self._transfers:
                if code in transfer.studies:
                    self._settle(transfer, code)
            return Due(self._records[code], self._waiting[code].arrivals)

    def is_unchanged(self, due: Due) -> bool:
        return self._waiting[due.record.code].arrivals == due.arrivals

    def postpone(self, due: Due, seconds: float) -> None:
        self._waiting[due.record.code].due_s = time.monotonic() + seconds

    def finish(self, due: Due, **changes: Any) -> None:
        with self._lock:
            if not self._update(due.record.code, is_waiting=not self.is_unchanged(due), **changes).is_waiting:
                del self._waiting[due.record.code]

    def write_key(self) -> None:
        """Bring key.csv up to date."""
        with self._lock:
            if self._keyed == len(self._records):
                return
            rows = [{"patient": r.code, "person": r.person, **r.identity} for r in self._records.values()]
        with self._folder.writing(self._folder.key) as partial:
            write_table(partial, rows)
        self._keyed = len(rows)

    def expire(self, days: float) -> None:
        """Delete the images of each analysed study whose last new image came more than ``days`` ago."""
        for code in list(self._records):
            images, bin_ = self._folder.received / code, self._folder.scratch()
            with self._lock:
                if code in self._waiting or not images.exists() or time.time() - images.stat().st_mtime < days * 86400:
                    continue
                images.rename(bin_)
            shutil.rmtree(bin_)
            log.info("%s: its images were deleted after %g days.", code, days)

    def _enrolled(self, transfer: Transfer, identity: dict[str, str]) -> ReceivedStudy:
        """The study's record, which says on the disk that this transfer has begun."""
        if (code := self._codes.get(_study_of(identity))) is None:
            code = self._folder.new_code()
            same = (r.person for r in self._records.values() if _patient_of(r.identity) == _patient_of(identity))
            record = ReceivedStudy(
                code=code, person=next(same, code) if identity["PatientID"] else code, identity=identity
            )
            self._folder.save(record)
            self._records[code], self._codes[_study_of(identity)] = record, code
            log.info("%s: receiving.", code)
        if code not in transfer.studies:
            unreleased = self._records[code].unreleased
            self._update(code, is_waiting=True, unreleased=[*unreleased, transfer.name])
            going = {other.name for other in self._transfers if other.is_open()}
            transfer.studies[code] = [name for name in unreleased if name not in going]
            self._transfers.add(transfer)
        transfer.latest = code
        return self._records[code]

    def _note_arrival(self, code: str) -> _Waiting:
        if code not in self._waiting:
            sizes = {path.name: path.stat().st_size for path in (self._folder.received / code).glob("*.dcm")}
            self._waiting[code] = _Waiting(sizes, 0.0, total=sum(sizes.values()))
        waiting = self._waiting[code]
        waiting.due_s, waiting.arrivals = time.monotonic() + self._settings.quiet_s, waiting.arrivals + 1
        return waiting

    def _settle(self, transfer: Transfer, code: str) -> None:
        ended = [transfer.name, *transfer.studies.pop(code)]
        if not transfer.lost_an_image:
            self._update(code, unreleased=[name for name in self._records[code].unreleased if name not in ended])

    def _update(self, code: str, **changes: Any) -> ReceivedStudy:
        self._folder.save(record := replace(self._records[code], **changes))
        self._records[code] = record
        return record


def _patient_of(identity: dict[str, str]) -> tuple[str, str]:
    return identity["PatientID"], identity["IssuerOfPatientID"]


def _study_of(identity: dict[str, str]) -> tuple[str, str]:
    """Some anonymisers give every patient the same study UID."""
    return identity["StudyInstanceUID"], identity["PatientID"]
