"""Finding the scan, telling a partial one, and what becomes of a study that can't be analysed."""

import json
import os
import time
from dataclasses import replace

import form_writers as w
import forms
import pytest

from tissuefate import Settings
from tissuefate.io.timing import GivenTimes
from tissuefate.node import worker
from tissuefate.node.analysis import Job, analyse
from tissuefate.node.arrived import find_scan
from tissuefate.node.folder import ReceivedStudy

WHOLE = [
    "whole study", "series sent twice", "scrambled instance numbers", "series for each time point",
    "series for each slab", "enhanced in one file", "enhanced for each time point", "shuttle", "lone early mask frame",
]  # fmt: skip


def found(folder):
    return find_scan(folder, None, GivenTimes())


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_scan_raises_no_doubt(name, tiny, tmp_path):
    arrived = found((forms.SAME | forms.SIMILAR)[name](tiny, tmp_path / "study")[0])
    assert (bool(arrived.fingerprint), arrived.doubts) == (True, ())


@pytest.mark.parametrize(
    ("kept", "header", "sign"),
    [
        (lambda n: n != 21, {"InstanceNumber": None}, "lack slices"),
        (lambda n: n != 55, {}, "lack slices"),
        (lambda n: n % 4 != 3, {}, "skip 13 images"),
        (lambda n: n < 40, {}, "only 36 s"),
        (lambda n: n >= 8, {}, "skip 8 images"),
        (lambda n: n < 48, {"NumberOfTemporalPositions": 14}, "is 14, but 12 came"),
        (lambda n: n < 48, {"ImagesInAcquisition": 56}, "is 56, but 48 came"),
    ],
)
def test_a_partial_scan_is_doubted(kept, header, sign, images, tmp_path):
    for image in images:
        image.update(header)
    assert sign in found(w.save([image for n, image in enumerate(images) if kept(n)], tmp_path)).doubts[0]


def test_a_damaged_file_could_be_the_scan_s_last(images, tmp_path):
    del images[-1].Rows
    assert "damaged" in found(w.save(images[:-4] + images[-1:], tmp_path)).doubts[0]


def test_other_series_change_nothing_unless_they_could_be_the_scan(images, tmp_path):
    alone = found(w.save(images, tmp_path))
    w.save(w.another_series(images[:4], 2, PixelSpacing=[1, 1]), tmp_path, "plain")
    w.save(w.another_series(images[::4], 8, PixelSpacing=[2, 2]), tmp_path, "tracking")
    assert found(tmp_path) == alone
    w.save(w.another_series(images[:40], 9, ConvolutionKernel="SHARP"), tmp_path, "second")
    assert (found(tmp_path).series, "Several series" in found(tmp_path).doubts[0]) == (5, True)


@pytest.fixture
def job(images, tmp_path):
    for image in images:
        w.strip_times(image)
    record = ReceivedStudy(code="P00001", person="P00001", identity={"StudyInstanceUID": "1.2.3"})
    return Job(record, w.save(images, tmp_path / "images"), tmp_path / "result", Settings(), dicom=False)


def reasons(job):
    return " ".join(json.loads((job.output / "summary.json").read_text())["reasons"])


def test_a_scan_is_analysed_again_only_if_it_changed_or_its_transfer_was_mended(job):
    cut_off = replace(job.record, unreleased=["transfer"])
    first = analyse(replace(job, record=cut_off))
    assert "cut off" in reasons(job)
    cut_off = replace(cut_off, results=1, scan=first.scan, was_cut_off=True)
    assert analyse(replace(job, record=cut_off)) is None
    assert analyse(replace(job, record=replace(cut_off, unreleased=[])))
    assert "cut off" not in reasons(job)
    # As when one late image follows those that have expired.
    for path in sorted(job.images.iterdir())[1:]:
        path.unlink()
    assert analyse(replace(job, record=cut_off)) is None


class Dies:
    def __reduce__(self):
        return os._exit, (1,)


class Hangs:
    def __reduce__(self):
        return time.sleep, (60,)


@pytest.mark.parametrize(
    ("fault", "reason"), [(Dies(), "crashed"), (Hangs(), "was stopped"), (divmod, "unexpected TypeError")]
)
def test_a_crash_a_hang_or_a_bug_becomes_a_failed_result(fault, reason, job, monkeypatch):
    monkeypatch.setattr(worker, "warm_up", int)
    monkeypatch.setattr(worker, "analyse", fault)
    call = worker.Worker._call

    def impatient(self, function, *arguments):
        monkeypatch.setattr(worker, "_PATIENCE_S", 0.5 if isinstance(function, Hangs) else 60)
        return call(self, function, *arguments) if function is fault else function(*arguments)

    monkeypatch.setattr(worker.Worker, "_call", impatient)
    process = worker.Worker()
    assert process.analyse(job).quality == "failed"
    assert reason in reasons(job)
    assert call(process, abs, -1) == 1
    process.close()
