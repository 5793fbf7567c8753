"""3 x 3 convolutions of very many tiny maps by Winograd's minimal filtering, with a quarter of the multiplications.

Each tile of 4 x 4 outputs is a product of polynomials. That is found from its values at 6 x 6 points, where the
convolution is one matrix product over the channels.
"""

from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.parallel import blocks, kernel
from .products import Matrices
from .workspace import Workspace

_TILE, _SPAN, _MOST_CHANNELS = 4, 6, 256
# Enough for a quick matrix product, and few enough for the cache.
TILES_AT_ONCE = 384


def _powers(count: int) -> Array:
    """At five points and at infinity. Points near 1 in size keep the rounding small."""
    return np.vstack([np.vander([0, 1, -1, 2, -0.5], count, increasing=True), np.eye(count)[-1]])


_FORWARD = np.ascontiguousarray(np.linalg.inv(_powers(_SPAN)).T, np.float32)
_BACK = np.ascontiguousarray(_powers(_TILE).T, np.float32)


def at_points(weight: Array) -> Matrices:
    """A kernel (output, input, 3, 3) as a matrix for each point."""
    found = np.einsum("ai,bj,ocij->abco", _powers(3), _powers(3), weight, optimize=True)
    return Matrices(found.reshape(-1, *found.shape[2:]))


def convolve(values: Array, places: Array, weights: Matrices, finish: Array, result: Array, work: Workspace) -> None:
    """Convolution, ReLU and norm of the square maps ``values[places]``, into a row of ``result`` for each place.

    The last row of ``values`` holds the zeros to pad with. ``weights`` are those of ``at_points``, and ``finish`` holds
    the bias and the norm's scale and shift.
    """
    padded = np.full((len(places), places.shape[1] + 2, places.shape[2] + 2), len(values) - 1, np.uint32)
    padded[:, 1:-1, 1:-1] = places
    maps = result[: places.size].reshape(*places.shape, weights.outputs)
    half = work.empty("half", _SPAN**2 * _MOST_CHANNELS)
    for part in blocks(len(places), TILES_AT_ONCE * _TILE**2 // places[0].size):
        shape = places[part].size // _TILE**2, _SPAN, _SPAN
        points = work.empty("points", *shape, weights.inputs)
        _to_points(values, padded[part], points, half)
        _from_points(weights.times(points).reshape(*shape, -1), finish, maps[part], half)


# Both transforms are separable. Their loops over channels do all six rows at once, since such short loops cost more
# to start than to run. Shaping the scratch inside a kernel lets the compiler know its strides.


@kernel
def _to_points(values: Array, padded: Array, points: Array, scratch: Array) -> None:
    runs, channels = padded.shape[1] // _TILE, values.shape[1]
    half = scratch.reshape(_SPAN, _SPAN, _MOST_CHANNELS)
    for tile in range(len(points)):
        n, top, left = tile // runs**2, tile // runs % runs * _TILE, tile % runs * _TILE
        for i in range(_SPAN):
            r0, r1, r2, r3, r4, r5 = padded[n, top + i, left : left + _SPAN]
            for c in range(channels):
                six = values[r0, c], values[r1, c], values[r2, c], values[r3, c], values[r4, c], values[r5, c]
                for j in range(_SPAN):
                    half[i, j, c] = _mixed(_FORWARD, j, six)
        for j in range(_SPAN):
            for c in range(channels):
                six = half[0, j, c], half[1, j, c], half[2, j, c], half[3, j, c], half[4, j, c], half[5, j, c]
                for i in range(_SPAN):
                    points[tile, i, j, c] = _mixed(_FORWARD, i, six)


@kernel
def _from_points(points: Array, finish: Array, maps: Array, scratch: Array) -> None:
    runs, channels = maps.shape[1] // _TILE, maps.shape[3]
    half = scratch.reshape(_SPAN, _SPAN, _MOST_CHANNELS)
    for tile in range(len(points)):
        n, top, left = tile // runs**2, tile // runs % runs * _TILE, tile % runs * _TILE
        for j in range(_SPAN):
            for c in range(channels):
                six = (
                    points[tile, 0, j, c],
                    points[tile, 1, j, c],
                    points[tile, 2, j, c],
                    points[tile, 3, j, c],
                    points[tile, 4, j, c],
                    points[tile, 5, j, c],
                )
                for i in range(_TILE):
                    half[i, j, c] = _mixed(_BACK, i, six)
        for i in range(_TILE):
            for c in range(channels):
                six = half[i, 0, c], half[i, 1, c], half[i, 2, c], half[i, 3, c], half[i, 4, c], half[i, 5, c]
                bias, scale, shift = finish[0, c], finish[1, c], finish[2, c]
                for j in range(_TILE):
                    maps[n, top + i, left + j, c] = max(_mixed(_BACK, j, six) + bias, np.float32(0)) * scale + shift


@kernel
def _mixed(matrix: Array, row: int, six: tuple[Any, ...]) -> Any:
    a, b, c, d, e, f = six
    return (
        matrix[row, 0] * a
        + matrix[row, 1] * b
        + matrix[row, 2] * c
        + matrix[row, 3] * d
        + matrix[row, 4] * e
        + matrix[row, 5] * f
    )
