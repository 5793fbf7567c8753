"""What the slice viewer in a patient's report is given."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from isal import isal_zlib

from ..base.arrays import Array
from ..image import Image, Mask
from ..image.morphology import bounding_box
from .slices import COLOURS, Scale

# Where a study keeps the one copy of NiiVue that its patients' reports share.
SHARED_SCRIPT = "viewer.js"
_MOST_VOXELS = 450_000
_NOT_MEASURED = -32768


def niivue_script() -> str:
    """NiiVue, under its licence."""
    folder = files(__package__) / "niivue"
    licence, code = ((folder / name).read_text(encoding="utf-8") for name in ("LICENSE", "niivue-0.69.0.umd.js"))
    return f"/*\n{licence}*/\n{code}"


def viewer_data(layers: Mapping[str, tuple[str, str, Scale, Image]], masks: Mapping[str, Mask]) -> dict[str, Any]:
    """The brain alone, so that no face is in the page. A layer is a label, a unit, a scale and an image."""
    brain, regions = masks["brain"], [name for name in ("penumbra", "core") if name in masks]
    box = (slice(None), *bounding_box(brain.values, 3)[1:])
    # A very large brain volume is thinned, to keep the page small.
    step = int(np.ceil(np.sqrt(brain.count / _MOST_VOXELS)))
    box = (box[0], *(slice(part.start, part.stop, step) for part in box[1:]))
    inside, grid = brain.values[box], brain.grid

    def layer(label: str, unit: str, scale: Scale, image: Image) -> dict[str, Any]:
        decimals = int(np.ceil(np.log10(50 / (scale.high - scale.low))))
        counts = np.nan_to_num(image.values[box][inside] * 10.0**decimals, nan=_NOT_MEASURED).clip(_NOT_MEASURED, 32767)
        return {
            "label": label,
            "unit": unit,
            "decimals": decimals,
            "values": _packed(np.rint(counts).astype("<i2")),
        } | vars(scale)

    # One bit for the brain, then one for each region.
    bits = sum(((masks[name].values[box] & inside) * (2 << n) for n, name in enumerate(regions)), 1 * inside)
    return {
        "size": inside.shape[::-1],
        "spacing": (grid.spacing_mm * [1, step, step])[::-1].tolist(),
        "bits": _packed(bits.astype(np.uint8)),
        "layers": {name: layer(*parts) for name, parts in layers.items()},
        "regions": [{"name": name, "colour": COLOURS[name]} for name in regions],
        "first": int((bits > 1).sum(axis=(1, 2)).argmax() if (bits > 1).any() else len(bits) // 2),
    }


def _packed(values: Array) -> str:
    return base64.b64encode(isal_zlib.compress(values.tobytes(), 1)).decode()
