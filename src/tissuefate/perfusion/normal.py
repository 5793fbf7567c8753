"""What each voxel would be like without a stroke.

Grey matter holds about twice the blood of white, and CSF none. The baseline tells them apart, and the better perfused
hemisphere shows what each brightness means in this scan, so no scale or threshold of brightness is assumed.
"""

import numpy as np

from ..anatomy.midline import Midline
from ..image import Image, Mask
from ..image.regional import regional_mean

_DETAIL_MM = 1.5  # enough smoothing to show the 8 HU between grey and white in a noisy baseline
_REGION_MM = 9.0  # wider than a gyrus, so that the hemispheres are alike at this scale
_OEDEMA_MM = 4.0  # narrow enough to show the oedema of a core as small as the putamen
_UNBLURRED = 0.65  # the share of a core's oedema that is left after that blur, in the outer cm that holds most of it
_ASYMMETRY = 0.012  # the share of their brightness by which healthy opposite regions differ: about 0.4 HU
_SHADING_MM = 25.0  # a coil's or the beam's shading changes no faster than this
_MOST_OEDEMA = 0.15  # the largest share of its brightness that fresh oedema takes from tissue
_CLASSES = 12  # of brightness, each with as many voxels
_LEAST_HALF = 0.25  # of the tissue: a hemisphere with less lies mostly outside the slab
_LEAST_BLOOD = 0.3  # of the mean: with less, a voxel is mostly CSF
# The opposite region has noise and anatomy of its own, so the hemisphere's mean weighs this much against it.
_MEAN_WEIGHT = 0.4


def normal_blood(baseline: Image, enhancement: Image, tissue: Mask, midline: Midline) -> Image:
    """Each voxel's expected enhancement, where the mean of healthy ``tissue`` is 1."""
    grid, density = baseline.grid, baseline.smoothed(_DETAIL_MM, in_plane=True)
    level = regional_mean(density, tissue, _OEDEMA_MM)
    # Oedema darkens the core, which would make its grey matter pass for white.
    darker = _opposite(level, midline).values - (1 + _ASYMMETRY) * level.values
    restored = Image(density.values + np.nan_to_num(np.clip(darker / _UNBLURRED, 0, _MOST_OEDEMA * level.values)), grid)
    brightness = Image(restored.values / regional_mean(restored, tissue, _SHADING_MM).values, grid)

    healthy = better_half(enhancement, tissue & brightness.measured(), midline).values
    order = np.argsort(brightness.values[healthy])
    bright, blood = (
        np.array([part.mean() for part in np.array_split(image.values[healthy][order], min(_CLASSES, len(order)))])
        for image in (brightness, enhancement)
    )
    expected = np.interp(np.nan_to_num(brightness.values, nan=1), bright, blood / blood.mean())
    return Image(np.maximum(expected, _LEAST_BLOOD), grid)


def relative_to_normal(image: Image, healthy: Mask, midline: Midline) -> Image:
    """Each voxel over the level of ``healthy`` tissue opposite it, or where there is none, over its mean."""
    mean = float(image.values_in(healthy).mean())
    opposite = _opposite(regional_mean(image, healthy, _REGION_MM, prior=(mean, _MEAN_WEIGHT)), midline)
    return Image(image.values / np.nan_to_num(opposite.values, nan=mean), image.grid)


def better_half(image: Image, tissue: Mask, midline: Midline) -> Mask:
    """The ``tissue`` of the hemisphere in which ``image`` is higher."""
    left = midline.left(tissue.grid)
    halves = [half for half in (tissue & left, tissue - left) if half.count >= _LEAST_HALF * tissue.count]
    return max(halves, key=lambda half: image.values_in(half).mean())


def _opposite(image: Image, midline: Midline) -> Image:
    return image.resampled_to(image.grid, midline.mirror())
