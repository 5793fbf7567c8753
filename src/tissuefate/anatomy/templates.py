"""The MNI ICBM152 2009a symmetric template, which nilearn ships."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import nibabel
import numpy as np

from ..image import Grid, Image


def package_file(package: str, relative: str) -> Path:
    """A data file of an installed package, found without the cost of importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is missing. Install tissuefate again, with its dependencies.")
    return Path(spec.origin).parent / relative


@cache
def mni_image(kind: Literal["t1", "gm", "wm"]) -> Image:
    """The T1 image or a tissue probability map at 1 mm, scaled to a maximum of 1, on an axial grid."""
    file = nibabel.Nifti1Image.from_filename(
        package_file("nilearn", f"datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz")
    )
    values = file.get_fdata(dtype=np.float32).T
    grid = Grid(values.shape, file.affine[:, [2, 1, 0, 3]])
    return Image(values / values.max(), grid).resampled_to(grid.axial())
