"""One patient's result as files."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...anatomy.midline import hemisphere_labels
from ...base.parallel import together
from ...image import Image, Mask
from ...io.curves import write_curves
from ...io.images import write_image, write_labels
from ...io.scan import require_headers
from ...report.patient import COLOURS, Viewer, patient_pictures
from ..summaries import save_summary

if TYPE_CHECKING:
    from .result import PerfusionResult


def write_folder(
    result: "PerfusionResult", folder: Path, viewer: Viewer = "inlined", patient_id: str | None = None
) -> None:
    """Write the patient's files into a folder that the caller looks after."""

    def report() -> None:
        (folder / "report.html").write_text(result.report(viewer, patient_id), encoding="utf-8")

    def part(name: str) -> None:
        write_image(result.image(name), folder / f"{name}.nii.gz")

    save_summary(folder, result.summary)
    together(report, partial(_write_extras, result, folder), *(partial(part, name) for name in result.parts))


def write_as_dicom(result: "PerfusionResult", folder: Path) -> None:
    # The libraries remark on the source's header, and quote the patient's name as they do.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        from ...io.dicom.results import DicomExport
        from ...report.captures import capture_pages

        export = DicomExport.beside(require_headers(result.headers), folder, result.quality)
        pages = capture_pages(result.summary, patient_pictures(result.drawn, result.acquisition))
        export.write_pictures([np.asarray(page) for page in pages])
        if result.regions:
            saved = {name: result.image(name) for name in result.parts}
            export.write_maps({name: part for name, part in saved.items() if isinstance(part, Image)})
            export.write_regions({name: part for name, part in saved.items() if isinstance(part, Mask)}, COLOURS)


def _write_extras(result: "PerfusionResult", folder: Path) -> None:
    given = result.given
    if result.anatomy:
        write_labels(hemisphere_labels(result.brain, result.anatomy.left), result.grid, folder / "hemispheres.nii.gz")
        write_curves(folder / "curves.csv", result.curves)
    elif given.brain:
        write_image(result.brain, folder / given.copies["brain_mask"])
    if given.artery_mask:
        write_image(given.artery_mask.resampled_to(result.grid), folder / given.copies["aif"])
    given.write_curve(folder)
