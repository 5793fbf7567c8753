import form_writers as w
import forms


def test_study_is_listed_with_what_would_be_analysed(ct, tmp_path, cli):
    finished = cli("inspect", forms.whole_study(ct, tmp_path))
    assert finished.status == 0
    for line in [
        "series 1: scout",
        "series 2: CT single 3D image",
        "series 100: CT computed map",
        "series 500: colour picture",
        "Would analyse\n  CT series 5",
        "32 x 36 x 5 voxels of 4.5 x 4 x 5 mm",
        "14 over 19.5 s, 1.5 s apart",
        "source of times: the acquisition time",
        "Resent copies of images were left out: 10",
    ]:
        assert line in finished.out
    assert not any(secret in finished.out for secret in w.PRIVATE)


def test_defects_are_found_without_reading_pixels(ct, tmp_path, cli, monkeypatch):
    monkeypatch.delattr("tissuefate.io.dicom.pixels.open_pixels")
    assert "slice 3 of frame 7" in cli("inspect", forms.truncated_file(ct, tmp_path)).out


def test_series_are_listed_even_if_none_can_be_chosen(ct, tmp_path, cli):
    finished = cli("inspect", forms.two_candidates(ct, tmp_path))
    assert finished.status == 2
    assert "series 8: CT dynamic scan" in finished.out
    assert cli("inspect", tmp_path, "--series", 8).status == 0


def test_nifti_is_described_from_its_header_and_given_times(ct, tmp_path, cli):
    path = w.save_nifti(w.nifti(ct), tmp_path)
    path.write_bytes(path.read_bytes()[:400])
    (tmp_path / "times.txt").write_text("\n".join(map(str, [*range(10), 11, 13, 15, 17])))
    finished = cli("inspect", path, "--frame-times", tmp_path / "times.txt")
    assert "14 over 17.0 s, 1 to 2 s apart" in finished.out
    assert "source of times: --frame-times" in finished.out
