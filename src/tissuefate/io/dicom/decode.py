"""Compressed frames, decoded in other processes: gdcm holds the GIL, and can abort on damaged data."""

import os
import warnings
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder

from ...base.arrays import Array
from ...base.parallel import cores
from ...base.workers import worker_pool

_RLE = "1.2.840.10008.1.2.5"
# pydicom would try gdcm first for these, which takes half as long again.
_JPEG_LS = ("1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81")
_PATIENCE_S = 60


class PixelLayout(NamedTuple):
    """How a file stores its pixels."""

    syntax: str
    is_compressed: bool
    frames: int
    rows: int
    columns: int
    dtype: str
    bits_stored: int

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * int(self.dtype[2:])


Job = tuple[PixelLayout, bytes]


class Decoders:
    """One process for each core, replaced whenever one of them dies or hangs."""

    def __init__(self) -> None:
        self._pool: Any = None

    def decode(self, jobs: list[Job]) -> list[Array | None]:
        """The stored values of each frame, or None for a damaged one."""
        self._pool = self._pool or worker_pool(cores(), {"OMP_NUM_THREADS": "1"}, _silence)
        results: list[Array | None] = []
        try:
            for future in [self._pool.submit(_decode, job) for job in jobs]:
                results.append(future.result(_PATIENCE_S))
        except (BrokenExecutor, TimeoutError):
            self.close()
            # Any frame that was under way may be to blame, so those are tried alone.
            rest = jobs[len(results) :]
            if len(jobs) == 1:
                return [None]
            for job in rest[: 2 * cores()]:
                results += self.decode([job])
            results += self.decode(rest[2 * cores() :])
        return results

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def _silence() -> None:
    """Keep the codecs' complaints and crash dumps off the terminal. A damaged frame is reported as a note."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _decode(job: Job) -> Array | None:
    layout, data = job
    # A JPEG decoder paints grey over whatever is cut off, so the end-of-image marker has to be there.
    if layout.syntax != _RLE and b"\xff\xd9" not in data[-16:]:
        return None
    options: dict[str, Any] = {
        "decoding_plugin": "pyjpegls" if layout.syntax in _JPEG_LS else "",
        "rows": layout.rows,
        "columns": layout.columns,
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_representation": int(layout.dtype[1] == "i"),
        "bits_allocated": 8 * int(layout.dtype[2:]),
        "bits_stored": layout.bits_stored,
    }
    with suppress(Exception):
        return get_decoder(layout.syntax).as_array(encapsulate([data]), raw=True, **options)[0]
    return None
