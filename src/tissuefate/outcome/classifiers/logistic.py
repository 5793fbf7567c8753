"""Logistic regression, fitted by scikit-learn and kept as plain coefficients."""

from typing import ClassVar

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.spelling import named
from .base import Classifier, standard_scale

# Too weak to move a maximum that exists. Where none does, it lets the solver end, and the information shows it.
_LEAST_RIDGE = 1e-6
# A standard error of 10 in the log odds for each SD of a feature: the data then set no bound on its coefficient.
_LEAST_INFORMATION = 1 / 10**2
_WARM_UP_ROWS = 20_000


class Logistic(Classifier):
    """Maximum likelihood. ``ridge`` penalises the standardised slopes, as 1 / C does in scikit-learn.

    ``coef_`` and ``intercept_`` are on the columns' own scale, and give the log odds of class 1.
    """

    STATE: ClassVar = {"coef": (np.float64, 2), "intercept": (np.float64, 1)}

    def __init__(self, ridge: float = 0.0) -> None:
        self.ridge = ridge

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        mean, spread = standard_scale(values)
        scaled = values - mean
        scaled /= spread
        if not self.ridge and np.linalg.matrix_rank(scaled.T @ scaled, rtol=1e-10) < len(mean):
            raise InputError(
                "a feature is constant or follows from the others, so the logistic model has no single fit. "
                f"Check the maps, or choose other {named.features} in `train` or `evaluate`."
            )
        fit = LogisticRegression(solver="newton-cholesky", tol=1e-9, warm_start=True)
        # Most steps are taken on a few rows, which leaves two or three for all. Only a ridge keeps that start finite.
        if self.ridge and (step := len(values) // _WARM_UP_ROWS) > 1 and 0 < labels[::step].mean() < 1:
            fit.set_params(C=step / self.ridge)
            fit.fit(scaled[::step], labels[::step], None if weights is None else weights[::step])
        fit.set_params(C=1 / (self.ridge or _LEAST_RIDGE)).fit(scaled, labels, weights)
        if not self.ridge and _least_information(scaled, fit.decision_function(scaled), weights) < _LEAST_INFORMATION:
            raise InputError(
                "the features separate infarct from other tissue perfectly, so the logistic model has no finite "
                "coefficients. Check that the infarct wasn't drawn from these maps, or add patients."
            )
        self.coef_ = fit.coef_ / spread
        self.intercept_ = fit.intercept_ - self.coef_ @ mean

    def _risk(self, values: Array) -> Array:
        return expit(values @ self.coef_[0] + self.intercept_[0])

    def _is_sound(self) -> bool:
        return self.coef_.shape == (1, self.n_features_in_) and self.intercept_.shape == (1,)


def _least_information(values: Array, log_odds: Array, weights: Array | None) -> float:
    """The smallest eigenvalue of Fisher's information, which vanishes if the classes can be separated."""
    design = np.column_stack([values, np.ones(len(values))])
    design *= np.sqrt(expit(log_odds) * expit(-log_odds) * (1 if weights is None else weights))[:, None]
    return float(np.linalg.eigvalsh(design.T @ design)[0])
