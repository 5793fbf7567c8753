"""P(core) and P(hypoperfused) from the logistic models in Table 3 of Peerlings et al. (2022)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..image import Image, Mask
from ..perfusion.curves import placed_in
from .regions import Anatomy

PARAMETERS = ("cbf", "cbv", "mtt", "tmax")
_SAFE_EXPONENT = 80.0  # a larger one overflows float32
_LATEST_RELATIVE_TTP_S = 8.0  # a later median TTP counts from the scan's start, and not from the artery's peak


class Coefficients(NamedTuple):
    """In the paper's sign: P = 1 / (1 + e^z). Its TTP is a deconvolved time, which is our Tmax."""

    intercept: float
    cbf: float
    cbv: float
    mtt: float
    tmax: float

    def probability(self, *parameters: ArrayLike) -> Array:
        """From CBF, CBV, MTT and Tmax, in that order."""
        z = sum((c * np.asarray(values) for c, values in zip(self[1:], parameters, strict=True)), self.intercept)
        return 1 / (1 + np.exp(np.minimum(z, _SAFE_EXPONENT)))


PUBLISHED = {
    "isp": {
        "core": Coefficients(2.31, 0.06, 0.26, -0.09, -0.08),
        "hypoperfused": Coefficients(3.98, 0.04, 0.12, -0.21, -0.17),
    },
    "bsvd": {
        "core": Coefficients(2.58, 0.13, 0.57, -0.14, -0.32),
        "hypoperfused": Coefficients(3.09, 0.08, 0.30, -0.16, -0.38),
    },
    "nlr": {
        "core": Coefficients(3.45, 0.14, 0.66, -0.15, -0.39),
        "hypoperfused": Coefficients(4.16, 0.09, 0.28, -0.17, -0.48),
    },
}


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The two maps, not measured outside the parenchyma, and each one's volume. ``source`` labels them.

    Those that are ``is_own`` come from the same reading as the masks, and agree with them.
    """

    source: str
    core: Image
    hypoperfused: Image
    core_ml: float
    hypoperfused_ml: float
    is_own: bool = False

    @property
    def parts(self) -> dict[str, Image]:
        return {"p_core": self.core, "p_hypoperfused": self.hypoperfused}

    @property
    def summary(self) -> dict[str, Any]:
        # The two models were fitted apart, so nothing keeps the core within the hypoperfused tissue.
        return {
            "source": self.source,
            "is_own": self.is_own,
            "core_ml": round(self.core_ml, 2),
            "hypoperfused_ml": round(self.hypoperfused_ml, 2),
            "penumbra_ml": round(max(self.hypoperfused_ml - self.core_ml, 0.0), 2),
            "core_exceeds_hypoperfused": self.core_ml > self.hypoperfused_ml,
        }


def hemispheric_difference_ml(probability: Image, left: Mask) -> float:
    """The probabilistic volume: the absolute difference between the two hemispheres' sums."""
    sums = [probability.values_in(half).sum(dtype=float) for half in (left, ~left)]
    return float(abs(sums[0] - sums[1]) * left.grid.voxel_ml)


def published_for(settings: Mapping[str, Any]) -> str | None:
    """The row of ``PUBLISHED`` for maps with these ``Maps.settings``, if there is one."""
    if "method" in settings:
        return settings["method"] if settings["modality"] == "ct" and settings["method"] in PUBLISHED else None
    return "isp" if re.search(r"(?i)\bisp\b|intellispace", settings.get("software") or "") else None


def published_probabilities(
    maps: Mapping[str, Image], anatomy: Anatomy, settings: Mapping[str, Any]
) -> Probabilities | None:
    """None unless coefficients were published for maps with these settings, and all four maps are there."""
    row, parenchyma = published_for(settings), anatomy.parenchyma
    if "tmax" not in maps and "ttp" in maps and np.median(maps["ttp"].values_in(parenchyma)) < _LATEST_RELATIVE_TTP_S:
        maps = {**maps, "tmax": maps["ttp"]}
    if row is None or any(name not in maps for name in PARAMETERS):
        return None
    columns = [maps[name].values[parenchyma.values] for name in PARAMETERS]
    images = [placed_in(parenchyma, model.probability(*columns)) for model in PUBLISHED[row].values()]
    core_ml, hypoperfused_ml = (hemispheric_difference_ml(image, anatomy.left) for image in images)
    source = f"Peerlings et al. (2022), {row.upper().replace('BS', 'bS')}: published, not calibrated to this software"
    return Probabilities(source, images[0], images[1], core_ml, hypoperfused_ml)
