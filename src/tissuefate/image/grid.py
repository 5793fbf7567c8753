"""Where voxels lie in the patient, and maps between two such spaces."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ..base.arrays import Array

Triple = tuple[int, int, int]

# Rows run up the head, down the screen and across it: world +z, -y and -x.
_AXIAL = np.array([[0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [-1.0, 0.0, 0.0]])


def apply_affine(matrix: Array, points: Array) -> Array:
    """Send points of shape (..., 3) through a 4 x 4 matrix."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxels. ``affine`` takes an array index to world millimetres, with x right, y forward and z up.

    Arrays are indexed (slice, row, column), which is the reverse of NIfTI's order.
    """

    shape: Triple
    affine: Array

    @classmethod
    def upright(cls, shape: Triple, spacing_mm: tuple[float, float, float]) -> Grid:
        """An axial grid centred on the world's origin."""
        affine = np.eye(4)
        affine[:3, :3] = _AXIAL.T * spacing_mm
        affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
        return cls(shape, affine)

    @property
    def spacing_mm(self) -> Array:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def centre(self) -> Array:
        return self.to_world((np.array(self.shape) - 1) / 2)

    def at_least_a_pixel(self, radius_mm: float = 0.0) -> float:
        """``radius_mm``, or more if that wouldn't reach the next pixel in plane."""
        return max(radius_mm, 1.01 * self.spacing_mm[1:].max())

    def to_world(self, indices: Array) -> Array:
        return apply_affine(self.affine, indices)

    def to_index(self, points: Array) -> Array:
        return apply_affine(np.linalg.inv(self.affine), points)

    def matches(self, other: Grid) -> bool:
        """Whether both put the same index at the same place."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def axial(self) -> Grid:
        """The same voxels, reordered so that ``values[k]`` is a slice as a radiologist views it; k counts upward."""
        cosines = _AXIAL @ (self.affine[:3, :3] / self.spacing_mm)
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        step = np.zeros((4, 4))
        step[3, 3] = 1
        for new, old in enumerate(order):
            flipped = cosines[new, old] < 0
            step[old, new] = -1 if flipped else 1
            step[old, 3] = self.shape[old] - 1 if flipped else 0
        return Grid(_triple(np.array(self.shape)[list(order)]), self.affine @ step)

    def binned(self, factors: Triple) -> Grid:
        """A coarser grid whose voxels are whole blocks of these. The last block may overhang."""
        step = np.diag([*factors, 1.0])
        step[:3, 3] = (np.array(factors) - 1) / 2
        return Grid(_triple(-(-np.array(self.shape) // factors)), self.affine @ step)

    def factors_for(self, in_plane_mm: float, slice_mm: float) -> Triple:
        """The largest blocks that are no bigger than this."""
        return _triple(np.clip(np.array([slice_mm, in_plane_mm, in_plane_mm]) / self.spacing_mm + 1e-3, 1, self.shape))

    def cropped(self, box: tuple[slice, ...]) -> Grid:
        """The part that ``values[box]`` covers."""
        start, stop, _ = np.array([part.indices(size) for part, size in zip(box, self.shape, strict=True)]).T
        affine = self.affine.copy()
        affine[:3, 3] = self.to_world(start)
        return Grid(_triple(stop - start), affine)

    def index_map(self, source: Grid, through: Transform | None = None) -> Array:
        """The matrix from an index here to the index in ``source``; ``through`` takes that world to this one."""
        back = np.eye(4) if through is None else through.inverse().matrix
        return np.linalg.inv(source.affine) @ back @ self.affine


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine map from world points in the space named ``source`` to the same anatomy in ``target``."""

    matrix: Array
    source: str
    target: str

    def __call__(self, points: Array) -> Array:
        return apply_affine(self.matrix, points)

    def inverse(self) -> Transform:
        return Transform(np.linalg.inv(self.matrix), self.target, self.source)


def rigid_matrix(rotation_rad: Array, shift_mm: Array, centre: Array) -> Array:
    """Turn by a rotation vector about ``centre``, then shift."""
    angle = float(np.linalg.norm(rotation_rad))
    x, y, z = rotation_rad / (angle or 1.0)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    matrix[:3, 3] = centre + shift_mm - matrix[:3, :3] @ centre
    return matrix


def _triple(values: Array) -> Triple:
    return int(values[0]), int(values[1]), int(values[2])
