"""The speed of each deconvolution method against its target, on 1.4 million noisy curves of 30 frames.

Usage: python benchmarks/deconvolution.py [--cpu]. With --cpu it compares processor time on one core, which holds
steadier on a busy machine than wall time does.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

if "--cpu" in sys.argv:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import dcmri
import numpy as np
from _harness import SEED, best_of, verdicts
from tissue_curves import BoxModel, artery, stroke_curves

from tissuefate.perfusion import deconvolve

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter
TIMES_S = np.arange(30) * 2.0
AIF = artery(TIMES_S)


def with_dcmri(curves):
    residues = dcmri.deconv(curves.T, AIF, 2.0, tol=0.1)
    cbf, cbv = 6000 * residues.max(axis=0), 100 * curves.sum(axis=1) / AIF.sum()
    return cbf, cbv, 60 * cbv / cbf, 2.0 * residues.argmax(axis=0)


timed = partial(best_of, clock=CLOCK)


def main():
    rng = np.random.default_rng(SEED)
    curves = rng.permutation(stroke_curves(TIMES_S, "gaussian", 1_400_000, rng)[0].astype(np.float32))
    curves += 2 * rng.standard_normal(curves.shape, np.float32)
    seconds = {
        method: timed(lambda method=method: deconvolve(curves, AIF, TIMES_S, method), 1 if method == "bayes" else 4)
        for method in ("bsvd", "ssvd", "osvd", "nlr", "arrival-sensitive", "bayes")
    }
    seconds["dcmri"] = timed(lambda: with_dcmri(curves))
    model, some = BoxModel(AIF, TIMES_S), curves[:300]
    seconds["scipy.optimize, extrapolated"] = timed(lambda: list(map(model.fit, some)), 1) * len(curves) / len(some)
    for name, taken in seconds.items():
        print(f"{name:30}{taken:10.2f} s")

    ours = deconvolve(some, AIF, TIMES_S, "nlr")
    squares = sum(model.squares(curve, *fit) for curve, *fit in zip(some, ours.cbf, ours.mtt, ours.delay, strict=True))
    checks = [
        ("dcmri / bsvd", seconds["dcmri"] / seconds["bsvd"], 2, np.inf),
        ("osvd / bsvd", seconds["osvd"] / seconds["bsvd"], 0, 10),
        ("scipy.optimize / nlr", seconds["scipy.optimize, extrapolated"] / seconds["nlr"], 1000, np.inf),
        ("residual, nlr / scipy.optimize", squares / sum(model.squares(c, *model.fit(c)) for c in some), 0, 1),
    ]
    return verdicts(checks)


if __name__ == "__main__":
    sys.exit(main())
