import lightgbm
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import ndimage, stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tissuefate import InputError
from tissuefate.image import Grid, Image, Mask
from tissuefate.lesion.probability import PUBLISHED
from tissuefate.outcome.classifiers import Boosted, Forest, Logistic, Neighbours, Ranked, Youden
from tissuefate.outcome.sweep import THRESHOLDS, dice_curve, levels

PAPER = PUBLISHED["bsvd"]["core"]


def drawn(count):
    rng = np.random.default_rng(0)
    values = (rng.gamma(3, 1 / 3, (count, 4)) * [15, 2, 9, 7]).astype(np.float32)
    return values, rng.random(count) < PAPER.probability(*values.T)


def test_logistic_equals_statsmodels_and_recovers_table_3():
    values, labels = drawn(200_000)
    fit = Logistic().fit(values, labels)
    ours = np.append(fit.intercept_, fit.coef_)
    assert ours == pytest.approx(sm.Logit(labels, sm.add_constant(values.astype(float))).fit(disp=0).params, abs=1e-6)
    assert -ours == pytest.approx(PAPER, rel=0.04)


def test_logistic_converges_despite_wild_outliers():
    values, labels = drawn(50_000)
    values[1::997, 2] *= 300
    fit = Logistic().fit(values, labels)
    assert np.abs((labels - fit.risk(values)) @ values / len(values)).max() < 1e-6


def test_the_ridge_is_scikit_learns():
    values, labels = drawn(300)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-9)).fit(values.astype(float), labels)
    assert Logistic(1.0).fit(values, labels).predict_proba(values) == pytest.approx(
        theirs.predict_proba(values), abs=1e-4
    )


@pytest.mark.parametrize("count", [200, 60_000])
def test_data_without_a_maximum_are_refused(count):
    values, labels = drawn(count)
    with pytest.raises(InputError, match="separate"):
        Logistic().fit(values, values[:, 3] > 9)
    with pytest.raises(InputError, match="separate"):
        Logistic().fit(values[:, 3:] > 9, labels | (values[:, 3] > 9))
    with pytest.raises(InputError, match="constant"):
        Logistic().fit(values * [1, 1, 0, 1], labels)


def test_youden_finds_the_midpoint_of_two_normal_classes():
    rng, labels = np.random.default_rng(0), np.arange(100_000) < 20_000
    fit = Youden().fit(rng.standard_normal((len(labels), 2)) + np.outer(labels, [0.5, -2]), labels)
    assert (fit.best, *fit.sign_) == (1, 1, -1)
    assert fit.auc_ == pytest.approx(stats.norm.cdf(np.array([0.5, 2]) / 2**0.5), abs=0.01)
    assert (fit.threshold_[1], fit.youden_[1]) == pytest.approx((-1, 0.683), abs=0.08)


def test_fewer_rows_than_neighbours_all_count_and_equal_rows_count_alike():
    values, labels = drawn(60)
    assert Neighbours().fit(values, labels).risk(values[:3]) == pytest.approx(labels.mean())
    assert Neighbours(5).fit(values * 0, labels).risk(values[:3]) == pytest.approx(labels.mean())


def test_neighbours_equal_an_exact_search():
    values, labels = drawn(6000)
    values = np.column_stack([values, np.arange(len(values)) % 7, np.arange(len(values)) % 2])
    exact = make_pipeline(StandardScaler(), KNeighborsClassifier(100)).fit(values[500:], labels[500:])
    theirs = exact.predict_proba(values[:500])[:, 1]
    assert Neighbours(merge=False).fit(values[500:], labels[500:]).risk(values[:500]) == pytest.approx(theirs)
    # A share among 100 labels has a standard error of up to 0.05.
    assert np.abs(Neighbours().fit(values[500:], labels[500:]).risk(values[:500]) - theirs).mean() < 0.025


def test_the_forest_is_as_near_to_scikit_learns_as_that_is_to_itself():
    values, labels = drawn(2500)
    values = np.column_stack([values, np.eye(5)[np.arange(len(values)) % 5]])
    forests = Forest(), RandomForestClassifier(random_state=0), RandomForestClassifier(random_state=1)
    ours, first, second = (one.fit(values[1000:], labels[1000:]).predict_proba(values[:1000]) for one in forests)
    assert np.abs(ours - first).mean() < 1.15 * np.abs(second - first).mean()


def test_walking_the_arrays_equals_lightgbm(monkeypatch):
    trees = Boosted(20, directions=(-1, -1, 1, 1))
    boosters, train, (values, labels) = [], lightgbm.train, drawn(4000)
    monkeypatch.setattr(lightgbm, "train", lambda *a, **k: boosters.append(train(*a, **k)) or boosters[-1])
    assert trees.fit(values, labels).risk(values) == pytest.approx(boosters[0].predict(values), abs=1e-6)


@pytest.mark.parametrize("classifier", [Logistic(), Youden(), Ranked(-1), Neighbours(), Forest(5), Boosted(20)])
def test_scikit_learns_conventions(classifier):
    values, labels = drawn(2000)
    assert clone(classifier).fit(values, labels).score(values, labels) > 0.55
    with pytest.raises(ValueError, match="NaN"):
        classifier.fit(values * np.nan, labels)
    with pytest.raises(ValueError, match="some of each"):
        classifier.fit(values, labels * 0)
    with pytest.raises(ValueError, match="2 features"):
        classifier.fit(values, labels).predict(values[:, :2])


def test_the_sweep_equals_a_loop_over_thresholds():
    rng, grid = np.random.default_rng(1), Grid.upright((7, 30, 30), (5.0, 2.0, 2.0))
    scores = np.clip(ndimage.gaussian_filter(rng.standard_normal(grid.shape), 1) * 2 + 0.1, 0, 1).astype(np.float32)
    room, truth = rng.random(grid.shape) < 0.8, scores > 0.3
    passed = levels(Image(scores, grid), Mask(room, grid))
    curve = dice_curve(passed, Mask(truth, grid), ~Mask.empty(grid))
    for at, threshold in enumerate(THRESHOLDS):
        closed = ndimage.binary_closing(np.pad((scores > np.float32(threshold)) & room, 1), np.ones((3, 3, 3)))
        labels, _ = ndimage.label(closed[1:-1, 1:-1, 1:-1] & room)
        mask = (np.bincount(labels.ravel()) >= 10)[labels] & (labels > 0)
        assert np.array_equal(passed > at, mask)
        assert curve[at] == pytest.approx(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))


def test_closing_does_not_copy_a_mask_into_the_slabs_last_slice():
    grid, scores = Grid.upright((5, 12, 12), (5.0, 2.0, 2.0)), np.zeros((5, 12, 12))
    scores[1:4, 3:9, 3:9] = 0.9
    assert np.array_equal(levels(Image(scores, grid), ~Mask.empty(grid)) > 50, scores > 0.5)
