"""DICOM to finished report, as a whole process. ``--large`` adds a scan of ten times the size."""

import os
import sys
import tempfile
from pathlib import Path

from _harness import best_of, plain_read_s, run_process, write_usual_scan

from tissuefate import analyse_perfusion

PROGRAM = Path(sys.executable).with_name("tissuefate")

with tempfile.TemporaryDirectory() as scratch:
    scan, out = write_usual_scan(Path(scratch, "usual")), Path(scratch, "out")
    command = [PROGRAM, "perfusion", scan, "-o", out]
    cold_cache = os.environ | {"NUMBA_CACHE_DIR": str(Path(scratch, "numba"))}
    first_s, _ = run_process(*command, repeats=1, env=cold_cache)
    usual_s, usual_gb = run_process(*command, repeats=5, env=cold_cache)
    loop_s, process_s = plain_read_s(scan)
    print(f"A plain read: {loop_s:.2f} s for the loop alone, {process_s:.2f} s as a process")
    print(f"Command: {usual_s:.2f} s = {usual_s / loop_s:.1f} loops or {usual_s / process_s:.1f} processes (target 10)")
    print(f"Peak memory: {usual_gb:.2f} GB (target 1.5)")
    print(f"Compiling on the first run: {first_s - usual_s:.1f} s (target 20)")
    print(f"analyse_perfusion, once imported: {best_of(lambda: analyse_perfusion(scan, out)) / loop_s:.1f} loops")
    print(f"--help: {run_process(PROGRAM, '--help')[0]:.2f} s (target 0.5)")
    if "--large" in sys.argv:
        large = write_usual_scan(Path(scratch, "large"), slices=160, slice_mm=1.0)
        large_s, large_gb = run_process(PROGRAM, "perfusion", large, "-o", out, repeats=2)
        print(f"160 slices: {large_s / usual_s:.1f} times as long (target 12), {large_gb:.1f} GB (target 8)")
