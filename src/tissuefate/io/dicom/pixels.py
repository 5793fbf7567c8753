"""From stored pixels to measured values, written straight to their place in the result."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from ...base.arrays import Array
from ...base.parallel import blocks, cores, thread_map
from ..values import AIR_HU, HIGHEST_HU, store
from .decode import Job, compressed_frames, decoders
from .elements import open_pixels
from .frames import Frame, Source
from .members import UNREADABLE

_USUAL_PADDING = (-2000, -2048, -32768)
Targets = list[tuple[Frame, Array]]


def load_pixels(targets: Targets) -> dict[Frame, bool]:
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
    thread_map(read_plain, [plain[block] for block in blocks(len(plain), 1 + len(plain) // (8 * cores()))])

    jobs = (
        (job, files[source][index])
        for source in files
        if source.layout.is_compressed
        for index, job in _compressed_frames(source)
        if index in files[source]
    )
    with decoders() as pool:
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
    with suppress(*UNREADABLE), source.member.open() as file:
        file.seek(source.pixel_offset)
        yield from enumerate((source.layout, data) for data in compressed_frames(file, source.layout))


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
    fits = (
        stored.dtype.kind != "f" and slope == 1 and intercept.is_integer() and max(-low, high, abs(intercept)) < 2**15
    )
    if fits and target.dtype == np.int16:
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
        store(target, values)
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
