"""From concentration curves to flow, volume and times."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.parallel import blocks, thread_map
from .curves import spline_weights

HAEMATOCRIT_OVER_DENSITY = 0.733 / 1.04
METHODS = ("bsvd",)


@dataclass(frozen=True, eq=False)
class Perfusion:
    """CBF in mL/100 mL/min, CBV in mL/100 mL, and MTT and Tmax in s, each shaped like the curves without time."""

    cbf: Array
    cbv: Array
    mtt: Array
    tmax: Array


def deconvolve(
    curves: ArrayLike, aif: ArrayLike, times_s: ArrayLike, method: str = "bsvd", scale: float = 1.0, *, cut: float = 0.1
) -> Perfusion:
    """Deconvolve concentration ``curves`` (..., T) by the arterial input ``aif`` (T), both sampled at ``times_s``.

    ``scale`` multiplies CBF and CBV; the pipeline passes the haematocrit factor over the density. ``cut`` is the
    share of the largest singular value under which the others are dropped. Uneven times are resampled to 1 s.
    """
    values, artery, times = np.asarray(curves), np.asarray(aif, float), np.asarray(times_s, float)
    if method != "bsvd":
        raise InputError(f"The method {method!r} is unknown. Choose from: bsvd.")
    if times.ndim != 1 or artery.shape != times.shape or values.shape[-1:] != times.shape or len(times) < 4:
        raise InputError(
            f"Curves {values.shape}, aif {artery.shape} and times_s {times.shape} must end in the same length, "
            "of 4 or more. Put time on the last axis."
        )
    steps = np.diff(times)
    if not (steps > 0).all():
        raise InputError("times_s must rise from each sample to the next.")
    if not artery.sum() > 0:
        raise InputError("The aif has no positive, finite area. Give concentration, with the baseline taken off.")
    flat: Array = values.reshape(-1, len(times)).astype(np.float32, copy=False)
    step_s = float(steps.mean())
    if np.ptp(steps) > 0.01 * step_s:
        weights = spline_weights(times, np.arange(times[0], times[-1] + 1e-6))
        flat, artery, step_s = flat @ weights.T.astype(np.float32), weights @ artery, 1.0

    # A circulant matrix is diagonal in Fourier space, so truncating its SVD only drops weak frequencies.
    length = 2 * len(artery)
    spectrum = np.fft.rfft(artery * step_s, length)
    kept = np.abs(spectrum) >= cut * np.abs(spectrum).max()
    response = np.fft.irfft(np.divide(1, spectrum, out=np.zeros_like(spectrum), where=kept), length)
    inverse = response[np.arange(length) - np.arange(len(artery))[:, None]].astype(np.float32)
    flow, tmax = np.empty((2, len(flat)), np.float32)

    def one_block(part: slice) -> None:
        flow[part], tmax[part] = refined_peak(flat[part] @ inverse)

    thread_map(one_block, blocks(len(flat), 4096))
    tmax = np.where(tmax > length / 2, tmax - length, tmax) * step_s
    cbf, cbv = 6000 * scale * flow, flat @ np.full(len(artery), 100 * scale / artery.sum(), np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        mtt = np.where(cbf > 0, 60 * cbv / cbf, np.nan)
    return Perfusion(*(result.reshape(values.shape[:-1]) for result in (cbf, cbv, mtt, tmax)))


def refined_peak(rows: Array) -> tuple[Array, Array]:
    """Each row's highest sample, and its place refined by a parabola. Rows wrap around."""
    index, row = rows.argmax(axis=1), np.arange(len(rows))
    before, top, after = (rows[row, (index + step) % rows.shape[1]] for step in (-1, 0, 1))
    return top, index.astype(np.float32) + 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-30)
