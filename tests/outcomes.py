"""Schematic patients for the outcome models: a round brain, a round lesion, and ripples in place of noise.

The stored models in tests/outcome/data were trained on these, so they must not change.
"""

import numpy as np

from tissuefate.anatomy.midline import Midline
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask
from tissuefate.lesion.regions import Anatomy
from tissuefate.outcome.case import Case, Origin, coarse_region, coarsened
from tissuefate.outcome.examples import Example
from tissuefate.outcome.model import Model, column_ranges, spacing_spans
from tissuefate.outcome.table import Inputs
from tissuefate.outcome.training import fit_group

MIDLINE = Midline(np.array([1.0, 0.0, 0.0]), 0.0)
CLINICAL = ("age", "sex", "nihss", "onset_minutes")
ORIGIN = Origin(
    maps={"source": "own", "modality": "ct", "method": "bsvd"},
    core="the rule rapid",
    regions={1: "front", 2: "back"},
    has=frozenset(
        {"cbf", "cbv", "mtt", "tmax", "ttp", "adc", "baseline", "core", "regions", "white_matter", *CLINICAL}
    ),
    off_scale={},
)


def patient(number, side="left", spacing_mm=(5.0, 2.0, 2.0), ripple=1.0, scale=1.0):
    """A case, and their infarct on its grid."""
    grid = Grid.upright(tuple(round(mm / step) for mm, step in zip((30, 80, 80), spacing_mm, strict=True)), spacing_mm)
    x, y, z = np.moveaxis(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    x = x if side == "left" else -x
    brain, reach = Mask(np.hypot(x, y) < 36, grid), np.sqrt((x + 18) ** 2 + y**2 + z**2) / (11 + number % 5)
    harm = 1 / (1 + reach**6)

    def wave(n):
        return ripple * np.sin(n * x + (n + number) * y * 0.7 + n * z * 1.3)

    maps = {
        "cbf": scale * (50 - 40 * harm + 6 * wave(1)),
        "cbv": 4 - 2 * harm + 0.8 * wave(2),
        "mtt": 5 + 6 * harm + wave(3),
        "tmax": 2 + 10 * harm + 1.5 * wave(4),
        "ttp": 20 + 10 * harm + wave(5),
        "adc": 800 - 300 * harm + 60 * wave(6),
        "baseline": 35 + wave(7),
        "white_matter": 0.5 + 0.4 * wave(0.2),
        "regions": 1.0 + (y < 0),
        "core": reach < 0.6,
    }
    anatomy = Anatomy(brain, Mask(np.hypot(x, y) < 4, grid), Mask.empty(grid), MIDLINE.left(grid))
    clinical = {"age": 60 + number, "sex": "FM"[number % 2], "nihss": 8 + number % 3, "onset_minutes": 100 + 9 * number}
    arrays = coarsened({name: Image(values, grid) for name, values in maps.items()}, anatomy)
    case = Case.from_arrays(arrays, MIDLINE, side, clinical)
    return case, coarse_region(Mask(reach + 0.15 * wave(0.5) < 0.9, grid), brain - anatomy.csf, case.grid)


def inputs_for(recipe):
    return Inputs.shared_by({"one": ORIGIN}, recipe, Notes())


def example(number, recipe, person=None, **changes):
    case, infarct = patient(number, **changes)
    table = inputs_for(recipe).table(case, recipe)
    return Example(f"p{number}", person or f"p{number}", table, infarct, case.inside, recipe)


def trained(recipe, patients=5):
    examples, inputs = [example(number, recipe) for number in range(patients)], inputs_for(recipe)
    spans, ranges = spacing_spans([examples[0].table.grid.spacing_mm]), column_ranges(examples, inputs.columns)
    return Model(recipe, inputs, {"all": fit_group(examples, recipe, inputs.columns)}, spans, {"all": ranges})
