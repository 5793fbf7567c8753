"""Our maps and volumes against the reference maps that came with the same scans."""

from dataclasses import asdict
from math import nan

import numpy as np
import pandas as pd

from ..base.errors import InputError
from ..base.jobs import Counted, Crashed, run_jobs
from ..base.notes import Notes
from ..base.rows import Row
from ..base.spelling import named
from ..lesion.overlap import dice
from ..lesion.rules import CONVENTIONAL, DEFAULT
from ..lesion.volumes import trial_profiles
from ..stats.agreement import bland_altman, bootstrap_interval, correlation, icc, kappa
from ..study import Patient, Study, describe_maps
from ..study.layout import IMPORTED, OWN
from .results import Results

BESIDE = "conventional_"
"""What the tables of the conventional reading start with, where it isn't the study's own."""

_REGIONS = ("core", "hypoperfused", "penumbra")
_DECIDED = ("meets", "does not meet")


def run(study: Study, jobs: int | None, progress: Counted) -> Results:
    study, notes, rows = study.without(_why_not).or_refuse(), Notes(), {name: list[Row]() for name in _SUMMARIES}
    for index, found in sorted(dict(run_jobs(_compare, study.patients, jobs=jobs, progress=progress)).items()):
        if isinstance(found, Crashed):
            raise InputError(
                f"{study.patients[index].id}: the process died twice. Free memory, or use {named.exclude}."
            )
        for name, some in found.items():
            rows.setdefault(name, []).extend(some)
    tables = {name: pd.DataFrame(some) for name, some in rows.items()}
    for name, table in list(tables.items()):
        key, summarise = _SUMMARIES[name.removeprefix(BESIDE)]
        parts = table.groupby([key, "method"], sort=False) if len(table) else ()
        tables[f"{name.removesuffix('s')}_agreement"] = pd.DataFrame(
            {key: label, "method": method, "n": len(part), **summarise(part)} for (label, method), part in parts
        )
    method, rule = study.patients[0].stored.prepared.method, study.patients[0].stored.prepared.rule
    theirs = CONVENTIONAL[1] if rule == DEFAULT[1] else rule
    if not rows["volumes"]:
        notes.add(
            f"No volumes are compared: the reference lacks Tmax, CBF or another map that the rule {theirs} needs."
        )
    ours = describe_maps(study.patients[0].map_settings(OWN))
    notes.method(f"The regions of {ours} came from the rule {rule}, and the reference's from the rule {theirs}.")
    if beside := len(rows.get(f"{BESIDE}maps", ())):
        count = tables[f"{BESIDE}maps"]["patient"].nunique()
        notes.method(f"The conventional reading (bSVD with the rule rapid) was scored too, in {count} scans.")
    software = sorted({patient.map_settings(IMPORTED)["software"] or "the imported maps" for patient in study})
    headline = f"Our {method} maps{' and the conventional reading' * bool(beside)} against {' and '.join(software)}"
    return Results(study, tables, notes, headline, {"method": method, "rule": rule, "reference_rule": theirs})


def _why_not(patient: Patient) -> str | None:
    if not patient.has_imported:
        return "No usable reference maps. Name them in the table's cbf, cbv, mtt, tmax or ttp column."
    return None if patient.has_series else "No usable perfusion scan to make our own maps from."


def _compare(patient: Patient) -> dict[str, list[Row]]:
    found = _compare_reading(patient, OWN, patient.stored.sources[OWN]["folder"])
    if (stored := patient.stored.readings.get(CONVENTIONAL[1])) and not stored["reasons"]:
        beside = _compare_reading(patient, CONVENTIONAL[0], stored["folder"])
        found |= {BESIDE + name: rows for name, rows in beside.items()}
    return found


def _compare_reading(patient: Patient, source: str, folder: str) -> dict[str, list[Row]]:
    """``source`` names our maps, and ``folder`` holds their masks."""
    ours, theirs = patient.maps(source), patient.maps(IMPORTED).images
    reference, parenchyma = patient.stored.sources[IMPORTED], patient.anatomy().parenchyma
    who = {"patient": patient.id, "person": patient.person, "method": ours.settings["method"]}
    found: dict[str, list[Row]] = {name: [] for name in _SUMMARIES}
    for name, image in theirs.items():
        both = parenchyma & ours[name].measured() & image.measured()
        a, b = (one.values_in(both).astype(float) for one in (ours[name], image))
        medians = {"our_median": a, "reference_median": b[:0] if name in reference["off_scale"] else b}
        found["maps"].append(
            who
            | {"map": name, "compared_ml": both.volume_ml}
            | {"pearson": correlation(a, b), "spearman": correlation(a, b, ranks=True)}
            | {label: float(np.median(values)) if values.size else nan for label, values in medians.items()}
        )
    if not patient.has(f"{reference['folder']}hypoperfused"):
        return found

    # The reference can mark nothing where it has no Tmax, which would count as our excess.
    shared, ml = ours["cbf"].measured() & theirs["cbf"].measured() & theirs["tmax"].measured(), {}
    # A core from diffusion is the same on both sides, and would pass for perfect agreement.
    for region in ("hypoperfused",) if patient.has_adc else _REGIONS:
        first, second = (patient.mask(place + region) & shared for place in (folder, reference["folder"]))
        ml[region] = first.volume_ml, second.volume_ml
        overlap = dice(first, second) if first.count or second.count else nan
        found["volumes"].append(
            who | {"region": region, "our_ml": ml[region][0], "reference_ml": ml[region][1], "dice": overlap}
        )
    if "core" in ml:
        age, nihss = patient.clinical["age"], patient.clinical["nihss"]
        our, their = (trial_profiles(*pair, age, nihss) for pair in zip(ml["core"], ml["hypoperfused"], strict=True))
        known = [trial for trial in our if not our[trial].startswith("needs")]
        found["profiles"] = [who | {"trial": trial, "ours": our[trial], "reference": their[trial]} for trial in known]
    return found


def _quartiles(table: pd.DataFrame, name: str) -> Row:
    """The median, and the quartiles unless under three scans make them say nothing."""
    q1, q3 = table[name].quantile([0.25, 0.75]) if len(table) > 2 else (nan, nan)
    return {name: table[name].median(), f"{name}_q1": q1, f"{name}_q3": q3}


def _map_agreement(table: pd.DataFrame) -> Row:
    medians = {name: table[name].median() for name in ("our_median", "reference_median")}
    return _quartiles(table, "pearson") | _quartiles(table, "spearman") | medians


def _volume_agreement(table: pd.DataFrame) -> Row:
    pairs = table[["our_ml", "reference_ml"]].to_numpy()
    low, high = bootstrap_interval(lambda drawn: icc(pairs[drawn]), list(table["person"]))
    return {
        "icc": icc(pairs),
        "icc_low": low,
        "icc_high": high,
        "pearson": correlation(*pairs.T),
        **{f"{name}_ml": value for name, value in asdict(bland_altman(*pairs.T)).items()},
        **_quartiles(table, "dice"),
        "both_empty": int((~pairs.any(axis=1)).sum()),
    }


def _profile_agreement(table: pd.DataFrame) -> Row:
    ours, theirs = table["ours"], table["reference"]
    same, opposite = (ours == theirs).sum(), ((ours != theirs) & ours.isin(_DECIDED) & theirs.isin(_DECIDED)).sum()
    counts = {"same": same, "one_borderline": len(table) - same - opposite, "opposite": opposite}
    return counts | {"kappa": kappa(list(ours), list(theirs))}


_SUMMARIES = {
    "maps": ("map", _map_agreement),
    "volumes": ("region", _volume_agreement),
    "profiles": ("trial", _profile_agreement),
}
