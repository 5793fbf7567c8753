"""One study under review: its table, its patients' screens, and the decisions on them."""

import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..patient.integrity import RECORD
from ..study.decisions import REPAIRS, WAITING, Decisions, Standing, log_decision, result_of
from ..study.layout import patient_folder, read_roster
from ..study.study import standing_of
from ..workflows.study_index import write_index
from .cohort import CohortFiles
from .screen import Screen, part

STATES = ("failed", "waiting", "not prepared", "lapsed", "unchecked", "rejected", "accepted", "excluded")
"""Worst first."""
# The patient on screen, the next and the last, in two tabs.
_SCREENS_KEPT = 6
# The study's report and patients.csv follow the decisions once the reviewer pauses for this long.
_PAUSE_S = 15.0
_CHANGED = "This patient's result has changed since it was shown, so nothing was decided. Look at it again."


class Desk:
    """Everything is read from the study as it is asked for, so that other tabs and runs of ``prepare`` show."""

    def __init__(self, study: Path, cohort: Path | None, reviewer: str) -> None:
        self.study, self.reviewer, self.cohort = study, reviewer, CohortFiles(study, cohort)
        self._rows: dict[str, tuple[object, Standing]] = {}
        self._screens: OrderedDict[tuple[str, ...], Screen] = OrderedDict()
        self._lock = threading.Lock()
        self._index: threading.Timer | None = None
        self.table()

    def table(self) -> dict[str, Any]:
        """Worst first, and among equals those with the most warnings. A row is kept until its patient changes."""
        roster, decisions, rows = read_roster(self.study), Decisions.read(self.study), []
        for entry in roster.patients:
            record = patient_folder(self.study, entry.id) / RECORD
            stamp = entry, decisions.by_patient.get(entry.id), record.exists() and record.stat().st_ctime_ns
            if entry.id not in self._rows or self._rows[entry.id][0] != stamp:
                self._rows[entry.id] = stamp, standing_of(self.study, entry, roster, decisions)
            rows.append(self._rows[entry.id][1])
        rows.sort(key=lambda row: (STATES.index(row.status), -len(row.stored.reasons if row.stored else ())))
        return {"rows": part("rows", rows, STATES, WAITING)}

    def patient(self, patient_id: str) -> dict[str, Any]:
        decisions = Decisions.read(self.study)
        listed, history = self._find(patient_id), decisions.by_patient.get(patient_id, [])
        screen, record = self._screen(listed), listed.stored
        now, reasons = screen.result if screen else {}, record.reasons if record else []
        notes = [note for note in (record.notes if record else []) if note not in reasons]
        kept = decisions.repairs(patient_id)
        notes += [
            f"The {REPAIRS[name][0]} that was kept at review isn't used: it was made on another scan."
            for name in kept
            if name in listed.entry.stale_repairs
        ]
        return {
            "result": now.get("result", ""),
            "state": listed.status,
            "canBeAccepted": listed.can_be_accepted,
            "isDecided": listed.status in ("accepted", "rejected"),
            "facts": part(
                "facts",
                listed.status,
                listed.reason.removesuffix(WAITING),
                now,
                reasons,
                followup=record and record.followup,
            ),
            "details": part("details", notes, history, REPAIRS),
            "kept": list(kept),
            **(screen.offers() if screen else {"charts": "", "repairs": []}),
        }

    def images(self, patient_id: str, result: str) -> dict[str, Any]:
        screen = self.open(patient_id)
        volume = screen.scene.for_viewer() if screen.patient.has("brain") else None
        # The files were read one by one, and `prepare` may have replaced them meanwhile.
        if result != result_of(screen.stored)["result"]:
            self._screens.clear()
            raise InputError("This patient is being prepared again. Open them again in a moment.")
        return {"volume": volume}

    def open(self, patient_id: str) -> Screen:
        listed = self._find(patient_id)
        if (screen := self._screen(listed)) is None:
            raise InputError(f"{patient_id} has no result to show. {listed.reason}")
        return screen

    def decide(self, patient_id: str, what: str | None, result: str, who: str, why: str) -> None:
        listed = self._find(patient_id)
        saw = result_of(listed.stored)
        if what is None or result != saw.get("result", ""):
            raise InputError(_CHANGED)
        if what == "accept" and not listed.can_be_accepted:
            raise InputError(f"{patient_id} has no usable result to accept. Repair or reject it.")
        log_decision(self.study, patient_id, what, who=who or self.reviewer, why=why, saw=saw)
        with self._lock:
            if self._index:
                self._index.cancel()
            self._index = threading.Timer(_PAUSE_S, self.update_index)
            self._index.daemon = True
            self._index.start()

    def withdraw(self, patient_id: str, repair: str, who: str, why: str) -> None:
        saw = self.open(patient_id).result
        log_decision(self.study, patient_id, "withdraw", who=who or self.reviewer, why=why, repair=repair, saw=saw)
        self.prepare(patient_id)

    def prepare(self, patient_id: str) -> None:
        self.cohort.prepare(self._find(patient_id).id)

    def update_index(self) -> None:
        """If it can't be written, the next ``prepare`` says why."""
        if self._index:
            self._index.cancel()
            with suppress(InputError):
                write_index(self.study)

    def _find(self, patient_id: str) -> Standing:
        roster = read_roster(self.study)
        if (entry := next((entry for entry in roster.patients if entry.id == patient_id), None)) is None:
            raise InputError(f"{patient_id}: this patient isn't in the study. Check the ID.")
        return standing_of(self.study, entry, roster, Decisions.read(self.study))

    def _screen(self, listed: Standing) -> Screen | None:
        if (stored := listed.stored) is None:
            return None
        result = result_of(stored)
        key = listed.id, stored.preparation, stored.inputs, result["result"]
        with self._lock:
            screen = self._screens.pop(key, None) or Screen(listed.entry, stored, self.cohort, result)
            self._screens[key] = screen
            if len(self._screens) > _SCREENS_KEPT:
                self._screens.popitem(last=False)
        return screen
