"""Block-circulant deconvolution with each curve's own cut: the lowest that leaves its residue smooth."""

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel
from .fitting import Fit, Problem, by_block, refined_peak
from .svd import circulant_inverse, circular_fit

_CUTS = np.arange(1, 20) * 0.05
_SMOOTH = 0.035


def oscillation_limited(problem: Problem) -> Fit:
    """Climb a fixed ladder of inverses. A curve that never gets smooth takes the last."""
    ladder = [circulant_inverse(problem, cut) for cut in _CUTS]

    def peaks(curves: Array) -> tuple[Array, Array]:
        residues = curves @ ladder[0]
        rough = np.flatnonzero(_is_rough(residues))
        for inverse in ladder[1:]:
            if not rough.size:
                break
            residues[rough] = smoother = curves.take(rough, axis=0) @ inverse
            rough = rough[_is_rough(smoother)]
        return refined_peak(residues, wraps=True)

    return circular_fit(problem, *by_block(peaks, problem.curves, 2, 4096))


@kernel
def _is_rough(residues: Array) -> Array:
    length = residues.shape[1]
    rough = np.empty(len(residues), np.bool_)
    for row in range(len(residues)):
        k = residues[row]
        # The differences wrap around like the residue, or the cut would depend on the delay.
        bends = abs(k[length - 1] - k[0] - k[0] + k[1]) + abs(k[length - 2] - k[length - 1] - k[length - 1] + k[0])
        for i in range(length - 2):
            bends += abs(k[i] - k[i + 1] - k[i + 1] + k[i + 2])
        # Counting the samples that are high enough runs in vector registers, which finding the highest doesn't.
        needed, high = np.float32(bends / (_SMOOTH * length)), np.int32(0)
        for i in range(length):
            high += np.int32(k[i] > needed)
        rough[row] = high == 0
    return rough
