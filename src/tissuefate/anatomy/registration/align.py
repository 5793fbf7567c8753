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
from .quality import detail_agreement, spread_mm
from .search import all_turns, likely_turns, match_of, search
from .view import View, scatter

Model = Literal["rigid", "similarity"]

# Two people's brains, fitted as well as they can be, score up to about 0.35.
GOOD_SCORE, FAILED_SCORE = 0.4, 0.2
_CLEARLY_BETTER = 0.08
_SMALLEST_BRAIN_ML = 20.0


@dataclass(frozen=True)
class Registration:
    """``transform`` takes the moving scan's world to the fixed one's.

    ``score`` is how well fine detail inside the brain agrees, from 0 to 1, and ``mirrored_score`` the same with left
    and right swapped. ``spread_mm`` is how far the answer moves when half of the head is left out. ``overlap`` is the
    share of the thinner scan's brain that the other covers, and ``coverage`` the share of the fixed scan's.
    """

    transform: Transform
    score: float
    mirrored_score: float
    spread_mm: float
    overlap: float
    coverage: float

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
        mirror_gain, growth = self.mirrored_score - self.score, self.scale - 1
        # The mirror image is as good as a stranger's head of the same size, so it shows what chance would score.
        like_a_stranger = abs(mirror_gain) < _CLEARLY_BETTER
        low, very_low = (0.45, 0.35) if like_a_stranger else (GOOD_SCORE, FAILED_SCORE)
        # Each row: what was measured (more is worse), the limits for "review" and "failed", and what to say.
        checks = [
            (-self.score, -low, -very_low, f"the brains agree poorly (score {self.score:.2f}), as two people's would"),
            (self.spread_mm, 2.0, 5.0, f"parts of the head disagree about the alignment by {self.spread_mm:.1f} mm"),
            (-self.overlap, -0.5, -0.2, f"only {self.overlap:.0%} of the thinner scan overlaps the other"),
            (abs(growth), 0.04, 0.15, f"the two heads differ in size by {growth:+.0%}"),
            (
                mirror_gain * (self.mirrored_score > GOOD_SCORE),
                _CLEARLY_BETTER,
                _CLEARLY_BETTER,
                "the scans fit better with left and right swapped, so one header is probably wrong",
            ),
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
    score: float
    overlap: float
    pose: Array
    match: Match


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
    # Points come from the scan that covers less, so that nearly all of them have somewhere to land.
    moving_is_slab = views[0].brain.volume_ml < 0.8 * views[1].brain.volume_ml
    best = _attempt(views, moving_is_slab, likely_turns(), model)
    # A brain mask can be wrong about which scan that is, and a header about which way is up or forward.
    for from_moving, turns in ((not moving_is_slab, likely_turns), (moving_is_slab, all_turns)):
        if not best.doubts:
            break
        other = _attempt(views, from_moving, turns(), model)
        better = other.score > max(best.score + _CLEARLY_BETTER, FAILED_SCORE) and other.overlap > 0.5
        mirrored_score = max(best.mirrored_score, other.mirrored_score if other.overlap > 0.5 else 0)
        best = replace(other if better else best, mirrored_score=mirrored_score)
    return best


def _attempt(views: list[View], from_moving: bool, turns: Array, model: Model) -> Registration:
    """One search, with points taken from the moving or from the fixed view."""
    slab, head = views if from_moving else views[::-1]
    fit, mirrored = thread_map(lambda view: _fit(slab, view, turns, model), [head, head.mirrored()])
    transform = Transform(fit.pose if from_moving else np.linalg.inv(fit.pose), "moving", "fixed")
    coverage = np.isfinite(views[0].shades.at(transform.inverse()(scatter(views[1].brain, 5000)))).mean()
    return Registration(
        transform, fit.score, mirrored.score, spread_mm(fit.match, fit.pose), fit.overlap, float(coverage)
    )


def _fit(slab: View, head: View, turns: Array, model: Model) -> _Fit:
    pose = search(slab, head, turns, keep=1)[0]
    sliced = head.in_slices_of(slab.shades.grid, pose)
    match = match_of(slab.denoised, slab.surroundings, sliced, 50_000, 32, on_slices=sliced is not head.shades)
    pose = match.climb(pose[None], model, step_mm=1.0, rounds=40)[0]
    to_slab = Transform(pose, "slab", "head").inverse()
    seen = sliced.resampled_to(slab.shades.grid, to_slab)
    overlap = (slab.brain & seen.measured()).count / slab.brain.count
    # On a T1 or FLAIR the mask can take in the scalp, which agrees in any two heads.
    brain = slab.brain & head.brain.resampled_to(slab.brain.grid, to_slab)
    return _Fit(detail_agreement(slab.shades, seen, brain), overlap, pose, match)
