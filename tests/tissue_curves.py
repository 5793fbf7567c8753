"""Tissue curves with known flow, made without the package's simulator or its models' code."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

STEP_S = 0.01
_CLOCK_S = np.arange(0, 160, STEP_S)

# Each is the share of contrast still in the tissue at time x, in units of the MTT, so each has unit area.
RESIDUES = {
    "box": lambda x: np.clip((1 - x) / x[1] + 0.5, 0, 1),
    "exponential": lambda x: np.exp(-x),
    "linear": lambda x: np.clip(1 - x / 2, 0, 1),
    "shouldered": lambda x: np.minimum(np.exp(-(x - 0.63) / 0.37), 1),
    "gaussian": lambda x: np.exp(-np.pi / 4 * x**2),
}


def artery(times_s, decay_s=2.2, tail=0.15, peak=300.0):
    """A gamma variate that arrives at 9 s, with recirculation. Its width at half height is 4.1 times ``decay_s``."""
    x = np.clip(times_s - 9, 0, None) / (3 * decay_s)
    late = np.clip(times_s - 19, 0, None)
    return peak * (x**3 * np.exp(3 - 3 * x) + tail * (1 - np.exp(-((late / 8) ** 2))) * np.exp(-late / 60))


def tissue(times_s, cbf, mtt_s, delay_s=0.0, residue="box", **bolus):
    """The curve of tissue with this CBF in mL/100 mL/min, for a scale of 1."""
    kept = RESIDUES[residue](_CLOCK_S / mtt_s)
    kept[0] /= 2
    curve = np.fft.irfft(np.fft.rfft(artery(_CLOCK_S, **bolus), 2**15) * np.fft.rfft(kept, 2**15))[: len(_CLOCK_S)]
    return cbf / 6000 * STEP_S * np.interp(times_s - delay_s, _CLOCK_S, curve)


def stroke_curves(times_s, residue, count, rng, **bolus):
    """``count`` curves from a hemisphere's mix of tissue, each with its own flow and timing; their CBF; their kind."""
    # The share of the voxels, CBF, MTT and delay.
    kinds = {
        "grey": (0.4, 60, 4.0, 0.3),
        "white": (0.35, 25, 4.8, 1.0),
        "penumbra": (0.17, 22, 10.0, 3.5),
        "core": (0.08, 4.8, 12.0, 5.0),
    }
    curves, flows, names = [], [], []
    for name, (share, cbf, mtt_s, delay_s) in kinds.items():
        spreads = np.exp(rng.normal(0, [0.12, 0.2], (12, 2)))
        timings = np.array([tissue(times_s, 1, mtt_s * a, delay_s * b, residue, **bolus) for a, b in spreads])
        flow = cbf * np.exp(rng.normal(0, 0.12, round(share * count)))
        curves.append(flow[:, None] * timings[np.arange(len(flow)) % 12])
        flows.append(flow)
        names += [name] * len(flow)
    return np.vstack(curves), np.concatenate(flows), np.array(names)


class BoxModel:
    """The published regression, one curve at a time with SciPy, as a reference. Parameters are CBF, MTT and delay."""

    def __init__(self, aif, times_s):
        self.times_s, self.clock_s = times_s, np.arange(0, times_s[-1] + 12, STEP_S)
        fine = CubicSpline(times_s, aif, bc_type="natural")(self.clock_s.clip(0, times_s[-1]))
        self.integral = (np.cumsum(fine) - fine / 2) * STEP_S

    def residual(self, curve, cbf, mtt_s, delay_s):
        arrived, gone = np.interp(self.times_s - [[delay_s], [delay_s + mtt_s]], self.clock_s, self.integral)
        error = curve - cbf / 6000 * (arrived - gone)
        return np.convolve(np.concatenate([error[:1], error, error[-1:]]), [0.25, 0.5, 0.25], "valid")

    def squares(self, curve, *parameters):
        return np.square(self.residual(curve, *np.nan_to_num(np.array(parameters, float)))).sum()

    def fit(self, curve, start=(40, 5, 1)):
        bounds = ([0, 2, -10], [np.inf, 40, 25])
        return least_squares(lambda parameters: self.residual(curve, *parameters), start, bounds=bounds).x
