"""The experiment of Peerlings et al. (2022): probability maps against thresholds, with the controls that it lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.spelling import named
from ..lesion.probability import PUBLISHED, published_for
from ..outcome.classifiers import Logistic, Youden
from ..outcome.classifiers.single import ROC_STEPS
from ..outcome.cohort import TrainingSet, with_outcome
from ..outcome.description import label
from ..outcome.examples import Example, pooled_sample
from ..outcome.model import OCCLUDED, RECANALISED
from ..outcome.prediction import GroupModel
from ..outcome.recipes import RECIPES, Recipe
from ..outcome.training import fit_group
from ..stats.folds import held_out_third
from ..study import Patient, Study
from ..study.layout import IMPORTED
from .fitted import fitted_tables
from .peerlings_tables import LOGISTIC, SUBTRACTED, THRESHOLD, headline, precision_recall, summarise
from .reliability import calibration_tables, reliability_counts
from .results import Illustration, Results, Tables, who_was_scored
from .scores import measure

METHODS = ("bsvd", "nlr", "arrival-sensitive")
_SCORES = ("dice", "false_positive_ml", "predicted_ml", "true_ml", "volume_error_ml", "volume_difference_ml")


def run(study: Study, maps: Sequence[str], seed: int, trim: str, progress: Counted) -> Results:
    """A kind of maps that can't be fitted gets a failed note. If none can, InputError gives the reasons."""
    study, notes = with_outcome(study.conventional()), Notes()
    sources, refusals = list(dict.fromkeys(maps)) or _sources(study, notes), []
    results: list[dict[str, tuple[Tables, Illustration]]] = []
    for done, recipe in enumerate([paper_recipe(source, seed=seed, trim=trim) for source in sources]):
        progress(done, len(sources))
        own = Notes()
        try:
            cohort = TrainingSet.of(study, recipe, own)
            results.append(cohort.for_each_group(partial(run_group, cohort), own))
        except InputError as error:
            refusals.append(str(error))
            own = Notes()
            own.add(str(error), "failed")
        for note in own.remarks:
            notes.add(f"With {recipe.maps} maps: {note.text}" if note.quality == "failed" else note.text, note.quality)
    progress(len(sources), len(sources))
    if not results:
        raise InputError("\n  ".join(dict.fromkeys(refusals)))
    parts = [tables for groups in results for tables, _ in groups.values()]
    tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
    tables |= summarise(tables)
    notes.method(
        f"Each group was split 2:1 by patient (seed {seed}). Training took the affected parenchyma of slices with "
        "infarct. The parameter with the largest area under its ROC curve was cut by Youden's index, and its mask "
        "opened and closed with a 5 mm sphere. The logistic model was fitted by maximum likelihood; its volume was "
        "the difference between the hemispheres' summed probabilities. Both were scored on the affected hemisphere, "
        "without admission CSF. The arrival-sensitive method is an open stand-in for Philips' closed one."
    )
    shown, used = {group: one for group, (_, one) in results[0].items()}, {"maps": sources, "seed": seed, "trim": trim}
    return Results(
        who_was_scored(study, tables["scores"], notes), tables, notes, headline(tables["finding"]), used, shown
    )


def paper_recipe(maps: str, **options: Any) -> Recipe:
    """The logistic recipe with nothing tuned: masks are cut at one half."""
    return replace(RECIPES[LOGISTIC], maps=maps, inner_folds=0, cut="half", cleaning="sphere", **options)


def run_group(cohort: TrainingSet, group: str, patients: Sequence[Patient]) -> tuple[Tables, Illustration]:
    """Fit on two thirds of the people, and score the rest on their whole affected hemisphere.

    Figure 1 shows the test patient with the median infarct.
    """
    recipe, columns, keys = cohort.recipe, cohort.inputs.columns, {"maps": str(cohort.recipe.maps), "group": group}
    examples = [replace(e, infarct=e.infarct & e.table.affected) for e in cohort.examples(patients)]
    is_test = held_out_third([example.person for example in examples], recipe.seed)
    train, test = ([e for e, held in zip(examples, is_test, strict=True) if held == side] for side in (False, True))
    cut = fit_group(train, replace(recipe, classifier="threshold", volume="mask"), columns)
    logistic = fit_group(train, recipe, columns)
    subtracted = replace(cut, recipe=replace(cut.recipe, volume="mask-difference"))
    models = {THRESHOLD: cut, LOGISTIC: logistic, SUBTRACTED: subtracted}
    models |= dict(_controls(train, recipe, columns)) | dict(_published(cohort, group))
    tables = fitted_tables({group: cut}, cohort.inputs, **keys) | fitted_tables(
        {group: logistic}, cohort.inputs, **keys
    )
    scores, counts = [], []
    for name, model in models.items():
        for example in test:
            found = model.predict(example.table, example.seen)
            counts += [reliability_counts(found.probability, example)] if name == LOGISTIC else []
            who, measured = {"patient": example.id, "person": example.person}, measure(example, found)
            scores.append(who | keys | {"recipe": name} | {column: measured[column] for column in _SCORES})
    youden = cast(Youden, cut.classifier)
    curves = {
        "score": np.repeat(list(map(label, columns)), len(ROC_STEPS)),
        "false_positive_rate": np.tile(ROC_STEPS, len(columns)),
        "sensitivity": youden.roc_.ravel(),
    }
    tables |= {"scores": pd.DataFrame(scores), "roc": pd.DataFrame(keys | curves)}
    tables |= precision_recall(test, logistic, youden.sign_, columns, keys)
    tables |= calibration_tables({(keys["maps"], group): np.sum(counts, axis=0)}, list(keys))
    by_size = sorted((example for example in test if example.infarct.count), key=lambda e: e.infarct.count)
    shown = by_size[len(by_size) // 2]
    masks, probability = {THRESHOLD: cut.predict(shown.table).mask}, logistic.predict(shown.table).probability
    return tables, Illustration(cohort.study[shown.id], shown.infarct, masks, probability)


def _linear(recipe: Recipe, slopes: Array, intercept: float) -> GroupModel:
    return GroupModel(
        recipe, Logistic().restore({"coef": slopes[None], "intercept": np.array([intercept])}, len(slopes))
    )


def _controls(train: Sequence[Example], recipe: Recipe, columns: list[str]) -> Iterator[tuple[str, GroupModel]]:
    """One-parameter logistic models, on the very sample of the full one."""
    sample = pooled_sample(train, recipe)
    for at, column in enumerate(columns):
        fit = Logistic().fit(sample.values[:, [at]], sample.labels)
        yield (
            f"logistic, {label(column)} only",
            _linear(recipe, np.eye(len(columns))[at] * fit.coef_[0], fit.intercept_[0]),
        )


def _published(cohort: TrainingSet, group: str) -> Iterator[tuple[str, GroupModel]]:
    row = published_for(cohort.inputs.maps or {})
    if row and group in (*RECANALISED, *OCCLUDED) and "tmax" in cohort.inputs.features:
        paper = PUBLISHED[row]["core" if group in RECANALISED else "hypoperfused"]
        yield "logistic, published", _linear(cohort.recipe, -np.array(paper[1:]), -paper.intercept)


def _sources(study: Study, notes: Notes) -> list[str]:
    """Every kind is scored on the same patients, or the comparison would be between patients."""
    complete = sum(map(_has_all_imported, study))
    counts = {"a perfusion scan": sum(p.has_series for p in study), "all four imported maps": complete}
    if any(patient.has_imported for patient in study) and not complete:
        notes.add("The imported maps aren't compared: the models need CBF, CBV, MTT, and Tmax or TTP.")
    for what, count in counts.items():
        if 0 < count < len(study):
            notes.add(
                f"Only {count} patients have {what}, so that kind isn't compared. Pick them with {named.only}.",
                "review",
            )
    scans, imported = (count == len(study) for count in counts.values())
    if not (scans or imported) and all(patient.has_imported for patient in study):
        return [IMPORTED]  # whose refusal names what is missing
    if not (scans or imported):
        raise InputError(
            f"{study.folder}: the patients share no kind of perfusion maps. Pick some who do, with {named.only}."
        )
    return [*METHODS * scans, *[IMPORTED] * imported]


def _has_all_imported(patient: Patient) -> bool:
    names = set(patient.stored.sources[IMPORTED]["maps"] if patient.has_imported else ())
    return names >= {"cbf", "cbv", "mtt"} and bool(names & {"tmax", "ttp"})
