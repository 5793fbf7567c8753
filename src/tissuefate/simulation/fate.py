"""Which tissue dies. The law must not be tuned to suit a model."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from ..image import Image, Mask
from .patient import Truth

NULL_PROBABILITY = 1 / 11
_NEVER_MINUTES = 1440.0
_PATCH_MM = 5.0
# The share of chance that a patient's voxels have in common, as collaterals and blood pressure are.
_SHARED = 0.15


@dataclass(frozen=True)
class Course:
    """Minutes from onset to the scan, and from the scan until flow returns; None if it never does."""

    onset_minutes: float
    reperfusion_minutes: float | None


def infarct_probability(truth: Truth, course: Course) -> Image:
    """Each voxel's true chance of infarction; 0 outside the parenchyma.

    logit = 8 (0.4 - flow) + 0.35 (min(Tmax, 16) - 10) - 0.8 white + 1.3 ln(minutes / 240). ``flow`` is relative to
    healthy tissue of the same kind, ``white`` is the share of white matter, and ``minutes`` the time without flow.
    The chance fades to 0 as Tmax falls from 6 to 4 s.
    """
    white, tmax_s = truth.white_share.values, truth.tmax.values
    flow = truth.rcbf.values / (1.3 - 0.76 * white)
    wait = _NEVER_MINUTES if course.reperfusion_minutes is None else course.reperfusion_minutes
    logit = 8 * (0.4 - flow) + 0.35 * (np.minimum(tmax_s, 16) - 10) - 0.8 * white
    logit += 1.3 * np.log((course.onset_minutes + wait) / 240)
    return Image(np.nan_to_num(special.expit(logit) * np.clip((tmax_s - 4) / 2, 0, 1)), truth.tmax.grid)


def null_probability(truth: Truth) -> Image:
    """The same chance for all the parenchyma of the affected hemisphere, whatever its state."""
    affected = truth.parenchyma & (truth.left if truth.side == "left" else ~truth.left)
    return Image(affected.values * NULL_PROBABILITY, affected.grid)


def draw_infarct(probability: Image, seed: int, *, shared: float = _SHARED) -> Mask:
    """One outcome, in compact patches. Over many seeds each voxel dies with exactly its ``probability``."""
    rng, grid = np.random.default_rng([seed, 9]), probability.grid
    sigma, impulse = _PATCH_MM / grid.spacing_mm, np.zeros(grid.shape)
    impulse[0, 0, 0] = 1
    field, response = (
        ndimage.gaussian_filter(values, sigma, mode="wrap") for values in (rng.standard_normal(grid.shape), impulse)
    )
    score = np.sqrt(1 - shared) * field / np.linalg.norm(response) + np.sqrt(shared) * rng.standard_normal()
    return Mask(special.ndtr(score) < probability.values, grid)
