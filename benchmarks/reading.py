"""How long reading and writing take, in plain reads."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
from _harness import SEED, best_of, plain_read_s

from tissuefate.base.notes import Notes
from tissuefate.base.parallel import cores, thread_map
from tissuefate.image import Grid, Series
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import write_image, write_series
from tissuefate.io.read import read_scan
from tissuefate.io.scan import Scan


def head(slices):
    grid = Grid.upright((slices, 512, 512), (80 / slices, 0.45, 0.45))
    inside = np.hypot(*(np.indices((512, 512)) - 256)) < 190
    noise = np.random.default_rng(SEED).normal(0, 8, (30, 1, 512, 512))
    values = np.broadcast_to((np.where(inside, 35, -1000) + noise).astype(np.int16), (30, *grid.shape))
    return Scan(Series(values, grid, np.arange(30)[:, None] * 1.5 + np.zeros(slices)), grid, "ct", "made up")


def main(root):
    scan, usual = head(16), root / "usual"
    write_s = best_of(lambda: write_dicom(scan, usual), 1)
    plain_s = plain_read_s(usual)[0]
    write_series(scan, root / "scan.nii.gz")
    image = scan.series.frame(0).within(scan.series.frame(0).above(-500))
    timings = {
        "a plain read": plain_s,
        "read_scan, DICOM": best_of(lambda: read_scan(usual, Notes())),
        "read_scan, .nii.gz": best_of(lambda: read_scan(root / "scan.nii.gz", Notes())),
        "13 maps written": best_of(lambda: thread_map(lambda n: write_image(image, root / f"{n}.nii.gz"), range(13))),
        "write_dicom": write_s,
    }
    for path in usual.iterdir():
        data = pydicom.dcmread(path)
        data.compress(pydicom.uid.JPEGLSLossless)
        data.save_as(path)
    timings["pydicom on JPEG-LS"] = best_of(lambda: [pydicom.dcmread(f).pixel_array.size for f in usual.iterdir()], 1)
    timings["read_scan, JPEG-LS"] = best_of(lambda: read_scan(usual, Notes()), 1)
    print(f"512 x 512 x 16 x 30 on {cores()} cores")
    for name, taken_s in timings.items():
        print(f"{name:36}{taken_s:6.2f} s{taken_s / plain_s:7.2f} plain reads")
    return timings["read_scan, DICOM"] <= plain_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else "read_scan took longer than a plain read.")
