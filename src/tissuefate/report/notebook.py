"""One patient's maps as a Matplotlib figure, for a notebook or a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, Protocol, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..base.errors import InputError
from ..image import Grid, Image, Mask
from ..image.quantities import LABELS
from .figures import as_hex, colour_bar_of, literal, panels, show_picture
from .patient import layers_of
from .slices import COLOURS, FLOW, Outline, Scale, montage, slice_numbers, spread_slices

_COLUMNS, _PANEL_PX = 4, 560
_RATIO = Scale(0, 2, FLOW)
_SPARE = [COLOURS[name] for name in ("mask", "infarct", "artery", "vein")]


class Plottable(Protocol):
    """What a figure needs of a ``Patient``."""

    @property
    def grid(self) -> Grid: ...
    @property
    def brain(self) -> Mask: ...
    @property
    def acquisition(self) -> Mapping[str, Any]: ...
    @property
    def parts(self) -> Mapping[str, Image | Mask]: ...
    def image(self, name: str) -> Image | Mask: ...
    def mask(self, name: str) -> Mask: ...


def plot_map(
    patient: Plottable,
    name: str,
    slices: int | Sequence[int] | None,
    overlays: Sequence[str] | Mapping[str, Mask] | None,
    limits: tuple[float, float] | None,
    cmap: str | Colormap | None,
    axes: Axes | None,
) -> Figure:
    """``Patient.plot`` describes the arguments."""
    layers = layers_of(patient.parts, patient.acquisition["modality"])
    known = {key: layer[:3] for key, layer in layers.items()}
    known |= {key: (LABELS[key], "of normal", _RATIO) for key in ("rcbv", "rmtt") if key in patient.parts}
    if name not in known:
        raise InputError(f"There is no map {name!r} to plot. Choose from: {', '.join(known) or 'none'}.")
    (label, unit, scale), grid = known[name], patient.grid.axial()
    brain, numbers = patient.brain.resampled_to(grid), slice_numbers(patient.grid, grid)
    outlines = {
        key: Outline(mask.resampled_to(grid), COLOURS.get(key, spare))
        for (key, mask), spare in zip(_overlays(patient, overlays).items(), cycle(_SPARE))
    }
    image, scale = cast(Image, patient.image(name)).resampled_to(grid), _rescaled(scale, limits, cmap)
    shown = spread_slices(brain, 12) if slices is None else _places(slices, numbers)
    has_side = patient.acquisition["side_is_known"]
    sheet = montage(image, scale, brain, shown, list(outlines.values()), _PANEL_PX, has_side, numbers).sheet(_COLUMNS)
    if axes is None:
        width_in = max(2.5, 1.55 * min(len(shown), _COLUMNS))
        _, (axes,) = panels(width_in=width_in + 0.9, height_in=0.5 + width_in * sheet.height / sheet.width)
    show_picture(axes, sheet)
    label = f"{label} ({unit})" if unit else label
    axes.figure.colorbar(colour_bar_of(scale), cax=axes.inset_axes((1.02, 0, 0.04, 1)), label=label)
    if keys := [Patch(fill=False, edgecolor=as_hex(one.colour)) for one in outlines.values()]:
        axes.legend(keys, map(literal, outlines), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    return axes.figure.figure


def _rescaled(scale: Scale, limits: tuple[float, float] | None, cmap: str | Colormap | None) -> Scale:
    if limits is not None:
        if np.shape(limits) != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
            raise InputError(f"The range {limits} can't be used. Give the lowest value and a higher one.")
        scale = replace(scale, low=limits[0], high=limits[1])
    if isinstance(cmap, str) and cmap not in matplotlib.colormaps:
        raise InputError(
            f"There is no colour map {cmap!r}. Choose from: {', '.join(list(matplotlib.colormaps)[:5])}, …"
        )
    if cmap is None:
        return scale
    colours = matplotlib.colormaps.get_cmap(cmap)(np.linspace(0, 1, 255), bytes=True)
    return replace(scale, colours=tuple(map(tuple, colours[:, :3].tolist())))


def _overlays(patient: Plottable, overlays: Sequence[str] | Mapping[str, Mask] | None) -> Mapping[str, Mask]:
    if overlays is None:
        overlays = [name for name in ("penumbra", "core") if name in patient.parts]
    if isinstance(overlays, Mapping):
        return overlays
    return {name: patient.mask(name) for name in ([overlays] if isinstance(overlays, str) else overlays)}


def _places(slices: int | Sequence[int], numbers: list[str]) -> list[int]:
    """Where each of the scan's slices, counted from 0, lies in axial order."""
    wanted = np.atleast_1d(slices)
    if not wanted.size or wanted.dtype.kind not in "iu" or not ((wanted >= 0) & (wanted < len(numbers))).all():
        raise InputError(f"The slices {slices} can't be shown. Give whole numbers from 0 to {len(numbers) - 1}.")
    return [numbers.index(str(index + 1)) for index in wanted]
