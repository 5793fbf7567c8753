"""mJ-Net's embedding at many pixels of a slice, equal to the patch-by-patch one.

Each patch has its own zero padding, so one convolution over the slice would differ. But in the first layers, values
that are made from the same sources are common to many patches, and each such *unit* is computed once. After the first
pooling too few are common, and each patch goes on alone.

A layer's values are (row unit, column unit, channel). Unit 0 holds zeros, and stands for the padding.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from ..base.arrays import Array
from ..base.parallel import blocks
from . import winograd
from .mjnet import FEATURES, PATCH, MJNet

# Patches share units within squares of this side.
_SQUARE = 48
# So many values of a layer are worked on while they are in the CPU's cache.
_AT_ONCE = 2**20


class DenseMJNet:
    """Make it once the network's weights are final."""

    @torch.no_grad()
    def __init__(self, network: MJNet) -> None:
        early: list[Any] = [network.time, *network.down_a]
        late: list[Any] = [*network.down_b, *network.bottom]
        kernels = [network.time.unrolled(), *(block.conv.weight for block in early[1:])]
        self._network = network
        self._shared = [
            (weight.permute(3, 0, 2, 1).reshape(3 * len(weight), -1), _finish(block))
            for weight, block in zip(kernels, early, strict=True)
        ]
        self._own = [(winograd.at_points(block.conv.weight.cpu()), _finish(block)) for block in late]

    def embed(self, frames: Tensor, rows: Array, columns: Array) -> Iterator[Array]:
        """Blocks of (pixel, 256), for pixels sorted by row. A patch covers y - 8 to y + 7, padded with zeros."""
        padded = functional.pad(frames, (PATCH // 2,) * 4).permute(1, 2, 0)
        for strip in _runs(rows):
            found = frames.new_empty(len(strip), FEATURES)
            for square in _runs(columns[strip]):
                y, x = rows[strip[square]], columns[strip[square]]
                curves = padded[y.min() : y.max() + PATCH, x.min() : x.max() + PATCH]
                found[square] = self._square(functional.pad(curves, (0, 0, 1, 0, 1, 0)), y - y.min(), x - x.min())
            yield found.cpu().numpy()

    def _square(self, values: Tensor, rows: Array, columns: Array) -> Tensor:
        (tops, y), (lefts, x) = np.unique(rows, return_inverse=True), np.unique(columns, return_inverse=True)
        down, across = _unit_tables(tuple(tops), values.device), _unit_tables(tuple(lefts), values.device)
        for layer, weights in enumerate(self._shared):
            values = _convolved(values, down[layer], across[layer], *weights)
        windows = down[-2][:, None, :, None] * values.shape[1] + across[-2][:, None]
        values = _highest(values.flatten(0, 1), windows.view(-1, 4))
        places = down[-1][y, :, None] * len(across[-2]) + across[-1][x, None]
        if values.is_cpu:
            return torch.cat([self._alone(values, part.numpy()) for part in places.split(winograd.TILES_AT_ONCE)])
        return self._network.embed_pooled(values[places].permute(0, 3, 1, 2))

    def _alone(self, values: Tensor, places: Array) -> Tensor:
        """The network's ``embed_pooled`` of ``values[places]``, by Winograd's convolution."""
        for number, weights in enumerate(self._own):
            values, places = winograd.convolve(values, places, *weights)
            if number == 1:
                windows = np.pad(places.reshape(-1, 4, 2, 4, 2).swapaxes(2, 3).reshape(-1, 4), ((1, 0), (0, 0)))
                values, places = (
                    _highest(values, torch.from_numpy(windows)),
                    np.arange(1, len(windows)).reshape(-1, 4, 4),
                )
        return values[1:].view(len(places), -1, FEATURES).mean(dim=1)


def _finish(block: Any) -> Tensor:
    """A floor, a scale and a shift, which do what the bias, ReLU and batch norm do at inference."""
    norm, bias = block.norm, block.conv.bias
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return torch.stack([-bias, scale, norm.bias + scale * (bias - norm.running_mean)])


def _runs(places: Array) -> Iterator[Array]:
    """The indices of ``places``, in groups that each fit into a square's side."""
    left = np.arange(len(places))
    while len(left):
        is_near = places[left] < places[left].min() + _SQUARE
        yield left[is_near]
        left = left[~is_near]


@lru_cache(256)
def _unit_tables(starts: tuple[int, ...], device: torch.device) -> list[Tensor]:
    """Along one axis of the patches that start at these places, each unit's sources in the layer before.

    The layers are three convolutions, the pooling, and the patches themselves.
    """
    units, tables = np.add.outer(starts, np.arange(PATCH)) + 1, []
    for size, step, padding in [(3, 1, 1)] * 3 + [(2, 2, 0)]:
        windows = sliding_window_view(np.pad(units, ((0, 0), (padding, padding))), size, axis=1)[:, ::step]
        table, numbers = np.unique(windows.reshape(-1, size), axis=0, return_inverse=True)
        tables.append(np.pad(table, ((1, 0), (0, 0))))
        units = numbers.reshape(len(starts), -1) + 1
    return [torch.as_tensor(table, device=device) for table in (*tables, units)]


def _convolved(values: Tensor, down: Tensor, across: Tensor, weight: Tensor, finish: Tensor) -> Tensor:
    """Each stack of three sources, one above another, is multiplied once by all three columns of the kernel."""
    (floor, scale, shift), width, numbers = finish, values.shape[1], partial(torch.arange, device=values.device)
    result = values.new_empty(len(down), len(across), len(floor))
    times = winograd.times if values.is_cpu else functional.linear
    for part in blocks(len(down), _AT_ONCE // (width * len(weight)) + 1 if values.is_cpu else len(down)):
        stacks = functional.embedding(down[part, None] * width + numbers(width)[:, None], values.flatten(0, 1))
        products = times(stacks.view(len(stacks) * width, -1), weight).view(-1, len(weight) // 3)
        taps = 3 * (numbers(len(stacks))[:, None, None] * width + across) + numbers(3)
        total = functional.embedding_bag(taps.view(-1, 3), products, mode="sum").view(*taps.shape[:2], -1, len(floor))
        # Only the first layer has frames to average.
        total = total.clamp_min_(floor).mean(dim=2) if total.shape[2] > 1 else total[:, :, 0].clamp_min_(floor)
        torch.addcmul(shift, total, scale, out=result[part])
    result[0] = result[:, 0] = 0
    return result


def _highest(values: Tensor, windows: Tensor) -> Tensor:
    """Max pooling over each window's four rows of ``values``."""
    result = values.new_empty(len(windows), values.shape[1])
    for part in blocks(len(windows), _AT_ONCE // (4 * values.shape[1]) if values.is_cpu else len(windows)):
        torch.amax(functional.embedding(windows[part], values), 1, out=result[part])
    return result
