"""Volumes, ratios and the imaging profiles of the trials."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

from ..image import Mask
from .regions import Regions

Verdict = Literal["meets", "does not meet", "borderline", "needs age and NIHSS"]

# By method, how far below and above the reading the truth may lie: for the core as shares of the hypoperfused volume,
# and for that volume in mL beyond bSVD's error. They follow the limits of agreement on simulated patients, in
# docs/validation.md and docs/deconvolution.md.
_ERRORS: dict[str, dict[str, tuple[float, float]]] = {
    "bsvd": {"core": (0.0, 0.16), "hypoperfused": (0, 0)},
    "osvd": {"core": (0.0, 0.16), "hypoperfused": (0, 0)},
    "ssvd": {"core": (0.02, 0.14), "hypoperfused": (20, 20)},
    "nlr": {"core": (0.25, 0.16), "hypoperfused": (10, 0)},
    "bayes": {"core": (0.1, 0.06), "hypoperfused": (0, 0)},
    "arrival-sensitive": {"core": (1.0, 0.3), "hypoperfused": (30, 0)},
}
# An ADC map marks more of the lesion as CSF, so with one the true volume may lie further above.
_LOST_TO_ADC_ML = 12.0


@dataclass(frozen=True)
class Volumes:
    """In mL. A ratio with a zero denominator is None."""

    core_ml: float
    hypoperfused_ml: float
    penumbra_ml: float
    mismatch_ratio: float | None
    hypoperfusion_intensity_ratio: float | None
    tmax_over_s_ml: dict[int, float]
    rcbf_under_percent_ml: dict[int, float]


def measure(regions: Regions, brain: Mask) -> Volumes:
    """Measure the regions on the grid of ``brain``, where they are saved."""

    def ml(region: Mask) -> float:
        return round((region.resampled_to(brain.grid) & brain).volume_ml, 2)

    def ratio(over: float, under: float) -> float | None:
        return round(over / under, 3) if under else None

    core_ml, hypoperfused_ml = ml(regions.core), ml(regions.hypoperfused)
    tmax_ml = {seconds: ml(region) for seconds, region in regions.tmax_over.items()}
    return Volumes(
        core_ml=core_ml,
        hypoperfused_ml=hypoperfused_ml,
        penumbra_ml=ml(regions.penumbra),
        mismatch_ratio=ratio(hypoperfused_ml, core_ml),
        hypoperfusion_intensity_ratio=ratio(tmax_ml[10], tmax_ml[6]),
        tmax_over_s_ml=tmax_ml,
        rcbf_under_percent_ml={percent: ml(region) for percent, region in regions.rcbf_under.items()},
    )


def plausible_core_ml(core_ml: float, hypoperfused_ml: float, method: str, diffusion: bool) -> tuple[float, float]:
    """Where the true core lies, if it came from this deconvolution method or else from ``diffusion``."""
    if diffusion:
        return max(0.85 * core_ml - 1, 0.0), 1.15 * core_ml + 1
    less, more = (5.0 + share * hypoperfused_ml for share in _ERRORS[method]["core"])
    return max(core_ml - less, 0.0), min(core_ml + more + 0.15 * core_ml, max(hypoperfused_ml, core_ml))


def _plausible_hypoperfused_ml(hypoperfused_ml: float, method: str, diffusion: bool) -> tuple[float, float]:
    below, above = _ERRORS[method]["hypoperfused"]
    above += _LOST_TO_ADC_ML * diffusion
    less, more = (min(10.0 + 0.08 * hypoperfused_ml + extra, 3.0 + hypoperfused_ml) for extra in (below, above))
    return max(hypoperfused_ml - less, 0.0), hypoperfused_ml + more


def trial_profiles(
    core_ml: float,
    hypoperfused_ml: float,
    age: float | None,
    nihss: int | None,
    method: str = "bsvd",
    diffusion: bool = False,
) -> dict[str, Verdict]:
    """Whether the volumes meet each trial's imaging profile; borderline if the measurement's error could decide it."""
    cores_ml = plausible_core_ml(core_ml, hypoperfused_ml, method, diffusion)
    corners = list(product(cores_ml, _plausible_hypoperfused_ml(hypoperfused_ml, method, diffusion)))

    def verdict(meets: Callable[[float, float], bool]) -> Verdict:
        outcomes = {meets(*volumes) for volumes in [(core_ml, hypoperfused_ml), *corners]}
        return "borderline" if len(outcomes) > 1 else "meets" if outcomes.pop() else "does not meet"

    # Ratios are written as products, so that with no core the mismatch volume decides.
    profiles = {
        "DEFUSE 3": verdict(lambda core, whole: core < 70 and whole >= 1.8 * core and whole - core >= 15),
        "EXTEND-IA": verdict(lambda core, whole: core < 70 and whole > 1.2 * core and whole - core > 10),
    }
    if age is None or nihss is None:
        return profiles | {"DAWN": "needs age and NIHSS"}
    limit_ml = 0 if nihss < 10 else 21 if age >= 80 else 31 if nihss < 20 else 51
    return profiles | {"DAWN": verdict(lambda core, _: core < limit_ml)}
