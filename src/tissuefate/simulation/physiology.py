"""Blood flow in a simulated brain: the bolus, the lesion, and the curves and true maps that follow from them.

Transit times are gamma-distributed, and collateral flow delays and disperses the bolus. No method in the package
models the dispersion.

The truth is the clinical rule applied to the true maps. Tissue is *hypoperfused* where the bolus's mean delay plus
half the MTT exceeds 6 s, and is *core* where, besides, its flow is under 30 % of the opposite hemisphere's mean.
"""

from dataclasses import dataclass

import numpy as np

from ..anatomy.midline import Side
from ..base.arrays import Array
from .head import Tissues, ripples

STEP_S = 0.1
LEVELS = np.linspace(0, 1, 64)
_CLOCK_S = np.arange(0, 200, STEP_S)
_HAEMATOCRIT_OVER_DENSITY = 0.733 / 1.04
# CBF in mL/100 mL/min, CBV in mL/100 mL and delay in s.
_HEALTHY = {"grey": (60.0, 4.0, 0.3), "white": (25.0, 2.1, 0.8)}
# From healthy through oligaemia and penumbra to the deepest core.
_SEVERITY = (0.0, 0.2, 0.4, 0.7, 0.85, 1.0)
_FLOW = (1.0, 0.88, 0.68, 0.5, 0.2, 0.1)
_VOLUME = (1.0, 1.05, 1.05, 0.95, 0.5, 0.3)
_DELAY_S = (0.0, 1.2, 4.0, 6.5, 7.0, 8.0)


@dataclass(frozen=True)
class Bolus:
    """The contrast in arterial blood. ``tail`` is its late level as a share of the peak.

    ``artery_fill`` is how much of that the arteries show, as if they were narrower. ``second_after_s`` repeats it.
    """

    peak_s: float = 15.0
    width_s: float = 11.0
    peak_hu: float = 330.0
    tail: float = 0.2
    vein_lag_s: float = 6.0
    artery_fill: float = 0.5
    second_after_s: float | None = None

    def blood(self) -> Array:
        """The concentration every ``STEP_S`` from time 0."""
        rise_s = min(self.width_s * 0.8, self.peak_s - 1.0)
        power = (2.355 * rise_s / self.width_s) ** 2 * 1.05
        since = np.clip((_CLOCK_S - self.peak_s) / rise_s + 1, 0, None)
        first = since**power * np.exp(power * (1 - since))
        if self.second_after_s:
            first = first + 0.9 * np.interp(_CLOCK_S - self.second_after_s, _CLOCK_S, first)
        mixing = _spread(first, 12 + self.width_s / 2, 6.0)
        mixing = 0.5 * mixing / mixing.max() + np.cumsum(mixing) / mixing.sum() * np.exp(-_CLOCK_S / 400)
        return self.peak_hu * (first + self.tail * mixing)


@dataclass(frozen=True)
class Lesion:
    """A territory of low flow around ``centre_mm`` (MNI, given for the right side), within one hemisphere."""

    side: Side
    radius_mm: float = 38.0
    core_share: float = 0.5
    centre_mm: tuple[float, float, float] = (46.0, -8.0, 14.0)
    delay_factor: float = 1.0

    def severity(self, mni: Array, seed: int) -> Array:
        """From 0 for healthy tissue to 1, at MNI points (..., 3). ``core_share`` is the core's share of the radius."""
        rng = np.random.default_rng([seed, 3])
        points = mni * np.array([1 if self.side == "right" else -1, 1, 1], np.float32)
        offset = (points - np.array(self.centre_mm, np.float32)) / np.array([0.9, 1.25, 0.95], np.float32)
        reach = np.sqrt(np.square(offset).sum(axis=-1)) * (1 + 0.08 * ripples(points, rng, 50.0))
        outer = np.interp(
            np.minimum(self.radius_mm - reach, 2 * points[..., 0] - 8), (-6, -2, 2, 18), (0, 0.2, 0.4, 0.7)
        )
        inner = np.interp(self.core_share * self.radius_mm - reach, (-3, 1, 8), (0, 0.85, 1)) * (self.core_share > 0)
        return np.maximum(outer, inner * np.clip(outer / 0.4, 0, 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Circulation:
    """Concentration as a sum over kinds of tissue: ``amounts[kind] * curves[kind][level]``, voxel by voxel."""

    level: Array
    amounts: dict[str, Array]
    curves: dict[str, Array]
    true_maps: dict[str, Array]


def circulate(tissues: Tissues, bolus: Bolus, lesion: Lesion | None, seed: int) -> Circulation:
    """Pass the bolus through the head. The true maps are sums, to be divided by the share of parenchyma."""
    rng = np.random.default_rng([seed, 4])
    vigour, transit_shape = rng.uniform(0.8, 1.15), rng.uniform(2.0, 5.0)
    level = np.zeros(tissues.grid.shape, np.uint8)
    texture = np.ones(tissues.grid.shape, np.float32)
    inside = tissues.intracranial > 0
    texture[inside] += 0.08 * ripples(tissues.mni[inside], rng, 35.0)
    if lesion:
        level[inside] = np.rint(lesion.severity(tissues.mni[inside], seed) * (len(LEVELS) - 1))
    flow, volume, delay_s = (np.interp(LEVELS, _SEVERITY, knots) for knots in (_FLOW, _VOLUME, _DELAY_S))
    delay_s = delay_s * (lesion.delay_factor if lesion else 1)

    blood = bolus.blood()
    # Three quarters of the delay is a plain shift, and the rest is dispersion.
    fed = [_spread(np.interp(_CLOCK_S - 0.75 * delay, _CLOCK_S, blood), 0.25 * delay, 1.0) for delay in delay_s]
    amounts = {name: tissues.shares[name] for name in ("artery", "vein", "muscle")}
    curves = {
        "artery": bolus.artery_fill * np.array(fed) * np.sqrt(flow)[:, None],
        "vein": _spread(blood, bolus.vein_lag_s, 6.0) * volume[:, None] ** 2,
        "muscle": np.tile(0.015 * _spread(blood, 12.0, 2.0), (len(LEVELS), 1)),
    }
    true_maps = {name: np.zeros(tissues.grid.shape, np.float32) for name in ("cbf", "cbv", "tmax")}
    for name, (healthy_cbf, healthy_cbv, lag_s) in _HEALTHY.items():
        cbf, cbv = vigour * healthy_cbf * flow, healthy_cbv * volume
        mtt_s = 60 * cbv / cbf
        amounts[name] = tissues.shares[name] * texture
        inflow = [np.interp(_CLOCK_S - lag_s, _CLOCK_S, curve) for curve in fed]
        held = [np.cumsum(c - _spread(c, mtt, transit_shape)) for c, mtt in zip(inflow, mtt_s, strict=True)]
        curves[name] = np.array(held) * STEP_S * cbf[:, None] / 6000 / _HAEMATOCRIT_OVER_DENSITY
        true_maps["cbf"] += amounts[name] * cbf.astype(np.float32)[level]
        true_maps["cbv"] += amounts[name] * cbv.astype(np.float32)[level]
        true_maps["tmax"] += tissues.shares[name] * (lag_s + delay_s + mtt_s / 2).astype(np.float32)[level]
    return Circulation(level, amounts, curves, true_maps)


def _spread(curve: Array, mean_s: float, shape: float) -> Array:
    """The curve after passing through vessels with gamma-distributed transit times."""
    size = 2 * len(curve)
    response = (1 + 2j * np.pi * np.fft.rfftfreq(size, STEP_S) * mean_s / shape) ** -shape
    return np.fft.irfft(np.fft.rfft(curve, size) * response)[: len(curve)]
