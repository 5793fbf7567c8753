from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from outcomes import inputs_for
from planted import COLUMNS, creeping, planted, recipe_for, shifting, timeless

from tissuefate import InputError, Model, Study, load_model
from tissuefate.base.notes import Notes
from tissuefate.outcome.covariates import Covariate, covariates_of, is_time_to_reperfusion, with_values
from tissuefate.outcome.model import column_ranges, spacing_spans
from tissuefate.outcome.recipes import choose_recipe
from tissuefate.outcome.storage import write_model
from tissuefate.outcome.training import cross_validate, fit_group
from tissuefate.patient.folder import NO_FOLDER
from tissuefate.study import Patient
from tissuefate.study.layout import Entry

RECIPE = recipe_for("boosted")
TIME = Covariate("reperfusion_minutes", per_hour=60)


def trained(examples):
    spans, ranges = spacing_spans([examples[0].table.grid.spacing_mm]), column_ranges(examples, COLUMNS)
    inputs = replace(inputs_for(RECIPE), covariates=(TIME,))
    return Model(RECIPE, inputs, {"all": fit_group(examples, RECIPE, COLUMNS, [60])}, spans, {"all": ranges})


def at(example, *covariates):
    return replace(example.table, covariates=np.array(covariates))


def study_with(groups=None, **columns):
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    entries = [Entry(id=f"p{n}", person=f"p{n}", group=groups and groups[n], extra=row) for n, row in enumerate(rows)]
    return Study(Path(), [Patient.in_study(entry, NO_FOLDER) for entry in entries], [], {}, [])


@pytest.mark.parametrize("law", [shifting, creeping])
def test_a_planted_effect_of_time_is_recovered_by_a_stored_model(law, tmp_path):
    cohort = planted(law, 0, RECIPE)
    write_model(model := trained(cohort.examples), tmp_path)
    assert '"format": 2' in (tmp_path / "model.json").read_text()
    growths = [load_model(tmp_path).growth(at(one, np.nan))["all"] for one in cohort.examples]
    rates = [
        np.mean([one.rate["growth_ml_per_hour"] for one in growths]),
        model.groups["all"].facts["growth_ml_per_hour"],
    ]
    assert rates == pytest.approx([cohort.growth_ml_per_hour] * 2, rel=0.25)
    assert all((np.diff(one.expected_ml) > 0).all() for one in growths)
    # The curve is what the model predicts at those times, and a later time than any trained on counts as the last.
    first, late = cohort.examples[0], at(cohort.examples[0], 9999)
    assert model.predict(at(first, 60 * growths[0].hours[2]))["all"].expected_ml == pytest.approx(
        growths[0].expected_ml[2]
    )
    assert model.predict(late)["all"].expected_ml == pytest.approx(growths[0].expected_ml[-1])
    assert "reperfusion_minutes of 9999 is outside" in model.flags(late)[-1]


def test_later_reperfusion_never_shrinks_the_infarct():
    examples = planted(lambda tmax, hours, tolerance: shifting(tmax, 5 - hours, tolerance), 0, RECIPE, 20).examples
    growth = trained(examples).growth(examples[0].table)["all"]
    assert (np.ptp(growth.expected_ml), *growth.rate.values()) == (0, 0, 0, 0)
    both = [replace(one, table=at(one, *one.table.covariates, n % 2)) for n, one in enumerate(examples)]
    other = fit_group(both, RECIPE, COLUMNS, [60, 0]).adjustment.effects[1]
    assert other.shift == pytest.approx((other.low + other.high) / 2)


def test_second_scans_add_no_certainty():
    examples = planted(timeless, 1, RECIPE, 20).examples
    (once,), (twice,) = (
        fit_group(some, RECIPE, COLUMNS, [0]).adjustment.effects
        for some in (examples, [*examples, *map(replace, examples)])
    )
    assert once.low < 0 < once.high
    assert twice.high - twice.low == pytest.approx(once.high - once.low, rel=0.2)


def test_held_out_volumes_gain_from_a_covariate_that_matters_and_lose_little_to_noise():
    def error_ml(law, covariates):
        recipe = recipe_for("glm", covariates)
        examples = planted(law, 2, recipe, 40, noise_columns=1).examples
        errors = cross_validate(
            examples, recipe, COLUMNS, lambda e, _, p: p.expected_ml - e.infarct.volume_ml, 2, "nested", [60, 0]
        )
        return np.sqrt(np.mean(np.square(errors)))

    assert error_ml(shifting, ("time", "noise")) < 0.8 * error_ml(shifting, ())
    assert error_ml(timeless, ("time", "noise")) < 1.1 * error_ml(timeless, ())


def test_too_few_people_or_a_rare_value_get_no_effect():
    examples = planted(shifting, 0, RECIPE, 10).examples
    assert fit_group(examples[:4], RECIPE, COLUMNS, [60]).adjustment is None
    marked = [replace(one, table=at(one, n < 2, *one.table.covariates)) for n, one in enumerate(examples)]
    assert [one.column for one in fit_group(marked, RECIPE, COLUMNS, [0, 60]).adjustment.effects] == [1]
    covariates_of(study_with(a=range(9), b=range(9)), ["a", "b"], None, notes := Notes())
    assert notes.reasons == ["Group all ignores the covariates: they need 10 people, and it has 9."]


def test_a_person_seen_in_two_centres_is_never_on_both_sides():
    recipe = replace(recipe_for("glm", ()), inner_folds=0)
    examples = planted(timeless, 0, recipe, 9).examples
    examples[8] = replace(examples[8], person="p0")
    centres = {one.id: "AB"[n > 3] for n, one in enumerate(examples)}
    found = cross_validate(examples, recipe, COLUMNS, lambda _, model, __: model.facts["scans"], centres)
    assert found == [4] * 4 + [3] * 5


@pytest.mark.parametrize(
    ("name", "values", "per_hour"),
    [
        ("Imaging to reperfusion (min)", [5, 9], 60),
        ("ctToRecanalizationHours", [30, 50], 1),
        ("time_to_reperfusion", [40, 90], 60),
        ("time_to_reperfusion", [0.5, 2.0], 1),
        ("onset_to_reperfusion_min", [40, 90], 0),
        ("reperfusion_grade", [2, 3], 0),
    ],
)
def test_the_time_to_reperfusion_is_known_by_its_heading(name, values, per_hour):
    assert is_time_to_reperfusion(name) == bool(per_hour)
    assert covariates_of(study_with(**{name: values}), [name], None, Notes())[0].per_hour == per_hour


def test_a_group_that_wasnt_reperfused_needs_no_time():
    study = study_with(["REC", "REC", "OCC"], reperfusion_min=[40, None, None], Glucose=[5.0, 6.0, None])
    assert [out.id for out in with_values(study, ["reperfusion_min"]).left_out] == ["p1"]
    assert [out.reason for out in with_values(study, ["glucose"]).left_out] == ["No glucose."]
    with pytest.raises(InputError, match="Choose from: Glucose, reperfusion_min"):
        with_values(study, ["sugar"])


def test_categories_are_set_against_the_commonest():
    (site,) = covariates_of(study_with(site=list("BBBBBAAACC")), ["site"], None, Notes())
    assert (site.columns, site.encode({"Site": "C"})) == (["site: A against B", "site: C against B"], [0, 1])
    for covariate, value, cause in [
        (site, "D", "B, A, C"),
        (site, None, "needs site"),
        (Covariate("site"), "x", "a number"),
    ]:
        with pytest.raises(InputError, match=cause):
            covariate.encode({"site": value})


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"name": list("abcdef")}, "would only tell them apart"),
        ({"dose": [1, 1]}, "the same for every patient"),
        ({"reperfusion_min": [-4, 50]}, "is negative"),
        ({"reperfusion_min": [4, 50], "reperfusion_h": [1, 2]}, "Keep one"),
    ],
)
def test_a_column_that_cant_serve_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        covariates_of(study_with(**columns), list(columns), None, Notes())


def test_a_threshold_takes_no_covariate():
    with pytest.raises(InputError, match="needs probabilities"):
        choose_recipe("threshold", covariates="age")
