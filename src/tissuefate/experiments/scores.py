"""A prediction against the follow-up: one row of scores.csv."""

from dataclasses import asdict
from math import nan

from ..base.rows import Row
from ..image import Mask
from ..lesion.overlap import measure_overlap
from ..outcome.examples import Example
from ..outcome.prediction import GroupModel, Prediction
from ..study import Patient
from ..study.study import POOLED

METRICS = (
    *("dice", "accuracy", "sensitivity", "specificity", "specificity_hypoperfused", "mcc"),
    *("mean_surface_distance_mm", "hausdorff_mm"),
)
# Without an infarct these are all or nothing, and turn on a single voxel.
_NEED_AN_INFARCT = ("dice", "mcc", "lesion_f1")
_ISLES = ("dice", "volume_difference_ml", "lesion_f1", "lesion_count_difference")


def score(patient: Patient, example: Example, model: GroupModel, prediction: Prediction) -> Row:
    """Who was scored by which recipe, and ``measure``."""
    who = {"patient": patient.id, "person": patient.person, "group": patient.group or POOLED}
    return {
        **who,
        "recipe": model.recipe.name,
        **measure(example, prediction),
        "threshold": model.threshold if model.recipe.cut != "expected-dice" else nan,
        "core_ml": patient.volumes.get("core_ml"),
    }


def measure(example: Example, prediction: Prediction) -> Row:
    """Overlap and volumes on the model's grid, over the tissue that the follow-up saw.

    True negatives count in the affected hemisphere alone, since no model marks the other one.
    """
    mask, infarct = prediction.mask, example.infarct
    overlap = measure_overlap(mask, infarct, example.seen & example.table.affected)
    error_ml, (low, high) = prediction.volume_ml - overlap.true_ml, prediction.interval_ml or (nan, nan)
    spared = (example.hypoperfused or Mask.empty(mask.grid)) - infarct
    return {
        **asdict(overlap),
        **dict.fromkeys(() if infarct.count else _NEED_AN_INFARCT, nan),
        "specificity_hypoperfused": (spared - mask).count / spared.count if spared.count else nan,
        "false_positive_ml": (mask - infarct).volume_ml,
        "predicted_ml": prediction.volume_ml,
        "volume_error_ml": error_ml,
        "volume_difference_ml": abs(error_ml),
        "mask_ml": overlap.predicted_ml,
        "expected_ml": prediction.expected_ml,
        "expected_low_ml": low,
        "expected_high_ml": high,
        "covered": float(low <= overlap.true_ml <= high) if prediction.interval_ml else nan,
    }


def on_reference(patient: Patient, mask: Mask) -> tuple[Mask, Row]:
    """The prediction on the grid of the infarct mask as it was given, and ISLES'24's metrics against that mask."""
    reference, to_admission = patient.original_infarct()
    tissue = patient.mask("brain") - patient.mask("csf")
    moved = (mask.resampled_to(patient.grid) & tissue).resampled_to(reference.grid, to_admission.inverse())
    overlap = asdict(measure_overlap(moved, reference, surfaces=False))
    return moved, {f"isles_{name}": overlap[name] for name in _ISLES}
