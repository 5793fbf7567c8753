from dataclasses import replace

import numpy as np
import pytest
from outcomes import MAPS, SOURCE, example, inputs_for, patient, trained

from tissuefate import InputError
from tissuefate.base.notes import Notes
from tissuefate.image import Mask
from tissuefate.lesion.overlap import dice
from tissuefate.outcome.classifiers import Neighbours
from tissuefate.outcome.examples import pooled_sample
from tissuefate.outcome.recipes import RECIPES, choose_recipe
from tissuefate.outcome.table import Inputs
from tissuefate.outcome.training import cross_validate, fit_group


def fold_models(examples, recipe, protocol="nested"):
    def judge(example, model, prediction):
        state = {name: array.tobytes() for name, array in model.classifier.state().items()}
        return (state, model.threshold, model.calibration, model.errors), dice(prediction.mask, example.infarct)

    return zip(*cross_validate(examples, recipe, inputs_for(recipe).columns, judge, 3, protocol), strict=True)


@pytest.mark.parametrize("name", RECIPES)
def test_nothing_of_a_held_out_person_reaches_their_model(name):
    recipe = choose_recipe(name, trees=20)
    others = [example(number, recipe) for number in range(2, 6)]
    before, scores = fold_models([example(0, recipe), example(1, recipe, "p0"), *others], recipe)
    changed = [replace(example(number + 7, recipe, "p0", scale=2), id=f"p{number}") for number in (0, 1)]
    changed[0] = replace(changed[0], infarct=changed[0].infarct.dilated(6) & changed[0].seen)
    after, _ = fold_models([*changed, *others], recipe)
    assert before[:2] == after[:2]
    assert before[2:] != after[2:]
    assert np.mean(scores) > 0.6


def test_sharing_inner_models_between_folds_changes_no_model(monkeypatch):
    recipe, fits, fit = choose_recipe("knn"), [], Neighbours.fit
    examples, columns = [example(number, recipe) for number in range(6)], inputs_for(recipe).columns
    monkeypatch.setattr(Neighbours, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    models = cross_validate(examples, recipe, columns, lambda example, model, prediction: model)
    assert len(fits) == 6 * (1 + 3) - 5
    for held, model in zip(examples, models, strict=True):
        alone = fit_group([one for one in examples if one is not held], recipe, columns)
        assert (model.threshold, model.calibration, model.errors) == (alone.threshold, alone.calibration, alone.errors)


def test_the_published_protocol_does_leak():
    recipe = choose_recipe("glm")
    examples = [example(number, recipe) for number in range(6)]
    changed = replace(examples[0], infarct=examples[0].infarct.dilated(8) & examples[0].seen)
    before, after = (
        next(fold_models([first, *examples[1:]], recipe, "published"))[0] for first in (examples[0], changed)
    )
    assert before[0] == after[0]
    assert before[1] != after[1]


@pytest.mark.parametrize("normalisation", ["hemisphere", "mirror"])
def test_normalised_features_depend_on_neither_scale_nor_side(normalisation):
    recipe = choose_recipe("boosted", normalisation=normalisation)
    plain, other = example(0, recipe).table, example(0, recipe, side="right", scale=3.0).table
    for left, right in zip(plain.values.T, other.values.T, strict=True):
        np.testing.assert_allclose(plain.image(left).values, other.image(right).values[..., ::-1], atol=1e-3)


def test_flows_are_ratios_and_times_are_differences():
    recipe = choose_recipe("glm", features=("cbf", "tmax"))
    values = example(0, recipe, ripple=0.0).table.values
    assert (values[:, 0].min(), values[:, 1].max()) == pytest.approx((10 / 50, 12 - 2), rel=0.03)


def test_fine_voxels_keep_the_infarcts_volume():
    coarse, fine = (patient(4, spacing_mm=(2.5, mm, mm), ripple=0.0)[1] for mm in (2.0, 0.5))
    assert fine.grid.spacing_mm == pytest.approx(coarse.grid.spacing_mm)
    assert fine.volume_ml == pytest.approx(4 / 3 * np.pi * (0.9 * 1.5) ** 3, rel=0.06)


def test_each_sampling_takes_what_it_says():
    def sample(sampling):
        one = example(0, choose_recipe("glm", sampling=sampling))
        return pooled_sample([one], one.recipe), one

    (everything, one), balanced, weighted, slices = (
        sample("all"),
        *(sample(n)[0] for n in ("balanced", "weighted", "slices")),
    )
    assert len(everything.labels) == one.table.affected.count == round(weighted.weights.sum())
    assert len(balanced.labels) == 2 * one.infarct.count == 2 * balanced.labels.sum()
    assert len(slices.labels) == one.table.affected.values[one.infarct.values.any(axis=(1, 2))].sum()


def test_the_outlier_rule_never_silently_deletes_the_lesion():
    examples = [example(0, RECIPES["logistic"])]
    kept = pooled_sample(examples, RECIPES["logistic"])
    assert kept.facts["infarct_outliers"] > 0.5
    assert kept.labels.sum() == examples[0].infarct.count
    assert pooled_sample(examples, choose_recipe("logistic", trim="always")).labels.sum() < kept.labels.sum() / 2


def test_too_few_patients_or_no_infarct_give_no_model():
    recipe = RECIPES["logistic"]
    examples = [example(number, recipe) for number in range(3)]
    with pytest.raises(InputError, match="too few patients"):
        fit_group([*examples[:2], replace(examples[2], person="p0")], recipe, recipe.features)
    with pytest.raises(InputError, match="no infarct"):
        fit_group([replace(one, infarct=Mask.empty(one.table.grid)) for one in examples], recipe, recipe.features)


def unlike(lacks=(), source=None, labels=None, **changes):
    one = patient(0)[0]
    stored = replace(one.stored, sources={"own": SOURCE | (source or {})}, atlas=labels or one.stored.atlas)
    entry = replace(one.entry, clinical=one.clinical | {name: None for name in lacks if name in one.clinical})
    images = {name: image for name, image in one.images.items() if name not in lacks}
    return replace(one, stored=stored, entry=entry, images=images, **changes)


def test_a_model_uses_the_features_that_everyone_has():
    notes, lacking = Notes(), unlike(["adc", "nihss"])
    assert len(inputs_for(RECIPES["forest"]).features) == 12
    assert len(Inputs.shared_by([unlike(), lacking], RECIPES["forest"], notes).features) == 10
    assert "1 of 2 patients have nihss" in notes.remarks[1].text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lacks": ["age"]}, "needs age"),
        ({"source": {"settings": MAPS | {"method": "nlr"}}}, "our nlr maps"),
        ({"lacks": ["core"]}, "needs the admission core"),
        ({"labels": {"names": {1: "1"}}}, "another atlas"),
        ({"source": {"off_scale": {"tmax": "Tmax is in tenths."}}}, "tenths"),
    ],
)
def test_other_input_is_refused_with_the_reason(change, message):
    assert message in inputs_for(RECIPES["forest"]).refusal(unlike(**change), RECIPES["forest"])


def test_another_kind_of_core_is_refused():
    recipe = choose_recipe("glm", features=("tmax", "distance"))
    assert "from the rule rapid" in inputs_for(recipe).refusal(unlike(["adc"]), recipe)


def test_values_and_voxels_unlike_the_training_patients_are_flagged():
    model = trained(choose_recipe("glm", features=("tmax", "age")))
    assert model.flags(model.table(patient(2)[0])) == []
    assert "Age of 90 is outside" in model.flags(model.table(patient(30)[0]))[0]
    assert "trained on voxels" in model.flags(model.table(patient(2, spacing_mm=(10.0, 2.0, 2.0))[0]))[0]
    with pytest.raises(InputError, match="trained on voxels"):
        model.table(patient(2, spacing_mm=(5.0, 8.0, 8.0))[0])


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "svm"},
        {"sampling": "x"},
        {"trees": 0},
        {"features": ("x",)},
        {"classifier": "single"},
        {"cleaning": "sphere"},
    ],
)
def test_bad_recipes_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        choose_recipe(**{"recipe": "glm"} | options)


def test_a_model_that_marks_the_whole_hemisphere_is_flagged():
    recipe = choose_recipe("glm")
    model, table = trained(recipe), example(1, recipe).table
    assert not any("means nothing" in flag for flag in model.flags(table))
    useless = replace(model, groups={"all": replace(model.groups["all"], threshold=0.0)})
    assert useless.predict(table)["all"].mask.count > 0.9 * table.affected.count
    assert any("means nothing" in flag for flag in useless.flags(table))
