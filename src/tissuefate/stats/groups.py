"""One characteristic of a cohort, described for each group and compared between them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..base.arrays import Array

TESTS = {"anova": "one-way ANOVA", "kruskal": "Kruskal-Wallis", "chi-squared": "Pearson's chi-squared"}


@dataclass(frozen=True)
class GroupSummary:
    """The ``n`` known values of one group. What they are too few for is NaN."""

    n: int
    missing: int
    mean: float
    sd: float
    median: float
    q1: float
    q3: float


@dataclass(frozen=True)
class GroupComparison:
    """``p`` is NaN if no test could be made. ``caution`` says why, or why to doubt it."""

    characteristic: str
    test: str
    groups: dict[str, GroupSummary]
    statistic: float
    p: float
    caution: str

    def rows(self) -> list[dict[str, Any]]:
        test = {"test": TESTS[self.test], "statistic": self.statistic, "p": self.p, "caution": self.caution}
        named = {"characteristic": self.characteristic}
        return [named | {"group": name} | asdict(group) | test for name, group in self.groups.items()]


def compare_groups(label: str, values: Mapping[str, ArrayLike], test: str) -> GroupComparison:
    """Compare independent values, NaN or None where unknown, by one of ``TESTS``. Chi-squared takes categories."""
    described = {name: summarise_group(group) for name, group in values.items()}
    samples = [known for group in values.values() if (known := _known(group)).size]
    statistic, p, caution = nan, nan, ""
    if len(samples) < 2:
        caution = "fewer than two groups have values"
    elif min(map(len, samples)) < 2:
        caution = "a group has only one value"
    elif len(kinds := np.unique(np.concatenate(samples))) == 1 or (test == "anova" and not any(map(np.ptp, samples))):
        caution = "the values don't vary"
    elif test == "chi-squared":
        found = stats.chi2_contingency([(group[:, None] == kinds).sum(0) for group in samples], correction=False)
        statistic, p = found.statistic, found.pvalue
        caution = "an expected count is under 5, so p is rough" * bool(found.expected_freq.min() < 5)
    else:
        statistic, p = (stats.f_oneway if test == "anova" else stats.kruskal)(*samples)
    return GroupComparison(label, test, described, float(statistic), float(p), caution)


def summarise_group(values: ArrayLike) -> GroupSummary:
    size, known = np.size(values), _known(values)
    if not known.size:
        return GroupSummary(0, size, nan, nan, nan, nan, nan)
    sd, quartiles = float(known.std(ddof=1)) if known.size > 1 else nan, np.percentile(known, [50, 25, 75])
    return GroupSummary(known.size, size - known.size, float(known.mean()), sd, *quartiles.tolist())


def _known(values: ArrayLike) -> Array:
    return (numbers := np.asarray(values, float))[~np.isnan(numbers)]
