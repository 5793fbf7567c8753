import os
import shutil
import signal
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import form_writers as w
import forms
import numpy as np
import pydicom
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydicom import uid

from tissuefate import InputError
from tissuefate.base.notes import Notes
from tissuefate.image import Grid
from tissuefate.io.dicom import decode
from tissuefate.io.dicom.elements import read_header
from tissuefate.io.dicom.members import Member
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import read_image
from tissuefate.io.read import read_diffusion, read_scan


def at_times(scan, times_s):
    times_s = np.reshape(times_s, (len(scan.series), -1)) + np.zeros(scan.series.grid.shape[0])
    return replace(scan, series=replace(scan.series, times_s=times_s))


def without(frames, holes):
    return [data for t, volume in enumerate(frames) for k, data in enumerate(volume) if (t, k) not in holes]


@pytest.fixture(scope="module")
def clean(ct, tmp_path_factory):
    return forms.classic_files(ct, tmp_path_factory.mktemp("clean"))


@pytest.mark.parametrize(
    "name",
    [
        *("CT_small", "MR_small_implicit", "MR_small_bigendian", "MR_small_RLE", "image_dfl", "liver_1frame"),
        *("examples_overlay", "rtdose", "UN_sequence", "nested_priv_SQ", "ExplVR_LitEndNoMeta", "JPEG2000"),
    ],
)
def test_elements_are_those_that_pydicom_finds_in_its_own_samples(name):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / f"{name}.dcm"
    theirs = pydicom.dcmread(path, force=True, stop_before_pixels=True)
    ours = read_header(Member(str(path), path.stat().st_size)).elements

    def compare(ours, theirs):
        for tag, raw in list(theirs.items()):
            if theirs[tag].VR == "SQ":
                for pair in zip(ours.items_of(tag), theirs[tag].value, strict=True):
                    compare(*pair)
            elif raw.is_raw:
                assert ours[tag] == (raw.value or b"")

    assert set(ours) == {tag for tag in theirs.keys() if tag < 0x7FE00008}  # noqa: SIM118
    theirs.pop(0x7FE00000, None)
    with warnings.catch_warnings(action="ignore"):
        compare(ours, theirs)


@pytest.mark.parametrize(
    "name", ["MR_small_bigendian", "MR_small_jp2klossless", "MR_small_jpeg_ls_lossless", "CT_small"]
)
def test_pixels_are_those_that_pydicom_finds_in_its_own_samples(name, notes):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / f"{name}.dcm"
    theirs = pydicom.dcmread(path)
    expected = theirs.pixel_array + float(theirs.get("RescaleIntercept", 0))
    np.testing.assert_array_equal(read_image(path, notes).values[0], expected)


def test_real_enhanced_map_is_an_image_but_no_scan(public_data, notes):
    theirs = pydicom.dcmread(public_data / "enhanced-ct" / "eCT_Supplemental.dcm")
    image = read_image(public_data / "enhanced-ct", notes)
    for values, groups in zip(theirs.pixel_array, theirs.PerFrameFunctionalGroupsSequence, strict=True):
        index = image.grid.to_index(groups.PlanePositionSequence[0].ImagePositionPatient * w.LPS)
        np.testing.assert_allclose(index[1:], 0, atol=1e-3)
        np.testing.assert_array_equal(image.values[round(index[0])], values - 1024.0)
    with pytest.raises(InputError, match=r"computed map.*source images"):
        read_scan(public_data / "enhanced-ct", notes)


@pytest.mark.parametrize("modality", ["ct", "mr"])
def test_written_dicom_reads_back(modality, request, tmp_path, notes, assert_same):
    scan = request.getfixturevalue(modality)
    write_dicom(scan, tmp_path)
    back = read_scan(tmp_path, notes)
    assert_same(back, scan)
    assert (back.echo_time_s, back.field_strength_t, notes.remarks) == (scan.echo_time_s, scan.field_strength_t, [])
    files = [pydicom.dcmread(path) for path in sorted(tmp_path.iterdir())]
    assert len({data.SOPInstanceUID for data in files if data.SOPInstanceUID.is_valid}) == scan.series.times_s.size
    np.testing.assert_array_equal(w.get_pixels(files[7]), scan.series.values[1, 2])


# Times


@pytest.mark.parametrize("pattern", [forms.shuttled, forms.swept])
def test_each_slice_keeps_its_own_times(pattern, ct, tmp_path, notes, assert_same):
    assert_same(read_scan(forms.classic_files(pattern(ct), tmp_path), notes), pattern(ct))


def test_whole_second_times_are_evened_out(ct, tmp_path, notes, said):
    folder = forms.classic_files(at_times(ct, np.floor(ct.series.times_s)), tmp_path)
    np.testing.assert_allclose(read_scan(folder, notes).series.times_s, ct.series.times_s, atol=0.12)
    assert "whole seconds" in said()


def test_whole_second_times_that_truly_change_pace_are_kept(ct, tmp_path, notes, assert_same):
    scan = at_times(ct, [*range(9), *range(10, 20, 2)])
    assert_same(read_scan(forms.classic_files(scan, tmp_path), notes), scan)


def test_finer_clock_wins_over_whole_seconds(ct, tmp_path, notes, assert_same):
    times_s = ct.series.times_s
    folder = forms.edited(ct, tmp_path, lambda data, t, k: forms.as_ge_cine(data, times_s[t, k], int(times_s[t, k])))
    scan = read_scan(folder, notes)
    assert_same(scan, ct)
    assert "mid-scan time" in scan.time_source


def test_content_time_alone_needs_review(ct, tmp_path, notes, assert_same):
    assert_same(read_scan(forms.edited(ct, tmp_path, lambda data, *_: data.pop("AcquisitionTime")), notes), ct)
    assert notes.quality == "review"


def test_echo_planar_mri_without_times_uses_the_repetition_time(mr, tmp_path, notes, said, assert_same):
    scan = read_scan(forms.times_stripped(mr, tmp_path), notes)
    assert_same(scan, at_times(mr, mr.series.times_s[:, 0]))
    assert scan.time_source == "RepetitionTime"
    assert "slice timing wasn't corrected" in said()


def test_given_times_replace_the_header_s_but_keep_the_slabs_apart(ct, tmp_path, notes):
    scan = forms.shuttled(ct)
    starts = np.arange(14) ** 1.2 * 2
    times_s = read_scan(forms.classic_files(scan, tmp_path), notes, frame_times_s=starts + 3).series.times_s
    np.testing.assert_allclose(times_s, starts[:, None] + scan.series.times_s[0], atol=1e-6)


def test_long_pause_needs_review(ct, tmp_path, notes, said):
    read_scan(forms.classic_files(at_times(ct, [*range(7), *range(300, 307)]), tmp_path), notes)
    assert notes.quality == "review"
    assert "pauses for 294 s" in said()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame_times_s": [0, 1, 2]}, "14 frames, but --frame-times has 3"),
        ({"frame_times_s": [0] * 14}, "must rise"),
        ({"frame_interval_s": 1500}, "in seconds"),
        ({"frame_interval_s": float("nan")}, "must rise"),
        ({"frame_interval_s": 1, "frame_times_s": range(14)}, "only one"),
        ({"series": 6}, "no series 6.*series 5"),
        ({"modality": "mr"}, "headers say CT"),
    ],
)
def test_wrong_option_is_refused(options, message, clean, notes):
    with pytest.raises(InputError, match=message):
        read_scan(clean, notes, **options)


# Holes


@settings(max_examples=30, phases=[Phase.generate])
@given(
    holes=st.sets(st.tuples(st.integers(0, 12), st.integers(0, 4)), min_size=1, max_size=4),
    pattern=st.sampled_from(["together", "shuttle", "spiral", "no times", "no times, slices first"]),
)
def test_holes_never_shift_later_frames(holes, pattern, ct, tmp_path_factory, assert_same):
    scan = {"shuttle": forms.shuttled, "spiral": forms.swept}.get(pattern, lambda scan: scan)(ct)
    frames = w.classic(scan)
    for t, k in np.ndindex(14, 5) if pattern.startswith("no times") else []:
        w.strip_times(frames[t][k])
        frames[t][k].InstanceNumber = 1 + (14 * k + t if pattern.endswith("first") else 5 * t + k)
    folder = w.save(without(frames, holes), tmp_path_factory.mktemp("holes"))
    series = read_scan(folder, notes := Notes(), frame_interval_s=1.5 if "times" in pattern else None).series
    there = np.array([[(t, k) not in holes for k in range(5)] for t in range(14)])
    np.testing.assert_array_equal(series.values[there], scan.series.values[there])
    np.testing.assert_allclose(np.ptp((series.times_s - scan.series.times_s)[there]), 0, atol=1e-4)
    assert all(f"of frame {t + 1}" in notes.remarks[0].text for t, _ in holes)


@pytest.mark.parametrize("options", [{}, {"frame_interval_s": 1.5}])
def test_lost_frame_is_named_and_interpolated(options, ct, tmp_path, notes, said):
    frames = w.classic(ct)
    series = read_scan(w.save(w.flat(frames[:4] + frames[5:]), tmp_path), notes, **options).series
    np.testing.assert_allclose(series.times_s, ct.series.times_s)
    np.testing.assert_allclose(series.values[4], ct.series.values[[3, 5]].mean(axis=0), atol=0.5)
    assert "all of frame 5" in said()
    assert notes.quality == "review"


def test_shuttle_that_lost_a_slab_of_its_first_frame(ct, tmp_path, notes, said):
    scan = forms.shuttled(ct)
    series = read_scan(w.save(without(w.classic(scan), {(0, 2), (0, 3), (0, 4)}), tmp_path), notes).series
    np.testing.assert_array_equal(series.values[1:], scan.series.values[1:])
    assert "slices 3 to 5 of frame 1" in said()


def test_slice_shared_by_two_slabs_is_read_once(ct, tmp_path, notes):
    frames = w.classic(scan := forms.shuttled(ct))
    extra = w.another_series([volume[2] for volume in w.classic(ct)], 5)
    series = read_scan(w.save(w.flat(frames) + extra, tmp_path), notes).series
    assert series.values.shape == ct.series.values.shape
    truth = scan if series.times_s[0, 2] else ct
    np.testing.assert_array_equal(series.values[:, 2], truth.series.values[:, 2])


def test_truncated_enhanced_file_ends_early(ct, tmp_path, notes, said):
    path = w.save([w.enhanced(w.flat(w.classic(ct)))], tmp_path) / "IM00000"
    path.write_bytes(path.read_bytes()[: -7 * 36 * 32 * 2])
    np.testing.assert_array_equal(read_scan(path, notes).series.values, ct.series.values[:12])
    assert "frame 13 lacks slices 4, 5" in said()
    assert notes.quality == "review"


def test_whole_copy_replaces_a_truncated_file(ct, tmp_path, notes, assert_same):
    w.save(w.classic(ct)[6], forms.truncated_file(ct, tmp_path) / "again")
    assert_same(read_scan(tmp_path, notes), ct)


def test_stray_position_is_left_out(ct, tmp_path, notes, said, assert_same):
    images = w.flat(w.classic(ct))
    stray = w.another_series(images[:1], 5, ImagePositionPatient=[0, 0, -150])
    assert_same(read_scan(w.save(images + stray, tmp_path), notes), ct)
    assert "only one or two images" in said()


# Refusals


def _no_order(data, t, k):
    w.strip_times(data)
    data.InstanceNumber = 1


def _one_slab_later(data, t, k):
    w.set_time(data, 1.5 * t + 100 * (k > 2))


def _wandering(data, t, k):
    step = np.multiply(data.ImageOrientationPatient[:3], t)
    data.ImagePositionPatient = w.decimals(data.ImagePositionPatient + step)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (_no_order, "neither times nor image numbers"),
        (_one_slab_later, "one after the other"),
        (_wandering, "a slice moves"),
        (lambda data, t, k: data.pop("PixelData") if k == 2 and 3 < t < 10 else None, "slice 3 lacks 6 of its 14"),
        (lambda data, t, k: data.pop("ImagePositionPatient"), "no position"),
        (lambda data, t, k: data.pop("RescaleIntercept"), "aren't Hounsfield units"),
        (lambda data, t, k: data.update({"PixelSpacing": [400, 400]}), "voxel size"),
        (lambda data, t, k: data.update({"Rows": 30000, "Columns": 30000}), "over the limit"),
        (lambda data, t, k: data.update({"NumberOfFrames": 10**9}), "images or more are over the limit"),
        (lambda data, t, k: data.update({"PatientName": f"Patient^{t % 2}"}), "2 patients"),
        (lambda data, t, k: data.update({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}), "with its private tags"),
    ],
)
def test_unusable_series_is_refused(edit, message, ct, tmp_path, notes):
    with pytest.raises(InputError, match=message):
        read_scan(forms.edited(ct, tmp_path, edit), notes)


@pytest.mark.parametrize(("limit", "things"), [("MAX_FILES", "files"), ("MAX_UNPACKED_BYTES", "unpacked bytes")])
def test_zip_over_a_limit_is_refused(limit, things, clean, tmp_path, notes, monkeypatch):
    monkeypatch.setattr(f"tissuefate.io.dicom.members.{limit}", 50)
    with pytest.raises(InputError, match=f"{things} are over the limit of 50"):
        read_scan(shutil.make_archive(tmp_path / "export", "zip", clean), notes)


def test_folder_of_too_many_files_is_refused(clean, notes, monkeypatch):
    monkeypatch.setattr("tissuefate.io.dicom.members.MAX_FILES", 50)
    with pytest.raises(InputError, match="over the limit of 50"):
        read_scan(clean, notes)


def test_zip_writes_nothing(ct, clean, tmp_path, notes, assert_same):
    (tmp_path / "inner").mkdir()
    with zipfile.ZipFile(path := tmp_path / "inner" / "export.zip", "w") as archive:
        for file in clean.iterdir():
            archive.writestr(f"../{file.name}", file.read_bytes())
    assert_same(read_scan(path, notes), ct)
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_zip_that_is_cut_short_or_locked_is_refused(clean, tmp_path, notes):
    path = Path(shutil.make_archive(tmp_path / "export", "zip", clean))
    content = bytearray(path.read_bytes())
    path.write_bytes(content[:5000])
    with pytest.raises(InputError, match="cut short"):
        read_scan(path, notes)
    content[content.rindex(b"PK\1\2") + 8] |= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="password"):
        read_scan(path, notes)


def test_folder_without_dicom_is_refused_and_never_hangs(tmp_path, notes):
    with pytest.raises(InputError, match="no such file or folder"):
        read_scan(tmp_path / "absent", notes)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="no DICOM images"):
        read_scan(tmp_path, notes)
    (tmp_path / "ctp.nii.gz").touch()
    with pytest.raises(InputError, match=r"ctp\.nii\.gz, give that file"):
        read_scan(tmp_path, notes)


# Damage and order


@settings(max_examples=5)
@given(order=st.permutations(range(70)))
def test_file_order_does_not_matter(order, ct, clean, tmp_path_factory, assert_same):
    folder = tmp_path_factory.mktemp("order")
    for number, path in zip(order, sorted(clean.iterdir()), strict=True):
        (folder / str(number)).hardlink_to(path)
    assert_same(read_scan(folder, Notes()), ct)


@settings(max_examples=100, phases=[Phase.generate])
@given(number=st.integers(0, 69), at=st.integers(0, 1100), junk=st.binary(max_size=8), cut=st.booleans())
def test_damaged_header_spoils_no_other_image(number, at, junk, cut, ct, clean):
    path = clean / f"IM{number:05d}"
    content = path.read_bytes()
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    try:
        with suppress(InputError):
            series = read_scan(clean, Notes()).series
            assert series.grid.matches(ct.series.grid)
            for t, k in np.ndindex(13, 5):
                if 5 * t + k != number:
                    (frame,) = np.flatnonzero((series.values[:, k] == ct.series.values[t, k]).all(axis=(1, 2)))[-1:]
                    assert series.times_s[frame, k] - series.times_s[0, (number + 1) % 5] == pytest.approx(1.5 * t)
    finally:
        path.write_bytes(content)


def test_damaged_jpeg_files_are_holes_even_from_a_script_with_no_main_guard(ct, tmp_path):
    folder = forms.jpeg_lossless(ct, tmp_path / "scan")
    cut, garbled = (forms.image_file(ct, folder, frame, 1) for frame in (3, 8))
    cut.write_bytes(cut.read_bytes()[:-200])
    garbled.write_bytes(garbled.read_bytes().replace(b"\xff\xc4", b"\xff\x00"))
    (tmp_path / "script.py").write_text(
        "from tissuefate.base.notes import Notes\nfrom tissuefate.io.read import read_scan\n"
        f"print('start'); read_scan({str(folder)!r}, notes := Notes()); print(notes)"
    )
    finished = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert finished.stdout.count("start") == 1
    assert "slice 2 of frame 4; slice 2 of frame 9" in finished.stdout
    assert finished.stderr == ""


def test_decoder_that_dies_costs_only_its_own_frame(monkeypatch):
    def fragile(job):
        return os.kill(os.getpid(), signal.SIGKILL) if job == 2 else job

    monkeypatch.setattr(decode, "_decode", fragile)
    with decode.decoders() as pool:
        assert pool.decode(list(range(9))) == [0, 1, None, *range(3, 9)]


def test_unknown_compression_is_refused(ct, tmp_path, notes):
    def edit(data, t, k):
        data.compress(uid.RLELossless)
        data.file_meta.TransferSyntaxUID = uid.MPEG2MPML

    with pytest.raises(InputError, match="Export it uncompressed"):
        read_scan(forms.edited(ct, tmp_path, edit), notes)


def test_lossy_compression_needs_review(ct, tmp_path, notes):
    read_scan(forms.edited(ct, tmp_path, lambda data, *_: data.update({"LossyImageCompression": "01"})), notes)
    assert notes.quality == "review"


def test_uncompressed_dicom_needs_no_slow_import(clean):
    code = (
        "import sys; from tissuefate.base.notes import Notes; from tissuefate.io import images, read;"
        f"read.read_scan({str(clean)!r}, Notes()); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydicom", "nibabel", "SimpleITK", "joblib", "pandas"}.intersection(loaded)


# Values


def test_bits_above_those_stored_are_ignored(ct, tmp_path, notes, assert_same):
    def edit(data, t, k):
        w.set_pixels(data, w.get_pixels(data).astype(int) & 0x0FFF | 0x4000, "<i2")
        data.update({"BitsStored": 12, "HighBit": 11, "RescaleIntercept": 0})

    assert_same(read_scan(forms.edited(ct, tmp_path, edit), notes), ct)


def test_declared_padding_among_brain_values_is_ignored(ct, tmp_path, notes, assert_same):
    folder = forms.edited(ct, tmp_path, lambda data, *_: data.add_new("PixelPaddingValue", "US", 1024 + 35))
    assert_same(read_scan(folder, notes), ct)


@pytest.mark.parametrize(("gain", "slope"), [(100, 1), (1, 0.37)])
def test_values_that_int16_would_spoil_become_floats(gain, slope, mr, tmp_path, notes):
    def edit(data, t, k):
        w.set_pixels(data, gain * w.get_pixels(data))
        data.update({"RescaleSlope": slope, "RescaleIntercept": 0})

    values = read_scan(forms.edited(mr, tmp_path, edit), notes).series.values
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, mr.series.values * float(gain * slope), rtol=1e-6)


def test_longest_of_several_echoes_is_read(mr, tmp_path, notes, assert_same):
    images = w.flat(w.classic(mr))
    early = w.another_series(images, 5, EchoTime=7, RescaleSlope=2)
    phase = w.another_series(images, 5, ImageType=["ORIGINAL", "PRIMARY", "P"], RescaleSlope=3)
    assert_same(read_scan(w.save(early + phase + images, tmp_path), notes), mr)


# Geometry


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


# Diffusion


def _private(group, creator, element, vr, value):
    return lambda data, b: data.private_block(group, creator, create=True).add_new(element, vr, value(b))


B_TAGS = {
    "standard": lambda data, b: data.update({"DiffusionBValue": b}),
    "Siemens": _private(0x0019, "SIEMENS MR HEADER", 0x0C, "IS", int),
    "Siemens CSA": _private(0x0029, "SIEMENS CSA HEADER", 0x10, "OB", lambda b: w.csa(B_value=[b])),
    "Siemens sequence name": lambda data, b: data.update({"SequenceName": f"*ep_b{b:g}t"}),
    "GE": _private(0x0043, "GEMS_PARM_01", 0x39, "IS", lambda b: [int(b) + 10**9 * (b > 0), 8, 0, 0]),
    "Philips": _private(0x2001, "Philips Imaging DD 001", 0x03, "FL", float),
}


def weighted(mr, tag, b_values=(1000.0, 0.0, 1000.0)):
    volumes = w.classic(mr)[: len(b_values)]
    for volume, b in zip(volumes, b_values, strict=True):
        for data in volume:
            B_TAGS[tag](data, b)
    return volumes


@pytest.mark.parametrize("layout", ["classic", "mosaic", "b0 apart"])
@pytest.mark.parametrize("tag", B_TAGS)
def test_b_values_follow_their_volumes(tag, layout, mr, tmp_path, notes):
    volumes = weighted(mr, tag)
    adc = w.another_series(volumes[0], 6, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"])
    if layout == "mosaic":
        volumes = [[w.mosaic(volume, np.zeros(5))] for volume in volumes]
        for (data,), b in zip(volumes, (1000.0, 0.0, 1000.0), strict=True):
            B_TAGS[tag](data, b)
    elif layout == "b0 apart":
        volumes[1] = w.another_series(volumes[1], 4)
    scan = read_diffusion(w.save(w.flat(volumes) + adc, tmp_path), notes)
    assert scan.b_values == [0, 1000, 1000]
    values = [image.resampled_to(mr.series.grid).values for image in scan.images]
    np.testing.assert_array_equal(values, mr.series.values[[1, 0, 2]])


def test_diffusion_without_tags_has_no_b_values_unless_given(mr, tmp_path, notes):
    w.save(w.flat(w.classic(mr)[:2]), tmp_path)
    assert read_diffusion(tmp_path, notes).b_values is None
    assert read_diffusion(tmp_path, notes, b_values=[50, 800]).b_values == [50, 800]


def test_diffusion_with_a_missing_image_is_refused(mr, tmp_path, notes):
    with pytest.raises(InputError, match="images are missing"):
        read_diffusion(w.save(w.flat(weighted(mr, "GE"))[1:], tmp_path), notes)


def test_diffusion_with_many_directions_is_not_taken_for_perfusion(mr, tmp_path, notes, assert_same):
    directions = w.another_series(w.flat(weighted(mr, "Siemens", [0] + [1000] * 12)), 2)
    assert_same(read_scan(w.save(directions + w.flat(w.classic(mr)), tmp_path), notes), mr)
