import json
import shutil
from dataclasses import replace

import forms
import nibabel
import numpy as np
import pytest
from scipy.interpolate import make_interp_spline
from studies import accepted_study

from tissuefate import InputError, Settings
from tissuefate.base.notes import Notes
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import read_mask, write_image
from tissuefate.lesion.overlap import dice
from tissuefate.patient.from_scan import read_scan
from tissuefate.simulation.cohort import CohortPlan, draw_member
from tissuefate.simulation.followup import simulate_followup
from tissuefate.study.cohort import read_cohort
from tissuefate.study.draft import draft_cohort
from tissuefate.study.extras import typed
from tissuefate.study.preparation.task import StudySettings, Task
from tissuefate.workflows.prepare import prepare_study


def touch(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def isles_case(top, c="sub-stroke0001", one="ses-01", two="ses-02", raw="raw_data", tici="2c", outcome=None):
    touch(top, *(f"{raw}/{c}/{one}/{c}_{one}_{kind}.nii.gz" for kind in ("ncct", "cta", "ctp")))
    touch(top, f"{raw}/{c}/{one}/perfusion-maps/{c}_{one}_tmax.nii.gz")
    touch(top, f"derivatives/{c}/{one}/{c}_{one}_space-ncct_ctp.nii.gz")
    touch(top, f"derivatives/{c}/{one}/perfusion-maps/{c}_{one}_space-ncct_cbf.nii.gz")
    touch(top, *(f"derivatives/{c}/{two}/{c}_{two}_space-ncct_{kind}.nii.gz" for kind in ("dwi", "adc", "lesion-msk")))
    clinical = "Center,Sex,Age,NIHSS at admission,Onset to door,Door to imaging,Door to recanalization,INR\n"
    clinical += "2.0,F,71.4,14.0,01:30:12.600000,00:12:30,1 day 02:00:00,1.05\n" * 2
    touch(top, f"phenotype/{c}/{one}/{c}_{one}_demographic_baseline.csv", text=clinical)
    after = f"TICI postinterventional,mRS 3 months\n{tici},3.0\n"
    touch(top, f"phenotype/{c}/{two}/{c}_{outcome or two}_outcome.csv", text=after)


@pytest.mark.parametrize(
    "release",
    [{}, {"c": "sub-strokecase0001", "one": "ses-0001", "two": "ses-0002", "raw": "rawdata"}, {"outcome": "ses-01"}],
)
@pytest.mark.parametrize("given", ["", "train"])
def test_isles_2024_gives_the_raw_scan_its_clinical_data_and_no_follow_up_at_admission(tmp_path, release, given):
    isles_case(tmp_path / "train", **release)
    (row,) = read_cohort(tmp_path / given).rows
    assert row.entry.clinical == {"age": 71.4, "sex": "F", "nihss": 14, "onset_minutes": 102.7}
    kept = {"centre": "2", "tici": "2c", "door_to_recanalization_minutes": 1560, "inr": 1.05, "mrs_3_months": 3}
    assert {name: repr(row.entry.extra[name]) for name in kept} == {name: repr(kept[name]) for name in kept}
    assert row.cells["frame_interval"] == 1
    assert {column: path.name.split("_", 2)[2] for column, path in row.files.items()} == {
        "perfusion": "ctp.nii.gz",
        "tmax": "tmax.nii.gz",
        "followup": "ncct.nii.gz",
        "infarct": "space-ncct_lesion-msk.nii.gz",
    }


def test_isles_2024_is_one_group_whatever_the_tici(tmp_path):
    for number, tici in enumerate(["3", "2a", ""]):
        isles_case(tmp_path, f"sub-stroke000{number}", tici=tici)
    entries = [row.entry for row in read_cohort(tmp_path).rows]
    assert [(entry.group, entry.extra["tici"]) for entry in entries] == [("all", "3"), ("all", "2a"), ("all", None)]


def test_isles_2024_takes_no_stray_file_and_never_trusts_the_raw_header(tmp_path):
    c = "sub-stroke0142"
    isles_case(tmp_path, c)
    (whole,) = read_cohort(tmp_path).rows
    touch(tmp_path, f"derivatives/{c}/ses-02/{c}_ses-02_lesion-msk.nii", f"backup/{c}/{c}_ses-01_ctp.nii.gz")
    assert read_cohort(tmp_path).rows[0].files == whole.files

    whole.files["followup"].unlink()
    (row,) = read_cohort(tmp_path).rows
    assert {column for column, path in row.files.items() if "space-ncct" in path.name} == set(row.files)
    assert (set(row.files), row.cells["followup_transform"]) == (
        {"perfusion", "cbf", "infarct", "followup"},
        "identity",
    )

    shutil.rmtree(tmp_path / "derivatives" / c / "ses-01")
    assert "can't be placed" in read_cohort(tmp_path).rows[0].entry.excluded


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "can't be read"),
        ("", "For 1 of its 1"),
        ("Age\n70\n71\n", "disagree about age"),
        ("Age\nold\n", "age 'old'"),
    ],
)
def test_an_isles_2024_value_that_is_in_doubt_is_unknown(tmp_path, text, said):
    isles_case(tmp_path)
    next(tmp_path.rglob("*baseline.csv")).write_text(text)
    cohort = read_cohort(tmp_path)
    assert (cohort.rows[0].entry.clinical["age"], said in " ".join(cohort.notes)) == (None, True)


def test_isles_2024s_lesion_reaches_the_raw_scan_and_its_columns_reach_no_report(simulated, tmp_path):
    isles_case(tmp_path / "train")
    (row,) = read_cohort(tmp_path).rows
    true = read_mask(simulated / "truth/sim001/infarct.nii.gz", None, Notes())
    # Its header is up to 300 mm and 20° off.
    plain_ct = simulate_followup(draw_member(CohortPlan(seed=6), 0).patient.head, true, "ct", seed=1)
    write_image(plain_ct.image, row.files["followup"])
    write_image(plain_ct.infarct, row.files["infarct"])
    scan = read_scan(simulated / "scans/sim001/perfusion.nii.gz").series
    seconds = np.arange(int(scan.times_s.max()))
    frames = make_interp_spline(scan.times_s[:, 0], scan.values, k=1)(seconds)
    nibabel.Nifti1Image(frames.T.astype("i2"), scan.grid.affine[:, [2, 1, 0, 3]]).to_filename(row.files["perfusion"])
    shutil.copy(simulated / "truth/sim001/tmax.nii.gz", row.files["tmax"])
    outcome = next(tmp_path.rglob("*outcome.csv"))
    outcome.write_text("Treated by\nDr Roe\n")
    (patient,) = accepted_study(tmp_path, tmp_path / "study")
    assert dice(patient.infarct().mask, true.resampled_to(patient.grid)) > 0.85
    files = [path for path in (tmp_path / "study").rglob("*") if path.is_file()]
    assert [path.name for path in files if b"Dr Roe" in path.read_bytes()] == ["study.json"]

    outcome.write_text("Treated by,TICI postinterventional\nDr Poe,3\n")
    again = prepare_study(tmp_path, tmp_path / "study")
    assert (again.unchanged, again.study[patient.id].entry.extra["treated_by"]) == ([patient.id], "Dr Poe")


def test_an_extra_column_has_one_type():
    rows = typed(
        [{"a": "1", "b": "1", "c": "1", "d": "007"}, {"a": "2.0", "b": "2,5", "c": "2b", "d": "8"}, {"a": "NA"}]
    )
    assert repr([list(row.values()) for row in rows]) == repr([[1, 1.0, "1", "007"], [2, 2.5, "2b", "8"], [None] * 4])


@pytest.mark.parametrize("prefix", ["CT", "MR"])
def test_isles_2018_links_the_slabs_of_one_person_and_divides_by_ten_once(tmp_path, prefix):
    for case, label in ((1, "01_A"), (2, "01_B"), (10, "02"), (11, None)):
        for kind in ("CT", f"{prefix}_4DPWI", f"{prefix}_CBF", f"{prefix}_Tmax", "OT"):
            stem = f"TRAINING/case_{case}/SMIR.Brain.XX.O.{kind}.{case}/SMIR.Brain.XX.O.{kind}.{case}"
            touch(tmp_path, f"{stem}.nii")
            if label:
                touch(tmp_path, f"{stem}.json", text=json.dumps({"description": f"ISLES 2018 - Train_{label} - CT"}))
    cohort = read_cohort(tmp_path)
    assert [row.entry.person for row in cohort.rows] == ["Train_01", "Train_01", "Train_02", "case_11"]
    assert set(cohort.rows[0].files) == {"perfusion", "plain_ct", "cbf", "tmax", "infarct"}
    assert "1 cases have no JSON" in cohort.notes[-1]

    draft_cohort(tmp_path / "TRAINING", tmp_path / "tables" / "draft.csv")
    drafted = read_cohort(tmp_path / "tables" / "draft.csv").rows
    assert [row.entry for row in drafted] == [replace(row.entry, extra={"notes": None}) for row in cohort.rows]
    assert drafted[0].files["tmax"].resolve() == cohort.rows[0].files["tmax"]
    for row, scales in ((cohort.rows[0], {}), (cohort.rows[0], {"cbf": 0.1}), (drafted[0], {})):
        assert Task(row, StudySettings(scales=scales), tmp_path).scales == {"cbf": 0.1, "tmax": 1}


def test_unitobrain_delay_is_not_taken_for_tmax(tmp_path):
    maps = "MOL-001_Registered_Filtered_3mm_20HU_Maps"
    touch(tmp_path, "MOL-001/1.dcm", "MOL-002/1.dcm", f"{maps}/NLR_CBF/1.dcm", f"{maps}/NLR_Delay/1.dcm")
    assert [set(row.files) for row in read_cohort(tmp_path).rows] == [{"perfusion", "cbf"}, {"perfusion"}]


def test_a_draft_takes_a_folder_of_time_points_for_the_scan(simulated, tmp_path):
    scan = read_scan(simulated / "scans" / "sim001" / "perfusion.nii.gz")
    folder = forms.frame_files(scan, tmp_path / "exports" / "P1" / "ctp", forms.clock)
    draft_cohort(tmp_path / "exports", tmp_path / "draft.csv")
    (row,) = read_cohort(tmp_path / "draft.csv").rows
    assert (row.files, bool(row.entry.excluded)) == ({"perfusion": folder}, False)


def test_a_cohort_s_interval_gives_way_to_the_scan_s_but_a_patient_s_own_needs_review(simulated, table, tmp_path):
    scan = simulated / "scans" / "sim001" / "perfusion.nii.gz"
    rows = read_cohort(
        table({"patient": "a", "perfusion": scan}, {"patient": "b", "perfusion": scan, "frame_interval": 0.5})
    ).rows
    found = []
    for row in rows:
        settings = Task(row, StudySettings(perfusion=Settings(frame_interval_s=0.7)), tmp_path).settings
        read = read_scan(scan, settings)
        found.append((read.series.times_s[1, 0], read.notes.quality))
    assert found == [(read_scan(scan).series.times_s[1, 0], "ok"), (0.5, "review")]


def test_a_draft_finds_the_scans_guesses_no_mask_and_keeps_names_out_of_ids(simulated, tmp_path, cli):
    exports, scans = tmp_path / "exports", simulated / "scans"
    shutil.copytree(scans / "sim001", exports / "Doe John")
    (exports / "Doe John" / "core.nii.gz").rename(exports / "Doe John" / "dwi_mask.nii.gz")
    shutil.copytree(scans / "sim002", exports / "Poe Ann", ignore=shutil.ignore_patterns("followup*"))
    scan = read_scan(scans / "sim001" / "perfusion.nii.gz")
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
