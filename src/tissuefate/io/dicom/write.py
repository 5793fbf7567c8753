"""Writing a scan as a scanner would: classic uncompressed DICOM, one file for each slice and frame."""

import zlib
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from ...base.arrays import Array
from ..scan import Scan
from ..values import AIR_HU

_START = datetime(2000, 1, 1, 12)
_TO_LPS = np.array([-1, -1, 1])


def write_dicom(scan: Scan, folder: str | Path) -> None:
    """Write the series into ``folder``. CT is rounded to whole HU; MRI that isn't whole is scaled to 12 bits."""
    series, folder = scan.series, Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # UIDs follow from the content, so that one simulated patient always gives the same files.
    seed = str(zlib.crc32(np.ascontiguousarray(series.values[len(series) // 2]).data))
    data = _shared_header(scan, seed)
    slope, intercept = float(data.get("RescaleSlope", 1)), float(data.get("RescaleIntercept", 0))
    normal = np.cross(data.ImageOrientationPatient[:3], data.ImageOrientationPatient[3:])
    slices = series.grid.shape[0]
    for frame, number in np.ndindex(series.times_s.shape):
        instance = frame * slices + number + 1
        moment = _START + timedelta(seconds=float(series.times_s[frame, number]))
        position = series.grid.to_world(np.array([number, 0, 0])) * _TO_LPS
        data.SOPInstanceUID = f"{data.SeriesInstanceUID[:50].rstrip('.')}.{instance}"
        data.file_meta.MediaStorageSOPInstanceUID = data.SOPInstanceUID
        data.InstanceNumber, data.AcquisitionNumber = instance, frame + 1
        data.AcquisitionTime = data.ContentTime = moment.strftime("%H%M%S.%f")
        data.ImagePositionPatient = _decimals(position)
        data.SliceLocation = f"{position @ normal:.3f}"
        stored = np.rint((series.values[frame, number] - np.float32(intercept)) / np.float32(slope))
        data.add_new("PixelData", "OW", stored.clip(0, 65535).astype("<u2").tobytes())
        data.save_as(folder / f"IM{instance:06d}.dcm", enforce_file_format=True)


def _shared_header(scan: Scan, seed: str) -> Dataset:
    grid = scan.series.grid
    cosines = (grid.affine[:3, :3] / grid.spacing_mm).T * _TO_LPS
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    header: dict[Any, Any] = {
        "SpecificCharacterSet": "ISO_IR 100",
        **dict.fromkeys(["StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"], f"{_START:%Y%m%d}"),
        **dict.fromkeys(["StudyTime", "SeriesTime"], f"{_START:%H%M%S}"),
        **dict.fromkeys(["AccessionNumber", "ReferringPhysicianName", "PatientBirthDate", "PatientSex"], ""),
        **{
            name: uid.generate_uid(entropy_srcs=[seed, name])
            for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
        },
        "Manufacturer": "tissuefate",
        "ManufacturerModelName": "Simulator",
        "StudyDescription": "Simulated stroke imaging",
        "SeriesDescription": "Simulated perfusion",
        "ProtocolName": "Brain perfusion",
        "PatientName": "SIMULATED",
        "PatientID": f"SIM{seed}",
        "BodyPartExamined": "HEAD",
        "ContrastBolusAgent": "Simulated",
        "PatientPosition": "HFS",
        "StudyID": "1",
        "SeriesNumber": 3,
        "PositionReferenceIndicator": "",
        "ImageOrientationPatient": _decimals(np.r_[cosines[2], cosines[1]]),
        "PixelSpacing": _decimals(grid.spacing_mm[1:]),
        "SliceThickness": f"{grid.spacing_mm[0]:.6f}",
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        **(_ct_header() if scan.modality == "ct" else _mr_header(scan)),
    }
    data.update(header)
    return data


def _ct_header() -> dict[str, object]:
    return {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "KVP": 80,
        "GantryDetectorTilt": 0,
        "RotationDirection": "CW",
        "ExposureTime": 1000,
        "XRayTubeCurrent": 150,
        "Exposure": 150,
        "ConvolutionKernel": "STANDARD",
        "WindowCenter": 40,
        "WindowWidth": 100,
        "RescaleIntercept": AIR_HU,
        "RescaleSlope": 1,
        "RescaleType": "HU",
    }


def _mr_header(scan: Scan) -> dict[str, object]:
    values, steps = scan.series.values, np.diff(scan.series.times_s[:, 0])
    header: dict[str, object] = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "PERFUSION", "NONE"],
        "ScanningSequence": "EP",
        "SequenceVariant": "SK",
        "ScanOptions": "FS",
        "MRAcquisitionType": "2D",
        "RepetitionTime": f"{1000 * np.median(steps):.3f}" if steps.size else "",
        "EchoTime": f"{1000 * scan.echo_time_s:.3f}" if scan.echo_time_s else "",
        "EchoTrainLength": 1,
        "MagneticFieldStrength": f"{scan.field_strength_t:g}" if scan.field_strength_t else "",
        "FlipAngle": 60,
    }
    if values.dtype.kind == "f" and values.max() > 0:
        header |= {"RescaleIntercept": 0, "RescaleSlope": f"{values.max() / 4095:.6g}", "RescaleType": "US"}
    return header


def _decimals(values: Array) -> list[str]:
    return [f"{value + 0.0:.7f}" for value in values]
