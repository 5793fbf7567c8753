"""Voxel classifiers, with scikit-learn's conventions. Each one's fitted state is a few plain arrays."""

from collections.abc import Callable, Sequence

from ..features import FEATURES
from ..recipes import Recipe
from .base import Classifier
from .forest import Forest
from .logistic import Logistic
from .neighbours import Neighbours
from .single import Ranked, Youden
from .trees import Boosted

__all__ = ["Boosted", "Classifier", "Forest", "Logistic", "Neighbours", "Ranked", "Youden", "make_classifier"]

_MAKERS: dict[str, Callable[[Recipe, tuple[int, ...]], Classifier]] = {
    "threshold": lambda recipe, directions: Youden(),
    "single": lambda recipe, directions: Ranked(directions[0]),
    "logistic": lambda recipe, directions: Logistic(),
    # A region without infarct, or more clinical values than patients, has no unpenalised fit.
    "glm": lambda recipe, directions: Logistic(ridge=1.0),
    "knn": lambda recipe, directions: Neighbours(recipe.neighbours),
    "forest": lambda recipe, directions: Forest(recipe.trees, recipe.seed),
    "boosted": lambda recipe, directions: Boosted(recipe.trees, recipe.seed, directions),
}


def make_classifier(recipe: Recipe, columns: Sequence[str]) -> Classifier:
    """The recipe's classifier, not yet fitted."""
    directions = tuple(FEATURES[name].direction if name in FEATURES else 0 for name in columns)
    return _MAKERS[recipe.classifier](recipe, directions)
