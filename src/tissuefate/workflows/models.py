"""Training a model on a study, and scoring it on patients that it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.output import check_output, output_folder
from ..image import Mask
from ..io.images import write_image
from ..outcome import scoring
from ..outcome.cohort import Cohort, with_outcome
from ..outcome.description import fitted_tables, methods
from ..outcome.examples import Example
from ..outcome.model import Model, scan_mark
from ..outcome.prediction import GroupModel, Prediction
from ..outcome.recipes import DEFAULT, Recipe, choose_recipe
from ..outcome.scoring import Row
from ..outcome.storage import load_model, write_model
from ..outcome.training import Protocol, cross_validate
from ..report.document import Section, write_document
from ..report.outcome import evaluation_sections, fitted_sections
from ..study import Study, StudyPatient
from ..study.layout import folder_name
from ..study.selection import Names
from ..study.study import POOLED
from .predict import accepted, table_of
from .summaries import write_summary

__all__ = ["Experiment", "evaluate_model", "load_model", "train_model"]

_Scored = tuple[Row, Array, Mask]


@dataclass(frozen=True)
class Experiment:
    """Who took part, the tables by their files' names, and the notes, which are failed if a part is missing."""

    study: Study
    tables: dict[str, list[Row]]
    notes: Notes

    def write_into(
        self, folder: Path, title: str, heading: str, sections: Sequence[Section], settings: Mapping[str, Any]
    ) -> None:
        write_document(folder, title, heading, sections, self.tables, self.notes, self.study)
        write_summary(folder, {"patients": len(self.study)}, settings, self.notes)


def train_model(
    study: str | Path,
    output: str | Path | None = None,
    recipe: str | Recipe | None = None,
    *,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    notes: Notes | None = None,
    progress: Counted = lambda done, total: None,
) -> Model:
    """Fit a model for each group, and write it to ``output`` with a report that names no patient.

    A group that can't be fitted is left out, with a failed note in ``notes``; if none can, InputError says why.
    """
    recipe, notes = choose_recipe(recipe), notes or Notes()
    if output is not None:
        check_output(Path(output), "train")
    cohort = Cohort.of(Study.open(study, group=group, only=only, exclude=exclude), recipe, notes)
    if left_out := len(cohort.study.left_out):
        notes.add(f"{len(cohort.study)} scans were trained on; {left_out} more were out, or lacked a group or infarct.")
    model = cohort.train(notes, progress)
    for note in cohort.study.notes:
        notes.add(note)
    if output is not None:
        public, tables = Notes(methods=[methods(recipe, model.inputs)]), fitted_tables(model.groups, model.inputs)
        for note in model.notes:
            public.add(note, "review")
        with output_folder(Path(output), "train") as folder:
            write_model(model, folder)
            heading = f"The {recipe.name} model for {', '.join(model.groups)}"
            write_document(folder, "Model", heading, fitted_sections(tables), tables, public, None)
    return model


def evaluate_model(
    study: str | Path,
    output: str | Path | None = None,
    recipe: str | Recipe | Sequence[str | Recipe] | None = None,
    *,
    model: str | Path | Model | None = None,
    folds: int | None = None,
    protocol: Protocol = "nested",
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Counted = lambda done, total: None,
) -> Experiment:
    """Score recipes with each person held out (or in ``folds``), or score a trained ``model`` on this study."""
    check_design(folds, protocol)
    if model is not None and (recipe or folds or protocol != "nested"):
        raise InputError("--model is already trained. Leave out --recipe, its options, --folds and --protocol.")
    if output is not None:
        check_output(Path(output), "evaluate")
    opened, notes = with_outcome(Study.open(study, group=group, only=only, exclude=exclude)), Notes()
    if model is None:
        several = [recipe] if isinstance(recipe, str | Recipe) else recipe or [DEFAULT]
        recipes = list({(one := choose_recipe(name)).name: one for name in several}.values())
        scored = [
            s for one in recipes for s in _held_out(Cohort.of(opened, one, notes), folds, protocol, notes, progress)
        ]
    else:
        model = model if isinstance(model, Model) else load_model(model)
        opened, scored = _on_new_study(model, opened, notes, progress)
        recipes = [model.recipe]
    found = Experiment(opened, _tables(scored), notes)
    if output is not None:
        with output_folder(Path(output), "evaluate") as folder:
            for row, _, mask in scored:
                (masks := folder / "predictions" / folder_name(row["recipe"])).mkdir(parents=True, exist_ok=True)
                write_image(mask, masks / f"{folder_name(row['patient'])}.nii.gz")
            overall = {row["recipe"]: row["dice"] for row in found.tables["summary"]}
            heading = "Mean Dice: " + ", ".join(f"{name} {dice:.2f}" for name, dice in overall.items())
            settings = {"recipes": [asdict(one) for one in recipes], "folds": folds, "protocol": protocol}
            found.write_into(folder, "Evaluation", heading, evaluation_sections(found.tables), settings)
    return found


def check_design(folds: int | None, protocol: str) -> None:
    if folds is not None and folds < 2:
        raise InputError(f"--folds is {folds}. Give 2 or more, or leave it out to hold out one patient at a time.")
    if protocol not in get_args(Protocol):
        raise InputError(f"--protocol: {protocol!r} is unknown. Choose from: {', '.join(get_args(Protocol))}.")


def note_design(folds: int | None, protocol: str, notes: Notes) -> None:
    notes.method(f"Patients were held out {f'in {folds} folds' if folds else 'one at a time'}, within each group.")
    if protocol == "published":
        notes.add("Thresholds were tuned as published, on maps from models that had seen the test patient.", "review")


def _scored(patient: StudyPatient, example: Example, model: GroupModel, prediction: Prediction) -> _Scored:
    mask, isles = scoring.on_reference(patient, prediction.mask)
    counts = scoring.reliability_counts(prediction.probability, example)
    return scoring.score(patient, example, model, prediction) | isles, counts, mask


def _held_out(cohort: Cohort, folds: int | None, protocol: Protocol, notes: Notes, progress: Counted) -> list[_Scored]:
    def judge(example: Example, model: GroupModel, prediction: Prediction) -> _Scored:
        return _scored(cohort.study[example.id], example, model, prediction)

    def run(_: str, patients: list[StudyPatient]) -> list[_Scored]:
        return cross_validate(cohort.examples(patients), cohort.recipe, cohort.inputs.columns, judge, folds, protocol)

    notes.method(methods(cohort.recipe, cohort.inputs))
    note_design(folds, protocol, notes)
    return [one for some in cohort.for_each_group(run, notes, progress).values() for one in some]


def _on_new_study(model: Model, study: Study, notes: Notes, progress: Counted) -> tuple[Study, list[_Scored]]:
    def group_of(patient: StudyPatient) -> str | None:
        return next((name for name in (patient.group, POOLED) if name in model.groups), None)

    unknown = f"The model has no such group, only {', '.join(model.groups)}."
    study = accepted(model, study.without(lambda p: None if group_of(p) else unknown).or_refuse(), notes)
    if known := [patient.id for patient in study if scan_mark(patient.fingerprint) in model.scans]:
        notes.add(f"The model was trained on {len(known)} of these scans, so the scores are too good.", "review")
    notes.method(f"{methods(model.recipe, model.inputs)} The model was applied as it was trained.")
    scored = []
    for done, patient in enumerate(study, start=1):
        name, table = str(group_of(patient)), table_of(patient, study, model)
        example, fitted = Example.of(patient, table, model.recipe), model.groups[name]
        scored.append(_scored(patient, example, fitted, fitted.predict(table, example.seen)))
        scored[-1][0].update(trained_on=patient.id in known, flags=" ".join(model.flags(table, [name])))
        progress(done, len(study))
    if flagged := sum(bool(row["flags"]) for row, _, _ in scored):
        notes.add(f"Outside the training range: {flagged} of {len(study)}. See `flags` in scores.csv.", "review")
    return study, scored


def _tables(scored: list[_Scored]) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {"scores": [row for row, _, _ in scored], "summary": [], "metrics": []}
    counts: dict[tuple[str, str], Array] = {}
    for row, own, _ in scored:
        counts[row["recipe"], row["group"]] = counts.get((row["recipe"], row["group"]), np.zeros(own.shape)) + own
    for name in dict.fromkeys(row["recipe"] for row in tables["scores"]):
        rows = [row for row in tables["scores"] if row["recipe"] == name]
        metrics = [*scoring.METRICS, *(column for column in rows[0] if column.startswith("isles"))]
        tables["summary"] += [{"recipe": name} | row for row in scoring.summarise(rows)]
        tables["metrics"] += [{"recipe": name} | row for row in scoring.mean_metrics(rows, metrics)]
    curves = [scoring.reliability_rows(own, recipe=name, group=group) for (name, group), own in counts.items()]
    return tables | {"calibration": [row for rows in curves for row in rows]}
