"""Classifiers that look at one parameter."""

from typing import ClassVar

import numpy as np
from sklearn.metrics import auc, roc_curve

from ...base.arrays import Array, Bools
from .base import Classifier

ROC_STEPS = np.linspace(0, 1, 101)


class Youden(Classifier):
    """The column with the largest area under its ROC curve, cut where sensitivity plus specificity is highest.

    Every column has its ``auc_``, ``youden_``, ``threshold_``, ``sign_`` (1 if class 1 lies above the threshold) and
    ``roc_``: the sensitivity at each false-positive rate of ``ROC_STEPS``.
    """

    STATE: ClassVar = dict.fromkeys(("auc", "youden", "threshold", "sign"), (np.float64, 1)) | {"roc": (np.float64, 2)}

    @property
    def best(self) -> int:
        return int(self.auc_.argmax())

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        self.auc_, self.youden_, self.threshold_, self.sign_ = np.empty((4, values.shape[1]))
        self.roc_ = np.empty((values.shape[1], len(ROC_STEPS)))
        for at, column in enumerate(values.T):
            false, true, cuts = roc_curve(labels, column, sample_weight=weights, drop_intermediate=False)
            sign = 1 if auc(false, true) >= 0.5 else -1
            best = min(1 + int((sign * (true - false))[1:].argmax()), len(cuts) - 1)
            self.threshold_[at], self.youden_[at] = cuts[best : best + 2].mean(), sign * (true - false)[best]
            if sign < 0:
                false, true = 1 - false[::-1], 1 - true[::-1]
            self.auc_[at], self.sign_[at], self.roc_[at] = auc(false, true), sign, np.interp(ROC_STEPS, false, true)

    def _risk(self, values: Array) -> Array:
        return (self.sign_[self.best] * (values[:, self.best] - self.threshold_[self.best]) > 0).astype(float)

    def _is_sound(self) -> bool:
        lengths = {len(array) for array in self.state().values()}
        return lengths == {self.n_features_in_} and self.roc_.shape[1] == len(ROC_STEPS)


class Ranked(Classifier):
    """One column's rank among the training voxels, so that thresholds from 0 to 1 sweep its whole range.

    Risk rises with the column if ``direction`` is 1, and falls if it is -1.
    """

    STATE: ClassVar = {"quantiles": (np.float64, 1)}

    def __init__(self, direction: int = 1) -> None:
        self.direction = direction

    def _fit(self, values: Array, labels: Bools, weights: Array | None) -> None:
        self.quantiles_ = np.quantile(self.direction * values[:, 0].astype(float), ROC_STEPS)

    def _risk(self, values: Array) -> Array:
        return np.interp(self.direction * values[:, 0], self.quantiles_, ROC_STEPS)

    def _is_sound(self) -> bool:
        return self.quantiles_.shape == ROC_STEPS.shape and bool((np.diff(self.quantiles_) >= 0).all())
