"""What a fitted model has learnt, as tables."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..base.rows import Row
from ..outcome.classifiers import Logistic, Youden
from ..outcome.classifiers.trees import Trees
from ..outcome.description import label
from ..outcome.features import FEATURES
from ..outcome.prediction import GroupModel
from ..outcome.table import Inputs
from .results import Tables

_KINDS = {"voxels": int, "infarct_voxels": int, "scans": int, "people": int, "trimmed": bool}
_GROWTH = {True: "Later reperfusion goes with a larger infarct", False: "No evidence"}


def fitted_tables(groups: Mapping[str, GroupModel], inputs: Inputs, **keys: str) -> Tables:
    """``training``, and whichever of ``thresholds``, ``coefficients``, ``importance``, ``covariates`` and
    ``growth`` the model has."""
    tables = defaultdict[str, list[Row]](list)
    for name, group in groups.items():
        fit, named = group.classifier, keys | {"group": name}
        facts = {key: _KINDS[key](value) if key in _KINDS else value for key, value in group.facts.items()}
        if rate := {key: facts.pop(key) for key in group.facts if key.startswith("growth")}:
            tables["growth"].append(named | rate | {"finding": _GROWTH[rate["growth_ml_per_hour_low"] > 0]})
        tables["training"].append(
            named | facts | ({"threshold": group.threshold} if group.recipe.cut == "dice" else {})
        )
        tables["covariates"] += [named | row for row in _effects(group, inputs)]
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
    return {name: pd.DataFrame(rows) for name, rows in tables.items() if rows}


def _effects(group: GroupModel, inputs: Inputs) -> list[Row]:
    """Each covariate's odds ratio for a step that a reader can picture. One that the fit couldn't use has none."""
    effects, rows = {one.column: one for one in group.adjustment.effects} if group.adjustment else {}, []
    for at, (column, hour) in enumerate(zip(inputs.covariate_columns, inputs.per_hour, strict=True)):
        row: Row = {"covariate": column, "step": "not used"}
        if one := effects.get(at):
            step = hour or 10.0 ** np.round(np.log10((one.most - one.least) / 3))
            row["step"] = "1 hour" if hour else f"{step:g}"
            ratios = np.exp(np.multiply([one.shift, one.low, one.high], step)).tolist()
            row |= dict(zip(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), ratios, strict=True))
        rows.append(row)
    return rows
