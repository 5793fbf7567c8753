"""mJ-Net's embedding at many pixels of a slice, equal to the patch-by-patch one.

Each patch has its own zero padding, so one convolution over the slice would differ. But after d convolutions, a value
depends on its place in the patch only if it is within d of an edge. So there are (2d + 1)² kinds of place, and one map
for each kind serves every patch.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..base.arrays import Array
from .mjnet import PATCH, MJNet
from .winograd import FastBlock, multiplied, normed

_HALF, _STRIP_ROWS, _BATCH = PATCH // 2, 32, 96
# Below this share of a strip's area, the shared maps cost more than they save.
_LEAST_DENSITY = 0.02
# Where each kind of pooling window starts, and how much further the last of its kind does.
_POOLED_KINDS = {0: 0, 2: 0, 4: 6, 12: 0, 14: 0}

Maps = dict[tuple[int, int], Tensor]


class DenseMJNet:
    """Make it once the network's weights are final."""

    @torch.no_grad()
    def __init__(self, network: MJNet) -> None:
        self.network, self.first = network, network.time.unrolled()
        self.middle = [FastBlock(block, _HALF) for block in network.down_b]
        self.last = [FastBlock(block, _HALF // 2) for block in network.bottom]

    @torch.no_grad()
    def embed(self, frames: Tensor, rows: Array, columns: Array) -> Iterator[Tensor]:
        """Blocks of (pixel, 256), for pixels sorted by row. A patch covers y - 8 to y + 7, padded with zeros."""
        padded, start = functional.pad(frames, (_HALF,) * 4), 0
        while start < len(rows):
            stop = int(np.searchsorted(rows, rows[start] + _STRIP_ROWS))
            y, x = (torch.as_tensor(one[start:stop], device=frames.device) for one in (rows, columns))
            strip = padded[:, y.min() : y.max() + PATCH, x.min() : x.max() + PATCH]
            batches = zip((y - y.min()).split(_BATCH), (x - x.min()).split(_BATCH), strict=True)
            if len(y) < _LEAST_DENSITY * strip[0].numel():
                patches = strip.unfold(1, PATCH, 1).unfold(2, PATCH, 1)
                yield from (self.network.embed(patches[:, y, x].transpose(0, 1)) for y, x in batches)
            else:
                table, offsets = _pooled(self._shared_maps(strip))
                for y, x in batches:
                    places = offsets[:, :, None] + y * table.shape[3] + x
                    yield self._later_layers(
                        table.flatten(0, 3).index_select(0, places.flatten()).unflatten(0, places.shape)
                    )
            start = stop

    def _shared_maps(self, strip: Tensor) -> Maps:
        found = _convolved({(0, 0): strip.permute(1, 2, 0).contiguous()}, 1, *self.first)
        maps = {
            kind: normed(one.unflatten(2, (len(strip), -1)).mean(dim=2), self.network.time.norm) for kind, one in found
        }
        blocks: list[Any] = list(self.network.down_a)
        for depth, block in enumerate(blocks, start=2):
            found = _convolved(maps, depth, block.conv.weight, block.conv.bias)
            maps = {kind: normed(one, block.norm) for kind, one in found}
        return maps

    def _later_layers(self, maps: Tensor) -> Tensor:
        for block in self.middle:
            maps = block(maps)
        maps = torch.maximum(maps[::2], maps[1::2])
        maps = torch.maximum(maps[:, ::2], maps[:, 1::2])
        for block in self.last:
            maps = block(maps)
        return maps.mean(dim=(0, 1))


def _kind(place: int, depth: int) -> int:
    """A kind is named after its first place, which is where its map starts."""
    return depth if depth <= place < PATCH - depth else place


def _spread(kind: int, depth: int) -> int:
    """How many more places there are of this kind."""
    return PATCH - 1 - 2 * depth if kind == depth else 0


def _part(maps: Maps, depth: int, y: int, x: int, size: tuple[int, int]) -> Tensor:
    """The values at place (y, x) of the patch in the strip's corner, and of those that follow it."""
    down, across = _kind(y, depth), _kind(x, depth)
    return maps[down, across][y - down : y - down + size[0], x - across : x - across + size[1]]


def _convolved(maps: Maps, depth: int, weight: Tensor, bias: Tensor) -> Iterator[tuple[tuple[int, int], Tensor]]:
    """The next layer's map (row, column, channel) for each kind of place, after ReLU."""
    height, width = (side - _spread(0, depth - 1) for side in maps[0, 0].shape[:2])
    matrix = weight.permute(2, 3, 1, 0)
    for y, x in product(sorted({_kind(place, depth) for place in range(PATCH)}), repeat=2):
        size = height + _spread(y, depth), width + _spread(x, depth)
        taps = [(i, j) for i, j in product(range(3), repeat=2) if 0 < y + i <= PATCH and 0 < x + j <= PATCH]
        sources = torch.cat([_part(maps, depth - 1, y + i - 1, x + j - 1, size) for i, j in taps], dim=2)
        used = torch.cat([matrix[tap] for tap in taps])
        yield (y, x), multiplied(sources.flatten(0, 1), used).add_(bias).relu_().unflatten(0, size)


def _pooled(maps: Maps) -> tuple[Tensor, Tensor]:
    """A table (kind, kind, row, column, 64) after the first pooling, and the first patch's 8 x 8 flat places in it."""
    height, width, channels = maps[0, 0].shape
    count, more = len(_POOLED_KINDS), max(_POOLED_KINDS.values())
    table = maps[0, 0].new_empty(count, count, height + more, width + more, channels)
    for (row, y), (column, x) in product(enumerate(_POOLED_KINDS), repeat=2):
        size = height + _POOLED_KINDS[y], width + _POOLED_KINDS[x]
        corners = (_part(maps, 3, y + i, x + j, size) for i, j in product(range(2), repeat=2))
        table[row, column, : size[0], : size[1]] = reduce(torch.maximum, corners)
    kinds, steps = torch.tensor([[0, 1, 2, 2, 2, 2, 3, 4], [0, 0, 0, 2, 4, 6, 0, 0]], device=table.device)
    return table, ((kinds[:, None] * count + kinds) * (height + more) + steps[:, None]) * (width + more) + steps
