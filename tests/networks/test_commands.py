import json
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import pytest
from evolving import rows_of, small_study

pytest.importorskip("torch")

from tissuefate import InputError
from tissuefate.image import Mask
from tissuefate.study import Masks
from tissuefate.workflows.encoders import TrainingSettings, train_encoder

QUICK = {"steps": 3, "frames": 6, "pixel_mm": 7.0, "batch": 2}
TAUGHT = ["sim001", "sim003"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders") / "mine"
    train_encoder(small_study().folder, folder, TrainingSettings(architecture="mjnet", **QUICK), only=TAUGHT)
    return folder


@pytest.mark.parametrize("architecture", ["mjnet", "nnunet"])
def test_a_paused_training_ends_with_the_very_same_weights(cli, tmp_path, monkeypatch, architecture):
    # A quick machine could finish within the shortest budget.
    monkeypatch.setattr("tissuefate.networks.training.time", SimpleNamespace(monotonic=count().__next__))
    options = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", value)]
    train = [
        "encoder",
        "train",
        small_study().folder,
        "--architecture",
        architecture,
        "--only",
        ",".join(TAUGHT),
        *options,
    ]
    assert "Finished" in cli(*train, "-o", tmp_path / "whole").out
    assert "Paused" in cli(*train, "-o", tmp_path / "parts", "--minutes", 0.001).out
    assert "unfinished" in cli(*train, "-o", tmp_path / "parts").err
    assert "other options" in cli(*train, "-o", tmp_path / "parts", "--resume", "--seed", 1).err
    assert "Finished" in cli(*train, "-o", tmp_path / "parts", "--resume").out
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("whole", "parts")}) == 1
    assert "--overwrite" in cli(*train, "-o", tmp_path / "whole").err
    assert "Paused" in cli(*train, "-o", tmp_path / "whole", "--overwrite", "--minutes", 0.001).out


def test_an_encoder_names_no_patient_or_path(encoder):
    text = (encoder / "encoder.json").read_text()
    assert not any(word in text + (encoder / "report.html").read_text() for word in ("sim001", "sim003", "Jane_Roe"))
    saved = json.loads(text)
    assert {*saved["trained_on"], *saved["validated_on"]} == {small_study()[name].fingerprint for name in TAUGHT}


def test_a_scan_that_was_learnt_is_refused_under_any_id(cli, encoder, tmp_path):
    finished = cli("evolution", small_study().folder, "-o", tmp_path, "--encoder", encoder, "--exclude", "sim001")
    assert (finished.status, "--exclude =<b>copy" in finished.err) == (2, True)


def test_masks_and_embeddings_reach_evolution_and_are_cached(cli, encoder, tmp_path, monkeypatch):
    study, masks = small_study().folder, tmp_path / "masks"
    assert "hardly learnt" in cli("encoder", "segment", encoder, study, "-o", masks).out
    assert [row["seen_in_training"] for row in rows_of(masks / "segmentation.csv")] == ["yes", "no", "yes", "yes"]
    analyse = ["evolution", study, "--only", "sim002", "--encoder", encoder, "--masks", masks, "--stride", 2]
    assert cli(*analyse, "-o", tmp_path / "first").status == 0
    assert sum(row["family"] == "mine" for row in rows_of(tmp_path / "first" / "tests.csv")) == 15
    monkeypatch.setattr("tissuefate.networks.encoder.Encoder.embed", None)
    assert cli(*analyse, "-o", tmp_path / "second").status == 0
    for name in ("features.csv", "tsne.csv"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    assert "Rename" in cli(*analyse, "-o", tmp_path / "third", "--encoder", encoder).err


def test_training_needs_two_different_scans_and_sound_settings(tmp_path):
    with pytest.raises(InputError, match="a person of their own"):
        train_encoder(
            small_study().folder, tmp_path, TrainingSettings(architecture="mjnet"), only=["sim001", "=<b>copy"]
        )
    with pytest.raises(InputError, match="--minutes"):
        TrainingSettings(architecture="mjnet", minutes=0)


def test_without_torch_the_install_command_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tissuefate.networks.find_spec", lambda name: None)
    finished = cli("encoder", "train", small_study().folder, "-o", tmp_path, "--architecture", "mjnet")
    assert "pip install '.[deep]'" in finished.err


def test_the_workflows_import_no_torch_until_an_encoder_is_used():
    code = "import sys, tissuefate.cli.app, tissuefate.workflows.evolution; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_mri_is_refused(cli, encoder, tmp_path, monkeypatch):
    study = small_study().folder
    monkeypatch.setattr("tissuefate.study.Patient.modality", "mr")
    for command in (["evolution", study, "--encoder", encoder], ["encoder", "segment", encoder, study]):
        assert "need a CT perfusion scan" in cli(*command, "-o", tmp_path / "out", "--only", "sim002").err


def test_training_without_a_lesion_is_refused(tmp_path, monkeypatch):
    empty = lambda patient: Masks(Mask.empty(patient.grid), Mask.empty(patient.grid), None, ())  # noqa: E731
    monkeypatch.setattr("tissuefate.study.Patient.masks", empty)
    with pytest.raises(InputError, match="no training scan has core or penumbra"):
        train_encoder(small_study().folder, tmp_path, TrainingSettings(architecture="mjnet", **QUICK), only=TAUGHT)
