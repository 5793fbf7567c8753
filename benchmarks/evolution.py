"""`evolution`: its kernels against their references, in CPU time on one thread; and its first run against a rerun."""

import logging
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pydicom
import SimpleITK as sitk
from _harness import PROGRAM, cpu_s, run_process, verdicts, write_usual_scan
from _inputs import Cohort
from radiomics.glcm import RadiomicsGLCM
from threadpoolctl import threadpool_limits

from tissuefate.evolution import glcm_features
from tissuefate.evolution.describe import describe_patient
from tissuefate.evolution.families import Baseline, Texture
from tissuefate.evolution.regions import Tissue
from tissuefate.evolution.settings import EvolutionSettings
from tissuefate.evolution.window import window_statistics
from tissuefate.experiments.evolution import admission
from tissuefate.image.morphology import bounding_box
from tissuefate.workflows.prepare import prepare_study

logging.getLogger("radiomics").setLevel(logging.ERROR)


def sliding_window(frames, inside):
    w = np.lib.stride_tricks.sliding_window_view(frames, (len(frames), 3, 3))[0][inside[1:-1, 1:-1]]
    w = w.reshape(len(w), -1)
    d = w - (mean := w.mean(axis=1))[:, None]
    square = d * d
    variance = square.mean(axis=1)
    shape = (square * d).mean(axis=1) / variance**1.5, (square * square).mean(axis=1) / variance**2 - 3
    return mean, np.sqrt(variance), *shape, w.min(axis=1), w.max(axis=1)


@threadpool_limits.wrap(1)
@patch.dict(os.environ, OMP_NUM_THREADS="1")
def kernels(root):
    if not (root / "study").exists():
        write_usual_scan(root / "scan")
        (root / "cohort.csv").write_text("patient,perfusion\none,scan\n")
    (patient,) = prepare_study(root / "cohort.csv", root / "study").study
    scan = replace(admission(patient), cached=lambda name, compute: compute())
    masks, settings = patient.masks(), EvolutionSettings()
    infarct = masks.hypoperfused.dilated(4.0)
    infarct.values[:, : int(np.median(np.nonzero(masks.core.values)[1]))] = False
    given = {"core": masks.core, "penumbra": masks.penumbra, "healthy": masks.healthy, "infarct": infarct}
    given["parenchyma"] = patient.anatomy().parenchyma

    def whole_patient():
        tissue, families = Tissue(**given, known=scan.measured()), [Baseline(settings), Texture(settings)]
        return describe_patient(("", ""), scan, tissue, families, settings, settings.margins_mm)

    labels = Tissue(**given, known=scan.measured()).published_regions()
    number = int(np.log1p([np.sum(labels == n, axis=(1, 2)) for n in range(1, 7)]).sum(axis=0).argmax())
    frames, crops = scan.series.slice(number, 0), []
    for label in np.unique(labels[number])[1:]:
        box = bounding_box(inside := labels[number] == label)
        crops.append((frames[:, *box].clip(0, 100) * 2.55, np.repeat(inside[box][None], len(frames), axis=0)))
    images = [(sitk.GetImageFromArray(v), sitk.GetImageFromArray(m.astype(np.uint8))) for v, m in crops]
    inside = labels[number] > 0
    ratios = {
        f"PyRadiomics / glcm_features, {len(crops)} regions": (
            cpu_s(lambda: [RadiomicsGLCM(*pair, binWidth=8).execute() for pair in images]),
            cpu_s(lambda: [glcm_features(*crop) for crop in crops]),
        ),
        "NumPy sliding window / ours": (
            cpu_s(lambda: sliding_window(frames, inside)),
            cpu_s(lambda plane=scan.plane(number): window_statistics(*plane, np.flatnonzero(inside))),  # noqa: B008
        ),
        "FE1 and FE2, three margins / a plain read": (
            cpu_s(whole_patient, 2),
            cpu_s(lambda: [pydicom.dcmread(file).pixel_array.size for file in (root / "scan").iterdir()]),
        ),
    }
    for name, (first, second) in ratios.items():
        print(f"{name:44}{first:7.3f} s /{second:7.3f} s ={first / second:6.1f}")
    glcm, window, reads = (first / second for first, second in ratios.values())
    return [
        ("GLCM, times faster than PyRadiomics", glcm, 10, np.inf),
        ("Window statistics, times faster than NumPy", window, 10, np.inf),
        ("Regions and both families, in plain reads", reads, 0, 5),
    ]


def runs(root):
    """Whole processes on 15 small patients, where a rerun has least to save."""
    study = root / "few" / "study" if (root / "few").exists() else Cohort(root / "few", "usual").study

    def run_s(repeats=1):
        return run_process(PROGRAM, "evolution", study, "-o", root / "out", repeats=repeats, env=environment)[0]

    def first_s():
        shutil.rmtree(study / "cache", ignore_errors=True)
        return run_s()

    environment = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=root)}
    cold_s, compiled_s, again_s = first_s(), first_s(), run_s(3)
    print(f"The first run: {cold_s:.1f} s, or {compiled_s:.1f} s once compiled. A rerun: {again_s:.2f} s")
    return [
        ("Compiling, in seconds", cold_s - compiled_s, 0, 10),
        ("A rerun, against a first run with nothing to compile", again_s / compiled_s, 0, 0.2),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root, parts = Path([*sys.argv, scratch][1]), {"kernels": kernels, "runs": runs}
        sys.exit(verdicts([check for name in sys.argv[2:] or parts for check in parts[name](root)]))
