"""Deconvolution by truncated singular value decomposition, with one cut for all curves."""

import numpy as np

from ..base.arrays import Array
from .fitting import Fit, Problem, by_block, refined_peak


def standard(problem: Problem) -> Fit:
    """Invert the lower-triangular convolution matrix."""
    lags = np.subtract.outer(*2 * [np.arange(len(problem.aif))])
    matrix = np.tril(problem.aif[lags]) * problem.step_s
    inverse = np.linalg.pinv(matrix, problem.cut).T.astype(np.float32)
    flow, place = by_block(lambda curves: refined_peak(curves @ inverse), problem.curves, 2, 4096)
    return Fit(flow, problem.area, place * problem.step_s)


def block_circulant(problem: Problem) -> Fit:
    """Invert the circulant matrix of the input padded to twice its length."""
    inverse = circulant_inverse(problem, problem.cut)
    peaks = by_block(lambda curves: refined_peak(curves @ inverse, wraps=True), problem.curves, 2, 4096)
    return circular_fit(problem, *peaks)


def circulant_inverse(problem: Problem, cut: float) -> Array:
    """The matrix (T, 2T) from curves to their scaled residues."""
    # A circulant matrix is diagonal in Fourier space, so truncating its SVD only drops weak frequencies.
    count = len(problem.aif)
    spectrum = np.fft.rfft(problem.aif * problem.step_s, 2 * count)
    kept = np.abs(spectrum) >= cut * np.abs(spectrum).max()
    response = np.fft.irfft(np.divide(1, spectrum, out=np.zeros_like(spectrum), where=kept), 2 * count)
    return response[np.arange(2 * count) - np.arange(count)[:, None]].astype(np.float32)


def circular_fit(problem: Problem, flow: Array, place: Array) -> Fit:
    """The fit from the peaks of circular residues. One in the second half means that tissue leads the artery."""
    count = len(problem.aif)
    return Fit(flow, problem.area, np.where(place > count, place - 2 * count, place) * problem.step_s)
