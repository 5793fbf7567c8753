"""Matrix products as 1 x 1 convolutions, which torch fits to the processor whatever BLAS NumPy was given."""

import torch

from ..base.arrays import Array


class Matrices:
    """A stack of matrices (matrix, input, output) to multiply by."""

    def __init__(self, matrices: Array) -> None:
        self.count, self.inputs, self.outputs = matrices.shape
        kernels = torch.tensor(matrices, dtype=torch.float32).mT.reshape(-1, self.inputs, 1, 1)
        self._kernels = kernels.contiguous(memory_format=torch.channels_last)

    def times(self, rows: Array) -> Array:
        """From (row, matrix, input) to (row, matrix, output). Axes after the first may be split or joined."""
        image = torch.from_numpy(rows).reshape(1, len(rows), 1, -1).permute(0, 3, 1, 2)
        # A dilation changes nothing here, but without one torch takes a slower path on a single thread.
        products = torch.conv2d(image, self._kernels, dilation=2, groups=self.count)
        return products.permute(0, 2, 3, 1).contiguous().numpy().reshape(len(rows), self.count, self.outputs)
