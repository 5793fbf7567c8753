"""What every experiment starts from, and what it gives."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..image import Image, Mask
from ..study import Patient, Standing, Study
from ..study.selection import Names, Selection
from ..study.study import POOLED

Tables = dict[str, pd.DataFrame]
Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Illustration:
    """One patient's infarct, with the masks and any probability that were predicted for it."""

    patient: Patient
    infarct: Mask
    masks: Mapping[str, Mask]
    probability: Image | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What an analysis of a study found.

    Attributes:
        study: Who took part, and in ``left_out`` who didn't and why.
        tables: Each CSV file as a pandas table, by its name.
        notes: What a reader must know. Their ``quality`` is "failed" if a part is missing.
        headline: The result in a sentence.
        settings: What summary.json records of the options.
        illustrations: The patients whom the report shows.
        masks: For each mask that is saved with the report, by its path, a function that gives it.
    """

    study: Study
    tables: Tables
    notes: Notes
    headline: str
    settings: Mapping[str, Any]
    illustrations: Mapping[str, Illustration] = field(default_factory=dict)
    masks: Mapping[str, Callable[[], Mask]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.headline}. Quality: {self.notes.quality}. Tables: {', '.join(self.tables)}>"


def open_study(study: str | Path | Study, group: Names = (), only: Names = (), exclude: Names = ()) -> Study:
    """A study or its folder, with the patients who are picked."""
    if not isinstance(study, Study):
        return Study.open(study, group=group, only=only, exclude=exclude)
    passed = Selection(group, only, exclude).passed_over([one.entry for one in (*study, *study.left_out)])
    # Whoever isn't picked is no loss to the analysis, even if they wait for review.
    gone = [one for one in (*study, *study.waiting) if one.id in passed]
    others = [out for out in study.left_out if out.status != "waiting" or out.id not in passed]
    left_out = others + [Standing(one.entry, "not picked", passed[one.id], one.stored) for one in gone]
    return replace(study, patients=[p for p in study if p.id not in passed], left_out=left_out)


def each_patient(work: Callable[[Patient], Found], study: Study, progress: Counted) -> dict[str, Found]:
    """What ``work`` gives for each patient, by ID, on all cores."""
    finished = count(1)

    def one(patient: Patient) -> tuple[str, Found]:
        found = work(patient)
        progress(next(finished), len(study))
        return patient.id, found

    progress(0, len(study))
    return dict(thread_map(one, study))


def who_was_scored(study: Study, scores: pd.DataFrame, notes: Notes) -> Study:
    """The study without the groups that have no scores. The notes say who is missing."""
    if spared := scores.loc[scores["true_ml"] == 0, "patient"].nunique():
        notes.add(
            f"No infarct lies in the scored tissue in {spared} of {scores['patient'].nunique()} scans. Those have "
            "a false-positive volume in the place of a Dice, and count in the volume errors."
        )
    groups = set(scores["group"])
    study = study.without(
        lambda p: None if (p.group or POOLED) in groups else "Their group's model couldn't be fitted."
    )
    if lost := Counter(out.reason for out in study.left_out if out.status not in ("excluded", "not picked")):
        reasons = " ".join(f"{count}: {why}" for why, count in lost.most_common())
        notes.add(f"Only {len(study)} of {len(study) + lost.total()} scans took part. Out are {reasons}", "review")
    return study
