import re
import shutil
import subprocess

import form_writers as w
import forms
import nibabel
import numpy as np
import pydicom
import pytest

from tissuefate.image import Grid, Image
from tissuefate.io.images import read_image
from tissuefate.io.read import read_scan

needs_dcm2niix = pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix isn't installed")


def read(writer, scan, folder, notes):
    path, options = writer(scan, folder / "Lovelace")
    keywords = {"--series": ("series", int), "--frame-interval": ("frame_interval_s", float)}
    given = {
        keywords[name][0]: keywords[name][1](value) for name, value in zip(options[::2], options[1::2], strict=True)
    }
    return read_scan(path, notes, **given)


@pytest.mark.parametrize("name", forms.SAME)
def test_ct_form_reads_as_the_truth(name, ct, tmp_path, notes, said, assert_same):
    scan = read(forms.SAME[name], ct, tmp_path, notes)
    assert_same(scan, ct)
    assert scan.series.values.dtype == np.int16
    assert scan.side_is_known
    assert notes.quality == "ok"
    assert not any(secret in said() + scan.time_source for secret in [*w.PRIVATE, "1.2.8", "IM0", tmp_path.name])


@pytest.mark.parametrize("name", forms.SAME_MR)
def test_mr_form_reads_as_the_truth(name, mr, tmp_path, notes, assert_same):
    scan = read(forms.SAME_MR[name], mr, tmp_path, notes)
    assert_same(scan, mr)
    assert (scan.echo_time_s, scan.field_strength_t, notes.quality) == (0.03, 3, "ok")


@pytest.mark.parametrize("name", forms.SIMILAR)
def test_lossy_form_keeps_each_slice_s_curve(name, ct, tmp_path, notes):
    series = read(forms.SIMILAR[name], ct, tmp_path, notes).series
    times_s = series.times_s - 8 * (name == "lone early mask frame")
    for k in range(ct.series.grid.shape[0]):
        point = ct.series.grid.to_world(np.array([[k, 18, 12]]))
        curve = [series.frame(t).at(point)[0] for t in range(len(series))]
        np.testing.assert_allclose(curve, 35 + 40 * np.exp(-(((times_s[:, k] - 9) / 4) ** 2)), atol=8)
    assert notes.quality == "ok"


@pytest.mark.parametrize("name", forms.REFUSED)
def test_refused_form_ends_in_its_message(name, ct, tmp_path, cli):
    writer, pattern = forms.REFUSED[name]
    path, options = writer(ct, tmp_path / "export")
    finished = cli("inspect", path, *options)
    assert finished.status == 2
    assert re.search(pattern, finished.err)
    assert str(path) in finished.err
    assert not any(secret in finished.out + finished.err for secret in w.PRIVATE)


def converted(folder, target):
    """dcm2niix's files, by name."""
    target.mkdir()
    subprocess.run(["dcm2niix", "-m", "y", "-f", "x", "-o", target, folder], check=True, capture_output=True)
    return {path.name: nibabel.load(path) for path in target.glob("*.nii")}


def first_volume(file):
    values = file.get_fdata().reshape(*file.shape[:3], -1)[..., 0].T
    return Image(values, Grid(values.shape, file.affine[:, [2, 1, 0, 3]]))


@needs_dcm2niix
@pytest.mark.parametrize(
    "name",
    [
        *("classic files", "feet first", "prone", "thickness unlike spacing", "enhanced for each time point"),
        *("siemens mosaic", "descending mosaic with only a csa header"),
    ],
)
def test_geometry_agrees_with_dcm2niix(name, ct, mr, tmp_path, notes):
    ours = read({**forms.SAME_MR, **forms.SAME}[name], ct if name in forms.SAME else mr, tmp_path, notes).series
    theirs = first_volume(converted(tmp_path / "Lovelace", tmp_path / "converted")["x.nii"])
    np.testing.assert_allclose(theirs.grid.axial().affine, ours.grid.affine, atol=0.01)
    # dcm2niix writes a file for each enhanced volume, in no set order.
    assert (theirs.resampled_to(theirs.grid.axial()).values == ours.values).all(axis=(1, 2, 3)).any()


@needs_dcm2niix
@pytest.mark.parametrize("part", [slice(14), slice(14, None)], ids=["4 mm slices", "7 mm slices"])
def test_real_tilted_ct_agrees_with_dcm2niix(part, public_data, tmp_path, notes):
    # Where dcm2niix evens out the whole series it leaves a skewed matrix, so each even half is converted on its own.
    (tmp_path / "half").mkdir()
    for path in sorted((public_data / "head-ct-tilted" / "dicom").iterdir())[part]:
        shutil.copy(path, tmp_path / "half")
    theirs = first_volume(converted(tmp_path / "half", tmp_path / "converted")["x_Tilt_1.nii"])
    ours = read_image(tmp_path / "half", notes)
    np.testing.assert_allclose(ours.grid.axial().affine, theirs.grid.axial().affine, atol=0.01)
    head = theirs.above(-300)
    assert np.abs(ours.resampled_to(theirs.grid).values_in(head) - theirs.values_in(head)).mean() < 1


def test_real_tilted_ct_has_each_file_s_bone_where_the_file_says(public_data, notes):
    image = read_image(public_data / "head-ct-tilted", notes)
    assert (image.values.min(), notes.quality) == (pytest.approx(-1024, abs=0.01), "ok")
    for path in sorted((public_data / "head-ct-tilted" / "dicom").iterdir())[::3]:
        data = pydicom.dcmread(path)
        steps = np.reshape(data.ImageOrientationPatient, (2, 3))[::-1] * np.array(data.PixelSpacing)[:, None]
        points = (data.ImagePositionPatient + np.indices((128, 128)).reshape(2, -1).T * 4 @ steps) * w.LPS
        assert np.corrcoef(image.at(points), data.pixel_array[::4, ::4].ravel().clip(-1024))[0, 1] > 0.99
