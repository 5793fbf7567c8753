"""The MNI ICBM152 2009a symmetric template, which nilearn ships."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ..base.notes import Notes
from ..image import Image
from ..io.images import read_image


def package_image(package: str, relative: str) -> Image:
    """An image that an installed package ships, found without the cost of importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is missing. Install tissuefate again, with its dependencies.")
    return read_image(Path(spec.origin).parent / relative, Notes())


@cache
def mni_image(kind: Literal["t1", "gm", "wm"]) -> Image:
    """The T1 image or a tissue probability map at 1 mm, scaled to a maximum of 1, on an axial grid."""
    image = package_image("nilearn", f"datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz")
    return Image(image.values / image.values.max(), image.grid).resampled_to(image.grid.axial())
