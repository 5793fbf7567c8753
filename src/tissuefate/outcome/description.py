"""A model in words and tables."""

from collections.abc import Mapping

from ..base.rows import Row
from .classifiers import Logistic, Youden
from .classifiers.trees import Trees
from .features import FEATURES
from .prediction import GroupModel
from .recipes import Recipe
from .table import Inputs

_COUNTS = ("voxels", "infarct_voxels", "scans", "people")
_WORDS = {
    "classifier": {
        "threshold": "the parameter with the largest area under its ROC curve, cut by Youden's index",
        "single": "a threshold on one map",
        "logistic": "logistic regression by maximum likelihood",
        "glm": "logistic regression with a weak ridge penalty",
        "knn": "its {neighbours} nearest neighbours",
        "forest": "a random forest of {trees} trees",
        "boosted": "{trees} gradient-boosted trees with monotone constraints",
    },
    "normalisation": {
        "none": "Maps were not normalised",
        "hemisphere": "Maps were relative to the opposite hemisphere (ratios, or differences for times)",
        "mirror": "Maps were relative to the mirrored core (ratios, or differences for times)",
    },
    "sampling": {
        "slices": "the affected parenchyma of slices with infarct",
        "all": "every voxel of the affected hemisphere",
        "balanced": "each patient's infarct and as many other voxels of the affected hemisphere",
        "weighted": "a stratified sample of the affected hemisphere, weighted back to the whole",
    },
    "cleaning": {
        "sphere": " Masks were opened and closed with a 5 mm sphere.",
        "closing": " Masks were closed, and pieces under 0.2 mL removed.",
        "none": "",
    },
    "cut": {
        "half": "",
        "dice": " The threshold gave the training patients the highest mean Dice, in steps of 0.01.",
        "expected-dice": " Each patient's threshold maximised the Dice expected from their own probabilities.",
    },
    "volume": {
        "mask": "that of the mask",
        "expected": "the sum of the probabilities",
        "difference": "the difference between the hemispheres' summed probabilities",
        "mask-difference": "the difference between the hemispheres' masks",
    },
}


def methods(recipe: Recipe, inputs: Inputs) -> str:
    words = {name: texts[getattr(recipe, name)].format(**vars(recipe)) for name, texts in _WORDS.items()}
    calibrated = " Probabilities were calibrated by isotonic regression on inner folds by patient."
    return (
        f"For each group, a voxel's fate was predicted by {words['classifier']}, from: {', '.join(inputs.features)}. "
        f"{words['normalisation']}. Training took {words['sampling']}."
        f"{calibrated * bool(recipe.calibrated and recipe.inner_folds)}{words['cut']}{words['cleaning']} "
        f"The predicted volume was {words['volume']}. Admission CSF was left out of the infarct."
    )


def label(column: str) -> str:
    return FEATURES[column].label if column in FEATURES else column.capitalize()


def fitted_tables(groups: Mapping[str, GroupModel], inputs: Inputs, **keys: str) -> dict[str, list[Row]]:
    """``training``, and whichever of ``thresholds``, ``coefficients`` and ``importance`` the classifier has."""
    tables: dict[str, list[Row]] = {"training": [], "thresholds": [], "coefficients": [], "importance": []}
    for name, group in groups.items():
        fit, named = group.classifier, keys | {"group": name}
        tuned = {"threshold": group.threshold} if group.recipe.cut == "dice" else {}
        counts = {key: int(value) if key in _COUNTS else value for key, value in group.facts.items()}
        tables["training"].append(
            named | counts | ({"trimmed": bool(counts["trimmed"])} if "trimmed" in counts else {}) | tuned
        )
        if isinstance(fit, Youden):
            for at, column in enumerate(inputs.columns):
                unit = FEATURES[column].unit_under(group.recipe.normalisation)
                rule = f"{label(column)} {'>' if fit.sign_[at] > 0 else '<'} {fit.threshold_[at]:.3g} {unit}"
                numbers = {"threshold": fit.threshold_[at], "auc": fit.auc_[at], "youden": fit.youden_[at]}
                tables["thresholds"].append(named | {"rule": rule, **numbers, "chosen": at == fit.best})
        elif isinstance(fit, Logistic):
            slopes = {f"c_{column}": -c for column, c in zip(inputs.columns, fit.coef_[0], strict=True)}
            tables["coefficients"].append(named | {"c_intercept": -fit.intercept_[0]} | slopes)
        elif isinstance(fit, Trees):
            shares = sorted(zip(fit.importance_, inputs.columns, strict=True), reverse=True)
            tables["importance"] += [named | {"feature": label(column), "share": share} for share, column in shares]
    return {name: rows for name, rows in tables.items() if rows}
