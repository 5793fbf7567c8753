"""A figure of one patient's predictions, for a paper."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..experiments.results import Illustration
from ..study.layout import MAP_NAMES
from .figures import as_hex, colour_bar_of, literal, panels, show_picture
from .slices import COLOURS, NOT_MEASURED, Outline, Scale, montage

# What is predicted has one hue, as a mask or as a probability, and the infarct has another.
_SCALE = Scale(0, 1, ((12, 20, 70), COLOURS["mask"]))


def example_figure(example: Illustration) -> Figure:
    """One patient's infarct and predictions, a row for each, on the slices with the most infarct."""
    patient, infarct, masks, probability = example.patient, example.infarct, example.masks, example.probability
    grid, brain = patient.grid, patient.mask("brain")
    head = next(patient.image(name) for name in ("adc", "baseline", *MAP_NAMES) if patient.has(name))
    truth, grey = Outline(infarct.resampled_to(grid), COLOURS["infarct"]), Scale.grey_for(head, brain)
    areas = truth.mask.values.sum(axis=(1, 2))
    slices = sorted(np.argsort(-areas, kind="stable")[:5].tolist())
    rows = {
        name: (head, grey, [Outline(mask.resampled_to(grid), COLOURS["mask"], 0.15), truth])
        for name, mask in masks.items()
    }
    if probability is not None:
        rows["probability"] = probability.resampled_to(grid, nearest=True), _SCALE, [truth]
    known = patient.stored.side_is_known
    sheets = [montage(one, scale, brain, slices, lines, 500, known).sheet() for one, scale, lines in rows.values()]
    width_in = 1.65 * len(slices)
    figure, axes = panels(rows, width_in=width_in + 1, height_in=0.5 + width_in * sheets[0].height / sheets[0].width)
    for one, sheet in zip(axes, sheets, strict=True):
        show_picture(one, sheet)
    keys = {"Final infarct": COLOURS["infarct"], "Predicted mask": COLOURS["mask"]}
    if probability is not None:
        figure.colorbar(colour_bar_of(_SCALE), ax=axes, label="P(infarct)", pad=0.01)
        keys["Not modelled"] = NOT_MEASURED
    handles = [Patch(color=as_hex(colour), label=label) for label, colour in keys.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(literal(f"Patient {patient.id}" + f", group {patient.group}" * bool(patient.group)))
    return figure
