import forms
import numpy as np
import pytest

from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Series
from tissuefate.image.grid import rigid_matrix
from tissuefate.io.scan import Scan

SHAPE, FRAMES, STEP_S = (5, 36, 32), 14, 1.5


def _scan(modality, outside, brain, peak, delays_s):
    """An oblique, off-centre head in which no two images are alike."""
    upright = Grid.upright(SHAPE, (5.0, 4.0, 4.5))
    grid = Grid(
        SHAPE, rigid_matrix(np.array([0.2, -0.05, 0.1]), np.array([7.0, -20, 31]), np.zeros(3)) @ upright.affine
    )
    times_s = np.arange(FRAMES)[:, None] * STEP_S + delays_s
    row, column = np.indices(SHAPE[1:])
    head = np.hypot(row - 18, column - 15) < 12
    bolus = peak * np.exp(-(((times_s - 9) / 4) ** 2))[..., None, None]
    noise = np.random.default_rng(0).integers(-2, 3, (FRAMES, *SHAPE))
    values = np.where(head, brain + bolus + noise + 10 * (column > 20), outside).astype(np.int16)
    acquisition = {"echo_time_s": 0.03, "field_strength_t": 3.0} if modality == "mr" else {}
    return Scan(Series(values, grid, times_s), grid, modality, "truth", **acquisition)


@pytest.fixture(scope="session")
def ct():
    return _scan("ct", -1024, 35, 40, np.zeros(SHAPE[0]))


@pytest.fixture(scope="session")
def mr():
    return _scan("mr", 0, 600, -200, np.array([0, 0.9, 0.3, 1.2, 0.6]))


@pytest.fixture(scope="session")
def clean(ct, tmp_path_factory):
    return forms.classic_files(ct, tmp_path_factory.mktemp("clean"))


@pytest.fixture
def labels(ct):
    values = np.zeros(ct.series.grid.shape, np.uint8)
    values[1:3, 10:20, 4:12], values[3, 12:22, 18:25] = 1, 2
    return values


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def said(notes):
    """All the notes so far, as one text."""
    return lambda: " ".join(note.text for note in notes.remarks)


@pytest.fixture(scope="session")
def assert_same():
    def check(scan, truth, hu=0):
        assert scan.modality == truth.modality
        assert scan.series.values.shape == truth.series.values.shape
        assert scan.series.values.flags.c_contiguous
        np.testing.assert_allclose(scan.series.values, truth.series.values, rtol=0, atol=hu)
        np.testing.assert_allclose(scan.series.grid.affine, truth.series.grid.affine, rtol=0, atol=0.01)
        np.testing.assert_allclose(scan.series.times_s, truth.series.times_s, rtol=0, atol=1e-4)
        assert scan.stored_grid.axial().matches(scan.series.grid)

    return check
