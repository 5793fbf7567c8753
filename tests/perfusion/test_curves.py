import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Mask
from tissuefate.perfusion.curves import Curves, spline_weights
from tissuefate.perfusion.denoise import denoise

CLOCK = np.arange(41.0)


def test_resampling_is_a_natural_cubic_spline():
    times_s = np.r_[0:20:1.0, 20:41:2.0]
    reference = make_interp_spline(times_s, np.eye(len(times_s)), bc_type="natural")(CLOCK)
    assert np.allclose(spline_weights(times_s, CLOCK), reference)


def test_resampling_neither_amplifies_noise_across_a_gap_nor_wastes_fast_frames():
    assert np.linalg.norm(spline_weights(np.r_[0, 12:41.0], CLOCK), axis=1).max() < 1.01
    assert np.linalg.norm(spline_weights(np.arange(0, 40.1, 0.5), CLOCK), axis=1)[2:-2].max() < 0.72


def test_tips_cuts_noise_and_keeps_an_edge():
    grid = Grid.upright((3, 60, 60), (5.0, 1.0, 1.0))
    late = np.indices(grid.shape)[2].ravel() >= 30
    truth = 20 * np.exp(-(((CLOCK - 15 - 8 * late[:, None]) / 5) ** 2))
    noisy = (truth + np.random.default_rng(0).normal(0, 5, truth.shape)).astype(np.float32)
    everywhere = ~Mask.empty(grid)
    error = denoise(Curves(noisy, everywhere, CLOCK), [], ~everywhere, Notes()).curves.values - truth
    by_column = np.sqrt(np.mean(error.reshape(-1, 60, len(CLOCK)) ** 2, axis=(0, 2)))
    assert by_column.mean() == pytest.approx(0, abs=1)
    # Plain smoothing would leave about 4 beside the edge.
    assert by_column[29:31].max() < 1.5
