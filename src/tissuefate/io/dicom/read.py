"""3D images and diffusion scans from DICOM."""

from pathlib import Path

import numpy as np

from ...base.arrays import Array
from ...base.errors import InputError
from ...base.notes import Notes
from ...image import Image
from ..holes import slice_names
from ..values import AIR_HU
from .export import open_export
from .frames import IMAGE, MAP, Frame
from .pixels import read_volumes
from .plan import is_missing, planes_of
from .stacks import LOWEST_DIFFUSION_B, Stack

_BRAIN_ADC_MM2_S = 0.8e-3


def read_dicom_image(path: Path, notes: Notes, series: int | None) -> Image:
    export = open_export(path, join=False)
    is_lone = len(export.stacks) == 1 or series is not None

    def fits(stack: Stack) -> bool:
        return stack.kind.role in (IMAGE, MAP) and stack.repeats == 1 and (is_lone or len(stack.slices) > 1)

    stack = export.choose(fits, "single 3D image", series, notes)
    if len(stack.frames) > len(stack.slices):
        notes.add("Some positions were imaged more than once. One image of each was read.")
    (image,) = _volumes(path, stack, [[max(frames, key=_recency)] for frames in stack.slices], notes)
    return image


def read_dicom_diffusion(path: Path, notes: Notes, series: int | None) -> tuple[list[Image], list[float] | None, Array]:
    """The volumes, their b-values and their gradient directions."""
    export = open_export(path, join=False)
    # Without b-values to go by, any MR series might be the one.
    is_tagged = any(s.is_diffusion and not s.is_map and series in (None, *s.numbers) for s in export.stacks)

    def fits(stack: Stack) -> bool:
        is_scan = stack.kind.role == IMAGE and stack.kind.modality != "CT" and not stack.is_map
        return is_scan and (stack.is_diffusion or not is_tagged)

    stack = export.choose(fits, "diffusion scan", series, notes)
    stack = _with_unweighted(stack, export.stacks, notes).as_signal()
    # GE and older Siemens scanners leave the tag out where b is 0.
    slices = [sorted(frames, key=lambda f: (round(f.b_value or 0), _recency(f)[1])) for frames in stack.slices]
    b_values = [frame.b_value or 0.0 for frame in slices[0]]
    if any(
        len(row) != len(b_values) or not np.allclose([f.b_value or 0 for f in row], b_values, atol=10) for row in slices
    ):
        raise InputError(
            f"{path}: the slices of {stack.name} don't all have the same b-values, so images are missing. "
            "Export it again."
        )
    images = _volumes(path, stack, slices, notes)
    directions = np.array([frame.direction for frame in slices[0]])
    if not is_tagged:
        return images, None, directions
    b_values = _true_b_values(images, slices[0], notes)
    order = np.argsort(np.round(b_values), kind="stable")
    return [images[number] for number in order], sorted(b_values, key=round), directions[order]


def _true_b_values(images: list[Image], frames: list[Frame], notes: Notes) -> list[float]:
    """GE gives later b = 0 volumes the series' b-value and no gradient. So it does a trace image, which is darker."""
    stated = np.array([frame.b_value or 0.0 for frame in frames])
    doubtful = np.array([frame.has_no_gradient for frame in frames]) & (stated >= LOWEST_DIFFUSION_B)
    if not doubtful.any():
        return stated.tolist()
    head = images[0].values > images[0].values.mean()
    levels = np.array([image.values.sum(where=head) for image in images])
    true = stated.copy()
    for number in np.flatnonzero(doubtful):
        darkest = levels[stated <= stated[number]].min()
        # Halfway, on a log scale, between weighted and unweighted brain.
        if levels[number] > darkest * np.exp(min(stated[number], 1000) * _BRAIN_ADC_MM2_S / 2):
            true[number] = 0
    if count := np.count_nonzero(true != stated):
        notes.add(f"Volumes with a b-value but no gradient and no loss of signal were taken as b = 0: {count}.")
    return true.tolist()


def _with_unweighted(stack: Stack, stacks: list[Stack], notes: Notes) -> Stack:
    """Add the b = 0 volume if it was exported as a series of its own."""

    def is_unweighted(other: Stack) -> bool:
        return not other.is_diffusion and all(frame.b_value is not None for frame in other.frames)

    others = [other for other in stacks if other.kind == stack.kind and other.repeats == 1 and is_unweighted(other)]
    if len(others) != 1 or any((frame.b_value or 0) < LOWEST_DIFFUSION_B for frame in stack.frames):
        return stack
    notes.add(f"The unweighted volume was taken from {others[0].name}.")
    frames = others[0].frames + stack.frames
    if frames[0].slope != frames[-1].slope and not all(frame.scale_slope for frame in frames):
        notes.add("The unweighted series has another rescale slope, so the ADC may be off by a constant.", "review")
    return Stack(stack.kind, frames)


def _recency(frame: Frame) -> tuple[bool, tuple[float, ...]]:
    return frame.is_whole, tuple(number or 0 for number in frame.counters)


def _volumes(where: Path, stack: Stack, slices: list[list[Frame]], notes: Notes) -> list[Image]:
    """One image for each place in the slices' lists."""
    cells = np.array(slices, object).T
    planes = planes_of(where, stack, slices, len(cells), notes)
    missing, outside = is_missing(cells), AIR_HU if stack.kind.modality == "CT" and not stack.is_map else 0
    volumes = list(read_volumes(where, cells, missing, notes))
    if missing.any():
        raise InputError(
            f"{where}: in {stack.name}, {slice_names(missing.sum(axis=0) > 0)} can't be read. Export it again."
        )
    return [Image(planes.resample(volume, outside), planes.grid) for volume in volumes]
