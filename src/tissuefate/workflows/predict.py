"""A trained model's predictions for the patients of a study."""

from pathlib import Path

from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.output import output_folder
from ..base.summaries import write_summary
from ..experiments.predictions import prediction_results
from ..experiments.results import Results, open_study
from ..image import Mask
from ..io.images import read_image, write_image
from ..outcome.cohort import accepted, table_of, trained_on
from ..outcome.forecast import forecast_of
from ..outcome.model import Model
from ..outcome.storage import as_model
from ..patient.forecast import Forecast
from ..report.document import write_tables
from ..report.pages import render
from ..report.probability import probability_pictures
from ..study import Patient, Study
from ..study.layout import patient_folder, patient_link
from ..study.selection import Names


def predict_outcome(
    model: str | Path | Model,
    study: str | Path | Study,
    output: str | Path,
    *,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Counted = lambda done, total: None,
) -> Results:
    """Predict each patient's infarct under every group of a model.

    Args:
        model: A ``Model``, or the folder that ``train`` wrote.
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the maps, the table and the report.
        group: Only these groups.
        only: Only these patients.
        exclude: Without these patients.
        progress: Told how many steps are done, and how many there are.

    Returns:
        The table ``predictions``, with a row for each patient and group, and a failed note for anyone refused.
    """
    model, notes, summaries = as_model(model), Notes(), {}
    study = accepted(model, open_study(study, group, only, exclude).or_refuse(), notes)
    known = trained_on(model, study)
    with output_folder(Path(output), "predict") as folder:
        for done, patient in enumerate(study, start=1):
            forecast = forecast_of(model, table_of(patient, model))
            if patient.person in known:
                forecast.summary["flags"].insert(0, "The model was trained on this person, so this is no prediction.")
            _write_patient(forecast, patient, patient_folder(folder, patient.id))
            summaries[patient.id] = forecast.summary
            progress(done, len(study))
        found = prediction_results(model, study, summaries, notes)
        write_tables(folder, found.tables)
        write_summary(folder, {"patients": len(study)}, found.settings, notes)
        page = render("predictions.html", study=study, listed=summaries, link=patient_link, notes=notes)
        (folder / "report.html").write_text(page, encoding="utf-8")
    return found


def _write_patient(forecast: Forecast, patient: Patient, folder: Path) -> None:
    folder.mkdir(parents=True)
    brain = read_image(patient.folder / "brain.nii.gz", Notes()).above(0)
    for name, part in forecast.on(brain.grid).items():
        write_image(part & brain if isinstance(part, Mask) else part.within(brain), folder / f"{name}.nii.gz")
    pictures = probability_pictures(forecast.parts, patient.stored.side_is_known)
    shown = {"outcome": forecast.summary, "probability": None}
    page = render("prediction.html", s=shown, probabilities=pictures, patient_id=patient.id)
    (folder / "report.html").write_text(page, encoding="utf-8")
