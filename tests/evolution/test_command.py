import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from evolving import rows_of, small_study
from printing import print_faults

from tissuefate import Study, decide
from tissuefate.base.notes import Note, Notes
from tissuefate.evolution.regions import REGIONS
from tissuefate.experiments.reruns import run_once
from tissuefate.experiments.results import Results
from tissuefate.image import Mask
from tissuefate.io.images import read_image, write_image
from tissuefate.study import Patient


def test_a_study_gives_regions_tables_and_a_report(cli, tmp_path, monkeypatch):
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

    monkeypatch.setattr("tissuefate.experiments.evolution.run", None)
    assert cli("evolution", study.folder, "-o", tmp_path / "again", "--protocol", "published").status == 0
    files = [path.relative_to(out) for path in out.rglob("*") if path.is_file()]
    assert all((out / name).read_bytes() == (tmp_path / "again" / name).read_bytes() for name in files)


def test_a_rerun_is_answered_from_the_cache_only_if_nothing_changed(tmp_path):
    folder, masks, runs = shutil.copytree(small_study().folder, tmp_path / "study"), tmp_path / "masks", []
    table = pd.DataFrame({"text": ["=1", ""], "count": [1, 2], "value": np.float32([0.1, np.nan])})
    (masks / "sim001").mkdir(parents=True)
    (masks / "sim001" / "core.nii.gz").write_text("a")

    def is_run(margin_mm=2, **picked):
        def run():
            runs.append(kept := study.without(lambda patient: None if patient.has_infarct else "No infarct."))
            (out / "page").write_text("result")
            return Results(kept, {"table": table}, Notes([Note("A doubt.", "review")], ["A step."]), "Found", {})

        study, before, out = Study.open(folder, **picked), len(runs), Path(tempfile.mkdtemp(dir=tmp_path))
        found = run_once(run, study, out, "test", {"margin_mm": margin_mm}, [masks])
        pd.testing.assert_frame_equal(found.tables["table"], table, check_exact=True)
        assert (found.notes.quality, found.headline, (out / "page").read_text()) == ("review", "Found", "result")
        assert [(one.id, one.reason) for one in found.study.left_out] == [(o.id, o.reason) for o in runs[-1].left_out]
        return len(runs) > before

    changes = [
        lambda: None,
        lambda: (masks / "sim001" / "core.nii.gz").write_text("b"),
        lambda: write_image(Mask.empty(runs[0]["sim001"].grid), runs[0]["sim001"].folder / "followup/infarct.nii.gz"),
        lambda: decide(folder, ["sim002"], "reject", "Moved"),
        lambda: (folder / "cache" / ".test.zip").write_bytes((folder / "cache" / ".test.zip").read_bytes()[100:]),
        lambda: is_run(margin_mm=3),
        lambda: is_run(exclude="sim003"),
    ]
    for change in changes:
        change()
        assert (is_run(), is_run()) == (True, False)


def test_missing_masks_and_mixed_modalities_are_refused_before_any_work(cli, tmp_path, monkeypatch):
    folder = small_study().folder
    finished = cli("evolution", folder, "-o", tmp_path / "out", "--masks", tmp_path)
    assert (finished.status, "no such mask" in finished.err) == (2, True)
    monkeypatch.setattr(Patient, "modality", property(lambda patient: "mr" if patient.id == "sim002" else "ct"))
    assert "can't be pooled" in cli("evolution", folder, "-o", tmp_path / "out").err
    assert "no patient is left" in cli("evolution", folder, "-o", tmp_path / "out", "--only", "sim003").err
    assert not (tmp_path / "out").exists()
