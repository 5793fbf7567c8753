"""The peak memory of the largest scans from export to report: a wide detector's DICOM, and ISLES'24's NIfTI."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from _harness import PROGRAM, SEED, run_process, stroke_patient

from tissuefate.image import Grid, Series
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import write_series
from tissuefate.simulation.patient import simulate_ct

MOST_GB = 2.0
# The shape, the voxel size in mm, the number of frames, the seconds between them, and the type of the values.
SCANS = {
    "wide": ((320, 512, 512), (0.5, 0.47, 0.47), 19, 3.0, np.int16),
    "isles24.nii.gz": ((74, 586, 512), (2.0, 0.45, 0.45), 55, 1.0, np.float32),
}


def write_scan(path):
    """A coarse simulated patient, enlarged and given noise of its own."""
    shape, spacing_mm, frames, interval_s, dtype = SCANS[path.name]
    patient, grid = stroke_patient(128, 40, 4.0), Grid.upright(shape, spacing_mm)
    patient = replace(patient, protocol=replace(patient.protocol, frames=frames, interval_s=interval_s))
    coarse = simulate_ct(patient)[0]
    grid.affine[:3, 3] += coarse.series.grid.centre
    values, rng = np.empty((frames, *shape), dtype), np.random.default_rng(SEED)
    noise = rng.normal(0, 10, values[0].size + 10**6).astype(np.int16)
    for number, frame in enumerate(values):
        frame[:] = np.rint(np.fmax(coarse.series.frame(number).resampled_to(grid).values, -1024))
        frame += noise[rng.integers(10**6) :][: frame.size].reshape(shape) * (frame > -900)
    times_s = np.arange(frames)[:, None] * interval_s + np.zeros(shape[0])
    scan = replace(coarse, series=Series(values, grid, times_s), stored_grid=grid)
    (write_series if path.suffix else write_dicom)(scan, path)


def peak_gb(scan):
    write_scan(scan)
    (table := scan.with_name("table.csv")).write_text(f"patient,perfusion\none,{scan.name}\n")
    peaks = []
    for command, source in (("perfusion", scan), ("prepare", table)):
        seconds, gb = run_process(PROGRAM, command, source, "-o", scan.with_name(command), repeats=1)
        print(f"{scan.name:16}{command:12}{seconds:6.1f} s{gb:6.2f} GB")
        peaks.append(gb)
    return max(peaks)


if __name__ == "__main__":
    missed = []
    for name in SCANS:
        with tempfile.TemporaryDirectory() as folder:
            missed += [name] * (peak_gb(Path(folder, name)) >= MOST_GB)
    sys.exit(f"{' and '.join(missed)} took {MOST_GB:g} GB or more." if missed else 0)
