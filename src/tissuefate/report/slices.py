"""Pictures of axial slices as a radiologist views them: the patient's left on the right, and marked."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from ..base.arrays import Array
from ..image import Image, Mask
from ..image.morphology import bounding_box

Colour = tuple[int, int, int]

GREYS: tuple[Colour, ...] = ((0, 0, 0), (255, 255, 255))
# Brightness rises all along both, so they read in print and without colour vision.
FLOW: tuple[Colour, ...] = ((48, 12, 84), (58, 76, 150), (30, 140, 145), (84, 200, 104), (252, 232, 40))
TIME: tuple[Colour, ...] = ((18, 14, 70), (96, 24, 122), (188, 54, 86), (248, 140, 16), (252, 252, 170))
NOT_MEASURED: Colour = (128, 128, 128)


@dataclass(frozen=True)
class Scale:
    """Colours spread evenly from ``low`` to ``high``."""

    low: float
    high: float
    colours: tuple[Colour, ...] = GREYS

    def paint(self, values: Array) -> Array:
        stops = np.linspace(0, 254, len(self.colours))
        table = np.column_stack([np.interp(np.arange(255), stops, channel) for channel in np.transpose(self.colours)])
        level = np.clip((values - self.low) * np.float32(254 / (self.high - self.low)) + 0.5, 0, 254)
        level[np.isnan(level)] = 255
        return np.vstack([table, NOT_MEASURED]).astype(np.uint8).take(level.astype(np.uint8), axis=0)

    @classmethod
    def grey_for(cls, image: Image, brain: Mask) -> "Scale":
        """Greys for an image in arbitrary units."""
        return cls(0.0, float(f"{1.1 * np.quantile(image.values_in(brain), 0.99):.2g}"))


@dataclass(frozen=True, eq=False)
class Outline:
    """A region's border, and a tint of the same colour inside it."""

    mask: Mask
    colour: Colour
    tint: float = 0.0


def spread_slices(region: Mask, most: int) -> list[int]:
    """Up to ``most`` slices, evenly through those that hold a fair part of the region."""
    area = region.values.sum(axis=(1, 2))
    used = np.flatnonzero(area >= 0.1 * area.max())
    return used[np.linspace(0, len(used) - 1, min(most, len(used))).round().astype(int)].tolist()


def montage(
    image: Image,
    scale: Scale,
    shown: Mask,
    slices: Sequence[int],
    *,
    outlines: Sequence[Outline] = (),
    columns: int = 8,
    panel_px: int = 200,
    side_is_known: bool = True,
) -> PIL.Image.Image:
    """Slices of an image on an axial grid, side by side. Whatever lies outside ``shown`` is black."""
    spacing_mm = image.grid.spacing_mm
    box = bounding_box(shown.values, np.ceil(4 / spacing_mm).astype(int))[1:]
    height_mm, width_mm = np.array(shown.values[0][box].shape) * spacing_mm[1:]
    size = (panel_px, max(round(panel_px * height_mm / width_mm), 1))
    columns = min(columns, len(slices))
    sheet = PIL.Image.new("RGB", (size[0] * columns, size[1] * -(-len(slices) // columns)))
    draw, letters = PIL.ImageDraw.Draw(sheet), font(max(panel_px // 15, 11))
    doubt = "" if side_is_known else "?"
    for place, number in enumerate(slices):
        colours = scale.paint(image.values[number][box]) * shown.values[number][box][..., None]
        panel = PIL.Image.fromarray(colours).resize(size, PIL.Image.Resampling.BILINEAR)
        for outline in outlines:
            _draw_outline(panel, outline.mask.values[number][box], outline)
        x, y = place % columns * size[0], place // columns * size[1]
        sheet.paste(panel, (x, y))
        draw.rectangle((x, y, x + size[0], y + size[1]), outline=(56, 56, 56))
        draw.text((x + 5, y + 3), "R" + doubt, "white", letters)
        draw.text((x + size[0] - 5, y + 3), "L" + doubt, "white", letters, anchor="ra")
        draw.text((x + 5, y + size[1] - 3), str(number + 1), "silver", letters, anchor="ld")
    return sheet


def data_url(picture: PIL.Image.Image) -> str:
    """The picture as text that a page can hold."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _draw_outline(panel: PIL.Image.Image, inside: Array, outline: Outline) -> None:
    if not inside.any():
        return
    enlarged = PIL.Image.fromarray(inside * np.uint8(255)).resize(panel.size, PIL.Image.Resampling.BILINEAR)
    solid = np.pad(np.asarray(enlarged) > 110, 1)
    interior = solid[1:-1, 1:-1] & solid[:-2, 1:-1] & solid[2:, 1:-1] & solid[1:-1, :-2] & solid[1:-1, 2:]
    opacity = np.where(interior, np.uint8(255 * outline.tint), solid[1:-1, 1:-1] * np.uint8(255))
    panel.paste(outline.colour, mask=PIL.Image.fromarray(opacity))


@cache
def font(size_px: int) -> PIL.ImageFont.FreeTypeFont | PIL.ImageFont.ImageFont:
    return PIL.ImageFont.load_default(size_px)
