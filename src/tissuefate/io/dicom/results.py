"""Results as DICOM that joins the source study: Parametric Maps, a Segmentation, a report and colour pictures."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from ...base.arrays import Array
from ...image import Grid, Image, Mask
from ...image.quantities import QUANTITIES

# The standard has no codes for these.
_REGIONS = {
    "core": Code("CORE", "99TISSUEFATE", "Ischaemic core"),
    "penumbra": Code("PENUMBRA", "99TISSUEFATE", "Penumbra"),
}
# Anonymisers remove these, though every image must have them, if only empty.
_REQUIRED = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime",
    "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip
# highdicom refuses what these can't parse, such as a birth date of 00000000 or the sex U, so that is left empty.
_PARSERS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM, "PatientSex": hd.PatientSexValues}
_FIRST_SERIES = 9000


@dataclass(frozen=True)
class DicomExport:
    """Writes into ``folder``. ``sources`` are the headers of one time point, and ``remark`` goes into every object."""

    folder: Path
    sources: Sequence[pydicom.Dataset]
    remark: str

    @classmethod
    def beside(cls, headers: Sequence[bytes], folder: Path, quality: str) -> "DicomExport":
        sources = [pydicom.dcmread(io.BytesIO(header), force=True, stop_before_pixels=True) for header in headers]
        spare = {name: hd.UID() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
        for source in sources:
            for name, default in (dict.fromkeys(_REQUIRED, "") | spare).items():
                setattr(source, name, source.get(name) or default)
            for name, parse in _PARSERS.items():
                try:
                    parse(source.get(name))
                except ValueError:
                    setattr(source, name, "")
        folder.mkdir()
        return cls(folder, sources, f"Research only; not for clinical use. Quality: {quality}.")

    def write_maps(self, maps: Mapping[str, Image]) -> None:
        coded = {name: (*one.dicom, one.shown) for name, one in QUANTITIES.items() if one.dicom and one.shown}
        for number, (name, (code, meaning, ucum, (low, high))) in enumerate(coded.items(), start=1):
            if name not in maps:
                continue
            quantity, unit = Code(code, "DCM", meaning), Code(ucum, "UCUM", ucum.replace(".", " "))
            values = maps[name].values
            span = float(np.nanmin(values)), float(np.nanmax(values))
            mapping = hd.pm.RealWorldValueMapping(name.upper(), quantity.meaning, unit, span, 1, 0, None, quantity)
            parametric = hd.pm.ParametricMap(
                self._references,
                self._volume(values, maps[name].grid),
                contains_recognizable_visual_features=False,
                real_world_value_mappings=[mapping],
                voi_lut_transformations=[hd.VOILUTTransformation((low + high) / 2, high - low)],
                content_label=name.upper(),
                content_qualification="RESEARCH",
                **self._identity(number, name.upper()),
            )
            self._save(parametric, name)

    def write_regions(self, regions: Mapping[str, Mask], colours: Mapping[str, tuple[int, int, int]]) -> None:
        """The Segmentation of core and penumbra, and the Structured Report of their volumes."""
        algorithm = hd.AlgorithmIdentificationSequence(
            "tissuefate", codes.DCM.MorphologicalOperations, version("tissuefate")
        )
        descriptions = [
            hd.seg.SegmentDescription(
                number,
                name,
                codes.SCT.MorphologicallyAbnormalStructure,
                code,
                "AUTOMATIC",
                algorithm,
                tracking_uid=hd.UID(),
                tracking_id=name,
                anatomic_regions=[codes.SCT.Brain],
                display_color=hd.color.CIELabColor.from_rgb(*colours[name]),
            )
            for number, (name, code) in enumerate(_REGIONS.items(), start=1)
        ]
        labels = (regions["core"].values + 2 * regions["penumbra"].values).astype(np.uint8)
        segmentation = hd.seg.Segmentation(
            self._references,
            self._volume(labels, regions["core"].grid),
            "BINARY",
            descriptions,
            omit_empty_frames=False,
            content_label="REGIONS",
            **self._identity(10, "regions"),
        )
        self._save(segmentation, "regions")

        def measured(segment: hd.seg.SegmentDescription) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
            volume_ml = round(regions[segment.segment_label].volume_ml, 2)
            return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                hd.sr.TrackingIdentifier(segment.tracking_uid, segment.tracking_id),
                referenced_segment=hd.sr.ReferencedSegment(
                    segmentation.SOPClassUID,
                    segmentation.SOPInstanceUID,
                    segment.segment_number,
                    source_series=hd.sr.SourceSeriesForSegmentation(self.sources[0].SeriesInstanceUID),
                ),
                finding_type=_REGIONS[segment.segment_label],
                measurements=[hd.sr.Measurement(codes.SCT.Volume, volume_ml, Code("ml", "UCUM", "millilitre"))],
            )

        device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name="tissuefate")
        content = hd.sr.MeasurementReport(
            hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
            procedure_reported=codes.SCT.ImagingProcedure,
            imaging_measurements=[measured(segment) for segment in descriptions],
        )
        content[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, self.remark, "CONTAINS"))
        self._save(hd.sr.Comprehensive3DSR([segmentation], content[0], **self._identity(11, "volumes")), "volumes")

    def write_pictures(self, pages: Sequence[Array]) -> None:
        """RGB pages as one series of Secondary Captures."""
        identity = self._identity(12, "summary")
        for number, page in enumerate(pages, start=1):
            own: dict[str, Any] = {"sop_instance_uid": hd.UID(), "instance_number": number}
            capture = hd.sc.SCImage.from_ref_dataset(
                self.sources[0], page, "RGB", 8, "PATIENT", patient_orientation=("L", "P"), **identity | own
            )
            capture.BurnedInAnnotation = "NO"
            self._save(capture, f"picture-{number}")

    @property
    def _references(self) -> list[pydicom.Dataset]:
        """highdicom takes the sources of one series, and of a multi-frame series only one file."""
        first = self.sources[0]
        same = [source for source in self.sources if source.SeriesInstanceUID == first.SeriesInstanceUID]
        return [first] if "PerFrameFunctionalGroupsSequence" in first else same

    def _volume(self, values: Array, grid: Grid) -> hd.Volume:
        return hd.Volume(
            values, grid.affine, "PATIENT", self.sources[0].FrameOfReferenceUID, from_reference_convention="RAH"
        )

    def _identity(self, series: int, label: str) -> dict[str, Any]:
        return {
            "series_instance_uid": hd.UID(),
            "series_number": _FIRST_SERIES + series,
            "series_description": f"RESEARCH ONLY tissuefate {label}",
            "sop_instance_uid": hd.UID(),
            "instance_number": 1,
            "manufacturer": "tissuefate",
            "manufacturer_model_name": "tissuefate",
            "software_versions": version("tissuefate"),
            "device_serial_number": "0",
        }

    def _save(self, dataset: pydicom.Dataset, name: str) -> None:
        if dataset.Modality != "SR":
            dataset.ImageComments = self.remark
            dataset.BodyPartExamined = "BRAIN"
        dataset.save_as(self.folder / f"{name}.dcm")
