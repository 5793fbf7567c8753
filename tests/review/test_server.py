"""The server as its page uses it, and what it refuses."""

import base64
import re
import shutil
import signal
import socket
import subprocess
import sys
import zlib
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import pytest

from tissuefate import InputError, Study, prepare_study
from tissuefate.base.notes import Notes
from tissuefate.image import Image
from tissuefate.io.images import read_image, read_mask, write_image
from tissuefate.lesion.overlap import dice
from tissuefate.review.desk import Desk
from tissuefate.review.guard import LARGEST_REQUEST_BYTES


def unpacked(text, volume):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(volume["size"][::-1]).copy()


def packed(mask):
    return base64.b64encode(zlib.compress(mask.tobytes())).decode()


def p1(study):
    return Study.open(study, include_review=True)["P1"]


def test_only_this_servers_own_page_with_the_token_gets_an_answer(server):
    assert server.request("/secret/")[0] == 200
    assert server.request("/secret/", headers={"Host": "localhost:9"})[0] == 200
    for path, headers in (
        ("/", {}),
        ("/wrong/table", {}),
        ("/secret/table", {"Host": "example.org"}),
        ("/secret/table", {"Host": "localhost.example.org"}),
        ("/secret/table", {"Origin": "http://example.org"}),
        ("/secret/table", {"Origin": "http://127.0.0.1:9"}),
    ):
        assert server.request(path, headers=headers)[0] == 403
    assert server.request("/secret/upload", b"", {"Content-Length": str(LARGEST_REQUEST_BYTES + 1)})[0] == 413
    assert server.request("/secret/upload", b"0\r\n\r\n", {"Transfer-Encoding": "chunked"})[0] == 411
    assert server.request("/secret/../study.json")[0] == 404
    assert server.request("/secret/decide")[0] == 405
    assert "isn't in the study" in server.get("patient", id="../..")
    assert "page" in server.post("draft", id="P1", repair="ignore", page="../x")
    assert "doesn't fit" in server.post("draft", id="P1", repair="ignore", mask=packed(np.zeros(10**7, np.uint8)))
    assert "outside the image" in server.get("curve", id="P1", voxel=10**12)
    detached = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 1 1 1\nencoding: raw\ndata file: study.json\n\n"
    assert b"Save the mask as one" in server.request("/secret/upload?id=P1&repair=ignore&name=a.nrrd", detached)[1]


def test_a_decision_on_a_result_that_has_changed_is_refused(server, study):
    assert "has changed since it was shown" in server.post("decide", id="P1", what="accept", result="older")
    assert server.post("decide", id="P1", what="accept", result=server.get("patient", id="P1")["result"]) == {}
    assert Study.open(study).accepted == {"P1"}


def test_an_erased_artefact_is_previewed_then_kept_through_prepare_and_withdrawn(server, study, cohort):
    before, inputs = p1(study).volumes, {path: path.read_bytes() for path in cohort.parent.iterdir()}
    tool = {"id": "P1", "repair": "ignore", "page": "a1"}
    volume = server.get("drawing", **tool)["volume"]
    erased = unpacked(volume["regions"]["core"]["inside"], volume)
    erased[4:] = 0
    facts = server.post("try", mask=packed(erased), **tool)["facts"]
    assert p1(study).volumes == before
    assert server.post("keep", why="Streak", **tool) == {}
    after = p1(study).volumes["core_ml"]
    assert after == pytest.approx(before["core_ml"] - erased.sum() * np.prod(volume["spacing"]) / 1000, abs=0.5)
    assert re.search(r'id="core-ml">(\d+)', facts)[1] == f"{after:.0f}"
    assert prepare_study(cohort, study).prepared == []
    server.post("withdraw", **tool)
    assert p1(study).volumes == before
    assert {path: path.read_bytes() for path in cohort.parent.iterdir()} == inputs


def test_a_repair_outlasts_a_killed_server_but_not_another_scan(server, study, cohort, tmp_path, monkeypatch):
    tool, truth = {"id": "P1", "repair": "infarct", "page": "a1"}, cohort.with_name("truth.nii.gz")
    status, answer = server.request("/secret/upload?id=P1&repair=infarct&name=from-slicer.nii.gz", truth.read_bytes())
    server.post("draft", mask=answer.decode().split('"')[3], **tool)
    server.post(
        "draft",
        mask=packed(0 * unpacked(*map(server.get("drawing", **tool).get, ("mask", "volume")))),
        **tool | {"page": "b2"},
    )
    assert (status, len(server.get("drawing", **tool)["versions"])) == (200, 3)
    (tmp_path / "back.nii.gz").write_bytes(server.request("/secret/mask.nii.gz?id=P1&repair=infarct&page=a1")[1])
    assert dice(read_mask(tmp_path / "back.nii.gz", None, Notes()), read_mask(truth, None, Notes())) == 1
    assert not p1(study).has_infarct

    monkeypatch.setattr(Desk, "prepare", lambda *_: None)
    server.post("keep", **tool)
    assert "A repair was kept" in Study.open(study).left_out[0].reason
    copied = shutil.copytree(cohort.parent, tmp_path / "elsewhere")
    patient = prepare_study(copied / "cohort.csv", study, only="P1").study["P1"]
    assert dice(patient.original_infarct()[0], read_mask(truth, None, Notes())) == 1

    dwi = read_image(copied / "dwi.nii", Notes())
    write_image(Image(dwi.values + 1, dwi.grid), copied / "dwi.nii")
    prepare_study(copied / "cohort.csv", study, only="P1")
    assert not p1(study).has_infarct
    assert "made on another scan" in server.get("patient", id="P1")["details"]


def test_a_nudge_moves_the_follow_up_by_that_much(server, study):
    before = np.array(p1(study).stored.followup["to_admission"])
    tool = {"id": "P1", "repair": "followup_transform"}
    assert "no change to keep" in server.post("keep", **tool)
    assert "followup" in server.post("try", nudge=[2, 0, -1, 0, 0, 0], **tool)["volume"]["layers"]
    server.post("keep", **tool)
    moved = np.array(p1(study).stored.followup["to_admission"]) - before
    assert moved[:3, 3] == pytest.approx([2, 0, -1])


def test_without_the_scans_repairs_ask_for_the_table(study, cohort, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another user"))
    with pytest.raises(InputError, match="--cohort"):
        Desk(study, None, "ada").open("P1").made_on("aif")
    assert Desk(study, cohort, "ada").open("P1").made_on("aif")
    (tmp_path / "other.csv").write_text(f"patient,perfusion\nQ,{cohort.with_name('scan.nii')}\n")
    with pytest.raises(InputError, match="aren't the study's"):
        Desk(study, tmp_path / "other.csv", "ada")
    copied = shutil.copytree(cohort.parent, tmp_path / "changed")
    (copied / "dwi.nii").touch()
    with pytest.raises(InputError, match="have changed"):
        Desk(study, copied / "cohort.csv", "ada").open("P1").made_on("aif")


def test_the_command_prints_a_loopback_link_and_ends_cleanly(study, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("review", study, "--port", taken.getsockname()[1]).err
    command = [sys.executable, "-c", "from tissuefate.cli.app import main; main()", "review", study]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            assert (urlsplit(link).hostname, len(urlsplit(link).path) > 30) == ("127.0.0.1", True)
            with urlopen(link + "table") as response:
                assert b"waiting" in response.read()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_a_scan_that_failed_for_want_of_an_artery_is_saved_by_a_candidate(server, study, cohort, monkeypatch):
    monkeypatch.setattr("tissuefate.perfusion.steps.find_artery", lambda *given: given[-1].add("No artery.", "failed"))
    name, before = (patient := Study.open(study).patients[0]).id, patient.volumes["core_ml"]
    shutil.rmtree(patient.folder)
    prepare_study(cohort, study)
    shown, tool = server.get("patient", id=name), {"id": name, "repair": "aif"}
    assert (shown["state"], shown["suggested"]) == ("failed", "aif")
    assert "mip" in server.get("images", id=name, result=shown["result"])["volume"]["layers"]
    assert "no usable result" in server.post("decide", id=name, what="accept", result=shown["result"])
    assert 'data-candidate="0"' in server.get("candidates", **tool)["buttons"]
    server.post("try", candidate=0, **tool)
    assert server.post("keep", **tool) == {}
    assert Study.open(study, include_review=True)[name].volumes["core_ml"] == pytest.approx(before, rel=0.2)
