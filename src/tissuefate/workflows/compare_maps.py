"""Our maps and volumes against the reference maps that came with the same scans."""

from dataclasses import asdict, dataclass
from math import nan
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.jobs import Counted, Crashed, run_jobs
from ..base.output import check_output, output_folder
from ..base.rows import Row, rows_by
from ..io.tables import write_table
from ..lesion.overlap import dice
from ..lesion.volumes import trial_profiles
from ..report.agreement import agreement_report
from ..stats.agreement import bland_altman, bootstrap_interval, correlation, icc, kappa
from ..study import Study, StudyPatient
from ..study.layout import IMPORTED, MAP_NAMES, OWN
from ..study.selection import Names

Rows = list[Row]

_KIND = "compare maps"
_REGIONS = ("core", "hypoperfused", "penumbra")
_DECIDED = ("meets", "does not meet")


@dataclass(frozen=True)
class MapComparison:
    """``tables`` holds the rows of each CSV file, by its name.

    ``maps``, ``volumes`` and ``profiles`` have rows for each patient, and ``map_agreement``, ``volume_agreement`` and
    ``profile_agreement`` sum them up. Differences are ours minus the reference's.
    """

    study: Study
    tables: dict[str, Rows]


def compare_maps(
    study: str | Path,
    output: str | Path | None = None,
    *,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    jobs: int | None = None,
    progress: Counted = lambda done, total: None,
) -> MapComparison:
    """Compare, for each patient with both a scan and imported maps, over the tissue that both measured.

    The reference's regions are the study's rule applied to its maps, not the volumes that its software would print.
    """
    if output is not None:
        check_output(Path(output), _KIND)
    chosen = Study.open(study, group=group, only=only, exclude=exclude).without(_why_not).or_refuse()
    tables: dict[str, Rows] = {"maps": [], "volumes": [], "profiles": []}
    finished = dict(run_jobs(_compare, chosen.patients, jobs=jobs, progress=progress))
    for index, found in sorted(finished.items()):
        if isinstance(found, Crashed):
            raise InputError(f"{chosen.patients[index].id}: the process died twice. Free memory, or --exclude them.")
        for name, rows in found.items():
            tables[name] += rows
    tables |= {
        "map_agreement": [_map_agreement(*part) for part in rows_by(tables["maps"], "map").items()],
        "volume_agreement": [_volume_agreement(*part) for part in rows_by(tables["volumes"], "region").items()],
        "profile_agreement": [_profile_agreement(*part) for part in rows_by(tables["profiles"], "trial").items()],
    }
    if output is not None:
        page, figures = agreement_report(chosen, tables)
        with output_folder(Path(output), _KIND) as folder:
            for name, rows in tables.items():
                if rows:
                    write_table(folder / f"{name}.csv", rows)
            for name, text in {"report.html": page, **{f"{name}.svg": svg for name, svg in figures.items()}}.items():
                (folder / name).write_text(text, encoding="utf-8")
    return MapComparison(chosen, tables)


def _why_not(patient: StudyPatient) -> str | None:
    if not patient.has_imported:
        return "No usable reference maps. Name them in the table's cbf, cbv, mtt, tmax or ttp column."
    return None if patient.has_series else "No usable perfusion scan to make our own maps from."


def _compare(patient: StudyPatient) -> dict[str, Rows]:
    ours, theirs, anatomy = patient.maps(OWN), patient.maps(IMPORTED), patient.anatomy()
    who = {"patient": patient.id, "person": patient.person}
    found: dict[str, Rows] = {"maps": [], "volumes": [], "profiles": []}
    for name in (name for name in MAP_NAMES if name in theirs):
        both = anatomy.parenchyma & ours[name].measured() & theirs.images[name].measured()
        a, b = (maps.images[name].values_in(both).astype(float) for maps in (ours, theirs))
        medians = {"our_median": a, "reference_median": b[:0] if name in theirs.off_scale else b}
        found["maps"].append(
            who
            | {"map": name, "compared_ml": both.volume_ml}
            | {"pearson": correlation(a, b), "spearman": correlation(a, b, ranks=True)}
            | {label: float(np.median(values)) if values.size else nan for label, values in medians.items()}
        )
    folders = [patient.record.sources[source]["folder"] for source in (OWN, IMPORTED)]
    if not all(patient.has(f"{folder}hypoperfused") for folder in folders):
        return found

    shared, ml = ours["cbf"].measured() & theirs.images["cbf"].measured(), {}
    # A core from diffusion is the same on both sides, and would pass for perfect agreement.
    for region in ("hypoperfused",) if patient.has_adc else _REGIONS:
        first, second = (patient.mask(folder + region) & shared for folder in folders)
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


def _quartiles(name: str, rows: Rows) -> dict[str, float]:
    values = [row[name] for row in rows if not np.isnan(row[name])]
    found = np.percentile(values, [50, 25, 75]).tolist() if values else [nan] * 3
    return dict(zip((name, f"{name}_q1", f"{name}_q3"), found, strict=True))


def _map_agreement(name: str, rows: Rows) -> Row:
    medians = {column: _quartiles(column, rows)[column] for column in ("our_median", "reference_median")}
    return {"map": name, "n": len(rows), **_quartiles("pearson", rows), **_quartiles("spearman", rows), **medians}


def _volume_agreement(region: str, rows: Rows) -> Row:
    pairs = np.array([(row["our_ml"], row["reference_ml"]) for row in rows])
    low, high = bootstrap_interval(lambda drawn: icc(pairs[drawn]), [row["person"] for row in rows])
    return {
        "region": region,
        "n": len(rows),
        "icc": icc(pairs),
        "icc_low": low,
        "icc_high": high,
        "pearson": correlation(*pairs.T),
        **{f"{name}_ml": value for name, value in asdict(bland_altman(*pairs.T)).items()},
        **_quartiles("dice", rows),
        "both_empty": int((~pairs.any(axis=1)).sum()),
    }


def _profile_agreement(trial: str, rows: Rows) -> Row:
    ours, theirs = ([row[column] for row in rows] for column in ("ours", "reference"))
    pairs = list(zip(ours, theirs, strict=True))
    same, opposite = sum(a == b for a, b in pairs), sum({a, b} == set(_DECIDED) for a, b in pairs)
    counts = {"same": same, "one_borderline": len(rows) - same - opposite, "opposite": opposite}
    return {"trial": trial, "n": len(rows), **counts, "kappa": kappa(ours, theirs)}
