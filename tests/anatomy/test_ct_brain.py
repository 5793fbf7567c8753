"""Real heads."""

import numpy as np
import pytest

from tissuefate.anatomy.ct_brain import ct_brain, ct_csf
from tissuefate.anatomy.midline import find_midline
from tissuefate.base.notes import Notes
from tissuefate.image import Image, Transform
from tissuefate.image.grid import rigid_matrix
from tissuefate.io.images import read_image


def axial(path):
    image = read_image(path, Notes())
    return image.resampled_to(image.grid.axial())


@pytest.fixture(scope="module")
def tilted(public_data):
    return axial(public_data / "head-ct-tilted" / "dicom").binned((1, 2, 2))


def test_the_mask_covers_what_rapid_measured_despite_metal_streaks(public_data):
    ct, cbf = (axial(next((public_data / "isles2018").glob(f"*.O.{kind}.*.nii"))) for kind in ("CT", "CT_CBF"))
    brain, theirs = ct_brain(ct), cbf.above(0).opened(5.0, in_plane=True).filled()
    assert 2 * (brain & theirs).count / (brain.count + theirs.count) > 0.93


def test_a_whole_real_head_gives_one_brain_without_face_neck_or_holder(tilted):
    brain = ct_brain(tilted)
    assert 1250 < brain.volume_ml < 1600
    assert brain.without_specks(brain.volume_ml / 2).count > 0.995 * brain.count
    assert np.mean(tilted.values_in(brain) < -20) < 0.002
    assert 40 < ct_csf(tilted, brain).volume_ml < 150


def test_a_stripped_head_keeps_its_brain(tilted):
    brain = ct_brain(tilted)
    stripped = ct_brain(Image(tilted.values * brain.values, tilted.grid))
    assert stripped.volume_ml == pytest.approx(brain.volume_ml, rel=0.02)


@pytest.mark.parametrize("turn_deg", [-25, 20])
def test_the_midline_turns_with_the_head(tilted, turn_deg):
    upright = find_midline(tilted, ct_brain(tilted))
    axis = tilted.grid.affine[:3, 0] / tilted.grid.spacing_mm[0]
    turn = Transform(rigid_matrix(np.radians(turn_deg) * axis, np.zeros(3), tilted.grid.centre), "a", "b")
    turned = Image(np.nan_to_num(tilted.resampled_to(tilted.grid, turn).values, nan=-1000), tilted.grid)
    found = find_midline(turned, ct_brain(turned))
    assert np.degrees(np.arccos(found.normal @ turn.matrix[:3, :3] @ upright.normal)) < 1.5
