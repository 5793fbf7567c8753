"""What the benchmarks share: the seed, the usual scan, the plain read that targets are counted in, and timers."""

import os
import secrets
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from tissuefate.io.dicom.write import write_dicom
from tissuefate.simulation.lesion import Lesion
from tissuefate.simulation.patient import random_patient, simulate_ct
from tissuefate.simulation.scanner import Movement, Protocol

SEED = int(os.environ.get("SEED") or 10_000 + secrets.randbelow(10**6))
RELEASE = "7dbe462"
PROGRAM = Path(sys.executable).with_name("tissuefate")
_PLAIN_READ = """
import pathlib, sys, time, pydicom
files = [file for path in map(pathlib.Path, sys.argv[1:]) for file in [path, *path.rglob("*")]]
dicom, nifti = ([file for file in files if file.name.endswith(ending)] for ending in (".dcm", ".nii.gz"))
if nifti:
    import nibabel
start = time.perf_counter()
for file in dicom:
    pydicom.dcmread(file).pixel_array
for file in nifti:
    nibabel.load(file).dataobj[...]
print(time.perf_counter() - start)
"""
# A child inherits its parent's peak memory, so a small process in between starts the one that is measured.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
run = subprocess.run(sys.argv[1:], capture_output=True, text=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
# Status 3 is a finished cohort in which someone failed quality control.
sys.exit(0 if run.returncode in (0, 3) else run.stderr)
"""


def release_source(folder):
    """The source of release 0.2.0, the baseline of several targets, from the repository's history."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Path(folder, "src")


def verdicts(checks):
    """Print each (name, value, lowest, highest), and give the exit status."""
    for name, value, low, high in checks:
        target = f"at least {low}" if low else f"at most {high}"
        print(f"{name:60}{value:10.3g}   target {target}{'' if low <= value <= high else ': MISSED'}")
    return not all(low <= value <= high for _, value, low, high in checks)


def stroke_patient(matrix=512, slices=16, slice_mm=5.0):
    """A moving patient, scanned for 30 frames. The defaults make the usual scan."""
    protocol = Protocol(matrix=matrix, slices=slices, slice_mm=slice_mm, frames=30, interval_s=2.0)
    return replace(random_patient(SEED), lesion=Lesion("left"), protocol=protocol, movement=Movement(1, 2, 25, 0.1))


def write_usual_scan(folder):
    write_dicom(simulate_ct(stroke_patient())[0], folder)
    return folder


def plain_read_s(*paths):
    """The seconds to read every DICOM and NIfTI file there: for the loop alone, and as a whole process."""
    command, runs = [sys.executable, "-c", _PLAIN_READ, *map(str, paths)], []
    while len(runs) < 5 and sum(whole_s for _, whole_s in runs) < 5:
        start = time.perf_counter()
        runs.append((float(subprocess.check_output(command)), time.perf_counter() - start))
    return tuple(map(min, zip(*runs, strict=True)))


def time_call(call):
    """The seconds for a call of one of tissuefate's functions, in a new process that has imported it."""
    code = f"import time, tissuefate; tissuefate.{call.partition('(')[0]}; start = time.perf_counter()\n"
    code += f"tissuefate.{call}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def run_process(*command, repeats=3, env=None):
    """The best wall time in seconds, and the peak memory in GB."""
    runs = [
        subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)], env=env).split()
        for _ in range(repeats)
    ]
    unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    return min(float(seconds) for seconds, _ in runs), max(int(peak) for _, peak in runs) / unit


def best_of(function, repeats=3, clock=time.perf_counter):
    """The best time of a call, in seconds."""
    times = []
    for _ in range(repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def cpu_s(function, repeats=3):
    return best_of(function, repeats, time.process_time)
