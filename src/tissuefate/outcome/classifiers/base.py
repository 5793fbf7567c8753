"""What every classifier shares."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.parallel import blocks

# Rows that fit in the processor's cache.
_BLOCK = 2048


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A two-class estimator on finite values (voxel, column), with labels 0 and 1.

    ``STATE`` gives the type and the number of axes of each fitted array. The attribute has a trailing underscore.
    """

    STATE: ClassVar[dict[str, tuple[type, int]]]
    classes_ = np.array([0, 1])

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        values, labels = validate_data(self, X, y, dtype=np.float32, order="C")
        if (labels.astype(bool) != labels).any() or labels.all() == labels.any():
            raise ValueError("y must hold a 0 or a 1 for each row of X, and some of each.")
        self._fit(values, labels.astype(bool), None if sample_weight is None else np.asarray(sample_weight, float))
        return self

    def risk(self, X: ArrayLike) -> Array:
        """Each row's score for class 1, from 0 to 1."""
        check_is_fitted(self)
        return self._risk(validate_data(self, X, reset=False, dtype=np.float32, order="C", ensure_min_samples=0))

    def predict_proba(self, X: ArrayLike) -> Array:
        risk = self.risk(X)
        return np.column_stack([1 - risk, risk])

    def predict(self, X: ArrayLike) -> Array:
        return (self.risk(X) > 0.5).astype(int)

    def state(self) -> dict[str, Array]:
        return {name: np.asarray(getattr(self, f"{name}_"), kind) for name, (kind, _) in self.STATE.items()}

    def restore(self, state: Mapping[str, Array], columns: int) -> Self:
        """Take up what ``state`` gave. ValueError unless it is sound, since compiled code will trust it."""
        for name, (kind, axes) in self.STATE.items():
            array = state[name]
            if array.dtype != kind or array.ndim != axes or not array.size or not np.isfinite(array).all():
                raise ValueError(f"{name} isn't the array that it should be")
            setattr(self, f"{name}_", array)
        self.n_features_in_ = columns
        if not self._is_sound():
            raise ValueError("the classifier's arrays don't fit together")
        return self

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        raise NotImplementedError

    def _risk(self, values: Array) -> Array:
        raise NotImplementedError

    def _is_sound(self) -> bool:
        raise NotImplementedError


class UserEstimator(Classifier):
    """Any scikit-learn classifier. A copy is fitted, seeded unless it has a seed. It has no plain state to store."""

    def __init__(self, estimator: Any, seed: int = 0) -> None:
        self.estimator, self.seed = estimator, seed

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        fit = clone(self.estimator)
        unseeded = [name for name, value in fit.get_params().items() if name.endswith("random_state") and value is None]
        fit.set_params(**dict.fromkeys(unseeded, self.seed))
        if weights is not None and not has_fit_parameter(fit, "sample_weight"):
            raise InputError(f"{type(fit).__name__} takes no sample weights. Choose another sampling than weighted.")
        self.fitted_ = fit.fit(values, labels.astype(int), **({} if weights is None else {"sample_weight": weights}))

    def _risk(self, values: Array) -> Array:
        if hasattr(self.fitted_, "predict_proba"):
            return self.fitted_.predict_proba(values)[:, 1]
        return expit(self.fitted_.decision_function(values))


def standard_scale(values: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation; 1 for a column that doesn't vary."""
    mean = values.mean(axis=0, dtype=float)
    deviations = (values[rows] - mean for rows in blocks(len(values), _BLOCK))
    variance = np.sum([np.einsum("ij,ij->j", part, part) for part in deviations], axis=0) / len(values)
    return mean, np.where(variance, np.sqrt(variance), 1)


def transposed(values: Array) -> Array:
    """A copy with each column in one piece. Made block by block, it reads the table once and not for each column."""
    columns = np.empty(values.shape[::-1], values.dtype)
    for rows in blocks(len(values), _BLOCK):
        columns[:, rows] = values[rows].T
    return columns
