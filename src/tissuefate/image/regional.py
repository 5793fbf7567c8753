"""The level of an image in a region, around every voxel."""

import numpy as np

from .volume import Image, Mask

# Blocks this wide, as a share of the Gaussian's SD, lose nothing that it would keep.
_BLOCK = 0.75


def regional_mean(image: Image, region: Mask, sigma_mm: float, *, prior: tuple[float, float] = (0.0, 0.0)) -> Image:
    """The Gaussian mean of the measured values in ``region``, also outside it; not measured where none is in reach.

    ``prior`` is a value and a weight to mix in, where a neighbourhood full of the region weighs 1.
    """
    grid, known = image.grid, region.values & np.isfinite(image.values)
    factors = grid.factors_for(_BLOCK * sigma_mm, _BLOCK * sigma_mm)
    total, weight = (
        Image(values, grid).binned(factors).smoothed(sigma_mm) for values in (np.where(known, image.values, 0), known)
    )
    with np.errstate(invalid="ignore"):
        return Image((total.values + prior[0] * prior[1]) / (weight.values + prior[1]), total.grid).resampled_to(grid)


def median_in(image: Image, region: Mask, every: int = 7) -> float:
    """The median of a sample of the region's measured values, which is quicker than that of all."""
    return np.median(image.values_in(region)[::every])


def block_means(image: Image, factors: tuple[int, int, int]) -> Image:
    """The mean of the measured values in each block; not measured if it has none."""
    total, share = (
        Image(part, image.grid).binned(factors) for part in (np.nan_to_num(image.values), image.measured().values)
    )
    with np.errstate(invalid="ignore"):
        return Image(total.values / share.values, total.grid)
