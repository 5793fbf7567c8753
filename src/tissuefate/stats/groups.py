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
    """Compare independent values, NaN or None where unknown, by one of ``TESTS``. For chi-squared they are 0 or 1."""
    given = {name: np.asarray(group, float) for name, group in values.items()}
    known = {name: group[~np.isnan(group)] for name, group in given.items()}
    described = {name: _describe(group, len(given[name])) for name, group in known.items()}
    samples = [group for group in known.values() if group.size]
    statistic, p, caution = nan, nan, ""
    if len(samples) < 2:
        caution = "fewer than two groups have values"
    elif min(map(len, samples)) < 2:
        caution = "a group has only one value"
    elif np.ptp(np.concatenate(samples)) == 0 or (test == "anova" and not any(map(np.ptp, samples))):
        caution = "the values don't vary"
    elif test == "chi-squared":
        found = stats.chi2_contingency([[group.sum(), (1 - group).sum()] for group in samples], correction=False)
        statistic, p = found.statistic, found.pvalue
        caution = "an expected count is under 5, so p is rough" * bool(found.expected_freq.min() < 5)
    else:
        statistic, p = (stats.f_oneway if test == "anova" else stats.kruskal)(*samples)
    return GroupComparison(label, test, described, float(statistic), float(p), caution)


def _describe(values: Array, size: int) -> GroupSummary:
    if not values.size:
        return GroupSummary(0, size, nan, nan, nan, nan, nan)
    sd = float(values.std(ddof=1)) if values.size > 1 else nan
    return GroupSummary(
        values.size, size - values.size, float(values.mean()), sd, *np.percentile(values, [50, 25, 75]).tolist()
    )
