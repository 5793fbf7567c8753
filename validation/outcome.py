"""`boosted` against the balanced forest and the simulator's own law, and our classifiers against scikit-learn's."""

import sys
from dataclasses import replace

import numpy as np
from _outcome_cohorts import study_of, truth_of
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tissuefate.base.notes import Notes
from tissuefate.io.images import read_image
from tissuefate.outcome.cohort import TrainingSet
from tissuefate.outcome.recipes import choose_recipe
from tissuefate.outcome.sweep import dice_curve, levels
from tissuefate.stats.agreement import bootstrap_interval
from tissuefate.study import Study
from tissuefate.workflows.models import evaluate_model

FOLDS = 5


def scores(name, recipe, **options):
    rows = evaluate_model(study_of(name), recipe=recipe, **{"folds": FOLDS} | options).tables["scores"]
    rows = rows[rows["true_ml"] > 0]
    return rows["dice"].to_numpy(), rows


def law_dice(name):
    """The true probabilities, cleaned in the same way and cut at the threshold that is best in hindsight."""
    cohort, curves = TrainingSet.of(Study.open(study_of(name)), choose_recipe("forest"), Notes()), []
    for example in cohort.examples(cohort.study.patients):
        law = read_image(truth_of(name) / example.id / "probability.nii.gz", Notes())
        passed = levels(law.resampled_to(example.table.grid, nearest=True), example.table.tissue)
        curves += [dice_curve(passed, example.infarct, example.seen)] if example.infarct.count else []
    return np.mean(curves, axis=0).max()


def boosted_wins(name):
    (boosted, rows), law, won = scores(name, "boosted"), law_dice(name), True
    coverage, error_ml = rows[["covered", "volume_difference_ml"]].mean()
    print(f"{name}, {len(rows)} patients with an infarct: boosted {boosted.mean():.3f}, the law {law:.3f}")
    print(f"  mean absolute volume error {error_ml:.1f} mL; the 80 % intervals cover {coverage:.0%}")
    # Clinical values let trees tell patients apart, so the forest without them may be the harder one to beat.
    imaging = ("adc",) * (name == "mr") + ("distance", "white_matter", "region", "cbv", "mtt", "tmax", "cbf")
    for label, recipe in {"forest": "forest", "imaging-only forest": choose_recipe("forest", features=imaging)}.items():
        forest = scores(name, recipe)[0]
        gain = boosted - forest
        low, high = bootstrap_interval(lambda at, gain=gain: gain[at].mean(), rows["person"].tolist())
        closed = gain.mean() / (law - forest.mean())
        print(f"  {label} {forest.mean():.3f}: gain {gain.mean():.3f} [{low:.3f}, {high:.3f}], {closed:.0%} of the gap")
        won &= low > 0
    return won


def matches(name, outside, seeds):
    """Both get the same folds and samples. A forest's Dice moves with its random draws, so seeds are averaged.

    The published protocol fits a quarter of the models, and its leak favours neither.
    """
    ours, theirs, design = [], [], {"folds": 3, "protocol": "published"}
    for seed in range(seeds):
        recipe = choose_recipe(name, seed=seed)
        ours.append(scores("mr", recipe, **design)[0].mean())
        theirs.append(scores("mr", replace(recipe, classifier=outside), **design)[0].mean())
        print(f"{name}, seed {seed}: Dice {ours[-1]:.4f}, and {theirs[-1]:.4f} with scikit-learn's")
    print(f"{name}: {np.mean(ours) - np.mean(theirs):+.4f} on average (target: within 0.01)")
    return abs(np.mean(ours) - np.mean(theirs)) <= 0.01


if __name__ == "__main__":
    checks = {
        "ct": lambda: boosted_wins("ct"),
        "mr": lambda: boosted_wins("mr"),
        "forest": lambda: matches("forest", RandomForestClassifier(100), seeds=3),
        "knn": lambda: matches("knn", make_pipeline(StandardScaler(), KNeighborsClassifier(100)), seeds=1),
    }
    sys.exit(sum(not checks[name]() for name in sys.argv[1:] or checks))
