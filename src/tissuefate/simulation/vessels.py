"""The large arteries and venous sinuses, as tubes in MNI space."""

from functools import cache

import numpy as np

from ..base.arrays import Array
from ..image import Image
from ..image.grid import Grid

Course = list[tuple[float, float, float]]

# Radius in mm and course on the right; the left is its mirror image.
_ARTERIES: list[tuple[float, Course]] = [
    (2.1, [(16, 2, -48), (13, 6, -32), (15, 2, -20)]),  # internal carotid
    (1.6, [(15, 2, -20), (26, 6, -18), (37, 9, -15)]),  # M1
    (1.3, [(37, 9, -15), (43, 6, -5), (44, -8, 4), (44, -22, 13), (54, -34, 22), (58, -44, 36)]),  # lower M2 and M3
    (1.2, [(37, 9, -15), (40, 18, -3), (43, 10, 7), (56, 8, 14), (57, 4, 32)]),  # upper M2 and M3
    (1.3, [(15, 2, -20), (2, 10, -14), (2, 30, -4), (2, 38, 8), (2, 29, 23), (2, 4, 33), (2, -26, 36)]),  # anterior
    (1.7, [(0, -26, -52), (0, -12, -34), (0, -10, -19)]),  # basilar
    (1.1, [(0, -10, -19), (17, -16, -17), (19, -34, -9), (12, -54, 0), (4, -76, 8)]),  # posterior
]
_DEEP_VEINS: list[tuple[float, Course]] = [
    (1.2, [(2, -4, 9), (2, -22, 13), (1, -38, 7)]),  # internal cerebral
    (2.4, [(0, -38, 7), (0, -48, 9), (0, -68, -4), (0, -90, -18)]),  # vein of Galen and straight sinus
]
_CENTRE = np.array([0.0, -20.0, 0.0])


@cache
def vessel_maps(depth_mm: Image) -> tuple[Image, Image]:
    """The share of each voxel that is arterial and venous blood. The sinuses follow the skull in ``depth_mm``."""
    arc = np.radians(np.arange(35, 196, 8))
    sagittal = np.column_stack([np.zeros_like(arc), np.cos(arc), np.sin(arc)])
    arc = np.radians(np.arange(0, 75, 8))
    transverse = np.column_stack([np.sin(arc), -np.cos(arc), -0.25 - 0.3 * arc])
    sinuses = [(4.0, _under_skull(sagittal, depth_mm, 4.0)), (3.5, _under_skull(transverse, depth_mm, 3.5))]
    return _tubes(_ARTERIES, depth_mm.grid), _tubes(_DEEP_VEINS + sinuses, depth_mm.grid)


def _under_skull(directions: Array, depth_mm: Image, below_mm: float) -> Course:
    rays = _CENTRE + directions[:, None] * np.arange(120.0)[:, None]
    deep = depth_mm.at(rays.reshape(-1, 3)).reshape(len(rays), -1) > below_mm
    return [tuple(ray[np.flatnonzero(inside)[-1]]) for ray, inside in zip(rays, deep, strict=True)]


def _tubes(vessels: list[tuple[float, Course]], grid: Grid) -> Image:
    blood = np.zeros(grid.shape, np.float32)
    around = np.indices((11, 11, 11)).transpose(1, 2, 3, 0) - 5
    for radius, course in vessels:
        corners = np.array(course, float)
        along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
        line = np.column_stack([np.interp(np.arange(0, along[-1], 0.8), along, axis) for axis in corners.T])
        for centre in grid.to_index(np.vstack([line, line * [-1, 1, 1]])):
            voxel = np.rint(centre).astype(int)
            box = blood[tuple(slice(index - 5, index + 6) for index in voxel)]
            np.maximum(box, np.clip(radius + 0.5 - np.linalg.norm(around + voxel - centre, axis=-1), 0, 1), out=box)
    return Image(blood, grid)
