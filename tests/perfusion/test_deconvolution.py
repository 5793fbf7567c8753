import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from outside_curves import osipi_errors, read_phantom
from scipy import linalg, ndimage
from tissue_curves import BoxModel, artery, stroke_curves, tissue

from tissuefate.base.errors import InputError
from tissuefate.image import Grid, Mask
from tissuefate.perfusion import deconvolve
from tissuefate.perfusion.deconvolution import METHODS

pytestmark = pytest.mark.filterwarnings("error")

TIMES_S = np.arange(60.0)
AIF = artery(TIMES_S)
GREY = tissue(TIMES_S, 60, 4.0)
every_method = pytest.mark.parametrize("method", METHODS)


def noisy_curves(times_s, count=100, noise=1.5):
    rng = np.random.default_rng(0)
    curves = stroke_curves(times_s, "gaussian", count, rng)[0]
    return curves + rng.normal(0, noise, curves.shape)


def explicit_residues(matrix, curves, cut):
    u, s, vt = linalg.svd(matrix)
    padded = np.pad(curves, [(0, 0), (0, len(matrix) - curves.shape[1])])
    return padded @ u * np.where(s >= cut * s[0], 1 / s.clip(1e-30), 0) @ vt


@pytest.mark.parametrize(
    ("method", "given", "cut"), [("bsvd", None, 0.1), ("bsvd", 0.15, 0.15), ("ssvd", None, 0.2), ("ssvd", 0.05, 0.05)]
)
@pytest.mark.parametrize("step_s", [1.0, 1.5])
def test_svd_equals_an_explicit_svd_of_its_matrix(method, given, cut, step_s):
    times_s = np.arange(0, 55, step_s)
    aif, curves = artery(times_s), noisy_curves(times_s)
    matrix = linalg.circulant(np.r_[aif, 0 * aif]) if method == "bsvd" else linalg.toeplitz(aif, 0 * aif)
    residues = explicit_residues(step_s * matrix, curves, cut)
    found = deconvolve(curves, aif, times_s, method, 0.7, cut=given)
    assert found.cbf == pytest.approx(0.7 * 6000 * residues.max(axis=1), rel=1e-4)
    assert found.cbv == pytest.approx(0.7 * 100 * curves.sum(axis=1) / aif.sum(), abs=1e-4)
    assert found.mtt == pytest.approx(60 * found.cbv / found.cbf, rel=1e-5)
    peaks = residues.argmax(axis=1)
    assert found.tmax == pytest.approx(step_s * np.where(peaks > len(aif), peaks - len(matrix), peaks), abs=step_s / 2)


def test_osvd_takes_the_lowest_cut_that_leaves_the_residue_smooth():
    curves = noisy_curves(TIMES_S, noise=4)
    matrix = linalg.circulant(np.r_[AIF, 0 * AIF])
    ladder = np.array([explicit_residues(matrix, curves, step / 20) for step in range(1, 20)])
    bends = np.abs(np.roll(ladder, 1, axis=2) - 2 * ladder + np.roll(ladder, -1, axis=2)).sum(axis=2)
    rungs = (bends / (len(matrix) * ladder.max(axis=2)) < 0.035).argmax(axis=0)
    assert len(set(rungs)) > 3
    expected = 6000 * ladder.max(axis=2)[rungs, np.arange(len(curves))]
    assert deconvolve(curves, AIF, TIMES_S, "osvd").cbf == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", ["bsvd", "osvd", "nlr", "bayes"])
@pytest.mark.parametrize(("residue", "mtt_s"), [("box", 4), ("exponential", 4), ("box", 12)])
def test_delay_moves_tmax_and_leaves_cbf_within_five_per_cent(method, residue, mtt_s):
    delays_s = np.array([0, -4, -2.5, -1, 0.5, 2, 3.3, 6])
    found = deconvolve([tissue(TIMES_S, 50, mtt_s, delay, residue) for delay in delays_s], AIF, TIMES_S, method)
    assert found.cbf == pytest.approx(found.cbf[0], rel=0.05)
    if mtt_s == 4:
        assert found.tmax - found.tmax[0] == pytest.approx(delays_s, abs=0.3)


@pytest.mark.parametrize("step_s", [0.5, 1.0, 2.0])
@pytest.mark.parametrize(("mtt_s", "delay_s"), [(3.3, -3.7), (4.0, 0.0), (7.7, 2.2), (18.0, 11.4)])
def test_regression_recovers_a_box(step_s, mtt_s, delay_s):
    times_s = np.arange(0, 60, step_s)
    found = deconvolve(tissue(times_s, 40, mtt_s, delay_s), artery(times_s), times_s, "nlr")
    assert [found.cbf, found.cbv, found.mtt] == pytest.approx([40, 40 * mtt_s / 60, mtt_s], rel=0.025)
    assert [found.delay, found.tmax] == pytest.approx([delay_s, delay_s + mtt_s / 2], abs=0.06)


def test_regression_fits_noisy_curves_as_well_as_scipy_from_several_starts():
    curves, model = noisy_curves(TIMES_S, 40, noise=3), BoxModel(AIF, TIMES_S)
    found = deconvolve(curves, AIF, TIMES_S, "nlr")
    for curve, *ours in zip(curves, found.cbf, found.mtt, found.delay, strict=True):
        best = min(model.squares(curve, *model.fit(curve, start)) for start in [(40, 4, -2), (10, 14, 6)])
        assert model.squares(curve, *ours) <= 1.002 * best


def test_the_arrival_sensitive_method_reads_delay_as_slow_flow():
    found = deconvolve([GREY, tissue(TIMES_S, 60, 4.0, 4.0)], AIF, TIMES_S, "arrival-sensitive")
    assert [found.cbf[0], found.mtt[0]] == pytest.approx([60, 4], rel=0.01)
    assert found.cbf[1] < 30
    assert found.tmax == pytest.approx(found.mtt / 2)
    assert found.tmax[1] == pytest.approx(4 + 4 / 2, abs=0.7)
    assert found.delay is None


@every_method
def test_results_follow_the_shape_and_scale_but_not_the_units(method):
    curves = noisy_curves(TIMES_S)[::17]
    plain = deconvolve(curves, AIF, TIMES_S, method)
    other = deconvolve(1e-5 * curves.reshape(2, 3, -1), 1e-5 * AIF, TIMES_S + 100, method, scale=0.5)
    assert other.cbf == pytest.approx(0.5 * plain.cbf.reshape(2, 3), rel=0.01)
    assert other.cbv == pytest.approx(0.5 * plain.cbv.reshape(2, 3), rel=0.01)
    assert other.tmax == pytest.approx(plain.tmax.reshape(2, 3), abs=0.02)
    assert deconvolve(curves[0], AIF, TIMES_S, method).cbf.shape == ()
    assert deconvolve(curves[:0], AIF, TIMES_S, method).cbf.shape == (0,)


@every_method
def test_missing_values_give_nan_and_flat_curves_no_times(method):
    curves = np.array([[GREY, 0 * GREY, -GREY], [GREY, GREY, 0 * GREY + 3]])
    curves[1, 0, 5], curves[1, 1, 7] = np.nan, np.inf
    found = deconvolve(curves, AIF, TIMES_S, method)
    assert np.isnan([found.cbf[1, :2], found.cbv[1, :2], found.mtt[1, :2], found.tmax[1, :2]]).all()
    assert [found.cbf[0, 1], found.cbv[0, 1]] == [0, 0]
    assert np.isnan([found.mtt[0, 1], found.tmax[0, 1]]).all()
    assert found.cbv[0, 0] == pytest.approx(4, rel=0.05)
    assert np.isnan(deconvolve(GREY * np.nan, AIF, TIMES_S, method).cbf)


@every_method
def test_uneven_times_give_what_even_ones_do(method):
    times_s = np.r_[np.arange(0, 30, 1.25), np.arange(30, 60, 2.9)]
    uneven = deconvolve(tissue(times_s, 60, 6.0), artery(times_s), times_s, method)
    even = deconvolve(tissue(TIMES_S, 60, 6.0), AIF, TIMES_S, method)
    assert [uneven.cbf, uneven.cbv] == pytest.approx(np.array([even.cbf, even.cbv]), rel=0.03)


@every_method
def test_the_shortest_allowed_series_gives_a_number(method):
    assert deconvolve([0, 1, 2, 1], [0, 9, 3, 1], [0, 1, 2, 3], method).cbf > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "fourier"}, "Choose from: bsvd, osvd"),
        ({"curves": np.ones((60, 3))}, "time on the last axis"),
        ({"aif": AIF[:-1]}, "same length"),
        ({"times_s": TIMES_S[::-1]}, "must rise"),
        ({"times_s": np.r_[TIMES_S[:-1], np.inf]}, "must rise"),
        ({"times_s": TIMES_S / 60}, "in seconds"),
        ({"times_s": TIMES_S * 1000}, "in seconds"),
        ({"aif": -AIF}, "no positive"),
        ({"aif": np.r_[AIF[:-1], np.inf]}, "no positive"),
        ({"scale": 0}, "scale 0 is out of range"),
        ({"cut": 10}, "cut 10 is out of range"),
        ({"method": "nlr", "cut": 0.1}, "no cut"),
        ({"where": Mask.empty(Grid.upright((2, 2, 2), (1, 1, 1)))}, "one row for each"),
    ],
)
def test_unusable_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        deconvolve(**{"curves": GREY, "aif": AIF, "times_s": TIMES_S} | change)


def test_the_default_method_loads_no_other():
    script = """
import sys
from tissuefate.perfusion import deconvolve
deconvolve([0, 1, 2, 1], [0, 9, 3, 1], [0, 1, 2, 3])
assert not [name for name in ("bayes", "regression", "oscillation") if "tissuefate.perfusion." + name in sys.modules]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@every_method
def test_osipi_cases_are_within_tolerance_unless_a_box_is_fitted_to_their_fastest_flows(public_data, method):
    cases = osipi_errors(public_data, method)
    assert cases.cbf[~cases.within].tolist() == ([50, 60, 70] if method == "nlr" else [])
    manual = (Path(__file__).parents[2] / "docs" / "deconvolution.md").read_text(encoding="utf-8")
    cbf, cbv = cases[["cbf_error", "cbv_error"]].abs().mean()
    assert f"| `{method}` | {cbf:.2f} | {cbv:.2f} | {cases.within.sum()} |" in manual


@every_method
def test_the_three_lesions_of_the_outside_phantom_appear(public_data, method):
    curves, aif, times_s, phantom = read_phantom(public_data)
    kind = phantom["brain"]
    brain, lesions = (kind >= 1) & (kind <= 6), (kind >= 3) & (kind <= 6)
    found = deconvolve(curves[brain], aif, times_s, method)
    slow = np.zeros(kind.shape, bool)
    slow[brain] = found.mtt > 1.12 * np.quantile(found.mtt[kind[brain] <= 2], 0.99)
    labels, count = ndimage.label(ndimage.binary_closing(lesions))
    sizes = np.bincount(labels.ravel())
    large = [label for label in range(1, count + 1) if sizes[label] > 50]
    assert len(large) == 3
    assert all(slow[lesions & (labels == label)].mean() > 0.8 for label in large)
    assert np.corrcoef(found.cbf, phantom["cbf"][brain])[0, 1] > 0.97
