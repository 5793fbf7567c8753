"""The commands that train, apply and score models of tissue outcome."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

import tissuefate as tf

from .options import Folds, OpenStudy, Output, Picked, Protocol, given
from .terminal import conclude, progress_bar

_RECIPES = "boosted (the default), threshold, logistic, glm, knn or forest."


def recipe_changes(
    classifier: Annotated[str | None, Option(help="Such as logistic or forest. A wrong name lists them all.")] = None,
    features: Annotated[str | None, Option(help="Names parted by commas, as in cbf,tmax,age.")] = None,
    covariate: Annotated[list[str] | None, Option(help="A column of the cohort table. May be repeated.")] = None,
    normalisation: Annotated[str | None, Option(help="none, hemisphere or mirror (the mirrored core).")] = None,
    sampling: Annotated[str | None, Option(help="slices, all, balanced or weighted.")] = None,
    trim: Annotated[str | None, Option(help="Remove outliers: auto, always or never.")] = None,
    cleaning: Annotated[str | None, Option(help="Of the mask: sphere, closing or none.")] = None,
    cut: Annotated[str | None, Option(help="The threshold: half, dice or expected-dice.")] = None,
    volume: Annotated[str | None, Option(help="mask, expected, difference or mask-difference.")] = None,
    core: Annotated[str | None, Option(help="computed (the default, as for a new scan) or drawn.")] = None,
    maps: Annotated[str | None, Option(help="imported, or a method such as nlr. By default the study's.")] = None,
    trees: Annotated[int | None, Option(help="100 by default.")] = None,
    neighbours: Annotated[int | None, Option(help="100 by default.")] = None,
    seed: Annotated[int | None, Option(help="For folds, sampling and trees.")] = None,
) -> dict[str, Any]:
    changes = given(**locals())
    if covariates := changes.pop("covariate", None):
        changes["covariates"] = tuple(covariates)
    return changes | ({"features": tuple(features.lower().replace(",", " ").split())} if features is not None else {})


Changes = Annotated[dict[str, Any], recipe_changes]


def train(
    study: OpenStudy,
    output: Output,
    who: Picked,
    recipe: Annotated[str | None, Option(help=_RECIPES)] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model that is in the folder.")] = False,
    *,
    changes: Changes,
) -> None:
    """Fit a model of tissue outcome for each group, on the patients with infarct masks."""
    from ..outcome.recipes import choose_recipe

    chosen = choose_recipe(recipe, **changes)
    with progress_bar("Training") as progress:
        model = tf.train_model(study, output, chosen, overwrite=overwrite, progress=progress, **who)
    echo(f"Trained {model.recipe.name} for {', '.join(model.groups)} on {len(model.inputs.features)} features.")
    conclude(model.training_notes, output / "report.html")


def predict(
    model: Annotated[Path, Argument(help="The folder that `train` wrote.")],
    study: OpenStudy,
    output: Output,
    who: Picked,
) -> None:
    """Predict each patient's infarct under every group of a model. No follow-up is needed."""
    with progress_bar("Predicting") as progress:
        found = tf.predict_outcome(model, study, output, progress=progress, **who)
    conclude(found.notes, output / "report.html")


def evaluate(
    study: OpenStudy,
    output: Output,
    who: Picked,
    recipe: Annotated[list[str] | None, Option(help=f"{_RECIPES} May be repeated.")] = None,
    model: Annotated[Path | None, Option(help="Score this trained model instead.")] = None,
    folds: Folds = None,
    folds_by: Annotated[str | None, Option(help="Hold out each value of this column in turn, as in centre.")] = None,
    protocol: Protocol = "nested",
    *,
    changes: Changes,
) -> None:
    """Score a recipe on held-out patients, or a trained model on a new study."""
    from ..outcome.recipes import choose_recipe

    names: list[Any] = [name for text in recipe or () for name in text.split(",")] or [None] * bool(changes)
    recipes = [choose_recipe(name, **changes) for name in names]
    options = given(model=model, folds=folds, folds_by=folds_by, protocol=protocol, **who)
    with progress_bar("Evaluating") as progress:
        found = tf.evaluate_model(study, output, recipes, progress=progress, **options)
    by_fold = found.tables["by_fold"].to_dict("records") if folds_by else []
    for row in found.tables["summary"].to_dict("records") + by_fold:
        scores = [f"Dice {row['dice']:.3f}"] if row["with_infarct"] else []
        if spared := row["without_infarct"]:
            scores = [f"{dice} in the {row['with_infarct']} with an infarct" for dice in scores]
            scores.append(f"false-positive volume {row['false_positive_ml']:.1f} mL in the {spared} without")
        scores.append(f"median volume error {row['median_error_ml']:+.1f} mL")
        whom = row.get("group") or f"{folds_by} {row['fold']}"
        echo(f"{row['recipe']}, {whom} (n = {row['n']}): {', '.join(scores)}")
    for finding in found.tables["differences"].get("finding", ()):
        echo(finding)
    conclude(found.notes, output / "report.html")
