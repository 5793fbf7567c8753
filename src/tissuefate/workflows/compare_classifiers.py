"""Classifiers, normalisations and samplings: the whole experiment of Winder et al. (2019)."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.jobs import Counted, Crashed, run_jobs
from ..base.notes import Notes
from ..base.output import check_output, output_folder
from ..base.rows import Row, rows_by
from ..base.sharing import replacing
from ..image import Mask
from ..outcome import winder
from ..outcome.cohort import Cohort, with_outcome
from ..outcome.examples import Example
from ..outcome.prediction import GroupModel, Prediction
from ..outcome.scoring import METRICS, mean_metrics, score
from ..outcome.training import Protocol, cross_validate
from ..report.outcome import classifier_sections
from ..report.probability import prediction_picture
from ..study import Study
from ..study.layout import digest
from ..study.selection import Names
from .experiment import Experiment, check_design, note_design

KIND = "compare classifiers"
_BYTES_A_PATIENT = 40e6


@dataclass(frozen=True)
class _Task:
    """One setting on one group. Its result is kept in the study under a hash of all that it depends on."""

    cohort: Cohort
    group: str
    folds: int | None
    protocol: Protocol

    @property
    def path(self) -> Path:
        cohort = self.cohort
        parts = [asdict(cohort.recipe), asdict(cohort.inputs), [asdict(patient.entry) for patient in cohort.study]]
        key = digest([parts, self.folds, self.protocol, version("tissuefate")])
        return cohort.study.folder / "cache" / ".classifiers" / f"{key}.json"

    def finished(self) -> list[Row] | None:
        with suppress(OSError, ValueError):
            return json.loads(self.path.read_bytes())
        return None


def compare_classifiers(
    study: str | Path,
    output: str | Path | None = None,
    *,
    folds: int | None = None,
    protocol: Protocol = "nested",
    seed: int = 0,
    repeats: int = 3,
    jobs: int | None = None,
    scheduler: str | None = None,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Counted = lambda done, total: None,
) -> Experiment:
    """Cross-validate the 18 settings and the single-parameter baselines, and test their differences.

    A second run resumes. The paper's best setting is run with ``repeats`` sampling seeds in all.
    """
    check_design(folds, protocol)
    if output is not None:
        check_output(Path(output), KIND)
    opened, notes = with_outcome(Study.open(study, group=group, only=only, exclude=exclude)), Notes()
    cohorts = {recipe.name: Cohort.of(opened, recipe, notes) for recipe in winder.settings(seed)}
    best = cohorts[winder.PAPERS_BEST]
    again = [replace(best.recipe, name=f"repeat {n}", seed=seed + n) for n in range(1, repeats)]
    cohorts |= {r.name: Cohort.of(opened, r, notes) for r in [*winder.baselines(best.inputs.features, seed), *again]}
    tasks = [
        _Task(replace(cohort, study=replace(opened, patients=patients, left_out=[])), name, folds, protocol)
        for cohort in cohorts.values()
        for name, patients in opened.by_group().items()
    ]
    results: list[Any] = [task.finished() for task in tasks]
    waiting = [at for at, result in enumerate(results) if result is None]
    needs = [0.5e9 + _BYTES_A_PATIENT * len(tasks[at].cohort.study) for at in waiting]
    runs = run_jobs(
        _run, [tasks[at] for at in waiting], jobs=jobs, scheduler=scheduler, needs_bytes=needs, progress=progress
    )
    for index, result in runs:
        results[waiting[index]] = "a process died. Try a lower --jobs." if isinstance(result, Crashed) else result

    def complete(name: str, _: object) -> list[Row]:
        own = [result for task, result in zip(tasks, results, strict=True) if task.group == name]
        if problem := next((result for result in own if isinstance(result, str)), None):
            raise InputError(problem)
        return [row for rows in own for row in rows]

    rows = [row for some in best.for_each_group(complete, notes).values() for row in some]
    masks = {(row["recipe"], row["patient"]): row.pop("mask") for row in rows}
    tables, leading = _tables(rows, [name for name in winder.BASELINE_MAPS if name in best.inputs.features])
    notes.method(f"The classifiers had the features {', '.join(best.inputs.features)}, with a model for each group.")
    note_design(folds, protocol, notes)
    notes.method(
        "Thresholds were chosen for Dice in steps of 0.01; masks were closed, and pieces under 0.2 mL removed."
    )
    found = Experiment.of(opened, tables, notes)
    if output is not None:
        with output_folder(Path(output), KIND) as folder:
            sections = classifier_sections(tables, leading, _pictures(best, rows, masks))
            settings = {"folds": folds, "protocol": protocol, "seed": seed, "repeats": repeats}
            found.write_into(folder, "Comparison", "Classifiers, normalisation and sampling", sections, settings)
    return found


def _run(task: _Task) -> list[Row] | str:
    """The group's scores, or why it can't be fitted."""
    cohort = task.cohort
    is_shown = cohort.recipe.name.endswith("/hemisphere/balanced")

    def judge(example: Example, model: GroupModel, prediction: Prediction) -> Row:
        packed = np.packbits(prediction.mask.values).tobytes().hex() if is_shown else None
        return score(cohort.study[example.id], example, model, prediction) | {"mask": packed}

    try:
        examples = cohort.examples(cohort.study.patients)
        rows = cross_validate(examples, cohort.recipe, cohort.inputs.columns, judge, task.folds, task.protocol)
    except InputError as error:
        return str(error)
    with suppress(OSError), replacing(task.path) as partial:
        partial.write_text(json.dumps(rows))
    return rows


def _tables(rows: list[Row], maps: list[str]) -> tuple[dict[str, list[Row]], str]:
    of = rows_by(rows, "recipe")
    repeats = [name for name in of if name.startswith("repeat")]
    tables = {"scores": [row for row in rows if row["recipe"] not in repeats]}
    designs = {
        "classifiers": winder.FACTORS,
        "baselines": {"parameter": tuple(maps), "normalisation": winder.NORMALISATIONS},
    }
    for name, factors in designs.items():
        tables[name] = winder.dice_table(rows, factors)
        tables[f"anova_{name}"], tables[f"post_hoc_{name}"] = winder.anova_tables(rows, factors)
    leading = max((recipe.name for recipe in winder.settings()), key=lambda name: sum(row["dice"] for row in of[name]))
    tables["metrics"], tables["lesion_size"] = mean_metrics(of[leading], METRICS), winder.size_correlation(of[leading])
    tables["seeds"] = winder.seed_repeats([of[name] for name in (winder.PAPERS_BEST, *repeats)]) if repeats else []
    return tables, leading


def _pictures(cohort: Cohort, rows: list[Row], masks: dict[tuple[str, str], str]) -> dict[str, str]:
    ranked = sorted((row for row in rows if row["recipe"] == winder.PAPERS_BEST), key=lambda row: row["dice"])
    patient = cohort.study[ranked[len(ranked) // 2]["patient"]]
    (example,), brain = cohort.examples([patient]), patient.mask("brain")
    head = next(patient.image(name) for name in ("adc", "baseline", *cohort.inputs.needs) if patient.has(name))
    grid, pictures = example.table.grid, {}
    for name in winder.FACTORS["classifier"]:
        packed = np.frombuffer(bytes.fromhex(masks[f"{name}/hemisphere/balanced", patient.id]), np.uint8)
        mask = Mask(np.unpackbits(packed, count=example.seen.values.size).reshape(grid.shape).view(bool), grid)
        shown = (one.resampled_to(patient.grid) for one in (example.infarct, mask))
        pictures[name] = prediction_picture(head, brain, next(shown), next(shown), patient.record.side_is_known)
    return pictures
