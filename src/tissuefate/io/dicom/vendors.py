"""What Siemens, GE and Philips keep in private tags: b-values, clocks and the layout of a mosaic."""

import re
import struct
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Array
from . import tags
from .elements import Elements

_SIEMENS, _GE = b"SIEMENS MR HEADER", b"GEMS_ACQU_01"


def b_value(data: Elements) -> float | None:
    """In s/mm²."""
    if (standard := data.binary(tags.B_VALUE, "d")) is not None:
        return standard
    if (siemens := data.number(data.private(0x0019, _SIEMENS, 0x0C))) is not None:
        return siemens
    if (ge := data.number(data.private(0x0043, b"GEMS_PARM_01", 0x39))) is not None:
        # Some releases add a multiple of 10⁹.
        return ge % 1e5
    if (philips := data.binary(data.private(0x2001, b"PHILIPS IMAGING DD 001", 0x03), "f")) is not None:
        return philips
    # Anonymisers remove private tags, but leave Siemens' sequence name, such as *ep_b1000t.
    if named := re.search(r"(?:ep|re)_b(\d+)(?![\d_])", data.text(tags.SEQUENCE_NAME)):
        return float(named[1])
    return next(iter(_csa(data, b"B_value")), None)


def private_clock_s(data: Elements, modality: str) -> float | None:
    """Seconds into the series: GE's mid-scan time for CT; GE's real-time timer or Philips' dynamic time for MRI."""
    if modality == "CT":
        return data.number(data.private(0x0019, _GE, 0x24))
    ge = data.number(data.private(0x0021, b"GEMS_RELA_01", 0x5E))
    return data.binary(data.private(0x2005, b"PHILIPS MR IMAGING DD 001", 0xA0), "f") if ge is None else ge


@dataclass(frozen=True)
class Mosaic:
    """Slices tiled in rows of ``across``: where each begins in LPS, and when it was taken if that is known."""

    across: int
    positions: Array
    delays_s: Array | None


def mosaic(data: Elements, shape: tuple[int, int], orientation: tuple[float, ...]) -> Mosaic | None:
    """None if the tags that lay the tiles out are gone."""
    count = data.binary(data.private(0x0019, _SIEMENS, 0x0A), "H")
    count = int(count or next(iter(_csa(data, b"NumberOfImagesInMosaic")), 0))
    step_mm = data.number(tags.SPACING_BETWEEN_SLICES) or data.number(tags.SLICE_THICKNESS)
    across = int(np.ceil(np.sqrt(max(count, 1))))
    if count < 1 or not step_mm or shape[0] % across or shape[1] % across:
        return None
    right, down = np.reshape(orientation, (2, 3))
    # The position is that of the whole mosaic, as if it were one large slice with the same centre.
    margin_mm = np.array(shape) * (1 - 1 / across) / 2 * data.numbers(tags.PIXEL_SPACING)
    first = data.numbers(tags.POSITION) + margin_mm[0] * down + margin_mm[1] * right
    normal = np.cross(right, down)
    if len(stated := _csa(data, b"SliceNormalVector")) == 3 and normal @ stated < 0:
        normal = -normal
    delays_ms = data.binaries(data.private(0x0019, _SIEMENS, 0x29), "d") or _csa(data, b"MosaicRefAcqTimes")
    delays_s = np.array(delays_ms) / 1000 if len(delays_ms) == count else None
    return Mosaic(across, first + np.arange(count)[:, None] * abs(step_mm) * normal, delays_s)


def _csa(data: Elements, name: bytes) -> tuple[float, ...]:
    """The numbers under one name in Siemens' image header.

    An entry is a name of 64 bytes and five words, the fourth counting its items. An item is four words, the second
    being its length, and then text that is padded to a whole word.
    """
    block = data.raw(data.private(0x0029, b"SIEMENS CSA HEADER", 0x10))
    if (at := block.find(name + b"\0")) < 0:
        return ()
    values = []
    try:
        (count,) = struct.unpack_from("<I", block, at + 76)
        at += 84
        for _ in range(count):
            (length,) = struct.unpack_from("<I", block, at + 4)
            if text := block[at + 16 : at + 16 + length].split(b"\0")[0].strip():
                values.append(float(text))
            at += 16 + length + -length % 4
    except (struct.error, ValueError):
        return ()
    return tuple(values) if np.isfinite(values).all() else ()
