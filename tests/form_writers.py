"""The parts that forms.py builds files from. They follow the standards, and use none of the product's I/O."""

import copy
import json
import struct
from datetime import datetime, timedelta
from itertools import chain

import gdcm
import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

LPS = np.array([-1, -1, 1])
START = datetime(2019, 3, 14, 9, 26, 53)
PRIVATE = ["Lovelace", "ID-4711", "20190314", "Stroke protocol"]


def new_uid(*parts):
    return uid.generate_uid(entropy_srcs=[repr(parts)])


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def set_pixels(data, stored, dtype="<u2"):
    data.Rows, data.Columns = stored.shape[-2:]
    data.PixelRepresentation = int(np.dtype(dtype).kind == "i")
    data.add_new("PixelData", "OW", np.rint(stored).astype(dtype).tobytes())


def get_pixels(data):
    """Rescaled values, without pydicom's cache of them."""
    stored = np.frombuffer(data.PixelData, "<i2" if data.PixelRepresentation else "<u2")
    values = stored.reshape(data.Rows, data.Columns) * float(data.get("RescaleSlope", 1))
    return values + float(data.get("RescaleIntercept", 0))


def set_time(data, seconds, start=START):
    moment = start + timedelta(seconds=float(seconds))
    data.AcquisitionDate = data.ContentDate = f"{moment:%Y%m%d}"
    data.AcquisitionTime = data.ContentTime = f"{moment:%H%M%S.%f}"


def set_series(data, number):
    data.SeriesNumber, data.SeriesInstanceUID = number, new_uid("series", number)


def strip_times(data):
    for name in ("AcquisitionDate", "AcquisitionTime", "ContentDate", "ContentTime"):
        delattr(data, name)


def classic(scan, grid=None, values=None):
    """Data sets [frame][slice], with the scan's geometry and values unless others are given."""
    grid, values = grid or scan.series.grid, scan.series.values if values is None else values
    cosines = (grid.affine[:3, :3] / grid.spacing_mm).T * LPS
    shared = {
        "Modality": scan.modality.upper(),
        "SOPClassUID": uid.CTImageStorage if scan.modality == "ct" else uid.MRImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        **dict(zip(["PatientName", "PatientID", "StudyDate", "SeriesDescription"], PRIVATE, strict=True)),
        "StudyTime": "091500",
        "StudyInstanceUID": new_uid("study"),
        "FrameOfReferenceUID": new_uid("space"),
        "PatientPosition": "HFS",
        "ImageOrientationPatient": decimals([cosines[2], cosines[1]]),
        "PixelSpacing": decimals(grid.spacing_mm[1:]),
        "SliceThickness": decimals(grid.spacing_mm[0]),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
    }
    if scan.modality == "ct":
        shared |= {"RescaleSlope": 1, "RescaleIntercept": -1024}
    else:
        shared |= {
            "ScanningSequence": "EP",
            "RepetitionTime": decimals(1000 * step_s(scan)),
            "EchoTime": decimals(1000 * scan.echo_time_s),
            "MagneticFieldStrength": scan.field_strength_t,
        }
    frames = [[Dataset() for _ in volume] for volume in values]
    for t, k in np.ndindex(values.shape[:2]):
        data = frames[t][k]
        data.update(shared)
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        data.SOPInstanceUID = new_uid("image", t, k)
        data.InstanceNumber = t * values.shape[1] + k + 1
        data.ImagePositionPatient = decimals(grid.to_world(np.array([k, 0, 0])) * LPS)
        set_series(data, 5)
        set_time(data, scan.series.times_s[t, min(k, scan.series.grid.shape[0] - 1)])
        set_pixels(data, (values[t, k] - float(shared.get("RescaleIntercept", 0))).clip(0))
    return frames


def step_s(scan):
    return float(scan.series.times_s[1, 0] - scan.series.times_s[0, 0])


def flat(frames):
    return list(chain.from_iterable(frames))


def save(datasets, folder, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(datasets):
        data.save_as(folder / f"{prefix}{number:05d}", enforce_file_format=True)
    return folder


def another_series(datasets, number, **changes):
    copies = copy.deepcopy(datasets)
    for data in copies:
        set_series(data, number)
        data.SOPInstanceUID = new_uid(data.SOPInstanceUID, number)
        data.update(changes)
    return copies


def screenshot(data, number):
    (picture,) = another_series([data], number, ImageType=["DERIVED", "SECONDARY"], SamplesPerPixel=3)
    picture.update({"PhotometricInterpretation": "RGB", "PlanarConfiguration": 0})
    picture.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7})
    picture.SOPClassUID = uid.SecondaryCaptureImageStorage
    picture.add_new("PixelData", "OB", bytes(3 * data.Rows * data.Columns))
    return picture


def item(**elements):
    data = Dataset()
    data.update(elements)
    return data


def enhanced(datasets, number=1, *, undefined_lengths=False):
    """One multi-frame file of these images, with geometry, rescale and times in functional groups."""
    first = datasets[0]
    data = copy.deepcopy(first)
    is_ct = first.Modality == "CT"
    data.SOPClassUID = uid.EnhancedCTImageStorage if is_ct else uid.EnhancedMRImageStorage
    data.SOPInstanceUID, data.InstanceNumber, data.NumberOfFrames = new_uid("enhanced", number), number, len(datasets)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
    )
    if not is_ct:
        shared.MREchoSequence = [item(EffectiveEchoTime=float(first.EchoTime))]
        shared.MRTimingAndRelatedParametersSequence = [item(RepetitionTime=first.RepetitionTime)]
        data.EchoPlanarPulseSequence = "YES"
    data.SharedFunctionalGroupsSequence = [shared]
    data.DimensionIndexSequence = [
        item(DimensionIndexPointer=tag, FunctionalGroupPointer=0x00209111)
        for tag in (0x00209056, 0x00209057, 0x00209128)
    ]
    times = sorted({one.AcquisitionTime for one in datasets})
    places = list(dict.fromkeys(str(one.ImagePositionPatient) for one in datasets))
    data.PerFrameFunctionalGroupsSequence = [
        item(
            FrameContentSequence=[
                item(
                    FrameAcquisitionDateTime=one.AcquisitionDate + one.AcquisitionTime,
                    StackID="1",
                    InStackPositionNumber=places.index(str(one.ImagePositionPatient)) + 1,
                    TemporalPositionIndex=times.index(one.AcquisitionTime) + number,
                    DimensionIndexValues=[
                        1,
                        places.index(str(one.ImagePositionPatient)) + 1,
                        times.index(one.AcquisitionTime) + number,
                    ],
                )
            ],
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=one.get("RescaleSlope", 1), RescaleIntercept=one.get("RescaleIntercept", 0))
            ],
        )
        for one in datasets
    ]
    data.PixelData = b"".join(one.PixelData for one in datasets)
    moved = "ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness RescaleSlope RescaleIntercept"
    for name in [*moved.split(), "AcquisitionTime", "EchoTime", "RepetitionTime", "ScanningSequence"]:
        data.pop(name, None)
    for element in data.iterall() if undefined_lengths else []:
        if element.VR == "SQ":
            element.is_undefined_length = True
            for child in element.value:
                child.is_undefined_length_sequence_item = True
    return data


def csa(**entries):
    """Siemens' CSA2 header."""
    block = b"SV10\4\3\2\1" + struct.pack("<II", len(entries), 77)
    for name, values in entries.items():
        block += struct.pack("<64si4siii", name.encode(), len(values), b"FD", 4, len(values), 77)
        for value in values:
            text = f"{value:<8}".encode() + b"\0"
            block += struct.pack("<4i", len(text), len(text), 77, len(text)) + text + bytes(-len(text) % 4)
    return block


def mosaic(volume, delays_s, *, descending=False, csa_only=False):
    """One volume's slices as the tiles of a Siemens mosaic."""
    order = slice(None, None, -1 if descending else 1)
    tiles, delays_ms = volume[order], [round(1000 * float(delay), 3) for delay in delays_s[order]]
    data = copy.deepcopy(tiles[0])
    across, rows, columns = int(np.ceil(len(tiles) ** 0.5)), data.Rows, data.Columns
    sheet = np.zeros((across * across, rows, columns))
    sheet[: len(tiles)] = [get_pixels(tile) for tile in tiles]
    set_pixels(data, sheet.reshape(across, across, rows, columns).swapaxes(1, 2).reshape(across * rows, -1))
    right, down = np.reshape(data.ImageOrientationPatient, (2, 3))
    first, second = (np.array(tile.ImagePositionPatient) for tile in tiles[:2])
    margin = (across - 1) / 2 * (rows * data.PixelSpacing[0] * down + columns * data.PixelSpacing[1] * right)
    data.ImagePositionPatient = decimals(first - margin)
    data.SpacingBetweenSlices = decimals(np.linalg.norm(second - first))
    data.AcquisitionTime = min(tile.AcquisitionTime for tile in tiles)
    data.Manufacturer, data.ImageType = "SIEMENS", ["ORIGINAL", "PRIMARY", "M", "ND", "MOSAIC"]
    normal = decimals((second - first) / np.linalg.norm(second - first))
    header = csa(NumberOfImagesInMosaic=[len(tiles)], SliceNormalVector=normal, MosaicRefAcqTimes=delays_ms)
    data.private_block(0x0029, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
    if not csa_only:
        block = data.private_block(0x0019, "SIEMENS MR HEADER", create=True)
        block.add_new(0x0A, "US", len(tiles))
        block.add_new(0x29, "FD", delays_ms)
    return data


def to_jpeg_lossless(path):
    reader = gdcm.ImageReader()
    reader.SetFileName(str(path))
    assert reader.Read()
    change = gdcm.ImageChangeTransferSyntax()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer = gdcm.ImageWriter()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def nifti(scan, kind=nibabel.Nifti1Image):
    """The scan as an image with both forms, units and a time step."""
    affine = scan.series.grid.affine[:, [2, 1, 0, 3]]
    image = kind(scan.series.values.T, affine)
    image.set_qform(affine, 1)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = step_s(scan)
    return image


def reoriented(image, axes):
    turn = nibabel.orientations
    return image.as_reoriented(turn.ornt_transform(turn.io_orientation(image.affine), turn.axcodes2ornt(axes)))


def save_nifti(image, folder, sidecar=None, name="scan.nii"):
    folder.mkdir(parents=True, exist_ok=True)
    image.to_filename(folder / name)
    if sidecar is not None:
        (folder / f"{name.split('.')[0]}.json").write_text(json.dumps(sidecar))
    return folder / name


def patch_header(path, **fields):
    """Set fields in an uncompressed NIfTI-1 file, past the checks that nibabel makes on saving."""
    content = path.read_bytes()
    header = nibabel.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path
