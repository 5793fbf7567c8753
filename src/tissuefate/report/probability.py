"""Pictures of probability maps and predicted masks."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from ..image import Image, Mask
from .slices import CHANCE, COLOURS, Outline, Panels, Scale, montage

SCALE = Scale(0, 1, CHANCE)


def label_of(name: str) -> str:
    """P(core) for ``p_core``, and P(infarct), NR for ``p_infarct_NR``."""
    event, _, group = name.removeprefix("p_").partition("_")
    return f"P({event}), {unquote(group)}" if group else f"P({event})"


def probability_pictures(
    parts: Mapping[str, Image | Mask], side_is_known: bool, slices: Sequence[int] = (), numbers: Sequence[str] = ()
) -> dict[str, tuple[str, Scale, Panels]]:
    """The label, scale and picture of each probability among ``parts``, which are axial, with its mask outlined."""
    pictures = {}
    for name, image in parts.items():
        if not (isinstance(image, Image) and name.startswith("p_")) or name.startswith("p_saved_"):
            continue
        shown = brain if isinstance(brain := parts.get("brain"), Mask) else image.measured().filled()
        # P(core) isn't where the core mask comes from.
        mask = parts.get(name.removeprefix("p_")) if name.startswith("p_infarct_") else None
        outlines = [Outline(mask, COLOURS["mask"])] if isinstance(mask, Mask) else []
        strip = montage(image, SCALE, shown, slices, outlines, side_is_known=side_is_known, numbers=numbers)
        pictures[name] = label_of(name), SCALE, strip
    return pictures
