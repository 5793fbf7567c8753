"""One row for each 2D image, whether it is a classic file, a frame of an enhanced one or a tile of a mosaic."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom.uid import UID

from ...base.arrays import Array
from ...base.errors import InputError
from ..limits import MAX_IMAGES, check_limit
from ..timing import time_of_day
from . import vendors
from .decode import PixelLayout
from .elements import UNDEFINED, Elements, Header, read_header, tags
from .members import Member

IMAGE, MAP, SCOUT, COLOUR, UNPLACED = "image", "computed map", "scout", "colour picture", "picture with no position"
PHASE, BARE_MOSAIC = "phase image", "Siemens mosaic whose private tags were removed"
MAP_WORDS = re.compile(r"(?<![A-Z])(R?CB[FV]|R?MTT|TT[PD]|TMAX|E?ADC|FA|EXP)(?![A-Z])")
# The functional groups that hold a tag that is read. The last two hold what a legacy conversion left over.
_GROUPS = (
    tags.MRTimingAndRelatedParametersSequence, tags.MREchoSequence, tags.MRDiffusionSequence,
    tags.MRImageFrameTypeSequence, tags.CTReconstructionSequence, tags.CTImageFrameTypeSequence,
    tags.FrameContentSequence, tags.PlanePositionSequence, tags.PlaneOrientationSequence,
    tags.TemporalPositionSequence, tags.PixelMeasuresSequence, tags.PixelValueTransformationSequence,
    tags.UnassignedSharedConvertedAttributesSequence, tags.UnassignedPerFrameConvertedAttributesSequence,
)  # fmt: skip


class Kind(NamedTuple):
    """What the images of one acquisition share."""

    role: str
    modality: str
    study: str
    shape: tuple[int, int]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    echo_time_ms: float | None


class Clocks(NamedTuple):
    """Seconds: into the series for ``offset``, ``private`` and ``trigger``, and since midnight for the others."""

    acquired: float | None
    reference: float | None
    offset: float | None
    private: float | None
    trigger: float | None
    content: float | None


class Counters(NamedTuple):
    temporal: float | None
    acquisition: float | None
    instance: float | None
    series: float | None
    in_file: int


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """What a file's frames share. ``protocol`` tells apart reconstructions that have the same geometry."""

    member: Member
    layout: PixelLayout
    pixel_offset: int
    series_uid: str
    instance_uid: str
    description: str
    is_derived: bool
    is_lossy: bool
    protocol: tuple[object, ...]
    padding: tuple[float, float] | None
    slice_step_mm: float | None
    echo_planar_step_s: float | None
    slice_delays_s: Array | None
    field_strength_t: float | None


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """``position`` is in DICOM's LPS. A mosaic's ``tile`` has its top and left there, and is ``delay_s`` late.

    With ``has_no_gradient``, ``b_value`` may only be that of the series. ``scale_slope`` is Philips' own.
    """

    source: Source
    kind: Kind
    position: tuple[float, ...]
    clocks: Clocks
    counters: Counters
    slope: float
    intercept: float
    b_value: float | None
    has_no_gradient: bool
    direction: tuple[float, ...]
    scale_slope: float | None
    is_whole: bool
    tile: tuple[int, int] = (0, 0)
    delay_s: float = 0.0


def read_frames(where: Path, members: list[Member]) -> tuple[list[Frame], Counter[str]]:
    """The frames of an export, and how many files gave none, by the reason."""
    found, skipped = list[Frame](), Counter[str]()
    ids, names = set(), set()
    for member in members:
        try:
            with warnings.catch_warnings(action="ignore"):
                header = read_header(member)
                if header is None or header.pixel_tag not in (
                    tags.PixelData,
                    tags.FloatPixelData,
                    tags.DoubleFloatPixelData,
                ):
                    skipped["not DICOM" if header is None else _without_pixels(header.elements)] += 1
                    continue
                count = int(header.elements.number(tags.NumberOfFrames) or 1)
                check_limit(where, len(found) + count, MAX_IMAGES, "images or more")
                frames = list(_frames(member, header, count))
        except InputError:
            raise
        except Exception:
            skipped["damaged"] += 1
            continue
        found.extend(frames)
        ids.add(header.elements.text(tags.PatientID))
        names.add(header.elements.text(tags.PatientName))
    patients = max(len(ids - {""}), len({re.sub(r"[\s^=,.]", "", name.upper()) for name in names} - {""}))
    if patients > 1:
        raise InputError(f"{where}: this holds images of {patients} patients. Give each patient a folder of their own.")
    return found, skipped


def _without_pixels(data: Elements) -> str:
    kind = data.text(tags.SOPClassUID)
    is_image = tags.BitsAllocated in data or "Image Storage" in UID(kind).name
    return "damaged" if is_image or not kind else "without an image"


def _frames(member: Member, header: Header, count: int) -> Iterator[Frame]:
    shared = header.elements
    for item in shared.items_of(tags.SharedFunctionalGroupsSequence):
        shared = _with_groups(shared, item)
    per_frame = shared.items_of(tags.PerFrameFunctionalGroupsSequence)
    if per_frame and len(per_frame) != count:
        raise ValueError("The functional groups don't match the frames.")
    source = None
    # Without functional groups only the first frame has a position, so the file is listed once and never analysed.
    for index, item in enumerate(per_frame or [Elements()]):
        data = _with_groups(shared, item) if item else shared
        source = source or _source(member, header, data)
        is_whole = (
            header.pixel_length == UNDEFINED
            or min(header.pixel_length, header.size - header.pixel_offset) >= (index + 1) * source.layout.frame_bytes
        )
        if tiles := vendors.tile_headers(data):
            yield from _tiles_with_headers(source, data, tiles, is_whole)
            continue
        frame = _frame(source, data, index, is_whole, is_placed=bool(per_frame) or count == 1)
        if frame.kind.role in (IMAGE, MAP) and b"MOSAIC" in data.raw(tags.ImageType):
            yield from _tiles(frame, data)
        else:
            yield frame


def _with_groups(data: Elements, groups: Elements) -> Elements:
    """The data set that a classic file would have: the functional groups' contents, laid over the rest."""
    # Philips' private group is kept whole, since it repeats standard tags with other values.
    items = [item for tag in _GROUPS if tag in groups for item in groups.items_of(tag)]
    return Elements.of(data, groups, *items, order=data.order)


def _source(member: Member, header: Header, data: Elements) -> Source:
    rows, columns, bits = (int(data.binary(tag, "H") or 0) for tag in (tags.Rows, tags.Columns, tags.BitsAllocated))
    if not (rows and columns and bits):
        raise ValueError("The image has no size.")
    is_signed = bool(data.binary(tags.PixelRepresentation, "H"))
    layout = PixelLayout(
        header.syntax,
        header.pixel_length == UNDEFINED,
        int(data.number(tags.NumberOfFrames) or 1),
        rows,
        columns,
        f"{data.order}{'f' if header.pixel_tag != tags.PixelData else 'i' if is_signed else 'u'}{bits // 8}",
        min(int(data.binary(tags.BitsStored, "H") or bits), bits),
    )
    code = "h" if is_signed else "H"
    padding = data.binaries(tags.PixelPaddingValue, code) + data.binaries(tags.PixelPaddingRangeLimit, code)
    is_echo_planar = (
        b"EP" in data.raw(tags.ScanningSequence)
        or b"MOSAIC" in data.raw(tags.ImageType)
        or data.text(tags.EchoPlanarPulseSequence) == "YES"
    )
    repetition_ms = data.number(tags.RepetitionTime) if is_echo_planar else None
    thickness_mm, is_derived = data.number(tags.SliceThickness), data.raw(tags.ImageType).startswith(b"DERIVED")
    return Source(
        member,
        layout,
        header.pixel_offset,
        series_uid=data.text(tags.SeriesInstanceUID),
        instance_uid=data.text(tags.SOPInstanceUID),
        description=data.text(tags.SeriesDescription),
        is_derived=is_derived,
        is_lossy=data.text(tags.LossyImageCompression) == "01",
        protocol=(is_derived, thickness_mm, data.text(tags.ConvolutionKernel)),
        padding=(min(padding), max(padding)) if padding else None,
        slice_step_mm=abs(data.number(tags.SpacingBetweenSlices) or 0) or thickness_mm,
        echo_planar_step_s=repetition_ms / 1000 + vendors.pause_s(data) if repetition_ms else None,
        slice_delays_s=vendors.slice_delays_s(data) if repetition_ms else None,
        field_strength_t=data.number(tags.MagneticFieldStrength),
    )


def _frame(source: Source, data: Elements, index: int, is_whole: bool, is_placed: bool) -> Frame:
    modality, layout = data.text(tags.Modality).upper(), source.layout
    position, orientation, spacing = map(
        data.numbers, (tags.ImagePositionPatient, tags.ImageOrientationPatient, tags.PixelSpacing)
    )
    if data.binary(tags.SamplesPerPixel, "H") == 3 or b"PALETTE" in data.raw(tags.PhotometricInterpretation):
        role = COLOUR
    elif is_placed and len(position) == 3 and max(map(abs, position)) < 1e5 and _is_plane(orientation, spacing):
        role = _role(data.text(tags.FrameType) or data.text(tags.ImageType))
    else:
        role = SCOUT if b"LOCALIZER" in data.raw(tags.ImageType) else UNPLACED
        position = orientation = spacing = ()
    if role in (IMAGE, MAP) and layout.dtype[1:] not in ("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"):
        raise ValueError("The pixels have no known type.")
    slope, intercept = data.number(tags.RescaleSlope), data.number(tags.RescaleIntercept)
    if intercept is None and data.text(tags.RescaleIntercept):
        raise ValueError("The intercept isn't a number.")
    is_mr = modality == "MR"
    echo_ms = (data.number(tags.EchoTime) or data.binary(tags.EffectiveEchoTime, "d")) if is_mr else None
    trigger_ms = data.number(tags.TriggerTime)
    return Frame(
        source,
        Kind(
            role,
            modality,
            data.text(tags.StudyInstanceUID),
            (layout.rows, layout.columns),
            orientation,
            spacing,
            echo_ms,
        ),
        position,
        Clocks(
            _acquired_s(data),
            time_of_day(data.text(tags.FrameReferenceDateTime)[8:]),
            data.binary(tags.TemporalPositionTimeOffset, "d"),
            vendors.private_clock_s(data, modality),
            None if trigger_ms is None else trigger_ms / 1000,
            time_of_day(data.text(tags.ContentTime)),
        ),
        Counters(
            data.binary(tags.TemporalPositionIndex, "I") or data.number(tags.TemporalPositionIdentifier),
            data.binary(tags.FrameAcquisitionNumber, "H") or data.number(tags.AcquisitionNumber),
            data.number(tags.InstanceNumber),
            data.number(tags.SeriesNumber),
            index,
        ),
        slope or 1.0,
        intercept or 0.0,
        b_value := vendors.b_value(data) if is_mr else None,
        is_mr and vendors.gradient_length(data) == 0,
        vendors.direction(data) if b_value else vendors.NO_DIRECTION,
        vendors.scale_slope(data) if is_mr else None,
        is_whole,
    )


def _acquired_s(data: Elements) -> float | None:
    if own := data.text(tags.FrameAcquisitionDateTime)[8:]:
        return time_of_day(own)
    times_s = time_of_day(data.text(tags.AcquisitionTime)), time_of_day(data.text(tags.AcquisitionDateTime)[8:])
    # One of the two may be cut to whole seconds.
    return max((time for time in times_s if time is not None), key=lambda time: time % 1 > 0, default=None)


def _tiles(frame: Frame, data: Elements) -> Iterator[Frame]:
    mosaic = vendors.mosaic(data, frame.kind.shape, frame.kind.orientation)
    if mosaic is None:
        yield replace(frame, kind=frame.kind._replace(role=BARE_MOSAIC))
        return
    shape, positions, delays_s = mosaic
    for number, (position, delay_s) in enumerate(zip(positions.tolist(), delays_s.tolist(), strict=True)):
        yield _tile(frame, number, shape, position=tuple(position), delay_s=delay_s)


def _tiles_with_headers(source: Source, data: Elements, tiles: list[Elements], is_whole: bool) -> Iterator[Frame]:
    """United Imaging's tiles. Unlike a mosaic, the picture has no empty row."""
    across = math.ceil(len(tiles) ** 0.5)
    down, layout = math.ceil(len(tiles) / across), source.layout
    if layout.rows % down or layout.columns % across:
        raise ValueError("The tiles don't fill the picture.")
    for number, tile in enumerate(tiles):
        frame = _frame(source, Elements.of(data, tile, order=data.order), 0, is_whole, is_placed=True)
        yield _tile(frame, number, (layout.rows // down, layout.columns // across))


def _tile(picture: Frame, number: int, shape: tuple[int, int], **own: Any) -> Frame:
    row, column = divmod(number, picture.kind.shape[1] // shape[1])
    return replace(picture, kind=picture.kind._replace(shape=shape), tile=(row * shape[0], column * shape[1]), **own)


@lru_cache(maxsize=256)
def _role(image_type: str) -> str:
    words = image_type.upper().split("\\")[2:]
    if "LOCALIZER" in words:
        return SCOUT
    if {"P", "PHASE"}.intersection(words):
        return PHASE
    return MAP if MAP_WORDS.search(" ".join(words)) else IMAGE


@lru_cache(maxsize=256)
def _is_plane(orientation: tuple[float, ...], spacing: tuple[float, ...]) -> bool:
    if len(orientation) != 6 or len(spacing) != 2 or min(spacing) <= 0 or max(map(abs, orientation)) > 1.1:
        return False
    cosines = np.reshape(orientation, (2, 3))
    return np.allclose(cosines @ cosines.T, np.eye(2), atol=0.03)
