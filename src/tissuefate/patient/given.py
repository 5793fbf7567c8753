"""The masks and the curve that a user gave, which a result keeps copies of."""

from pathlib import Path

import numpy as np

from ..base.notes import Notes
from ..image import Grid, Mask
from ..io.curves import write_curves
from ..io.images import write_image
from ..perfusion.given import Curve, read_given_aif, read_given_mask
from .settings import COPIED, Settings

UserInputs = dict[str, Mask | Curve]
"""By the setting's name."""


def read_given(settings: Settings, grid: Grid, notes: Notes) -> UserInputs:
    return {
        name: read_given_aif(source, grid, notes) if name == "aif" else read_given_mask(name, source, grid, notes)
        for name in COPIED
        if (source := getattr(settings, name)) is not None
    }


def given_mask(given: UserInputs, setting: str) -> Mask | None:
    return one if isinstance(one := given.get(setting), Mask) else None


def copies(given: UserInputs) -> dict[str, str]:
    """The file in the result that stands for each setting."""
    files = {name: f"given_{name}.{'nii.gz' if isinstance(one, Mask) else 'csv'}" for name, one in given.items()}
    return files | ({"brain_mask": "brain.nii.gz"} if "brain_mask" in given else {})


def write_copies(given: UserInputs, grid: Grid, folder: Path) -> None:
    for name, file in copies(given).items():
        if isinstance(one := given[name], Mask):
            write_image(one.resampled_to(grid), folder / file)
        else:
            columns = {"time_s": one.times_s, "artery": one.values}
            write_curves(folder / file, {name: np.array(column) for name, column in columns.items() if column})
