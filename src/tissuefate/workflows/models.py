"""Training a model of tissue outcome, applying it, and scoring it on patients that it never saw."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Note, Notes
from ..base.output import MANIFEST, check_output, output_folder
from ..base.spelling import named
from ..experiments.evaluation import held_out, on_new_study
from ..experiments.fitted import fitted_tables
from ..experiments.predictions import predict, write_forecast
from ..experiments.results import Results, open_study
from ..outcome.cohort import TrainingSet
from ..outcome.description import methods
from ..outcome.model import Model
from ..outcome.recipes import DEFAULT, Recipe, choose_recipe
from ..outcome.storage import as_model, check_storable, write_model
from ..outcome.training import Protocol
from ..patient.forecast import Forecast
from ..report.document import Document
from ..report.outcome import evaluation_report, model_report, write_prediction_page
from ..study import Patient, Study
from ..study.layout import patient_folder, patient_link
from ..study.selection import Names
from .experiment import Experiment, reported, write_results, write_tables


def train_model(
    study: str | Path | Study,
    output: str | Path | None = None,
    recipe: str | Recipe | None = None,
    *,
    overwrite: bool = False,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Model:
    """Fit a model of tissue outcome for each group.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the model and a report that names no patient, if they are to be saved.
        recipe: A ``Recipe`` or a built-in one's name. "boosted" by default.
        overwrite: Whether to replace a model that is in ``output``.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The model. It lacks any group that couldn't be fitted, and its ``training_notes`` say why.
    """
    recipe, notes = choose_recipe(recipe), Notes()
    if output is not None:
        check_storable(recipe)
        _check_folder(Path(output), overwrite)
    model = TrainingSet.of(open_study(study, **picked), recipe, notes).train(notes, progress)
    if output is not None:
        tables = fitted_tables(model.groups, model.inputs)
        headline = f"The {recipe.name} model for {', '.join(model.groups)}"
        public = Notes([Note(text, "review") for text in model.notes], [methods(recipe, model.inputs)])
        # Another run may have finished there in the meantime.
        _check_folder(Path(output), overwrite)
        with output_folder(Path(output), "train") as folder:
            write_model(model, folder)
            write_tables(folder, tables)
            model_report(tables).write(folder, {"headline": headline, "tables": tables, "notes": public, "study": None})
    return model


def _check_folder(folder: Path, overwrite: bool) -> None:
    check_output(folder, "train")
    if (folder / MANIFEST).exists() and not overwrite:
        raise InputError(
            f"{folder}: this holds a trained model. Choose a new folder, or replace it with {named.overwrite}."
        )


def predict_outcome(
    model: str | Path | Model,
    study: str | Path | Study,
    output: str | Path,
    *,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Results:
    """Predict each patient's infarct under every group of a model.

    Args:
        model: A ``Model``, or the folder that ``train`` wrote.
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the maps, the table and the report.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The table ``predictions``, with a row for each patient and group, and a failed note for anyone refused.
    """

    def keep(patient: Patient, forecast: Forecast) -> None:
        write_forecast(forecast, patient, place := patient_folder(folder, patient.id))
        write_prediction_page(place, forecast, patient)

    with output_folder(Path(output), "predict") as folder:
        found = predict(as_model(model), open_study(study, **picked), keep, progress)
        write_results(found, folder)
        Document("predictions.html", values={"link": patient_link}).write(folder, vars(found))
    return found


def evaluate_model(
    study: str | Path | Study,
    output: str | Path | None = None,
    recipe: str | Recipe | Sequence[str | Recipe] | None = None,
    *,
    model: str | Path | Model | None = None,
    folds: int | None = None,
    folds_by: str | None = None,
    protocol: Protocol = "nested",
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Experiment:
    """Score recipes with each person held out, or score a trained model on this study.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the report, tables and figures, if they are to be saved.
        recipe: A ``Recipe`` or a built-in one's name, or several to compare. "boosted" by default.
        model: A trained ``Model`` or its folder, in the place of a recipe.
        folds: Folds in each group. By default, one person is held out at a time.
        folds_by: A column of the cohort table, such as "centre", whose values are held out in turn.
        protocol: "nested", or "published" to tune thresholds as Winder et al. did, which leaks.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``scores``, ``summary``, ``differences`` and more), figures and notes.
    """
    study = open_study(study, **picked)
    if model is None:
        several = [recipe] if isinstance(recipe, str | Recipe) else recipe or [DEFAULT]
        run = partial(held_out, study, list(map(choose_recipe, several)), folds, folds_by, protocol, progress)
    elif recipe or folds is not None or folds_by or protocol != "nested":
        raise InputError(
            f"{named.model} is already trained. "
            f"Leave out {named.recipe}, its options, {named.folds}, {named.folds_by} and {named.protocol}."
        )
    else:
        run = partial(on_new_study, study, as_model(model), progress)
    return reported(run, evaluation_report, output, "evaluate")
