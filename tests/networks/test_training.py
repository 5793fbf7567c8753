import json
import shutil
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from evolving import small_study

torch = pytest.importorskip("torch")

from tissuefate import InputError  # noqa: E402
from tissuefate.networks import training  # noqa: E402
from tissuefate.networks.encoder import Encoder, read_tensors, write_tensors  # noqa: E402
from tissuefate.networks.mjnet import MJNet  # noqa: E402
from tissuefate.networks.procedures import POOLED  # noqa: E402
from tissuefate.workflows.encoders import TrainingSettings, train_encoder  # noqa: E402

QUICK = TrainingSettings(architecture="mjnet", steps=2, frames=4, pixel_mm=8.0, batch=2)


def train(folder, resume=False, **changes):
    """On a clock that gains a second at each look, so that a tiny budget always pauses after one step."""
    settings = replace(QUICK, **changes)
    with patch.object(training, "time", SimpleNamespace(monotonic=count().__next__)):
        return train_encoder(small_study().folder, folder, settings, only=["sim001", "sim003"], resume=resume).spec


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paused") / "encoder"
    assert not train(folder, minutes=0.001).finished
    return folder


def test_the_papers_set_up_keeps_the_scans_pixels_and_nnunets_own_plan():
    def planned(architecture, **given):
        return training.plan([small_study()["sim001"]], [], TrainingSettings(architecture=architecture, **given))

    paper = {"preprocessing": "equalised-z", "align": False}
    mjnet, unet = planned("mjnet", **paper), planned("nnunet", **paper)
    assert mjnet.pixel_mm[0] == pytest.approx(small_study()["sim001"].grid.spacing_mm[1])
    assert (unet.pixel_mm[0], unet.unet.norm, min(unet.unet.patch_size) > 256) == (0.5, "instance", True)
    assert [planned(name).pixel_mm[0] for name in ("mjnet", "nnunet")] == [1.8, 0.7]
    assert planned("nnunet", pixel_mm=2).pixel_mm[0] == 2


@pytest.mark.parametrize(("architecture", "state"), [("mjnet", "0.exp_avg"), ("nnunet", "0.momentum_buffer")])
def test_the_papers_set_up_trains_and_resumes_with_its_own_optimiser(tmp_path, architecture, state):
    paper = {"architecture": architecture, "preprocessing": "equalised-z", "align": False}
    assert not train(tmp_path, minutes=0.001, **paper).finished
    with pytest.raises(InputError, match=r"other options .*equalised-z"):
        train(tmp_path, resume=True, architecture=architecture)
    assert train(tmp_path, resume=True, **paper).finished
    assert state in read_tensors(tmp_path / "resume.safetensors")


@pytest.mark.parametrize(("rate", "steps", "found_at"), [(1e30, 1000, 2), (np.inf, 1, 1)], ids=["loss", "last weights"])
def test_a_diverged_training_stops_at_once_and_writes_nothing(tmp_path, monkeypatch, rate, steps, found_at):
    monkeypatch.setitem(POOLED, "mjnet", replace(POOLED["mjnet"], rate=lambda done: rate))
    with pytest.raises(InputError, match=f"diverged at step {found_at}\\."):
        train(tmp_path / "encoder", steps=steps)
    assert not (tmp_path / "encoder").exists()


def test_a_scratch_disk_without_room_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    small_study()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
    try:
        with pytest.raises(InputError, match="Set TMPDIR"):
            train(tmp_path, frames=128, pixel_mm=4.0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.pop("scaler"), "it has no 'scaler'"),
        (lambda saved: saved.pop("3.exp_avg"), "incomplete"),
        (lambda saved: saved["0.exp_avg"].fill_(np.nan), "isn't finite"),
        (lambda saved: saved.update({"0.exp_avg": torch.zeros(2)}), "another shape"),
        (lambda saved: saved.update({"999.exp_avg": torch.zeros(2)}), "out of range"),
    ],
)
def test_a_damaged_resume_file_is_refused(paused, tmp_path, damage, message):
    folder = shutil.copytree(paused, tmp_path / "encoder")
    damage(saved := read_tensors(paused / "resume.safetensors"))
    write_tensors(saved, folder / "resume.safetensors")
    spec = Encoder.load(folder).spec.model_copy(update={"history": []})
    with pytest.raises(InputError, match=message):
        training.Training(spec, QUICK, folder)


def test_an_encoder_without_its_resume_file_opens_but_cannot_go_on(paused, tmp_path):
    folder = shutil.copytree(paused, tmp_path / "encoder", ignore=shutil.ignore_patterns("resume.*"))
    assert Encoder.load(folder).spec.history[-1].step == 1
    with pytest.raises(InputError, match=r"resume\.safetensors: there is no such file"):
        train(folder, resume=True)


def test_mixed_precision_gives_the_same_loss_and_resumes_with_its_scale(paused, tmp_path, monkeypatch):
    monkeypatch.setitem(training._HALF_PRECISION, "cpu", torch.bfloat16)
    kinds, forward = set(), MJNet.forward

    def watched(network, patches):
        kinds.add((network.training, (logits := forward(network, patches)).dtype))
        return logits

    monkeypatch.setattr(MJNet, "forward", watched)
    train(tmp_path, minutes=0.001)
    first = train(tmp_path, resume=True).history[0]
    assert kinds == {(True, torch.bfloat16), (False, torch.float32)}
    assert first.loss == pytest.approx(
        json.loads((paused / "encoder.json").read_text())["history"][0]["loss"], rel=0.02
    )
    assert read_tensors(tmp_path / "resume.safetensors")["scaler"].tolist() == [2**16, 2]
