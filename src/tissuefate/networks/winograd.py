"""3 x 3 convolutions of very many tiny maps by Winograd's minimal filtering, with a quarter of the multiplications."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..base.arrays import Array

_RUN = 4
# The polynomials are evaluated here and at infinity. Points near 1 in size keep the rounding small.
_POINTS = np.array([0, 1, -1, 2, -0.5])


def _powers(count: int) -> Array:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def multiplied(first: Tensor, second: Tensor) -> Tensor:
    """``first @ second``. On AMD processors NumPy's BLAS is much faster than torch's."""
    return torch.from_numpy(first.numpy() @ second.numpy()) if first.is_cpu else first @ second


def normed(values: Tensor, norm: Any) -> Tensor:
    """Batch norm at inference, in place, with channels last."""
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return torch.addcmul(norm.bias - scale * norm.running_mean, values, scale, out=values)


class FastBlock:
    """One of mJ-Net's blocks at inference, on maps (row, column, patch, channel) whose side is a multiple of 4."""

    def __init__(self, block: Any, side: int) -> None:
        self.block, weight, runs = block, block.conv.weight, side // _RUN
        padded, to_points = np.eye(side + 2)[:, 1:-1], np.linalg.inv(_powers(_RUN + 2)).T
        forward = np.vstack([to_points @ padded[start : start + _RUN + 2] for start in range(0, side, _RUN)])
        self.forward = torch.from_numpy(forward).to(weight)
        self.back = torch.from_numpy(np.kron(np.eye(runs), _powers(_RUN).T)).to(weight)
        taps = torch.from_numpy(np.tile(_powers(3), (runs, 1))).to(weight.device)
        self.weights = (
            torch.einsum("ai,bj,ocij->abco", taps, taps, weight.double()).flatten(0, 1).to(weight).contiguous()
        )

    def __call__(self, maps: Tensor) -> Tensor:
        points = _on_both_axes(self.forward, maps)
        products = multiplied(points.flatten(0, 1), self.weights).unflatten(0, points.shape[:2])
        return normed(_on_both_axes(self.back, products).add_(self.block.conv.bias).relu_(), self.block.norm)


def _on_both_axes(matrix: Tensor, maps: Tensor) -> Tensor:
    (new, old), rest = matrix.shape, maps.shape[2:]
    if old <= _RUN + 2:
        return multiplied(torch.kron(matrix.contiguous(), matrix.contiguous()), maps.reshape(old * old, -1)).view(
            new, new, *rest
        )
    down = multiplied(matrix, maps.reshape(old, -1)).view(new, old, -1)
    return multiplied(matrix, down).view(new, new, *rest)
