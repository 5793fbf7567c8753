"""Scoring a model on patients that it never saw."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd

from ..base.arrays import Array
from ..base.checks import check_choice
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.rows import Row
from ..base.spelling import named
from ..image import Mask
from ..image.morphology import bounding_box
from ..outcome.cohort import TrainingSet, accepted, table_of, trained_on, with_outcome
from ..outcome.covariates import value_in, values_of, with_values
from ..outcome.description import methods
from ..outcome.examples import Example
from ..outcome.model import Model
from ..outcome.prediction import GroupModel, Prediction
from ..outcome.recipes import Recipe
from ..outcome.training import Protocol, cross_validate
from ..study import Patient, Study
from ..study.layout import folder_name
from ..study.study import POOLED
from . import summaries
from .reliability import calibration_tables, reliability_counts
from .results import Results, Tables, who_was_scored
from .scores import METRICS, on_reference, score

_Scored = tuple[Row, Array, Callable[[], Mask]]
# Below this a mask takes nine tenths of the hemisphere's surviving tissue, and says nothing.
_NO_SPECIFICITY = 0.1


def held_out(
    study: Study,
    recipes: Sequence[Recipe],
    folds: int | None,
    folds_by: str | None,
    protocol: Protocol,
    progress: Counted,
) -> Results:
    """Score each recipe on the same patients, by models that were fitted without them."""
    check_design(folds, protocol)
    by_name = {recipe.name: recipe for recipe in recipes}
    if clash := [recipe.name for recipe in recipes if recipe != by_name[recipe.name]]:
        raise InputError(f"Two different recipes are named {clash[0]!r}. Give each a name of its own.")
    covariates = [name for recipe in recipes for name in recipe.covariates]
    if covariates and protocol != "nested":
        raise InputError(
            f"{named.covariates} is fitted on inner folds, which {named.protocol} published lacks. Leave out one."
        )
    study, notes, fold_of = with_values(with_outcome(study), covariates), Notes(), {}
    if folds_by:
        study = with_values(study, [folds_by], as_folds=True)
        fold_of = {patient.id: str(value_in(values_of(patient), folds_by)) for patient in study}
        if folds or len(set(fold_of.values())) < 2:
            raise InputError(
                f"{named.folds_by} {folds_by} needs two or more values of it, and takes the place of {named.folds}."
            )
    cohorts = [TrainingSet.of(study, recipe, notes, folds or len(set(fold_of.values()))) for recipe in by_name.values()]
    scored = [one for cohort in cohorts for one in _held_out(cohort, fold_of or folds, protocol, notes, progress)]
    note_design(folds, protocol, notes, folds_by)
    return _results(study, scored, notes, list(by_name.values()), folds=folds, folds_by=folds_by, protocol=protocol)


def on_new_study(study: Study, model: Model, progress: Counted) -> Results:
    """Score a trained model, without the people whom it was trained on, unless that is everyone."""

    def group_of(patient: Patient) -> str | None:
        return next((name for name in (patient.group, POOLED) if name in model.groups), None)

    unknown, notes = f"The model has no such group, only {', '.join(model.groups)}.", Notes()
    study = accepted(model, with_outcome(study).without(lambda p: None if group_of(p) else unknown).or_refuse(), notes)
    known = trained_on(model, study)
    if unseen := study.without(lambda p: "The model was trained on this person." if p.person in known else None):
        if count := len(study) - len(unseen):
            notes.add(f"The model was trained on {count} of these scans' people, who were left out.")
        study = unseen
    else:
        notes.add("The model was trained on all of these scans, so this is its fit and no test.", "review")
    notes.method(f"{methods(model.recipe, model.inputs)} The model was applied as it was trained.")
    scored = []
    for done, patient in enumerate(study, start=1):
        name, table = str(group_of(patient)), table_of(patient, model)
        example, fitted = Example.of(patient, table, model.recipe), model.groups[name]
        scored.append(_scored(patient, example, fitted, fitted.predict(table, example.seen)))
        scored[-1][0].update(trained_on=patient.person in known, flags=" ".join(model.flags(table, [name])))
        progress(done, len(study))
    if flagged := sum(bool(row["flags"]) for row, _, _ in scored):
        notes.add(f"{flagged} of {len(study)} predictions are in doubt. See `flags` in scores.csv.", "review")
    return _results(study, scored, notes, [model.recipe], folds=None, folds_by=None, protocol="nested")


def check_design(folds: int | None, protocol: str) -> None:
    if folds is not None and folds < 2:
        raise InputError(
            f"{named.folds} is {folds}. Give 2 or more, or leave it out to hold out one patient at a time."
        )
    check_choice("protocol", protocol, get_args(Protocol))


def note_design(folds: int | None, protocol: str, notes: Notes, folds_by: str | None = None) -> None:
    how = f"one {folds_by} at a time" if folds_by else f"in {folds} folds" if folds else "one at a time"
    notes.method(f"Patients were held out {how}, within each group.")
    if protocol == "published":
        notes.add("Thresholds were tuned as published, on maps from models that had seen the test patient.", "review")


def _scored(patient: Patient, example: Example, model: GroupModel, prediction: Prediction) -> _Scored:
    mask, isles = on_reference(patient, prediction.mask)
    counts = reliability_counts(prediction.probability, example)
    # On a thin-slice CT's grid each patient's mask takes up to 60 MB, so only its box is kept until it is written.
    box = bounding_box(mask.values) if mask.count else (slice(1),) * 3
    kept = Mask(mask.values[box].copy(), mask.grid.cropped(box))
    return score(patient, example, model, prediction) | isles, counts, partial(kept.resampled_to, mask.grid)


def _held_out(
    cohort: TrainingSet, folds: int | Mapping[str, str] | None, protocol: Protocol, notes: Notes, progress: Counted
) -> list[_Scored]:
    def judge(example: Example, model: GroupModel, prediction: Prediction) -> _Scored:
        row, counts, mask = _scored(cohort.study[example.id], example, model, prediction)
        return row | ({"fold": folds[example.id]} if isinstance(folds, Mapping) else {}), counts, mask

    def run(_: str, patients: list[Patient]) -> list[_Scored]:
        examples, inputs = cohort.examples(patients), cohort.inputs
        return cross_validate(examples, cohort.recipe, inputs.columns, judge, folds, protocol, inputs.per_hour)

    notes.method(f"{cohort.recipe.name}: {methods(cohort.recipe, cohort.inputs)}")
    return [one for some in cohort.for_each_group(run, notes, progress).values() for one in some]


def _results(study: Study, scored: list[_Scored], notes: Notes, recipes: list[Recipe], **design: object) -> Results:
    tables, settings = _tables(scored), {"recipes": [recipe.as_data() for recipe in recipes], **design}
    for name, count in Counter(row["recipe"] for row, _, _ in scored if row["specificity"] < _NO_SPECIFICITY).items():
        notes.add(f"{name} marks nearly the whole hemisphere in {count} of {len(study)} scans.", "review")
    masks = {f"predictions/{folder_name(row['recipe'])}/{folder_name(row['patient'])}": mask for row, _, mask in scored}
    return Results(
        who_was_scored(study, tables["scores"], notes), tables, notes, _headline(tables), settings, masks=masks
    )


def _tables(scored: list[_Scored]) -> Tables:
    scores = pd.DataFrame(row for row, _, _ in scored)
    counts = {
        (recipe, group): np.sum([scored[at][1] for at in some.index], axis=0)
        for recipe, own in scores.groupby("recipe", sort=False)
        for group, some in summaries.by_group(own).items()
    }
    return {
        "scores": scores,
        "summary": summaries.summarise(scores),
        "differences": summaries.differences(scores),
        "metrics": summaries.mean_metrics(scores, [*METRICS, *scores.filter(regex="^isles_")]),
        **({"by_fold": summaries.summarise(scores, "fold")} if "fold" in scores else {}),
        "limits": summaries.volume_limits(scores, ["recipe"]),
        **calibration_tables(counts, ["recipe", "group"]),
    }


def _headline(tables: Tables) -> str:
    scores = tables["scores"]
    on_whom = " on the training scans" * bool("trained_on" in scores and scores["trained_on"].any())
    on_whom += " where there is an infarct" * bool((scores["true_ml"] == 0).any())
    # A recipe that failed in a group mustn't be ranked on other patients than the rest.
    means = scores.pivot(index="patient", columns="recipe", values="dice")[scores["recipe"].unique()].dropna().mean()
    if means.isna().any():
        return "No scan with an infarct was scored by every recipe, so there is no mean Dice"
    return f"Mean Dice{on_whom}: " + ", ".join(f"{name} {dice:.2f}" for name, dice in means.items())
