import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import form_writers as w
import forms
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydicom import uid

from tissuefate import InputError
from tissuefate.base.notes import Notes
from tissuefate.io.dicom import decode
from tissuefate.io.read import read_scan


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
    with closing(decode.Decoders()) as pool:
        assert pool.decode(list(range(9))) == [0, 1, None, *range(3, 9)]


def test_frames_are_decoded_side_by_side(tmp_path, monkeypatch):
    def meet(job):
        (tmp_path / str(job)).touch()
        while not (tmp_path / str(1 - job)).exists():
            time.sleep(0.01)
        return os.getpid()

    monkeypatch.setattr(decode, "_decode", meet)
    monkeypatch.setattr(decode, "cores", lambda: 2)
    with closing(decode.Decoders()) as pool:
        assert len(set(pool.decode([0, 1])) - {None}) == 2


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
    assert not {"SimpleITK", "joblib", "pandas"}.intersection(loaded)
