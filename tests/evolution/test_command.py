import numpy as np
import pytest
from evolving import rows_of, small_study
from printing import print_faults

from tissuefate.base.notes import Notes
from tissuefate.evolution.regions import REGIONS
from tissuefate.io.images import read_image
from tissuefate.study import Patient


def test_a_study_gives_regions_tables_and_a_report(cli, tmp_path):
    study, out = small_study(), tmp_path / "out"
    assert cli("evolution", study.folder, "-o", out, "--protocol", "published").status == 0
    tests, page = rows_of(out / "tests.csv"), (out / "report.html").read_text()
    assert len(tests) == 15 * (6 + 4)
    assert (tests[0]["region_a"], tests[0]["region_b"], tests[0]["default_verdict"]) == (*REGIONS[2:4], "not testable")
    assert {row["margin_mm"] for row in rows_of(out / "margins.csv")} == {"0", "2", "4"}
    applied = next(row for row in rows_of(out / "margins.csv") if row["margin_mm"] == "2")
    assert float(applied["lost_a_percent"]) > 0
    assert applied["applied"] == f"{study['sim001'].grid.spacing_mm[1]:.2g} mm"
    features = rows_of(out / "features.csv")
    assert len(features) == 3 * 6 * 6
    assert all(bool(row["reason"]) == (row["baseline_Mean"] == "") for row in features)
    assert {row["patient"] for row in features} == {"sim001", "sim002", "'=<b>copy"}
    assert "No follow-up infarct mask." in page
    assert "<b>copy" not in page
    assert "Jane_Roe" not in page + (out / "summary.json").read_text()
    assert len(list((out / "figures").glob("*.svg"))) == 4

    patient = study["sim001"]
    labels = read_image(out / "patients" / "sim001" / "regions.nii.gz", Notes()).resampled_to(patient.grid).values
    assert patient.infarct().mask.values[np.isin(labels, (2, 4, 6))].all()
    assert not patient.infarct().mask.values[np.isin(labels, (1, 3, 5))].any()
    volumes = [float(row["volume_ml"]) for row in rows_of(out / "regions.csv")[:6]]
    assert volumes == pytest.approx([np.sum(labels == n) * patient.grid.voxel_ml for n in range(1, 7)])
    assert print_faults(out / "report.html", study.folder / "report.html") == []


def test_missing_masks_and_mixed_modalities_are_refused_before_any_work(cli, tmp_path, monkeypatch):
    folder = small_study().folder
    finished = cli("evolution", folder, "-o", tmp_path / "out", "--masks", tmp_path)
    assert (finished.status, "no such mask" in finished.err) == (2, True)
    monkeypatch.setattr(Patient, "modality", property(lambda patient: "mr" if patient.id == "sim002" else "ct"))
    assert "can't be pooled" in cli("evolution", folder, "-o", tmp_path / "out").err
    assert "no patient is left" in cli("evolution", folder, "-o", tmp_path / "out", "--only", "sim003").err
    assert not (tmp_path / "out").exists()
