"""Two measurements on the same people."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..base.arrays import Array


@dataclass(frozen=True)
class PairedTest:
    """The mean difference over ``n`` people, with its 95 % interval. What can't be estimated is NaN."""

    n: int
    difference: float
    low: float
    high: float
    t: float
    p: float


def mean_by_person(values: ArrayLike, people: Sequence[str]) -> Array:
    """One row for each person, in sorted order: the mean of their rows."""
    rows, owner = np.asarray(values, float), np.unique(people, return_inverse=True)[1]
    return np.array([rows[owner == person].mean(axis=0) for person in range(owner.max() + 1)])


def paired_t_test(first: ArrayLike, second: ArrayLike, people: Sequence[str]) -> PairedTest:
    """A two-tailed test of ``first`` minus ``second``. A person with several rows counts once, with their mean."""
    differences = mean_by_person(np.subtract(first, second), people)
    if len(differences) < 3 or np.ptp(differences) < 1e-12:
        return PairedTest(len(differences), float(differences.mean()), nan, nan, nan, nan)
    found = stats.ttest_1samp(differences, 0.0)
    numbers = differences.mean(), *found.confidence_interval(), found.statistic, found.pvalue
    return PairedTest(len(differences), *map(float, numbers))
