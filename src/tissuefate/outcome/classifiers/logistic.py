"""Logistic regression by Newton's method."""

from typing import ClassVar

import numpy as np
from scipy.special import expit

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.parallel import blocks
from .base import Classifier, standard_scale

_BLOCK, _WARM_UP_ROWS, _MOST_STEPS = 8192, 20_000, 60
# The error left after a step is about that step's square.
_SMALL_STEP = 1e-4


class Logistic(Classifier):
    """Maximum likelihood. ``ridge`` penalises the standardised slopes, as 1 / C does in scikit-learn.

    ``coef_`` and ``intercept_`` are on the columns' own scale, and give the log odds of class 1.
    """

    STATE: ClassVar = {"coef": (np.float64, 2), "intercept": (np.float64, 1)}

    def __init__(self, ridge: float = 0.0) -> None:
        self.ridge = ridge

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        stride = max(len(values) // _WARM_UP_ROWS, 1)
        mean, spread = standard_scale(values if self.ridge else values[::stride])
        design = np.ones((values.shape[1] + 1, len(values)))
        for rows in blocks(len(values), _BLOCK):
            design[1:, rows] = (values[rows].T - mean[:, None]) / spread[:, None]
        weights = np.broadcast_to(1.0, len(labels)) if weights is None else weights
        penalty = np.diag([0.0] + [self.ridge] * values.shape[1])
        # Most steps are taken on a few rows, which leaves two or three for them all.
        few = np.ascontiguousarray(design[:, ::stride]), labels[::stride], weights[::stride] * stride
        start = np.zeros(len(design))
        beta = _newton(*few, penalty + 1e-3 * np.eye(len(design)), start) if stride > 1 else None
        if (beta := _newton(design, labels, weights, penalty, start if beta is None else beta)) is None:
            if np.linalg.matrix_rank(design @ design.T, rtol=1e-10) < len(design):
                raise InputError(
                    "a feature is constant or follows from the others, so the logistic model has no single fit. "
                    "Check the maps, or choose other --features."
                )
            raise InputError(
                "the features separate infarct from other tissue perfectly, so the logistic model has no finite "
                "coefficients. Check that the infarct wasn't drawn from these maps, or add patients."
            )
        self.coef_ = (beta[1:] / spread)[None]
        self.intercept_ = beta[:1] - self.coef_ @ mean

    def _risk(self, values: Array) -> Array:
        return expit(values @ self.coef_[0] + self.intercept_[0])

    def _is_sound(self) -> bool:
        return self.coef_.shape == (1, self.n_features_in_) and self.intercept_.shape == (1,)


def _newton(design: Array, labels: Bools, weights: Array, penalty: Array, beta: Array) -> Array | None:
    """None if there is no maximum. The likelihood of separable data rises for ever, by steps that don't shrink."""
    step, rise = np.zeros(len(beta)), 0.0
    for _ in range(_MOST_STEPS):
        gradient, hessian = -penalty @ beta, penalty.copy()
        for rows in blocks(len(labels), _BLOCK):
            part = design[:, rows]
            risk = 1 / (1 + np.exp(np.minimum(-beta @ part, 700)))
            gradient += part @ (weights[rows] * (labels[rows] - risk))
            hessian += (part * (weights[rows] * risk * (1 - risk))) @ part.T
        # Outliers can make a step overshoot. Then the slope along it has turned steeply, and half is taken back.
        if -gradient @ step > 0.5 * rise:
            step, rise = step / 2, rise / 2
            beta = beta - step
            continue
        if np.linalg.cond(hessian) > 1e12:
            return None
        step = np.linalg.solve(hessian, gradient)
        beta, rise = beta + step, gradient @ step
        if np.abs(step).max() < _SMALL_STEP:
            return beta
    return None
