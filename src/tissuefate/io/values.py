"""What stored numbers mean: whether they are CT or MRI, and can be analysed."""

from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.spelling import named
from .scan import Modality

AIR_HU = -1024
# Even the extended CT scale ends below this, so anything higher is negative padding that was read as unsigned.
HIGHEST_HU = 31000
PADDING_NOTE = "Padding outside the field of view was turned into air."


def measured(values: Array) -> Array:
    """A float32 copy, with NaN for all that isn't finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        copy = values.astype(np.float32, order="C")
    copy[np.isinf(copy)] = np.nan
    return copy


def has_air(values: Array) -> bool:
    return bool(values.size and np.mean(values < -500) > 0.005)


def modality_of(where: Path, values: Array) -> Modality:
    """CT has air, or brain near 35 HU that contrast brightens. In DSC-MRI contrast darkens the brain."""
    curves = _sample(values)
    still = np.median(curves, axis=0)
    if has_air(still):
        return "ct"
    if (still > 5).any():
        level, mean = np.median(still[still > 5]), curves.clip(0).mean(axis=1)
        # A bolus leaves the levels of both ends, unlike drift or MRI's approach to its steady state.
        rise, fall = mean.max() - max(mean[0], mean[-1]), min(mean[0], mean[-1]) - mean.min()
        could_be_ct = 15 < level < 80
        is_floored = still.min() < -5 and np.mean(still == still.min()) > 0.05
        if could_be_ct and (is_floored or rise > max(2 * fall, 0.005 * mean[0])):
            return "ct"
        if fall > max(2 * rise, (0.05 if could_be_ct else 0.015) * mean[0]):
            return "mr"
    raise InputError(
        f"{where}: neither the header nor the values say whether this is CT or DSC-MRI. "
        f"Give {named.modality} ct or {named.modality} mr."
    )


def check_hounsfield(where: Path, values: Array) -> None:
    first = _sample(values[:1])
    if first.min() > -500 and np.mean(np.abs(first - 1050) < 100) > 5 * np.mean(np.abs(first - 45) < 25):
        raise InputError(
            f"{where}: soft tissue lies near 1,000, so these values aren't Hounsfield units. "
            "Export the scan again with its rescale intercept."
        )


def check_baseline(where: Path, values: Array) -> None:
    """Refuse a series that starts as nothing but noise about 0, wherever it changes at all."""
    curves = _sample(values)
    curves = curves[:, np.ptp(curves, axis=0) > 0]
    # The second frame too, since a blank first one is only a missing image.
    if curves.size and all(
        np.mean(frame <= 0) > 1 / 3 and np.quantile(np.abs(frame), 0.95) < np.median(np.ptp(curves, axis=0))
        for frame in curves[:2]
    ):
        raise InputError(
            f"{where}: the first frames are near 0 everywhere, so the baseline has been subtracted. Brain, CSF and "
            "motion can't be found without it. Give the series as it was reconstructed."
        )


def _sample(values: Array) -> Array:
    """The curves (frame, voxel) of some tens of thousands of voxels."""
    stride = max(1, round((values[0].size / 30_000) ** 0.5))
    return values[:, :, ::stride, ::stride].reshape(len(values), -1).astype(np.float32)
