"""A study's method and rule: which later commands get which, and what a second run keeps."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tissuefate import InputError, Patient, Settings, StudySettings, analyse_perfusion, prepare_study
from tissuefate.lesion.overlap import dice
from tissuefate.lesion.rules import CONVENTIONAL, DEFAULT


@pytest.mark.parametrize(("method", "rule"), [CONVENTIONAL, ("ssvd", "vitrea")])
def test_a_default_study_gives_what_a_run_by_another_method_gives(study, simulated, method, rule):
    direct = analyse_perfusion(simulated / "scans/sim001/perfusion.nii.gz", settings=Settings(method=method, rule=rule))
    patient = study["sim001"].read_as(method, rule)
    assert patient.map_settings() == study["sim001"].map_settings(method) == direct.settings.of_maps("ct")
    ours, theirs = (
        maps["cbf"].resampled_to(patient.grid).values for maps in (patient.maps(), {"cbf": direct.image("cbf")})
    )
    assert np.nanmedian(np.abs(ours - theirs)) < 0.002 * np.nanmedian(theirs)
    for name in ("csf", "hypoperfused", "penumbra"):
        assert dice(patient.mask(name), direct.image(name).resampled_to(patient.grid)) > 0.99
    assert patient.masks(drawn=False).volumes["core_ml"] == pytest.approx(direct.volumes.core_ml, abs=0.2)


def test_an_erased_artefact_stays_out_under_another_rule(own_study):
    patient = own_study["sim001"]
    shutil.copy(patient.folder / "core.nii.gz", patient.folder / "given_ignore.nii.gz")
    erased = Patient.in_study(
        patient.entry, replace(patient.stored, files=[*patient.stored.files, "given_ignore.nii.gz"])
    )
    before, after = (
        one.read_as("ssvd", "vitrea").mask("hypoperfused") & patient.mask("core") for one in (patient, erased)
    )
    assert (before.volume_ml > 1, after.count) == (True, 0)


def test_a_study_keeps_its_settings_and_can_still_give_the_default_reading(study, simulated, table, tmp_path, cli):
    cohort = table({"patient": "a", "perfusion": simulated / "scans/sim001/perfusion.nii.gz"})
    assert (
        cli("prepare", cohort, "-o", tmp_path / "s", "--method", "bsvd", "--frame-interval", 2, "--dicom").status == 0
    )
    again = prepare_study(cohort, tmp_path / "s")
    assert (again.unchanged, again.study.settings["method"]) == (["a"], "bsvd")
    patient = again.study["a"].read_as(*DEFAULT)
    assert patient.map_settings() == study["sim001"].map_settings()
    np.testing.assert_array_equal(patient.maps()["cbf"].values, study["sim001"].maps()["cbf"].values)
    assert patient.volumes["core_ml"] == study["sim001"].masks(drawn=False).volumes["core_ml"]
    patient.stored.readings["tissue"]["reasons"].append("No reference.")
    assert again.study.each(lambda one: one.read_as(*DEFAULT)).left_out[0].reason.endswith("failed. No reference.")
    patient.stored.readings.clear()
    with pytest.raises(InputError, match="Prepare the study again"):
        patient.read_as(*DEFAULT)
    prepare_study(table({"patient": "a", "perfusion": cohort, "exclude": "yes"}), tmp_path / "s", forget_settings=True)
    assert json.loads((tmp_path / "s/study.json").read_text())["settings"] == StudySettings().saved()


@pytest.mark.parametrize(
    ("saved", "given", "expected"),
    [
        (("bayes", "rapid"), {}, ("bayes", "rapid")),
        (CONVENTIONAL, {"method": "bayes"}, DEFAULT),
        (CONVENTIONAL, {"rule": "tissue"}, DEFAULT),
        (DEFAULT, {"rule": "rapid"}, CONVENTIONAL),
        (DEFAULT, {"method": "nlr"}, ("nlr", "rapid")),
        (("nlr", "rapid"), {"rule": "vitrea"}, ("nlr", "vitrea")),
        (("bsvd", "syngo"), {"method": "nlr"}, ("nlr", "syngo")),
    ],
)
def test_a_given_method_or_rule_changes_no_more_than_it_must(saved, given, expected):
    settings = Settings(**given).over(dict(zip(("method", "rule"), saved, strict=True)))
    assert (settings.method, settings.rule) == expected


def test_a_studys_own_atlas_is_never_dropped_unasked():
    with pytest.raises(InputError, match="own atlas"):
        StudySettings().over(StudySettings().saved() | {"atlas": "given"})
