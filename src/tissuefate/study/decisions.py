"""The review log: who accepted, rejected or repaired which patient, when, why, and which result they saw."""

import getpass
import json
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from ..base.errors import InputError
from ..base.output import read_manifest
from ..base.sharing import locked, replacing
from ..patient.folder import PatientFolder
from .layout import Entry, digest, folder_name

LOG = "review/decisions.jsonl"
REPAIRS = {
    "aif": ("AIF", "perfusion"),
    "vof": ("VOF", "perfusion"),
    "brain": ("brain mask", None),
    "ignore": ("artefact mask", None),
    "followup_transform": ("follow-up's alignment", "followup"),
    "infarct": ("infarct", "followup"),
}
"""Each repair stands in for the table's column of its name. It has a label, and the column that it was made on."""

VERDICTS = ("accept", "reject", "reopen")
_LONGEST_REASON = 2000
WAITING = "Waiting for a person to accept them at review."
In = Literal["accepted", "lapsed", "unchecked"]
Out = Literal["failed", "waiting", "not prepared", "rejected", "excluded", "not picked", "unsuitable"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A line of the log. ``what`` is accept, reject, reopen, repair or withdraw; the last two name a ``repair``.

    A repair's ``file`` lies in the patient's review folder, and ``made_on`` is a hash of the scans it belongs to.
    """

    when: str
    who: str
    patient: str
    what: str
    why: str = ""
    repair: str = ""
    file: str = ""
    made_on: str = ""
    saw: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Standing:
    """Whether a patient of the table is analysed, and if not, why. ``stored`` is there if they were prepared."""

    entry: Entry
    status: In | Out
    reason: str = ""
    stored: PatientFolder | None = None

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def is_in(self) -> bool:
        return self.status in get_args(In)

    @property
    def can_be_accepted(self) -> bool:
        return self.stored is not None and self.stored.quality != "failed"


@dataclass(frozen=True)
class Decisions:
    """A study's log, by patient and oldest first. ``notes`` names the lines that couldn't be read."""

    study: Path
    by_patient: dict[str, list[Decision]]
    notes: list[str]

    @classmethod
    def read(cls, study: Path) -> "Decisions":
        found, notes = defaultdict(list), []
        lines = (study / LOG).read_bytes().splitlines() if (study / LOG).exists() else []
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    decision = _checked(json.loads(line))
                    found[decision.patient].append(decision)
            except (ValueError, TypeError, AttributeError):
                notes.append(f"Line {number} of {LOG} is damaged, so its decision doesn't count. Make it again.")
        return cls(study, dict(found), notes)

    def standing(self, entry: Entry, stored: PatientFolder | None) -> Standing:
        """A rejection lasts until it is taken back. An acceptance holds only for the result that was seen."""
        last = next((d for d in reversed(self.by_patient.get(entry.id, [])) if d.what in VERDICTS), None)
        if last is None or last.what == "reopen":
            return Standing(entry, "unchecked", "", stored)
        if last.what == "reject":
            return Standing(entry, "rejected", f"Rejected at review: {last.why}", stored)
        if (now := result_of(stored)).get("result") == last.saw.get("result"):
            return Standing(entry, "accepted", last.why, stored)
        return Standing(entry, "lapsed", f"The acceptance lapsed, because {_changes(last.saw, now)}.", stored)

    def repairs(self, patient_id: str) -> dict[str, Decision]:
        """The latest repair of each kind, unless it was withdrawn."""
        latest = {d.repair: d for d in self.by_patient.get(patient_id, []) if d.what in ("repair", "withdraw")}
        return {name: decision for name, decision in latest.items() if decision.what == "repair"}

    def repairs_hash(self, patient_id: str) -> str:
        """Empty if there are none."""
        files = {name: [repair.file, repair.made_on] for name, repair in self.repairs(patient_id).items()}
        return digest(files) if files else ""


def review_folder(study: Path, patient_id: str) -> Path:
    """Where a patient's repairs and drafts lie."""
    return study / "review" / "patients" / folder_name(patient_id)


def result_of(stored: PatientFolder | None) -> dict[str, Any]:
    """What a reviewer sees of a patient: a hash of every image and warning, and the facts that can say what changed."""
    if stored is None:
        return {}
    files = read_manifest(stored.path)[1]
    images = {name: crc for name, crc in files.items() if name.endswith(".nii.gz")}
    facts = {"quality": stored.quality, "side": stored.side, **stored.volumes, "warnings": digest(stored.reasons)}
    return {"result": digest([images, facts]), **facts}


def log_decision(study: Path, patient_id: str, what: str, *, who: str | None = None, **details: Any) -> None:
    """Append a line, and return once it is on the disk. ``who`` is the login name by default."""
    when = datetime.now(UTC).isoformat(timespec="seconds")
    decision = Decision(when=when, who=who or getpass.getuser(), patient=patient_id, what=what, **details)
    if what == "reject" and not decision.why.strip():
        raise InputError("A rejection needs a reason. Give one.")
    if len(decision.why) > _LONGEST_REASON:
        raise InputError(f"The reason is too long. Give at most {_LONGEST_REASON} characters.")
    line = json.dumps({key: value for key, value in asdict(decision).items() if value}, ensure_ascii=False)
    try:
        for folder in (".locks", "review"):
            (study / folder).mkdir(exist_ok=True)
        with locked(study / ".locks" / "review"), (study / LOG).open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            # A writer that was killed may have left half a line.
            file.write(b"\n" * (file.read() not in (b"", b"\n")) + line.encode(errors="replace") + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"{study / LOG}: the decision couldn't be written ({error.strerror}).") from error


def forget(study: Path, patient_ids: list[str]) -> None:
    """Take these patients' lines out of the log. Only erasing a patient from the study may do that."""

    def is_theirs(line: bytes) -> bool:
        with suppress(ValueError, TypeError, KeyError):
            return json.loads(line)["patient"] in patient_ids
        return False

    if patient_ids and (log := study / LOG).exists():
        with locked(study / ".locks" / "review"), replacing(log) as partial:
            lines = log.read_bytes().splitlines(keepends=True)
            partial.write_bytes(b"".join(line for line in lines if not is_theirs(line)))


def _checked(saved: dict[str, Any]) -> Decision:
    decision = Decision(**{name: value for name, value in saved.items() if name in Decision.__dataclass_fields__})
    is_text = all(isinstance(value, dict if name == "saw" else str) for name, value in asdict(decision).items())
    is_repair = decision.what in ("repair", "withdraw") and decision.repair in REPAIRS
    if not is_text or not (decision.what in VERDICTS or is_repair) or Path(decision.file).name != decision.file:
        raise ValueError
    return decision


def _changes(saw: dict[str, Any], now: dict[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        return "none" if value is None else f"{value} mL" if name.endswith("_ml") else str(value)

    if not now:
        return "the patient has no current result"
    changed = [
        f"the {name.removesuffix('_ml')} went from {shown(name, saw.get(name))} to {shown(name, now.get(name))}"
        for name in ("quality", "side", "core_ml", "penumbra_ml", "infarct_ml")
        if saw.get(name) != now.get(name)
    ]
    return ", and ".join(changed) or f"the {'images' if saw.get('warnings') == now['warnings'] else 'warnings'} changed"
