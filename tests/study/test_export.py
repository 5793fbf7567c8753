import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from bids import BIDSLayout
from nilearn.datasets import load_mni152_brain_mask

from tissuefate import InputError, Study, export_study
from tissuefate.io.bids import labels_for
from tissuefate.study.cohort import read_cohort
from tissuefate.study.derivatives.frequency import frequency_maps

MNI = "MNI152NLin2009aSym"


def with_entries(study, *changes):
    pairs = zip(study, changes, strict=True)
    return replace(study, patients=[replace(one, entry=replace(one.entry, **change)) for one, change in pairs])


def participants(folder):
    with (folder / "participants.tsv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="module")
def exported(study, tmp_path_factory):
    shared = {"group": "IV + IA", "extra": {"Name": "Jane Roe", "mRS 90": 3, "handedness": "=1\t2"}}
    clinical = {"age": 93.0, "sex": "F", "nihss": None, "onset_minutes": 80.0}
    study = with_entries(study, shared | {"id": "P-1"}, shared | {"id": "P1", "clinical": clinical})
    export_study(study, folder := tmp_path_factory.mktemp("bids"), mni=True, columns=["mrs_90", "handedness"])
    return folder


def test_the_validator_finds_no_error(exported):
    program = Path(sys.executable).with_name("bids-validator-deno")
    found = json.loads(subprocess.run([program, exported, "--format", "json"], capture_output=True).stdout)
    assert [issue for issue in found["issues"]["issues"] if issue["severity"] == "error"] == []
    assert len(found["summary"]["subjects"]) == 2


def test_pybids_finds_each_image_and_its_unit(exported):
    layout = BIDSLayout(exported, is_derivative=True)
    assert set(layout.get(extension=".nii.gz", return_type="filename")) == set(map(str, exported.rglob("*.nii.gz")))
    for space in (None, MNI):
        (cbf,) = layout.get(subject="P1", suffix="cbf", space=space, extension=".nii.gz")
        fields = cbf.get_metadata()
        assert (fields["Units"], fields["Settings"]["method"]) == ("mL/100 mL/min", "bayes")
        assert ("AffineToTemplate" in fields) == bool(space)


def test_the_table_has_the_masks_volumes_and_only_the_columns_asked_for(exported, study):
    for row, patient in zip(participants(exported), study, strict=True):
        subject = row["participant_id"]
        for name in ("core", "penumbra", "hypoperfused"):
            mask = nibabel.load(exported / subject / "anat" / f"{subject}_label-{name}_mask.nii.gz")
            ml = mask.get_fdata().sum() * np.prod(mask.header.get_zooms()) / 1000
            assert float(row[f"{name}_ml"]) == pytest.approx(ml, abs=0.01)
        tmax, stored = map(
            nibabel.load, (exported / subject / f"perf/{subject}_tmax.nii.gz", patient.folder / "tmax.nii.gz")
        )
        np.testing.assert_array_equal(tmax.get_fdata(), stored.get_fdata())
        np.testing.assert_allclose(tmax.affine, stored.affine, atol=1e-4)
    assert [row[name] for name in ("study_id", "age", "nihss", "mRS_90")] == ["P1", "93", "n/a", "3"]
    assert row["cohort_handedness"] == "'=1 2"
    assert not any(b"Jane Roe" in path.read_bytes() for path in exported.rglob("*") if path.is_file())
    with pytest.raises(InputError, match="isn't one column"):
        export_study(study, exported.parent / "none", columns="mrs")
    assert not (exported.parent / "none").exists()


def test_in_mni_space_the_brain_lies_in_the_template_and_each_lesion_on_its_side(exported):
    template = load_mni152_brain_mask(resolution=2)
    for row, side in zip(participants(exported), (-1, 1), strict=True):
        start = exported / row["participant_id"] / "anat" / f"{row['participant_id']}_space-{MNI}"
        brain, lesion = (nibabel.load(f"{start}_label-{name}_mask.nii.gz") for name in ("brain", "hypoperfused"))
        np.testing.assert_allclose(brain.affine, template.affine)
        assert brain.header["sform_code"] == 4
        assert template.get_fdata()[brain.get_fdata() > 0].mean() > 0.9
        points = nibabel.affines.apply_affine(lesion.affine, np.argwhere(lesion.get_fdata()))
        assert side * points[:, 0].mean() > 20
        matrix = json.loads(Path(f"{start}_label-brain_mask.json").read_text())["AffineToTemplate"]
        assert 0.008 * len(points) / np.linalg.det(matrix) == pytest.approx(float(row["hypoperfused_ml"]), rel=0.05)


def test_frequency_counts_only_those_whose_scan_reached_a_voxel(exported):
    def values(pattern):
        return [nibabel.load(path).get_fdata() for path in exported.glob(pattern)]

    infarcts, seen = (sum(values(f"sub-*/anat/*space-*label-{name}_mask.nii.gz")) for name in ("infarct", "seen"))
    (share,), (count,) = (values(f"tpl-*/cohort-IVIA/anat/*infarct*{end}.nii.gz") for end in ("probseg", "count"))
    assert set(np.unique(count)) == {0, 1, 2}
    np.testing.assert_array_equal(count[infarcts == 0], seen[infarcts == 0])
    np.testing.assert_array_equal(np.isnan(share), count == 0)
    np.testing.assert_array_equal(np.nan_to_num(share * count), infarcts)


def test_one_slab_beyond_the_others_gives_no_frequency(study):
    first, second = study
    third = replace(second, entry=replace(second.entry, person="another"))
    found = {one.name: one.image.values for one in frequency_maps([first, second, third])}
    share, count = found["label-core_desc-frequency_probseg"], found["label-core_count"]
    assert (count == 1).any()
    np.testing.assert_array_equal(np.isnan(share), count < 2)


def test_a_person_counts_once(study):
    found = {one.name: one.image.values for one in frequency_maps(with_entries(study, *[{"person": "a"}] * 2).patients)}
    assert found["label-core_count"].max() == 1


def test_a_scan_that_may_be_mirrored_is_in_no_frequency_map(study, tmp_path):
    patient = study.patients[0]
    unsided = replace(study, patients=[replace(patient, stored=replace(patient.stored, side_is_known=False))])
    assert "no frequency map" in export_study(unsided, tmp_path, mni=True).notes[-1]
    assert not list(tmp_path.glob("tpl-*"))
    assert participants(tmp_path)[0]["side"] == "n/a"


def test_ids_never_share_a_label():
    names = ["P-1", "P_1", "P1", "p1", "sub-P1", "sub-007", "007x", "é", "e", "患者", "../..", "P1xf5fa8ad0"]
    labels = labels_for(names, "sub")
    assert len({label.lower() for label in labels.values()}) == len(names)
    assert all(label.isascii() and label.isalnum() for label in labels.values())
    assert (labels["P1"], labels["sub-007"]) == ("P1", "007")
    assert labels_for(reversed(names), "sub") == labels


def test_a_study_of_format_1_exports_and_reads_back(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "study")
    export_study(Study.open(tmp_path / "study", include_review=True), tmp_path / "bids")
    (row,) = read_cohort(tmp_path / "bids").rows
    assert (row.entry.group, row.entry.clinical["nihss"]) == ("IAR", 16)
    assert row.files["core"].name == "sub-sim001_label-core_mask.nii.gz"
    infarct = nibabel.load(row.files["infarct"])
    assert infarct.get_fdata().sum() * np.prod(infarct.header.get_zooms()) / 1000 == pytest.approx(17.82, abs=0.01)


def test_every_image_says_what_it_is_and_how_to_show_it(simulated, study, exported):
    paths = [path for folder in (simulated, study.folder, exported) for path in folder.rglob("*.nii.gz")]
    assert len(paths) > 80
    for path in paths:
        header = nibabel.load(path).header
        assert header["descrip"].item() not in (b"", b"Mask", b"Image", b"Labels"), path
        assert header["cal_max"] > header["cal_min"], path
        assert header.get_intent()[0] != "none", path
        assert (header.get_intent()[0] == "label") == (header.get_data_dtype() == np.uint8), path
    folder = study.patients[0].folder
    for name in ("regions", "hemispheres"):
        labels = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{name}.nii.gz"))
        slicer, fsleyes = (np.loadtxt(folder / (name + ending), str) for ending in (".ctbl", ".lut"))
        assert labels.dtype == np.uint8
        assert set(np.unique(labels)) <= set(slicer[:, 0].astype(int))
        np.testing.assert_allclose(slicer[1:, 2:5].astype(int) / 255, fsleyes[:, 1:4].astype(float), atol=1e-3)
    assert 50 < nibabel.load(folder / "baseline.nii.gz").header["cal_max"] < 100
    assert sitk.ReadImage(folder / "tmax.nii.gz").GetMetaData("descrip") == "Tmax (s)"
    assert sitk.ReadImage(next(simulated.rglob("perfusion.nii.gz"))).GetDimension() == 4
