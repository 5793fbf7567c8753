"""A model folder that nnU-Net v2 wrote. No code that its plans or its checkpoint name is ever imported or run."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..base.errors import InputError
from .spec import MAX_WEIGHT_BYTES, Channel, Spec, UNetPlan, check_size, damaged, read_json

PLANS = "plans.json"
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


def read_nnunet(folder: Path, fold: Path | None = None) -> tuple[Spec, dict[str, torch.Tensor], Path]:
    """The model's description, its weights and their file. Without a ``fold``, the first is used."""
    plans, dataset = read_json(folder / PLANS), read_json(folder / "dataset.json")
    found = sorted(folder.glob("fold_*/checkpoint_final.pth")) or [folder / "fold_0" / "checkpoint_final.pth"]
    path = fold / "checkpoint_final.pth" if fold else found[0]
    checkpoint = _load(path)
    try:
        name = checkpoint.get("init_args", {}).get("configuration", "2d")
        spec = _spec(folder / PLANS, plans, _configuration(plans["configurations"], name), dataset)
        return spec, {key.removeprefix("_orig_mod."): one for key, one in checkpoint["network_weights"].items()}, path
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(folder, error) from error


def _load(path: Path) -> dict[str, Any]:
    check_size(path, MAX_WEIGHT_BYTES)
    scalar = np.float64(0).__reduce__()[0]
    allowed: list[Any] = [np.dtype, *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd")]
    allowed += [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, MAX_WEIGHT_BYTES, sum(member.file_size for member in archive.infolist()))
        with torch.serialization.safe_globals(allowed):
            return {**torch.load(path, map_location="cpu", weights_only=True)}
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path}: this checkpoint holds more than weights and plain data, so loading it could run code. "
            "Have its author save it again with only `network_weights`."
        ) from error
    except Exception as error:
        raise damaged(path, error) from error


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
        raise InputError(
            f"{path}: these plans are from before nnU-Net 2.3, or transpose the axes. Plan and train anew."
        )
    residual, given = (
        known(chosen["architecture"]["network_class_name"], _RESIDUAL),
        chosen["architecture"]["arch_kwargs"],
    )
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
        if (scheme := known(name, _SCHEMES)) == "ct":
            seen = plans["foreground_intensity_properties_per_channel"][str(n)]
            limits = {"low": seen["percentile_00_5"], "high": seen["percentile_99_5"]}
            channels.append(Channel(scheme=scheme, mean=seen["mean"], sd=seen["std"], **limits))
        else:
            is_masked = scheme == "zscore" and chosen["use_mask_for_norm"][n]
            channels.append(Channel(scheme="masked zscore" if is_masked else scheme))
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
