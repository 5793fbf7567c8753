"""A trained model's prediction for one patient under each group."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.atlas import fit_atlas
from ..base.errors import InputError
from ..base.spelling import named
from ..image import Image, Mask
from ..io.tables import plain_name
from ..lesion.probability import Probabilities
from ..patient.forecast import Forecast
from ..patient.from_scan import read_as
from ..patient.patient import Patient
from ..patient.settings import Settings
from ..study import describe_maps
from ..study.layout import folder_name
from .case import core_origin
from .description import methods
from .features import CLINICAL
from .model import OCCLUDED, RECANALISED, Model
from .reading import reading_to_apply
from .storage import as_model
from .table import FeatureTable


def forecast_of(model: Model, table: FeatureTable) -> Forecast:
    found, parts, groups = model.predict(table), dict[str, Image | Mask](), dict[str, dict[str, Any]]()
    core, whole = (next((found[n] for n in names if n in found), None) for names in (RECANALISED, OCCLUDED))
    for name, one in found.items():
        stem, (low, high) = folder_name(name), one.interval_ml or (None, None)
        parts |= {f"p_infarct_{stem}": one.probability, f"infarct_{stem}": one.mask}
        saved_ml = None
        if whole and name in RECANALISED:
            saved_ml = whole.expected_ml - one.expected_ml
            gain = np.maximum(whole.probability.values - one.probability.values, 0)
            parts[f"p_saved_{stem}"] = Image(gain, table.grid)
        volumes = {"expected_ml": one.expected_ml, "expected_low_ml": low, "expected_high_ml": high}
        volumes |= {"mask_ml": one.mask.volume_ml, "saved_ml": saved_ml}
        groups[name] = {key: ml and round(ml, 2) for key, ml in volumes.items()}
        groups[name] |= {"trained_on": int(model.groups[name].facts["people"]), "map": f"p_infarct_{stem}"}
    pair = None
    if core and whole and model.recipe.classifier == "logistic":
        pair = Probabilities("the model given", core.probability, whole.probability, core.volume_ml, whole.volume_ml)
    sideless = ["No affected side was found, so both hemispheres were scored."] * (table.affected is table.tissue)
    summary: dict[str, Any] = {"recipe": model.recipe.name, "groups": groups, "flags": sideless + model.flags(table)}
    for name, growth in model.growth(table).items():
        groups[name] |= {key: round(ml, 2) for key, ml in growth.rate.items()}
        summary.setdefault("growth", {})[name] = asdict(growth)
    return Forecast(parts | (pair.parts if pair else {}), summary, pair)


def model_for_scan(model: str | Path | Model, settings: Settings, covariates: Mapping[str, Any]) -> Model:
    """The model, if it has these covariates and they are all that it needs. So a slip needn't wait for the maps."""
    model = as_model(model)
    names = [covariate.name for covariate in model.inputs.covariates]
    if unknown := [name for name in covariates if plain_name(name) not in map(plain_name, names)]:
        raise InputError(f"The model has no covariate {unknown[0]!r}. It has: {', '.join(names) or 'none'}.")
    model.inputs.encode({**covariates} | {n: value for n in CLINICAL if (value := getattr(settings, n)) is not None})
    return model


def _as_trained(model: Model, patient: Patient) -> Patient:
    """By the method, the rule and the conditions that gave the model's core."""
    settings, maps = patient.settings, model.inputs.maps or {}
    method, rule = reading_to_apply(model.recipe, model.inputs, patient.reading)
    own = settings.thresholds.own_conditions
    if own and core_origin(False, rule, own) not in model.inputs.cores:
        settings = settings.as_published(settings.method, settings.rule)
    # The settings' own method is kept where it is the model's, since it may carry a function.
    method = settings.method if method == settings.method else method
    settings = replace(
        settings, method=method, rule=rule, concentration=maps.get("concentration", settings.concentration)
    )
    return patient if settings == patient.settings else read_as(patient, replace(settings, side=patient.affected_side))


def with_forecast(patient: Patient, model: Model, covariates: Mapping[str, Any] | None = None) -> Patient:
    """As ``predict`` would give it, had the scan been prepared. A scan that failed quality control gets none."""
    if not (patient.regions and patient.contrast):
        return patient
    read, notes, images = _as_trained(model, patient), patient.notes, dict(patient.images)
    if not read.regions:
        notes.add(f"No infarct was predicted: {read.reading[0]} failed. {' '.join(read.notes.reasons)}", "review")
        return patient
    if {"regions", "white_matter"} & set(model.inputs.needs):
        baseline = patient.contrast.baseline
        atlas = fit_atlas(baseline, read.brain.resampled_to(baseline.grid), notes)
        images |= {"regions": atlas.regions, "white_matter": atlas.white_matter}
    read = replace(read, images=images, entry=replace(read.entry, extra=dict(covariates or {})))
    if problem := model.inputs.refusal(read, model.recipe):
        raise InputError(f"{named.model}: {problem}")
    if (made := read.map_settings(model.recipe.maps), read.reading) != (patient.map_settings(), patient.reading):
        notes.method(f"The model was given {describe_maps(made)} and the rule {read.reading[1]}, as in its training.")
    notes.method(methods(model.recipe, model.inputs))
    return replace(patient, forecast=forecast_of(model, model.table(read)))
