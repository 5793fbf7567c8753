"""The time of one registration, in plain reads of the usual DICOM folder, beside SimpleITK's on the same pairs."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from _harness import SEED, best_of, plain_read_s, write_usual_scan

from tissuefate.anatomy.ct_brain import ct_brain
from tissuefate.anatomy.registration import register
from tissuefate.base.notes import Notes
from tissuefate.image import Image, Mask
from tissuefate.image.grid import apply_affine
from tissuefate.io.read import read_scan
from tissuefate.simulation.followup import simulate_followup
from tissuefate.simulation.patient import random_patient

TARGET_READS = 5


def as_itk(image):
    result = sitk.GetImageFromArray(image.values)
    result.SetSpacing(image.grid.spacing_mm[::-1])
    result.SetDirection((image.grid.affine[:3, :3] / image.grid.spacing_mm)[:, ::-1].ravel())
    result.SetOrigin(image.grid.affine[:3, 3])
    return result


def simpleitk(moving, fixed):
    """Mattes mutual information over three scales, from matched centres of mass, with CT in a soft-tissue window."""
    moving, fixed = (
        as_itk(Image(i.values.clip(0, 100), i.grid) if i.values.min() < -500 else i) for i in (moving, fixed)
    )
    transform = sitk.Euler3DTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform()))
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.2, 0.05, 0.03], 1)
    method.SetShrinkFactorsPerLevel([8, 4, 2])
    method.SetSmoothingSigmasPerLevel([4, 2, 1])
    method.SetOptimizerAsRegularStepGradientDescent(4.0, 0.01, 200)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform)
    method.Execute(fixed, moving)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.reshape(transform.GetMatrix(), (3, 3)), transform.TransformPoint((0, 0, 0))
    return np.linalg.inv(matrix)


def ours(moving, fixed):
    return register(moving, fixed).transform.matrix


with tempfile.TemporaryDirectory() as scratch:
    folder = write_usual_scan(Path(scratch) / "scan")
    read_s, _ = plain_read_s(folder)
    series = read_scan(folder, Notes()).series
baseline = Image(series.values[:3].mean(axis=0), series.grid)
points = ct_brain(baseline).points()[::500]
print(f"A plain read takes {read_s:.2f} s. Follow-ups onto its 512 x 512 x 16 baseline:")
worst = 0.0
for seed, kind in enumerate(("dwi", "flair", "ct")):
    followup = simulate_followup(random_patient(SEED).head, Mask.empty(baseline.grid), kind, SEED + seed)
    for name, method in (("tissuefate", ours), ("SimpleITK", simpleitk)):
        matrix = method(followup.image, baseline) @ followup.to_admission.inverse().matrix
        error_mm = np.linalg.norm(apply_affine(matrix, points) - points, axis=1).mean()
        reads = best_of(partial(method, followup.image, baseline)) / read_s
        print(f"  {kind:5} {name:10} {reads:5.1f} plain reads, mean error {error_mm:.2f} mm")
        worst = max(worst, reads) if method is ours else worst
sys.exit(0 if worst < TARGET_READS else f"The target of {TARGET_READS} plain reads was missed.")
