"""One patient's diffusion scan, from files to the core and the atlas."""

from collections.abc import Sequence
from pathlib import Path

from ..base.notes import Notes
from ..base.output import check_output, output_folder
from ..diffusion.images import Paths, read_diffusion_images
from ..diffusion.result import DiffusionResult, core_and_regions, write_diffusion
from ..io.memory import takes_images
from ..report.overlay import core_picture


@takes_images
def analyse_diffusion(
    *,
    dwi: Paths = (),
    adc: str | Path | None = None,
    output: str | Path | None = None,
    b_values: Sequence[float] | None = None,
    seeds: str | Path | None = None,
    brain_mask: str | Path | None = None,
    atlas: str | Path | None = None,
    threshold: float | None = None,
    dwi_series: int | None = None,
    adc_series: int | None = None,
) -> DiffusionResult:
    """Find the brain, CSF, core and atlas regions from a DWI, an ADC map or both.

    Args:
        dwi: The diffusion-weighted volumes, as one path or several.
        adc: An ADC map in any unit. Without it, the ADC is computed from ``dwi``.
        output: The folder for the images and the summary. Without it, nothing is written.
        b_values: One for each volume of ``dwi``, in order, in s/mm². They win over the files' own.
        seeds: A mask that replaces the automatic seeds.
        brain_mask: A mask that replaces the automatic one.
        atlas: A label image in MNI space that replaces the nine regions.
        threshold: The core's upper ADC in 10⁻⁶ mm²/s. By default it is 550, and lower at a b-value above 1200.
        dwi_series: The DICOM series number, where ``dwi`` has several candidates.
        adc_series: The same for ``adc``.

    Returns:
        The ``maps`` with the core, the fitted ``atlas``, the core's ``side``, and ``notes`` with the quality.
    """
    if output is not None:
        check_output(Path(output), "diffusion")
    notes = Notes()
    images = read_diffusion_images(dwi, adc, notes, b_values=b_values, dwi_series=dwi_series, adc_series=adc_series)
    result = core_and_regions(images, seeds, brain_mask, atlas, threshold, notes)
    if output is not None:
        with output_folder(Path(output), "diffusion") as folder:
            write_diffusion(result, folder)
            (folder / "core.png").write_bytes(core_picture(result.maps, result.side_is_known))
    return result
