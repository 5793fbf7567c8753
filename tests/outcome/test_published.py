import numpy as np
import pytest

from tissuefate.image import Grid, Image, Mask
from tissuefate.lesion.probability import PARAMETERS, PUBLISHED, published_for, published_probabilities
from tissuefate.lesion.regions import Anatomy

TISSUES = np.array([(50, 4, 4.8, 2), (15, 3, 12, 8), (5, 1, 12, 12)])
BSVD = {"modality": "ct", "method": "bsvd"}


@pytest.mark.parametrize(
    ("method", "region", "expected"),
    [
        ("bsvd", "core", (0.0, 0.1192, 0.8481)),
        ("bsvd", "hypoperfused", (0.0012, 0.4428, 0.9364)),
        ("nlr", "core", (0.0, 0.0685, 0.8416)),
    ],
)
def test_worked_values(method, region, expected):
    assert PUBLISHED[method][region].probability(*TISSUES.T) == pytest.approx(expected, abs=5e-5)


def probabilities(lesion, names=PARAMETERS, settings=BSVD):
    """One millilitre of lesion on the left, and a zero-filled background on one side only."""
    grid = Grid.upright((1, 4, 4), (10.0, 10.0, 10.0))
    values, brain = np.tile(TISSUES[0], (*grid.shape, 1)), np.ones(grid.shape, bool)
    values[0, 1, 3], values[0, 0, :2], brain[0, 0] = lesion, 0, False
    anatomy = Anatomy(Mask(brain, grid), Mask.empty(grid), Mask.empty(grid), Mask(np.indices(grid.shape)[2] > 1, grid))
    return published_probabilities({n: Image(values[..., at], grid) for at, n in enumerate(names)}, anatomy, settings)


def test_a_volume_is_the_difference_between_the_hemispheres_of_the_brain():
    found = probabilities(TISSUES[2])
    assert (found.core_ml, found.hypoperfused_ml) == pytest.approx((0.8481, 0.9364 - 0.0012), abs=1e-3)
    assert np.isnan(found.core.values[0, 0]).all()


def test_penumbra_is_never_negative():
    summary = probabilities((0, 0, 3, 3)).summary
    assert (summary["penumbra_ml"], summary["core_exceeds_hypoperfused"]) == (0, True)


def test_coefficients_apply_only_to_their_own_maps():
    isp = {"software": "Philips ISP 10.1"}
    others = [BSVD | {"modality": "mr"}, BSVD | {"method": "osvd"}, {"software": "crisp"}, {"software": None}]
    assert [published_for(settings) for settings in (isp, *others)] == ["isp", None, None, None, None]
    assert probabilities(TISSUES[2], ("cbf", "cbv", "mtt", "ttp"), isp).core_ml > 0.3
    assert probabilities(TISSUES[2], ("cbf", "cbv"), isp) is None
