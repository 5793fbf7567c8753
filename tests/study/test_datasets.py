import json
import shutil

import pytest

from tissuefate import InputError
from tissuefate.base.notes import Notes
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.read import read_scan
from tissuefate.study.cohort import read_cohort
from tissuefate.workflows.draft import draft_cohort


def touch(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("c", "one", "two", "raw"),
    [("sub-stroke0001", "ses-01", "ses-02", "raw_data"), ("sub-strokecase0001", "ses-0001", "ses-0002", "rawdata")],
)
def test_isles_2024_keeps_follow_up_out_of_admission_and_in_the_plain_cts_space(tmp_path, c, one, two, raw):
    touch(tmp_path, *(f"{raw}/{c}/{one}/{c}_{one}_{kind}.nii.gz" for kind in ("ncct", "cta", "ctp")))
    touch(tmp_path, f"{raw}/{c}/{one}/perfusion-maps/{c}_{one}_tmax.nii.gz")
    touch(tmp_path, *(f"derivatives/{c}/{two}/{c}_{two}_{kind}.nii.gz" for kind in ("dwi", "adc", "lesion-msk")))
    clinical = "Sex,Age,NIHSS at admission,Onset to door,Door to imaging\nF,71,many,01:30:00,00:12:30\n"
    touch(tmp_path, f"phenotype/{c}/{one}/{c}_{one}_demographic_baseline.csv", text=clinical)
    touch(tmp_path, f"phenotype/{c}/{two}/{c}_{two}_outcome.csv", text="TICI postinterventional\n2c\n")
    cohort = read_cohort(tmp_path)
    (row,) = cohort.rows
    assert row.entry.clinical == {"age": 71, "sex": "F", "nihss": None, "onset_minutes": 102.5}
    assert "nihss 'many'" in cohort.notes[-1]
    assert (row.entry.group, row.cells["frame_interval"]) == ("IAR", 1)
    assert set(row.files) == {"perfusion", "tmax", "followup", "infarct"}
    assert row.files["followup"].name.endswith("_ncct.nii.gz")

    touch(tmp_path, f"phenotype/{c}/{two}/{c}_{two}_outcome.csv")
    assert (read_cohort(tmp_path).rows[0].entry.group, "can't be read" in str(read_cohort(tmp_path).notes)) == (
        None,
        True,
    )

    row.files["followup"].unlink()
    assert "can't be placed" in read_cohort(tmp_path).rows[0].entry.excluded

    touch(tmp_path, f"derivatives/{c}/{one}/{c}_{one}_space-ncct_ctp.nii.gz")
    (row,) = read_cohort(tmp_path).rows
    assert set(row.files) == {"perfusion", "infarct"}
    assert "space-ncct" in row.files["perfusion"].name


def test_isles_2018_links_the_slabs_of_one_person(tmp_path):
    for case, label in ((1, "01_A"), (2, "01_B"), (10, "02"), (11, None)):
        for kind in ("CT", "CT_4DPWI", "CT_Tmax", "OT"):
            stem = f"TRAINING/case_{case}/SMIR.Brain.XX.O.{kind}.{case}/SMIR.Brain.XX.O.{kind}.{case}"
            touch(tmp_path, f"{stem}.nii")
            if label:
                touch(tmp_path, f"{stem}.json", text=json.dumps({"description": f"ISLES 2018 - Train_{label} - CT"}))
    cohort = read_cohort(tmp_path)
    assert [row.entry.person for row in cohort.rows] == ["Train_01", "Train_01", "Train_02", "case_11"]
    assert set(cohort.rows[0].files) == {"perfusion", "plain_ct", "tmax", "infarct"}
    assert "1 cases have no JSON" in cohort.notes[-1]

    draft_cohort(tmp_path / "TRAINING", tmp_path / "tables" / "draft.csv")
    drafted = read_cohort(tmp_path / "tables" / "draft.csv").rows
    assert [row.entry for row in drafted] == [row.entry for row in cohort.rows]
    assert drafted[0].files["tmax"].resolve() == cohort.rows[0].files["tmax"]


def test_unitobrain_delay_is_not_taken_for_tmax(tmp_path):
    maps = "MOL-001_Registered_Filtered_3mm_20HU_Maps"
    touch(tmp_path, "MOL-001/1.dcm", "MOL-002/1.dcm", f"{maps}/NLR_CBF/1.dcm", f"{maps}/NLR_Delay/1.dcm")
    assert [set(row.files) for row in read_cohort(tmp_path).rows] == [{"perfusion", "cbf"}, {"perfusion"}]


def test_a_draft_finds_the_scans_guesses_no_mask_and_keeps_names_out_of_ids(simulated, tmp_path, cli):
    exports, scans = tmp_path / "exports", simulated / "scans"
    shutil.copytree(scans / "sim001", exports / "Doe John")
    (exports / "Doe John" / "core.nii.gz").rename(exports / "Doe John" / "dwi_mask.nii.gz")
    shutil.copytree(scans / "sim002", exports / "Poe Ann", ignore=shutil.ignore_patterns("followup*"))
    scan = read_scan(scans / "sim001" / "perfusion.nii.gz", Notes())
    short = type(scan)(scan.series.frames(slice(9)).cropped((slice(2),) * 3), scan.stored_grid, "ct", "")
    write_dicom(short, exports / "Roe Jane" / "DICOM")
    touch(exports, "Zoe/letter.doc")
    assert cli("inspect", exports, "--cohort", tmp_path / "draft.csv").status == 0

    rows = read_cohort(tmp_path / "draft.csv").rows
    assert [row.entry.id for row in rows] == ["P001", "P002", "P003", "P004"]
    assert set(rows[0].files) == {"perfusion", "penumbra", "healthy", "followup", "infarct"}
    assert "infarct" not in rows[1].files
    assert rows[2].files == {"perfusion": exports / "Roe Jane"}
    assert [bool(row.entry.excluded) for row in rows] == [False, False, False, True]
    assert "Zoe" not in rows[3].entry.excluded

    again = cli("inspect", exports, "--cohort", tmp_path / "draft.csv")
    assert (again.status, "new .csv" in again.err) == (2, True)
    assert cli("inspect", exports, "--cohort", tmp_path / "b.csv", "--series", 3).status == 2
    for folder, cause in ((exports / "Zoe", "no subfolder"), (tmp_path / "gone", "no folder")):
        with pytest.raises(InputError, match=cause):
            draft_cohort(folder, tmp_path / "b.csv")


def test_a_folder_one_level_off_is_refused_with_the_way_out(simulated, tmp_path, cli):
    assert "just above" in cli("inspect", simulated, "--cohort", tmp_path / "draft.csv").err
    assert not (tmp_path / "draft.csv").exists()
    assert "cohort.csv" in cli("prepare", simulated, "-o", tmp_path / "study").err
    assert "If you mean perfusion.nii.gz" in cli("inspect", simulated / "scans" / "sim001").err


def test_a_draft_groups_loose_files_by_patient(public_data, tmp_path):
    rows = draft_cohort(public_data / "isles2022", tmp_path / "draft.csv").rows
    assert [row["patient"] for row in rows] == [f"sub-strokecase000{number}" for number in (1, 2, 9)]
    assert all(row["adc"] and row["dwi"] and "msk" in row["notes"] for row in rows)
