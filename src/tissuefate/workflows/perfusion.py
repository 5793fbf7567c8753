"""One patient, from the scanner's export or from maps to regions and volumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.arrays import Array
from ..base.checks import check_choice
from ..base.notes import Notes
from ..base.output import check_output
from ..image.quantities import MAP_NAMES
from ..io.images import header_gives_side, read_image
from ..io.memory import Source, placed
from ..io.scan import Scan, require_headers
from ..patient.from_scan import Progress, from_fitted, from_scan, read_scan, with_lesion
from ..patient.patient import Patient
from ..patient.settings import Settings
from ..patient.without_scan import from_imported
from ..perfusion.steps import CorrectedScan, FittedMaps

if TYPE_CHECKING:
    from ..outcome.model import Model


def analyse_perfusion(
    scan: Source | Scan | CorrectedScan,
    output: str | Path | None = None,
    settings: Settings | None = None,
    *,
    model: "str | Path | Model | None" = None,
    covariates: Mapping[str, float | str] | None = None,
    dicom: bool = False,
    label: str | None = None,
    affine: Array | None = None,
    progress: Progress = lambda stage: None,
) -> Patient:
    """Make perfusion maps, core and penumbra from a CT or MR perfusion scan.

    Args:
        scan: Anything that ``read_scan`` reads, or what it or ``perfusion.correct_motion`` gave.
        output: The patient's folder, if it is to be written.
        settings: The method, the rule, and whatever the scan doesn't say.
        model: A trained ``Model`` or its folder, to predict the infarct under each of its groups. It gets the maps and
            the core that it was trained on, whatever the settings.
        covariates: The patient's value for each of the model's covariates, by name.
        dicom: Whether the folder includes the results as DICOM.
        label: A name to head the report with.
        affine: The 4 x 4 matrix to RAS mm of the scan and of any image in ``settings``, where they are arrays.
        progress: Told the name of each stage.

    Returns:
        The patient, without volumes if the scan failed quality control. Input that can't be read raises InputError.
    """
    settings = (settings or Settings()).complete(affine)
    if output is not None:
        check_output(Path(output), "perfusion")
    progress("Reading the scan")
    ready = scan if isinstance(scan, CorrectedScan) else read_scan(scan, settings, affine=affine, coarse=True)
    loaded = ready.scan if isinstance(ready, CorrectedScan) else ready
    if dicom:
        require_headers(loaded.headers)
    if model is not None:
        from ..outcome.forecast import model_for_scan, with_forecast

        trained = model_for_scan(model, settings, covariates or {})
    patient = from_scan(ready, settings, progress)
    del ready, loaded
    patient = with_lesion(patient, progress)
    if model is not None:
        progress("Predicting the infarct")
        patient = with_forecast(patient, trained, covariates)
    if output is not None:
        progress("Writing the maps and the report")
        patient.save(output, dicom=dicom, label=label)
    return patient


def analyse_maps(
    maps: FittedMaps | Mapping[str, Source],
    output: str | Path | None = None,
    settings: Settings | None = None,
    *,
    affine: Array | None = None,
) -> Patient:
    """Find core and penumbra in perfusion maps, ours or another software's.

    Args:
        maps: What ``perfusion.compute_maps`` gave, or images by name (cbf, cbv, mtt, tmax, ttp) in mL/100 mL/min,
            mL/100 mL and s.
        output: The patient's folder, if it is to be written.
        settings: The rule, the side, any diffusion scan and the clinical data. Imported maps get ``rapid`` by default.
        affine: The 4 x 4 matrix to RAS mm of any image that is an array.

    Returns:
        The patient, without volumes if the maps lack what the rule needs or failed quality control.
    """
    settings, notes = (settings or Settings()).complete(affine), Notes()
    if isinstance(maps, FittedMaps):
        patient = from_fitted(maps, settings)
    else:
        for name in maps or [""]:
            check_choice("maps", name, MAP_NAMES)
        sources = {name: placed(source, affine) for name, source in maps.items()}
        images = {name: read_image(source, notes) for name, source in sources.items()}
        patient = from_imported(
            images, settings, notes, side_is_known=all(map(header_gives_side, sources.values())), scales={}
        )
    if output is not None:
        patient.save(output)
    return patient
