"""`tissuefate demo --study` writes every report, in under 15 minutes."""

import sys
import tempfile
import time

from tissuefate import run_study_demo

with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    written = [report.parent.name for report in run_study_demo(folder, progress=print) if report.is_file()]
    minutes = (time.perf_counter() - start) / 60
print(f"{', '.join(written)}: {minutes:.1f} minutes (target 15)")
sys.exit(len(written) != 7 or minutes >= 15)
