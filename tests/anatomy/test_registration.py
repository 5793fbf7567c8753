import json
from dataclasses import replace

import numpy as np
import pytest

from tissuefate.anatomy.ct_brain import ct_brain
from tissuefate.anatomy.registration import Registration, register
from tissuefate.anatomy.registration.metric import Match
from tissuefate.anatomy.registration.scans import carry_mask
from tissuefate.anatomy.registration.view import is_ct
from tissuefate.anatomy.templates import mni_image
from tissuefate.base.errors import InputError
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask, Series, Transform
from tissuefate.image.grid import apply_affine, rigid_matrix
from tissuefate.io.images import read_image, read_mask, write_image, write_series
from tissuefate.io.scan import Scan
from tissuefate.simulation.followup import simulate_followup
from tissuefate.simulation.head import Head
from tissuefate.workflows.registration import register_scans

HEAD = Head(3, turn_deg=(8, -3, 12), atrophy=0.5)
MOVE = rigid_matrix(np.radians(20) * np.array([2, -1, 2]) / 3, np.array([20.0, -40, 40]), np.zeros(3))


def moved(image, matrix):
    return Image(image.values, Grid(image.grid.shape, matrix @ image.grid.affine))


def worst_mm(found, true, fixed):
    """The largest error within 60 mm of the fixed image's centre, along each axis."""
    points = fixed.grid.centre + 60 * np.vstack([np.eye(3), -np.eye(3)])
    return np.linalg.norm(apply_affine(found @ np.linalg.inv(true), points) - points, axis=1).max()


@pytest.fixture(scope="module")
def slab():
    ct = HEAD.tissues(Grid.upright((24, 120, 120), (5 / 3, 1.8, 1.8))).plain_ct().binned((3, 1, 1))
    return Image(ct.values + np.random.default_rng(0).normal(0, 3, ct.grid.shape), ct.grid)


@pytest.fixture(scope="module")
def followup():
    """The infarct is a 20 mm ball centred on the top of the slab."""
    grid = Grid.upright((60, 60, 60), (2, 2, 2))
    points = grid.to_world(np.indices(grid.shape).transpose(1, 2, 3, 0))
    return simulate_followup(HEAD, Mask(np.linalg.norm(points - (30, 0, 20), axis=-1) < 20, grid), "dwi", 1)


@pytest.fixture(scope="module")
def isles(public_data):
    return lambda case, kind: read_image(next(public_data.glob(f"isles2022/*000{case}_*_{kind}.nii.gz")), Notes())


def test_the_command_carries_a_mask_onto_a_slab_and_reports_what_falls_outside(cli, tmp_path, slab, followup):
    files = {name: tmp_path / f"Jane-Doe-{name}.nii.gz" for name in ("dwi", "ct", "mask")}
    stored = slab.resampled_to(Grid(slab.grid.shape[::-1], slab.grid.affine[:, [2, 1, 0, 3]]))
    for image, path in zip((followup.image, stored, followup.infarct), files.values(), strict=True):
        write_image(image, path)
    out = tmp_path / "out"
    assert cli("register", files["dwi"], files["ct"], "-o", out, "--mask", files["mask"]).status == 0
    text = (out / "summary.json").read_text()
    summary, mask = json.loads(text), read_mask(out / "mask.nii.gz", None, Notes())
    assert all("were cut off" in reason for reason in summary["reasons"])
    assert worst_mm(np.loadtxt(out / "transform.txt"), followup.to_admission.matrix, slab) < 1.5
    assert mask.grid.matches(stored.grid)
    assert read_image(out / "registered.nii.gz", Notes()).grid.matches(stored.grid)
    half_ml = 2 / 3 * np.pi * 2.0**3
    assert (mask.volume_ml, summary["mask_outside_ml"]) == pytest.approx((half_ml, half_ml), rel=0.12)
    assert mask.points().mean(axis=0) == pytest.approx((30, 0, 20 - 3 / 8 * 20), abs=1.5)
    assert "outside the fixed scan" in text
    assert "Jane" not in text
    assert (out / "overlay.png").read_bytes().startswith(b"\x89PNG")


def test_a_slab_goes_onto_a_head_too_and_its_short_reach_is_noted(tmp_path, slab, followup):
    frames = Series(np.stack([slab.values] * 20), slab.grid, np.arange(20.0)[:, None] * np.ones(8))
    write_series(Scan(frames, slab.grid, "ct", "test"), tmp_path / "ctp.nii")
    volumes = np.stack([np.ones(followup.image.grid.shape, np.float32), followup.image.values])
    write_series(
        Series(volumes, followup.image.grid, np.arange(2.0)[:, None] * np.ones(len(volumes[0]))), tmp_path / "dwi.nii"
    )
    (tmp_path / "dwi.bval").write_text("0 1000")
    result = register_scans(tmp_path / "ctp.nii", tmp_path / "dwi.nii")
    assert worst_mm(result.registration.transform.inverse().matrix, followup.to_admission.matrix, slab) < 1.5
    assert any("covers only" in note.text for note in result.notes.remarks)


def test_images_in_memory_are_registered_and_saved(tmp_path, slab, followup):
    result = register_scans(followup.image, slab, tmp_path, mask=followup.infarct)
    assert worst_mm(result.registration.transform.matrix, followup.to_admission.matrix, slab) < 1.5
    assert read_mask(tmp_path / "mask.nii.gz", None, Notes()).count == result.carried.mask.count


def test_the_same_input_gives_the_same_bits(slab, followup):
    first, second = (register(followup.image, slab).transform.matrix for _ in range(2))
    assert np.array_equal(first, second)


def test_a_head_with_a_blank_brain_fails_with_status_3_and_no_volumes(cli, tmp_path, slab, followup):
    noise = np.random.default_rng(1).normal(30, 3, slab.grid.shape)
    write_image(Image(np.where(ct_brain(slab).values, noise, slab.values), slab.grid), tmp_path / "ct.nii")
    write_image(followup.image, tmp_path / "dwi.nii")
    write_image(followup.infarct, tmp_path / "mask.nii")
    finished = cli(
        "register", tmp_path / "dwi.nii", tmp_path / "ct.nii", "-o", tmp_path / "out", "--mask", tmp_path / "mask.nii"
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (finished.status, summary["quality"], summary["mask_inside_ml"]) == (3, "failed", None)


def test_a_simulated_strangers_follow_up_fails(slab):
    stranger = simulate_followup(replace(HEAD, seed=4), Mask.empty(slab.grid), "dwi", 1)
    assert register(stranger.image, slab).verdict == "failed"


def test_a_head_that_is_its_own_mirror_image_is_judged_by_its_score():
    t1, grey, white = (mni_image(kind).binned((3, 3, 3)) for kind in ("t1", "gm", "wm"))
    dwi = Image(1.3 * grey.values + white.values, t1.grid)
    result = register(moved(dwi, MOVE), t1)
    assert (result.verdict, result.symmetry > 0.9) == ("ok", True)
    assert worst_mm(result.transform.matrix, np.linalg.inv(MOVE), t1) < 1


def test_a_real_flair_lands_on_its_dwi_wherever_it_starts(isles):
    flair, dwi = isles(9, "flair"), isles(9, "dwi")
    still, shifted = register(flair, dwi), register(moved(flair, MOVE), dwi)
    assert still.verdict == shifted.verdict == "ok"
    # Both were scanned in one session, so their headers nearly agree.
    assert worst_mm(still.transform.matrix, np.eye(4), dwi) < 2.5
    assert worst_mm(shifted.transform.matrix @ MOVE, still.transform.matrix, dwi) < 0.2


@pytest.mark.parametrize(
    ("model", "move"),
    [("rigid", MOVE), ("similarity", MOVE @ np.diag([1.03, 1.03, 1.03, 1])), ("rigid", np.diag([-1.0, -1, 1, 1]))],
    ids=["20 degrees and 60 mm", "scaled", "back to front"],
)
def test_a_known_move_between_real_contrasts_is_recovered(isles, model, move):
    adc = isles(1, "adc")
    result = register(moved(isles(1, "dwi"), move), adc, model=model)
    assert result.verdict == "ok"
    assert worst_mm(result.transform.matrix, np.linalg.inv(move), adc) < 1


def test_a_real_ct_finds_a_tilted_slab_cut_from_itself(public_data):
    ct = read_image(public_data / "head-ct-tilted", Notes())
    grid = Grid.upright((24, 150, 150), (5 / 3, 1.5, 1.5))
    placing = rigid_matrix(np.radians([-8, 4, 9]), ct.grid.centre, np.zeros(3))
    slab = ct.resampled_to(Grid(grid.shape, placing @ grid.affine)).binned((3, 1, 1))
    result = register(moved(ct, MOVE), slab)
    assert result.verdict == "ok"
    assert worst_mm(result.transform.matrix, np.linalg.inv(MOVE), slab) < 1


def test_another_person_and_a_mirrored_header_both_fail(isles):
    dwi = isles(9, "dwi")
    assert register(isles(2, "dwi"), dwi).verdict == "failed"
    mirrored = register(moved(isles(9, "flair"), np.diag([-1.0, 1, 1, 1])), dwi)
    assert mirrored.verdict == "failed"
    assert any("left and right swapped" in doubt.text for doubt in mirrored.doubts)


GOOD = Registration(
    Transform(np.eye(4), "moving", "fixed"), 0.4, 0.3, spread_mm=0.5, overlap=1, coverage=1, mirror_z=8, symmetry=0.5
)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "ok"),
        ({"mirror_z": 3.2}, "review"),
        ({"mirror_z": 2}, "failed"),
        ({"mirror_z": 4, "spread_mm": 2}, "failed"),
        ({"mirror_z": 2, "score": 0.8}, "ok"),
        ({"score": 0.05}, "failed"),
        ({"mirror_z": 0, "symmetry": 0.95}, "review"),
        ({"mirror_z": -9, "score": 0.8, "mirrored_score": 0.95}, "failed"),
        ({"spread_mm": 4}, "review"),
        ({"overlap": 0.1}, "failed"),
        ({"transform": Transform(np.diag([1.1, 1.1, 1.1, 1]), "moving", "fixed")}, "review"),
    ],
)
def test_each_doubt_lowers_the_verdict(change, verdict):
    assert replace(GOOD, **change).verdict == verdict


def test_a_mask_mostly_outside_the_slab_needs_review(slab):
    notes = Notes()
    carried = carry_mask(~Mask.empty(Grid.upright((50, 5, 5), (2, 2, 2))), slab, GOOD, notes)
    assert (carried.outside_ml / carried.whole_ml, notes.quality) == (pytest.approx(0.6), "review")


def test_refusals(slab):
    with pytest.raises(InputError, match="moving image shows no brain"):
        register(Image(np.zeros(slab.grid.shape), slab.grid), slab)
    with pytest.raises(InputError, match="fixed image shows no brain in two or more slices"):
        register(slab, slab.resampled_to(slab.grid.cropped(np.s_[3:4, :, :])))
    with pytest.raises(InputError, match="rigid, similarity"):
        register(slab, slab, model="elastic")


def test_ct_is_told_from_mr_even_without_air(slab, followup):
    assert is_ct(slab)
    assert is_ct(Image(slab.values.clip(0), slab.grid))
    assert not any(is_ct(Image(followup.image.values * gain, followup.image.grid)) for gain in (0.05, 0.3, 1, 5))


def test_mutual_information_has_its_known_value_and_slope():
    grid = Grid.upright((30, 30, 30), (2, 2, 2))
    points = np.random.default_rng(0).uniform(-20, 20, (20_000, 3))
    x = grid.to_world(np.indices(grid.shape).transpose(1, 2, 3, 0))[..., 0]
    match = Match(points, (points[:, 0] > 0) * 1.0, Image(0.5 + np.tanh(x / 4) / 2, grid), 64)
    poses = np.array([rigid_matrix(np.zeros(3), np.array([shift, 0, 0]), np.zeros(3)) for shift in (0, 8.9, 9, 9.1)])
    values, slopes = match.information(poses, match.covered(poses))
    assert values[0] == pytest.approx(np.log(2), abs=0.01)
    assert slopes[2, 0, 3] == pytest.approx((values[3] - values[1]) / 0.2, rel=0.05)
