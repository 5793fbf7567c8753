"""What Siemens, GE, Philips and United Imaging keep in private tags: gradients, scales, clocks and tiled slices."""

import math
import re
import struct
import zlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from .elements import Elements, tags


class _Block(NamedTuple):
    """A block of private elements: how its maker's name begins, its creator, and the creator's usual tag."""

    maker: str
    creator: str
    usual: int

    def tag(self, data: Elements, element: int) -> int:
        """The tag of one of its elements, or -1. Where an anonymiser removed the creator, the usual place is taken."""
        group = self.usual & 0xFFFF0000
        for block in range(group | 0x10, group | 0x30):
            if block in data and data.text(block).upper() == self.creator:
                return group | (block & 0xFF) << 8 | element
        is_orphan = not data.text(self.usual) and data.text(tags.Manufacturer).upper().startswith(self.maker)
        return group | (self.usual & 0xFF) << 8 | element if is_orphan else -1


_SIEMENS = _Block("SIEMENS", "SIEMENS MR HEADER", 0x00190010)
_SIEMENS_CSA = _Block("SIEMENS", "SIEMENS CSA HEADER", 0x00290010)
_GE_ACQUISITION = _Block("GE", "GEMS_ACQU_01", 0x00190010)
_GE_RELATION = _Block("GE", "GEMS_RELA_01", 0x00210010)
_GE_SERIES = _Block("GE", "GEMS_SERS_01", 0x00250010)
_GE_PARAMETERS = _Block("GE", "GEMS_PARM_01", 0x00430010)
_PHILIPS = _Block("PHILIPS", "PHILIPS IMAGING DD 001", 0x20010010)
_PHILIPS_MR = _Block("PHILIPS", "PHILIPS MR IMAGING DD 001", 0x20050010)
_UIH = _Block("UIH", "IMAGE PRIVATE HEADER", 0x00650010)
_PHILIPS_FRAME_GROUP = 0x2005140F
# Gradient tables are rounded, so a length this near to 0 or 1 is taken as that.
_GRADIENT_ROUNDING = 0.03
_LONGEST_PROTOCOL_BYTES = 1_000_000
# GE's code for the image that combines all directions.
_GE_COMBINED = 15
NO_DIRECTION = (math.nan,) * 3


def b_value(data: Elements) -> float | None:
    """In s/mm²."""
    standard = data.binary(tags.DiffusionBValue, "d")
    if (ge := data.number(_GE_PARAMETERS.tag(data, 0x39))) is not None:
        # Some releases add a multiple of 10⁹. GE states the highest shell, and makes others by shorter gradients.
        nominal, length = ge % 1e5, gradient_length(data) or 1
        if standard in (None, nominal):
            return float(round(nominal * length**2)) if length < 1 - _GRADIENT_ROUNDING else nominal
    stated = (
        standard,
        data.number(_SIEMENS.tag(data, 0x0C)),
        data.binary(_PHILIPS.tag(data, 0x03), "f"),
        data.binary(_UIH.tag(data, 0x09), "d"),
    )
    if (first := next((b for b in stated if b is not None), None)) is not None:
        return first
    # Anonymisers remove private tags, but leave Siemens' sequence name, such as *ep_b1000t.
    if named := re.search(r"(?:ep|re)_b(\d+)(?![\d_])", data.text(tags.SequenceName)):
        return float(named[1])
    return next(iter(_csa(data, b"B_value")), None)


def gradient_length(data: Elements) -> float | None:
    """Of GE's diffusion gradient, as a share of the strongest. It is 0 for a trace image as for b = 0."""
    length = math.hypot(*(parts := _ge_gradient(data)))
    return None if len(parts) != 3 else length * (length > _GRADIENT_ROUNDING)


def direction(data: Elements) -> tuple[float, ...]:
    """Of the diffusion gradient, in the vendor's own frame: zero for a trace image, and NaN if it isn't stated."""
    if (
        data.text(tags.DiffusionDirectionality) == "ISOTROPIC"
        or "TRACEW" in data.text(tags.ImageType)
        or data.binary(_GE_PARAMETERS.tag(data, 0x30), "h") == _GE_COMBINED
        or gradient_length(data) == 0
    ):
        return 0.0, 0.0, 0.0
    canon = re.search(r"b=\d+\((-?\d\.\d+),(-?\d\.\d+),(-?\d\.\d+)\)", data.text(tags.ImageComments))
    stated = (
        *(
            part.binaries(tags.DiffusionGradientOrientation, "d")
            for part in (*data.items_of(tags.DiffusionGradientDirectionSequence), data)
        ),
        data.binaries(_SIEMENS.tag(data, 0x0E), "d") or _csa(data, b"DiffusionGradientDirection"),
        _ge_gradient(data),
        tuple(part for element in (0xB0, 0xB1, 0xB2) for part in data.binaries(_PHILIPS_MR.tag(data, element), "f")),
        data.binaries(_UIH.tag(data, 0x37), "d"),
        tuple(map(float, canon.groups())) if canon else (),
    )
    return next((parts for parts in stated if len(parts) == 3), NO_DIRECTION)


def _ge_gradient(data: Elements) -> tuple[float, ...]:
    return tuple(part for element in (0xBB, 0xBC, 0xBD) for part in data.numbers(_GE_ACQUISITION.tag(data, element)))


def scale_slope(data: Elements) -> float | None:
    """Philips' stored value for a signal of 1, set anew for each series. The rescale slope doesn't undo it."""
    slopes = (part.binary(_PHILIPS_MR.tag(part, 0x0E), "f") for part in (*data.items_of(_PHILIPS_FRAME_GROUP), data))
    return next(filter(None, slopes), None)


def private_clock_s(data: Elements, modality: str) -> float | None:
    """Seconds into the series: GE's mid-scan time for CT; GE's real-time timer or Philips' dynamic time for MRI."""
    if modality == "CT":
        return data.number(_GE_ACQUISITION.tag(data, 0x24))
    # GE writes 0 where its timer wasn't read.
    return data.number(_GE_RELATION.tag(data, 0x5E)) or data.binary(_PHILIPS_MR.tag(data, 0xA0), "f")


def pause_s(data: Elements) -> float:
    """GE's group delay: a pause after each volume, which its RepetitionTime leaves out."""
    return max(data.binary(_GE_PARAMETERS.tag(data, 0x7C), "f") or 0, 0)


def slice_delays_s(data: Elements) -> Array | None:
    """When each slice of GE's echo-planar volume is excited, in the order of their numbers, from the protocol block."""
    block = data.raw(_GE_SERIES.tag(data, 0x1B))
    with suppress(zlib.error, ValueError, KeyError, ZeroDivisionError):
        text = zlib.decompressobj(31).decompress(block[block.index(b"\x1f\x8b") :], _LONGEST_PROTOCOL_BYTES)
        protocol = {name: int(value) for name, value in re.findall(rb'(\w+) "(\d{1,3})"', text)}
        slices, bands = protocol[b"NOSLC"], protocol.get(b"MBACCEL") or 1
        shots = math.ceil(slices / bands)
        # With several bands, the order of an even number of excitations differs from release to release.
        if bands == 1 or shots % 2:
            shot = np.arange(slices) % shots
            turn = shot // 2 + shot % 2 * math.ceil(shots / 2) if protocol[b"SLICEORDER"] else shot
            return turn * ((data.number(tags.RepetitionTime) or 0) / 1000 / shots)
    return None


def tile_headers(data: Elements) -> list[Elements]:
    """The position and time of each slice that United Imaging tiled into one picture."""
    return data.items_of(_UIH.tag(data, 0x51))


def mosaic(
    data: Elements, shape: tuple[int, int], orientation: tuple[float, ...]
) -> tuple[tuple[int, int], Array, Array] | None:
    """The shape of Siemens' tiles, their positions and their delays. None if the tags that lay them out are gone."""
    count = data.binary(_SIEMENS.tag(data, 0x0A), "H")
    count = int(count or next(iter(_csa(data, b"NumberOfImagesInMosaic")), 0))
    step_mm = data.number(tags.SpacingBetweenSlices) or data.number(tags.SliceThickness)
    across = int(np.ceil(np.sqrt(max(count, 1))))
    if count < 1 or not step_mm or shape[0] % across or shape[1] % across:
        return None
    right, down = np.reshape(orientation, (2, 3))
    # The position is that of the whole mosaic, as if it were one large slice with the same centre.
    margin_mm = np.array(shape) * (1 - 1 / across) / 2 * data.numbers(tags.PixelSpacing)
    first = data.numbers(tags.ImagePositionPatient) + margin_mm[0] * down + margin_mm[1] * right
    normal = np.cross(right, down)
    if len(stated := _csa(data, b"SliceNormalVector")) == 3 and normal @ stated < 0:
        normal = -normal
    delays_ms = data.binaries(_SIEMENS.tag(data, 0x29), "d") or _csa(data, b"MosaicRefAcqTimes")
    delays_s = np.array(delays_ms) / 1000 if len(delays_ms) == count else np.zeros(count)
    return (shape[0] // across, shape[1] // across), first + np.arange(count)[:, None] * abs(step_mm) * normal, delays_s


def _csa(data: Elements, name: bytes) -> tuple[float, ...]:
    """The numbers under one name in Siemens' image header.

    An entry is a name of 64 bytes and five words, the fourth counting its items. An item is four words, the second
    being its length, and then text that is padded to a whole word.
    """
    block = data.raw(_SIEMENS_CSA.tag(data, 0x10))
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
