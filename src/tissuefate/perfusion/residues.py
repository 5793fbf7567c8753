"""The tissue curves that the Bayesian method weighs, and how likely each is before any curve is seen.

Transit times follow a gamma distribution, whose shape spans the residues from an exponential to a box. The grid runs
over the residue's centre and width in time, since those are what a curve shows; MTT and delay follow from the shape.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc

from ..base.arrays import Array
from .fitting import FINE_S, Problem

SHAPES = (1.0, 2.0, 5.0, 400.0)
_MTT_LIMITS_S, _EARLIEST_S = (1.2, 32.0), -8.0  # models with another MTT, or an earlier delay, are left out
_WIDTHS_S, _WIDTH_STEPS = (0.45, 25.0), 19
# Centres follow a sinh, whose steps are finest where healthy tissue lies: its curves are the sharpest and least noisy.
_FINEST_AT_S, _FINE_WITHIN_S, _SINH_SPAN, _CENTRE_STEPS = 3.5, 5.0, (-1.4, 2.6), 58

# Each kind of tissue: its share, its median MTT in s and the SD of the logarithm, its mean delay and the SD in s.
_KINDS = {
    "normal": (0.5, 4.5, 0.4, 0.5, 1.2),
    "fed by collaterals": (0.35, 10.0, 0.45, 4.0, 3.5),
    "anything else": (0.15, 7.0, 0.8, 3.0, 8.0),
}
# Pooling averages tissue, so each kind is narrower. A curve hardly tells a long MTT from a late or dispersed bolus, and
# flow that is low enough to come by collaterals has its vessels wide open, which at least doubles the MTT.
_POOLED_KINDS = {
    "normal": (0.56, 4.3, 0.2, 0.6, 0.8),
    "behind a stenosis, or oligaemic": (0.12, 5.2, 0.2, 2.2, 1.0),
    "fed by collaterals": (0.3, 10.5, 0.22, 4.0, 3.0),
    "anything else": (0.02, 7.0, 0.8, 3.0, 8.0),
}


@dataclass(frozen=True, eq=False)
class Residues:
    """One row for each model: its tissue curve at unit blood volume, and its flat index into ``grid``.

    That is (shape, width, centre), made denser by ``fineness`` along the widths and by its square along the centres.
    """

    curves: Array
    cell: Array
    mtt_s: Array
    delay_s: Array
    prior: Array
    grid: tuple[int, ...]
    fineness: int


def residues_for(problem: Problem, fineness: int) -> Residues:
    widths_s = np.geomspace(*_WIDTHS_S, _WIDTH_STEPS * fineness)
    centres_s = _FINEST_AT_S + _FINE_WITHIN_S * np.sinh(np.linspace(*_SINH_SPAN, _CENTRE_STEPS * fineness**2))
    shape, width_s, centre_s = np.meshgrid(SHAPES, widths_s, centres_s, indexing="ij")
    mean = (1 + 1 / shape) / 2
    mtt_s = width_s / np.sqrt((1 + 1 / shape) * (1 + 2 / shape) / 3 - mean**2)
    delay_s = centre_s - mean * mtt_s
    earliest_s = max(_EARLIEST_S, -1 - problem.times_s[problem.aif.argmax()])
    possible = (mtt_s > _MTT_LIMITS_S[0]) & (mtt_s < _MTT_LIMITS_S[1])
    possible &= (delay_s > earliest_s) & (delay_s < problem.latest_delay_s)
    kinds = _POOLED_KINDS if problem.is_pooled else _KINDS
    prior = np.gradient(centres_s) * sum(
        share * _bell(np.log(mtt_s / median_s), log_sd) * _bell(delay_s - late_s, late_sd)
        for share, median_s, log_sd, late_s, late_sd in kinds.values()
    )

    clock_s, aif = problem.fine_aif()
    lags_s = np.arange(0, clock_s[-1] + FINE_S / 2, FINE_S)
    spectrum = np.fft.rfft(aif, size := 2 ** int(np.log2(len(aif)) + 2))
    curves = []
    for cell in zip(*np.nonzero(possible.any(axis=2)), strict=True):
        k, mtt = shape[cell][0], mtt_s[cell][0]
        weights = gammaincc(k, k * lags_s / mtt) * FINE_S / mtt
        weights[0] /= 2
        tissue = np.fft.irfft(spectrum * np.fft.rfft(weights, size))[: len(aif)]
        since_s = problem.times_s - delay_s[cell][possible[cell], None]
        curves.append(np.interp(since_s.T, clock_s, tissue, left=0).T.astype(np.float32))
    prior = prior[possible]
    return Residues(
        np.vstack(curves),
        np.flatnonzero(possible),
        mtt_s[possible],
        delay_s[possible],
        prior / prior.sum(),
        possible.shape,
        fineness,
    )


def _bell(offset: Array, sd: float) -> Array:
    return np.exp(-((offset / sd) ** 2) / 2) / sd
