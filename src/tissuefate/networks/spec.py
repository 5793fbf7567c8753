"""encoder.json. docs/encoders.md describes it, and every later version must read it and feed the network alike."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..base.errors import InputError

FORMAT = 1
SPEC, WEIGHTS, RESUME = "encoder.json", "weights.safetensors", "resume.safetensors"
CLASSES = ("background", "brain", "penumbra", "core")
MAX_JSON_BYTES, MAX_WEIGHT_BYTES = 20_000_000, 2_000_000_000
_LEAST_DICE = 0.4

Architecture = Literal["mjnet", "nnunet"]
Preprocessing = Literal["pooled", "window", "bolus", "equalised", "equalised-z"]
_Small = Annotated[int, Field(ge=1, le=12)]
_Side = Annotated[int, Field(ge=1, le=2048)]
_Stride = Annotated[int, Field(ge=1, le=2)]
_Millimetres = Annotated[float, Field(ge=0.1, le=10)]


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class UNetPlan(_Data):
    """A 2D nnU-Net, in the words of its plans. The embedding is stage 3, so there are at least four."""

    residual: bool = False
    patch_size: tuple[_Side, _Side]
    features_per_stage: list[_Side] = Field(min_length=4, max_length=10)
    kernel_sizes: list[tuple[_Small, _Small]]
    strides: list[tuple[_Stride, _Stride]]
    n_conv_per_stage: list[_Small]
    n_conv_per_stage_decoder: list[_Small]
    conv_bias: bool = True
    norm: Literal["instance", "batch"] = "instance"
    norm_eps: float = Field(default=1e-5, gt=0)
    norm_affine: bool = True
    negative_slope: float = 0.01

    @model_validator(mode="after")
    def _stages_agree(self) -> Self:
        lists = self.features_per_stage, self.kernel_sizes, self.strides, self.n_conv_per_stage
        if {len(one) for one in lists} != {len(self.n_conv_per_stage_decoder) + 1}:
            raise ValueError("the lists disagree about the number of stages")
        return self


class Channel(_Data):
    """How nnU-Net normalises one frame. The four numbers are those of ``ct``."""

    scheme: Literal["zscore", "masked zscore", "ct", "rescale", "none"]
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    sd: float = 1.0


class Round(_Data):
    """One point of the learning curves. A Dice is None if there was nothing to score."""

    step: int
    seconds: float
    loss: float
    dice_hypoperfused: float | None
    dice_core: float | None


class Spec(_Data):
    """``frame_times_s`` count from the scan's start or from the artery's peak, as ``clock`` says.

    ``trained_on`` and ``validated_on`` hold scans' fingerprints. An imported nnU-Net may know neither its times nor
    its patients.
    """

    format: int = FORMAT
    architecture: Architecture
    frames: int = Field(ge=1, le=256)
    frame_times_s: list[float] | None
    clock: Literal["start", "artery peak"]
    pixel_mm: tuple[_Millimetres, _Millimetres]
    preprocessing: Preprocessing | list[Channel]
    classes: list[str] = Field(default=list(CLASSES), min_length=1, max_length=256)
    unet: UNetPlan | None = None
    trained_on: list[str] | None
    validated_on: list[str] = []
    training: dict[str, Any] = {}
    history: list[Round] = []
    finished: bool = True

    def unlearnt(self) -> dict[str, float]:
        """The last validation's Dice for each region whose masks shouldn't be trusted."""
        last = self.history[-1] if self.history else None
        scores = {"hypoperfused tissue": last.dice_hypoperfused, "core": last.dice_core} if last else {}
        return {name: score for name, score in scores.items() if score is not None and score < _LEAST_DICE}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if (self.architecture == "nnunet") != (self.unet is not None):
            raise ValueError("an nnU-Net, and nothing else, has a `unet` plan")
        for part in (self.frame_times_s, self.preprocessing):
            if isinstance(part, list) and len(part) != self.frames:
                raise ValueError(f"{len(part)} frame times or normalisations don't fit {self.frames} frames")
        return self


@contextmanager
def reading(path: Path, limit: int | None = None) -> Iterator[None]:
    """Whatever goes wrong inside is a refusal of this file, as is a size over ``limit`` bytes."""
    try:
        if limit and not path.is_file():
            raise InputError(f"{path}: there is no such file. Give the encoder's whole folder.")
        if limit and path.stat().st_size > limit:
            raise InputError(f"{path}: this is over the limit of {limit:,} bytes. Check that it is the right file.")
        yield
    except InputError:
        raise
    except Exception as error:
        told = f"it has no {error}" if isinstance(error, KeyError) else str(error).split("[type=")[0]
        detail = " ".join(told.split())[:200]
        raise InputError(f"{path}: this can't be used ({detail}). Copy the folder again, or train anew.") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path, MAX_JSON_BYTES):
        return {**json.loads(path.read_bytes())}


def read_spec(path: Path) -> Spec:
    with reading(path):
        if (saved := read_json(path)).get("format", FORMAT) > FORMAT:
            raise InputError(f"{path}: this has format {saved['format']}, from a later tissuefate. Upgrade to read it.")
        return Spec.model_validate(saved)
