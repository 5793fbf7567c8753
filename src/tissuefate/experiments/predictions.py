"""A trained model's predictions for the patients of a study, as tables."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.rows import Row
from ..image import Mask
from ..io.images import read_image, write_image
from ..outcome.cohort import accepted, table_of, trained_on
from ..outcome.description import methods
from ..outcome.forecast import forecast_of
from ..outcome.model import Model
from ..patient.forecast import Forecast
from ..study import Patient, Study
from .results import Results


def predict(model: Model, study: Study, keep: Callable[[Patient, Forecast], None], progress: Counted) -> Results:
    """``keep`` is given each patient's forecast, since a whole study's maps wouldn't fit in memory."""
    study = accepted(model, study.or_refuse(), notes := Notes())
    known, summaries = trained_on(model, study), {}
    for done, patient in enumerate(study, start=1):
        forecast = forecast_of(model, table_of(patient, model))
        if patient.person in known:
            forecast.summary["flags"].insert(0, "The model was trained on this person, so this is no prediction.")
        keep(patient, forecast)
        summaries[patient.id] = forecast.summary
        progress(done, len(study))
    notes.method(methods(model.recipe, model.inputs))
    if flagged := sum(bool(summary["flags"]) for summary in summaries.values()):
        notes.add(f"{flagged} of {len(study)} predictions are in doubt. See `flags` in predictions.csv.", "review")
    predictions = pd.DataFrame(
        {"patient": patient, "group": group, **volumes, "flags": " ".join(summary["flags"])}
        for patient, summary in summaries.items()
        for group, volumes in summary["groups"].items()
    )
    tables = {"predictions": predictions, "growth": pd.DataFrame(_growth(summaries))}
    headline = f"Expected infarct of {len(study)} scans under {', '.join(model.groups)}"
    return Results(study, tables, notes, headline, {"recipe": model.recipe.name})


def write_forecast(forecast: Forecast, patient: Patient, folder: Path) -> None:
    """The maps and masks, on the grid of the patient's stored images."""
    folder.mkdir(parents=True)
    brain = read_image(patient.folder / "brain.nii.gz", Notes()).above(0)
    for name, part in forecast.on(brain.grid).items():
        write_image(part & brain if isinstance(part, Mask) else part.within(brain), folder / f"{name}.nii.gz")


def _growth(summaries: Mapping[str, dict[str, Any]]) -> Iterator[Row]:
    for patient, summary in summaries.items():
        for group, growth in summary.get("growth", {}).items():
            for hours, ml, interval in zip(growth["hours"], growth["expected_ml"], growth["intervals_ml"], strict=True):
                low, high = interval or (None, None)
                volumes = {"expected_ml": ml, "expected_low_ml": low, "expected_high_ml": high}
                yield {"patient": patient, "group": group, "hours_to_reperfusion": hours, **volumes}
