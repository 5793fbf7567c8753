import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from evolving import GRID, box, scan_of, small_study

torch = pytest.importorskip("torch")

from tissuefate import InputError  # noqa: E402
from tissuefate.base.notes import Notes  # noqa: E402
from tissuefate.evolution.embeddings import Embedding  # noqa: E402
from tissuefate.evolution.samples import Footprint  # noqa: E402
from tissuefate.evolution.settings import EvolutionSettings  # noqa: E402
from tissuefate.experiments.encoders import open_encoder  # noqa: E402
from tissuefate.networks.encoder import Encoder, write_tensors  # noqa: E402
from tissuefate.networks.inputs import NetworkInput  # noqa: E402
from tissuefate.networks.mjnet import MJNet  # noqa: E402
from tissuefate.networks.spec import Spec  # noqa: E402
from tissuefate.networks.unet import plan_unet  # noqa: E402

FORMAT_1 = {
    **{"format": 1, "architecture": "mjnet", "frames": 4, "frame_times_s": [0, 2, 4, 6], "clock": "start"},
    **{"pixel_mm": [1.5, 1.5], "preprocessing": "window", "trained_on": ["abc"]},
    "history": [{"step": 1, "seconds": 1, "loss": 1, "dice_hypoperfused": None, "dice_core": None}],
}
SMALL_UNET = {
    "features_per_stage": [2, 3, 4, 5],
    "kernel_sizes": [[3, 3]] * 4,
    "strides": [[1, 1], [2, 2], [2, 2], [2, 2]],
    "n_conv_per_stage": [2] * 4,
    "n_conv_per_stage_decoder": [2] * 3,
}
UNET_1 = FORMAT_1 | {"architecture": "nnunet", "unet": SMALL_UNET | {"patch_size": [48, 48]}}
FRAMES = np.random.default_rng(0).normal(40, 12, (4, *GRID.shape)).round()


def filled(saved):
    """Weights that depend on their names and shapes alone."""
    encoder = Encoder.untrained(Spec.model_validate(saved))
    for name, tensor in encoder.tensors().items():
        wave = np.sin(np.arange(tensor.numel()) ** 2 * 0.7 + sum(name.encode())).reshape(tensor.shape)
        scaled = (
            wave * 2 / np.sqrt(tensor[0].numel()) if tensor.ndim > 1 else 0.3 * wave + name.endswith(("var", "weight"))
        )
        tensor.data.copy_(torch.tensor(scaled))
    encoder.network.eval()
    return encoder


def stored(folder, saved, **changes):
    write_tensors(filled(saved).tensors(), folder / "weights.safetensors")
    (folder / "encoder.json").write_text(json.dumps(saved | changes))
    return folder


def test_mjnet_has_the_published_number_of_parameters():
    assert sum(tensor.numel() for tensor in MJNet(30, 4).parameters()) == 975_044


def test_nnunets_third_stage_is_256_by_64_by_64():
    with torch.device("meta"):
        spec = Spec.model_validate(UNET_1 | {"unet": plan_unet((512, 512))})
        assert Encoder.untrained(spec).network.encoder(torch.empty(1, 4, 512, 512))[3].shape == (1, 256, 64, 64)


@pytest.mark.parametrize(
    ("frames", "shape", "share", "is_cpu"),
    [(30, (12, 13), 1, True), (7, (21, 25), 0.3, True), (4, (140, 150), 0.004, True), (4, (9, 61), 0.05, False)],
    ids=["every pixel", "odd frames", "scattered over many squares", "as on a GPU"],
)
@torch.no_grad()
def test_dense_embedding_equals_patch_by_patch(monkeypatch, frames, shape, share, is_cpu):
    encoder, rng = filled(FORMAT_1 | {"frames": frames, "frame_times_s": None}), np.random.default_rng(1)
    image, (rows, columns) = (
        torch.tensor(rng.normal(size=(frames, *shape))).float(),
        np.nonzero(rng.random(shape) < share),
    )
    padded = torch.nn.functional.pad(image, (8,) * 4)
    patches = [padded[:, y : y + 16, x : x + 16] for y, x in zip(rows, columns, strict=True)]
    expected = encoder.network.embed(torch.stack(patches)).numpy()
    assert expected.std(axis=0).mean() > 0.005
    monkeypatch.setattr(torch.Tensor, "is_cpu", is_cpu)
    np.testing.assert_allclose(np.concatenate(list(encoder.embed(image, rows, columns))), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("saved", [FORMAT_1, UNET_1], ids=["mjnet", "nnunet"])
@torch.no_grad()
def test_a_region_pools_the_embeddings_that_lie_in_it(saved):
    encoder, scan, region = filled(saved), scan_of(FRAMES), box((14, 18), (15, 26)).values[0]
    frames = NetworkInput(scan.series, encoder.spec).slice(1)
    if encoder.spec.unet:
        expected = encoder.network.encoder(frames[None])[3][0][:, region[::8, ::8]].T
    else:
        expected = encoder.network.embed(
            torch.stack([frames[:, y - 8 : y + 8, x - 8 : x + 8] for y, x in np.argwhere(region)])
        )
    found = Embedding("e", encoder, EvolutionSettings()).describe(
        scan, [Footprint(1, np.flatnonzero(region), "region")]
    )
    np.testing.assert_allclose(found[0], expected.amax(dim=0), atol=1e-4)


def test_a_scan_is_resampled_to_the_encoders_times_and_pixels():
    ramp = np.broadcast_to(20 + 5 * np.arange(0, 9.0, 1.5)[:, None, None, None], (6, *GRID.shape))
    spec = Spec.model_validate(FORMAT_1 | {"pixel_mm": [3.0, 3.0]})
    frames = NetworkInput(scan_of(ramp, interval_s=1.5).series, spec).slice(0)
    assert frames.shape == (4, 24, 24)
    np.testing.assert_allclose(frames[:, 9, 9] * 20 + 35, [20, 30, 40, 50], atol=1e-4)


def test_scaling_by_the_bolus_hides_its_strength_but_not_a_lesion():
    spec, flow = Spec.model_validate(FORMAT_1 | {"preprocessing": "bolus"}), 1 - 0.5 * box((8, 12), (8, 12)).values

    def prepared(rise_hu):
        return NetworkInput(scan_of(30 + rise_hu * np.multiply.outer([0, 0.5, 1, 0.5], flow)).series, spec).slice(1)

    np.testing.assert_allclose(prepared(8), prepared(24), atol=1e-4)
    assert prepared(8)[2, [30, 9], 9].tolist() == pytest.approx([1 / 1.5, 0.5 / 1.5], abs=0.01)
    assert not prepared(0).any()


def pooled_input(peak_hu, arrival_s, width_s):
    """Stripes of grey and white matter, a vessel, and across both a lesion with a quarter of their flow."""
    times_s, grey = np.arange(50.0), np.indices(GRID.shape)[2] // 8 % 2
    since = np.maximum(times_s - arrival_s, 0) / width_s
    aif = peak_hu * since**3 * np.exp(3 - 3 * since)
    tissue = 0.005 * np.convolve(aif, np.exp(-times_s / 4))[: len(times_s)]
    blood = (1 + grey) * (1 - 0.75 * box((2, 14), (0, 16)).values) + 20 * box((40, 42), (28, 30)).values
    baseline = 30 + 8 * grey + np.random.default_rng(3).normal(0, 0.2, GRID.shape)
    series = scan_of(baseline + np.multiply.outer(tissue, blood), interval_s=1.0).series
    chosen = {"preprocessing": "pooled", "clock": "artery peak", "frames": 30, "frame_times_s": list(range(-10, 20))}
    series = replace(series, artery=aif, artery_times_s=times_s, arrival_s=arrival_s)
    return NetworkInput(series, Spec.model_validate(FORMAT_1 | chosen)).slice(1).numpy()


def test_pooling_hides_the_bolus_vessels_and_kind_of_tissue_but_not_a_lesions_flow():
    sharp, slow = pooled_input(400, 6, 5), pooled_input(120, 11, 7)
    assert np.abs(sharp - slow)[1:].max() < 0.25
    for found in (sharp, slow):
        flow = found[1:].max(axis=0)
        assert flow[[26, 26, 40, 7, 7], [4, 12, 28, 4, 11]] == pytest.approx([1, 1, 1, 0.25, 0.25], abs=0.1)
        assert found[0, 26, 12] - found[0, 26, 4] == pytest.approx(0.8, abs=0.1)
        assert 0 <= found[1:, 26, 12].argmax() - 9 <= 3


def test_pooled_curves_keep_the_values_of_the_stored_format():
    """If this fails, fix the code: users' encoders would change."""
    assert pooled_input(400, 6, 5)[[0, 11, 15], 13, 9].tolist() == pytest.approx([0.312, 0.534, 0.320], abs=1e-3)


@pytest.mark.parametrize(("preprocessing", "specks"), [("window", 1), ("pooled", 0)])
def test_only_pooled_encoders_smooth_a_speck_of_core_away(monkeypatch, preprocessing, specks):
    def chances(encoder, frames):
        found = torch.zeros(2, *frames.shape[1:])
        found[1, 5, 5] = found[1, 20:40, 20:40] = 1
        return found

    monkeypatch.setattr(Encoder, "lesion_probabilities", chances)
    core = filled(FORMAT_1 | {"preprocessing": preprocessing}).segment(scan_of(FRAMES).series)["core"].values[1]
    assert (core[5, 5], core[30, 20:40].all(), core[30].sum()) == (specks, True, 20)


def test_equalising_gives_a_flat_histogram():
    series = scan_of(FRAMES + np.random.default_rng(2).random(FRAMES.shape)).series
    flat, scored = (
        NetworkInput(series, Spec.model_validate(FORMAT_1 | {"preprocessing": name})).slice(1)
        for name in ("equalised", "equalised-z")
    )
    assert np.quantile(flat, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.02)
    assert [float(scored.mean()), float(scored.std())] == pytest.approx([0, 1], abs=0.03)


@pytest.mark.parametrize(
    ("saved", "released"),
    [(FORMAT_1, [1.7675, 0.8379, 4.3379]), (UNET_1, [0.0366, 0.5668, 0.8588])],
    ids=["mjnet", "nnunet"],
)
def test_format_1_gives_the_features_that_it_gave_when_released(tmp_path, saved, released):
    """The numbers record the stored format's meaning. If this fails, fix the code: users' encoders would change."""
    family = Embedding("e", Encoder.load(stored(tmp_path, saved)), EvolutionSettings())
    found = family.describe(scan_of(FRAMES), [Footprint(1, np.flatnonzero(box((8, 17), (8, 17)).values[0]), "region")])
    assert found[0, :3].tolist() == pytest.approx(released, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"history": []}, "no training"),
        ({"frames": 5}, "don't fit"),
        ({"frames": 5, "frame_times_s": None}, "another shape"),
        ({"pixel_mm": [0, 0]}, "pixel_mm"),
        ({"architecture": "nnunet"}, "plan"),
    ],
)
def test_a_damaged_or_untrained_encoder_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Encoder.load(stored(tmp_path, FORMAT_1, **changes))


def test_broken_missing_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="isn't an encoder"):
        Encoder.load(tmp_path)
    (stored(tmp_path, UNET_1) / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="can't be used"):
        Encoder.load(tmp_path)
    monkeypatch.setattr("tissuefate.networks.encoder.MAX_WEIGHT_BYTES", 5)
    with pytest.raises(InputError, match="over the limit"):
        Encoder.load(tmp_path)


def nnunet_folder(folder, extra=None, **changes):
    names = {"conv_op": "torch.nn.modules.conv.Conv2d", "norm_op": "torch.nn.modules.instancenorm.InstanceNorm2d"}
    arguments = (
        SMALL_UNET | names | {"nonlin": "torch.nn.LeakyReLU", "conv_bias": True, "norm_op_kwargs": {"affine": True}}
    )
    name = changes.pop("network", "dynamic_network_architectures.architectures.unet.PlainConvUNet")
    plan = {
        "architecture": {"network_class_name": name, "arch_kwargs": arguments | changes},
        **{"patch_size": [48, 48], "spacing": [1.5, 1.5], "use_mask_for_norm": [True] * 4},
        "normalization_schemes": ["ZScoreNormalization"] * 4,
    }
    (folder / "plans.json").write_text(json.dumps({"configurations": {"2d": plan}}))
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "Core": 1, "a": 2, "Penumbra": 3}}))
    (folder / "fold_0").mkdir()
    checkpoint = {"network_weights": filled(UNET_1).network.state_dict(), "_best_ema": np.float64(0.5), "extra": extra}
    torch.save(checkpoint, folder / "fold_0" / "checkpoint_final.pth", pickle_protocol=2)
    return folder


def test_an_nnunet_folder_loads_with_its_own_normalisation_and_labels(tmp_path):
    encoder, brain = Encoder.load(nnunet_folder(tmp_path)), box((4, 44), (4, 44)) - box((0, 9), (0, 9))
    scan = NetworkInput(scan_of(FRAMES, brain).series, encoder.spec)
    inside = FRAMES[2][brain.values]
    expected = (FRAMES[2, 1] - inside.mean()) / inside.std() * brain.values[1]
    np.testing.assert_allclose(scan.slice(1)[2], expected, atol=1e-5)
    assert encoder.lesion_classes() == [3, 1]
    with pytest.raises(InputError, match="named penumbra and core"):
        replace(encoder, spec=encoder.spec.model_copy(update={"classes": ["a", "b"]})).lesion_classes()


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match="could run code") as refusal:
        Encoder.load(nnunet_folder(tmp_path, Marks()))
    assert isinstance(refusal.value.__cause__, pickle.UnpicklingError)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("field", ["network", "conv_op", "norm_op", "nonlin", "dropout_op"])
def test_a_class_name_outside_the_table_is_refused(tmp_path, field):
    with pytest.raises(InputError, match="isn't allowed"):
        Encoder.load(nnunet_folder(tmp_path, **{field: "builtins.print"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plans: plans["configurations"]["2d"].pop("architecture"), "before nnU-Net 2.3"),
        (lambda plans: plans.update(transpose_forward=[1, 0, 2]), "transpose the axes"),
        (lambda plans: plans["configurations"]["2d"].update(inherits_from="2d"), "can't be used"),
        (lambda plans: plans["configurations"]["2d"].pop("spacing"), "it has no 'spacing'"),
        (lambda plans: plans["configurations"]["2d"].update(preprocessor_name="Mine"), "isn't allowed"),
        (lambda plans: plans["configurations"]["2d"]["architecture"]["arch_kwargs"]["strides"].pop(), "of stages"),
    ],
)
def test_old_or_damaged_plans_are_refused(tmp_path, change, message):
    path = nnunet_folder(tmp_path) / "plans.json"
    change(plans := json.loads(path.read_text()))
    path.write_text(json.dumps(plans))
    with pytest.raises(InputError, match=message):
        Encoder.load(tmp_path)


@pytest.mark.parametrize("name", ["fold_0/checkpoint_final.pth", "dataset.json"])
def test_an_nnunet_file_that_is_cut_short_or_missing_is_refused(tmp_path, name):
    path = nnunet_folder(tmp_path) / name
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="can't be used"):
        Encoder.load(tmp_path / "fold_0")
    path.unlink()
    with pytest.raises(InputError, match="no such file"):
        Encoder.load(tmp_path)


def test_the_notes_say_what_is_unknown_or_weak_in_an_imported_nnunet(tmp_path):
    notes = Notes()
    open_encoder(nnunet_folder(tmp_path), small_study(), notes)
    text = " ".join(note.text for note in notes.remarks)
    for part in ("training patients are unknown", "spread evenly", "pixels of 1.5 mm"):
        assert part in text
