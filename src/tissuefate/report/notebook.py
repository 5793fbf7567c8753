"""Pictures for notebooks."""

from collections.abc import Mapping

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..base.errors import InputError
from ..image import Image, Mask
from .figures import panels
from .patient import layers_of
from .slices import COLOURS, Outline, montage, spread_slices


def plot_map(name: str, parts: Mapping[str, Image | Mask], modality: str, side_is_known: bool) -> Figure:
    """One of the report's layers on up to 12 slices, with the regions outlined."""
    layers, masks = layers_of(parts, modality), {key: part for key, part in parts.items() if isinstance(part, Mask)}
    if name not in layers:
        raise InputError(f"There is no map {name!r} to plot. Choose from: {', '.join(layers) or 'none'}.")
    label, unit, scale, image = layers[name]
    regions = [region for region in ("penumbra", "core") if region in masks]
    outlines = [Outline(masks[region], COLOURS[region]) for region in regions]
    slices = spread_slices(masks["brain"], 12)
    sheet = montage(
        image, scale, masks["brain"], slices, outlines=outlines, columns=4, panel_px=280, side_is_known=side_is_known
    )
    figure, (axes,) = panels(width_in=9, height_in=0.5 + 8 * sheet.height / sheet.width)
    axes.imshow(sheet)
    axes.set_axis_off()
    colours = LinearSegmentedColormap.from_list(name, np.divide(scale.colours, 255))
    title = f"{label} ({unit})" if unit else label
    figure.colorbar(ScalarMappable(Normalize(scale.low, scale.high), colours), ax=axes, label=title)
    keys = [Patch(fill=False, edgecolor=tuple(np.divide(COLOURS[region], 255)), label=region) for region in regions]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure
