"""Every voxel feature, by name. Stored models rely on these definitions: add a new name rather than change one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ..base.errors import InputError
from ..image import Image, Mask
from ..image.quantities import MAP_NAMES, QUANTITIES
from .case import Blocks

Normalisation = Literal["none", "hemisphere", "mirror"]

# A distance to nothing is undefined, so it stands as the width of a brain.
FAR_MM = 150.0
# Each map's label, unit, and whether infarction goes with high values (1) or low ones (-1).
MAPS = {
    name: (one.label, one.unit, 1 if one.rises_in_ischaemia else -1)
    for name in ("adc", *MAP_NAMES)
    if (one := QUANTITIES[name])
}
TIMES = ("mtt", "tmax", "ttp")
CLINICAL = ("nihss", "age", "sex", "onset_minutes")
_SCALES_MM = {"near": 2.5, "around": 6.0, "wide": 14.0}
_LEAST_REFERENCE_ML = 0.5
_LATE_S = 4.0


class Surroundings:
    """A case's images under one normalisation, each computed once."""

    def __init__(self, case: Blocks, normalisation: Normalisation) -> None:
        self.case, self.normalisation = case, normalisation
        self._images: dict[tuple[str, ...], Image] = {}

    def map(self, name: str) -> Image:
        return self._once(self._map, name)

    def blurred(self, name: str, scale: str) -> Image:
        return self._once(self._blurred, name, scale)

    def asymmetry(self, name: str) -> Image:
        """Against the mirrored place, which has the same anatomy. Where that wasn't measured, against the norm."""
        near, case = self.blurred(name, "near"), self.case
        mirrored = self.blurred(name, "around").resampled_to(case.grid, case.midline.mirror(), nearest=True).values
        mirrored = np.where(np.isfinite(mirrored), mirrored, np.nanmedian(near.values[case.inside.values]))
        if name in TIMES:
            return Image(near.values - mirrored, case.grid)
        return Image(near.values / np.maximum(mirrored, 0.05 * np.nanmedian(np.abs(mirrored))), case.grid)

    def depth(self) -> Image:
        """How far inside the delayed tissue, or outside if negative. Collaterals reach a lesion from its edge."""
        case, tmax = self.case, self.case.images["tmax"].smoothed(_SCALES_MM["near"])
        late = (tmax.above(self._mean(tmax, case.opposite) + _LATE_S) & case.affected).without_specks(1.0)
        return Image(_distance(case.inside - late).values - _distance(late).values, case.grid)

    def lateness(self) -> Image:
        """TTP may count from the start of the scan, so only its excess compares between patients."""
        ttp = self.case.images["ttp"]
        return Image(ttp.values - self._mean(ttp, self.case.opposite), ttp.grid)

    def _once(self, compute: Callable[..., Image], *key: str) -> Image:
        # A cache around a bound method would be a cycle, and keep each patient's images until the collector runs.
        if key not in self._images:
            self._images[key] = compute(*key)
        return self._images[key]

    def _map(self, name: str) -> Image:
        image, case = self.case.images[name], self.case
        # The baseline has no common scale in MRI, and little in CT.
        if self.normalisation == "none" and name != "baseline":
            return image
        reference = case.opposite
        if self.normalisation == "mirror":
            mirrored = case.core.resampled_to(case.grid, case.midline.mirror()) & reference & image.measured()
            reference = mirrored if mirrored.volume_ml >= _LEAST_REFERENCE_ML else reference
        mean = self._mean(image, reference)
        return Image(image.values - mean if name in TIMES else image.values / mean, case.grid)

    def _blurred(self, name: str, scale: str) -> Image:
        """A Gaussian mean over the parenchyma of the voxel's own hemisphere, since territories end at the midline."""
        case, image = self.case, self.map(name)
        weights = np.where(image.measured().values, case.parenchyma.values + np.float32(1e-3), 0)
        result = np.full(case.grid.shape, np.nan, np.float32)
        for half in (case.inside & case.left, case.inside - case.left):
            total, weight = (
                Image(values, case.grid).within(half).smoothed(_SCALES_MM[scale]).values[half.values]
                for values in (np.nan_to_num(image.values) * weights, weights)
            )
            result[half.values] = total / np.where(weight > 0, weight, np.nan)
        return Image(result, case.grid)

    @staticmethod
    def _mean(image: Image, reference: Mask) -> float:
        values = image.values_in(reference)
        if len(values) * image.grid.voxel_ml < _LEAST_REFERENCE_ML:
            raise InputError("The opposite hemisphere wasn't measured, so nothing can be normalised. Check the maps.")
        return float(values.mean(dtype=float))


@dataclass(frozen=True)
class Feature:
    """``needs`` is the image or clinical value that it is made from.

    ``direction`` is 1 if physiology says that risk can only rise with it, -1 if fall, and 0 if neither.
    """

    label: str
    unit: str
    needs: str
    direction: int
    compute: Callable[[Surroundings], Image | float]

    def unit_under(self, normalisation: Normalisation) -> str:
        return "ratio" if normalisation != "none" and self.needs in MAPS and self.needs not in TIMES else self.unit


def _distance(region: Mask) -> Image:
    return Image(np.fmin(region.distance_mm().values, FAR_MM), region.grid)


def _clinical(name: str, around: Surroundings) -> float:
    value = around.case.clinical[name]
    return float(value == "F" if name == "sex" else value)


def _of_map(name: str, label: str, unit: str, direction: int) -> dict[str, Feature]:
    features = {name: Feature(label, unit, name, direction, lambda around: around.map(name))}
    for scale, mm in _SCALES_MM.items():
        blur = partial(lambda scale, around: around.blurred(name, scale), scale)
        features[f"{name}_{scale}"] = Feature(f"{label} within {mm:g} mm", unit, name, direction, blur)
    unit, label = unit if name in TIMES else "ratio", f"{label} against the mirrored place"
    return features | {f"{name}_mirror": Feature(label, unit, name, direction, lambda around: around.asymmetry(name))}


FEATURES = {
    **{key: feature for name, facts in MAPS.items() for key, feature in _of_map(name, *facts).items()},
    **_of_map("baseline", "Baseline", "ratio", 0),
    "distance": Feature("Distance to core", "mm", "core", -1, lambda around: _distance(around.case.core)),
    "rttp": Feature("rTTP", "s", "ttp", 1, Surroundings.lateness),
    "depth": Feature("Depth in delayed tissue", "mm", "tmax", 1, Surroundings.depth),
    "white_matter": Feature("White matter", "probability", "white_matter", 0, lambda a: a.case.images["white_matter"]),
    "region": Feature("Region", "label", "regions", 0, lambda around: around.case.images["regions"]),
    "parenchyma": Feature("Parenchyma in the voxel", "share", "", 1, lambda around: around.case.parenchyma),
    "fluid": Feature("Tissue within 2.5 mm", "share", "", 0, lambda around: around.case.tissue.smoothed(2.5)),
    "nihss": Feature("NIHSS", "points", "nihss", 1, partial(_clinical, "nihss")),
    "age": Feature("Age", "years", "age", 0, partial(_clinical, "age")),
    "sex": Feature("Sex", "1 for female", "sex", 0, partial(_clinical, "sex")),
    "onset_minutes": Feature("Onset to scan", "min", "onset_minutes", 1, partial(_clinical, "onset_minutes")),
}
WINDER = ("adc", "distance", "white_matter", "region", "cbv", "mtt", "tmax", "cbf", *CLINICAL)
CONTEXT = (
    *(
        f"{name}{kind}"
        for name in ("adc", "cbf", "cbv", "tmax")
        for kind in ("", "_near", "_around", "_wide", "_mirror")
    ),
    *("mtt", "mtt_near", "ttp_near", "ttp_mirror", "baseline", "baseline_near", "baseline_mirror"),
    *("distance", "depth", "white_matter", "parenchyma", "fluid", "onset_minutes"),
)
