"""Fitting one group's model, and cross-validating it. A fit sees nothing but the examples that it is given."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import chain, compress
from math import ceil
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.parallel import blocks, cores, thread_map
from ..stats.folds import folds_by_person
from .adjustment import fit_adjustment
from .calibration import Calibration, score_counts, volume_error
from .examples import Example, pooled_sample
from .growth import growth_of
from .prediction import GroupModel, Prediction
from .recipes import Recipe
from .sweep import THRESHOLDS, best_threshold, dice_curve, levels

Protocol = Literal["nested", "published"]
Result = TypeVar("Result")

LEAST_PEOPLE = 3


class _Scored(NamedTuple):
    """An example with a score for each row, their ``score_counts`` and, if the recipe cuts by it, the Dice curve."""

    example: Example
    scores: Array
    counts: Array
    dice: Array

    @classmethod
    def of(cls, example: Example, scores: Array, recipe: Recipe) -> "_Scored":
        table, dice = example.table, np.empty(0)
        if recipe.cut == "dice":
            passed = levels(table.image(scores), table.affected, cleaned=recipe.cleaning == "closing")
            dice = dice_curve(passed, example.infarct, example.seen)
        return cls(example, scores, score_counts(scores[example.judged], example.labels[example.judged]), dice)


_Scorer = Callable[[Example], _Scored]


def fit_group(
    examples: Sequence[Example],
    recipe: Recipe,
    columns: Sequence[str],
    per_hour: ArrayLike = (),
    inner: Callable[[tuple[Example, ...]], _Scorer] | None = None,
) -> GroupModel:
    """Fit the classifier on everyone; and covariates, threshold, calibration and interval on inner folds by person.

    ``per_hour`` is that of the ``Inputs``. ``inner`` is a ``_fit_inner`` that remembers its fits.
    """
    model, fit_inner = _untuned(examples, recipe, columns), inner or partial(_fit_inner, recipe, columns)
    if not recipe.inner_folds:
        return _tuned(model, [_score(model, example) for example in examples]) if recipe.cut == "dice" else model
    folds = _inner_folds(examples, max(recipe.inner_folds, 2), recipe)

    def held_out(fold: int) -> list[_Scored]:
        rest, held = _parted(examples, folds == fold)
        return list(map(fit_inner(rest), held))

    scored = list(chain(*thread_map(held_out, range(folds.max() + 1))))
    return _adjusted(model, scored, np.asarray(per_hour)) if recipe.covariates else _tuned(model, scored)


def cross_validate(
    examples: Sequence[Example],
    recipe: Recipe,
    columns: Sequence[str],
    judge: Callable[[Example, GroupModel, Prediction], Result],
    folds: int | Mapping[str, str] | None = None,
    protocol: Protocol = "nested",
    per_hour: ArrayLike = (),
) -> list[Result]:
    """What ``judge`` makes of each example's prediction by a model that never saw that person, in order.

    ``folds`` is their number, None for one person at a time, or each ID's fold. The ``published`` protocol tunes each
    patient's threshold on the other patients' held-out maps, whose models did see that patient.
    """
    if isinstance(folds, Mapping):
        fold_of = np.unique([folds[example.id] for example in examples], return_inverse=True)[1]
    elif folds:
        fold_of = folds_by_person([example.person for example in examples], folds, recipe.seed)
    else:
        # Inner folds are dealt in this order. Whichever of two neighbours in it is held out, the other takes the
        # same place, so one inner model is fitted to the same people, who include neither. It is then fitted once.
        fold_of = _inner_folds(examples, None, recipe)
    splits, results = [_parted(examples, fold_of == fold) for fold in range(fold_of.max() + 1)], dict[Example, Result]()

    def nested(run: slice) -> None:
        inner = lru_cache(2 * recipe.inner_folds)(partial(_fit_inner, recipe, columns))
        for rest, held in splits[run]:
            model = fit_group(rest, recipe, columns, per_hour, inner)
            results.update({one: judge(one, model, model.predict(one.table, one.seen)) for one in held})

    def untuned(split: tuple[Sequence[Example], Sequence[Example]]) -> list[tuple[GroupModel, _Scored]]:
        model = _untuned(split[0], recipe, columns)
        return [(model, _score(model, example)) for example in split[1]]

    if protocol == "nested":
        thread_map(nested, blocks(len(splits), ceil(len(splits) / cores())))
    else:
        maps = list(chain(*thread_map(untuned, splits)))
        for model, (example, scores, _, _) in maps:
            model = _tuned(model, [other for _, other in maps if other.example.person != example.person])
            results[example] = judge(example, model, model.from_scores(scores, example.table, example.seen))
    return [results[example] for example in examples]


def _inner_folds(examples: Sequence[Example], folds: int | None, recipe: Recipe) -> Array:
    return folds_by_person([example.person for example in examples], folds, recipe.seed + 1)


def _parted(examples: Sequence[Example], is_held: Array) -> tuple[tuple[Example, ...], list[Example]]:
    """Those to train on, and those held out. A person who was scanned in two centres is never on both sides."""
    people = {example.person for example in compress(examples, is_held)}
    return tuple(example for example in examples if example.person not in people), list(compress(examples, is_held))


def _untuned(
    examples: Sequence[Example], recipe: Recipe, columns: Sequence[str], least: int = LEAST_PEOPLE
) -> GroupModel:
    if (people := len({example.person for example in examples})) < least:
        raise InputError(
            f"too few patients are left to train on ({people}): a model needs at least {least}, besides any "
            "that are held out. Add patients, or merge groups in the `group` column."
        )
    sample = pooled_sample(examples, recipe)
    classifier = recipe.unfitted(columns).fit(sample.values, sample.labels, sample.weights)
    return GroupModel(recipe, classifier, facts=sample.facts | {"scans": len(examples), "people": people})


def _fit_inner(recipe: Recipe, columns: Sequence[str], examples: Sequence[Example]) -> _Scorer:
    try:
        return cache(partial(_score, _untuned(examples, recipe, columns, least=1)))
    except InputError as error:
        raise InputError(f"with an inner fold held out to tune on, {error}") from error


def _score(model: GroupModel, example: Example) -> _Scored:
    return _Scored.of(example, model.classifier.risk(example.table.values), model.recipe)


def _adjusted(model: GroupModel, scored: Sequence[_Scored], per_hour: Array) -> GroupModel:
    """``_tuned``, with the effects of covariates. Its facts gain the training scans' mean growth rate."""
    counts, tables = np.array([one.counts for one in scored]), [one.example.table for one in scored]
    values, people = np.array([table.covariates for table in tables]), [one.example.person for one in scored]
    if fitted := fit_adjustment(counts, values, people, per_hour > 0):
        model, without = replace(model, adjustment=fitted[0]), fitted[1]
        scored = [
            _Scored.of(e, without[e.person](scores, e.table.covariates), model.recipe) for e, scores, *_ in scored
        ]
    model = _tuned(model, scored)
    growths = (
        growth_of(model, total / voxels.clip(1), voxels * table.grid.voxel_ml, table.covariates, per_hour)
        for (voxels, _, total), table in zip(counts, tables, strict=True)
    )
    if rates := [growth.rate for growth in growths if growth]:
        model.facts.update({name: float(np.mean([rate[name] for rate in rates])) for name in rates[0]})
    return model


def _tuned(model: GroupModel, scored: Sequence[_Scored]) -> GroupModel:
    """With the threshold of these scores and, if they are of held-out people, their calibration and errors."""
    recipe = model.recipe
    if recipe.cut == "dice":
        model = replace(model, threshold=float(THRESHOLDS[best_threshold([one.dice for one in scored])]))
    if not recipe.inner_folds:
        return model
    errors = defaultdict[str, float](float)
    for example, scores, _, _ in scored:
        if recipe.calibrated:
            # An error counts as held out only if the calibration didn't see that person either.
            others = Calibration.fit(np.sum([o.counts for o in scored if o.example.person != example.person], axis=0))
            expected_ml = float(others(scores[example.judged]).sum()) * example.table.grid.voxel_ml
        else:
            expected_ml = model.from_scores(scores, example.table, example.seen).expected_ml
        errors[example.person] = max(errors[example.person], volume_error(expected_ml, example.infarct.volume_ml))
    calibration = (
        Calibration.fit(np.sum([one.counts for one in scored], axis=0)) if recipe.calibrated else Calibration()
    )
    return replace(model, calibration=calibration, errors=tuple(sorted(errors.values())))
