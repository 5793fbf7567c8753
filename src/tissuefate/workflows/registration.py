"""A follow-up scan and its infarct mask, carried onto the admission scan."""

from pathlib import Path

from ..anatomy.defacing import defaced
from ..anatomy.registration import Model
from ..anatomy.registration.scans import RegistrationResult, align_scans, write_registration
from ..anatomy.registration.view import View
from ..base.notes import Notes
from ..base.output import check_output, output_folder
from ..image import Image
from ..io.images import header_gives_side, read_mask
from ..io.masks import MaskSource
from ..io.memory import takes_images
from ..io.scan import Scan
from ..report.overlay import registration_picture
from ..study.preparation.heads import read_head, without_own_face


@takes_images
def register_scans(
    moving: str | Path | Image | Scan,
    fixed: str | Path | Image | Scan,
    output: str | Path | None = None,
    *,
    mask: MaskSource | None = None,
    model: Model = "rigid",
    moving_series: int | None = None,
    fixed_series: int | None = None,
) -> RegistrationResult:
    """Align ``moving`` (CT, DWI, FLAIR or another MR image) to ``fixed``, with the ``mask`` drawn on it.

    A diffusion series stands for its image near b = 1000, and a perfusion scan for its first frame.

    Args:
        moving: An ``Image``, a ``Scan``, a nibabel image, a file or a DICOM folder.
        fixed: The same for the scan to align to.
        output: The folder for the aligned scan, mask, transform and picture, if they are to be saved.
        mask: A mask to carry along.
        model: "rigid", or "similarity" to allow one scale factor.
        moving_series: The DICOM series to read, if there are several.
        fixed_series: The same for ``fixed``.

    Returns:
        The transform and its quality, with the scan and mask on the fixed scan's grid.
    """
    if output is not None:
        check_output(Path(output), "register")
    notes = Notes()
    moving_image, about_moving = read_head(moving, moving_series, "moving_series")
    fixed_image, about_fixed = read_head(fixed, fixed_series, "fixed_series")
    for role, about in (("Moving", about_moving), ("Fixed", about_fixed)):
        for note in about.remarks:
            notes.add(f"{role} scan: {note.text}", note.quality)
    drawn = None if mask is None else read_mask(mask, moving_image.grid, notes)
    result = align_scans(moving_image, fixed_image, drawn, model, notes)
    if output is not None:
        brain, shown = View.of(fixed_image).brain, result.registered
        if result.quality == "failed":
            shown = without_own_face(moving_image).resampled_to(fixed_image.grid, result.registration.transform)
        has_side = fixed.side_is_known if isinstance(fixed, Scan) else header_gives_side(fixed)
        picture = registration_picture(
            fixed_image, shown, brain, result.carried.mask if result.carried else None, has_side
        )
        with output_folder(Path(output), "register") as folder:
            write_registration(result, defaced(shown, brain), model, folder)
            (folder / "overlay.png").write_bytes(picture)
    return result
