"""Schematic patients for the outcome models: a round brain, a round lesion, and ripples in place of noise.

The stored models in tests/outcome/data were trained on these, so they must not change.
"""

from dataclasses import replace

import numpy as np

from tissuefate import Patient, Settings
from tissuefate.anatomy.midline import Midline
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask
from tissuefate.outcome.case import Blocks, coarse_region
from tissuefate.outcome.examples import Example
from tissuefate.outcome.model import Model, column_ranges, spacing_spans
from tissuefate.outcome.table import Inputs
from tissuefate.outcome.training import fit_group
from tissuefate.patient.entry import Entry
from tissuefate.patient.folder import NO_FOLDER

MIDLINE = Midline(np.array([1.0, 0.0, 0.0]), 0.0)
MAPS = {"source": "own", "modality": "ct", "method": "bsvd"}
SOURCE = {"folder": "", "maps": ["cbf", "cbv", "mtt", "tmax", "ttp"], "settings": MAPS, "off_scale": {}}


def patient(number, side="left", spacing_mm=(5.0, 2.0, 2.0), ripple=1.0, scale=1.0):
    """A patient, and their infarct on the models' grid."""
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
    }
    masks = {"brain": brain, "csf": Mask(np.hypot(x, y) < 4, grid), "vessels": Mask.empty(grid)}
    images = {name: Image(values, grid) for name, values in maps.items()} | masks | {"core": Mask(reach < 0.6, grid)}
    clinical = {"age": 60 + number, "sex": "FM"[number % 2], "nihss": 8 + number % 3, "onset_minutes": 100 + 9 * number}
    atlas = {"names": {1: "front", 2: "back"}}
    stored = replace(NO_FOLDER, files=["patient.json"], side=side, sources={"own": SOURCE}, atlas=atlas)
    facts = {"midline": MIDLINE, "entry": Entry(id="one", person="one", clinical=clinical), "stored": stored}
    one = Patient(grid, Settings(method="bsvd"), Notes(), {"modality": "ct"}, images=images, **facts)
    infarct = Mask(reach + 0.15 * wave(0.5) < 0.9, grid)
    return one, coarse_region(infarct, brain - masks["csf"], Blocks.of(one, None, "computed").grid)


def inputs_for(recipe):
    return Inputs.shared_by([patient(0)[0]], recipe, Notes())


def example(number, recipe, person=None, **changes):
    one, infarct = patient(number, **changes)
    table = inputs_for(recipe).table(one, recipe)
    return Example(f"p{number}", person or f"p{number}", table, infarct, table.tissue, recipe)


def trained(recipe, patients=5):
    examples, inputs = [example(number, recipe) for number in range(patients)], inputs_for(recipe)
    spans, ranges = spacing_spans([examples[0].table.grid.spacing_mm]), column_ranges(examples, inputs.columns)
    return Model(recipe, inputs, {"all": fit_group(examples, recipe, inputs.columns)}, spans, {"all": ranges})
