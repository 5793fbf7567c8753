"""Non-linear regression with a box-shaped residue (Bennink et al. 2016).

The model is flow * [A(t - delay) - A(t - delay - MTT)], where A is the running integral of the input. It is linear in
flow, so the best of a grid of delays and MTTs is one matrix product away, and a few Gauss-Newton steps finish the fit.
"""

import numpy as np

from ..base.arrays import Array
from ..base.parallel import kernel
from .fitting import EARLIEST_S, FINE_S, Fit, Problem, basis_of, by_block, unit

# Tissue is never faster than this, and noise that mimics a shorter MTT would multiply the flow.
_MTT_LIMITS_S = (2.0, 40.0)
_STARTING_MTTS_S = np.array([2, 3.2, 4.5, 6, 8, 10, 12, 14, 17, 20, 24, 28, 33, 40])
_MOST_STEPS, _SETTLED = 30, 0.004  # a fit ends once a step moves its times by under this share of the MTT


def free_delay(problem: Problem) -> Fit:
    flow, delay, mtt = _fit(problem, EARLIEST_S, problem.latest_delay_s)
    return Fit(flow, flow * mtt, delay + mtt / 2, delay)


def no_delay(problem: Problem) -> Fit:
    flow, _, mtt = _fit(problem, 0.0, 0.0)
    return Fit(flow, flow * mtt, mtt / 2)


def _fit(problem: Problem, earliest_s: float, latest_s: float) -> Array:
    """Flow, delay and MTT for each curve."""
    clock_s, aif = problem.fine_aif()
    integral = (np.cumsum(aif) - (aif + aif[0]) / 2) * FINE_S
    shifts_s = np.arange(earliest_s, latest_s + _MTT_LIMITS_S[1] + 3 * FINE_S, FINE_S)
    padded = np.pad(np.eye(len(problem.aif)), [(0, 0), (1, 1)], mode="edge")
    smoothing = padded[:, :-2] / 4 + padded[:, 1:-1] / 2 + padded[:, 2:] / 4
    # Smoothing the model is smoothing the input, but stays exact at the ends of the scan.
    edges = np.interp(problem.times_s - shifts_s[:, None], clock_s, integral / integral.max()) @ smoothing

    # From here on, times count rows of that table.
    limits = np.array([latest_s - earliest_s, *_MTT_LIMITS_S]) / FINE_S
    delays = np.linspace(0, limits[0], int(np.ceil(latest_s - earliest_s)) + 1)
    starts = np.stack(np.meshgrid(delays, _STARTING_MTTS_S / FINE_S), axis=-1).reshape(-1, 2).round().astype(int)
    atoms = unit(edges[starts[:, 0]] - edges[starts.sum(axis=1)])
    basis = basis_of(atoms, lost=1e-6)
    project, matched, table = (
        np.ascontiguousarray(matrix, np.float32) for matrix in (smoothing @ basis, (atoms @ basis).T, edges @ basis)
    )
    project /= np.float32(integral.max())

    def one_block(curves: Array) -> list[Array]:
        reduced = curves @ project
        return list(_refine(reduced, starts.take((reduced @ matched).argmax(axis=1), axis=0), table, limits))

    results = by_block(one_block, problem.curves, 3, 1024)
    results[1:] *= FINE_S
    results[1] += earliest_s
    return results


@kernel
def _refine(curves: Array, starts: Array, table: Array, limits: Array) -> Array:
    results = np.empty((3, len(curves)), np.float32)
    latest, shortest, longest = limits
    for row in range(len(curves)):
        y = curves[row]
        delay, mtt = float(starts[row, 0]), float(starts[row, 1])
        best_delay, best_mtt = delay, mtt
        best = best_flow = np.float64(0)
        delay_step = mtt_step = 0.0
        for _ in range(_MOST_STEPS):
            i, j = int(delay), int(delay + mtt)
            past_i, past_j = np.float32(delay - i), np.float32(delay + mtt - j)
            on, on_next, off, off_next = table[i], table[i + 1], table[j], table[j + 1]
            # Products of the data y, the model g, and its slopes d along the delay and m along the MTT.
            gg = gd = gm = dd = dm = mm = yg = yd = ym = np.float32(0)
            for k in range(len(y)):
                rise, m = on_next[k] - on[k], off[k] - off_next[k]
                g, d = (on[k] - off[k]) + (past_i * rise + past_j * m), rise + m
                gg, gd, gm = gg + g * g, gd + g * d, gm + g * m
                dd, dm, mm = dd + d * d, dm + d * m, mm + m * m
                yg, yd, ym = yg + y[k] * g, yd + y[k] * d, ym + y[k] * m
            inverse = 1.0 / np.float64(gg)
            flow = inverse * yg
            if flow > 0 and flow * yg > best:
                best, best_flow, best_delay, best_mtt = flow * yg, flow, delay, mtt
                # The flow follows each step, so only the part of a slope that lies across the model counts.
                a, b, c = dd - gd * inverse * gd, dm - gd * inverse * gm, mm - gm * inverse * gm
                a, c = a + 1e-5 * dd + 1e-20, c + 1e-5 * mm + 1e-20
                p, q = yd / flow - gd, ym / flow - gm
                free = (a * q - b * p) / (a * c - b * b)
                mtt_step = min(max(mtt + free, shortest, mtt / 2), longest, 2 * mtt) - mtt
                delay_step = (p - b * mtt_step) / a
                if not 0 <= delay + delay_step <= latest:
                    delay_step = min(max(0.0, delay + delay_step), latest) - delay
                    mtt_step = min(max(shortest, mtt + (q - b * delay_step) / c), longest) - mtt
            else:
                delay_step, mtt_step = delay_step / 3, mtt_step / 3
            if not abs(delay_step) + abs(mtt_step) > _SETTLED * best_mtt:
                break
            delay, mtt = best_delay + delay_step, best_mtt + mtt_step
        results[0, row], results[1, row], results[2, row] = best_flow, best_delay, best_mtt
    return results
