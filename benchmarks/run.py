"""Every benchmark, on inputs from a fresh seed. The status is 1 if a target is missed. Run it on an idle machine.

Usage: python benchmarks/run.py [PART]... SEED=N in the environment repeats a run.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

from _harness import SEED

from tissuefate.base.parallel import cores

PARTS = (
    "default",
    "commands",
    "servers",
    "large",
    "reading",
    "deconvolution",
    "registration",
    "cohorts",
    "tables",
    "outcome",
    "winder",
    "evolution",
    "encoders",
)

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"{min(unknown)!r} is unknown. Choose from: {', '.join(PARTS)}.")
print(f"SEED={SEED}; {cores()} cores of {platform.machine()}; load {os.getloadavg()[0]:.1f}")
missed = []
for part in sys.argv[1:] or PARTS:
    print(f"\n{part.upper()}", flush=True)
    if subprocess.call([sys.executable, Path(__file__).with_name(f"{part}.py")], env=os.environ | {"SEED": str(SEED)}):
        missed.append(part)
sys.exit(f"\nA target was missed in: {', '.join(missed)}." if missed else 0)
