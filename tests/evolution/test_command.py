import json
import shutil

import numpy as np
import pytest
from evolving import rows_of, small_study

from tissuefate.base.notes import Notes
from tissuefate.evolution.regions import REGIONS
from tissuefate.io.images import read_image


def test_a_study_gives_regions_tables_and_a_report(cli, tmp_path):
    study, out = small_study(), tmp_path / "out"
    assert cli("evolution", study.folder, "-o", out, "--protocol", "published").status == 0
    tests, page = rows_of(out / "tests.csv"), (out / "report.html").read_text()
    assert len(tests) == 15 * (6 + 4)
    assert (tests[0]["region_a"], tests[0]["region_b"], tests[0]["default_verdict"]) == (*REGIONS[2:4], "not testable")
    assert {row["margin_mm"] for row in rows_of(out / "margins.csv")} == {"0", "2", "4"}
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


def test_missing_masks_and_mixed_modalities_are_refused_before_any_work(cli, tmp_path):
    folder = shutil.copytree(small_study().folder, tmp_path / "study")
    finished = cli("evolution", folder, "-o", tmp_path / "out", "--masks", tmp_path)
    assert (finished.status, "no such mask" in finished.err) == (2, True)
    record = folder / "patients" / "sim002" / "patient.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"modality": "mr"}))
    assert "can't be pooled" in cli("evolution", folder, "-o", tmp_path / "out").err
    assert "no patient is left" in cli("evolution", folder, "-o", tmp_path / "out", "--only", "sim003").err
    assert not (tmp_path / "out").exists()
