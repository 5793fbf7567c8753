"""One scan of a head onto another, by mutual information, with a score that tells whether it worked."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from ...base.arrays import Array
from ...base.checks import check_choice
from ...base.errors import InputError
from ...base.notes import Note, Notes, Quality
from ...base.parallel import thread_map
from ...image import Image, Mask, Transform
from .metric import Match
from .quality import agreement, spread_mm
from .search import all_turns, likely_turns, match_of, search_both_ways
from .view import THICKER, View, scatter

Model = Literal["rigid", "similarity"]

# Each pair is the limit for "review" and for "failed". Strangers reach a score of about 0.6.
_SCORE = (0.75, 0.7)
# Strangers reach a z of about 2, and more only where halves of the head pull apart. So each mm of spread adds 1.
_MIRROR_Z = (3.0, 2.5)
# A head that scores this against its own mirror image, as only phantoms and templates do, is judged by score alone.
_SYMMETRIC, _SYMMETRIC_SCORE = 0.9, (0.45, 0.35)
# What brains score in a wrong pose.
_CHANCE_SCORE = 0.1
_CLEARLY_BETTER = 0.05
_SMALLEST_BRAIN_ML = 20.0


@dataclass(frozen=True)
class Registration:
    """``transform`` takes the moving scan's world to the fixed one's.

    ``score`` is how well fine detail inside the brain agrees, from 0 to 1, and ``mirrored_score`` the same with left
    and right swapped. ``mirror_z`` is by how many standard errors the edges agree better unswapped, and ``symmetry``
    the score of the head against its own mirror image. ``spread_mm`` is how far the answer moves when half of the head
    is left out. ``overlap`` is the share of the thinner scan's brain that the other covers, and ``coverage`` the share
    of the fixed scan's.
    """

    transform: Transform
    score: float
    mirrored_score: float
    spread_mm: float
    overlap: float
    coverage: float
    mirror_z: float
    symmetry: float

    @property
    def scale(self) -> float:
        """The factor by which lengths grow."""
        return float(np.cbrt(np.linalg.det(self.transform.matrix)))

    @property
    def turn_deg(self) -> float:
        cosine = (np.trace(self.transform.matrix[:3, :3]) / self.scale - 1) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    @property
    def doubts(self) -> list[Note]:
        """Each reason not to trust the result."""
        growth = self.scale - 1
        review_score, failed_score = _SYMMETRIC_SCORE if self.symmetry > _SYMMETRIC else _SCORE
        # Either measure can show that the brains are one: the number of limits missed is that of the better one.
        missed = min(
            sum(self.mirror_z < limit + self.spread_mm or self.score < _CHANCE_SCORE for limit in _MIRROR_Z),
            (self.score < review_score) + (self.score < failed_score),
        )
        swapped = self.mirror_z < -2 * _MIRROR_Z[1] and self.mirrored_score > self.score + _CLEARLY_BETTER
        # Each row: what was measured (more is worse), the limits for "review" and "failed", and what to say.
        checks = [
            (missed, 0, 1, f"the brains agree no better than two people's can (score {self.score:.2f})"),
            (self.spread_mm, 3.0, 5.0, f"parts of the head disagree about the alignment by {self.spread_mm:.1f} mm"),
            (-self.overlap, -0.5, -0.2, f"only {self.overlap:.0%} of the thinner scan overlaps the other"),
            (abs(growth), 0.04, 0.15, f"the two heads differ in size by {growth:+.0%}"),
            (swapped, 0, 0, "the scans fit better with left and right swapped, so one header may be wrong"),
        ]
        return [
            Note(f"Check the registration: {text}.", "failed" if value > failed else "review")
            for value, review, failed, text in checks
            if value > review
        ]

    @property
    def verdict(self) -> Quality:
        return Notes(self.doubts).quality


class _Fit(NamedTuple):
    """A pose, and the head's ``shades`` and ``brain`` as it puts them on the slab's grid."""

    pose: Array
    match: Match
    shades: Image
    brain: Mask


def register(
    moving: Image,
    fixed: Image,
    *,
    model: Model = "rigid",
    moving_brain: Mask | None = None,
    fixed_brain: Mask | None = None,
) -> Registration:
    """Align two CT or MR images of one head. Either may be a slab, and their coordinates needn't be related.

    The result is the same on every run. Brain masks, where the caller has them, replace the ones found here.
    """
    check_choice("model", model, get_args(Model))
    views = thread_map(lambda pair: View.of(*pair), [(moving, moving_brain), (fixed, fixed_brain)])
    for name, view in zip(("moving", "fixed"), views, strict=True):
        if view.brain.volume_ml < _SMALLEST_BRAIN_ML or min(view.brain.grid.shape) < 2:
            raise InputError(
                f"The {name} image shows no brain in two or more slices. Give a CT or MR image of the head, "
                "and check its voxel sizes."
            )
    from_moving = _is_slab(*views)
    best = _attempt(views, from_moving, likely_turns(), model)
    # A brain mask can be wrong about which scan that is, and a header about which way is up or forward.
    for way, turns in ((not from_moving, likely_turns), (from_moving, all_turns)):
        if not best.doubts:
            break
        other = _attempt(views, way, turns(), model)
        # The choice is blind to which of head and mirror image won, or a stranger would get three chances.
        gain = max(other.score, other.mirrored_score) - max(best.score, best.mirrored_score)
        if other.overlap > 0.5 and (gain > _CLEARLY_BETTER or (best.verdict == "review" and not other.doubts)):
            best = other
    return best


def _is_slab(view: View, other: View) -> bool:
    """Whether points should come from ``view``. The choice doesn't depend on which scan is the fixed one."""
    # From the scan that covers less, nearly all have somewhere to land.
    if not 0.8 < (coverage := view.brain.volume_ml / other.brain.volume_ml) < 1 / 0.8:
        return coverage < 1
    # Thick slices interpolate badly.
    if not 1 / THICKER < (thickness := view.shades.grid.spacing_mm[0] / other.shades.grid.spacing_mm[0]) < THICKER:
        return bool(thickness > 1)
    fineness = view.shades.grid.voxel_ml / other.shades.grid.voxel_ml
    return coverage < 1 if abs(fineness - 1) < 0.01 else fineness < 1


def _attempt(views: list[View], from_moving: bool, turns: Array, model: Model) -> Registration:
    """One search, with points taken from the moving or from the fixed view."""
    slab, head = views if from_moving else views[::-1]
    heads = [head, head.mirrored()]
    starts = zip(heads, search_both_ways(slab, heads, turns), strict=True)
    fit, mirrored = thread_map(lambda start: _fit(slab, *start, model), list(starts))
    transform = Transform(fit.pose if from_moving else np.linalg.inv(fit.pose), "moving", "fixed")
    coverage = np.isfinite(views[0].shades.at(transform.inverse()(scatter(views[1].brain, 5000)))).mean()
    found = agreement(slab.shades, fit.shades, mirrored.shades, slab.brain & fit.brain & mirrored.brain)
    return Registration(
        transform,
        spread_mm=spread_mm(fit.match, fit.pose),
        overlap=(slab.brain & fit.shades.measured()).count / slab.brain.count,
        coverage=float(coverage),
        **found,
    )


def _fit(slab: View, head: View, pose: Array, model: Model) -> _Fit:
    grid = slab.shades.grid
    sliced = head.in_slices_of(grid, pose)
    match = replace(
        match_of(slab.denoised, slab.surroundings, sliced.shades, 40_000, 32, on_slices=sliced is not head),
        detail=match_of(slab.detail, slab.interior, sliced.detail, 15_000, 12, on_slices=sliced is not head),
    )
    pose = match.climb(pose[None], model, step_mm=1.0, rounds=40)[0]
    to_slab = Transform(pose, "slab", "head").inverse()
    return _Fit(pose, match, sliced.shades.resampled_to(grid, to_slab), head.brain.resampled_to(grid, to_slab))
