"""A file's data elements, as pydicom splits them.

They stay bytes until they are asked for: pydicom's own conversion would take several times as long as the rest of
reading a scan, and raises on the malformed values that anonymisers leave.
"""

from __future__ import annotations

import io
import math
import struct
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any

from pydicom import Dataset, Sequence, dcmread, uid
from pydicom.datadict import keyword_dict
from pydicom.filereader import read_partial, read_sequence

from ..limits import MAX_HEADER_BYTES
from .members import Member

tags = SimpleNamespace(**keyword_dict)
"""The number of each standard tag, by its keyword."""

UNDEFINED = 0xFFFFFFFF
DEFLATED = uid.DeflatedExplicitVRLittleEndian
# Most headers end within this many bytes.
_FIRST_READ = 16384


class Elements(dict[int, "bytes | Sequence | None"]):
    """A data set: each tag's bytes, or its items. A value that is absent or malformed reads as empty."""

    order = "<"

    @classmethod
    def of(cls, *layers: Dataset | Elements, order: str) -> Elements:
        """Each layer's elements over those of the one before."""
        merged = cls()
        merged.order = order
        for layer in layers:
            merged.update(layer if isinstance(layer, Elements) else {int(tag): e.value for tag, e in layer.items()})
        return merged

    def raw(self, tag: int) -> bytes:
        value = self.get(tag, b"")
        return value if isinstance(value, bytes) else b""

    def text(self, tag: int) -> str:
        return self.raw(tag).strip(b" \0").decode("latin-1")

    def numbers(self, tag: int) -> tuple[float, ...]:
        """The values of a decimal or integer string."""
        try:
            values = tuple(map(float, self.raw(tag).rstrip(b"\0").replace(b",", b".").split(b"\\")))
        except ValueError:
            return ()
        return values if math.isfinite(sum(values)) else ()

    def number(self, tag: int) -> float | None:
        return next(iter(self.numbers(tag)), None) if tag in self else None

    def binaries(self, tag: int, code: str) -> tuple[float, ...]:
        """The values of a binary element, whose type is a ``struct`` code."""
        raw = self.raw(tag)
        values = struct.unpack_from(f"{self.order}{len(raw) // struct.calcsize('<' + code)}{code}", raw)
        return values if math.isfinite(sum(values)) else ()

    def binary(self, tag: int, code: str) -> float | None:
        return next(iter(self.binaries(tag, code)), None) if tag in self else None

    def items_of(self, tag: int) -> list[Elements]:
        value = self.get(tag)
        if isinstance(value, bytes):
            value = read_sequence(io.BytesIO(value), False, self.order == "<", len(value), "latin-1")
        return [Elements.of(item, order=self.order) for item in value or []]


@dataclass(frozen=True, slots=True)
class Header:
    """A file's elements up to its pixels. ``pixel_tag`` is 0 if it has none; ``size`` is that of the whole stream."""

    elements: Elements
    syntax: str
    pixel_tag: int
    pixel_offset: int
    pixel_length: int
    size: int


def read_header(member: Member) -> Header | None:
    """None for a file that isn't DICOM. One that is damaged raises whatever pydicom does."""
    with member.open() as file:
        data = file.read(_FIRST_READ)
        # Old exports have no preamble, and begin with group 2 or 8.
        if data[128:132] != b"DICM" and data[:2] not in (b"\x02\0", b"\x08\0"):
            return None
        # In memory, since pydicom asks for the file's position at each element.
        while len(data) < min(member.size, MAX_HEADER_BYTES):
            with suppress(Exception):
                if (header := _header(data, member.size)).pixel_tag:
                    return header
            if not (more := file.read(15 * len(data))):
                break
            data += more
        return _header(data, member.size)


def open_pixels(member: Member, syntax: str) -> IO[bytes]:
    """The stream that a header's ``pixel_offset`` counts in."""
    if syntax != DEFLATED:
        return member.open()
    with member.open() as file:
        inflated: Any = dcmread(file, force=True, stop_before_pixels=True).buffer
    return io.BytesIO(inflated.getvalue())


def _header(data: bytes, size: int) -> Header:
    pixels = [0, 0, 0]

    def is_end(tag: int, vr: str | None, length: int) -> bool:
        # Nor is a file that runs into zeros read any further.
        if 0 < int(tag) < tags.FloatPixelData:
            return False
        pixels[:] = int(tag), 12 if vr else 8, length
        return True

    file: Any = read_partial(io.BytesIO(data), is_end, force=True)
    syntax = str(file.file_meta.get("TransferSyntaxUID", ""))
    elements = Elements.of(file, order="<" if file.original_encoding[1] else ">")
    size = len(file.buffer.getvalue()) if syntax == DEFLATED else size
    return Header(elements, syntax, pixels[0], file.buffer.tell() + pixels[1], pixels[2], size)
