"""The choices of one training. This module needs no torch."""

from dataclasses import dataclass
from typing import get_args

from ..base.checks import check_fields
from .spec import Architecture, Preprocessing

_RANGES = {
    "minutes": (0.001, 100_000),
    "steps": (1, 10**8),
    "frames": (4, 128),
    "pixel_mm": (0.2, 8),
    "batch": (1, 4096),
    "seed": (0, 10**9),
}


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Each field is the option of ``tissuefate encoder train`` with the same name.

    The learning rate falls over ``steps``, and then ``minutes`` only pauses the run. Without ``steps`` it falls over
    ``minutes``, 60 by default, which count earlier runs too.
    """

    architecture: Architecture
    minutes: float | None = None
    steps: int | None = None
    preprocessing: Preprocessing = "window"
    align: bool = True
    frames: int = 30
    pixel_mm: float | None = None
    batch: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_fields(self, {"architecture": get_args(Architecture), "preprocessing": get_args(Preprocessing)}, _RANGES)
