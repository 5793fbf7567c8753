"""Columns of the cohort table as inputs of a model, or as folds."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, nan
from statistics import median
from typing import Any

from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..io.tables import plain_name
from ..study import Patient, Study

# A clinical value is one observation for each person, however many voxels repeat it. With fewer people than this for
# each, a linear model fits every training patient's own offset, and extrapolates to all or nothing in the next one.
PEOPLE_PER_COLUMN = 5
# No cohort is typically reperfused within 24 minutes of imaging, nor after 24 hours.
_HOURS_BELOW = 24
_MINUTES, _HOURS = {"min", "mins", "minutes"}, {"h", "hr", "hrs", "hours"}


@dataclass(frozen=True)
class Covariate:
    """``levels`` are a categorical column's values, the reference first, and empty for a number.

    ``per_hour`` is 60 or 1 for the time from imaging to reperfusion in minutes or hours, and otherwise 0.
    """

    name: str
    levels: tuple[str, ...] = ()
    per_hour: float = 0

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}: {level} against {self.levels[0]}" for level in self.levels[1:]] or [self.name]

    def encode(self, values: Mapping[str, Any]) -> list[float]:
        """Its ``columns`` for a patient with these values. Only the time to reperfusion may be unknown."""
        value = value_in(values, self.name)
        if value is None and self.per_hour:
            return [nan]
        if value is None:
            raise InputError(
                f"The model needs {self.name}, which this patient lacks. Add it to the cohort table (for one scan: "
                f"{named.covariates} NAME=VALUE)."
            )
        if not self.levels:
            if not re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", str(value)):
                raise InputError(f"The model needs a number for {self.name}. Correct the value.")
            return [float(value)]
        if str(value) not in self.levels:
            raise InputError(f"The model wasn't trained on this {self.name}. Choose from: {', '.join(self.levels)}.")
        return [float(str(value) == level) for level in self.levels[1:]]


def values_of(patient: Patient) -> dict[str, Any]:
    return patient.entry.extra | patient.clinical


def value_in(values: Mapping[str, Any], name: str) -> Any:
    """The value in the column of that name, whatever its case, spaces and punctuation; None if there is none."""
    alike = (value for key, value in values.items() if plain_name(key) == plain_name(name))
    return values[name] if name in values else next(alike, None)


def with_values(study: Study, names: Iterable[str], *, as_folds: bool = False) -> Study:
    """The patients who have a value in each of these columns.

    A group in which nobody has a time to reperfusion stays, since it is one that wasn't reperfused.
    """
    for name in names:
        study = _with_value(study, name, may_lack=is_time_to_reperfusion(name) and not as_folds)
    return study


def _with_value(study: Study, name: str, *, may_lack: bool) -> Study:
    known = {patient.id: patient.group for patient in study if value_in(values_of(patient), name) is not None}
    if not known:
        filled = {key for patient in study for key, value in values_of(patient).items() if value is not None}
        choices = ", ".join(sorted(filled)) or "none; add columns to the cohort table, and prepare again"
        raise InputError(f"No patient has a value in a column named {name!r}. Choose from: {choices}.")
    timed = set(known.values())
    return study.without(lambda p: None if p.id in known or (may_lack and p.group not in timed) else f"No {name}.")


def is_time_to_reperfusion(name: str) -> bool:
    """Whether a heading names the time from imaging to reperfusion, and not a grade or a time from another start."""
    words, text = set(_words(name)), plain_name(name)
    is_time = bool(words & {"to", "time", "delay", *_MINUTES, *_HOURS})
    other_start = re.search("onset|door|groin|puncture|needle|well|lkw|alert|admission|arrival|symptom", text)
    return is_time and bool(re.search("reperf|recanal", text)) and not other_start


def covariates_of(study: Study, names: Sequence[str], folds: int | None, notes: Notes) -> tuple[Covariate, ...]:
    """What these columns hold in a study that ``with_values`` has passed."""
    covariates = tuple(_covariate(study, name, notes) for name in names)
    if len(times := [one.name for one in covariates if one.per_hour]) > 1:
        raise InputError(f"{' and '.join(times)} are each a time to reperfusion. Keep one.")
    for group, patients in study.by_group().items():
        people, values = len({patient.person for patient in patients}), values_of(patients[0])
        people -= ceil(people / folds) if folds else 0
        needed = PEOPLE_PER_COLUMN * sum(len(c.columns) for c in covariates if value_in(values, c.name) is not None)
        if people < needed:
            notes.add(
                f"Group {group} ignores the covariates: they need {needed} people, and it has {people}.", "review"
            )
    return covariates


def _covariate(study: Study, name: str, notes: Notes) -> Covariate:
    values = [value for patient in study if (value := value_in(values_of(patient), name)) is not None]
    levels, people = Counter(map(str, values)), len({patient.person for patient in study})
    if len(levels) < 2:
        raise InputError(f"{name} is the same for every patient, so nothing can be learnt from it. Leave it out.")
    if any(isinstance(value, str | bool) for value in values):
        if len(levels) > 2 and (len(levels) - 1) * PEOPLE_PER_COLUMN > people:
            raise InputError(
                f"{name} is text with {len(levels)} different values among {people} people, so it would only tell "
                "them apart. Merge its categories or, if it holds numbers, correct the cells that aren't."
            )
        return Covariate(name, tuple(sorted(levels, key=lambda level: (-levels[level], level))))
    if not is_time_to_reperfusion(name):
        return Covariate(name)
    if min(values) < 0:
        raise InputError(f"{name} is negative for some patients, who can't have been reperfused before imaging.")
    words = set(_words(name))
    in_hours = bool(words & _HOURS) or (not words & _MINUTES and median(values) < _HOURS_BELOW)
    notes.add(f"{name} was read as the time from imaging to reperfusion, in {'hours' if in_hours else 'minutes'}.")
    return Covariate(name, per_hour=1 if in_hours else 60)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
