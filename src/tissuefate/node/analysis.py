"""What the worker process does with a quiet study: a result, or a picture of why there is none."""

import io
import shutil
import warnings
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pydicom

import tissuefate

from ..base.errors import InputError
from ..base.notes import Note, Notes
from ..base.spelling import as_option, spelt_by
from ..base.summaries import NOTHING_FOUND, save_summary, summary_of
from ..io.timing import GivenTimes
from .arrived import find_scan
from .folder import ReceivedStudy, sync

_CUT_OFF = "The scan may not have arrived whole: a transfer was cut off, or an image was refused. Send it again."


@dataclass(frozen=True)
class Job:
    """The patient's folder is written to ``output``, and with ``dicom`` it has the objects for the archive."""

    record: ReceivedStudy
    images: Path
    output: Path
    settings: "tissuefate.Settings"
    dicom: bool


@dataclass(frozen=True)
class Outcome:
    scan: str
    quality: str


def warm_up() -> None:
    # The libraries quote the header values that they find malformed, names among them.
    warnings.simplefilter("ignore")
    _ = tissuefate.analyse_perfusion
    for module in ("numba", "tissuefate.io.dicom.results", "tissuefate.report.captures"):
        import_module(module)


@spelt_by(as_option)
def analyse(job: Job) -> Outcome | None:
    """None if what came since the last result doesn't change it. A result that can't be written raises OSError."""
    record, settings = job.record, job.settings
    times = GivenTimes(settings.frame_times_s, settings.frame_interval_s, settings.times_only_if_missing)
    arrived = find_scan(job.images, settings.series, times)
    is_mended = record.was_cut_off and not record.unreleased
    if record.results and (not arrived.fingerprint or (arrived.fingerprint == record.scan and not is_mended)):
        return None
    doubts = [*arrived.doubts, *[_CUT_OFF] * bool(record.unreleased)]
    try:
        result = tissuefate.analyse_perfusion(arrived.source, settings=replace(settings, series=arrived.series))
    except InputError as error:
        reason = str(error).replace(str(job.images.resolve()), "The study").replace(str(job.images), "The study")
        return replace(report_failure(job, [reason, *doubts]), scan=arrived.fingerprint)
    for doubt in doubts:
        result.notes.add(doubt, "review")
    try:
        result.save(job.output, dicom=job.dicom)
    except InputError as error:
        raise OSError(str(error)) from error
    _seal(job)
    return Outcome(arrived.fingerprint, result.summary["quality"])


def report_failure(job: Job, reasons: list[str]) -> Outcome:
    from ..io.dicom.results import DicomExport
    from ..report.captures import capture_pages
    from ..report.pages import render

    notes = Notes([Note(reason, "failed") for reason in reasons])
    summary = summary_of(NOTHING_FOUND, job.settings.saved({}), notes)
    shutil.rmtree(job.output, ignore_errors=True)
    job.output.mkdir()
    save_summary(job.output, summary)
    page = render("failed.html", patient_id=job.record.code, reasons=reasons)
    (job.output / "report.html").write_text(page, encoding="utf-8")
    if job.dicom:
        export = DicomExport.beside([_bare_header(job.record)], job.output / "dicom", "failed")
        export.write_pictures([np.asarray(page) for page in capture_pages(summary, {})])
    _seal(job)
    return Outcome("", "failed")


def _bare_header(record: ReceivedStudy) -> bytes:
    """Only what joins the study, since the images' own headers may be what failed."""
    header, file = pydicom.Dataset(), io.BytesIO()
    header.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in record.identity.items():
        setattr(header, keyword, value)
    header.save_as(file, implicit_vr=False, little_endian=True)
    return file.getvalue()


def _seal(job: Job) -> None:
    """An archive never lets go of a result, so a later one says that it replaces the earlier, and sorts after it."""
    for path in job.output.glob("dicom/*") if job.record.results else ():
        dataset = pydicom.dcmread(path)
        dataset.SeriesNumber += 100 * job.record.results
        dataset.SeriesDescription += f" (replaces result {job.record.results})"
        dataset.save_as(path)
    sync(*job.output.rglob("*"))
