"""What the benchmarks share: the usual scan, the plain read that targets are counted in, and timers."""

import subprocess
import sys
import time
from dataclasses import replace

from tissuefate.io.dicom.write import write_dicom
from tissuefate.simulation.patient import random_patient, simulate_ct
from tissuefate.simulation.physiology import Lesion
from tissuefate.simulation.scanner import Movement, Protocol

_PLAIN_READ = """
import pathlib, sys, time, pydicom
start = time.perf_counter()
for file in pathlib.Path(sys.argv[1]).iterdir():
    pydicom.dcmread(file).pixel_array
print(time.perf_counter() - start)
"""
# A child inherits its parent's peak memory, so a small process in between starts the one that is measured.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_usual_scan(folder, seed=900, slices=16, slice_mm=5.0):
    """A moving stroke patient as 512 x 512 x 16 x 30 DICOM."""
    protocol = Protocol(matrix=512, slices=slices, slice_mm=slice_mm, frames=30, interval_s=2.0)
    patient = replace(random_patient(seed), lesion=Lesion("left"), protocol=protocol, movement=Movement(1, 2, 25, 0.1))
    write_dicom(simulate_ct(patient)[0], folder)
    return folder


def plain_read_s(folder):
    """The seconds for ``dcmread(f).pixel_array`` on every file: for the loop alone, and as a whole process."""
    command = [sys.executable, "-c", _PLAIN_READ, str(folder)]
    return min(float(subprocess.check_output(command)) for _ in range(5)), run_process(*command, repeats=5)[0]


def run_process(*command, repeats=3, env=None):
    """The best wall time in seconds, and the peak memory in GB."""
    runs = [
        subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)], env=env).split()
        for _ in range(repeats)
    ]
    unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    return min(float(seconds) for seconds, _ in runs), max(int(peak) for _, peak in runs) / unit


def best_of(function, repeats=3):
    """The best time of a call, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
