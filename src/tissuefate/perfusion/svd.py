"""Deconvolution by truncated singular value decomposition."""

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel
from .fitting import Fit, Problem, by_block, refined_peak

OSVD_CUTS, _OSCILLATION_INDEX = np.arange(1, 20) * 0.05, 0.035  # oSVD raises its cut until the index falls under this


def standard(problem: Problem) -> Fit:
    inverse = standard_inverse(problem, problem.cut).astype(np.float32)
    flow, place = by_block(lambda curves: refined_peak(curves @ inverse), problem.curves, 2)
    return Fit(flow, problem.area, place * problem.step_s)


def block_circulant(problem: Problem) -> Fit:
    """Invert the circulant matrix of the input padded to twice its length."""
    inverse = circulant_inverse(problem, problem.cut)
    peaks = by_block(lambda curves: refined_peak(curves @ inverse, wraps=True), problem.curves, 2)
    return _circular_fit(problem, *peaks)


def oscillation_limited(problem: Problem) -> Fit:
    """Block-circulant, with each curve's own cut: the lowest that leaves its residue smooth, or else the highest."""
    ladder = [circulant_inverse(problem, cut) for cut in OSVD_CUTS]

    def peaks(curves: Array) -> tuple[Array, Array]:
        residues = curves @ ladder[0]
        rough = np.flatnonzero(_is_rough(residues))
        for inverse in ladder[1:]:
            if not rough.size:
                break
            residues[rough] = smoother = curves.take(rough, axis=0) @ inverse
            rough = rough[_is_rough(smoother)]
        return refined_peak(residues, wraps=True)

    return _circular_fit(problem, *by_block(peaks, problem.curves, 2))


def standard_inverse(problem: Problem, cut: float) -> Array:
    """The matrix (T, T) from curves to their scaled residues, from the lower-triangular convolution matrix."""
    lags = np.subtract.outer(*2 * [np.arange(len(problem.aif))])
    return np.linalg.pinv(np.tril(problem.aif[lags]) * problem.step_s, cut).T


def circulant_inverse(problem: Problem, cut: float) -> Array:
    """The matrix (T, 2T) from curves to their scaled residues."""
    # A circulant matrix is diagonal in Fourier space, so truncating its SVD only drops weak frequencies.
    count = len(problem.aif)
    spectrum = np.fft.rfft(problem.aif * problem.step_s, 2 * count)
    kept = np.abs(spectrum) >= cut * np.abs(spectrum).max()
    response = np.fft.irfft(np.divide(1, spectrum, out=np.zeros_like(spectrum), where=kept), 2 * count)
    return response[np.arange(2 * count) - np.arange(count)[:, None]].astype(np.float32)


def _circular_fit(problem: Problem, flow: Array, place: Array) -> Fit:
    """The fit from the peaks of circular residues. One in the second half means that tissue leads the artery."""
    count = len(problem.aif)
    return Fit(flow, problem.area, np.where(place > count, place - 2 * count, place) * problem.step_s)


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
        needed, high = np.float32(bends / (_OSCILLATION_INDEX * length)), np.int32(0)
        for i in range(length):
            high += np.int32(k[i] > needed)
        rough[row] = high == 0
    return rough
