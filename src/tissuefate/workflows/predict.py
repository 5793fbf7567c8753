"""A trained model's predictions for the patients of a study."""

from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.output import output_folder
from ..image import Mask
from ..io.images import read_image, write_image
from ..io.tables import write_table
from ..outcome.case import Case
from ..outcome.cohort import origin_of
from ..outcome.description import methods
from ..outcome.examples import naming
from ..outcome.model import Model, scan_mark
from ..outcome.storage import load_model
from ..outcome.table import Table
from ..report.pages import render
from ..report.probability import probability_pictures
from ..study import Study, StudyPatient
from ..study.layout import patient_folder, patient_link
from ..study.selection import Names
from .scan.forecast import Forecast
from .summaries import write_summary


def predict_outcome(
    model: str | Path | Model,
    study: str | Path,
    output: str | Path,
    *,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    notes: Notes | None = None,
    progress: Counted = lambda done, total: None,
) -> list[dict[str, Any]]:
    """Write each patient's maps under every group of the model, and return the rows of predictions.csv.

    Patients whom the model refuses get a failed note in ``notes``; if that is everyone, InputError says why.
    """
    model, notes = model if isinstance(model, Model) else load_model(model), notes or Notes()
    opened = accepted(model, Study.open(study, group=group, only=only, exclude=exclude).or_refuse(), notes)
    notes.method(methods(model.recipe, model.inputs))
    rows, listed, known = [], [], trained_on(model, opened)
    with output_folder(Path(output), "predict") as folder:
        for done, patient in enumerate(opened, start=1):
            forecast = Forecast.of(model, table_of(patient, opened, model))
            if patient.person in known:
                forecast.summary["flags"].insert(0, "The model was trained on this person, so this is no prediction.")
            _write_patient(forecast, patient, patient_folder(folder, patient.id))
            flags, groups = forecast.summary["flags"], forecast.summary["groups"]
            rows += [{"patient": patient.id, "group": g, **groups[g], "flags": " ".join(flags)} for g in groups]
            listed.append({"patient": patient, "link": patient_link(patient.id), **forecast.summary})
            progress(done, len(opened))
        if flagged := sum(bool(entry["flags"]) for entry in listed):
            notes.add(f"{flagged} of {len(opened)} predictions are in doubt. See `flags` in predictions.csv.", "review")
        write_table(folder / "predictions.csv", rows)
        write_summary(folder, {"patients": len(opened)}, {"recipe": model.recipe.name}, notes)
        page = render("predictions.html", study=opened, listed=listed, notes=notes)
        (folder / "report.html").write_text(page, encoding="utf-8")
    return rows


def accepted(model: Model, study: Study, notes: Notes) -> Study:
    """Without the patients whom the model refuses."""

    def refusal(patient: StudyPatient) -> str | None:
        try:
            return model.inputs.refusal(origin_of(patient, study, model.recipe), model.recipe)
        except InputError as error:
            return str(error).removeprefix(f"{patient.id}: ")

    kept = study.without(refusal).or_refuse()
    for out in kept.left_out[len(study.left_out) :]:
        notes.add(f"{out.id}: {out.reason}", "failed")
    return kept


def trained_on(model: Model, study: Study) -> set[str]:
    """The people with any scan in the study, picked or not, that the model was trained on."""
    return {patient.person for patient in Study.open(study.folder) if scan_mark(patient.fingerprint) in model.scans}


def table_of(patient: StudyPatient, study: Study, model: Model) -> Table:
    with naming(patient):
        return model.table(Case.of(patient, origin_of(patient, study, model.recipe), model.recipe.maps))


def _write_patient(forecast: Forecast, patient: StudyPatient, folder: Path) -> None:
    folder.mkdir(parents=True)
    brain = read_image(patient.folder / "brain.nii.gz", Notes()).above(0)
    for name, part in forecast.on(brain.grid).items():
        write_image(part & brain if isinstance(part, Mask) else part.within(brain), folder / f"{name}.nii.gz")
    pictures = probability_pictures(forecast.parts, patient.record.side_is_known)
    shown = {"outcome": forecast.summary, "probability": None}
    page = render("prediction.html", s=shown, probabilities=pictures, patient_id=patient.id)
    (folder / "report.html").write_text(page, encoding="utf-8")
