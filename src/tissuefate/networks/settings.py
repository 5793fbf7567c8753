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

    Attributes:
        architecture: "mjnet" or "nnunet".
        minutes: The learning rate falls over this time, 60 by default, which counts earlier runs too.
        steps: It falls over so many batches instead, and ``minutes`` only pauses the run.
        preprocessing: "pooled", "window", "bolus", "equalised", or the bi-temporal paper's "equalised-z".
        align: Count time from the AIF's peak, not from the scan's start.
        frames: Every scan is resampled to so many.
        pixel_mm: By default 1.8 for mJ-Net and 0.7 for nnU-Net. Unless pooled, the scans' median, or 0.5 for nnU-Net.
        batch: By default 32 patches for mJ-Net, and 8 for nnU-Net, which takes 2 whole slices unless pooled.
        seed: For the split, the first weights and the batches.
    """

    architecture: Architecture
    minutes: float | None = None
    steps: int | None = None
    preprocessing: Preprocessing = "pooled"
    align: bool = True
    frames: int = 30
    pixel_mm: float | None = None
    batch: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_fields(self, {"architecture": get_args(Architecture), "preprocessing": get_args(Preprocessing)}, _RANGES)
