"""Arrays that are used again and again. Fresh memory of this size costs about as much as the sums that fill it."""

from collections.abc import Hashable
from math import prod

import numpy as np

from ..base.arrays import Array

_CACHE_LINE = 16


class Workspace:
    """For one thread. An array is good until its name is asked for again."""

    def __init__(self) -> None:
        self._buffers: dict[Hashable, Array] = {}

    def empty(self, name: Hashable, *shape: int) -> Array:
        """It starts on a cache line, or each vector would straddle two."""
        if name not in self._buffers or len(self._buffers[name]) < prod(shape):
            flat = np.empty(2 * prod(shape) + _CACHE_LINE, np.float32)
            self._buffers[name] = flat[-flat.ctypes.data // flat.itemsize % _CACHE_LINE :]
        return self._buffers[name][: prod(shape)].reshape(shape)

    def values(self, name: Hashable, count: int, channels: int) -> Array:
        """So many rows, and one more of zeros to pad with."""
        values = self.empty(name, count + 1, channels)
        values[-1] = 0
        return values
