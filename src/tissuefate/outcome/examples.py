"""Patients with a known outcome, and the voxels that they give for training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.arrays import Array, Bools
from ..base.errors import InputError
from ..base.spelling import named
from ..image import Mask
from ..stats.folds import seed_for
from ..study import Patient
from .case import coarse_region
from .recipes import Recipe
from .table import FeatureTable

_IN_EACH_STRATUM = 1500
_BORDER_MM = 12.0
_FENCE = 1.5


@dataclass(frozen=True, eq=False)
class Example:
    """A table with its outcome. ``infarct`` leaves out admission CSF; outside ``seen``, fate is unknown.

    ``hypoperfused`` is the admission core and penumbra within ``seen``, where the study has them.
    """

    id: str
    person: str
    table: FeatureTable
    infarct: Mask
    seen: Mask
    recipe: Recipe
    hypoperfused: Mask | None = None

    @classmethod
    def of(cls, patient: Patient, table: FeatureTable, recipe: Recipe) -> "Example":
        def outcome() -> dict[str, Array]:
            known, tissue = patient.infarct(), patient.mask("brain") - patient.mask("csf")
            drawn, none = patient.masks(), Mask.empty(patient.grid)
            regions = vars(known) | {"hypoperfused": drawn.penumbra | (drawn.core or none) if drawn.penumbra else none}
            return {name: coarse_region(mask, tissue, table.grid).values for name, mask in regions.items()}

        masks = patient.cached("outcome-2", outcome)
        seen = Mask(masks["seen"], table.grid) & table.tissue
        infarct, hypoperfused = (Mask(masks[name], table.grid) & seen for name in ("mask", "hypoperfused"))
        return cls(patient.id, patient.person, table, infarct, seen, recipe, hypoperfused)

    @cached_property
    def labels(self) -> Bools:
        """Whether each row infarcted."""
        return self.infarct.values[self.table.rows.values]

    @cached_property
    def judged(self) -> Bools:
        """Whether each row is in the affected hemisphere, with a known fate."""
        return (self.seen & self.table.affected).values[self.table.rows.values]

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """The rows to train on, and how many voxels each stands for. They depend on this patient alone."""
        rng = np.random.default_rng(seed_for(self.id, self.recipe.seed))
        rows, dead, alive = self.table.rows.values, self.judged & self.labels, self.judged & ~self.labels

        def some(stratum: Bools, most: int) -> Array:
            index = np.flatnonzero(stratum)
            return np.sort(rng.choice(index, most, replace=False)) if len(index) > most else index

        if self.recipe.sampling == "weighted":
            # Far from the infarct the answer is easy, so few voxels need stand for many.
            near = self.infarct.dilated(_BORDER_MM).values[rows]
            strata = [stratum for stratum in (dead, alive & near, alive & ~near) if stratum.any()]
            drawn = [some(stratum, _IN_EACH_STRATUM) for stratum in strata]
            weights = [np.full(len(d), stratum.sum() / len(d)) for d, stratum in zip(drawn, strata, strict=True)]
            return np.concatenate([np.empty(0, int), *drawn]), np.concatenate([np.empty(0), *weights])
        if self.recipe.sampling == "balanced":
            index = np.concatenate([np.flatnonzero(dead), some(alive, int(dead.sum()))])
        elif self.recipe.sampling == "slices":
            has_infarct = (self.infarct & self.table.affected).values.any(axis=(1, 2), keepdims=True)
            index = np.flatnonzero(self.judged & np.broadcast_to(has_infarct, rows.shape)[rows])
        else:
            index = np.flatnonzero(self.judged)
        return index, np.broadcast_to(1.0, index.shape)


@contextmanager
def naming(patient: Patient) -> Iterator[None]:
    """Make a refusal say whom it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{patient.id}: {str(error).removeprefix(f'{patient.id}: ')}") from error


@dataclass(frozen=True, eq=False)
class TrainingVoxels:
    """Several patients' training voxels. ``facts`` counts them, and what the outlier rule took or would have."""

    values: Array
    labels: Bools
    weights: Array | None
    facts: dict[str, float]


def pooled_sample(examples: Sequence[Example], recipe: Recipe) -> TrainingVoxels:
    values = np.concatenate([example.table.values[example.sample[0]] for example in examples])
    labels = np.concatenate([example.labels[example.sample[0]] for example in examples])
    weights = np.concatenate([example.sample[1] for example in examples]) if recipe.sampling == "weighted" else None
    _check_classes(labels, "the training patients have")
    facts: dict[str, float] = {}
    if recipe.trim != "never":
        outlier = np.zeros(len(values), bool)
        for column in values.T:
            low, high = np.quantile(column, [0.25, 0.75])
            outlier |= (column < low - _FENCE * (high - low)) | (column > high + _FENCE * (high - low))
        facts = {"infarct_outliers": float(outlier[labels].mean()), "other_outliers": float(outlier[~labels].mean())}
        # A lesion is itself far from most of the hemisphere, so the rule can delete what was to be learnt.
        facts["trimmed"] = recipe.trim == "always" or facts["infarct_outliers"] <= 0.5
        if facts["trimmed"]:
            values, labels, weights = values[~outlier], labels[~outlier], None if weights is None else weights[~outlier]
            _check_classes(labels, f"the outlier rule ({named.trim} in `train`) leaves")
    return TrainingVoxels(
        values, labels, weights, {"voxels": len(labels), "infarct_voxels": int(labels.sum()), **facts}
    )


def _check_classes(labels: Bools, subject: str) -> None:
    if not labels.any() or labels.all():
        lacking = "surviving tissue" if labels.any() else "infarct"
        raise InputError(
            f"{subject} no {lacking} in the affected hemisphere, so there is nothing to learn. "
            "Check the infarct masks, or add patients."
        )
