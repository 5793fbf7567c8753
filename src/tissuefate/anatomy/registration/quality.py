"""Whether an alignment can be trusted. Mutual information alone can't say: any two skulls share a great deal."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...base.parallel import thread_map
from ...image import Image, Mask
from .metric import Match

# A few gyri across, so that neighbouring blocks are nearly independent.
_BLOCK_MM = 20.0
# The brain's outline agrees in any two heads, so this much of it is left out.
_RIM_MM = 4.0
_FEWEST_VOXELS = 500


def agreement(slab: Image, head: Image, mirrored: Image, brain: Mask) -> dict[str, float]:
    """Compare a slab with the head and with the head's mirror image, each fitted to it and put on its grid.

    How well two scans of one person agree depends on their contrasts, so no fixed score tells them from strangers.
    But the mirror image is a stranger with the same contrast, noise and size, and only the true head can beat it.
    The measures are those of the same names in ``Registration``.
    """
    inside = brain.eroded(_RIM_MM, in_plane=True) & slab.measured() & head.measured() & mirrored.measured()
    if inside.count < _FEWEST_VOXELS:
        return dict.fromkeys(("score", "mirrored_score", "mirror_z", "symmetry"), 0.0)
    corners = (np.argwhere(inside.values) * inside.grid.spacing_mm // _BLOCK_MM).astype(int)
    block = np.unique(np.ravel_multi_index(tuple(corners.T), corners.max(axis=0) + 1), return_inverse=True)[1]
    sizes = np.bincount(block)
    unit_noise = Image(np.random.default_rng(0).standard_normal(inside.grid.shape, np.float32), inside.grid)
    noise_gain = _detail(unit_noise, inside)[inside.values].var()

    def texture(image: Image) -> _Texture:
        detail = _detail(image, inside)
        values = detail[inside.values] - detail[inside.values].mean()
        total = np.bincount(block, values**2)
        # Noise lowers a correlation though nothing is out of line, so its share is taken off, within reason.
        noise = sizes * noise_gain * _noise_sd(image.within(inside).values) ** 2
        return _Texture(values, np.maximum(total - noise, total / 4), _edges(detail, inside))

    ours, theirs, reflected = thread_map(texture, [slab, head, mirrored])
    gain = np.bincount(block, (ours.edges * (theirs.edges - reflected.edges).conj()).real)
    error = np.linalg.norm(gain - sizes * gain.sum() / sizes.sum())
    scores = {"score": ours.score(theirs), "mirrored_score": ours.score(reflected), "symmetry": theirs.score(reflected)}
    return scores | {"mirror_z": float(gain.sum() / (error + 1e-6))}


class _Texture(NamedTuple):
    """An image's fine ``detail`` and ``edges`` at each voxel, and the detail's ``energy`` in each block."""

    detail: Array
    energy: Array
    edges: Array

    def score(self, other: _Texture) -> float:
        """The correlation of the detail, or of the edges where no one sign relates the two contrasts.

        Energy is compared block by block, so that an infarct seen in one scan only spoils just its own blocks.
        """
        norm = np.sqrt(self.energy * other.energy).sum() + 1e-8 * len(self.detail)
        return float(min(max(abs(self.detail @ other.detail) / norm, np.vdot(self.edges, other.edges).real), 1.0))


def _edges(detail: Array, inside: Mask) -> Array:
    """The normalised gradient field (Haber and Modersitzki, 2006) in plane, as a complex vector of length 1.

    Squaring doubles each gradient's angle, so an edge is the same whichever of its sides is the bright one.
    """
    dy, dx = np.gradient(detail, *inside.grid.spacing_mm[1:], axis=(1, 2))
    squares = np.nan_to_num((dx + 1j * dy)[inside.values]) ** 2
    # Gradients well over the typical one count alike, and those near it, which are mostly noise, count little.
    edges = squares / (np.abs(squares) + 4 * np.median(np.abs(squares)) + 1e-12)
    return edges / (np.linalg.norm(edges) + 1e-6)


def _detail(image: Image, inside: Mask) -> Array:
    part = image.within(inside)
    return part.smoothed(1.5).values - part.smoothed(4.0, in_plane=True).values


def _noise_sd(values: Array) -> float:
    """From the mixed difference within each slice, which cancels anatomy nearly everywhere."""
    difference = np.abs(np.diff(np.diff(values, axis=1), axis=2))
    known = difference[np.isfinite(difference)]
    return 1.4826 * float(np.median(known)) / 2 if known.size else 0.0


def spread_mm(match: Match, pose: Array) -> float:
    """How far the pose moves, on average, when fitted again to the front, back, left or right half of the points."""
    centre = match.points.mean(axis=0)
    axes = np.linalg.eigh(np.cov(match.points.T))[1].T[1:]

    def half(whole: Match, way: Array) -> Match:
        kept = np.flatnonzero((whole.points - centre) @ way > 0)[::2]
        detail = whole.detail and half(whole.detail, way)
        return Match(whole.points[kept], whole.shades[kept], whole.image, min(whole.bins, 20), detail)

    def moved_mm(way: Array) -> float:
        part = half(match, way)
        return float(part.apart_mm(part.climb(pose[None], "rigid", step_mm=1.5, rounds=20)[0], pose))

    return float(np.mean(thread_map(moved_mm, [*axes, *-axes])))
