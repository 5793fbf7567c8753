"""The feature table: a row for each voxel of one patient, and what a model asks of the patient to make it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.spelling import named
from ..image import Grid, Image, Mask
from ..study import Patient, describe_maps
from .case import Blocks, core_for, maps_for, supplies
from .covariates import Covariate
from .features import CLINICAL, FEATURES, MAPS, TIMES, Surroundings
from .recipes import Recipe

_NEEDS = {"core": "the admission core", "regions": "the atlas", "white_matter": "the atlas"}


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """``values`` is float32 (voxel, column), for the voxels of ``rows`` in array order.

    ``tissue`` is the brain without CSF, and ``affected`` the part of it where an infarct may be predicted.
    ``covariates`` has the patient's value in each of the covariates' columns.
    """

    values: Array
    rows: Mask
    tissue: Mask
    affected: Mask
    left: Mask
    covariates: Array = field(default_factory=lambda: np.empty(0))

    @property
    def grid(self) -> Grid:
        return self.rows.grid

    def image(self, column: Array) -> Image:
        """A value for each row, in its place."""
        values = np.full(self.grid.shape, np.nan, np.float32)
        values[self.rows.values] = column
        return Image(values, self.grid)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a model was trained on, and so what it accepts. ``maps`` is None if it uses no perfusion map."""

    features: tuple[str, ...]
    maps: dict[str, Any] | None
    cores: tuple[str, ...]
    regions: dict[int, str]
    covariates: tuple[Covariate, ...] = ()

    @classmethod
    def shared_by(cls, patients: Sequence[Patient], recipe: Recipe, notes: Notes) -> "Inputs":
        """The recipe's features that these patients can all supply; InputError if one is required and can't."""
        has, features = [supplies(patient, recipe.maps, recipe.core) for patient in patients], recipe.features
        everyone = set.intersection(*has) | {""}
        commonest = Counter(str(maps_for(patient, recipe.maps)) for patient in patients).most_common(1)[0][0]
        usual = next(patient for patient in patients if str(maps_for(patient, recipe.maps)) == commonest)
        maps = maps_for(usual, recipe.maps)
        is_mtt = (maps or {}).get("method") == "arrival-sensitive" and "mtt" in features
        if "tmax" in features and "ttp" in everyone and (is_mtt or "tmax" not in everyone):
            features = tuple(dict.fromkeys("rttp" if name == "tmax" else name for name in features))
            why = "The arrival-sensitive Tmax is only half the MTT" if is_mtt else "Not everyone has Tmax"
            notes.add(f"{why}, so rTTP took its place: TTP minus the opposite hemisphere's mean.")
        if recipe.optional:
            for need in dict.fromkeys(FEATURES[name].needs for name in features):
                if need not in everyone and (count := sum(need in one for one in has)):
                    notes.add(
                        f"Only {count} of {len(patients)} patients have {_named(need)}, so the model doesn't use it. "
                        f"To keep it, fill it in or leave the others out with {named.exclude}.",
                        "review" if need not in CLINICAL else "ok",
                    )
            features = tuple(name for name in features if FEATURES[name].needs in everyone)
            if not any(FEATURES[name].needs in MAPS for name in features):
                raise InputError(f"The patients share no perfusion map or ADC. Pick some who do, with {named.only}.")
        needs = {FEATURES[name].needs for name in features}
        uses_core = "core" in needs or recipe.normalisation == "mirror"
        cores = sorted({core for one in patients if uses_core and (core := core_for(one, recipe.core))})
        maps, regions = (
            maps if needs & set(MAPS) - {"adc"} else None,
            usual.region_names if "region" in features else {},
        )
        inputs = cls(features=features, maps=maps, cores=tuple(cores), regions=regions)
        for patient in patients:
            if problem := inputs.refusal(patient, recipe):
                raise InputError(f"{patient.id}: {problem} Or leave them out with {named.exclude}.")
        if uses_core and not inputs.cores:
            raise InputError(
                f"{named.normalisation} mirror needs an admission core, which nobody has. Choose hemisphere."
            )
        if len(inputs.cores) > 1:
            notes.add(f"The admission cores aren't of one kind: they came from {' and '.join(inputs.cores)}.", "review")
        return inputs

    @property
    def needs(self) -> list[str]:
        needs = [FEATURES[name].needs for name in self.features] + ["core"] * bool(self.cores)
        return [need for need in dict.fromkeys(needs) if need]

    @property
    def columns(self) -> list[str]:
        """The table's columns: the features, with the region as one column for each label."""
        regions = [f"region {name}" for name in self.regions.values()]
        return [column for name in self.features for column in (regions if name == "region" else [name])]

    @property
    def covariate_columns(self) -> list[str]:
        return [column for covariate in self.covariates for column in covariate.columns]

    @property
    def per_hour(self) -> Array:
        """``Covariate.per_hour`` for each of ``covariate_columns``."""
        return np.array([covariate.per_hour for covariate in self.covariates for _ in covariate.columns])

    def encode(self, clinical: Mapping[str, Any]) -> Array:
        """A patient's value in each of ``covariate_columns``."""
        return np.array([value for covariate in self.covariates for value in covariate.encode(clinical)])

    def refusal(self, patient: Patient, recipe: Recipe) -> str | None:
        """Why a model with these inputs can't be applied to a patient, and what to do; None if it can."""
        has = supplies(patient, recipe.maps, recipe.core)
        maps, core = maps_for(patient, recipe.maps), core_for(patient, recipe.core)
        if missing := [need for need in self.needs if need not in has]:
            options = [named[need] for need in missing if need in (*CLINICAL, "adc")]
            return (
                f"The model needs {' and '.join(dict.fromkeys(map(_named, missing)))}, which this patient lacks. "
                f"Add what is missing{f' (for one scan: {listed})' if (listed := ', '.join(options)) else ''}, "
                f"or train on other {named.features}."
            )
        if self.maps and maps != self.maps:
            ours, theirs = (_described(one or {}) for one in (self.maps, maps))
            return (
                f"The model is for {ours}, but this patient has {theirs}, whose values are on another scale. "
                "Make the maps as the model's were made, or train a model on this kind."
            )
        off_scale = patient.sources[maps["source"]]["off_scale"] if maps else {}
        for need in self.needs:
            if need in off_scale and (recipe.normalisation == "none" or need in TIMES):
                return off_scale[need]
        if self.cores and core not in self.cores:
            return (
                f"The model is for a core from {' or '.join(self.cores)}, but this patient's came from {core}. "
                "Find the core in the same way, or train a model on this kind."
            )
        if self.regions and patient.region_names != self.regions:
            return f"The model was trained with another atlas. Prepare the study with that {named.atlas}."
        return None

    def table(self, patient: Patient, recipe: Recipe) -> FeatureTable:
        """Voxels in which a feature wasn't measured get no row."""
        case = Blocks.of(patient, recipe.maps, recipe.core)
        around = Surroundings(case, recipe.normalisation)
        wanted = case.inside if recipe.both_sides else case.affected
        # Peerlings et al. model the parenchyma, and Winder et al. all but the CSF.
        rows = (wanted & case.solid if recipe.sampling == "slices" else wanted).values.copy()
        columns, count = list[Array | float](), int(rows.sum())
        for name in self.features:
            found = FEATURES[name].compute(around)
            column = found.values[rows] if isinstance(found, Image) else found
            columns += [column == label for label in self.regions] if name == "region" else [column]
        values = np.stack([np.broadcast_to(column, count) for column in columns], axis=1, dtype=np.float32)
        known = np.isfinite(values).all(axis=1)
        rows[rows] = known
        if not (rows & case.affected.values).any():
            raise InputError("No voxel of the affected hemisphere has all of the model's features. Check the maps.")
        masks = Mask(rows, case.grid), case.inside, case.affected, case.left
        return FeatureTable(values[known], *masks, self.encode(case.clinical))


def _named(need: str) -> str:
    return _NEEDS.get(need) or (need if need in CLINICAL else FEATURES[need].label)


def _described(settings: dict[str, Any]) -> str:
    conversion = f" with the {kind} concentration" if (kind := settings.get("concentration")) else ""
    return describe_maps(settings) + conversion
