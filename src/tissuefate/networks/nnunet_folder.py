"""A model folder that nnU-Net v2 wrote. No code that its plans or its checkpoint name is ever imported or run."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..base.errors import InputError
from .spec import MAX_WEIGHT_BYTES, Channel, Spec, UNetPlan, read_json, reading

PLANS, _CHECKPOINT = "plans.json", "checkpoint_final.pth"
_LIBRARY = "dynamic_network_architectures.architectures"
_RESIDUAL = {
    f"{_LIBRARY}.unet.PlainConvUNet": False,
    f"{_LIBRARY}.unet.ResidualEncoderUNet": True,
    f"{_LIBRARY}.residual_unet.ResidualEncoderUNet": True,
}
_CONVOLUTIONS = {"torch.nn.modules.conv.Conv2d": None}
_NORMS = {"torch.nn.modules.instancenorm.InstanceNorm2d": "instance", "torch.nn.modules.batchnorm.BatchNorm2d": "batch"}
_SLOPES = {"torch.nn.LeakyReLU": 0.01, "torch.nn.modules.activation.LeakyReLU": 0.01, "torch.nn.ReLU": 0.0}
_DROPOUTS = {None: None, "torch.nn.modules.dropout.Dropout2d": None}
_PREPROCESSORS = {"DefaultPreprocessor": None}
_SCHEMES = {
    "ZScoreNormalization": "zscore",
    "CTNormalization": "ct",
    "RescaleTo01Normalization": "rescale",
    "NoNormalization": "none",
}
_CT = {"low": "percentile_00_5", "high": "percentile_99_5", "mean": "mean", "sd": "std"}


def read_nnunet(folder: Path) -> tuple[Spec, dict[str, torch.Tensor], Path]:
    """The description, weights and checkpoint's path of one fold's folder, or of a model folder's first fold."""
    path = folder / _CHECKPOINT
    if (folder / PLANS).exists():
        path = min(folder.glob(f"fold_*/{_CHECKPOINT}"), default=folder / "fold_0" / _CHECKPOINT)
    folder = path.parents[1]
    plans, dataset = read_json(folder / PLANS), read_json(folder / "dataset.json")
    with reading(path, MAX_WEIGHT_BYTES):
        checkpoint = _load(path)
        weights = {key.removeprefix("_orig_mod."): one for key, one in checkpoint["network_weights"].items()}
    with reading(folder):
        name = checkpoint.get("init_args", {}).get("configuration", "2d")
        return _spec(folder / PLANS, plans, _configuration(plans["configurations"], name), dataset), weights, path


def _load(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WEIGHT_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MAX_WEIGHT_BYTES:,} bytes")
    scalar = np.float64(0).__reduce__()[0]
    allowed: list[Any] = [np.dtype, *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd")]
    allowed += [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path}: this checkpoint holds more than weights and plain data, so loading it could run code. "
            "Have its author save it again with only `network_weights`."
        ) from error


def _configuration(configurations: dict[str, Any], name: str) -> dict[str, Any]:
    own = configurations[name]
    return _configuration(configurations, own["inherits_from"]) | own if "inherits_from" in own else own


def _spec(path: Path, plans: dict[str, Any], chosen: dict[str, Any], dataset: dict[str, Any]) -> Spec:
    def known(name: Any, table: Mapping[Any, Any]) -> Any:
        if name not in table:
            raise InputError(
                f"{path}: {str(name)[:100]!r} isn't allowed here. Use a 2D model with: {', '.join(map(str, table))}."
            )
        return table[name]

    if "architecture" not in chosen or plans.get("transpose_forward", [0, 1, 2]) != [0, 1, 2]:
        raise InputError(f"{path}: these plans are from before nnU-Net 2.3, or transpose the axes. Plan anew.")
    given = chosen["architecture"]["arch_kwargs"]
    residual = known(chosen["architecture"]["network_class_name"], _RESIDUAL)
    known(given["conv_op"], _CONVOLUTIONS)
    known(given.get("dropout_op"), _DROPOUTS)
    known(chosen.get("preprocessor_name", "DefaultPreprocessor"), _PREPROCESSORS)
    slope, norm = known(given["nonlin"], _SLOPES), given.get("norm_op_kwargs") or {}
    unet = UNetPlan(
        residual=residual,
        patch_size=chosen["patch_size"],
        **{name: given[name] for name in ("features_per_stage", "kernel_sizes", "strides", "n_conv_per_stage_decoder")},
        n_conv_per_stage=given["n_blocks_per_stage" if residual else "n_conv_per_stage"],
        conv_bias=given.get("conv_bias", False),
        norm=known(given["norm_op"], _NORMS),
        norm_eps=norm.get("eps", 1e-5),
        norm_affine=norm.get("affine", _NORMS[given["norm_op"]] == "batch"),
        negative_slope=(given.get("nonlin_kwargs") or {}).get("negative_slope", slope),
    )
    channels = []
    for n, name in enumerate(chosen["normalization_schemes"]):
        scheme = known(name, _SCHEMES)
        seen = plans["foreground_intensity_properties_per_channel"][str(n)] if scheme == "ct" else {}
        if scheme == "zscore" and chosen["use_mask_for_norm"][n]:
            scheme = "masked zscore"
        channels.append(
            Channel(scheme=scheme, **{ours: seen[theirs] for ours, theirs in _CT.items() if scheme == "ct"})
        )
    labels = {name: value for name, value in dataset["labels"].items() if name != "ignore"}
    if any(isinstance(value, list) and len(value) > 1 for value in labels.values()):
        # Overlapping regions have a sigmoid each and no background. They can embed, but aren't segmented here.
        classes = [f"region {n}" for n in range(1, len(labels))]
    else:
        classes = sorted(labels, key=lambda name: int(np.ravel(labels[name])[0]))
    return Spec(
        architecture="nnunet",
        frames=len(channels),
        frame_times_s=dataset.get("frame_times_s"),
        clock="start",
        pixel_mm=chosen["spacing"],
        preprocessing=channels,
        classes=classes,
        unet=unet,
        trained_on=None,
    )
