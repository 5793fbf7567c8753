"""How long reading and writing take, in plain reads. With --large, also a scan ten times the usual size."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pydicom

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
    noise = np.random.default_rng(0).normal(0, 8, (30, 1, 512, 512))
    values = np.broadcast_to((np.where(inside, 35, -1000) + noise).astype(np.int16), (30, *grid.shape))
    return Scan(Series(values, grid, np.arange(30)[:, None] * 1.5 + np.zeros(slices)), grid, "ct", "made up")


def seconds(work, repeats=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def plain_read(folder):
    for path in folder.iterdir():
        _ = pydicom.dcmread(path).pixel_array


def read_and_weigh(folder):
    taken_s = seconds(lambda: read_scan(folder, Notes()), 2)
    return taken_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(root):
    scan, usual = head(16), root / "usual"
    write_s = seconds(lambda: write_dicom(scan, usual), 1)
    plain_s = seconds(lambda: plain_read(usual))
    write_series(scan, root / "scan.nii.gz")
    image = scan.series.frame(0).within(scan.series.frame(0).above(-500))
    timings = {
        "a plain read": plain_s,
        "read_scan, DICOM": seconds(lambda: read_scan(usual, Notes())),
        "read_scan, .nii.gz": seconds(lambda: read_scan(root / "scan.nii.gz", Notes())),
        "13 maps written": seconds(lambda: thread_map(lambda n: write_image(image, root / f"{n}.nii.gz"), range(13))),
        "write_dicom": write_s,
    }
    for path in usual.iterdir():
        data = pydicom.dcmread(path)
        data.compress(pydicom.uid.JPEGLSLossless)
        data.save_as(path)
    timings["a plain read, JPEG-LS"] = seconds(lambda: plain_read(usual), 1)
    timings["read_scan, JPEG-LS"] = seconds(lambda: read_scan(usual, Notes()), 1)
    if "--large" in sys.argv:
        write_dicom(head(160), root / "large")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            taken_s, peak = fresh.submit(read_and_weigh, root / "large").result()
        timings[f"read_scan, 160 slices ({peak / 1e9:.2f} GB)"] = taken_s
    print(f"512 x 512 x 16 x 30 on {cores()} cores")
    for name, taken_s in timings.items():
        print(f"{name:36}{taken_s:6.2f} s{taken_s / plain_s:7.2f} plain reads")
    return timings["read_scan, DICOM"] <= plain_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else "read_scan took longer than a plain read.")
