"""One row for each scan, and what each of its columns means."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..base.errors import InputError
from ..base.rows import Row
from ..image import Mask
from ..io.tables import plain_name
from ..lesion.conditions import Condition, as_code, in_words
from ..lesion.rules import CONVENTIONAL
from ..study import Patient, Study
from ..study.decisions import REPAIRS, Decisions
from ..study.layout import DRAWN, OWN


class Column(NamedTuple):
    """``label`` stands in Table 1, and ``meaning`` in the dictionary."""

    label: str
    unit: str
    meaning: str


_REGIONS, _GIVEN = ("core", "hypoperfused"), ("aif", "vof", "brain_mask", "ignore")
_WHO = {
    "patient": Column("Patient", "", "The scan's ID in the cohort table."),
    "person": Column("Person", "", "Shared by the scans of one person, which aren't independent."),
    "group": Column("Group", "", "As given, or as derived from treatment and recanalisation."),
    "age": Column("Age", "years", "From the cohort table."),
    "sex": Column("Sex", "", "F or M, from the cohort table."),
    "nihss": Column("NIHSS at admission", "", "From the cohort table."),
    "onset_minutes": Column("Onset to imaging", "min", "From the cohort table."),
}
_SCAN = {
    "modality": Column("Modality", "", "ct or mr."),
    "method": Column("Method", "", "What made the maps: a deconvolution method, or imported."),
    "rule": Column("Rule", "", "The thresholds and cleaning behind the computed core and hypoperfused tissue."),
    "side": Column("Side", "", "The affected hemisphere; empty if the images show none or don't establish left."),
    "core_from": Column("Source of the core", "", "perfusion, diffusion, or drawn if the cohort table gave a mask."),
}
_VOLUMES = {
    "core_ml": Column("Core", "mL", "The drawn core, or else the computed one."),
    "hypoperfused_ml": Column("Hypoperfused tissue", "mL", "Core and penumbra, each drawn or else computed."),
    "penumbra_ml": Column("Penumbra", "mL", "Hypoperfused tissue outside the core."),
    "mismatch_ratio": Column("Mismatch ratio", "", "hypoperfused_ml over core_ml; empty if there is no core."),
}
_READ = {
    "hir": Column("HIR", "", "Hypoperfusion intensity ratio: the volume of Tmax > 10 s over that of Tmax > 6 s."),
    "cbv_index": Column("CBV index", "", "The mean relative CBV in the parenchyma of Tmax > 6 s."),
    **{
        f"tmax_over_{s}_ml": Column(f"Tmax > {s} s", "mL", f"The volume of Tmax > {s} s, cleaned as a lesion is.")
        for s in (4, 6, 8, 10)
    },
    **{
        f"rcbf_under_{percent}_ml": Column(f"rCBF < {percent} %", "mL", f"rCBF < {percent} % within Tmax > 6 s.")
        for percent in (30, 34, 38)
    },
}
_TRIALS = {"defuse_3": "DEFUSE 3", "extend_ia": "EXTEND-IA", "dawn": "DAWN"}
_OUTCOME = {
    "infarct_ml": Column("Final infarct", "mL", "The follow-up's infarct within the admission scan."),
    "whole_infarct_ml": Column("Whole final infarct", "mL", "The infarct mask as it was given, before alignment."),
    "infarct_growth_ml": Column(
        "Infarct growth", "mL", "infarct_ml minus the core that the follow-up covers. It can be negative."
    ),
    "infarct_outside_core_ml": Column("Infarct outside the core", "mL", "Growth voxel by voxel, never negative."),
    "penumbra_salvaged_ml": Column(
        "Penumbra salvaged", "mL", "Penumbra that the follow-up covers and that isn't infarct, voxel by voxel."
    ),
}
_QUALITY = {
    "quality": Column("Quality", "", "ok or review. Scans that failed have no row."),
    "quality_reasons": Column("Reasons for review", "", "Why the quality isn't ok."),
    "alignment_score": Column("Alignment score", "", "Of the follow-up's registration, if it was registered."),
    "review": Column("Review", "", "accepted by a person, unchecked, or lapsed if the result changed since."),
    "repaired": Column("Repaired at review", "", f"What was repaired by hand, among: {', '.join(REPAIRS)}."),
    "given": Column("Given by hand", "", f"Which of {', '.join(_GIVEN)} came from the cohort table or a repair."),
    "drawn": Column("Drawn masks", "", "The masks that the cohort table gave."),
}


def columns_of(study: Study, measures: Sequence[Condition]) -> tuple[dict[str, Column], dict[str, str]]:
    """Every column in order, and the name in the table of each of the user's own."""
    ours = _SCAN | _VOLUMES | _range_columns("", "; empty if it was drawn")
    if any(map(_drawn, study)):
        computed = "The computed volume, whether or not a mask was drawn."
        ours |= {f"computed_{name}_ml": Column(f"Computed {name}", "mL", computed) for name in _REGIONS}
        ours |= _range_columns("computed_", "")
    ours |= _READ | {measure_name(condition) + "_ml": _measure_column(condition) for condition in measures}
    for name, trial in _TRIALS.items():
        ours[name] = Column(f"{trial} profile", "", f"Whether the computed volumes meet {trial}'s imaging profile.")
    for name, (label, unit, _) in (_VOLUMES | _READ).items():
        meaning = f"As {name}, but always computed, by bSVD and RAPID's thresholds. Empty without that reading."
        ours[f"conventional_{name}"] = Column(f"{label}, conventional", unit, meaning)
    ours |= _OUTCOME | _QUALITY
    headings = list(dict.fromkeys(heading for patient in study for heading in patient.entry.extra))
    own = {}
    for heading in headings:
        own[heading] = heading
        while own[heading] in {*_WHO, *ours, *set(headings) - {heading}}:
            own[heading] += "_own"
    given = {name: Column(heading, "", f"The column {heading} of the cohort table.") for heading, name in own.items()}
    return _WHO | given | ours, own


def find_column(name: str, columns: Mapping[str, Column], option: str) -> str:
    alike = [column for column in columns if plain_name(column) == plain_name(name)]
    if name not in columns and len(alike) != 1:
        raise InputError(f"{option}: there is no column {name!r}. Choose from: {', '.join(columns)}.")
    return name if name in columns else alike[0]


def measure_name(condition: Condition) -> str:
    """A name that R and pandas leave as it is."""
    words = {"<=": " up to ", ">=": " from ", "<": " under ", ">": " over ", "%": ""}
    return "measured_" + re.sub(r"\W+", "_", re.sub("|".join(words), lambda sign: words[sign[0]], as_code(condition)))


def scan_row(patient: Patient, lesions: Mapping[str, Mask], seen: Mask | None, decisions: Decisions) -> Row:
    """All but the user's own columns and measures. What the patient lacks is absent or None."""
    record, volumes, drawn = patient.stored, patient.volumes, _drawn(patient)
    summary = json.loads((patient.folder / "summary.json").read_bytes())
    core_ml, whole_ml, followup = volumes["core_ml"], volumes["hypoperfused_ml"], record.followup or {}
    row = {"patient": patient.id, "person": patient.person, "group": patient.group, **patient.clinical}
    row |= {"modality": patient.modality, "side": patient.side if record.side_is_known else None}
    if record.chosen:
        own = record.sources[record.chosen].get("own_conditions")
        row["method"] = patient.map_settings().get("method", record.chosen)
        row["rule"] = patient.reading[1] + f" with {own}" * bool(own)
    if core_ml is not None:
        row["core_from"] = "drawn" if "core" in drawn else "diffusion" if patient.has_adc else "perfusion"
    row |= _reading(summary) | volumes
    row["mismatch_ratio"] = round(whole_ml / core_ml, 3) if core_ml and whole_ml is not None else None
    for name in _REGIONS:
        row[f"computed_{name}_ml"] = summary.get(f"{name}_ml")
        # Before there were two ranges, core_range_ml was no 90 % range.
        ends = summary.get(f"{name}_range_ml") if "hypoperfused_range_ml" in summary else None
        for end, value in zip(("low", "high"), ends or (), strict=False):
            is_drawn = "core" in drawn or (name == "hypoperfused" and "penumbra" in drawn)
            row |= {f"computed_{name}_{end}_ml": value, f"{name}_{end}_ml": None if is_drawn else value}
    row |= {name: (summary.get("trial_profiles") or {}).get(trial) for name, trial in _TRIALS.items()}
    is_conventional = record.chosen == OWN and patient.reading == CONVENTIONAL and not patient.has_adc
    beside = summary.get("conventional", summary if is_conventional else None) or {}
    row |= {f"conventional_{name}": value for name, value in _reading(beside).items()}
    row |= _outcome(lesions, seen) if seen else {}
    repaired = [name for name in decisions.repairs(patient.id) if name not in patient.entry.stale_repairs]
    return row | {
        "whole_infarct_ml": followup.get("whole_ml"),
        "quality": patient.quality,
        "quality_reasons": " ".join(record.reasons) or None,
        "alignment_score": followup.get("score"),
        "review": record.review,
        "repaired": " ".join(repaired) or None,
        "given": " ".join(name for name in _GIVEN if summary["settings"].get(name)) or None,
        "drawn": " ".join(drawn) or None,
    }


def _reading(summary: Mapping[str, Any]) -> Row:
    row = {name: summary.get(name) for name in (*_VOLUMES, "cbv_index")}
    row |= {f"tmax_over_{s}_ml": ml for s, ml in (summary.get("tmax_over_s_ml") or {}).items()}
    row |= {f"rcbf_under_{percent}_ml": ml for percent, ml in (summary.get("rcbf_under_percent_ml") or {}).items()}
    return row | {"hir": summary.get("hypoperfusion_intensity_ratio")}


def _outcome(lesions: Mapping[str, Mask], seen: Mask) -> Row:
    infarct, row = lesions["infarct"], {}
    if core := lesions.get("core"):
        row["infarct_growth_ml"] = round(infarct.volume_ml, 2) - round((core & seen).volume_ml, 2)
        row["infarct_outside_core_ml"] = (infarct - core).volume_ml
    if penumbra := lesions.get("penumbra"):
        row["penumbra_salvaged_ml"] = ((penumbra & seen) - infarct).volume_ml
    return {name: round(volume_ml, 2) for name, volume_ml in row.items()}


def _drawn(patient: Patient) -> list[str]:
    return [name for name in DRAWN if patient.has(f"drawn/{name}")]


def _range_columns(prefix: str, remark: str) -> dict[str, Column]:
    return {
        f"{prefix}{name}_{end}_ml": Column(
            f"{(prefix + name).replace('_', ' ').capitalize()}, {end} end",
            "mL",
            f"The {end} end of the 90 % range of {prefix}{name}_ml, where the reading has one{remark}.",
        )
        for name in _REGIONS
        for end in ("low", "high")
    }


def _measure_column(condition: Condition) -> Column:
    meaning = (
        f"The volume of {in_words(condition)}, cleaned as core and hypoperfused tissue are. Low flow or volume counts "
        "only within the condition's own long times, or else within Tmax > 6 s."
    )
    return Column(in_words(condition), "mL", meaning)
