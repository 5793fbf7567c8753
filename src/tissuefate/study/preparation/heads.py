"""The image that a scan is aligned by."""

from pathlib import Path

import numpy as np

from ...anatomy.defacing import defaced
from ...anatomy.registration.view import View
from ...base.errors import InputError
from ...base.notes import Notes
from ...base.spelling import named, renamed
from ...diffusion.adc import geometric_mean, near_b_1000
from ...image import Image
from ...io.images import read_image
from ...io.memory import path_of
from ...io.read import read_diffusion, read_scan
from ...io.scan import Scan


def without_own_face(moving: Image) -> Image:
    """For an alignment that can't be trusted, which may put the face where the fixed scan has its brain."""
    return defaced(moving, View.of(moving).brain)


def read_head(path: str | Path | Image | Scan, series: int | None, setting: str) -> tuple[Image, Notes]:
    """The image to align by, and what its reader said. ``setting`` is what the caller's user picks a series with."""
    if isinstance(path, Image | Scan):
        return path if isinstance(path, Image) else _start_of(path), Notes()
    refusals = []
    for read in (read_image, _weighted_image, _first_frame):
        notes = Notes()
        try:
            with renamed(series=setting):
                return read(path, notes, series=series), notes
        except InputError as refusal:
            refusals.append(str(refusal))
    # Where several series would do, that is the cause, whichever reader met them.
    raise InputError(next((text for text in refusals if named[setting] in text), refusals[0]))


def _weighted_image(path: str | Path, notes: Notes, *, series: int | None) -> Image:
    diffusion = read_diffusion(path, notes, series=series)
    if diffusion.b_values is None:
        raise InputError(f"{path_of(path)}: no b-values were found.")
    notes.add("A diffusion series was aligned by its image nearest b = 1000 s/mm².")
    return geometric_mean(diffusion.images, near_b_1000(np.array(diffusion.b_values)))


def _first_frame(path: str | Path, notes: Notes, *, series: int | None) -> Image:
    about_series = Notes()
    scan = read_scan(path, about_series, series=series)
    # Doubts about a time course are none about its first frame.
    for note in about_series.remarks:
        notes.add(note.text)
    notes.add("A time series was aligned by its first frame.")
    return _start_of(scan)


def _start_of(scan: Scan) -> Image:
    frames = scan.full_size
    return Image(next(iter(frames.read())), frames.grid).resampled_to(scan.stored_grid)
