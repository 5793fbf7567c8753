import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from studies import accepted_study

from tissuefate import InputError, Settings, analyse_perfusion
from tissuefate.base.jobs import Crashed
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask, Series
from tissuefate.io.images import read_image, read_mask, write_image, write_series
from tissuefate.io.read import read_scan
from tissuefate.lesion.overlap import dice
from tissuefate.study import Study
from tissuefate.workflows.prepare import StudySettings, prepare_study


def truth(simulated, patient, name):
    return read_mask(simulated / "truth" / patient.id / f"{name}.nii.gz", patient.grid, Notes())


@pytest.fixture
def cohort(simulated, tmp_path):
    """A copy whose files keep their dates, so the prepared study is up to date with it."""
    return shutil.copytree(simulated, tmp_path / "Jane_Roe") / "cohort.csv"


@pytest.fixture
def maps_row(simulated):
    """The quickest kind of patient: maps alone."""
    return {"patient": "a"} | {name: simulated / "truth/sim001" / f"{name}.nii.gz" for name in ("cbf", "tmax")}


def test_a_moved_study_gives_the_true_side_infarct_and_hemispheres(own_study, simulated):
    assert [(patient.id, patient.group) for patient in own_study] == [("sim001", "IAR"), ("sim002", "NR")]
    for patient in own_study:
        facts = json.loads((simulated / "truth" / patient.id / "truth.json").read_text())
        assert patient.side == facts["side"]
        assert dice(patient.infarct().mask, truth(simulated, patient, "infarct")) > 0.85
        assert dice(patient.masks(drawn=False).hypoperfused, truth(simulated, patient, "hypoperfused")) > 0.8
        anatomy = patient.anatomy()
        assert dice(anatomy.hemisphere("left"), truth(simulated, patient, "left") & anatomy.brain) > 0.97
        original, move = patient.original_infarct()
        given = read_mask(simulated / "scans" / patient.id / "infarct.nii.gz", None, Notes())
        assert np.array_equal(original.values, given.values)
        apart = move(given.points()) - replace(move, matrix=np.array(facts["followup_to_admission"]))(given.points())
        assert np.linalg.norm(apart, axis=1).mean() < 1.5
        white = read_image(simulated / "truth" / patient.id / "white_share.nii.gz", Notes())
        atlas = patient.atlas().white_matter
        assert atlas.values_in(white.above(0.8)).mean() > atlas.values_in(white.below(0.2)).mean() + 0.4


@pytest.mark.parametrize("software", ["IntelliSpace Portal", "RAPID"])
def test_only_imported_isp_maps_get_the_published_probabilities(study, table, tmp_path, software):
    maps = {name: study["sim001"].folder / f"{name}.nii.gz" for name in ("cbf", "cbv", "mtt", "tmax")}
    patient = accepted_study(table({"patient": "a", "maps_source": software} | maps), tmp_path / "study")["a"]
    shown = "published, not calibrated" in (patient.folder / "report.html").read_text()
    assert patient.has("p_core") == shown == (software != "RAPID")
    if shown:
        lesion, chance = patient.masks().hypoperfused, patient.image("p_hypoperfused")
        assert chance.values_in(lesion).mean() > 5 * chance.values_in(~lesion).mean()


def test_no_input_path_reaches_the_study(study):
    assert [path for path in study.folder.rglob("*") if path.is_file() and b"Jane_Roe" in path.read_bytes()] == []


def test_maps_on_demand_equal_a_run_with_that_method(own_study, simulated, monkeypatch):
    patient = own_study["sim001"]
    direct = analyse_perfusion(simulated / "scans/sim001/perfusion.nii.gz", settings=Settings(method="ssvd"))
    maps = patient.maps("ssvd")
    for name in ("cbf", "cbv", "tmax"):
        expected = direct.image(name).values
        assert np.array_equal(np.isnan(maps[name].values), np.isnan(expected))
        assert np.nanpercentile(np.abs(maps[name].values - expected), 99.5) < 0.002 * np.nanmean(expected)
    assert maps.settings == {"source": "own", "modality": "ct", "method": "ssvd"}

    files = list(patient.stored.cache.glob("*.npz"))
    assert files
    for cached in files:
        cached.write_bytes(cached.read_bytes()[:1000])
    assert np.array_equal(patient.maps("ssvd")["cbf"].values, maps["cbf"].values, equal_nan=True)
    monkeypatch.setattr("tissuefate.patient.folder.fit_again", None)
    assert np.array_equal(patient.maps("ssvd")["cbf"].values, maps["cbf"].values, equal_nan=True)
    with pytest.raises(InputError, match="Choose from"):
        patient.maps("best")


def test_the_stored_series_is_the_scan_before_any_filter(study, simulated):
    patient, scan = study["sim001"], read_scan(simulated / "scans/sim001/perfusion.nii.gz", Notes()).series
    series = patient.series()
    assert np.allclose(series.times_s, scan.times_s)
    assert np.allclose(series.curves()[:, 0], scan.values[0][series.brain.values], atol=0.05)
    assert np.allclose(series.slice(3, 0)[0], scan.values[0, 3] * series.brain.values[3], atol=0.05)
    tissue = np.nanmean(series.curves(patient.masks().healthy), axis=0)
    assert 1 < series.times_s[tissue.argmax(), 0] - series.artery_times_s[series.artery.argmax()] < 7


def test_a_second_run_redoes_only_what_changed(cohort, own_study, rows_of):
    def run(*settings, **options):
        return prepare_study(cohort, own_study.folder, *settings, **options)

    report = own_study.folder / "report.html"
    written = report.stat().st_mtime_ns
    assert (run().unchanged, report.stat().st_mtime_ns) == (["sim001", "sim002"], written)

    cohort.write_text(cohort.read_text().replace(",NR,", ",renamed,"))
    assert run().prepared == []
    assert rows_of(own_study.folder / "patients.csv")[1]["group"] == "renamed"

    (own_study["sim002"].folder / "mine.txt").write_text("kept")
    os.utime(cohort.parent / "scans/sim002/perfusion.json", ns=(1, 1))
    assert run(only="sim001").prepared == []
    assert run().prepared == ["sim002"]
    assert (own_study["sim002"].folder / "mine.txt").read_text() == "kept"

    # Patients made with other settings are never mixed in, and aren't lost either.
    other = run(StudySettings(perfusion=Settings(rule="syngo")), exclude="sim001,sim002").study
    assert [out.status for out in other.left_out] == ["not prepared"] * 2
    assert run(forget_settings=True).unchanged == ["sim001", "sim002"]


def test_an_incomplete_patient_is_out(own_study):
    (own_study["sim001"].folder / "tmax.nii.gz").unlink()
    study = Study.open(own_study.folder)
    assert [patient.id for patient in study] == ["sim002"]
    with pytest.raises(InputError, match="files are gone"):
        study["sim001"]
    with pytest.raises(InputError, match="no patient is left"):
        Study.open(own_study.folder, group="IAR").or_refuse()


def test_failures_stop_no_one_name_no_path_and_are_tried_again(simulated, maps_row, table, tmp_path, cli, rows_of):
    folder = tmp_path / "Jane Roe"
    folder.mkdir()
    (folder / "Roe.nii.gz").write_bytes(b"cut short")
    scan = read_scan(simulated / "scans/sim001/perfusion.nii.gz", Notes())
    write_series(
        replace(scan, series=replace(scan.series, values=scan.series.values[[0] * len(scan.series)])),
        folder / "flat.nii",
    )
    write_series(scan, folder / "untimed.nii")
    (folder / "untimed.json").write_text("{")
    cohort = table(
        {"patient": "../<i>up", "perfusion": "Jane Roe/Roe.nii.gz"},
        {"patient": "=1+1", "perfusion": "Jane Roe/flat.nii"},
        {"patient": "c", "perfusion": "Jane Roe/untimed.nii"},
        {"patient": "d", "perfusion": "Jane Roe"},
        maps_row,
        {"patient": "e", "exclude": "<b>Withdrew"},
    )
    done = cli("prepare", cohort, "-o", tmp_path / "study")
    assert (done.status, "Roe.nii.gz" in done.err) == (3, True)
    rows = rows_of(tmp_path / "study/patients.csv")
    assert [row["status"] for row in rows] == [*["failed"] * 4, "included", "excluded"]
    assert (rows[1]["patient"], rows[1]["core_ml"], "No contrast" in rows[1]["reason"]) == ("'=1+1", "", True)
    assert (rows[4]["infarct_ml"], rows[4]["side"]) == ("", "left")
    texts = [path.read_text() for path in (tmp_path / "study").rglob("*") if path.suffix in (".csv", ".json", ".html")]
    assert not any(word in text for text in texts for word in ("Jane", "Roe.nii", "untimed", str(tmp_path)))
    page = (tmp_path / "study/report.html").read_text()
    assert ("<i>up" in page, "<b>Withdrew" in page) == (False, False)
    assert page.index(">=1+1<") < page.index(">a<")
    assert len(list((tmp_path / "study/patients").iterdir())) == 5

    patient = Study.open(tmp_path / "study")["a"]
    for lacking, cause in (
        (patient.infarct, "no infarct"),
        (patient.series, "no usable perfusion"),
        (patient.adc, "adc"),
    ):
        with pytest.raises(InputError, match=cause):
            lacking()
    with pytest.raises(InputError, match="no usable perfusion scan"):
        patient.maps("nlr")
    assert "Prepared 0, unchanged 1, failed 1" in cli("prepare", cohort, "-o", tmp_path / "study", "--only", "a,d").out


@pytest.mark.parametrize(("error", "cause"), [(KeyError("Jane"), "unexpected KeyError"), (MemoryError(), "memory")])
def test_a_fault_of_ours_fails_only_that_patient(maps_row, table, tmp_path, monkeypatch, error, cause):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("tissuefate.study.preparation.admission.from_imported", fail)
    (out,) = prepare_study(table(maps_row), tmp_path / "study").study.left_out
    assert (cause in out.reason, "Jane" in out.reason) == (True, False)


def test_a_patient_who_kills_the_process_is_marked(maps_row, table, tmp_path, monkeypatch):
    monkeypatch.setattr("tissuefate.workflows.prepare.run_jobs", lambda *_, **__: [(0, Crashed())])
    (out,) = prepare_study(table(maps_row), tmp_path / "study").study.left_out
    assert (out.status, "died twice" in out.reason) == ("failed", True)


def test_nothing_of_the_users_is_written_over(cohort, own_study, tmp_path):
    with pytest.raises(InputError, match="didn't write"):
        prepare_study(cohort, cohort.parent / "scans")
    assert not (cohort.parent / "scans/.locks").exists()
    with pytest.raises(InputError, match="nothing can be written"):
        prepare_study(cohort, cohort / "study")

    edited = own_study["sim001"].folder / "core.nii.gz"
    edited.write_bytes(b"my corrections")
    os.utime(cohort.parent / "scans/sim001/core.nii.gz", ns=(1, 1))
    run = prepare_study(cohort, own_study.folder)
    assert ("was changed" in run.failures["sim001"], edited.read_bytes()) == (True, b"my corrections")
    assert [patient.id for patient in run.study] == ["sim002"]

    (own_study.folder / "patients.csv").write_text("my notes")
    with pytest.raises(InputError, match="was changed"):
        prepare_study(cohort, own_study.folder)


def test_a_later_or_damaged_study_is_refused(cohort, own_study):
    roster = own_study.folder / "study.json"
    roster.write_text(roster.read_text().replace('"format": 1', '"format": 99'))
    for use in (Study.open, lambda folder: prepare_study(cohort, folder)):
        with pytest.raises(InputError, match="Upgrade"):
            use(own_study.folder)
    roster.write_text("{")
    with pytest.raises(InputError, match="damaged"):
        Study.open(own_study.folder)
    assert prepare_study(cohort, own_study.folder).unchanged == ["sim001", "sim002"]
    with pytest.raises(InputError, match="isn't a study"):
        Study.open(cohort.parent)


def test_format_1_still_opens(tmp_path):
    """Written out by hand, so that a change to the writer can't hide a change to the format. Never edit it."""
    grid, folder = (
        Grid((2, 4, 4), np.array([[0, 0, -2, 3], [0, -2, 0, 3], [5, 0, 0, 0], [0, 0, 0, 1.0]])),
        tmp_path / "patients/007",
    )
    (folder / "followup").mkdir(parents=True)
    files = [f"{name}.nii.gz" for name in ("brain", "csf", "vessels", "cbf", "followup/infarct", "followup/seen")]
    for name in files:
        write_image(Image(np.ones(grid.shape), grid), folder / name)
    hashes = {"recipe": "r", "inputs": "i"}
    entry = {"id": "007", "person": "p", "group": "NR", "clinical": {"age": 70}, "added_later": 1, **hashes}
    (tmp_path / "study.json").write_text(json.dumps({"format": 1, "patients": [entry], "settings": {}, "notes": []}))
    own = {
        "folder": "",
        "maps": ["cbf"],
        "off_scale": {},
        "settings": {"source": "own", "modality": "ct", "method": "bsvd"},
    }
    record = {"format": 1, "quality": "ok", "reasons": [], "files": files, "chosen": "own", "sources": {"own": own}}
    record |= {
        "grid": {"shape": [2, 4, 4], "affine": grid.affine.tolist()},
        "midline": {"normal": [1, 0, 0], "offset_mm": 0},
    }
    (folder / "patient.json").write_text(json.dumps(record | hashes))
    (patient,) = Study.open(tmp_path).by_group()["NR"]
    assert (patient.maps()["cbf"].values.sum(), patient.anatomy().hemisphere("left").count) == (32, 16)
    assert patient.infarct().mask.volume_ml == pytest.approx(0.64)


def test_the_same_scan_is_known_under_another_id_and_axis_order(study, simulated, table, tmp_path):
    scan = read_scan(simulated / "scans/sim001/perfusion.nii.gz", Notes())
    turned = Grid((8, 128, 128), scan.series.grid.affine @ [[1, 0, 0, 0], [0, 0, -1, 127], [0, 1, 0, 0], [0, 0, 0, 1]])
    values = np.stack([scan.series.frame(n).resampled_to(turned).values for n in range(len(scan.series))])
    write_series(replace(scan, series=Series(values, turned, scan.series.times_s)), tmp_path / "turned.nii")
    write_image(Mask.empty(turned), tmp_path / "empty.nii")
    row = {"patient": "x", "perfusion": "turned.nii", "core": "empty.nii", "infarct": "empty.nii", "cbf": "empty.nii"}
    (patient,) = accepted_study(table(row), tmp_path / "study")
    assert patient.fingerprint == study["sim001"].fingerprint != study["sim002"].fingerprint
    assert np.allclose(patient.maps()["tmax"].values, study["sim001"].maps()["tmax"].values, atol=0.01, equal_nan=True)
    # An empty mask says that there is none; a blank cell says to compute it.
    assert (patient.volumes["core_ml"], patient.volumes["infarct_ml"], patient.masks().drawn) == (0, 0, ("core",))
    assert patient.volumes["penumbra_ml"] == round(study["sim001"].masks(drawn=False).hypoperfused.volume_ml, 2)
    # Maps that are only there for comparison don't fail the patient.
    assert (patient.quality, patient.has_imported) == ("review", False)


def test_copies_of_a_scan_are_one_person(simulated, table, tmp_path):
    def row(name, source, **more):
        maps = {map_name: simulated / "truth" / source / f"{map_name}.nii.gz" for map_name in ("cbf", "tmax")}
        return {"patient": name, **maps, **more}

    rows = [row("a", "sim001"), row("b", "sim001", person="p"), row("c", "sim002", person="p")]
    study = accepted_study(table(*rows), tmp_path / "study")
    assert {patient.person for patient in study} == {"a"}
    assert "a, b have the very same scan" in study.notes[-1]
    assert [patient.person for patient in Study.open(study.folder, exclude="b")] == ["a", "p"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"maps": "best"}, "--maps"),
        ({"scales": {"cbf": 0}}, "--cbf-scale"),
        ({"atlas": "gone.nii"}, "--atlas"),
        ({"perfusion": Settings(side="left")}, "`side` column"),
    ],
)
def test_settings_that_cant_serve_a_cohort_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        StudySettings(**options)
