"""How `prepare` scales: with cores, with patients, and when there is nothing to do.

Usage: python benchmarks/cohorts.py [cores] [patients]. `cores` needs Linux and two idle cores.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from _harness import PROGRAM, SEED, run_process, write_usual_scan

from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.tables import write_table
from tissuefate.simulation.patient import random_patient, simulate_ct
from tissuefate.simulation.scanner import Protocol

PREPARE = (PROGRAM, "prepare")


def table_of(scan, count):
    table = scan.with_name(f"{scan.name}-{count}.csv")
    write_table(table, ({"patient": f"p{number}", "perfusion": scan.name} for number in range(count)))
    return table


def prepare(table, *before):
    """The seconds of a first run, and the peak memory of its largest process in GB."""
    study = table.with_suffix("")
    shutil.rmtree(study, ignore_errors=True)
    return run_process(*before, *PREPARE, table, "-o", study, repeats=1)


def cores(root, patients=12):
    scan, (first, second, *_) = write_usual_scan(root / "usual"), sorted(os.sched_getaffinity(0))
    peak_gb = prepare(table_of(scan, 1))[1]
    print(f"Load before: {os.getloadavg()[0]:.1f}. One 512 x 512 x 16 x 30 patient peaks at {peak_gb:.2f} GB.")
    one, two = (prepare(table_of(scan, patients), "taskset", "-c", cpus)[0] for cpus in (first, f"{first},{second}"))
    print(f"{patients} patients: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} times (target 1.7)")
    return one / two >= 1.7


def patients(root):
    """Small images, but 480 files for each patient, since those are what an idle run has to look at."""
    scan = root / "small"
    write_dicom(simulate_ct(replace(random_patient(SEED), protocol=Protocol(matrix=96, interval_s=2.0)))[0], scan)
    few_gb, many_gb = (prepare(table_of(scan, count))[1] for count in (10, 100))
    print(f"Peak memory: {few_gb:.3f} GB for 10 patients, {many_gb:.3f} GB for 100 (target: within 10 %)")
    table = table_of(scan, 100)
    idle_s = run_process(*PREPARE, table, "-o", table.with_suffix(""))[0]
    print(f"Nothing to do for 100 patients: {idle_s:.2f} s (target 2 s)")
    return many_gb < 1.1 * few_gb and idle_s < 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        met = [part(Path(folder)) for part in (cores, patients) if part.__name__ in sys.argv or not sys.argv[1:]]
    sys.exit(0 if all(met) else 1)
