"""Whether an alignment can be trusted. Mutual information alone can't say: any two skulls share a great deal."""

import numpy as np

from ..base.arrays import Array
from ..base.parallel import thread_map
from ..image import Image, Mask
from .registration_metric import Match


def detail_agreement(first: Image, second: Image, brain: Mask) -> float:
    """The correlation of the fine detail deep in the brain, from 0 to 1, for two images on one grid.

    Sulci differ from person to person, and meet only when the pose is right. The sign is dropped, since CSF is bright
    in some images and dark in others.
    """
    inside = brain.eroded(4.0, in_plane=True) & first.measured() & second.measured()
    if inside.count < 500:
        return 0.0

    def detail(image: Image) -> Array:
        part = image.within(inside)
        values = part.smoothed(1.5).values_in(inside) - part.smoothed(4.0, in_plane=True).values_in(inside)
        # The rim of an infarct or a calcification, seen in one scan only, mustn't outweigh the rest.
        values = np.clip(values, *np.percentile(values, [2, 98]))
        return (values - values.mean()) / max(values.std(), 1e-4)

    ours, theirs = thread_map(detail, [first, second])
    return abs(float(np.mean(ours * theirs)))


def spread_mm(match: Match, pose: Array) -> float:
    """How far the pose moves, on average, when fitted again to the front, back, left or right half of the points."""
    offsets = match.points - match.points.mean(axis=0)
    along = offsets @ np.linalg.eigh(np.cov(offsets.T))[1][:, 1:]

    def moved_mm(half: Array) -> float:
        part = Match(match.points[half][::2], match.shades[half][::2], match.image, 20)
        return float(part.apart_mm(part.climb(pose[None], "rigid", step_mm=1.5, rounds=20)[0], pose))

    return float(np.mean(thread_map(moved_mm, [*(along > 0).T, *(along < 0).T])))
