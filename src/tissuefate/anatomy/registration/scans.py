"""A follow-up scan and its mask, carried onto the admission scan, and their folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...base.notes import Notes, Quality
from ...base.summaries import write_summary
from ...image import Image, Mask
from ...io.images import write_image
from .align import Model, Registration, register


@dataclass(frozen=True, eq=False)
class CarriedMask:
    """A mask on the fixed grid. Its whole volume, and the part that the fixed scan misses, are the moving scan's mL."""

    mask: Mask
    whole_ml: float
    outside_ml: float


@dataclass(frozen=True, eq=False)
class RegistrationResult:
    """``registered`` is the moving scan on the fixed one's grid, not measured where it doesn't reach.

    Only its part near the brain is saved.
    """

    registration: Registration
    registered: Image
    carried: CarriedMask | None
    notes: Notes

    @property
    def quality(self) -> Quality:
        return self.notes.quality


def align_scans(moving: Image, fixed: Image, mask: Mask | None, model: Model, notes: Notes) -> RegistrationResult:
    registration = register(moving, fixed, model=model)
    notes.method(f"The scans were aligned in 3D by mutual information, with a {model} transform.")
    notes.extend(registration.doubts)
    if registration.turn_deg > 60 and registration.verdict != "failed":
        notes.add(f"The scans lie {registration.turn_deg:.0f}° apart, so one header's orientation may be wrong.")
    if registration.coverage < 0.95:
        notes.add(
            f"The moving scan covers only {registration.coverage:.0%} of the fixed scan's brain. "
            "Elsewhere an empty mask means unknown, not healthy."
        )
    carried = None if mask is None else carry_mask(mask, fixed, registration, notes)
    return RegistrationResult(registration, moving.resampled_to(fixed.grid, registration.transform), carried, notes)


def carry_mask(mask: Mask, fixed: Image, registration: Registration, notes: Notes) -> CarriedMask:
    """Move a mask by nearest neighbour, and note how much of it the fixed scan doesn't cover."""
    landed = fixed.grid.to_index(registration.transform(mask.points()))
    outside = np.any((landed < -0.5) | (landed > np.array(fixed.grid.shape) - 0.5), axis=1)
    outside_ml = float(outside.sum() * mask.grid.voxel_ml)
    if outside.any():
        notes.add(
            f"{outside_ml:.1f} mL of the mask's {mask.volume_ml:.1f} mL lie outside the fixed scan, and were cut off.",
            "review" if outside.mean() > 0.5 else "ok",
        )
    return CarriedMask(mask.resampled_to(fixed.grid, registration.transform), mask.volume_ml, outside_ml)


def write_registration(result: RegistrationResult, faceless: Image, model: Model, folder: Path) -> None:
    """``faceless`` is saved in the place of the registered scan."""
    registration, carried = result.registration, result.carried
    write_image(faceless, folder / "registered.nii.gz")
    if carried:
        write_image(carried.mask, folder / "mask.nii.gz")
    np.savetxt(folder / "transform.txt", registration.transform.matrix, fmt="%.9f")
    trusted = None if result.quality == "failed" else carried
    measures = ("score", "mirrored_score", "mirror_z", "spread_mm", "coverage", "turn_deg", "scale")
    fields = {name: getattr(registration, name) for name in measures} | {
        "transform": registration.transform.matrix.tolist(),
        "mask_ml": carried.whole_ml if carried else None,
        "mask_inside_ml": trusted.whole_ml - trusted.outside_ml if trusted else None,
        "mask_outside_ml": trusted.outside_ml if trusted else None,
    }
    write_summary(folder, fields, {"model": model}, result.notes)
