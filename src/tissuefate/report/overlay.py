"""The pictures by which a registration, a diffusion core and a drafted infarct are checked."""

import io

import numpy as np

from ..anatomy.defacing import near_brain
from ..anatomy.registration.view import is_ct
from ..diffusion.maps import DiffusionMaps
from ..image import Image, Mask
from .slices import Outline, Scale, caption, montage, spread_slices, stacked

_RED, _CYAN = (255, 60, 50), (0, 220, 255)
_COLUMNS, _PANEL_PX = 6, 260
_SQUARE_MM = 30.0


def registration_picture(fixed: Image, registered: Image, brain: Mask, mask: Mask | None, side_is_known: bool) -> bytes:
    """A PNG of both scans, and of a checkerboard in which every edge should run on from square to square."""
    grid = fixed.grid.axial()
    fixed, registered, brain = fixed.resampled_to(grid), registered.resampled_to(grid), brain.resampled_to(grid)
    ours, theirs = _windowed(fixed, brain), _windowed(registered, brain)
    _, rows, columns = np.indices(grid.shape, sparse=True)
    even = (rows * grid.spacing_mm[1] // _SQUARE_MM + columns * grid.spacing_mm[2] // _SQUARE_MM) % 2 == 0
    lesion = [] if mask is None else [Outline(mask.resampled_to(grid), _RED)]
    key = " Red: the mask." if lesion else ""
    panels = {
        f"Fixed scan.{key}": (ours, lesion),
        f"Moving scan, aligned. Cyan: the fixed scan's brain.{key}": (theirs, [Outline(brain, _CYAN), *lesion]),
        "Both, in alternate squares.": (Image(np.where(even, ours.values, theirs.values), grid), []),
    }
    return _sheet(panels, near_brain(brain), brain, side_is_known)


def core_picture(maps: DiffusionMaps, side_is_known: bool) -> bytes:
    """A PNG of the ADC with the core's outline, and of the DWI with its bright lesion's. The grid is axial."""
    grey = Image(maps.adc.values / 2000, maps.adc.grid)
    panels = {"ADC from 0 (black) to 0.002 mm2/s (white). Red: the core.": (grey, [Outline(maps.core, _RED)])}
    if maps.dwi is not None and maps.bright is not None:
        panels["DWI. Cyan: the DWI-bright lesion."] = (_windowed(maps.dwi, maps.brain), [Outline(maps.bright, _CYAN)])
    return _sheet(panels, maps.brain, maps.bright or maps.core, side_is_known)


def infarct_picture(image: Image, brain: Mask, infarct: Mask, side_is_known: bool) -> bytes:
    """A PNG of a follow-up on an axial grid, without and with the infarct's outline."""
    infarct, grey = infarct.resampled_to(image.grid), _windowed(image, brain)
    panels = {"The follow-up.": (grey, []), "Red: the draft of the infarct.": (grey, [Outline(infarct, _RED)])}
    return _sheet(panels, near_brain(brain), infarct, side_is_known)


def _windowed(image: Image, brain: Mask) -> Image:
    """From 0 to 1: a CT's brain window, or an MR image with typical tissue at a mid grey."""
    values = image.values_in(brain)
    white = 80.0 if is_ct(image) else 2.2 * float(np.median(values)) if values.size else 1.0
    return Image(image.values / (white if white > 0 else 1.0), image.grid)


def _sheet(rows: dict[str, tuple[Image, list[Outline]]], shown: Mask, through: Mask, side_is_known: bool) -> bytes:
    """A captioned row of slices for each image, ``through`` a region or else what is shown."""
    slices, parts = spread_slices(through if through.count else shown, _COLUMNS), []
    for text, (image, outlines) in rows.items():
        strip = montage(image, Scale(0, 1), shown, slices, outlines, _PANEL_PX, side_is_known).sheet()
        parts += [caption(text, 16, 2 * _PANEL_PX), strip]
    stacked(parts).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
