"""Motion in scans whose edges are faint or coarse."""

from dataclasses import replace

import numpy as np
import pytest
from patients import simulated, varied

from tissuefate import Settings, analyse_perfusion
from tissuefate.anatomy.mr_brain import mr_brain
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Mask
from tissuefate.image.grid import apply_affine
from tissuefate.io.read import read_scan
from tissuefate.perfusion import correct_motion
from tissuefate.perfusion.motion import Motion, estimate_motion
from tissuefate.simulation.mri import MR_PROTOCOL, simulate_mr
from tissuefate.simulation.scanner import Movement


def stripped(outside, **movement):
    scan, truth = simulated(varied(movement=Movement(**movement), protocol={"frames": 18}))
    series = replace(scan.series, values=np.where(truth.brain.values, scan.series.values, np.int16(outside)))
    return estimate_motion(series, truth.brain, notes := Notes()), notes


@pytest.mark.parametrize("outside", [0, -23, -1024])
def test_stripped_ct_keeps_every_frame_and_says_if_the_head_moved_under_the_mask(outside):
    motion, notes = stripped(outside)
    assert (motion.usable.all(), notes.quality) == (True, "ok")
    assert motion.displacement_mm.max() < 0.1
    motion, notes = stripped(outside, jerk_mm=2.0)
    assert (motion.usable.all(), notes.quality) == (True, "review")
    assert "stripped with one mask" in notes.reasons[0]


def test_mri_at_a_matrix_of_64_is_corrected():
    patient = varied(protocol=replace(MR_PROTOCOL, matrix=64, slices=12, frames=30), movement=Movement(0.5, 1.5))
    scan, truth = simulate_mr(patient)
    motion = estimate_motion(scan.series, truth.brain, notes := Notes(), first=2)
    assert (motion.usable[2:].all(), notes.quality) == (True, "ok")
    points = truth.brain.points()
    left_mm = np.linalg.norm(apply_affine(motion.poses[-1], points) - apply_affine(truth.poses[-1], points), axis=1)
    assert left_mm.mean() < 0.25 * scan.series.grid.spacing_mm[1]


def test_pixels_wider_than_the_skull_is_thick_still_give_landmarks():
    scan, truth = simulated(varied(movement=Movement(), protocol={"frames": 18}))
    series = scan.full_size.binned((1, 5, 5))
    motion = estimate_motion(series, truth.brain.resampled_to(series.grid), Notes())
    assert motion.displacement_mm.max() < 0.5


def test_real_volunteers_at_a_matrix_of_64(public_data):
    def followed(name):
        series = read_scan(public_data / "vendor-mri" / name, Notes()).series
        return estimate_motion(series, mr_brain(series.frame(0)), notes := Notes()), notes

    motion, notes = followed("siemens-xa30-session.zip")
    assert (motion.usable.all(), notes.quality) == (True, "ok")
    # This one turns their head far in the third volume, and is back by the sixth.
    motion, notes = followed("ge-dv26-epi.zip")
    assert (motion.usable[[1, 2, 5, 9]].tolist(), notes.quality) == ([True, False, True, True], "failed")


def test_a_scan_of_noise_with_no_head_fails_quality_control():
    values = np.random.default_rng(0).normal(35, 5, (40, 40, 4, 10))
    settings = Settings(modality="ct", frame_interval_s=2)
    assert analyse_perfusion(values, settings=settings, affine=np.diag([3.0, 3, 5, 1])).quality == "failed"


@pytest.mark.parametrize(
    ("factors", "quality"),
    [((1, 1, 1), "ok"), ((1, 0.14, 0.14), "failed"), ((1, 2, 2), "failed"), ((4, 1, 1), "review")],
)
def test_a_head_of_impossible_size_is_doubted(factors, quality):
    scan = simulated(varied(movement=Movement(), protocol={"frames": 18}))[0]
    grid = Grid.upright(scan.stored_grid.shape, scan.stored_grid.spacing_mm * factors)
    notes = correct_motion(replace(scan, series=replace(scan.series, grid=grid), stored_grid=grid)).notes
    assert [note.quality for note in notes.remarks if "voxel sizes" in note.text] == [quality] * (quality != "ok")


@pytest.mark.parametrize(
    ("slices", "up_mm", "quality"), [([3], 2, "review"), ([0], -2, "review"), ([3], -2, "ok"), ([1, 2, 3], 2, "ok")]
)
def test_a_lesion_only_where_the_head_left_the_slab_is_doubted(slices, up_mm, quality):
    lesion, poses, notes = Mask.empty(Grid.upright((4, 8, 8), (5, 2, 2))), np.array([np.eye(4)] * 2), Notes()
    lesion.values[slices], poses[1, 2, 3] = True, up_mm
    Motion(poses, np.abs([0, up_mm]), np.ones(2, bool)).check_slab_ends(lesion, notes)
    assert notes.quality == quality
