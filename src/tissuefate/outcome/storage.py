"""A model on disk. docs/model-format.md describes it, and every later version must still read it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, TypeAdapter

from ..base.errors import InputError
from ..base.spelling import named
from .adjustment import Adjustment
from .calibration import Calibration
from .features import FEATURES
from .model import Model, Span
from .prediction import GroupModel
from .recipes import Recipe
from .table import Inputs

FORMAT = 2
DESCRIPTION, ARRAYS = "model.json", "arrays.npz"
MAX_BYTES = {DESCRIPTION: 20_000_000, ARRAYS: 2_000_000_000}

_Sizes = tuple[PositiveFloat, PositiveFloat]


@dataclass(frozen=True)
class _Group:
    name: str
    threshold: NonNegativeFloat
    calibration: Calibration
    errors: tuple[NonNegativeFloat, ...]
    facts: dict[str, float]
    ranges: dict[str, Span]
    adjustment: Adjustment | None = None


@dataclass(frozen=True)
class _Description:
    recipe: Recipe
    inputs: Inputs
    spacing_mm: tuple[_Sizes, _Sizes, _Sizes]
    groups: list[_Group]
    scans: tuple[str, ...]
    notes: list[str]


def check_storable(recipe: Recipe) -> None:
    if not isinstance(recipe.classifier, str):
        raise InputError(
            f"A model with your own {type(recipe.classifier).__name__} can't be stored: that would take a pickle, "
            "which runs code when it is opened. Leave out the folder, and use the model that is returned."
        )


def write_model(model: Model, folder: Path) -> None:
    """Write both files into a folder that the caller looks after."""
    check_storable(model.recipe)
    arrays: dict[str, Any] = {
        f"{number}.{name}": array
        for number, group in enumerate(model.groups.values())
        for name, array in group.classifier.state().items()
    }
    np.savez_compressed(folder / ARRAYS, **arrays)
    groups = [_Group(name=name, ranges=model.ranges[name], **_tuning(group)) for name, group in model.groups.items()]
    saved = {
        # A release that knows no covariates must refuse a model with them, and can still read the others.
        "format": FORMAT if model.inputs.covariates else 1,
        "use": "For research only; not a medical device.",
        "version": version("tissuefate"),
        "units": {name: FEATURES[name].unit_under(model.recipe.normalisation) for name in model.inputs.features},
        **asdict(_Description(model.recipe, model.inputs, model.spacing_mm, groups, model.scans, model.notes)),
    }
    saved = json.loads(json.dumps(saved, allow_nan=False))
    text = json.dumps(saved | {"checksum": checksum(saved, folder)}, indent=1)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")


def _tuning(group: GroupModel | _Group) -> dict[str, Any]:
    return {name: getattr(group, name) for name in ("threshold", "calibration", "errors", "facts", "adjustment")}


def checksum(saved: dict[str, Any], folder: Path) -> str:
    """Of the arrays and of every other field, however the JSON is laid out."""
    with (folder / ARRAYS).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps({key: saved[key] for key in saved if key != "checksum"}, sort_keys=True).encode())
    return digest.hexdigest()


def as_model(model: str | Path | Model) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def load_model(path: str | Path) -> Model:
    """Read a stored model. Nothing in it is run, and a damaged one is refused.

    Args:
        path: The folder that ``train`` wrote, or its model.json.

    Returns:
        The model.
    """
    folder = Path(path).parent if Path(path).name == DESCRIPTION else Path(path)
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{path}: this isn't a model. Give the folder that `tissuefate train` wrote.")
    try:
        for name in MAX_BYTES:
            _check_size(name, (folder / name).stat().st_size)
        saved = json.loads((folder / DESCRIPTION).read_bytes())
        if saved["format"] > FORMAT:
            raise _Refused(f"this model has format {saved['format']}, from a later tissuefate. Upgrade to read it.")
        if saved["checksum"] != checksum(saved, folder):
            raise ValueError("it was changed after it was written")
        with ZipFile(folder / ARRAYS) as archive:
            _check_size(ARRAYS, sum(member.file_size for member in archive.infolist()))
        return _model(TypeAdapter(_Description).validate_python(saved), folder)
    except _Refused as error:
        raise InputError(f"{folder}: {error}") from error
    except Exception as error:
        raise InputError(f"{folder}: this model is damaged or was edited. Copy it again, or train it anew.") from error


class _Refused(Exception):
    """A refusal with advice of its own."""


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES[name]:
        raise _Refused(f"{name} is over its limit of {MAX_BYTES[name]:,} bytes. Train with {named.sampling} balanced.")


def _model(saved: _Description, folder: Path) -> Model:
    columns, groups = saved.inputs.columns, {}
    if not saved.groups or set(saved.inputs.features) - set(FEATURES):
        raise ValueError("there is no group, or a feature is unknown")
    with np.load(folder / ARRAYS, allow_pickle=False) as arrays:
        for number, group in enumerate(saved.groups):
            for effect in group.adjustment.effects if group.adjustment else ():
                if not (0 <= effect.column < len(saved.inputs.covariate_columns) and effect.least < effect.most):
                    raise ValueError("an effect has no column or no range")
            classifier = saved.recipe.unfitted(columns)
            classifier.restore({name: arrays[f"{number}.{name}"] for name in classifier.STATE}, len(columns))
            groups[group.name] = GroupModel(saved.recipe, classifier, **_tuning(group))
    ranges = {group.name: {name: group.ranges[name] for name in columns} for group in saved.groups}
    return Model(saved.recipe, saved.inputs, groups, saved.spacing_mm, ranges, saved.scans, saved.notes)
