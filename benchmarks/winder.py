"""Winder's 18 settings against release 0.2.0, in CPU time on one thread: one group of 30, each held out in turn.

That release makes the study, so both versions get the same voxels. The three normalisations cost the same, so by
default only the six settings of one are run.
Usage: python benchmarks/winder.py [FOLDER [NORMALISATION]...]
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

# The first of these also fits the inner models that each later one takes over from the fold before it.
FOLDS = 3


class Enough(Exception):
    pass


def prepare(folder, seed):
    from tissuefate import CohortPlan, prepare_study, simulate_cohort

    plan = CohortPlan(patients=30, seed=int(seed), modality="mr", matrix=128, slices=24, followup="none", masks=False)
    prepare_study(simulate_cohort(Path(folder, "cohort"), plan), Path(folder, "study"))


def settings(folder, normalisation):
    """Each setting's name, examples, recipe and columns, in either version. Its kernels have been compiled."""
    from tissuefate.base.notes import Notes
    from tissuefate.outcome import cohort
    from tissuefate.outcome.features import WINDER
    from tissuefate.outcome.recipes import choose_recipe
    from tissuefate.outcome.training import fit_group
    from tissuefate.study import Study

    study = Study.open(Path(folder, "study"))
    for name, sampling in product(("glm", "knn", "forest"), ("balanced", "all")):
        # Features that are asked for by name are kept, however small the simulated treatment groups are.
        recipe = choose_recipe(name, features=WINDER, normalisation=normalisation, sampling=sampling)
        group = (getattr(cohort, "TrainingSet", None) or cohort.Cohort).of(study, recipe, Notes())
        examples = group.examples(group.study.patients)
        if sampling == "balanced":
            fit_group(examples[:3], choose_recipe(recipe, trees=1, inner_folds=0), group.inputs.columns)
        yield f"{name}/{normalisation}/{sampling}", examples, recipe, group.inputs.columns


def result(model, prediction):
    return [model.threshold, prediction.mask.count, prediction.expected_ml]


def today(folder, normalisation):
    """The first few folds, and from them the mean time of all."""
    from tissuefate.outcome.training import cross_validate

    def judge(example, model, prediction):
        times.append(time.process_time())
        if len(times) > FOLDS:
            later_s = (times[-1] - times[1]) / (FOLDS - 1)
            found[name] = [later_s + (times[1] - times[0] - later_s) / 30, example.id, *result(model, prediction)]
            raise Enough

    found = {}
    for name, examples, recipe, columns in settings(folder, normalisation):  # noqa: B007
        times = [time.process_time()]
        with suppress(Enough):
            cross_validate(examples, recipe, columns, judge)
    return found


def release(folder, normalisation, held_out):
    """One fold, since no fold there shares anything with another."""
    from tissuefate.outcome.training import fit_group

    found = {}
    for name, examples, recipe, columns in settings(folder, normalisation):
        start, (held,) = time.process_time(), [example for example in examples if example.id == held_out]
        model = fit_group([example for example in examples if example is not held], recipe, columns)
        found[name] = [time.process_time() - start, held_out, *result(model, model.predict(held.table, held.seen))]
    return found


def run(source, *arguments):
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--part", *map(str, arguments)], env=env))


def main(folder, normalisations):
    from _harness import SEED, release_source, verdicts

    old, new, ours, theirs = release_source(Path(folder)), Path(__file__).parents[1] / "src", {}, {}
    if not Path(folder, "study").exists():
        run(old, "prepare", folder, SEED)
    for normalisation in normalisations or ["hemisphere"]:
        ours |= run(new, "today", folder, normalisation)
        theirs |= run(old, "release", folder, normalisation, next(iter(ours.values()))[1])
    for name, (now, before) in {name: (ours[name], theirs[name]) for name in ours}.items():
        print(f"{name:28}{now[0]:5.1f} s a fold against {before[0]:5.1f};  {now[2:]} against {before[2:]}")
    now_s, before_s = (sum(one[0] for one in found.values()) for found in (ours, theirs))
    unlike = sum(ours[n][2:4] != theirs[n][2:4] or abs(ours[n][4] - theirs[n][4]) > 0.01 for n in ours)
    return verdicts(
        [
            (f"{len(ours)} settings in {now_s:.0f} s a fold, times faster than 0.2.0", before_s / now_s, 4, math.inf),
            ("Settings with another threshold, mask size or expected volume", unlike, 0, 0),
        ]
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--part"]:
        print(json.dumps({part.__name__: part for part in (prepare, today, release)}[sys.argv[2]](*sys.argv[3:])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(main([*sys.argv, scratch][1], sys.argv[2:]))
