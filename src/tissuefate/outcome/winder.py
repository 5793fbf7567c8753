"""The experiment of Winder et al. (2019): its settings, and the statistics on their scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from math import nan

import numpy as np
from scipy import stats

from ..base.rows import Row, rows_by
from ..stats.anova import mixed_anova, post_hoc
from ..stats.paired import mean_by_person
from .recipes import Recipe, choose_recipe
from .scoring import METRICS, by_group, mean_metrics

NORMALISATIONS = ("none", "hemisphere", "mirror")
FACTORS = {"classifier": ("forest", "glm", "knn"), "normalisation": NORMALISATIONS, "sampling": ("all", "balanced")}
BASELINE_MAPS = ("adc", "cbf", "cbv", "mtt", "tmax")
PAPERS_BEST = "forest/hemisphere/balanced"


def settings(seed: int = 0) -> list[Recipe]:
    """The 18 settings, each named classifier/normalisation/sampling."""
    return [
        choose_recipe(levels[0], name="/".join(levels), normalisation=levels[1], sampling=levels[2], seed=seed)
        for levels in product(*FACTORS.values())
    ]


def baselines(features: Sequence[str], seed: int = 0) -> Iterator[Recipe]:
    """A threshold on each map that exists, named map/normalisation. One number can't overfit, so no inner folds."""
    for name, normalisation in product([name for name in BASELINE_MAPS if name in features], NORMALISATIONS):
        plain = Recipe(name=f"{name}/{normalisation}", classifier="single", features=(name,), calibrated=False)
        yield choose_recipe(plain, normalisation=normalisation, inner_folds=0, seed=seed)


def dice_table(scores: Sequence[Row], factors: Mapping[str, Sequence[str]]) -> list[Row]:
    rows = []
    for group, some in by_group(scores).items():
        of = rows_by(some, "recipe")
        for levels in product(*factors.values()):
            (dice,) = mean_metrics(of["/".join(levels)], ["dice"])
            named = {"group": group, **dict(zip(factors, levels, strict=True))}
            rows.append(named | {"n": dice["n"], "dice": dice["mean"], "sd": dice["sd"]})
    return rows


def anova_tables(scores: Sequence[Row], factors: Mapping[str, Sequence[str]]) -> tuple[list[Row], list[Row]]:
    """The ANOVA of Dice and its post-hoc tests. A person counts once, and is left out if they are in two groups."""
    groups: dict[str, set[str]] = {}
    for row in scores:
        groups.setdefault(row["person"], set()).add(row["group"])
    scans = {row["patient"]: row["person"] for row in scores if len(groups[row["person"]]) == 1}
    if not scans:
        return [], []
    dice = {(row["patient"], row["recipe"]): row["dice"] for row in scores}
    cells = [[dice[scan, "/".join(levels)] for levels in product(*factors.values())] for scan in scans]
    within = {name: levels for name, levels in factors.items() if len(levels) > 1}
    values = mean_by_person(cells, list(scans.values())).reshape(-1, *map(len, within.values()))
    labels = [min(groups[person]) for person in sorted(set(scans.values()))]
    effects = mixed_anova(values, labels, list(within))
    return [asdict(effect) for effect in effects], post_hoc(values, labels, within, effects)


def size_correlation(rows: Sequence[Row]) -> list[Row]:
    """Spearman's correlation of Dice with the admission core (the paper's) and with the final infarct."""
    found = []
    for name, column in {"admission core": "core_ml", "final infarct": "true_ml"}.items():
        known = [row for row in rows if row[column] is not None]
        people = [row["person"] for row in known]
        pairs = mean_by_person([(row[column], row["dice"]) for row in known], people) if known else np.empty((0, 2))
        rho, p = stats.spearmanr(pairs) if len(pairs) > 3 and np.ptp(pairs, axis=0).all() else (nan, nan)
        found.append({"volume": name, "n": len(pairs), "rho": float(rho), "p": float(p)})
    return found


def seed_repeats(runs: Sequence[Sequence[Row]]) -> list[Row]:
    """Each metric's mean under each sampling seed, and the mean relative distance from their mean."""
    means = np.array([[metric["mean"] for metric in mean_metrics(rows, METRICS)] for rows in runs])
    with np.errstate(invalid="ignore"):
        spread = 100 * np.abs(means / means.mean(axis=0) - 1).mean(axis=0)
    return [
        {"metric": name, **{f"run_{n + 1}": mean for n, mean in enumerate(means[:, at])}, "spread_percent": spread[at]}
        for at, name in enumerate(METRICS)
    ]
