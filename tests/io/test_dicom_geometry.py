from dataclasses import replace

import form_writers as w
import forms
import numpy as np
import pytest

from tissuefate import InputError
from tissuefate.image import Grid
from tissuefate.io.images import read_image
from tissuefate.io.read import read_scan


def sphere_slices(ct, depths_mm, tilt_deg, frames=1):
    """A ball of 30 mm radius and 1000 HU above air, on slices whose centres lie along the table."""
    tilt = np.radians(tilt_deg)
    down, right = np.array([0, np.cos(tilt), -np.sin(tilt)]), np.array([1, 0, 0])
    images = w.classic(
        ct, Grid.upright((len(depths_mm), 64, 64), (3, 1.5, 1.5)), np.zeros((frames, len(depths_mm), 64, 64))
    )
    row, column = np.indices((64, 64))[..., None] * 1.5
    for t, k in np.ndindex(frames, len(depths_mm)):
        corner = np.array([0, 0, depths_mm[k]]) - 47.25 * (down + right)
        radius = np.linalg.norm(corner + row * down + column * right - [3, -4, 2], axis=-1)
        w.set_pixels(images[t][k], 1000 * np.clip(0.5 + (30 - radius) / 3, 0, 1))
        images[t][k].ImagePositionPatient = w.decimals(corner)
        images[t][k].ImageOrientationPatient = w.decimals([right, down])
        images[t][k].GantryDetectorTilt = 0
    return images


@pytest.mark.parametrize("tilt_deg", [0, 20, -25])
def test_tilted_uneven_sphere_keeps_its_shape_and_volume(tilt_deg, ct, tmp_path, notes):
    depths_mm = np.r_[np.arange(-40, 0, 2), np.arange(-1, 46, 4)]
    image = read_image(w.save(sphere_slices(ct, depths_mm, tilt_deg)[0], tmp_path), notes)
    share = (image.values.ravel() + 1024) / 1000
    points = image.grid.to_world(np.indices(image.grid.shape).reshape(3, -1).T)
    assert share.sum() * image.grid.voxel_ml == pytest.approx(4 / 3 * np.pi * 27, rel=0.01)
    np.testing.assert_allclose(np.average(points, axis=0, weights=share), [-3, 4, 2], atol=0.1)
    np.testing.assert_allclose(np.cov(points.T, aweights=share.clip(0)), np.eye(3) * 30**2 / 5, atol=4)
    cosines = image.grid.affine[:3, :3] / image.grid.spacing_mm
    np.testing.assert_allclose(cosines.T @ cosines, np.eye(3), atol=1e-6)
    assert notes.quality == "ok"


def test_resampling_never_blends_two_slabs_of_a_shuttle(ct, tmp_path, notes):
    images = sphere_slices(ct, [0, 4, 8, 14, 18, 22], 10, frames=8)
    for t, k in np.ndindex(8, 6):
        w.set_time(images[t][k], 3 * t + 1.5 * (k > 2))
        w.set_pixels(images[t][k], np.full((64, 64), 100 * (k > 2)))
    series = read_scan(w.save(w.flat(images), tmp_path), notes).series
    assert set(series.times_s[0]) == {0, 1.5}
    np.testing.assert_allclose(series.values[0, :, 32, 32], -1024 + 100 * (series.times_s[0] > 0), atol=0.01)


def test_missing_slice_needs_review_and_a_wide_gap_is_refused(ct, tmp_path, notes, said):
    image = read_image(w.save(sphere_slices(ct, [0, 5, 10, 20, 25], 0)[0], tmp_path / "one"), notes)
    assert (image.grid.shape[0], image.grid.spacing_mm[0], notes.quality) == (6, 5, "review")
    assert "between slices 3 and 4" in said()
    with pytest.raises(InputError, match=r"gap of 40\.0 mm"):
        read_image(w.save(sphere_slices(ct, [0, 5, 10, 50, 55], 0)[0], tmp_path / "many"), notes)


def test_lone_slice_needs_a_thickness(ct, tmp_path, notes):
    images = [volume[0] for volume in w.classic(ct)]
    assert read_scan(w.save(images, tmp_path), notes).series.grid.voxel_ml == pytest.approx(ct.series.grid.voxel_ml)
    with pytest.raises(InputError, match="no thickness"):
        read_scan(w.save(w.another_series(images, 5, SliceThickness=""), tmp_path), notes)


def test_coronal_scan_comes_out_axial(ct, tmp_path, notes, assert_same):
    ct = replace(ct, series=ct.series.cropped(np.s_[:, 14:20, :]))
    grid = ct.series.grid
    coronal = Grid((6, 5, 32), grid.affine[:, [1, 0, 2, 3]])
    images = w.flat(w.classic(ct, coronal, ct.series.values.swapaxes(1, 2)[:8]))
    scan = read_scan(w.save(images, tmp_path), notes)
    assert_same(scan, replace(ct, series=ct.series.frames(slice(8))))
    assert scan.stored_grid.shape == coronal.shape


def test_image_is_chosen_from_a_study(ct, tmp_path, notes):
    forms.whole_study(ct, tmp_path)
    with pytest.raises(InputError, match="--series"):
        read_image(tmp_path, notes)
    np.testing.assert_array_equal(
        read_image(tmp_path, notes, series=2).resampled_to(ct.series.grid).values, ct.series.values[0]
    )


def test_image_with_a_truncated_slice_is_refused(ct, tmp_path, notes):
    path = forms.plain_ct(ct, tmp_path) / "IM00002"
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="slice 3 can't be read"):
        read_image(tmp_path, notes)
