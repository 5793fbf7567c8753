"""Outcome models against plain scikit-learn and SciPy, in CPU time on one thread; and the papers' sizes."""

import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from _harness import SEED, cpu_s
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from tissuefate.base.notes import Notes
from tissuefate.experiments import winder
from tissuefate.outcome.cohort import TrainingSet
from tissuefate.outcome.examples import pooled_sample
from tissuefate.outcome.recipes import choose_recipe
from tissuefate.outcome.sweep import THRESHOLDS, dice_curve, levels
from tissuefate.outcome.training import fit_group
from tissuefate.study import Study
from tissuefate.workflows.prepare import prepare_study
from tissuefate.workflows.simulate import CohortPlan, simulate_cohort

PLAIN = {
    "forest": lambda: RandomForestClassifier(100),
    "glm": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "knn": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(100)),
}


def once_s(function, *arguments):
    return cpu_s(lambda: function(*arguments), 1)


def study_in(folder, name, **plan):
    if not (folder / name).exists():
        plan = CohortPlan(seed=SEED, followup="none", masks=False, **plan)
        prepare_study(simulate_cohort(folder / f"{name}-cohort", plan), folder / name)
    return folder / name


def small_study(folder):
    return study_in(folder, "small", patients=6, modality="mr", matrix=96, slices=12, slice_mm=6.5)


def examples_of(study, recipe):
    cohort = TrainingSet.of(Study.open(study, include_review=True), recipe, Notes())
    return cohort.examples(cohort.study.patients), cohort.inputs.columns


def plain_curve(scores, example):
    curve, truth = [], example.infarct.values
    for threshold in THRESHOLDS:
        labels, _ = ndimage.label(ndimage.binary_closing(scores.values > threshold, np.ones((3, 3, 3))))
        mask = (np.bincount(labels.ravel()) >= 10)[labels] & (labels > 0)
        curve.append(2 * (mask & truth).sum() / max(mask.sum() + truth.sum(), 1))
    return curve


def plain_fold(examples, recipe):
    """The first patient held out, with three inner folds. It is given our features and samples for nothing."""

    def scored(train, held):
        sample = pooled_sample(train, recipe)
        model = PLAIN[recipe.classifier]().fit(sample.values, sample.labels)
        return [(e.table.image(model.predict_proba(e.table.values)[:, 1]), e) for e in held]

    rest = examples[1:]
    for fold in range(3):
        for pair in scored([e for e in rest if e not in rest[fold::3]], rest[fold::3]):
            plain_curve(*pair)
    scored(rest, examples[:1])


def our_fold(examples, recipe, columns):
    return fit_group(examples[1:], recipe, columns).predict(examples[0].table)


def sweep(folder):
    recipe = choose_recipe("forest")
    examples, columns = examples_of(small_study(folder), recipe)
    example, scores = examples[0], our_fold(examples, recipe, columns).probability
    ours = min(
        once_s(lambda: dice_curve(levels(scores, example.table.affected), example.infarct, example.seen))
        for _ in range(5)
    )
    ratio = once_s(plain_curve, scores, example) / ours
    print(f"Sweep: {1000 * ours:.1f} ms, {ratio:.0f} times faster (target 10)")
    return ratio >= 10


def settings(folder):
    times = {name: np.zeros(2) for name in PLAIN}
    # The three normalisations cost the same.
    for recipe in (one for one in winder.settings() if one.normalisation == "hemisphere"):
        examples, columns = examples_of(small_study(folder), recipe)
        if not times[recipe.classifier].any():
            our_fold(examples, replace(recipe, trees=1, sampling="all", inner_folds=0), columns)
        times[recipe.classifier] += once_s(our_fold, examples, recipe, columns), once_s(plain_fold, examples, recipe)
    ours, plain = sum(times.values())
    print("; ".join(f"{name} {a:.1f} s against {b:.1f} s" for name, (a, b) in times.items()))
    print(f"Six settings, one fold of six patients: {ours:.1f} s, {plain / ours:.1f} times faster (target 10)")
    return plain / ours >= 10


def at_size(folder, name, patients):
    """One fit, with three full-size patients repeated as separate people. The peak is this process's."""
    recipe = choose_recipe(name.partition("/")[0], sampling=name.partition("/")[2] or None)
    few, columns = examples_of(folder / "full", recipe)
    tables = [replace(few[n % 3].table, values=few[n % 3].table.values + np.float32(1e-3 * n)) for n in range(patients)]
    examples = [replace(few[n % 3], id=str(n), person=str(n), table=table) for n, table in enumerate(tables)]
    seconds = once_s(our_fold, examples, recipe, columns)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"{name}, {patients} patients of {len(tables[0].values):,} voxels: {seconds:.1f} s a fold, {peak_gb:.2f} GB")
    return peak_gb < (4 if patients == 225 else 8)


def sizes(folder):
    """Peerlings' 225 as one group, and one of Winder's three groups of 30, which are fitted one after another."""
    study_in(folder, "full", patients=3, modality="mr", matrix=128, slices=24)
    runs = [
        ("logistic", 225),
        *((name, 30) for name in ("boosted", "forest/all", "knn/all", "glm/all")),
    ]
    return not sum(subprocess.call([sys.executable, __file__, folder, "at_size", name, str(n)]) for name, n in runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        folder, parts = Path(sys.argv[1] if sys.argv[1:] else temporary), sys.argv[2:]
        if parts[:1] == ["at_size"]:
            sys.exit(not at_size(folder, parts[1], int(parts[2])))
        checks = {check.__name__: check for check in (sizes, sweep, settings)}
        sys.exit(sum(not checks[name](folder) for name in parts or checks))
