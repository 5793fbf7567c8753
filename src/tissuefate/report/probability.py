"""Pictures of probability maps and predicted masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..image import Image, Mask
from .slices import TIME, Outline, Scale, data_url, montage, spread_slices

SCALE = Scale(0, 1, TIME)


def probability_pictures(parts: Mapping[str, Image | Mask], side_is_known: bool) -> dict[str, Any]:
    """What templates/probability.html shows: each probability among ``parts``, which are axial, and their scale."""
    urls = {}
    for name, image in parts.items():
        if not (isinstance(image, Image) and name.startswith("p_")) or name.startswith("p_saved_"):
            continue
        shown = brain if isinstance(brain := parts.get("brain"), Mask) else image.measured().filled()
        urls[name] = data_url(
            montage(image, SCALE, shown, spread_slices(shown, 8), panel_px=170, side_is_known=side_is_known)
        )
    return {"urls": urls, "scale": SCALE}


def prediction_picture(head: Image, brain: Mask, infarct: Mask, predicted: Mask, side_is_known: bool) -> str:
    """Both masks on the slices with the most infarct."""
    slices = sorted(np.argsort(-infarct.values.sum(axis=(1, 2)), kind="stable")[:5].tolist())
    outlines = [Outline(predicted, (255, 64, 160), 0.3), Outline(infarct, (255, 225, 60))]
    grey = Scale.grey_for(head, brain)
    return data_url(montage(head, grey, brain, slices, outlines=outlines, side_is_known=side_is_known))
