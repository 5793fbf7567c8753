"""Other software's maps: which voxels were measured, and whether the scale can be true."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np

from ..base.notes import Notes
from ..image import Image, Mask
from .maps import LABELS

# The unit, the range that a whole brain's median can lie in, and the most that its 99th percentile can be.
_PHYSIOLOGICAL = {
    "cbf": ("mL/100 mL/min", 7.0, 95.0, np.inf),
    "cbv": ("mL/100 mL", 0.6, 9.0, np.inf),
    "mtt": ("s", 1.5, 18.0, np.inf),
    "tmax": ("s", -3.0, 8.0, 60.0),
    "ttp": ("s", -5.0, 70.0, np.inf),
}
# These may be counted from another curve's time, so zero and a little below are real values.
_DELAYS, _EARLIEST_S = ("tmax", "ttp"), -10.0


def measured_parts(stored: Mapping[str, Image], scales: Mapping[str, float]) -> dict[str, Image]:
    """The maps, which share an axial grid, times their scales and with NaN wherever the software measured nothing."""
    maps, zeros = {}, {}
    for name, image in stored.items():
        scaled = Image(image.values * np.float32(scales.get(name, 1.0)), image.grid)
        plausible = scaled.above(_EARLIEST_S if name in _DELAYS else 0.0)
        maps[name] = scaled.within(plausible & Mask(image.values != _background(image), image.grid))
        zeros[name] = Mask(image.values == 0, image.grid)
    flows = [image.measured() for name, image in maps.items() if name not in _DELAYS]
    for name in set(_DELAYS) & set(maps):
        image = maps[name]
        # A delay of exactly 0 is real where flow was measured, unless it is a hole in the middle of delayed tissue.
        covered = reduce(or_, flows) if flows else image.measured().closed(4.0, in_plane=True).filled()
        real = (zeros[name] & covered) - image.above(6.0).opened(2.0, in_plane=True).filled()
        maps[name] = Image(np.where(zeros[name].values, np.where(real.values, 0, np.nan), image.values), image.grid)
    return maps


def off_scale(maps: Mapping[str, Image], brain: Mask) -> dict[str, str]:
    """What is wrong with each map whose values in the brain can't be in its unit, and the option that mends it."""
    wrong = {}
    for name, image in maps.items():
        unit, low, high, top = _PHYSIOLOGICAL[name]
        median, peak = np.percentile(image.values_in(brain), [50, 99])
        factors = [f for f in (1, 0.1, 0.01, 0.001, 10, 100) if low <= median * f <= high and peak * f <= top]
        if factors[:1] != [1]:
            hint = (
                f"If it is stored times {1 / factors[0]:g}, prepare with --{name}-scale {factors[0]:g}."
                if factors
                else f"Give the factor that turns it into {unit} with --{name}-scale."
            )
            wrong[name] = (
                f"The imported {LABELS[name]} has a median of {median:.3g} and a 99th percentile of {peak:.0f} in the "
                f"brain, a scale that can't be physiological in {unit}. {hint}"
            )
    return wrong


def note_gaps(maps: Mapping[str, Image], tissue: Mask, notes: Notes) -> None:
    gaps = {name: (tissue - image.measured()).volume_ml for name, image in maps.items()}
    if listing := ", ".join(f"{ml:.0f} mL in {LABELS[name]}" for name, ml in gaps.items() if ml >= 1):
        notes.add(
            f"Tissue with no usable value in the imported maps counts as not measured: {listing}.",
            "review" if max(gaps.values()) > 0.3 * tissue.volume_ml else "ok",
        )


def _background(image: Image) -> float:
    """The one value that fills most of the slices' borders; NaN if there is none."""
    border = np.concatenate([image.values[:, [0, -1]].ravel(), image.values[:, :, [0, -1]].ravel()])
    values, counts = np.unique(border, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() > 0.5 * border.size else np.nan
