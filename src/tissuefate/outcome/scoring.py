"""A prediction against the follow-up: one row of scores.csv, and summaries of many."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import nan
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.rows import Row, rows_by
from ..image import Image, Mask
from ..lesion.overlap import measure_overlap
from ..stats.agreement import bootstrap_interval
from ..study import StudyPatient
from ..study.study import POOLED
from .calibration import score_counts
from .examples import Example
from .prediction import GroupModel, Prediction

RELIABILITY_EDGES = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
METRICS = ("dice", "accuracy", "sensitivity", "specificity", "mcc", "mean_surface_distance_mm", "hausdorff_mm")
_ISLES = ("dice", "volume_difference_ml", "lesion_f1", "lesion_count_difference")


def score(patient: StudyPatient, example: Example, model: GroupModel, prediction: Prediction) -> Row:
    """Every metric of ``score``, on the model's grid, over the tissue of both hemispheres that the follow-up saw."""
    overlap = measure_overlap(prediction.mask, example.infarct, example.seen)
    error_ml, (low, high) = prediction.volume_ml - overlap.true_ml, prediction.interval_ml or (nan, nan)
    return {
        "patient": patient.id,
        "person": patient.person,
        "group": patient.group or POOLED,
        "recipe": model.recipe.name,
        **asdict(overlap),
        "predicted_ml": prediction.volume_ml,
        "volume_error_ml": error_ml,
        "volume_difference_ml": abs(error_ml),
        "mask_ml": overlap.predicted_ml,
        "expected_ml": prediction.expected_ml,
        "expected_low_ml": low,
        "expected_high_ml": high,
        "covered": float(low <= overlap.true_ml <= high) if prediction.interval_ml else nan,
        "threshold": model.threshold if model.recipe.cut != "expected-dice" else nan,
        "core_ml": patient.volumes.get("core_ml"),
    }


def on_reference(patient: StudyPatient, mask: Mask) -> tuple[Mask, Row]:
    """The prediction on the grid of the infarct mask as it was given, and ISLES'24's metrics against that mask."""
    reference, to_admission = patient.original_infarct()
    tissue = patient.mask("brain") - patient.mask("csf")
    moved = (mask.resampled_to(patient.grid) & tissue).resampled_to(reference.grid, to_admission.inverse())
    overlap = asdict(measure_overlap(moved, reference))
    return moved, {f"isles_{name}": overlap[name] for name in _ISLES}


def reliability_counts(probability: Image, example: Example) -> Array:
    """For each bin of probability: the voxels, those that infarcted, and their summed probability."""
    values = probability.values[example.table.rows.values]
    return score_counts(values[example.judged], example.labels[example.judged], RELIABILITY_EDGES)


def reliability_rows(counts: Array, **keys: str) -> list[Row]:
    return [keys | {"predicted": p / n, "observed": dead / n, "voxels": int(n)} for n, dead, p in counts.T if n]


def with_interval(name: str, statistic: Any, rows: Sequence[Mapping[str, Any]], column: str) -> Row:
    """A statistic of one column, over the rows where that is defined, with its bootstrap interval."""
    known = [row for row in rows if not np.isnan(row[column])]
    if not known:
        return dict.fromkeys((name, f"{name}_low", f"{name}_high"), nan)
    values = np.array([row[column] for row in known], float)
    low, high = bootstrap_interval(lambda at: statistic(values[at]), [row["person"] for row in known])
    return {name: float(statistic(values)), f"{name}_low": low, f"{name}_high": high}


def by_group(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Each group's rows, and then all of them if there are several groups."""
    groups = dict(sorted(rows_by(rows, "group").items()))
    return groups | {"all groups": list(rows)} if len(groups) > 1 else groups


def summarise(rows: Sequence[Row]) -> list[Row]:
    return [
        {"group": name, "n": len(some)}
        | with_interval("dice", np.mean, some, "dice")
        | with_interval("median_error_ml", np.median, some, "volume_error_ml")
        | with_interval("mean_absolute_error_ml", np.mean, some, "volume_difference_ml")
        | with_interval("coverage", np.mean, some, "covered")
        for name, some in by_group(rows).items()
    ]


def mean_metrics(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """Each metric's mean and standard deviation over the scans for which it is defined."""
    known = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in names}
    return [
        {"metric": name, "n": len(v), "mean": np.mean(v) if v else nan, "sd": np.std(v, ddof=1) if v[1:] else nan}
        for name, v in known.items()
    ]
