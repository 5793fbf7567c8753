"""Probability maps against thresholds: the whole experiment of Peerlings et al. (2022)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.output import check_output, output_folder
from ..base.rows import Row
from ..outcome.cohort import Cohort, with_outcome
from ..outcome.peerlings import LOGISTIC, PROBABILITY, THRESHOLD, paper_recipe, run_group, volume_summaries
from ..report.outcome import probability_sections
from ..study import Study, StudyPatient
from ..study.layout import IMPORTED
from ..study.selection import Names
from .experiment import Experiment

_KIND = "compare probability-maps"
METHODS = ("bsvd", "nlr", "arrival-sensitive")


def compare_probability_maps(
    study: str | Path,
    output: str | Path | None = None,
    *,
    maps: Sequence[str] = (),
    seed: int = 0,
    trim: str = "auto",
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Counted = lambda done, total: None,
) -> Experiment:
    """Fit thresholds and logistic models on two thirds of each group, and score both on the rest.

    ``maps`` defaults to the three methods and the imported maps, as far as every patient has them.
    """
    if output is not None:
        check_output(Path(output), _KIND)
    opened, notes = with_outcome(Study.open(study, group=group, only=only, exclude=exclude)), Notes()
    sources, tables = list(dict.fromkeys(maps)) or _sources(opened, notes), defaultdict[str, list[Row]](list)
    refusals = []
    for done, recipe in enumerate([paper_recipe(source, seed=seed, trim=trim) for source in sources]):
        progress(done, len(sources))
        own = Notes()
        try:
            cohort = Cohort.of(opened, recipe, own)
            for found in cohort.for_each_group(partial(run_group, cohort), own).values():
                for name, rows in found.items():
                    tables[name] += rows
        except InputError as error:
            refusals.append(str(error))
            own = Notes()
            own.add(str(error), "failed")
        for note in own.remarks:
            notes.add(f"With {recipe.maps} maps: {note.text}" if note.quality == "failed" else note.text, note.quality)
    progress(len(sources), len(sources))
    if not tables:
        raise InputError("\n  ".join(dict.fromkeys(refusals)))
    tables |= volume_summaries(tables["scores"])
    tables["finding"] = [_finding(tables, source) for source in dict.fromkeys(row["maps"] for row in tables["scores"])]
    notes.method(
        f"Each group was split 2:1 by patient (seed {seed}). Training took the affected parenchyma of slices with "
        "infarct. The parameter with the largest area under its ROC curve was cut by Youden's index, and its mask "
        "opened and closed with a 5 mm sphere. The logistic model was fitted by maximum likelihood; its volume was "
        "the difference between the hemispheres' summed probabilities. Both were scored on the affected hemisphere, "
        "without admission CSF. The arrival-sensitive method is an open stand-in for Philips' closed one."
    )
    result = Experiment.of(opened, dict(tables), notes)
    if output is not None:
        with output_folder(Path(output), _KIND) as folder:
            sections, settings = probability_sections(tables), {"maps": sources, "seed": seed, "trim": trim}
            result.write_into(folder, "Comparison", "Probability maps against thresholds", sections, settings)
    return result


def _sources(study: Study, notes: Notes) -> list[str]:
    """Every kind is scored on the same patients, or the comparison would be between patients."""
    complete = sum(map(_has_all_imported, study))
    counts = {"a perfusion scan": sum(p.has_series for p in study), "all four imported maps": complete}
    if any(patient.has_imported for patient in study) and not complete:
        notes.add("The imported maps aren't compared: the models need CBF, CBV, MTT, and Tmax or TTP.")
    for what, count in counts.items():
        if 0 < count < len(study):
            notes.add(
                f"Only {count} patients have {what}, so that kind isn't compared. Pick them with --only.", "review"
            )
    scans, imported = (count == len(study) for count in counts.values())
    if not (scans or imported) and all(patient.has_imported for patient in study):
        return [IMPORTED]  # whose refusal names what is missing
    if not (scans or imported):
        raise InputError(
            f"{study.folder}: the patients share no kind of perfusion maps. Pick some who do, with --only."
        )
    return [*METHODS * scans, *[IMPORTED] * imported]


def _has_all_imported(patient: StudyPatient) -> bool:
    names = set(patient.record.sources[IMPORTED]["maps"] if patient.has_imported else ())
    return names >= {"cbf", "cbv", "mtt"} and bool(names & {"tmax", "ttp"})


def _finding(tables: dict[str, list[Row]], maps: str) -> Row:
    areas = [row for row in tables["average_precision"] if row["maps"] == maps]
    ours = {row["group"]: row["area"] for row in areas if row["score"] == PROBABILITY}
    beaten = {row["group"] for row in areas if row["score"] != PROBABILITY and row["area"] >= ours[row["group"]]}
    # The pooled rows come last.
    pooled = {row["recipe"]: row["median_error_ml"] for row in tables["volume_errors"] if row["maps"] == maps}
    return {
        "maps": maps,
        "precision_recall_holds": not beaten,
        "groups_won": f"{len(ours) - len(beaten)} of {len(ours)}",
        "threshold_error_ml": pooled[THRESHOLD],
        "probability_error_ml": pooled[LOGISTIC],
        "halved": abs(pooled[LOGISTIC]) <= abs(pooled[THRESHOLD]) / 2,
    }
