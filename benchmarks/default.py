"""The default reading of the usual scan, and `bayes` on bare curves, against release 0.2.0 in turns."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from _harness import PROGRAM, SEED, release_source, run_process, verdicts, write_usual_scan

ROUNDS = 5
WARM = """
import sys, time, tissuefate
times = []
for number in range(4):
    start = time.perf_counter()
    tissuefate.analyse_perfusion(sys.argv[1], f"{sys.argv[2]}/{number}")
    times.append(time.perf_counter() - start)
print(min(times))
"""
BAYES = f"""
import sys, time, numpy as np
sys.path.append({str(Path(__file__).parents[1] / "tests")!r})
from tissue_curves import artery, stroke_curves
from tissuefate.perfusion import deconvolve
times_s, rng = np.arange(30) * 2.0, np.random.default_rng({SEED})
curves, cbf, _ = stroke_curves(times_s, "gaussian", 1_400_000, rng)
curves = curves.astype(np.float32) + 2 * rng.standard_normal(curves.shape, np.float32)
deconvolve(curves[:500], artery(times_s), times_s, "bayes")
start = time.perf_counter()
found = deconvolve(curves, artery(times_s), times_s, "bayes").cbf
print(time.perf_counter() - start, np.abs(np.log(found / cbf)).mean())
"""


def main(root):
    scan, out = write_usual_scan(root / "scan"), root / "out"
    both = os.environ, os.environ | {"PYTHONPATH": str(release_source(root))}

    def whole(env):
        shutil.rmtree(out, ignore_errors=True)
        return run_process(PROGRAM, "perfusion", scan, "-o", out, repeats=1, env=env)

    def printed(code, env):
        shutil.rmtree(out, ignore_errors=True)
        return list(map(float, subprocess.check_output([sys.executable, "-c", code, scan, out], env=env).split()))

    (ours_s, gb), (theirs_s, _) = np.min([[whole(env) for env in both] for _ in range(ROUNDS)], axis=0)
    first_s, _ = whole(os.environ | {"NUMBA_CACHE_DIR": str(root / "numba")})
    (warm_s,), (their_warm_s,) = (printed(WARM, env) for env in both)
    (bayes_s, error), (their_bayes_s, their_error) = (printed(BAYES, env) for env in both)
    print(
        f"Seconds, now and in 0.2.0: whole {ours_s:.2f}, {theirs_s:.2f}; warm {warm_s:.2f}, {their_warm_s:.2f}; ",
        end="",
    )
    print(f"bayes {bayes_s:.2f}, {their_bayes_s:.2f}")
    return verdicts(
        [
            ("The usual scan to a report, against 0.2.0's bSVD run", ours_s / theirs_s, 0, 1.3),
            ("Its peak memory, GB", gb, 0, 1),
            ("Compiling for it on the first run, s", first_s - ours_s, 0, 20),
            ("The same scan in a warm process, against 0.2.0", warm_s / their_warm_s, 0, 1),
            ("bayes on 1.4 million curves, times faster than 0.2.0", their_bayes_s / bayes_s, 4, np.inf),
            ("Its mean error in log CBF, against 0.2.0", round(error / their_error, 2), 0, 1),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
