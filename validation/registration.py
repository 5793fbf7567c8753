"""Registration against known truth: simulated follow-ups onto CT slabs, then real heads.

Usage: python validation/registration.py [FIRST_SEED]. The real heads need TISSUEFATE_TEST_DATA.
"""

import os
import sys
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from tissuefate.anatomy.ct_brain import ct_brain
from tissuefate.anatomy.registration import register
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image
from tissuefate.image.grid import apply_affine, rigid_matrix
from tissuefate.io.images import read_image
from tissuefate.simulation.followup import simulate_followup
from tissuefate.simulation.patient import random_patient, simulate_ct


def error_mm(found, true, points):
    """The mean and the largest distance between where two matrices put the points."""
    distances = np.linalg.norm(apply_affine(found @ np.linalg.inv(true), points) - points, axis=1)
    return distances.mean(), distances.max()


def simulated(first_seed):
    print("Simulated follow-ups onto CT slabs: seed, kind, slab, mean and largest error over the brain, score, verdict")
    errors, verdicts = [], []
    for seed in range(first_seed, first_seed + 30):
        patient, kind = random_patient(seed), ("dwi", "flair", "ct")[seed % 3]
        slice_mm = 10.0 if seed % 5 == 0 else 5.0
        slab_mm = patient.protocol.slices * patient.protocol.slice_mm
        protocol = replace(patient.protocol, frames=3, slices=int(slab_mm / slice_mm), slice_mm=slice_mm)
        scan, truth = simulate_ct(replace(patient, protocol=protocol))
        followup = simulate_followup(patient.head, truth.hypoperfused, kind, seed)
        # One frame is the noisiest admission image that anyone would use.
        result = register(followup.image, scan.series.frame(0))
        mean, largest = error_mm(result.transform.matrix, followup.to_admission.matrix, truth.brain.points()[::50])
        print(
            f"  {seed} {kind:5} {slab_mm:.0f}/{slice_mm:<2.0f} mm  {mean:.2f} {largest:.2f}  "
            f"{result.score:.2f} {result.verdict}"
        )
        errors.append(mean)
        verdicts.append(result.verdict)
    close, flagged = np.array(errors) <= 1.5, np.array(verdicts) != "ok"
    print(
        f"  {close.sum()} of 30 within 1.5 mm (median {np.median(errors):.2f}, worst {max(errors):.2f}); "
        f"{flagged.sum()} flagged"
    )
    return close.sum() >= 28 and flagged[~close].all()


def moved(image, rng):
    """The image in a world turned by 20° and shifted by 60 mm, and the matrix that leads back."""
    axis, way = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    matrix = rigid_matrix(np.radians(20) * axis, 60 * way, image.grid.centre)
    return Image(image.values, Grid(image.grid.shape, matrix @ image.grid.affine)), np.linalg.inv(matrix)


def real(data, rng):
    def isles(case, kind):
        return read_image(next(data.glob(f"isles2022/*000{case}_*_{kind}.nii.gz")), Notes())

    def recovered(name, moving, fixed, points, true):
        errors = []
        for _ in range(5):
            image, back = moved(moving, rng)
            result = register(image, fixed)
            errors.append(
                error_mm(result.transform.matrix, true @ back, points)[1] if result.verdict == "ok" else np.inf
            )
        print(f"  {name}: largest error {max(errors):.2f} mm, score {result.score:.2f}")
        return max(errors) < 1

    print("Real heads, each moved five times by 20° and 60 mm")
    flair, dwi = isles(9, "flair"), isles(9, "dwi")
    still, points = register(flair, dwi), dwi.above(100).points()
    print(
        f"  FLAIR onto DWI as scanned: {error_mm(still.transform.matrix, np.eye(4), points)[0]:.2f} mm from the headers"
    )
    passed = [still.verdict == "ok", recovered("FLAIR onto DWI", flair, dwi, points, still.transform.matrix)]
    for case in (1, 2, 9):
        adc = isles(case, "adc")
        passed.append(recovered(f"DWI onto ADC {case}", isles(case, "dwi"), adc, adc.above(0).points(), np.eye(4)))
    ct = read_image(data / "head-ct-tilted", Notes())
    ct = ct.resampled_to(ct.grid.axial())
    centre, fine = ct_brain(ct).points().mean(axis=0), Grid.upright((32, 240, 240), (1.25, 1, 1))
    for height_mm in (-15, 5, 25):
        placing = rigid_matrix(np.radians(rng.uniform(-12, 12, 3)), centre + np.array([0, 0, height_mm]), np.zeros(3))
        slab = ct.resampled_to(Grid(fine.shape, placing @ fine.affine)).binned((4, 1, 1))
        slab = Image(np.nan_to_num(slab.values, nan=-1000) + rng.normal(0, 8, slab.grid.shape), slab.grid)
        name = f"CT onto a noisy 40 mm slab of itself at {height_mm:+} mm"
        passed.append(recovered(name, ct, slab, ct_brain(slab).points(), np.eye(4)))

    heads = [ct, read_image(next(data.glob("isles2018/*O.CT.*.nii")), Notes()), *(isles(n, "dwi") for n in (1, 2, 9))]
    strangers = [register(*pair) for pair in permutations(heads, 2)]
    verdicts = Counter(result.verdict for result in strangers)
    print(f"  Different people: {dict(verdicts)}, highest score {max(result.score for result in strangers):.2f}")
    return all(passed) and not verdicts["ok"]


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    met = simulated(seed)
    if folder := os.environ.get("TISSUEFATE_TEST_DATA"):
        met &= real(Path(folder), np.random.default_rng(seed))
    else:
        print("The real heads were skipped: TISSUEFATE_TEST_DATA isn't set.")
    sys.exit(0 if met else "A target was missed.")
