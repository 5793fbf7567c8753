"""From stored pixels to measured values, one volume at a time."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from math import prod
from pathlib import Path

import numpy as np
from pydicom.encaps import generate_frames

from ...base.arrays import Array, Bools
from ...base.errors import InputError
from ...base.notes import Notes
from ...base.parallel import blocks, cores, thread_map
from ..values import AIR_HU, HIGHEST_HU, PADDING_NOTE
from .decode import Decoders, Job
from .elements import open_pixels
from .frames import Frame, Source
from .members import UNREADABLE

_USUAL_PADDING = (-2000, -2048, -32768)
# A file that holds many images may have to be unpacked from its start, so it is opened once for this many voxels.
_BATCH_VOXELS = 100_000_000
Targets = list[tuple[Frame, Array]]


def read_volumes(where: Path, cells: Array, missing: Bools, notes: Notes) -> Iterator[Array]:
    """A volume for each row of ``cells`` (volume, slice). What can't be read is 0, and is added to ``missing``."""
    frames: list[Frame] = [frame for frame in cells.flat if frame]
    layout, shape = frames[0].source.layout, (cells.shape[1], *frames[0].kind.shape)
    is_whole = all(f.kind.modality == "CT" and f.slope == 1 and f.intercept.is_integer() for f in frames)
    dtype = np.int16 if is_whole and all(f.source.layout.dtype[1] != "f" for f in frames) else np.float32
    with closing(Decoders()) as pool:
        for rows in blocks(len(cells), 1 + (layout.frames > 1) * _BATCH_VOXELS // prod(shape)):
            batch, values = cells[rows], np.empty((len(cells[rows]), *shape), dtype)
            places = zip(*np.nonzero(~missing[rows]), strict=True)
            done = _load([(batch[place], values[place]) for place in places], pool)
            missing[rows] = [[frame not in done for frame in row] for row in batch]
            values[missing[rows]] = 0
            if any(done.values()):
                notes.add(PADDING_NOTE)
            if layout.is_compressed and missing.all():
                raise InputError(
                    f"{where}: no image could be decoded from transfer syntax {layout.syntax}. "
                    "Export it uncompressed, or as JPEG lossless, JPEG-LS, JPEG 2000 or RLE."
                )
            yield from values


def _load(targets: Targets, pool: Decoders) -> dict[Frame, bool]:
    """Fill each frame's 2D target. The result holds the frames that could be read, and whether they had padding."""
    files: dict[Source, dict[int, Targets]] = defaultdict(lambda: defaultdict(list))
    for frame, target in targets:
        files[frame.source][frame.counters.in_file].append((frame, target))
    done: dict[Frame, bool] = {}

    def place(stored: Array, wanted: Targets) -> None:
        for frame, target in wanted:
            (top, left), (rows, columns) = frame.tile, frame.kind.shape
            done[frame] = _convert(stored[top : top + rows, left : left + columns], frame, target)

    def read_plain(sources: list[Source]) -> None:
        for source in sources:
            for index, stored in _plain_frames(source, sorted(files[source])):
                place(stored, files[source][index])

    plain = [source for source in files if not source.layout.is_compressed]
    thread_map(read_plain, [plain[block] for block in blocks(len(plain), -(-len(plain) // cores()) or 1)])

    jobs = (
        (job, files[source][index])
        for source in files
        if source.layout.is_compressed
        for index, job in _compressed_frames(source)
        if index in files[source]
    )
    while batch := list(islice(jobs, 32 * cores())):
        for decoded, (_, wanted) in zip(pool.decode([job for job, _ in batch]), batch, strict=True):
            if decoded is not None:
                place(decoded, wanted)
    return done


def checksum(frame: Frame) -> int | None:
    """Of a frame's stored bytes, to tell a resent copy from another image. None if they can't be read."""
    source, index = frame.source, frame.counters.in_file
    if source.layout.is_compressed:
        return next((zlib.crc32(job[1]) for number, job in _compressed_frames(source) if number == index), None)
    return next((zlib.crc32(stored.data) for _, stored in _plain_frames(source, [index])), None)


def _plain_frames(source: Source, indices: list[int]) -> Iterator[tuple[int, Array]]:
    layout = source.layout
    stored = np.empty((layout.rows, layout.columns), layout.dtype)
    with suppress(*UNREADABLE), open_pixels(source.member, layout.syntax) as file:
        for index in indices:
            file.seek(source.pixel_offset + index * layout.frame_bytes)
            if file.readinto(stored.view(np.uint8).data.cast("B")) == layout.frame_bytes:  # type: ignore[attr-defined]
                yield index, stored


def _compressed_frames(source: Source) -> Iterator[tuple[int, Job]]:
    # A damaged file ends early, whatever pydicom raises.
    with suppress(Exception), source.member.open() as file:
        file.seek(source.pixel_offset)
        yield from enumerate(
            (source.layout, data) for data in generate_frames(file, number_of_frames=source.layout.frames)
        )


def _convert(stored: Array, frame: Frame, target: Array) -> bool:
    """Rescale into ``target``, and say whether CT padding was turned into air."""
    is_ct = frame.kind.modality == "CT"
    if stored.dtype.kind == "f":
        stored = np.where(np.isfinite(stored), stored, AIR_HU if is_ct else 0)
    low, high = stored.min().item(), stored.max().item()
    padding = _padding(stored, frame, low, high) if is_ct else None
    bits = frame.source.layout.bits_stored
    if stored.dtype.kind != "f" and max(high, ~low) >> (bits - (stored.dtype.kind == "i")):
        # The bits above BitsStored may hold an overlay, or lack the sign.
        spare = 8 * stored.itemsize - bits
        stored = (stored << spare) >> spare
        low, high = stored.min().item(), stored.max().item()

    slope, intercept = frame.slope, frame.intercept
    low, high = sorted((low * slope + intercept, high * slope + intercept))
    if target.dtype == np.int16 and max(-low, high, abs(intercept)) < 2**15:
        # Whatever wraps around on the way, the sum is right, since it is known to fit.
        values = np.add(stored, np.int16(intercept), out=target, dtype=np.int16, casting="unsafe")
    else:
        values = stored * slope + intercept if stored.dtype.kind != "f" else stored.astype(float) * slope + intercept
    if is_ct and low < AIR_HU:
        np.maximum(values, AIR_HU, out=values)
    if is_ct and high > HIGHEST_HU:
        values[values > HIGHEST_HU] = AIR_HU
    if padding is not None:
        values[padding] = AIR_HU
    if values is not target:
        target[:] = values
    return is_ct and (padding is not None or low < AIR_HU or high > HIGHEST_HU)


def _padding(stored: Array, frame: Frame, low: float, high: float) -> Array | None:
    """The padding that merely raising the lowest values to air wouldn't catch."""
    corner = stored[0, 0].item()
    first, last = frame.source.padding or ((corner, corner) if corner in _USUAL_PADDING else (np.inf, np.inf))
    if first > high or last < low:
        return None
    first_hu, last_hu = sorted((first * frame.slope + frame.intercept, last * frame.slope + frame.intercept))
    is_clipped = last_hu <= AIR_HU and -first <= 2 ** (frame.source.layout.bits_stored - 1)
    # A declared value among those of brain would punch holes in it.
    is_tissue = first_hu < 100 and last_hu > -100
    return None if is_clipped or is_tissue else (stored >= first) & (stored <= last)
