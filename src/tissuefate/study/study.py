"""A prepared study: who is in, who is out and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..base.errors import InputError
from ..lesion.rules import CONVENTIONAL, DEFAULT
from ..patient.integrity import find_changes
from ..patient.patient import Patient
from .decisions import WAITING, Decisions, Standing
from .layout import Entry, Roster, cache_folder, patient_folder, read_folder, read_roster
from .selection import Names, Selection

POOLED = "all"


@dataclass(frozen=True, repr=False)
class Study:
    """The folder that ``prepare`` wrote. Iterating gives the patients who are in, in the table's order.

    Failed and rejected patients are never among them, and one of quality ``review`` only once a person has accepted
    them.

    >>> study = Study.open("study", group="IAR").without(lambda p: None if p.has_infarct else "No infarct mask.")
    >>> for patient in study.or_refuse():
    ...     tmax, infarct = patient.maps("nlr")["tmax"], patient.infarct().mask

    Attributes:
        folder: Where it is stored.
        patients: Those who are in.
        left_out: Those who aren't, each with the reason.
        settings: Those of ``prepare``.
        table_notes: What was noticed in the cohort table.
    """

    folder: Path
    patients: list[Patient]
    left_out: list[Standing]
    settings: dict[str, Any]
    table_notes: list[str]

    @classmethod
    def open(
        cls,
        folder: str | Path,
        *,
        group: Names = (),
        only: Names = (),
        exclude: Names = (),
        include_review: bool = False,
    ) -> Self:
        """Read the study's records, and check its files.

        Args:
            folder: What ``prepare`` wrote.
            group: Only these groups.
            only: Only these patients or people. ``@TABLE`` reads the ``patient`` column of a table.
            exclude: Not these patients or people.
            include_review: Also take in the patients of quality ``review`` whom nobody has accepted yet.

        Returns:
            The study, with everyone else in ``left_out``.
        """
        roster, folder = read_roster(Path(folder)), Path(folder).absolute()
        passed_over = Selection(group, only, exclude).passed_over(roster.patients)
        decisions = Decisions.read(folder)
        # A study from before there was a review opens as it always did, until somebody starts to review it.
        include_review |= not (roster.is_reviewed or decisions.by_patient)
        found = [standing_of(folder, entry, roster, decisions, passed_over.get(entry.id)) for entry in roster.patients]
        patients, left_out = list[Patient](), list[Standing]()
        for one in found:
            if one.stored and (one.is_in or (one.status == "waiting" and include_review)):
                patients.append(Patient.in_study(one.entry, one.stored))
            else:
                left_out.append(one)
        patients, linked = _with_copies_linked(patients)
        return cls(folder, patients, left_out, roster.settings, roster.notes + decisions.notes + linked)

    def __repr__(self) -> str:
        return f"<Study: {len(self)} patients in, {len(self.left_out)} out>"

    def __iter__(self) -> Iterator[Patient]:
        return iter(self.patients)

    def __len__(self) -> int:
        return len(self.patients)

    def __getitem__(self, patient_id: str) -> Patient:
        for patient in self.patients:
            if patient.id == patient_id:
                return patient
        reason = next((out.reason for out in self.left_out if out.id == patient_id), "Check the ID.")
        raise InputError(f"{patient_id}: this patient isn't in the study. {reason}")

    def without(self, reason_for: Callable[[Patient], str | None]) -> Self:
        """The study without the patients for whom ``reason_for`` gives a reason, which reports then list.

        Args:
            reason_for: Gives a patient's reason, or None to keep them.
        """
        reasons = [(patient, reason_for(patient)) for patient in self]
        gone = [Standing(patient.entry, "unsuitable", reason, patient.stored) for patient, reason in reasons if reason]
        kept = [patient for patient, reason in reasons if not reason]
        return replace(self, patients=kept, left_out=self.left_out + gone)

    def each(self, change: Callable[[Patient], Patient]) -> Self:
        """The study with each patient changed, and without those who can't be.

        Args:
            change: Gives the new patient, or raises InputError with the reason to leave them out.
        """
        kept, gone = [], []
        for patient in self:
            try:
                kept.append(change(patient))
            except InputError as error:
                reason = str(error).removeprefix(f"{patient.id}: ")
                gone.append(Standing(patient.entry, "unsuitable", reason, patient.stored))
        return replace(self, patients=kept, left_out=self.left_out + gone)

    def conventional(self) -> Self:
        """With bSVD and RAPID's thresholds, as in the papers, in the place of the default method and rule."""
        return self.each(lambda patient: patient.read_as(*CONVENTIONAL) if patient.reading == DEFAULT else patient)

    def grouped(self) -> Self:
        """Without the patients whose group is unknown, unless nobody has one.

        Groups are compared as independent samples, so a person counts only in the group of their first scan.
        """
        if not any(patient.group for patient in self):
            return self
        first = {patient.person: patient.group for patient in reversed(self.patients) if patient.group}

        def reason(patient: Patient) -> str | None:
            if not patient.group:
                return f"No group: {patient.entry.why_no_group or 'none was given'}."
            if patient.group != first[patient.person]:
                return f"This person already counts in group {first[patient.person]}, with their first scan."
            return None

        return self.without(reason)

    def by_group(self) -> dict[str, list[Patient]]:
        """The patients of ``grouped()`` by group, in sorted order. A study with no groups has one, named "all"."""
        groups = defaultdict(list)
        for patient in self.grouped():
            groups[patient.group or POOLED].append(patient)
        return dict(sorted(groups.items()))

    def or_refuse(self) -> Self:
        """The study itself, or InputError with the commonest reasons if nobody is left in it."""
        if self.patients:
            return self
        reasons = Counter(out.reason for out in self.left_out).most_common(5)
        raise InputError("\n  ".join([f"{self.folder}: no patient is left.", *(f"{n}: {why}" for why, n in reasons)]))

    @property
    def accepted(self) -> set[str]:
        """The IDs of those whom a person has accepted."""
        return {patient.id for patient in self if patient.stored.review == "accepted"}

    @property
    def waiting(self) -> list[Standing]:
        """The patients of quality ``review`` who are out because nobody has accepted them."""
        return [out for out in self.left_out if out.status == "waiting"]

    def people_scanned_as(self, is_known: Callable[[str | None], bool]) -> set[str]:
        """The people with a scan whose fingerprint is known, whether that scan is in, waiting or rejected.

        Args:
            is_known: Says whether a scan with this fingerprint counts.
        """
        return {one.entry.person for one in (*self, *self.left_out) if one.stored and is_known(one.stored.fingerprint)}

    @property
    def notes(self) -> list[str]:
        """What a reader of any result on these patients should know."""
        notes = []
        kinds = Counter(describe_maps(patient.map_settings()) for patient in self if patient.chosen)
        if len(kinds) > 1:
            listing = "; ".join(f"{count} have {kind}" for kind, count in kinds.items())
            notes.append(f"The patients' maps aren't of one kind, so their values may not be comparable: {listing}.")
        grouped = {patient.id for patient in self.grouped()}
        if twice := [patient.id for patient in self if patient.group and patient.id not in grouped]:
            notes.append(f"A person counts only in their first scan's group, so no group holds {', '.join(twice)}.")
        return self.table_notes + notes


def standing_of(
    study: Path, entry: Entry, roster: Roster, decisions: Decisions, not_picked: str | None = None
) -> Standing:
    """A patient who is out for a reason of their own keeps that reason, picked or not."""
    if entry.excluded:
        return Standing(entry, "excluded", entry.excluded)
    found = read_folder(study, entry.id, roster.reading)
    stored = found if found and found.is_for(entry) else None
    if (decided := decisions.standing(entry, stored)).status == "rejected":
        return decided
    if entry.repairs != decisions.repairs_hash(entry.id):
        return Standing(entry, "not prepared", "A repair was kept or withdrawn at review. Prepare again.")
    if stored and stored.quality == "failed":
        return Standing(entry, "failed", " ".join(stored.reasons), stored)
    if not_picked:
        return Standing(entry, "not picked", not_picked)
    changes = find_changes(patient_folder(study, entry.id), cache_folder(study, entry.id)).to_data()
    if changes.edited:
        return Standing(entry, "failed", changes.advice)
    if changes.damaged:
        return Standing(
            entry, "not prepared", f"The stored {changes.damaged[0]} is damaged. Prepare again to rebuild it."
        )
    if found is None:
        return Standing(entry, "not prepared", "Not prepared yet, or some of their files are gone.")
    if stored is None:
        return Standing(entry, "not prepared", "Their row, files or settings changed. Prepare again.")
    stored = replace(stored, review=decided.status)
    if stored.quality == "review" and decided.status != "accepted":
        return Standing(entry, "waiting", f"{decided.reason} {WAITING}".strip(), stored)
    return replace(decided, stored=stored)


def _with_copies_linked(patients: list[Patient]) -> tuple[list[Patient], list[str]]:
    """One scan under several IDs is one person, or a copy could be trained on and then be held out."""
    scans: dict[str | None, list[Patient]] = defaultdict(list)
    for patient in patients:
        scans[patient.fingerprint].append(patient)
    person, notes = {patient.id: patient.person for patient in patients}, []
    for same in scans.values():
        if len(names := {person[patient.id] for patient in same}) > 1:
            person = {key: min(names) if name in names else name for key, name in person.items()}
            listed = ", ".join(patient.id for patient in same[:10]) + " and others" * (len(same) > 10)
            notes.append(f"{listed} have the very same scan, so they count as one person.")
    return [replace(patient, entry=replace(patient.entry, person=person[patient.id])) for patient in patients], notes


def describe_maps(settings: dict[str, Any]) -> str:
    """``Maps.settings`` in words."""
    if "method" in settings:
        pooled = "pooled " * ("pooled" in settings)
        return f"our {pooled}{settings['method']} maps of {settings['modality'].upper()}"
    return f"maps imported from {settings['software'] or 'other software'}"
