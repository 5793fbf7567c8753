import json
import subprocess
import sys
from dataclasses import replace
from math import isnan

import numpy as np
import pytest
from printing import print_faults
from studies import accepted_study

from tissuefate import InputError
from tissuefate.base.jobs import Crashed
from tissuefate.io.images import write_image
from tissuefate.stats.agreement import bland_altman, bootstrap_interval, correlation, icc, kappa
from tissuefate.stats.groups import compare_groups
from tissuefate.workflows.compare import compare_maps


def test_icc_is_shrout_and_fleiss_2_1():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert icc(ratings) == pytest.approx(0.29, abs=0.005)
    assert icc([[1, 1], [2, 2], [5, 5]]) == pytest.approx(1)
    assert icc([[1, 11], [2, 12], [5, 15]]) < 0.1


def test_agreement_matches_sums_done_by_hand():
    limits = bland_altman([11, 22, 33], [10, 20, 30])
    assert (limits.bias, limits.low, limits.high) == pytest.approx((2, 0.04, 3.96))
    assert kappa(list("y" * 25 + "n" * 25), list("y" * 20 + "n" * 5 + "y" * 10 + "n" * 15)) == pytest.approx(0.4)
    assert correlation(np.arange(5.0), np.exp(np.arange(5.0)), ranks=True) == pytest.approx(1)


def test_too_little_data_gives_no_number():
    undefined = [icc([[1, 2], [3, 4]]), icc(np.zeros((5, 2))), kappa("yy", "yy"), bland_altman([1, 2], [2, 4]).low]
    undefined += [correlation(np.ones(4), np.arange(4)), bootstrap_interval(np.mean, list("aabbccdd"))[0]]
    assert all(map(isnan, undefined))


def test_a_bootstrap_gains_nothing_from_copies_of_one_person():
    values, people = np.random.default_rng(0).normal(size=40), [f"{number:02d}" for number in range(40)]
    low, high = bootstrap_interval(lambda rows: values[rows].mean(), people)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 40**0.5, rel=0.1)
    assert bootstrap_interval(lambda rows: np.tile(values, 4)[rows].mean(), people * 4) == pytest.approx((low, high))


def test_group_tests_match_sums_done_by_hand():
    values = {"a": [1, 2, 3, None], "b": [4, 5, 6], "c": [None]}
    anova = compare_groups("x", values, "anova")
    assert (anova.statistic, anova.groups["a"].sd, anova.groups["a"].missing) == pytest.approx((13.5, 1, 1))
    assert compare_groups("x", values, "kruskal").statistic == pytest.approx(27 / 7)
    sexes = {"a": [1] * 15 + [0] * 5, "b": [1] * 5 + [0] * 15}
    assert compare_groups("x", sexes, "chi-squared").statistic == pytest.approx(10)
    assert "under 5" in compare_groups("x", {"a": [0, 1], "b": [1, 1]}, "chi-squared").caution
    for poor in ({"a": [1, 2]}, {"a": [1], "b": [1, 2]}, {"a": [1, 1], "b": [2, 2]}):
        found = compare_groups("x", poor, "anova")
        assert (isnan(found.p), bool(found.caution)) == (True, True)


def test_compare_maps_reports_ours_minus_the_reference(study, tmp_path, cli, rows_of):
    assert cli("compare", "maps", study.folder, "-o", tmp_path, "--exclude", "sim002").status == 0
    row = next(row for row in rows_of(tmp_path / "volumes.csv") if row["region"] == "hypoperfused")
    summary = next(row for row in rows_of(tmp_path / "volume_agreement.csv") if row["region"] == "hypoperfused")
    assert float(row["reference_ml"]) == pytest.approx(study["sim001"].volumes["hypoperfused_ml"], rel=0.1)
    assert float(summary["bias_ml"]) == pytest.approx(float(row["our_ml"]) - float(row["reference_ml"]))
    assert (summary["icc"], float(summary["dice"]) > 0.8) == ("", True)
    assert "Left out with --exclude" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "core.svg").read_text().startswith("<?xml")
    assert print_faults(tmp_path / "report.html") == []


def test_the_conventional_reading_agrees_with_its_own_maps_where_they_have_a_tmax(
    study, simulated, table, tmp_path, monkeypatch
):
    patient = study["sim001"].read_as("bsvd", "rapid")
    maps, lesion = dict(patient.maps()), patient.mask("hypoperfused")
    maps["tmax"].values[lesion.values.sum(axis=(1, 2)).argmax()] = np.nan
    files = {name: tmp_path / f"{name}.nii.gz" for name in ("cbf", "cbv", "mtt", "tmax")}
    for name, path in files.items():
        write_image(maps[name], path)
    row = {"patient": "a", "perfusion": simulated / "scans/sim001/perfusion.nii.gz", **files}
    accepted_study(table(row, {"patient": "b", **files}), tmp_path / "study")
    found = compare_maps(tmp_path / "study")
    assert list(found.tables["conventional_maps"]["pearson"]) == pytest.approx([1] * 4)
    volumes = found.tables["conventional_volumes"].set_index("region")
    assert volumes.loc["hypoperfused", "our_ml"] == pytest.approx(
        (lesion & maps["tmax"].measured()).volume_ml, rel=0.01
    )
    assert volumes.loc["hypoperfused", "dice"] > 0.97
    assert list(found.tables["conventional_profile_agreement"]["same"]) == [1, 1]
    assert [set(found.tables[name]["method"]) for name in ("volumes", "conventional_volumes")] == [{"bayes"}, {"bsvd"}]
    assert json.loads((found.study["a"].folder / "imported/summary.json").read_text()).get("core_range_ml") is None
    with pytest.raises(InputError, match="No usable perfusion scan"):
        compare_maps(tmp_path / "study", only="b")
    monkeypatch.setattr("tissuefate.experiments.agreement.run_jobs", lambda *_, **__: [(0, Crashed())])
    with pytest.raises(InputError, match="died twice"):
        compare_maps(tmp_path / "study")


def test_patients_without_a_group_are_listed_unless_nobody_has_one(study):
    first, second = (replace(patient, entry=replace(patient.entry, group=None)) for patient in study)
    assert list(replace(study, patients=[first, second]).by_group()) == ["all"]
    assert [out.id for out in replace(study, patients=[first, study["sim002"]]).grouped().left_out] == ["sim001"]


def test_the_command_line_and_an_idle_prepare_import_nothing_heavy():
    script = "import sys, tissuefate.cli.app, tissuefate.workflows.prepare; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "matplotlib", "joblib", "scipy.stats"} & set(loaded)
