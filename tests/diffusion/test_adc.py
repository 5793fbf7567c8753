import numpy as np
import pytest

from tissuefate.base.errors import InputError
from tissuefate.base.notes import Notes
from tissuefate.diffusion.adc import average_shells, in_standard_unit
from tissuefate.image import Grid, Image, Mask

GRID = Grid.upright((2, 3, 4), (5, 2, 2))


def uniform(value):
    return Image(np.full(GRID.shape, value), GRID)


@pytest.mark.parametrize(
    ("b_values", "quality"),
    [
        ([0, 1000], "ok"),
        ([800, 50], "ok"),
        ([5, 1190, 1200, 0, 1210], "ok"),
        ([0, 3000], "review"),
        ([500, 1000], "review"),
    ],
)
def test_adc_comes_from_the_real_b_values(b_values, quality):
    notes = Notes()
    shells = average_shells([uniform(700 * np.exp(-b * 750e-6)) for b in b_values], b_values, notes)
    assert shells.adc.values == pytest.approx(750, rel=1e-4)
    assert notes.quality == quality


def test_three_directions_give_the_mean_diffusivity_of_a_fibre():
    volumes = [uniform(np.exp(-d / 1000)) for d in (0, 1700, 300, 250)]
    assert average_shells(volumes, [0, 1000, 1000, 1000], Notes()).adc.values == pytest.approx(750, rel=1e-4)


def test_shells_far_from_1000_are_left_out():
    notes = Notes()
    volumes = [uniform(signal) for signal in (1, 0.5, np.exp(-0.8), 0.3)]
    assert average_shells(volumes, [0, 500, 1000, 2000], notes).adc.values == pytest.approx(800, rel=1e-4)
    assert "only 0 and 1000" in notes.remarks[0].text


def test_one_b_value_is_refused():
    with pytest.raises(InputError, match="no ADC to be had"):
        average_shells([uniform(1), uniform(1)], [1000, 1000], Notes())


@pytest.mark.parametrize(
    ("value", "unit", "quality"),
    [(820, "1e-6 mm2/s", "ok"), (0.82, "1e-3 mm2/s", "ok"), (0.00082, "mm2/s", "ok"), (82, "1e-5 mm2/s", "review")],
)
def test_the_unit_is_found_and_named(value, unit, quality):
    notes = Notes()
    adc, found = in_standard_unit(uniform(value), ~Mask.empty(GRID), notes)
    assert adc.values == pytest.approx(820)
    assert (found, notes.quality) == (unit, quality)


def test_a_map_that_fits_no_unit_is_refused():
    with pytest.raises(InputError, match="no ADC in any unit"):
        in_standard_unit(uniform(0.44), ~Mask.empty(GRID), Notes())
