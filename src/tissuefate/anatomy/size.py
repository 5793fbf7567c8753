"""Whether a brain has the size of one. If not, the header's voxel sizes are wrong, and so is every volume."""

import numpy as np

from ..base.notes import Notes
from ..image import Mask

# The limits for "review" and for "failed". An adult's widest section is about 150 mm across and a newborn's 100, and
# no brain is taller than 170.
_NARROWEST_MM, _WIDEST_MM, _TALLEST_MM = (90.0, 50.0), (200.0, 260.0), (220.0, 300.0)
# No scanner makes thicker slices than the first, and no slab is thinner than the second.
_THICKEST_SLICE_MM, _THINNEST_SLAB_MM = 16.0, 2.5


def check_brain_size(brain: Mask, notes: Notes) -> None:
    """For a mask on an axial grid. Its width is that of a circle as large as its widest section."""
    areas_mm2 = brain.values.sum(axis=(1, 2)) * brain.grid.spacing_mm[1:].prod()
    width_mm, slice_mm = 2 * np.sqrt(areas_mm2.max() / np.pi), brain.grid.spacing_mm[0]
    # The spinal cord is too narrow to count.
    height_mm = np.count_nonzero(areas_mm2 > 0.1 * areas_mm2.max()) * slice_mm
    review, failed = (
        not narrowest <= width_mm <= widest or height_mm > tallest
        for narrowest, widest, tallest in zip(_NARROWEST_MM, _WIDEST_MM, _TALLEST_MM, strict=True)
    )
    if review or slice_mm > _THICKEST_SLICE_MM or height_mm < _THINNEST_SLAB_MM:
        notes.add(
            f"The brain measures {width_mm / 10:.0f} cm across and {height_mm / 10:.1f} cm high, in slices of "
            f"{slice_mm:.2g} mm. An adult's is about 15 cm across and at most 17 high. Check the voxel sizes in the "
            "header, on which every volume depends.",
            "failed" if failed else "review",
        )
