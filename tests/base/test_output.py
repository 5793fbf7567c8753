import json
import shutil
from pathlib import Path

import pytest

from tissuefate import InputError
from tissuefate.base.output import MANIFEST, check_output, output_folder


def write(folder, kind="test", **files):
    with output_folder(folder, kind) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def visible(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_new_result_replaces_the_old_and_spares_the_users_files(tmp_path):
    write(tmp_path, a="1", b="1")
    (tmp_path / "mine").write_text("keep")
    write(tmp_path, a="2", c="2")
    assert visible(tmp_path) == {"a": "2", "c": "2", "mine": "keep"}


def test_what_is_not_ours_is_refused(tmp_path):
    (tmp_path / "a").write_text("theirs")
    with pytest.raises(InputError, match="didn't write"):
        write(tmp_path, a="1")
    with pytest.raises(InputError, match="is a file"):
        write(tmp_path / "a", a="1")
    assert visible(tmp_path) == {"a": "theirs"}


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("a", "test", "was changed"),
        ("b", "test", "didn't write"),
        ("c", "other", "not `other`"),
        (MANIFEST, "test", "damaged"),
    ],
)
def test_an_earlier_result_is_kept_when_replacing_it_could_lose_work(tmp_path, name, kind, message):
    write(tmp_path, a="1")
    (tmp_path / name).write_text("edited")
    before = visible(tmp_path)
    with pytest.raises(InputError, match=message):
        write(tmp_path, kind, a="2", b="2")
    assert visible(tmp_path) == before


def test_a_manifest_cannot_claim_files_outside_its_folder(tmp_path):
    write(tmp_path / "out", a="1")
    (tmp_path / "a").write_text("1")
    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    manifest["files"]["../a"] = manifest["files"]["a"]
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(manifest))
    write(tmp_path / "out", a="2")
    assert (tmp_path / "a").read_text() == "1"


@pytest.mark.parametrize("moves", range(6))
@pytest.mark.parametrize("killed", [False, True], ids=["interrupted", "killed"])
def test_a_run_stopped_at_any_move_leaves_the_earlier_result(tmp_path, monkeypatch, moves, killed):
    out, snapshot, allowed, move = tmp_path / "out", tmp_path / "snapshot", iter(range(moves)), Path.replace
    write(out, a="1", b="1")

    def until_stopped(source, target):
        if next(allowed, None) is None and not snapshot.exists():
            shutil.copytree(out, snapshot)
            raise KeyboardInterrupt
        return move(source, target)

    monkeypatch.setattr(Path, "replace", until_stopped)
    with pytest.raises(KeyboardInterrupt):
        write(out, a="2", c="2")
    if killed:
        assert len(set(visible(snapshot).values())) <= 1
        check_output(snapshot, "test")
    assert visible(snapshot if killed else out) == {"a": "1", "b": "1"}
