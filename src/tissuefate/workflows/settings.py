"""The choices behind one patient's analysis."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from ..base.errors import InputError
from ..lesion.rules import RULES
from ..perfusion.deconvolution import METHODS

_RANGES = {
    "age": (0, 120),
    "nihss": (0, 42),
    "onset_minutes": (0, 100_000),
    "echo_time_ms": (5, 200),
    "field_strength_t": (0.1, 12),
}
_FILES = ("aif", "brain_mask")
IMAGES = (*_FILES, "dwi", "adc")
_GIVEN = "(given)"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the option of ``tissuefate perfusion`` with the same name. None means "find it from the scan"."""

    method: str = "bsvd"
    rule: str = "rapid"
    modality: Literal["ct", "mr"] | None = None
    series: int | None = None
    frame_times_s: tuple[float, ...] | None = None
    frame_interval_s: float | None = None
    aif: str | Path | None = None
    brain_mask: str | Path | None = None
    dwi: tuple[str | Path, ...] | str | Path = ()
    adc: str | Path | None = None
    b_values: tuple[float, ...] | None = None
    echo_time_ms: float | None = None
    field_strength_t: float | None = None
    slice_times_s: tuple[float, ...] | None = None
    concentration: Literal["kjolby", "linear"] | None = None
    side: Literal["left", "right"] | None = None
    age: float | None = None
    sex: Literal["F", "M"] | None = None
    nihss: int | None = None
    onset_minutes: float | None = None

    def __post_init__(self) -> None:
        choices: dict[str, Iterable[str]] = {
            "method": METHODS,
            "rule": RULES,
            "modality": ("ct", "mr"),
            "side": ("left", "right"),
            "sex": "FM",
            "concentration": ("kjolby", "linear"),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) is not None and value not in list(allowed):
                raise InputError(f"--{name}: {value!r} is unknown. Choose from: {', '.join(allowed)}.")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not (math.isfinite(value) and low <= value <= high):
                raise InputError(f"{_option(name)}: {value:g} is out of range. Give {low} to {high}.")
        for name in ("frame_times_s", "slice_times_s", "b_values"):
            if (numbers := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(map(float, numbers)))

    @classmethod
    def from_result(cls, result: str | Path) -> Self:
        """The settings saved in a result's folder or its summary.json, with the masks and curve that were given."""
        from pydantic import TypeAdapter, ValidationError

        path = Path(result) / "summary.json" if Path(result).is_dir() else Path(result)
        try:
            saved = json.loads(path.read_text(encoding="utf-8-sig"))["settings"]
            if unknown := set(saved) - set(cls.__dataclass_fields__):
                raise InputError(f"{path}: the setting {min(unknown)!r} is unknown. Remove it, or upgrade tissuefate.")
            settings = TypeAdapter(cls).validate_python(saved)
        except InputError:
            raise
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}: {' '.join(map(str, first['loc'][:1]))}: {first['msg']}. Correct it.") from error
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path}: no settings can be read here. Give a result's summary.json.") from error
        files: dict[str, Any] = {name: path.parent / file for name in _FILES if (file := getattr(settings, name))}
        return replace(settings, **files)

    def saved(self, copies: dict[str, str]) -> dict[str, Any]:
        """As plain data. A path may name the patient, so each file stands under the name of its copy in the result."""
        diffusion = {"dwi": _GIVEN if self.dwi else (), "adc": _GIVEN if self.adc else None}
        return asdict(self) | {name: copies.get(name) for name in _FILES} | diffusion

    def check_complete(self) -> None:
        """Diffusion scans aren't copied into a result, so to repeat it they must be named again."""
        for name in ("dwi", "adc"):
            if isinstance(value := getattr(self, name), str) and value == _GIVEN:
                raise InputError(f"The saved settings used --{name}, whose path isn't kept. Give --{name} again.")


def _option(name: str) -> str:
    return "--" + name.removesuffix("_ms").removesuffix("_t").replace("_", "-")
