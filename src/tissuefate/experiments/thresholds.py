"""The threshold on each map that best marks the final infarct, and how it does on people whom it never saw."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import nan

import numpy as np
import pandas as pd

from ..base.arrays import Array
from ..base.checks import check_choice
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.rows import Row
from ..base.spelling import named
from ..lesion.conditions import LABELS, TIMES, UNITS, Condition, as_code, in_words, ischaemic, parse_condition, passing
from ..lesion.overlap import dice
from ..lesion.rules import CONVENTIONAL, RULES
from ..outcome.cohort import with_outcome
from ..outcome.model import FEW_PEOPLE, OCCLUDED, RECANALISED
from ..stats.agreement import LEAST_FOR_INTERVAL, icc
from ..stats.thresholds import CRITERIA, Search, tally
from ..study import Patient, Study
from ..study.study import POOLED
from ..study.thresholding import StoredMaps
from .by_region import WHITE_FROM
from .results import Results, each_patient
from .summaries import paired, volume_limits, with_interval

# The lowest and highest candidate and their step, in the map's unit, and the threshold that papers commonly use.
# TTP counts from the start of each scan, so no one threshold can serve a cohort.
_SEARCHED = {
    "tmax": (0.0, 30.0, 0.1, 6.0),
    "rcbf": (0.01, 1.2, 0.005, 0.3),
    "rcbv": (0.01, 1.5, 0.005, nan),
    "rmtt": (0.8, 6.0, 0.01, 1.45),
    "cbf": (0.2, 70.0, 0.2, nan),
    "cbv": (0.02, 6.0, 0.02, 2.0),
    "mtt": (1.0, 30.0, 0.1, nan),
    "adc": (200.0, 1200.0, 5.0, 620.0),
}
TISSUES = ("all", "grey", "white")
_ROC_RATES = np.linspace(0, 1, 201) ** 2


_Trials = dict[str, dict[str, Condition]]
"""By patient and region, the condition that was found without that person."""


def run(study: Study, within: str | None, criterion: str, seed: int, progress: Counted) -> Results:
    check_choice("criterion", criterion, CRITERIA)
    limits, notes = [] if within is None else parse_condition(within, named.within), Notes()
    study = with_outcome(study.without(partial(_unsuitable, limits)))
    counted = each_patient(partial(_count, limits), study, lambda done, total: progress(done, 2 * total))
    optimal, roc, options, trials = list[Row](), list[pd.DataFrame](), list[Row](), _Trials()
    for group, patients in study.by_group().items():
        people = [patient.person for patient in patients]
        searches = dict(_searches([counted[patient.id] for patient in patients], people, criterion, seed))
        rows = [
            {"group": group} | _optimal(name, tissue, search, limits) for (name, tissue), search in searches.items()
        ]
        _remark(group, patients, rows, notes)
        optimal += rows
        roc += [_roc(group, *key, search) for key, search in searches.items()]
        usable = [row for row in rows if row["tissue"] == "all" and row["condition"] and "adc" not in row["condition"]]
        if usable:
            best = max(usable, key=lambda row: np.nan_to_num(row["dice"]))
            search, suited = searches[best["map"], "all"], _regions_for(group)
            options += [{"group": group, "region": region, "condition": best["condition"]} for region in suited]
            for patient, at in zip(patients, search.held_out(), strict=True):
                condition = _joined(best["map"], search.candidates[at], limits)
                trials[patient.id] = dict.fromkeys(suited if at >= 0 else (), condition)
    table = pd.DataFrame(optimal)
    if not len(table) or table["threshold"].isna().all():
        raise InputError(
            f"{study.folder}: no threshold can be found. A group needs a map that all of its patients have, and both "
            "infarcted and surviving tissue" + f" under {named.within}" * bool(limits) + "."
        )
    applied = each_patient(partial(_apply, trials), study, lambda done, total: progress(total + done, 2 * total))
    tables = {"optimal": table, "roc": pd.concat(roc, ignore_index=True)}
    tables |= _summarise(pd.DataFrame(options), pd.DataFrame([row for rows in applied.values() for row in rows]), notes)
    notes.method(
        "Each map was thresholded in the parenchyma of the affected hemisphere that the follow-up covered"
        f"{f', where {in_words(limits)}' if limits else ''}, with no cleaning. White matter had an atlas probability "
        f"of {WHITE_FROM:g} or more. The best threshold had {CRITERIA[criterion][0]}. Its 95 % interval and that of "
        f"the pooled AUC were expanded percentiles of 1,000 resamples of people (seed {seed}). Each person was scored "
        "with the threshold found without them. The map with the best such Dice was then applied with the usual "
        "cleaning, and scored against the whole infarct."
    )
    headline = f"The best thresholds for the final infarct, in {len(study)} scans"
    return Results(study, tables, notes, headline, {"within": within, "criterion": criterion, "seed": seed})


def candidates_of(name: str, limits: Condition = ()) -> Array:
    """From strict to lenient. Those that ``limits`` make alike are left out, but for one."""
    low, high, step, _ = _SEARCHED[name]
    values = np.round(np.arange(low, high + step / 2, step), 6)
    for limit in (limit for limit in limits if limit.map == name):
        kept = values[values >= limit.value] if limit.sign == ">" else values[values <= limit.value]
        values = kept if len(kept) > 1 else values
    return values[::-1] if name in TIMES else values


def _unsuitable(limits: Condition, patient: Patient) -> str | None:
    maps = StoredMaps(patient)
    if missing := [LABELS[limit.map] for limit in limits if limit.map not in maps]:
        return f"No {missing[0]} map, which {named.within} needs."
    return None if set(maps) & set(_SEARCHED) else "No usable map."


def _count(limits: Condition, patient: Patient) -> dict[str, tuple[Array, Array]]:
    """Each map's candidates, and its tallies in mL for grey and for white matter."""
    maps = StoredMaps(patient)
    anatomy, white = maps.anatomy, patient.image("white_matter").resampled_to(maps.grid, nearest=True)
    scored = (anatomy.parenchyma & maps.mask("followup/seen")) - maps.ignored
    scored &= anatomy.hemisphere(patient.side) if patient.side else scored
    at = np.flatnonzero((scored & passing(limits, maps) if limits else scored).values)
    is_infarct, is_white = maps.mask("followup/infarct").values.take(at), white.values.take(at) >= WHITE_FROM
    counted = {}
    for name in filter(maps.__contains__, _SEARCHED):
        values, candidates = maps[name].values.take(at), candidates_of(name, limits)
        parts = (np.isfinite(values) & (is_white == wanted) for wanted in (False, True))
        tallies = np.array([tally(values[part], is_infarct[part], candidates) for part in parts])
        counted[name] = candidates, tallies * maps.grid.voxel_ml
    return counted


def _searches(
    counted: Sequence[dict[str, tuple[Array, Array]]], people: list[str], criterion: str, seed: int
) -> Iterator[tuple[tuple[str, str], Search]]:
    """Maps are compared on the same patients, so one that anybody lacks is passed over."""
    for name in (name for name in counted[0] if all(name in one for one in counted)):
        grey, white = np.stack([one[name][1] for one in counted], axis=1)
        for tissue, volumes_ml in zip(TISSUES, (grey + white, grey, white), strict=True):
            yield (name, tissue), Search(counted[0][name][0], volumes_ml, people, criterion, seed)


def _optimal(name: str, tissue: str, search: Search, limits: Condition) -> Row:
    found, usual, candidates = search.estimate(), _SEARCHED[name][3], search.candidates
    value, factor = found["threshold"], 100 if UNITS[name] == "%" else 1
    row = {"map": name, "tissue": tissue, "n": len(search.people), "sign": ischaemic(name, 0).sign}
    row |= found | {end: round(found[end] * factor, 6) for end in ("threshold", "low", "high")}
    row |= {"unit": UNITS[name], "at_limit": value in (candidates[0], candidates[-1])}
    row["condition"] = "" if np.isnan(value) else as_code(_joined(name, value, limits))
    place = next(iter(np.flatnonzero(candidates == usual)), -1)
    conventional = _means(search.scores(np.full(len(search.people), place)))
    row |= _means(search.scores(search.held_out())) | {"conventional_threshold": round(usual * factor, 6)}
    return row | {f"conventional_{column}": mean for column, mean in conventional.items()}


def _means(scores: dict[str, Array]) -> Row:
    error_ml = pd.Series(scores["predicted_ml"] - scores["true_ml"])
    return {
        "dice": pd.Series(scores["dice"]).mean(),
        "volume_error_ml": error_ml.mean(),
        "absolute_error_ml": error_ml.abs().mean(),
        "icc": icc(np.column_stack([scores["predicted_ml"], scores["true_ml"]])[error_ml.notna()]),
    }


def _joined(name: str, value: float, limits: Condition) -> Condition:
    """The threshold and those of ``limits`` that it doesn't make needless."""
    found = ischaemic(name, float(value))
    return [found, *(limit for limit in limits if (limit.map, limit.sign) != (name, found.sign))]


def _roc(group: str, name: str, tissue: str, search: Search) -> pd.DataFrame:
    rate, sensitivity = (part[0] for part in search.roc(search.everyone))
    curve = {"false_positive_rate": _ROC_RATES, "sensitivity": np.interp(_ROC_RATES, rate, sensitivity)}
    return pd.DataFrame({"group": group, "map": name, "tissue": tissue} | curve)


def _regions_for(group: str) -> list[str]:
    """The infarct is the core after early reperfusion, and the hypoperfused tissue after none."""
    return ["core"] * (group not in OCCLUDED) + ["hypoperfused"] * (group not in RECANALISED)


def _remark(group: str, patients: Sequence[Patient], rows: Sequence[Row], notes: Notes) -> None:
    if (people := len({patient.person for patient in patients})) < FEW_PEOPLE:
        lacking = f" An interval needs {LEAST_FOR_INTERVAL}." * (people < LEAST_FOR_INTERVAL)
        notes.add(f"Group {group} has under {FEW_PEOPLE} people, so its thresholds are rough.{lacking}", "review")
    some = {name for patient in patients for name in StoredMaps(patient) if name in _SEARCHED}
    if skipped := sorted(LABELS[name] for name in some - {row["map"] for row in rows}):
        notes.add(
            f"Only some of group {group} have {', '.join(skipped)}. To search there too, pick them with {named.only}."
        )
    if not any(row["condition"] for row in rows):
        notes.add(f"Group {group} has no threshold: it lacks a shared map, an infarct or surviving tissue.", "failed")
    if ends := [LABELS[row["map"]] for row in rows if row["at_limit"] and row["tissue"] == "all"]:
        notes.add(f"In group {group}, the search ended at its limit for {', '.join(ends)}: no value within is better.")


def _apply(trials: _Trials, patient: Patient) -> list[Row]:
    if not trials.get(patient.id) or not patient.has("hypoperfused"):
        return []
    maps, infarct, rows = StoredMaps(patient), patient.infarct(), []
    for region, best in trials[patient.id].items():
        for kind, condition in (("best", best), ("conventional", getattr(RULES[CONVENTIONAL[1]], region))):
            found = (
                maps.core(condition, maps.mask("hypoperfused")) if region == "core" else maps.hypoperfused(condition)
            )
            mask, true = maps.saved(found) & infarct.seen, infarct.mask
            error_ml = mask.volume_ml - true.volume_ml
            rows.append(
                {"patient": patient.id, "person": patient.person, "group": patient.group or POOLED}
                | {"region": region, "threshold": kind, "condition": as_code(condition)}
                | {"dice": dice(mask, true) if true.count else nan}
                | {"predicted_ml": mask.volume_ml, "true_ml": true.volume_ml}
                | {"volume_error_ml": error_ml, "absolute_error_ml": abs(error_ml)}
            )
    return rows


def _summarise(options: pd.DataFrame, scores: pd.DataFrame, notes: Notes) -> dict[str, pd.DataFrame]:
    if not len(scores):
        return {"options": options}
    rows = []
    for (group, region), both in scores.groupby(["group", "region"], sort=False):
        best, usual = (both[both["threshold"] == kind] for kind in ("best", "conventional"))
        for some in (best, usual):
            row = {"group": group, "region": region, "threshold": some["threshold"].iloc[0], "n": len(some)}
            for column in ("dice", "volume_error_ml", "absolute_error_ml"):
                row |= with_interval(column, np.mean, some, column)
            tests = {f"{name.split('_')[0]}_p": paired(best, usual, name).p for name in ("dice", "absolute_error_ml")}
            rows.append(row | {"icc": icc(some[["predicted_ml", "true_ml"]])} | (tests if some is best else {}))
        if best["absolute_error_ml"].mean() > usual["absolute_error_ml"].mean():
            notes.add(
                f"In group {group}, the best {region} threshold gives worse held-out volumes than the conventional "
                f"one. If volumes are what you report, keep that one, or search with {named.criterion} volume and "
                f"{named.within}."
            )
    limits = volume_limits(scores, ["group", "region", "threshold"])
    return {"options": options, "applied": pd.DataFrame(rows), "scores": scores, "limits": limits}
