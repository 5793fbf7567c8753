"""A trained model: one classifier for each group, and the input that they accept."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..patient.patient import Patient
from ..stats.folds import seed_for
from .examples import Example
from .features import CLINICAL, FEATURES
from .growth import Growth, growth_of
from .prediction import GroupModel, Prediction
from .recipes import Recipe
from .table import FeatureTable, Inputs

RECANALISED, OCCLUDED = ("REC", "IAR", "IVR"), ("OCC", "NR")
FEW_PEOPLE = 10
_COARSER, _FAR_COARSER = 1.5, 3.0
_STRAY_SHARE = 0.05

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model of tissue outcome.

    Attributes:
        recipe: How it was made.
        inputs: The features, maps and core that it was trained on.
        groups: Each group's classifier.
        spacing_mm: The span of the training grids along each axis.
        ranges: The span of each group's training columns.
        scans: A one-way hash of each training scan's pixels, to tell when a test patient was trained on.
        notes: What a user of it must know.
        training_notes: Why any group couldn't be fitted. They may name a patient, and aren't stored.
    """

    recipe: Recipe
    inputs: Inputs
    groups: dict[str, GroupModel]
    spacing_mm: tuple[Span, Span, Span]
    ranges: dict[str, dict[str, Span]]
    scans: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    training_notes: Notes = field(default_factory=Notes)

    def table(self, patient: Patient) -> FeatureTable:
        """The features of a patient whom ``inputs.refusal`` has passed.

        Args:
            patient: One of a study's, or one that was just analysed.
        """
        table = self.inputs.table(patient, self.recipe)
        if self._spacing_ratio(table.grid.spacing_mm) > _FAR_COARSER:
            raise InputError(f"{self._spacings(table.grid.spacing_mm)} Train a model on scans like this one.")
        return table

    def predict(self, table: FeatureTable) -> dict[str, Prediction]:
        """What each group's model expects of this patient.

        Args:
            table: Their features.
        """
        return {name: group.predict(table) for name, group in self.groups.items()}

    def growth(self, table: FeatureTable) -> dict[str, Growth]:
        """The expected infarct against the time to reperfusion, for each group whose model has that covariate.

        Args:
            table: One patient's features.
        """
        timed = {name: group for name, group in self.groups.items() if self.inputs.per_hour.any()}
        values, ml = table.values[table.affected.values[table.rows.values]], table.grid.voxel_ml
        found = {
            name: growth_of(group, group.classifier.risk(values), ml, table.covariates, self.inputs.per_hour)
            for name, group in timed.items()
        }
        return {name: growth for name, growth in found.items() if growth}

    def flags(self, table: FeatureTable, groups: Sequence[str] | None = None) -> list[str]:
        """Why to doubt these groups' predictions, above all where the patient is unlike those trained on.

        Args:
            table: One patient's features.
            groups: By default, all.
        """
        spacing_mm = table.grid.spacing_mm
        flags = [self._spacings(spacing_mm)] if self._spacing_ratio(spacing_mm) > _COARSER else []
        if useless := [name for name in groups or self.groups if self.groups[name].marks_everything]:
            flags.append(f"The mask for {' and '.join(useless)} means nothing: that model marks the whole hemisphere.")
        for name, column in zip(self.inputs.columns, table.values.T, strict=True):
            spans = {group: self.ranges[group][name] for group in groups or self.groups}
            beyond = [
                f"{group}: {low:.3g} to {high:.3g}"
                for group, (low, high) in spans.items()
                if np.mean((column < np.float32(low)) | (column > np.float32(high))) > _STRAY_SHARE
            ]
            if beyond and name in FEATURES:
                value = f"of {column[0]:g}" if name in CLINICAL else f"in over {100 * _STRAY_SHARE:g} % of voxels"
                flags.append(f"{FEATURES[name].label} {value} is outside the training range ({'; '.join(beyond)}).")
        for group in groups or self.groups:
            for effect in adjustment.effects if (adjustment := self.groups[group].adjustment) else ():
                value, name = table.covariates[effect.column], self.inputs.covariate_columns[effect.column]
                if value < effect.least or value > effect.most:
                    span = f"{group}: {effect.least:g} to {effect.most:g}"
                    flags.append(f"{name} of {value:g} is outside the training range ({span}), and counts as its end.")
        return flags

    def _spacing_ratio(self, spacing_mm: Array) -> float:
        low, high = np.transpose(self.spacing_mm)
        return float(np.maximum(low / spacing_mm, spacing_mm / high).max())

    def _spacings(self, spacing_mm: Array) -> str:
        own = " × ".join(f"{mm:.1f}" for mm in spacing_mm[::-1])
        trained = " × ".join(f"{low:.1f}–{high:.1f}" for low, high in self.spacing_mm[::-1])
        return f"The model was trained on voxels of {trained} mm, but this scan gives {own} mm."


def scan_mark(fingerprint: str | None) -> str:
    return f"{seed_for(fingerprint or '', 0):016x}"


def spacing_spans(spacings_mm: Sequence[Array]) -> tuple[Span, Span, Span]:
    slices, rows, columns = map(_span, np.transpose(spacings_mm))
    return slices, rows, columns


def column_ranges(examples: Sequence[Example], columns: Sequence[str]) -> dict[str, Span]:
    ends = np.array([end(example.table.values, axis=0) for example in examples for end in (np.min, np.max)])
    return {name: _span(column) for name, column in zip(columns, ends.T, strict=True)}


def _span(values: Array) -> Span:
    return float(values.min()), float(values.max())
