"""The report of the bi-temporal analysis."""

from collections import defaultdict
from collections.abc import Mapping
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
from .document import write_tables
from .figures import save_figure, svg_url
from .pages import render
from .slices import Outline, Scale, data_url, montage

Pictures = dict[str, PIL.Image.Image]

_WHITE = (255, 255, 255)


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
        "The six regions": [
            Outline(Mask(labels == label_of(name), patient.grid), plots.COLOURS[name], 0.55) for name in REGIONS
        ],
    }
    known = patient.stored.side_is_known
    return {
        title: montage(head, grey, brain, [number], outlines=outlines, panel_px=300, side_is_known=known)
        for title, outlines in steps.items()
    }


def write_evolution(folder: Path, found: Evolution, pictures: Mapping[str, Pictures]) -> None:
    """The tables, the figures and the page."""
    study, findings, normality = found.study, found.findings, found.tables["normality"]["p"]
    example = max(findings.patients, key=lambda patient: np.log1p(list(patient.volumes_ml.values())).sum())
    unit = "HU" if study.patients[0].modality == "ct" else "scaled signal"
    figures = {
        "regions": plots.construction(pictures[example.id]),
        "flows": plots.flows(findings),
        "boxes": plots.boxes(findings, unit),
        "tsne": plots.tsne(findings),
    }
    (folder / "figures").mkdir()
    tests, margins = defaultdict(list), defaultdict(list)
    for test, default in zip(findings.tests, findings.default_tests, strict=True):
        tests[test.family, test.feature].append((test, default))
    for pair in PRIMARY_PAIRS:
        for repeated in findings.margin_tests.values():
            for test in repeated:
                if (test.region_a, test.region_b) == pair:
                    margins[test.family, test.feature].append(test)
    page = render(
        "evolution.html",
        study=study,
        paper=PAPER,
        found=findings,
        settings=findings.settings,
        notes=found.notes,
        unit=unit,
        figures={name: svg_url(save_figure(figure, folder / "figures", name)) for name, figure in figures.items()},
        example=example.id,
        pictures={name: data_url(list(steps.values())[-1]) for name, steps in pictures.items()},
        colours=plots.COLOURS,
        pairs=PAIRS,
        tests=tests,
        margins=margins,
        normality=((normality < ALPHA).sum(), normality.count()),
    )
    write_tables(folder, found.tables)
    (folder / "report.html").write_text(page, encoding="utf-8")
