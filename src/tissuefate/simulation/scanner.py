"""Sampling a moving head in thick slices."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from ..base.arrays import Array
from ..base.parallel import thread_map
from ..image import Grid, Image
from ..image.grid import rigid_matrix
from ..image.resample import sample
from .physiology import STEP_S, Circulation

_RANK, _GRAIN_MM = 12, 0.6  # temporal components that hold every curve; how far reconstruction spreads noise


@dataclass(frozen=True)
class Protocol:
    """The slab is centred on the world's origin. ``shuttle`` samples its halves in turn, as some CTs do."""

    matrix: int = 256
    field_mm: float = 230.0
    slices: int = 16
    slice_mm: float = 5.0
    frames: int = 30
    interval_s: float = 1.5
    order: Literal["together", "shuttle", "interleaved"] = "together"

    @property
    def grid(self) -> Grid:
        pixel_mm = self.field_mm / self.matrix
        return Grid.upright((self.slices, self.matrix, self.matrix), (self.slice_mm, pixel_mm, pixel_mm))

    @property
    def times_s(self) -> Array:
        number = np.arange(self.slices)
        late = {
            "together": np.zeros(self.slices),
            "shuttle": (number >= self.slices / 2) * 0.5,
            "interleaved": (number // 2 + number % 2 * ((self.slices + 1) // 2)) / self.slices,
        }[self.order]
        return (np.arange(self.frames)[:, None] + late) * self.interval_s

    def fine_grid(self, margin_mm: float) -> Grid:
        """A grid to build the head on, which reaches past the slab by as far as the head may move."""
        pixel_mm = max(self.field_mm / self.matrix, 1.0)
        step_mm = min(self.slice_mm, 1.25 * pixel_mm)
        planes = int((self.slices * self.slice_mm + 2 * margin_mm) / step_mm) + 3
        size = int(self.field_mm / pixel_mm)
        return Grid.upright((planes, size, size), (step_mm, pixel_mm, pixel_mm))

    def through_slice(self, values: Array, fine: Grid) -> Array:
        """Average along the table, as a slice of this thickness does."""
        width = self.slice_mm / fine.spacing_mm[0]
        reach = np.arange(-np.ceil(width / 2), np.ceil(width / 2) + 1)
        profile = np.clip(width / 2 + 0.5 - np.abs(reach), 0, 1)
        weights = ndimage.correlate1d(np.eye(len(values), dtype=np.float32), profile / profile.sum(), 0, mode="nearest")
        return (weights @ values.reshape(len(values), -1)).reshape(values.shape)

    def image(self, values: Array, fine: Grid) -> Image:
        """A still object on the fine grid, as the first frame would show it."""
        sliced = Image(self.through_slice(values, fine), fine).resampled_to(self.grid)
        return Image(np.nan_to_num(sliced.values), self.grid)


@dataclass(frozen=True)
class Movement:
    """A slow drift over the whole scan, a sudden move at ``jerk_s``, and tremor in every frame.

    Each is a size in mm, shared at random between shifts and turns (at 1 mm to the degree).
    """

    drift_mm: float = 0.0
    jerk_mm: float = 0.0
    jerk_s: float = 20.0
    tremor_mm: float = 0.0

    @property
    def reach_mm(self) -> float:
        return 2 * (self.drift_mm + self.jerk_mm + 3 * self.tremor_mm)

    def poses(self, times_s: Array, seed: int) -> Array:
        """Matrices (frame, 4, 4) from where a point of the head was in the first frame to where it is."""
        rng = np.random.default_rng([seed, 5])
        ways = rng.normal(size=(2 + len(times_s), 6))
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        path = np.outer(times_s / times_s[-1], ways[0] * self.drift_mm) + ways[2:] * self.tremor_mm
        path += np.outer(times_s >= self.jerk_s, ways[1] * self.jerk_mm)
        return np.array([rigid_matrix(np.radians(pose[3:]), pose[:3], np.zeros(3)) for pose in path - path[0]])


def acquire(still: Image, air: float, circulation: Circulation, protocol: Protocol, poses: Array) -> Array:
    """Frames of ``still`` plus the contrast, without noise. ``still`` and ``circulation`` share a fine grid."""
    fine, grid, times_s = still.grid, protocol.grid, protocol.times_s
    # All the curves lie close to a space of few dimensions, so a frame is a short sum of fixed volumes.
    ticks = np.unique(np.rint(times_s / STEP_S).astype(int))
    table = np.vstack([curves[:, ticks] for curves in circulation.curves.values()])
    basis = np.linalg.svd(table / (np.linalg.norm(table, axis=1, keepdims=True) + 1e-9), full_matrices=False)[2][:_RANK]
    used = np.flatnonzero(sum(circulation.amounts.values()))
    loadings = sum(
        amount.ravel()[used, None]
        * (circulation.curves[kind][:, ticks] @ basis.T).astype(np.float32)[circulation.level.ravel()[used]]
        for kind, amount in circulation.amounts.items()
    )
    layers = np.zeros((len(basis) + 1, *fine.shape), np.float32)
    layers[0] = still.values - air
    layers[1:].reshape(len(basis), -1)[:, used] = np.transpose(loadings)
    thread_map(lambda layer: np.copyto(layer, protocol.through_slice(layer, fine)), layers)
    weights = np.vstack([np.ones(len(ticks)), basis]).T.astype(np.float32)

    plane = np.indices((1, *grid.shape[1:]), np.float32).reshape(3, -1).T.copy()
    frames = np.empty((protocol.frames, *grid.shape), np.float32)

    def one_frame(frame: int) -> None:
        for number in range(protocol.slices):
            index_map = np.linalg.inv(fine.affine) @ np.linalg.inv(poses[frame]) @ grid.affine
            index_map[:, 3] += number * index_map[:, 0]
            corners = index_map[0, 3] + np.add.outer(*np.outer(index_map[0, 1:3], [0, protocol.matrix]))
            low, high = np.clip([corners.min(), corners.max() + 2], [0, 1], [fine.shape[0] - 1, fine.shape[0]]).astype(
                int
            )
            index_map[0, 3] -= low
            now = weights[np.searchsorted(ticks, np.rint(times_s[frame, number] / STEP_S))]
            block = (now @ layers[:, low:high].reshape(len(now), -1)).reshape(-1, *fine.shape[1:])
            frames[frame, number] = np.nan_to_num(sample(block, plane, index_map)).reshape(grid.shape[1:]) + air

    thread_map(one_frame, range(protocol.frames))
    return frames


def correlated_noise(grid: Grid, rng: np.random.Generator) -> Array:
    """Unit noise for one frame, which neighbours in a slice share, as reconstruction makes them."""
    white = rng.standard_normal(grid.shape, np.float32)
    noise = ndimage.gaussian_filter(white, _GRAIN_MM / grid.spacing_mm[1:], axes=(1, 2), truncate=3)
    return noise / noise.std()


def shading(grid: Grid, rng: np.random.Generator) -> Array:
    """A smooth error of about unit SD in one frame, as scatter and beam hardening make: an offset, a tilt and a cup."""
    z, y, x = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in grid.shape))
    offset, along, down, across, cup = rng.standard_normal(5, np.float32)
    return np.float32(0.7) * offset + np.float32(0.7) * along * z + down * y + across * x + cup * (x * x + y * y - 0.3)
