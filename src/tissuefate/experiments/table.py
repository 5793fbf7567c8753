"""A study as one table, with its dictionary, volumes by region, Table 1 and patient flow."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.rows import Row
from ..base.spelling import named
from ..lesion.conditions import Condition, as_code, in_words, parse_condition
from ..study import Patient, Study
from ..study.decisions import Decisions
from ..study.thresholding import StoredMaps
from .by_region import WHITE_FROM, OwnAtlas, region_means, region_rows
from .flow import left_out_rows, patient_flow
from .results import Results, each_patient
from .scan_rows import columns_of, find_column, measure_name, scan_row
from .table_one import DEFAULT_ROWS, SKEWED, table_one


def run(
    study: Study, measure: Sequence[str], atlas: Path | None, rows: Sequence[str], by: str, progress: Counted
) -> Results:
    study, notes = study.or_refuse(), Notes()
    measures = [parse_condition(text, named.measure) for text in measure]
    columns, own = columns_of(study, measures)
    rows, by = [find_column(name, columns, named.rows) for name in rows], find_column(by, columns, named.by)
    _check_maps(study, measures, notes)
    found = each_patient(
        partial(_measure, Decisions.read(study.folder), measures, OwnAtlas.read(atlas, notes) if atlas else None),
        study,
        progress,
    )
    table = pd.DataFrame([row for row, _ in found.values()], columns=list(columns))
    for heading, name in own.items():
        # pandas would otherwise turn whole numbers with a gap into decimals.
        table[name] = pd.array([patient.entry.extra.get(heading) for patient in study])
        if name != heading:
            notes.add(f"Your column {heading} is {name} here, since the table has one of that name.")
    rows = list(dict.fromkeys(rows)) or [name for name in DEFAULT_ROWS if table[name].notna().any()]
    if empty := [name for name in rows if table[name].isna().all()]:
        notes.add(f"Table 1 has no row for {', '.join(empty)}: nobody has a value.")
    if own:
        notes.add("table.csv holds every column of your cohort table, so check it for identifiers before sharing it.")
    if atlas and not all(patient.stored.side_is_known for patient in study):
        notes.add("Some headers don't establish left and right, so an atlas's sides may be swapped there.", "review")
    notes.method(
        "Table 1 counts each person once. Values are medians with quartiles, compared by Kruskal-Wallis, for volumes, "
        f"the NIHSS and whatever has a skewness beyond {SKEWED:g}. Others are means with standard deviations, compared "
        "by one-way ANOVA. Categories are compared by Pearson's chi-squared test. No p is corrected. Regions came from "
        f"an affine fit of the MNI template, and white matter had a probability of {WHITE_FROM:g} or more."
    )
    tables = {
        "table": table,
        "dictionary": pd.DataFrame({"column": n, "meaning": c.meaning, "unit": c.unit} for n, c in columns.items()),
        "by_region": (by_region := pd.DataFrame([row for _, regional in found.values() for row in regional])),
        "region_means": region_means(by_region),
        "table_1": table_one(table, columns, [name for name in rows if name not in empty], by),
        "flow": patient_flow(study),
        "left_out": left_out_rows(study),
    }
    settings = {"measure": list(map(as_code, measures)), "own_atlas": bool(atlas), "rows": rows, "by": by}
    return Results(study, tables, notes, f"{len(study)} scans of {table['person'].nunique()} people", settings)


def _check_maps(study: Study, measures: Sequence[Condition], notes: Notes) -> None:
    maps = [StoredMaps(patient) for patient in study]
    for condition in measures:
        lacking = [labels for one in maps if (labels := one.lacks(condition))]
        if len(lacking) == len(study):
            shared = ", ".join(dict.fromkeys(name for one in maps for name in one))
            raise InputError(
                f"{named.measure}: {as_code(condition)} needs {' and '.join(lacking[0])}, which no patient has. "
                f"The study's maps are: {shared or 'none'}."
            )
        if lacking:
            notes.add(f"{in_words(condition)} is empty for the {len(lacking)} scans that lack a map that it needs.")


def _measure(
    decisions: Decisions, measures: Sequence[Condition], atlas: OwnAtlas | None, patient: Patient
) -> tuple[Row, list[Row]]:
    masks, maps, infarct = patient.masks(), StoredMaps(patient), patient.infarct() if patient.has_infarct else None
    given = {"core": masks.core, "penumbra": masks.penumbra, "hypoperfused": masks.hypoperfused}
    lesions = {name: mask for name, mask in (given | {"infarct": infarct and infarct.mask}).items() if mask}
    measured = {measure_name(one): maps.measured(one) for one in measures if not maps.lacks(one)}
    row = scan_row(patient, lesions, infarct.seen if infarct else None, decisions)
    row |= {f"{name}_ml": round(mask.volume_ml, 2) for name, mask in measured.items()}
    return row, list(region_rows(patient, lesions | measured, atlas)) if lesions or measured else []
