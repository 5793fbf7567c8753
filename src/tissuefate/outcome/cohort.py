"""A study as one recipe sees it: who can take part, their examples, and the model of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Self, TypeVar

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..base.spelling import named
from ..study import Patient, Study
from .covariates import PEOPLE_PER_COLUMN, covariates_of, values_of, with_values
from .examples import Example, naming
from .features import CLINICAL
from .model import FEW_PEOPLE, Model, column_ranges, scan_mark, spacing_spans
from .prediction import GroupModel
from .reading import reading_to_apply, reading_to_train
from .recipes import Recipe
from .table import FeatureTable, Inputs
from .training import fit_group

Result = TypeVar("Result")


def with_outcome(study: Study) -> Study:
    """The patients who have an infarct mask and, if anyone has a group, a group."""
    return study.without(lambda patient: None if patient.has_infarct else "No infarct mask.").grouped().or_refuse()


def table_of(patient: Patient, model: Model) -> FeatureTable:
    with naming(patient):
        return model.table(patient)


def accepted(model: Model, study: Study, notes: Notes) -> Study:
    """With the maps and the core that the model was trained on, and without the patients whom it refuses."""

    def as_trained(patient: Patient) -> Patient:
        patient = patient.read_as(*reading_to_apply(model.recipe, model.inputs, patient.reading))
        model.inputs.encode(values_of(patient))
        if problem := model.inputs.refusal(patient, model.recipe):
            raise InputError(problem)
        return patient

    kept = study.each(as_trained).or_refuse()
    for out in kept.left_out[len(study.left_out) :]:
        notes.add(f"{out.id}: {out.reason}", "failed")
    return kept


def trained_on(model: Model, study: Study) -> set[str]:
    """The people with any scan in the study, picked or not, that the model was trained on."""
    return Study.open(study.folder).people_scanned_as(lambda fingerprint: scan_mark(fingerprint) in model.scans)


def _safe_for(recipe: Recipe, study: Study, folds: int | None, notes: Notes) -> Recipe:
    """A linear recipe without the clinical features that nobody asked for by name, if a group is too small for them."""
    clinical = [name for name in recipe.features if name in CLINICAL]
    needed = PEOPLE_PER_COLUMN * len(clinical)
    fewest = min(len({patient.person for patient in patients}) for patients in study.by_group().values())
    fewest -= ceil(fewest / folds) if folds else 0
    if recipe.classifier not in ("glm", "logistic") or not recipe.optional or fewest >= needed:
        return recipe
    notes.add(
        f"{recipe.classifier} doesn't use the clinical features ({', '.join(clinical)}): they need {needed} people to "
        f"train on in each group, and the smallest has {fewest}."
    )
    return replace(recipe, features=tuple(name for name in recipe.features if name not in clinical))


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """It holds no image, and can be sent to a worker."""

    study: Study
    recipe: Recipe
    inputs: Inputs

    @classmethod
    def of(cls, study: Study, recipe: Recipe, notes: Notes, folds: int | None = None) -> Self:
        study = with_outcome(study.each(lambda patient: patient.read_as(*reading_to_train(recipe, patient.reading))))
        study = with_values(study, recipe.covariates)
        recipe = _safe_for(recipe, study, folds, notes)
        covariates = covariates_of(study, recipe.covariates, folds, notes)
        return cls(study, recipe, replace(Inputs.shared_by(study.patients, recipe, notes), covariates=covariates))

    def examples(self, patients: Sequence[Patient]) -> list[Example]:
        def example(patient: Patient) -> Example:
            with naming(patient):
                table = self.inputs.table(patient, self.recipe)
                return Example.of(patient, table, self.recipe)

        return thread_map(example, patients)

    def for_each_group(
        self, work: Callable[[str, list[Patient]], Result], notes: Notes, progress: Counted = lambda *_: None
    ) -> dict[str, Result]:
        """A group that can't be fitted gets a failed note and no result. If none can, InputError gives the reasons."""
        groups, results, problems = self.study.by_group(), dict[str, Result](), list[str]()
        for name, patients in groups.items():
            progress(len(results) + len(problems), len(groups))
            try:
                results[name] = work(name, patients)
            except InputError as error:
                problems.append(f"Group {name}: {error}")
                notes.add(problems[-1], "failed")
        progress(len(groups), len(groups))
        if not results:
            raise InputError("\n  ".join(problems))
        if few := [name for name in results if len({patient.person for patient in groups[name]}) < FEW_PEOPLE]:
            notes.add(f"Under {FEW_PEOPLE} patients are in {', '.join(few)}, so the results there are rough.", "review")
        return results

    def train(self, notes: Notes, progress: Counted = lambda *_: None) -> Model:
        if left_out := len(self.study.left_out):
            notes.add(f"{len(self.study)} scans were trained on; {left_out} more were out, or lacked a needed value.")
        columns, spans, ranges, scans = self.inputs.columns, list[Array](), {}, set[str]()

        def fit(name: str, patients: list[Patient]) -> GroupModel:
            examples = self.examples(patients)
            model = fit_group(examples, self.recipe, columns, self.inputs.per_hour)
            if model.marks_everything:
                notes.add(
                    f"Group {name}'s model predicts nothing in held-out patients, and its masks mean nothing. With "
                    "so few, age, sex, NIHSS and onset time only tell patients apart: "
                    f"`train` and `evaluate` leave them out with {named.features}.",
                    "review",
                )
            spans.extend(example.table.grid.spacing_mm for example in examples)
            scans.update(scan_mark(patient.fingerprint) for patient in patients)
            ranges[name] = column_ranges(examples, columns)
            return model

        groups = self.for_each_group(fit, notes, progress)
        # A failure's reason may name a patient, and a model names nobody.
        kept = [note.text for note in notes.remarks if note.quality != "failed"]
        kept += [f"Group {name} couldn't be fitted." for name in self.study.by_group() if name not in groups]
        for note in self.study.notes:
            notes.add(note)
        return Model(self.recipe, self.inputs, groups, spacing_spans(spans), ranges, tuple(sorted(scans)), kept, notes)
