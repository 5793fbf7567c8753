"""The line charts within one patient's pages, laid out here and drawn as SVG by the ``chart`` macro.

Matplotlib draws every figure that is saved. Importing it would add half a second to each scan.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Array

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 468, 28, 232


@dataclass(frozen=True)
class Chart:
    """Ticks are (position, label), and each line is a list of SVG points."""

    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[str, str]


def line_chart(x: Array, lines: Mapping[str, Array], x_label: str, y_label: str, *, at_least: float = 0.0) -> Chart:
    """``at_least`` is the lowest top for the y axis, so that a small wobble looks small."""
    everything = np.concatenate([[0, at_least], *lines.values()])
    x_ticks, y_ticks = _ticks(x.min(), x.max()), _ticks(everything.min(), everything.max())
    x_range = (x.min(), x.max())
    y_range = (everything.min(), max(everything.max(), y_ticks[-1]) * 1.05 + 1e-9)

    def across(values: Array) -> Array:
        return np.interp(values, x_range, (_LEFT, _RIGHT)).round(1)

    def down(values: Array) -> Array:
        return np.interp(values, y_range, (_BOTTOM, _TOP)).round(1)

    return Chart(
        x_label,
        y_label,
        [(place, f"{tick + 0:g}") for place, tick in zip(across(x_ticks), x_ticks, strict=True)],
        [(place, f"{tick + 0:g}") for place, tick in zip(down(y_ticks), y_ticks, strict=True)],
        {name: " ".join(f"{a},{b}" for a, b in zip(across(x), down(y), strict=True)) for name, y in lines.items()},
    )


def scan_charts(curves: Mapping[str, Array], summary: Mapping[str, Any]) -> tuple[Chart, Chart]:
    """The AIF, VOF and tissue curve, and the motion."""
    vessels, moved = {name: curves[name] for name in ("artery", "vein") if name in curves}, summary["motion_mm"]
    lines = vessels | ({"tissue × 10": 10 * curves["tissue"]} if vessels else {"tissue": curves["tissue"]})
    motion = line_chart(
        np.arange(len(moved)) + 1, {"before correction": moved}, "Frame", "Displacement (mm)", at_least=2
    )
    return line_chart(curves["time_s"], lines, "Time (s)", enhancement(summary), at_least=5), motion


def enhancement(summary: Mapping[str, Any]) -> str:
    return f"Enhancement ({summary['curves_unit'] or 'as saved'})"


def growth_chart(growth: Mapping[str, Any]) -> Chart:
    """From a summary's ``growth`` for one group."""
    lines = {"expected": np.array(growth["expected_ml"])}
    if all(growth["intervals_ml"]):
        lines["80 % low"], lines["80 % high"] = np.transpose(growth["intervals_ml"])
    return line_chart(
        np.array(growth["hours"]), lines, "Hours from imaging to reperfusion", "Infarct (mL)", at_least=10
    )


def _ticks(low: float, high: float) -> Array:
    rough = (high - low) / 6 or 1.0
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[steps >= rough][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
