"""Masks, whatever number they hold for "inside" and whatever grid they were drawn on."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..base.arrays import Array, Bools
from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Grid, Image, Mask
from .files import ENDINGS, is_image_file, open_file
from .files.stored import Stored
from .memory import Source, is_path

MaskSource: TypeAlias = Source

_MOST_LABELS = 32


def split_selector(spec: Source) -> tuple[Any, str | None]:
    """The file and what follows its colon. A drive letter's colon and one inside a name are left alone."""
    text = str(spec) if is_path(spec) else ""
    for colon, character in enumerate(text):
        if character == ":" and text[:colon].lower().endswith(ENDINGS):
            return Path(text[:colon]), text[colon + 1 :]
    return Path(text) if text else spec, None


def name_of(spec: MaskSource) -> str:
    return str(spec) if isinstance(spec, str | Path) else f"the {type(spec).__name__} given"


def read_mask(spec: MaskSource, grid: Grid | None, notes: Notes) -> Mask:
    """Read ``file``, ``file:2``, ``file:1+2`` or ``file.seg.nrrd:Core`` onto ``grid``, or with None onto its own."""
    if isinstance(spec, Mask | Image):
        if len(np.unique(spec.values[(inside := np.nan_to_num(spec.values) != 0)])) > 1:
            raise InputError("The Image given has several values, and a mask has one. Threshold it with .above().")
        return _aligned(Mask(inside, spec.grid), grid, name_of(spec), notes)
    path, selector = split_selector(spec)
    if not is_image_file(path):
        raise InputError(f"{path}: a mask must be a NIfTI, NRRD or MHA file. Convert it to one of these.")
    stored = open_file(path, notes)
    mask = Mask(_segments(stored, selector) if stored.segments else _labels(stored, selector), stored.grid)
    return _aligned(mask, grid, str(stored.path), notes, is_placed=stored.side_is_known)


def _segments(stored: Stored, selector: str | None) -> Bools:
    segments = stored.segments
    listing = f"The segments are {', '.join(segments)}. Choose one, as in {stored.path.name}:{next(iter(segments))}."
    if selector is None and len(segments) > 1:
        raise InputError(f"{stored.path}: this file holds several segments. {listing}")
    layers = list(stored.volumes())
    inside = np.zeros(stored.grid.shape, bool)
    for word in segments if selector is None else [selector] if selector in segments else selector.split("+"):
        found = [segments[word]] if word in segments else []
        found = found or [place for name, place in segments.items() if name.lower() == word.strip().lower()]
        found = found or [place for place in segments.values() if str(place[1]) == word.strip()]
        if len(found) != 1 or found[0][0] not in range(len(layers)):
            raise InputError(f"{stored.path}: {word!r} doesn't name one segment. {listing}")
        inside |= layers[found[0][0]] == found[0][1]
    return inside


def _labels(stored: Stored, selector: str | None) -> Bools:
    path = stored.path
    if stored.frames > 1:
        raise InputError(f"{path}: this holds {stored.frames} volumes, and a mask is one. Save the one that you mean.")
    (volume,) = stored.volumes()
    # A mask on a thin-slice CT can have 60 million voxels, nearly all of them zero.
    inside = volume != 0 if volume.dtype.kind != "f" else (volume != 0) & np.isfinite(volume)
    values = _without_scaling_error(volume[inside])
    labels = np.unique(values[values != 0])
    whole = np.array_equal(labels, np.rint(labels))
    # Rescaling can leave "inside" at several close values. Real labels are smaller whole numbers.
    one_label = len(labels) < 2 or (
        np.ptp(labels.astype(float)) < 0.02 * labels[-1] and (not whole or labels[0] > 30_000)
    )
    if not one_label and (not whole or (selector is None and len(labels) > _MOST_LABELS)):
        raise InputError(
            f"{path}: this is a continuous image with {len(labels):,} values, not a mask. Threshold it first."
        )
    if (selector is None and one_label) or not len(labels):
        inside[inside] = values != 0
        return inside
    listing = (
        f"Its labels are {', '.join(f'{label:g}' for label in labels[:_MOST_LABELS])}. "
        f"Choose among them, as in {path.name}:{labels[0]:g} or, for several, {path.name}:1+2."
    )
    if selector is None:
        raise InputError(f"{path}: this mask holds several labels. {listing}")
    words = [word.strip() for word in selector.split("+")]
    if absent := [word for word in words if not word.isdecimal() or float(word) not in labels]:
        raise InputError(f"{path}: this mask has no label {absent[0]!r}. {listing}")
    inside[inside] = np.isin(values, list(map(float, words)))
    return inside


def _without_scaling_error(values: Array) -> Array:
    """Undo the rounding that a NIfTI slope and intercept leave on zero and on whole labels."""
    if values.dtype.kind != "f":
        return values
    whole, peak = np.rint(values), np.abs(values).max(initial=0)
    return np.where(np.abs(values - whole) < 0.005 * min(peak, 4), whole, values)


def _aligned(mask: Mask, grid: Grid | None, name: str, notes: Notes, *, is_placed: bool = True) -> Mask:
    if grid is None or grid.matches(mask.grid):
        return mask
    if grid.axial().matches(mask.grid.axial()):
        return mask.resampled_to(grid)
    inside = (mask & Mask.full(grid).resampled_to(mask.grid)).volume_ml
    overlaps = inside > 0 if mask.count else (~mask).resampled_to(grid).count > 0
    if not overlaps:
        raise InputError(
            f"{name}: this mask doesn't overlap the image in world coordinates. "
            "Check that it belongs to this scan, or align it with `tissuefate register`."
        )
    notes.add("A mask on another grid was aligned through world coordinates.")
    if not is_placed:
        notes.add("A mask on another grid has no real position in its header, so it may be misplaced.", "review")
    if (outside := mask.volume_ml - inside) >= 0.05:
        notes.add(f"{outside:.1f} mL of a mask of {mask.volume_ml:.1f} mL lie outside the image.")
    return mask.resampled_to(grid)
