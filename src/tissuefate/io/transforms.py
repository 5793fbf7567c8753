"""A transform between two scans, as ``tissuefate register`` writes it."""

from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError

_LARGEST_BYTES = 10_000


def read_transform(path: Path) -> Array:
    """Four rows of four numbers, in world millimetres (RAS). It may turn, shift and scale a little, but not mirror."""
    try:
        matrix = np.loadtxt(path, encoding="utf-8-sig") if 0 < path.stat().st_size <= _LARGEST_BYTES else np.empty(0)
    except (OSError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise InputError(
            f"{path}: this isn't a 4 x 4 matrix. Give the transform.txt that `tissuefate register` writes."
        )
    if np.linalg.det(matrix) <= 0 or np.abs(np.log(np.linalg.svd(matrix[:3, :3], compute_uv=False))).max() > 0.25:
        raise InputError(
            f"{path}: this matrix mirrors or stretches the head. Give one between world millimetres (RAS)."
        )
    return matrix
