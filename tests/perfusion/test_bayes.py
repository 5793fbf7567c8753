import numpy as np
import pytest
from tissue_curves import RESIDUES, artery, stroke_curves, tissue

from tissuefate.image import Grid, Mask
from tissuefate.perfusion import deconvolve
from tissuefate.perfusion.deconvolution import HAEMATOCRIT_OVER_DENSITY

pytestmark = pytest.mark.filterwarnings("error")

TIMES_S = np.arange(56.0)
AIF = artery(TIMES_S)


def scanned(curves, noise_hu, seed=11):
    """In HU, with noise in the baseline too."""
    noisy = curves / HAEMATOCRIT_OVER_DENSITY + np.random.default_rng(seed).normal(0, noise_hu, curves.shape)
    return noisy - noisy[..., :8].mean(axis=-1, keepdims=True)


def relative(cbf, kind, of):
    return cbf[kind == of].mean() / cbf[np.isin(kind, ["grey", "white"])].mean()


@pytest.mark.parametrize("residue", RESIDUES)
def test_one_clean_curve_gives_its_flow_whatever_the_residue(residue):
    for mtt_s, delay_s in [(4, 0), (12, 5)]:
        found = deconvolve(tissue(TIMES_S, 50, mtt_s, delay_s, residue), AIF, TIMES_S, "bayes")
        assert found.cbf == pytest.approx(50, rel=0.05 if residue in ("box", "exponential") else 0.17)
        assert found.cbv == pytest.approx(50 * mtt_s / 60, rel=0.03)


@pytest.mark.parametrize("residue", RESIDUES)
def test_low_flow_is_read_truly_in_mild_noise_whatever_the_residue(residue):
    curves, cbf, kind = stroke_curves(TIMES_S, residue, 1000, np.random.default_rng(12))
    found = deconvolve(scanned(curves, 2), AIF, TIMES_S, "bayes").cbf
    assert relative(found, kind, "core") == pytest.approx(relative(cbf, kind, "core"), abs=0.03)
    assert relative(found, kind, "penumbra") == pytest.approx(relative(cbf, kind, "penumbra"), abs=0.06)


@pytest.mark.parametrize("residue", ["box", "exponential"])
def test_neighbours_show_the_core_in_raw_curves_at_6_hu(residue):
    curves, cbf, kind = stroke_curves(TIMES_S, residue, 3000, np.random.default_rng(13))
    curves, truth = scanned(curves, 6), relative(cbf, kind, "core")
    bsvd, alone = (relative(deconvolve(curves, AIF, TIMES_S, m).cbf, kind, "core") for m in ("bsvd", "bayes"))
    image = relative(deconvolve(curves.reshape(150, 20, -1), AIF, TIMES_S, "bayes").cbf.ravel(), kind, "core")
    assert image == pytest.approx(truth, abs=0.07)
    assert abs(image - truth) < alone - truth < (bsvd - truth) / 3


def test_a_mask_places_curves_as_an_image_does():
    curves = scanned(stroke_curves(TIMES_S, "linear", 400, np.random.default_rng(14))[0], 6)
    where = Mask(np.ones((1, 20, 20), bool), Grid.upright((1, 20, 20), (2, 2, 2)))
    image = deconvolve(curves.reshape(1, 20, 20, -1), AIF, TIMES_S, "bayes")
    assert deconvolve(curves, AIF, TIMES_S, "bayes", where=where).cbf == pytest.approx(image.cbf.ravel())


def test_a_healthy_image_gains_no_core():
    curves, _, kind = stroke_curves(TIMES_S, "gaussian", 2000, np.random.default_rng(15))
    found = deconvolve(scanned(curves[np.isin(kind, ["grey", "white"])], 6).reshape(50, 30, -1), AIF, TIMES_S, "bayes")
    assert np.mean((found.cbf < 0.3 * found.cbf.mean()) & (found.tmax > 6)) < 0.005


def test_order_offsets_and_empty_background_change_nothing():
    rng = np.random.default_rng(16)
    curves = scanned(stroke_curves(TIMES_S, "shouldered", 300, rng)[0], 4)
    order = rng.permutation(len(curves))
    other = np.vstack([curves[order] + rng.normal(0, 5, (300, 1)), np.zeros((900, len(TIMES_S)))])
    expected = deconvolve(curves, AIF, TIMES_S, "bayes").cbf[order]
    assert deconvolve(other, AIF, TIMES_S, "bayes").cbf[:300] == pytest.approx(expected, rel=0.01)
