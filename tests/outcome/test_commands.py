import csv
import gc
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from printing import print_faults
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from studies import accepted_study

from tissuefate import (
    CohortPlan,
    InputError,
    Recipe,
    Settings,
    analyse_perfusion,
    evaluate_model,
    predict_outcome,
    score_masks,
    simulate_cohort,
)
from tissuefate.base.notes import Notes
from tissuefate.experiments import winder
from tissuefate.outcome.case import Blocks
from tissuefate.outcome.cohort import TrainingSet
from tissuefate.outcome.features import CLINICAL
from tissuefate.outcome.recipes import choose_recipe
from tissuefate.study import Study
from tissuefate.workflows.models import train_model

EIGHT = CohortPlan(patients=8, seed=239, matrix=80, slices=5, slice_mm=9, followup="none", masks=False, true_maps=True)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def regrouped(root, study, groups, **columns):
    rows = [row | {"group": group} for row, group in zip(rows_of(root / "cohort.csv"), groups, strict=True)]
    rows = [row | {name: values[at] for name, values in columns.items()} for at, row in enumerate(rows)]
    with (root / "table.csv").open("w", newline="") as file:
        writer = csv.DictWriter(
            file, [n for n in rows[0] if n not in ("treatment", "recanalised", "tici")], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(rows)
    accepted_study(root / "table.csv", study, jobs=1)
    return study


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate_cohort(tmp_path_factory.mktemp("cohort"), EIGHT, jobs=1).parent


@pytest.fixture(scope="module")
def study(cohort, tmp_path_factory):
    return regrouped(cohort, tmp_path_factory.mktemp("study"), ["REC", "OCC"] * 4)


@pytest.fixture(scope="module")
def model(study, tmp_path_factory):
    train_model(study, folder := tmp_path_factory.mktemp("model"))
    return folder


def test_a_model_names_no_patient_or_path(model, study):
    text = "".join(path.read_text() for path in model.iterdir() if path.suffix in (".json", ".html", ".csv"))
    assert "sim00" not in text
    assert str(study) not in text
    assert "Which features matter" in text


def test_no_patients_images_wait_for_the_garbage_collector(model, study, tmp_path):
    def cases():
        return sum(type(one) is Blocks for one in gc.get_objects())

    gc.disable()
    try:
        before = cases()
        predict_outcome(model, study, tmp_path, only=["sim001", "sim002"])
        assert cases() == before
    finally:
        gc.enable()


def test_a_raw_scan_gets_the_prediction_of_the_prepared_one(cli, cohort, study, model, tmp_path):
    row = rows_of(cohort / "cohort.csv")[0]
    arguments = ("perfusion", cohort / row["perfusion"], "-o", tmp_path / "one", "--model", model)
    assert "needs onset_minutes" in cli(*arguments).err
    assert cli(*arguments, "--onset-minutes", row["onset_minutes"]).status == 0
    assert cli("predict", model, study, "-o", tmp_path / "all", "--only", row["patient"]).status == 0
    summary = json.loads((tmp_path / "one" / "summary.json").read_text())
    groups = summary["outcome"]["groups"]
    for found in rows_of(tmp_path / "all" / "predictions.csv"):
        assert "trained on this person" in found["flags"]
        assert groups[found["group"]]["expected_ml"] == pytest.approx(float(found["expected_ml"]), rel=0.02)
    assert groups["REC"]["saved_ml"] == pytest.approx(
        groups["OCC"]["expected_ml"] - groups["REC"]["expected_ml"], abs=0.02
    )
    for name, ml in {"p_infarct_OCC": groups["OCC"]["expected_ml"], "p_core": None}.items():
        image = nibabel.load(tmp_path / "one" / f"{name}.nii.gz")
        assert not ml or np.nansum(image.get_fdata()) * np.prod(image.header.get_zooms()) / 1000 == pytest.approx(
            ml, rel=0.02
        )
    assert print_faults(tmp_path / "all" / "report.html", model / "report.html") == []


def test_a_model_gets_the_maps_and_core_that_it_was_trained_on(cohort, study, tmp_path):
    recipe = choose_recipe("glm", features=("cbf", "tmax", "distance"), inner_folds=0)
    model = train_model(Study.open(study).conventional(), None, recipe)
    assert (model.inputs.maps["method"], model.inputs.cores) == ("bsvd", ("the rule rapid",))
    scan = cohort / rows_of(cohort / "cohort.csv")[0]["perfusion"]
    asked, unasked = (analyse_perfusion(scan, None, Settings(method=name), model=model) for name in ("bsvd", ""))
    assert (unasked.settings.method, unasked.summary["outcome"]) == ("bayes", asked.summary["outcome"])
    predicted = predict_outcome(model, study, tmp_path, only="sim001").tables["predictions"]
    expected = [group["expected_ml"] for group in asked.summary["outcome"]["groups"].values()]
    assert list(predicted["expected_ml"]) == pytest.approx(expected, rel=0.02)


def test_isles_scores_are_those_of_the_saved_masks(cli, cohort, study, tmp_path):
    assert cli("evaluate", study, "-o", tmp_path, "--recipe", "logistic,threshold").status == 0
    rows = rows_of(tmp_path / "scores.csv")
    assert len(rows) == 16
    assert print_faults(tmp_path / "report.html") == []
    for row in rows[::5]:
        saved = tmp_path / "predictions" / row["recipe"] / f"{row['patient']}.nii.gz"
        found = score_masks(saved, cohort / "scans" / row["patient"] / "infarct.nii.gz").cases[""]
        assert float(row["isles_dice"]) == pytest.approx(found.dice)
        assert float(row["volume_error_ml"]) == pytest.approx(float(row["predicted_ml"]) - float(row["true_ml"]))


def test_scoring_a_model_on_its_own_patients_says_so(cli, study, model, tmp_path):
    assert "its fit and no test" in cli("evaluate", study, "-o", tmp_path, "--model", model).out
    assert "Mean Dice on the training scans" in (tmp_path / "report.html").read_text()
    assert "already trained" in cli("evaluate", study, "-o", tmp_path, "--model", model, "--trees", 5).err
    assert "--folds" in cli("evaluate", study, "-o", tmp_path, "--folds", 1).err
    assert "--protocol" in cli("evaluate", study, "-o", tmp_path, "--protocol", "x").err


def test_a_models_own_patients_stay_out_of_its_test(cli, study, tmp_path):
    train_model(study, tmp_path / "model", "threshold", exclude="sim001,sim002")
    done = cli("evaluate", study, "-o", tmp_path / "out", "--model", tmp_path / "model")
    assert (done.status, "Quality: review" in done.out, "Only 2 of 8 scans" in done.out) == (0, True, True)
    assert [row["patient"] for row in rows_of(tmp_path / "out" / "scores.csv")] == ["sim001", "sim002"]


def test_glm_takes_clinical_features_from_few_people_only_if_they_are_named(study, monkeypatch):
    def features(folds=None, **options):
        return set(TrainingSet.of(Study.open(study), choose_recipe("glm", **options), Notes(), folds).inputs.features)

    assert not features() & set(CLINICAL)
    assert features(features=("tmax", "age")) == {"tmax", "age"}
    scores = evaluate_model(study, recipe="glm", group="OCC").tables["scores"]
    assert scores["specificity"].min() > 0.5
    monkeypatch.setattr("tissuefate.outcome.cohort.PEOPLE_PER_COLUMN", 1)
    assert features() >= set(CLINICAL)
    assert not features(folds=2) & set(CLINICAL)


def test_a_mask_of_the_whole_hemisphere_is_announced(study, monkeypatch):
    monkeypatch.setattr("tissuefate.outcome.training.best_threshold", lambda curves: 0)
    found = evaluate_model(study, recipe="glm", group="OCC")
    assert any("marks nearly the whole hemisphere" in reason for reason in found.notes.reasons)


def test_a_study_in_hand_is_taken_as_it_is_and_its_results_are_saved_later(study, tmp_path):
    some = Study.open(study).without(lambda patient: "Moved." if patient.id == "sim001" else None)
    found = evaluate_model(some, recipe="logistic", group="OCC")
    assert found.tables["scores"].equals(evaluate_model(study, recipe="logistic", group="OCC").tables["scores"])
    assert {out.id: out.status for out in found.study.left_out[:2]} == {"sim001": "unsuitable", "sim003": "not picked"}
    found.save(tmp_path)
    assert found.figures["volumes"].axes[0].get_xlabel() in (tmp_path / "volumes.svg").read_text()
    model = train_model(some, recipe="logistic", exclude="sim003")
    assert (list(model.groups), "Group REC: too few" in model.training_notes.reasons[0]) == (["OCC"], True)


def test_a_users_estimator_is_held_out_and_applied_but_never_stored(study, tmp_path):
    plain = choose_recipe("logistic", features=("cbf", "tmax"))
    trees = Recipe(name="trees", features=plain.features, classifier=ExtraTreesClassifier(5))
    recipes = [plain, replace(plain, name="mine", classifier=LogisticRegression(C=1e9, tol=1e-9)), trees]
    recipes += [replace(trees, name="again"), replace(trees, name="margin", classifier=LinearSVC())]
    found = evaluate_model(Study.open(study, group="OCC"), tmp_path / "scores", recipes)
    dice = found.tables["scores"].pivot(index="patient", columns="recipe", values="dice")
    assert dice["mine"].tolist() == pytest.approx(dice["logistic"].tolist(), abs=0.01)
    assert (dice["trees"].equals(dice["again"]), dice["margin"].mean() > 0.3) == (True, True)
    assert not hasattr(trees.classifier, "estimators_")
    assert "ExtraTreesClassifier(n_estimators=5)" in (tmp_path / "scores" / "summary.json").read_text()
    predicted = predict_outcome(train_model(study, recipe=trees), study, tmp_path / "maps", only="sim001")
    assert predicted.tables["predictions"]["group"].tolist() == ["OCC", "REC"]
    with pytest.raises(InputError, match="can't be stored: that would take a pickle"):
        train_model(study, tmp_path / "model", trees)
    assert not (tmp_path / "model").exists()
    with pytest.raises(InputError, match="Choose from: threshold"):
        replace(trees, classifier=ExtraTreesClassifier)
    with pytest.raises(InputError, match="takes no sample weights"):
        train_model(study, recipe=replace(trees, classifier=KNeighborsClassifier(), sampling="weighted"))
    with pytest.raises(InputError, match="Two different recipes"):
        evaluate_model(study, recipe=[plain, "logistic"])


def test_a_small_group_gets_a_message_and_no_number(cli, study, tmp_path):
    run = cli("evaluate", study, "-o", tmp_path / "a", "--recipe", "logistic", "--exclude", "sim001")
    assert (run.status, "Group REC: too few patients are left to train on (2)" in run.out) == (3, True)
    assert json.loads((tmp_path / "a" / "summary.json").read_text())["patients"] == 4
    assert "Only 4 of 7 scans took part" in run.out
    assert {row["group"] for row in rows_of(tmp_path / "a" / "scores.csv")} == {"OCC"}
    assert cli("train", study, "-o", tmp_path / "b", "--only", "sim001,sim002").status == 2
    assert not (tmp_path / "b").exists()


@pytest.fixture(scope="module")
def pooled(cohort, study, tmp_path_factory):
    folder = shutil.copytree(study, tmp_path_factory.mktemp("pooled") / "study")
    own = {"centre": ["<b>Bern", "Oslo"] * 4, "Reperfusion (min)": range(40, 200, 20), "notes": ["Dr Roe"] * 8}
    return regrouped(cohort, folder, [""] * 8, **own)


def test_each_centre_is_scored_by_a_model_of_the_others(cli, pooled, tmp_path):
    run = cli("evaluate", pooled, "-o", tmp_path, "--recipe", "logistic", "--folds-by", "Centre")
    assert (run.status, "Centre Oslo (n = 4)" in run.out) == (0, True)
    model = train_model(pooled, recipe="logistic", only="sim001,sim003,sim005,sim007")
    oslo = evaluate_model(pooled, model=model).tables["summary"]["dice"].item()
    by_fold = {row["fold"]: float(row["dice"]) for row in rows_of(tmp_path / "by_fold.csv")}
    assert (list(by_fold), by_fold["Oslo"]) == (["<b>Bern", "Oslo"], pytest.approx(oslo))
    assert "<b>Bern" not in (tmp_path / "report.html").read_text()
    for options, cause in {
        ("--folds-by", "site"): "Choose from: Reperfusion (min), age, centre",
        ("--folds-by", "notes"): "two or more values",
        ("--folds-by", "centre", "--folds", 2): "the place of --folds",
        ("--covariate", "age", "--protocol", "published"): "inner folds",
    }.items():
        assert cause in cli("evaluate", pooled, "-o", tmp_path, *options).err


def test_a_model_with_the_time_to_reperfusion_draws_the_infarct_against_it(cli, cohort, pooled, tmp_path):
    model, named = tmp_path / "model", ("--covariate", "reperfusion_min")
    assert cli("train", pooled, "-o", model, "--recipe", "logistic", *named).status == 0
    assert [row["step"] for row in rows_of(model / "covariates.csv")] == ["1 hour"]
    assert not any(word in path.read_bytes() for path in model.iterdir() for word in (b"Dr Roe", b"Oslo"))
    assert cli("predict", model, pooled, "-o", tmp_path / "all", "--only", "sim001").status == 0
    curve, page = rows_of(tmp_path / "all" / "growth.csv"), tmp_path / "all" / "patients" / "sim001" / "report.html"
    assert [float(curve[at]["hours_to_reperfusion"]) for at in (0, -1)] == pytest.approx([40 / 60, 3])
    assert "Hours from imaging to reperfusion" in page.read_text()
    arguments = ("perfusion", cohort / "scans/sim001/perfusion.nii.gz", "-o", tmp_path / "one", "--model", model)
    assert "It has: reperfusion_min" in cli(*arguments, "--covariate", "time=40").err
    assert "needs a number" in cli(*arguments, "--covariate", "reperfusion_min=soon").err
    assert cli(*arguments, "--covariate", "reperfusion_min=40").status == 0
    outcome = json.loads((tmp_path / "one" / "summary.json").read_text())["outcome"]
    assert outcome["groups"]["all"]["expected_ml"] == pytest.approx(float(curve[0]["expected_ml"]), rel=0.02)
    assert outcome["growth"]["all"]["expected_ml"] == pytest.approx([float(r["expected_ml"]) for r in curve], rel=0.02)
    assert "This is an association" in (tmp_path / "one" / "report.html").read_text()


def test_the_probability_experiment_on_a_cohort_without_groups(cli, pooled, tmp_path):
    run = cli("compare", "probability-maps", pooled, "-o", tmp_path)
    assert (run.status, "imported maps aren't compared" in run.out) == (0, True)
    scores = rows_of(tmp_path / "scores.csv")
    assert {(row["maps"], row["group"]) for row in scores} == {
        (maps, "all") for maps in ("bsvd", "nlr", "arrival-sensitive")
    }
    assert len({row["patient"] for row in scores}) == 3
    assert all(float(row["auc"]) > 0.7 for row in rows_of(tmp_path / "thresholds.csv") if row["chosen"] == "True")
    assert (tmp_path / "precision_recall.svg").exists()
    assert print_faults(tmp_path / "report.html") == []


def test_the_classifier_experiment_resumes(cli, study, tmp_path, monkeypatch):
    def in_this_process(function, tasks, **_):
        ran.append(len(tasks))
        return enumerate(map(function, tasks))

    ran, settings = [], winder.settings
    monkeypatch.setattr(winder, "run_jobs", in_this_process)
    monkeypatch.setattr(winder, "settings", lambda seed=0: [replace(r, trees=3) for r in settings(seed)])
    arguments = ("compare", "classifiers", study, "-o", tmp_path, "--protocol", "published", "--group", "OCC")
    assert cli(*arguments).status == 0
    first = (tmp_path / "scores.csv").read_text()
    next((study / "cache" / ".classifiers").iterdir()).write_text("[{")
    assert cli(*arguments).status == 0
    assert (ran, (tmp_path / "scores.csv").read_text()) == ([18 + 12 + 2, 1], first)
    assert len(rows_of(tmp_path / "scores.csv")) == 30 * 4
    assert len(rows_of(tmp_path / "anova_classifiers.csv")) == 7
    assert re.search(r"Patient sim00\d", (tmp_path / "figure_2.svg").read_text())
    assert print_faults(tmp_path / "report.html") == []


def test_the_isles_2018_patient_lacks_what_a_model_needs(cli, public_data, study, tmp_path):
    accepted_study(public_data / "isles2018", tmp_path / "isles", jobs=1)
    train_model(study, tmp_path / "model", "logistic")
    for run in (
        cli("predict", tmp_path / "model", tmp_path / "isles", "-o", tmp_path / "out"),
        cli("train", tmp_path / "isles", "-o", tmp_path / "out", "--recipe", "logistic"),
    ):
        assert (run.status, "needs MTT and Tmax" in run.err) == (2, True)


def test_one_patient_without_a_model_loads_no_heavy_library():
    code = "import sys, tissuefate.cli.app, tissuefate.workflows.perfusion; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "matplotlib", "sklearn", "lightgbm", "joblib"} & set(loaded)


def test_a_model_is_named_for_its_classifier_and_replaced_only_on_request(cli, study, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    train = ["train", study, "-o", folder, "--classifier", "single", "--features", "tmax"]
    refused = cli(*train)
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert (folder / "model.json").read_bytes() == (model / "model.json").read_bytes()
    assert "Trained single for" in cli(*train, "--overwrite").out
    assert "The single model" in (folder / "report.html").read_text()
    assert choose_recipe("glm", classifier="knn").name == "knn in glm"
