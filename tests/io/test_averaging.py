"""Thin scans are averaged as they are read, to what averaging the whole scan would give."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from tissuefate import Settings, read_scan
from tissuefate.image import Grid, Image, Mask, Series
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import read_image, write_image, write_series


@pytest.fixture(scope="module")
def thin(ct):
    """Its last block of three slices overhangs."""
    grid = Grid.upright(ct.series.grid.shape, (1.0, 0.6, 0.6))
    return replace(ct, series=Series(ct.series.values, grid, ct.series.times_s), stored_grid=grid)


def block_means(values):
    frames, _, rows, columns = values.shape
    blocks = values[:, [0, 1, 2, 3, 4, 4]].reshape(frames, 2, 3, rows // 2, 2, columns // 2, 2)
    return blocks.mean(axis=(2, 4, 6))


def test_dicom_with_a_hole_is_filled_in_before_it_is_averaged(thin, tmp_path):
    write_dicom(thin, tmp_path)
    (tmp_path / "IM000027.dcm").unlink()
    offsets_s = (0, 0.1, 0.2, 0.3, 0.4)
    whole, coarse = (read_scan(tmp_path, Settings(slice_times_s=offsets_s), coarse=flag) for flag in (False, True))
    np.testing.assert_allclose(coarse.series.values, block_means(whole.series.values), atol=1e-3)
    np.testing.assert_allclose(coarse.series.times_s[0], [0.1, 1.1 / 3], atol=1e-6)
    np.testing.assert_array_equal(list(coarse.full_size.read()), whole.series.values)
    assert coarse.stored_grid.matches(whole.stored_grid)
    assert coarse.notes == whole.notes
    assert pickle.loads(pickle.dumps(whole)).modality == "ct"


def test_a_large_scan_is_averaged_unasked_and_to_whole_hu(thin, tmp_path, monkeypatch):
    for module in ("scan", "loading"):
        monkeypatch.setattr(f"tissuefate.io.{module}.MOST_FLOATS", 1000)
    padded = np.where(thin.series.values < -1000, np.float32(-3024), thin.series.values)
    write_series(replace(thin.series, values=padded), tmp_path / "scan.nii.gz")
    values = read_scan(tmp_path / "scan.nii.gz").series.values
    assert values.dtype == np.int16
    np.testing.assert_allclose(values, block_means(thin.series.values), atol=0.501)


def test_an_image_written_slab_by_slab_is_the_enlarged_one(thin, tmp_path, notes, monkeypatch):
    monkeypatch.setattr("tissuefate.io.files.write._SLAB_VOXELS", 1500)
    coarse, head = thin.series.frame(5).binned((3, 2, 2)), thin.series.frame(0).above(0)
    enlarged = np.kron(coarse.values, np.ones((3, 2, 2)))[:5]
    sagittal = Grid(head.grid.shape[::-1], head.grid.affine[:, [2, 1, 0, 3]])
    write_image(coarse, tmp_path / "map.nii.gz", onto=Mask(head.values.T, sagittal))
    expected = Image(enlarged, head.grid).within(head)
    np.testing.assert_array_equal(read_image(tmp_path / "map.nii.gz", notes).values.T, expected.values)
