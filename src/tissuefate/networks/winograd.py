"""3 x 3 convolutions of very many tiny maps by Winograd's minimal filtering, with a quarter of the multiplications.

Each tile of 4 x 4 outputs is a product of polynomials. That is found from its values at 6 x 6 points, where the
convolution is one matrix product over the channels.
"""

from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from ..base.arrays import Array
from ..base.parallel import blocks, kernel

_TILE, _SPAN, _MOST_CHANNELS = 4, 6, 256
# Enough for a quick matrix product, and few enough for the cache.
TILES_AT_ONCE = 384


def _powers(count: int) -> Array:
    """At five points and at infinity. Points near 1 in size keep the rounding small."""
    return np.vstack([np.vander([0, 1, -1, 2, -0.5], count, increasing=True), np.eye(count)[-1]]).astype(np.float32)


# As tuples, their sizes are known to the compiler.
_FORWARD, _BACK = (tuple(map(tuple, matrix.T)) for matrix in (np.linalg.inv(_powers(_SPAN)), _powers(_TILE)))
_UNCHANGED = np.repeat(np.array([[-np.inf], [1], [0]], np.float32), _MOST_CHANNELS, axis=1)


def at_points(weight: Tensor) -> Tensor:
    """A kernel (output, input, 3, 3) as (point and output, input)."""
    powers = torch.from_numpy(_powers(3))
    return torch.einsum("ai,bj,ocij->aboc", powers, powers, weight).flatten(0, 2).contiguous()


def times(rows: Tensor, weight: Tensor, groups: int = 1) -> Tensor:
    """``rows @ weight.T`` for each group, as a 1 x 1 convolution, which is faster than torch's BLAS."""
    image = rows.reshape(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    # A dilation changes nothing here, but without one torch takes a slower path on a single thread.
    products = torch.conv2d(image, weight[:, None, None].permute(0, 3, 1, 2), dilation=2, groups=groups)
    return products.permute(0, 2, 3, 1).contiguous().view(len(rows), -1)


def convolve(values: Tensor, places: Array, weight: Tensor, finish: Tensor) -> tuple[Tensor, Array]:
    """Convolution, ReLU and norm of the square maps ``values[places]``, as new values and places.

    The first row of the values holds the zeros to pad with. ``weight`` is that of ``at_points``.
    """
    padded = np.pad(places.astype(np.uint32), ((0, 0), (1, 1), (1, 1)))
    tiles = sliding_window_view(padded, (_SPAN, _SPAN), axis=(1, 2))[:, ::_TILE, ::_TILE]
    sources, result = tiles.reshape(-1, _SPAN, _SPAN).copy(), torch.empty(places.size + 1, finish.shape[1])
    result[0], outputs = 0, result[1:].view(len(sources), _TILE, _TILE, -1).numpy()
    for part in blocks(len(sources), TILES_AT_ONCE):
        points = torch.empty(*sources[part].shape, values.shape[1])
        _transform(_FORWARD, values.numpy(), sources[part], _UNCHANGED, points.numpy())
        products = times(points, weight, _SPAN**2).view(-1, finish.shape[1]).numpy()
        in_order = np.arange(len(products), dtype=np.uint32).reshape(-1, _SPAN, _SPAN)
        _transform(_BACK, products, in_order, finish.numpy(), outputs[part])
    by_tile = np.arange(1, len(result)).reshape(*tiles.shape[:3], _TILE, _TILE)
    return result, by_tile.swapaxes(2, 3).reshape(places.shape)


@kernel
def _transform(matrix: Any, values: Array, sources: Array, finish: Array, result: Array) -> None:
    """``matrix @ tile @ matrix.T`` for each tile of ``values[sources]``, and then its floor, scale and shift."""
    half = np.empty((_SPAN, _SPAN, _MOST_CHANNELS), np.float32)
    # Loops over channels do all six rows at once, since such short loops cost more to start than to run.
    for tile in range(len(sources)):
        for i in range(_SPAN):
            r0, r1, r2, r3, r4, r5 = sources[tile, i]
            for c in range(values.shape[1]):
                six = values[r0, c], values[r1, c], values[r2, c], values[r3, c], values[r4, c], values[r5, c]
                for j in range(len(matrix)):
                    half[j, i, c] = _dot(matrix[j], six)
        for j in range(len(matrix)):
            for c in range(values.shape[1]):
                six = half[j, 0, c], half[j, 1, c], half[j, 2, c], half[j, 3, c], half[j, 4, c], half[j, 5, c]
                floor, scale, shift = finish[0, c], finish[1, c], finish[2, c]
                for i in range(len(matrix)):
                    result[tile, i, j, c] = max(_dot(matrix[i], six), floor) * scale + shift


@kernel
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4] + a[5] * b[5]
