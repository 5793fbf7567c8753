"""Does ``compare thresholds`` recover a planted threshold, and does its 95 % interval cover it?"""

import sys
from pathlib import Path

import numpy as np

from tissuefate.experiments.thresholds import candidates_of
from tissuefate.stats.thresholds import CRITERIA, Search, tally

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted_thresholds import GRID, planted

COHORTS, LEAST_COVERED = 100, 90
# The map, its threshold, that threshold's spread between people, the map's noise, and the people in a cohort.
LAWS = [
    ("tmax", 7.35, 0.0, 0.0, 10),
    ("tmax", 7.35, 1.0, 0.5, 10),
    ("tmax", 7.35, 1.0, 0.5, 30),
    ("rcbf", 0.232, 0.04, 0.02, 10),
    ("rcbf", 0.232, 0.04, 0.02, 30),
]


def volumes_ml(rng: np.random.Generator, name: str, threshold: float, between: float, noise: float) -> np.ndarray:
    maps, infarct = planted(rng, name, threshold, between=between, noise=noise)
    values = maps["tmax"].values if name == "tmax" else maps["cbf"].values / 50
    inside = np.isfinite(values) & (np.indices(GRID.shape)[2] >= GRID.shape[2] // 2)
    assert not (infarct.values & ~inside).any()
    return tally(values[inside], infarct.values[inside], candidates_of(name)) * GRID.voxel_ml


def main() -> None:
    missed = False
    for seed, (name, threshold, between, noise, people) in enumerate(LAWS):
        rng, ids = np.random.default_rng(seed), list(map(str, range(people)))
        cohorts = [np.array([volumes_ml(rng, name, threshold, between, noise) for _ in ids]) for _ in range(COHORTS)]
        for criterion in CRITERIA:
            found = [Search(candidates_of(name), cohort, ids, criterion).estimate() for cohort in cohorts]
            covered = sum(one["low"] <= threshold <= one["high"] for one in found)
            mean, low, high = (np.mean([one[key] for one in found]) for key in ("threshold", "low", "high"))
            print(
                f"{name} {threshold} ± {between}, noise {noise}, {people} people, by {criterion}: found {mean:.3f} "
                f"[{low:.3f}, {high:.3f}], covered in {covered} of {COHORTS}"
            )
            missed |= criterion == "dice" and covered < LEAST_COVERED
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
