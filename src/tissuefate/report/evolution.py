"""The report of the bi-temporal analysis."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, product
from pathlib import Path

import numpy as np
import PIL.Image

from ..base.arrays import Array
from ..evolution.regions import PAIRS, PRIMARY_PAIRS, REGIONS, Tissue, label_of
from ..evolution.settings import ALPHA, PAPER
from ..experiments.evolution import Evolution
from ..image import Mask
from ..study import Patient
from . import evolution_figures as plots
from .document import Document
from .slices import Outline, Scale, as_jpeg, data_url, montage

Pictures = dict[str, PIL.Image.Image]

_WHITE, _LAST_STEP = (255, 255, 255), "The six regions"


def region_pictures(patient: Patient, tissue: Tissue, labels: Array) -> Pictures:
    """The steps from masks to regions, in the slice that shows most of the regions."""
    areas = np.array([np.count_nonzero(labels == label_of(name), axis=(1, 2)) for name in REGIONS])
    number, brain, head = int(np.log1p(areas).sum(axis=0).argmax()), patient.mask("brain"), patient.image("baseline")
    grey = Scale.grey_for(head, brain, is_ct=patient.modality == "ct")
    steps = {
        # In this report each colour is one of the six regions, so the masks that they are made of are white.
        "Admission: core": [Outline(tissue.core, _WHITE, 0.3)],
        "Admission: penumbra": [Outline(tissue.penumbra, _WHITE, 0.3)],
        "Follow-up: the aligned infarct": [Outline(tissue.infarct, _WHITE, 0.3)],
        _LAST_STEP: [
            Outline(Mask(labels == label_of(name), patient.grid), plots.COLOURS[name], 0.55) for name in REGIONS
        ],
    }
    known = patient.stored.side_is_known
    return {title: montage(head, grey, brain, [number], lines, 300, known).sheet() for title, lines in steps.items()}


def write_evolution(folder: Path, found: Evolution, pictures: Mapping[str, Pictures]) -> None:
    """The figures and the page."""
    findings, tests, margins = found.findings, defaultdict(list), defaultdict(list)
    example = max(findings.patients, key=lambda patient: np.log1p(list(patient.volumes_ml.values())).sum())
    unit = "HU" if found.study.patients[0].modality == "ct" else "scaled signal"
    figures = {
        "figures/regions": plots.construction(pictures[example.id]),
        "figures/flows": plots.flows(findings),
        "figures/boxes": plots.boxes(findings, unit),
        "figures/tsne": plots.tsne(findings),
    }
    for test, default in zip(findings.tests, findings.default_tests, strict=True):
        tests[test.family, test.feature].append((test, default))
    for pair, test in product(PRIMARY_PAIRS, chain(*findings.margin_tests.values())):
        if (test.region_a, test.region_b) == pair:
            margins[test.family, test.feature].append(test)
    cards = {name: data_url(as_jpeg(steps[_LAST_STEP])) for name, steps in pictures.items()}
    values = {"found": findings, "settings": findings.settings, "unit": unit, "example": example.id, "pictures": cards}
    values |= {"tests": tests, "margins": margins, "colours": plots.COLOURS, "pairs": PAIRS, "paper": PAPER}
    Document("evolution.html", figures, values | {"alpha": ALPHA}).write(folder, vars(found))
