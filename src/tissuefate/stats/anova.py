"""The mixed factorial ANOVA: one factor between people and any number within, with type III sums of squares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
from scipy import linalg, stats

from ..base.arrays import Array
from .paired import paired_t_test

ALPHA = 0.05


@dataclass(frozen=True)
class AnovaEffect:
    """One line of the table. What the data can't support is NaN.

    ``p`` is ``p_greenhouse_geisser`` unless Mauchly's test was made and passed, or the effect has one contrast.
    """

    effect: str
    f: float
    df: float
    df_error: float
    partial_eta_squared: float
    mauchly_w: float
    mauchly_p: float
    epsilon: float
    p_uncorrected: float
    p_greenhouse_geisser: float
    corrected: bool
    p: float


def mixed_anova(values: Array, groups: Sequence[str], within: Sequence[str]) -> list[AnovaEffect]:
    """``values`` has a row for each person, and a further axis for each factor named in ``within``."""
    member = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(member)
    spare = len(values) - len(sizes)
    levels, effects = list(enumerate(values.shape[1:])), []
    for count in range(len(within) + 1):
        for axes in combinations(range(len(within)), count):
            # On orthonormal contrasts, each stratum of the design is a one-way analysis of its own.
            parts = [linalg.helmert(n) if at in axes else np.full((1, n), n**-0.5) for at, n in levels]
            scores = values.reshape(len(values), -1) @ reduce(np.kron, parts).T
            means = np.array([scores[member == group].mean(axis=0) for group in range(len(sizes))])
            residuals = scores - means[member]
            error, names = residuals.T @ residuals, [within[axis] for axis in axes]
            if axes:
                squares = np.square(means.mean(axis=0)).sum() * len(sizes) ** 2 / (1 / sizes).sum()
                effects.append(_effect(names, squares, 1, error, spare))
            if len(sizes) > 1:
                squares = sizes @ np.square(means - scores.mean(axis=0)).sum(axis=1)
                effects.append(_effect(["group", *names], squares, len(sizes) - 1, error, spare))
    return effects


def post_hoc(
    values: Array, groups: Sequence[str], within: Mapping[str, Sequence[str]], effects: Sequence[AnovaEffect]
) -> list[dict[str, Any]]:
    """Pairwise t-tests for each factor, and at each level of another where the two interact significantly.

    Each is Bonferroni-corrected over the pairs of its own factor. Every person has the same weight.
    """
    significant = {frozenset(effect.effect.split(" × ")) for effect in effects if effect.p < ALPHA}
    labels, factors = np.array(groups), list(within)
    rows = list(_between_pairs(values.reshape(len(values), -1).mean(axis=1), labels))
    for axis, factor in enumerate(factors, start=1):
        ordered = np.moveaxis(values, axis, 1)
        subsets = {"": ordered}
        if frozenset({factor, "group"}) in significant:
            subsets |= {f"group {group}": ordered[labels == group] for group in sorted(set(groups))}
        for at, other in enumerate((name for name in factors if name != factor), start=2):
            if frozenset({factor, other}) in significant:
                subsets |= {f"{other} {level}": ordered.take(n, at) for n, level in enumerate(within[other])}
        for where, subset in subsets.items():
            rows += _within_pairs(subset.reshape(*subset.shape[:2], -1).mean(axis=2), factor, within[factor], where)
    return [row | {"omnibus_significant": bool(row["at"]) or frozenset({row["factor"]}) in significant} for row in rows]


def _effect(names: list[str], squares: float, df_between: int, error: Array, spare: int) -> AnovaEffect:
    q, total = len(error), float(np.trace(error))
    df, df_error = q * df_between, q * spare
    if spare < 1 or total < 1e-20:
        return AnovaEffect(" × ".join(names), nan, df, df_error, nan, nan, nan, nan, nan, nan, False, nan)
    f = float(squares / df / (total / df_error))
    epsilon = total**2 / (q * float(np.square(error).sum()))
    w, mauchly_p = _mauchly(error, spare)
    plain, adjusted = (float(stats.f.sf(f, share * df, share * df_error)) for share in (1.0, epsilon))
    corrected = q > 1 and not mauchly_p >= ALPHA
    size, p = float(squares / (squares + total)), adjusted if corrected else plain
    return AnovaEffect(" × ".join(names), f, df, df_error, size, w, mauchly_p, epsilon, plain, adjusted, corrected, p)


def _mauchly(error: Array, spare: int) -> tuple[float, float]:
    """Mauchly's W, and its p by Box's expansion to the second order."""
    q = len(error)
    if q == 1 or spare < q:
        return nan, nan
    w = max(float(np.linalg.det(error * q / np.trace(error))), 1e-300)
    rho, df = 1 - (2 * q**2 + q + 2) / (6 * q * spare), q * (q + 1) / 2 - 1
    weight = (q + 2) * (q - 1) * (q - 2) * (2 * q**3 + 6 * q**2 + 3 * q + 2) / (288 * (spare * q * rho) ** 2)
    first, second = stats.chi2.sf(-spare * rho * np.log(w), [df, df + 4])
    return w, float(min(first + weight * (second - first), 1.0))


def _within_pairs(means: Array, factor: str, levels: Sequence[str], where: str) -> Iterator[dict[str, Any]]:
    pairs, people = list(combinations(range(len(levels)), 2)), [str(row) for row in range(len(means))]
    for a, b in pairs:
        test = asdict(paired_t_test(means[:, a], means[:, b], people))
        yield _pair(factor, where, levels[a], levels[b], test, len(pairs))


def _between_pairs(means: Array, labels: Array) -> Iterator[dict[str, Any]]:
    pairs = list(combinations(sorted(set(labels.tolist())), 2))
    for a, b in pairs:
        first, second = means[labels == a], means[labels == b]
        test = {"n": len(first) + len(second), "difference": float(first.mean() - second.mean()), "t": nan, "p": nan}
        if np.ptp(first) and np.ptp(second):
            found = stats.ttest_ind(first, second, equal_var=False)
            test |= {"t": float(found.statistic), "p": float(found.pvalue)}
        yield _pair("group", "", a, b, test, len(pairs))


def _pair(factor: str, where: str, a: str, b: str, test: Mapping[str, float], pairs: int) -> dict[str, Any]:
    numbers = {name: test[name] for name in ("n", "difference", "t", "p")}
    corrected = float(np.minimum(test["p"] * pairs, 1.0))
    return {"factor": factor, "at": where, "first": a, "second": b, **numbers, "p_bonferroni": corrected}
