"""Reading MetaImage (.mha and .mhd)."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...base.arrays import Array
from ...image import Grid
from .stored import Stored, no_voxel_size, reading, too_many_axes


def open_metaimage(path: Path) -> Stored:
    with reading(path, "MetaImage"):
        reader = sitk.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        # ITK fills in 1 mm and LPS for absent fields, and doesn't tell.
        with path.open("rb") as file:
            fields = set(re.findall(rb"^\s*(\w+)\s*=", file.read(65536).split(b"ElementDataFile")[0], re.MULTILINE))
    if not fields & {b"ElementSpacing", b"ElementSize"}:
        raise no_voxel_size(path)
    sizes, axes = reader.GetSize(), reader.GetDimension()
    others = (*sizes[3:], reader.GetNumberOfComponents())
    if axes < 3 or sum(size != 1 for size in others) > 1:
        raise too_many_axes(path, (*sizes[:3], *others))
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, 2::-1]
    affine[:3, 3] = reader.GetOrigin()[:3]
    affine[:2] *= -1
    shape = sizes[2], sizes[1], sizes[0]

    def volumes() -> Iterator[Array]:
        with reading(path, "MetaImage"):
            values = sitk.GetArrayFromImage(reader.Execute())
        yield from np.moveaxis(values, -1, 0) if others[-1] > 1 else values.reshape(-1, *shape)

    return Stored(
        path,
        Grid(shape, affine),
        int(np.prod(others)),
        volumes,
        side_is_known=bool(fields & {b"TransformMatrix", b"Orientation", b"Rotation"}),
        step=reader.GetSpacing()[3] if axes > 3 else 0.0,
    )
