import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tissuefate.outcome.calibration import Calibration, score_counts, volume_error, volume_interval
from tissuefate.stats.anova import mixed_anova, post_hoc
from tissuefate.stats.folds import folds_by_person, held_out_third
from tissuefate.stats.paired import paired_t_test

PERSON, A, B, C = np.indices((19, 3, 3, 2))
N = np.arange(PERSON.size).reshape(PERSON.shape)
VALUES = (N * N * 37 + N * 11) % 101 / 101 * (1 + A) + 0.1 * B * C + PERSON % 7 * A / 10
GROUPS = ["x"] * 5 + ["y"] * 6 + ["z"] * 8


def test_the_anova_equals_afex_on_unequal_groups_with_three_within_factors():
    ours = {effect.effect.replace(" × ", ":"): effect for effect in mixed_anova(VALUES, GROUPS, "abc")}
    rows = list(csv.DictReader((Path(__file__).parent / "data" / "afex.csv").read_text().splitlines()))
    assert {row["effect"] for row in rows} == set(ours)
    for row in rows:
        effect = ours[row.pop("effect")]
        for name, text in row.items():
            if text:
                # R's second-order term of Mauchly's p counts the levels where Box counts the contrasts.
                assert getattr(effect, name) == pytest.approx(float(text), rel=1e-2 if name == "mauchly_p" else 1e-6)
    assert (ours["a"].p, ours["b"].p) == (ours["a"].p_greenhouse_geisser, ours["b"].p_uncorrected)


def test_post_hoc_tests_are_paired_and_corrected():
    within = {"a": "012", "b": "012", "c": "01"}
    rows = post_hoc(VALUES, GROUPS, within, mixed_anova(VALUES, GROUPS, "abc"))
    row = next(row for row in rows if (row["factor"], row["at"], row["second"]) == ("a", "", "1"))
    means = VALUES.mean(axis=(2, 3))
    assert row["p_bonferroni"] == pytest.approx(3 * stats.ttest_rel(means[:, 0], means[:, 1]).pvalue)


def test_values_that_never_vary_give_no_p():
    assert all(np.isnan(effect.p) for effect in mixed_anova(np.ones((6, 2)), list("xxxyyy"), "a"))
    assert np.isnan(paired_t_test([1, 2, 3], [0, 1, 2], list("abc")).p)


def test_a_person_counts_once_and_stays_in_one_fold():
    assert paired_t_test([1, 1, 3, 7], [0, 0, 0, 0], list("aabc")).p == pytest.approx(
        stats.ttest_1samp([1, 3, 7], 0).pvalue
    )
    folds = folds_by_person([str(n // 2) for n in range(40)], 3)
    assert (folds[::2] == folds[1::2]).all()
    assert [held_out_third([str(n) for n in range(size)]).sum() for size in (166, 59)] == [56, 20]


def test_calibration_undoes_balanced_sampling():
    rng = np.random.default_rng(0)
    truth = rng.beta(0.3, 3, 200_000)
    scores = 10 * truth / (10 * truth + 1 - truth)
    calibrated = Calibration.fit(score_counts(scores, rng.random(len(truth)) < truth))(scores)
    assert np.abs(calibrated - truth).mean() < 0.005


def test_intervals_cover_four_in_five():
    rng, covered = np.random.default_rng(0), []
    for true in rng.gamma(4, 10, (2000, 10)):
        low, high = volume_interval(40.0, [volume_error(40.0, ml) for ml in true[1:]])
        covered.append(low <= true[0] <= high)
    assert np.mean(covered) == pytest.approx(0.8, abs=0.03)
    assert volume_interval(40.0, [1.0, 2.0, 3.0]) is None
