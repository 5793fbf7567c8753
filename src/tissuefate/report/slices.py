"""Pictures of axial slices as a radiologist views them: the patient's left on the right, and marked."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from ..base.arrays import Array
from ..image import Grid, Image, Mask
from ..image.morphology import bounding_box
from ..image.quantities import QUANTITIES, Quantity

Colour = tuple[int, int, int]

_PAGE_PX = 1320
_PANEL_PX_PER_LINE_PX = 180  # so that an outline still shows in a panel that is drawn for print

GREYS: tuple[Colour, ...] = ((0, 0, 0), (255, 255, 255))
# Brightness rises all along these, so they read in print and without colour vision.
FLOW: tuple[Colour, ...] = ((48, 12, 84), (58, 76, 150), (30, 140, 145), (84, 200, 104), (252, 232, 40))
TIME: tuple[Colour, ...] = ((18, 14, 70), (96, 24, 122), (188, 54, 86), (248, 140, 16), (252, 252, 170))
CHANCE: tuple[Colour, ...] = ((8, 20, 52), (20, 70, 190), (40, 160, 240), (150, 230, 250), (255, 255, 255))
NOT_MEASURED: Colour = (128, 128, 128)
COLOURS: dict[str, Colour] = {
    "core": (255, 64, 160),
    "penumbra": (60, 230, 120),
    "infarct": (255, 225, 60),
    "artery": (255, 70, 60),
    "vein": (70, 160, 255),
    "brain": (255, 210, 80),
    "csf": (80, 210, 255),
    "mask": (0, 230, 255),
    "unmeasured": (150, 130, 230),
}
_TINTS = {"unmeasured": 0.5, "penumbra": 0.25, "core": 0.25, "infarct": 0.0}
_font = cache(PIL.ImageFont.load_default)


@dataclass(frozen=True)
class Scale:
    """Colours spread evenly from ``low`` to ``high``. The colour bar has a tick at ``mark``."""

    low: float
    high: float
    colours: tuple[Colour, ...] = GREYS
    mark: float | None = None

    def paint(self, values: Array) -> Array:
        stops = np.linspace(0, 254, len(self.colours))
        table = np.column_stack([np.interp(np.arange(255), stops, channel) for channel in np.transpose(self.colours)])
        level = np.clip((values - self.low) * np.float32(254 / (self.high - self.low)) + 0.5, 0, 254)
        level[np.isnan(level)] = 255
        return np.vstack([table, NOT_MEASURED]).astype(np.uint8).take(level.astype(np.uint8), axis=0)

    @classmethod
    def grey_for(cls, image: Image, brain: Mask, *, is_ct: bool = False) -> "Scale":
        """A CT's brain window. In arbitrary units, typical tissue is no lighter than mid grey, so that tints show."""
        if is_ct:
            return cls(0, 80)
        typical, bright = np.quantile(image.values_in(brain), [0.5, 0.99])
        return cls(0.0, float(f"{max(2 * typical, 1.1 * bright):.2g}") or 1.0)


def _shown_as(name: str, quantity: Quantity, low: float, high: float) -> tuple[str, str, Scale]:
    colours = GREYS if name == "adc" else TIME if quantity.rises_in_ischaemia else FLOW
    unit = "of normal" if quantity.unit == "%" else quantity.unit
    return quantity.label, unit, Scale(low, high, colours, 6 if name == "tmax" else None)


# Each map's label, unit and scale, which is the same for every patient.
MAPS = {name: _shown_as(name, one, *one.shown) for name, one in QUANTITIES.items() if one.shown}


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


def lesion_slices(lesion: Mask, brain: Mask, most: int = 8) -> list[int]:
    """Up to ``most`` slices through the lesion, with their neighbours if it is thin; through the brain if none."""
    if not lesion.count:
        return spread_slices(brain, most)
    through = spread_slices(lesion, most)
    others = sorted(set(spread_slices(brain, brain.grid.shape[0])), key=lambda k: min(abs(k - n) for n in through))
    return sorted(list(dict.fromkeys(through + others))[:most])


def slice_numbers(source: Grid, shown: Grid) -> list[str]:
    """What the source scan calls each slice of an axial grid, counting from 1: "7", or "7-9" for several averaged."""
    steps = shown.index_map(source)[:3]
    axis = int(np.abs(steps[:, 0]).argmax())
    middles = steps[axis] @ [0, *(np.array(shown.shape[1:]) - 1) / 2, 1] + steps[axis, 0] * np.arange(shown.shape[0])
    reach = max(abs(steps[axis, 0]) - 1, 0) / 2
    ends = np.rint(middles[:, None] + [-reach, reach]).clip(0, source.shape[axis] - 1).astype(int) + 1
    return [f"{first}" if first == last else f"{first}-{last}" for first, last in ends]


@dataclass(frozen=True, eq=False)
class Panels:
    """One picture for each slice, so that a narrow page can wrap them."""

    pictures: list[PIL.Image.Image]

    @property
    def columns(self) -> int:
        """How many fill a page's width."""
        return round(_PAGE_PX / self.pictures[0].width)

    @property
    def urls(self) -> list[str]:
        return [data_url(as_jpeg(picture)) for picture in self.pictures]

    def sheet(self, columns: int | None = None) -> PIL.Image.Image:
        """As one picture, by default in one row."""
        count, (width, height) = len(self.pictures), self.pictures[0].size
        columns = min(columns or count, count)
        sheet = PIL.Image.new("RGB", (width * columns, height * -(-count // columns)))
        for place, picture in enumerate(self.pictures):
            sheet.paste(picture, (place % columns * width, place // columns * height))
        return sheet


def montage(
    image: Image,
    scale: Scale,
    shown: Mask,
    slices: Sequence[int] = (),
    outlines: Sequence[Outline] = (),
    panel_px: int = 170,
    side_is_known: bool = True,
    numbers: Sequence[str] = (),
) -> Panels:
    """Slices of an image on an axial grid, by default a page's width of them. Whatever isn't ``shown`` is black."""
    spacing_mm = image.grid.spacing_mm
    box = bounding_box(shown.values, np.ceil(4 / spacing_mm).astype(int))[1:]
    height_mm, width_mm = np.array(shown.values[0][box].shape) * spacing_mm[1:]
    size, pictures = (panel_px, max(round(panel_px * height_mm / width_mm), 1)), []
    for number in slices or spread_slices(shown, 8):
        colours = scale.paint(image.values[number][box]) * shown.values[number][box][..., None]
        pictures.append(panel := PIL.Image.fromarray(colours).resize(size, PIL.Image.Resampling.BILINEAR))
        for outline in outlines:
            _draw_outline(panel, outline.mask.values[number][box], outline)
        marks = _marks(size, "" if side_is_known else "?", numbers[number] if numbers else str(number + 1))
        panel.paste(marks, mask=marks)
    return Panels(pictures)


def lesion_outlines(regions: Mapping[str, Mask]) -> list[Outline]:
    return [Outline(regions[name], COLOURS[name], tint) for name, tint in _TINTS.items() if name in regions]


def lesion_montage(head: Image, grey: Scale, shown: Mask, regions: Mapping[str, Mask], **marks: Any) -> Panels:
    """Those of penumbra, core and infarct that are among ``regions``, in rows that fill a page."""
    slices = spread_slices(shown, 18)
    columns = min((6, 5, 4), key=lambda count: (-(-len(slices) // count), count))
    return montage(head, grey, shown, slices, lesion_outlines(regions), _PAGE_PX // columns, **marks)


def caption(text: str, size_px: int, width_px: int, colour: Colour = (255, 255, 255)) -> PIL.Image.Image:
    strip = PIL.Image.new("RGB", (width_px, size_px * 3 // 2))
    PIL.ImageDraw.Draw(strip).text((4, 4), text, colour, _font(size_px))
    return strip


def stacked(parts: Sequence[PIL.Image.Image], margin_px: int = 0) -> PIL.Image.Image:
    """Each under the one before."""
    tops = list(accumulate((part.height for part in parts), initial=margin_px))
    page = PIL.Image.new("RGB", (max(part.width for part in parts) + 2 * margin_px, tops[-1] + margin_px))
    for part, top in zip(parts, tops, strict=False):
        page.paste(part, (margin_px, top))
    return page


def as_jpeg(picture: PIL.Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return file.getvalue()


def data_url(picture: bytes, kind: str = "jpeg") -> str:
    """The picture as text that a page can hold."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


@lru_cache(32)
def _marks(size: tuple[int, int], doubt: str, number: str) -> PIL.Image.Image:
    """A panel's border, sides and number. Lettering is slow, and every map's panel of a slice has the same."""
    marks, letters = PIL.Image.new("RGBA", size), _font(max(size[0] // 15, 11))
    draw = PIL.ImageDraw.Draw(marks)
    draw.rectangle((0, 0, *size), outline=(56, 56, 56))
    draw.text((5, 3), "R" + doubt, "white", letters)
    draw.text((size[0] - 5, 3), "L" + doubt, "white", letters, "ra")
    draw.text((5, size[1] - 3), number, "silver", letters, "ld")
    return marks


def _draw_outline(panel: PIL.Image.Image, inside: Array, outline: Outline) -> None:
    if not inside.any():
        return
    enlarged = PIL.Image.fromarray(inside * np.uint8(255)).resize(panel.size, PIL.Image.Resampling.BILINEAR)
    interior = solid = np.asarray(enlarged) > 110
    for _ in range(max(panel.width // _PANEL_PX_PER_LINE_PX, 1)):
        padded = np.pad(interior, 1)
        interior = interior & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    opacity = np.where(interior, np.uint8(255 * outline.tint), solid * np.uint8(255))
    panel.paste(outline.colour, mask=PIL.Image.fromarray(opacity))
