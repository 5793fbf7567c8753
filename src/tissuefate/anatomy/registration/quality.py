"""Whether an alignment can be trusted. Mutual information alone can't say: any two skulls share a great deal."""

import numpy as np

from ...base.arrays import Array
from ...base.parallel import thread_map
from ...image import Image, Mask
from .metric import Match

_BLOCK_MM = 20.0


def detail_agreement(first: Image, second: Image, brain: Mask) -> float:
    """The correlation of the fine detail deep in the brain, from 0 to 1, for two images on one grid.

    Sulci differ from person to person, and meet only when the pose is right. The sign is dropped, since CSF is bright
    in some images and dark in others.
    """
    inside = brain.eroded(4.0, in_plane=True) & first.measured() & second.measured()
    if inside.count < 500:
        return 0.0

    # Energy is compared block by block, so that an infarct seen in one scan only spoils just its own blocks.
    corners = (np.argwhere(inside.values) * inside.grid.spacing_mm // _BLOCK_MM).astype(int)
    block = np.ravel_multi_index(tuple(corners.T), corners.max(axis=0) + 1)
    unit_noise = Image(np.random.default_rng(0).standard_normal(inside.grid.shape, np.float32), inside.grid)
    noise_gain = _detail(unit_noise, inside).var()
    details = [_detail(image, inside) for image in (first, second)]
    energies = []
    for image, detail in zip((first, second), details, strict=True):
        total = np.bincount(block, detail**2)
        # Noise lowers a correlation though nothing is out of line, so its share is taken off, within reason.
        noise = np.bincount(block) * noise_gain * _noise_sd(image.within(inside).values) ** 2
        energies.append(np.maximum(total - noise, total / 4))
    return float(
        min(abs(float(details[0] @ details[1])) / (np.sqrt(energies[0] * energies[1]).sum() + 1e-8 * len(block)), 1.0)
    )


def _detail(image: Image, inside: Mask) -> Array:
    part = image.within(inside)
    values = part.smoothed(1.5).values_in(inside) - part.smoothed(4.0, in_plane=True).values_in(inside)
    return values - values.mean()


def _noise_sd(values: Array) -> float:
    """From the mixed difference within each slice, which cancels anatomy nearly everywhere."""
    difference = np.abs(np.diff(np.diff(values, axis=1), axis=2))
    known = difference[np.isfinite(difference)]
    return 1.4826 * float(np.median(known)) / 2 if known.size else 0.0


def spread_mm(match: Match, pose: Array) -> float:
    """How far the pose moves, on average, when fitted again to the front, back, left or right half of the points."""
    offsets = match.points - match.points.mean(axis=0)
    along = offsets @ np.linalg.eigh(np.cov(offsets.T))[1][:, 1:]

    def moved_mm(half: Array) -> float:
        part = Match(match.points[half][::2], match.shades[half][::2], match.image, 20)
        return float(part.apart_mm(part.climb(pose[None], "rigid", step_mm=1.5, rounds=20)[0], pose))

    return float(np.mean(thread_map(moved_mm, [*(along > 0).T, *(along < 0).T])))
