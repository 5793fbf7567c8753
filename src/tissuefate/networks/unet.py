"""The 2D nnU-Net, built by nnU-Net's own library, with time as channels."""

from typing import Any

import numpy as np
from torch import nn

from .spec import UNetPlan

EMBEDDED_STAGE = 3


def plan_unet(largest: tuple[int, int], most_stages: int = 8) -> UNetPlan:
    """nnU-Net's rule for examples of this size: halve while at least 4 pixels would be left."""
    stages = int(np.clip(np.log2(min(largest) / 4) + 1, EMBEDDED_STAGE + 1, most_stages))
    multiple = 2 ** (stages - 1)
    return UNetPlan(
        patch_size=(-(-largest[0] // multiple) * multiple, -(-largest[1] // multiple) * multiple),
        features_per_stage=[min(32 * 2**stage, 512) for stage in range(stages)],
        kernel_sizes=[(3, 3)] * stages,
        strides=[(1, 1)] + [(2, 2)] * (stages - 1),
        n_conv_per_stage=[2] * stages,
        n_conv_per_stage_decoder=[2] * (stages - 1),
    )


def build_unet(plan: UNetPlan, frames: int, classes: int) -> Any:
    """The network gives a list of logits, finest first."""
    # The library's other modules import torchvision.
    from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet

    network = (ResidualEncoderUNet if plan.residual else PlainConvUNet)(
        frames,
        len(plan.strides),
        plan.features_per_stage,
        nn.Conv2d,
        plan.kernel_sizes,
        plan.strides,
        plan.n_conv_per_stage,
        classes,
        plan.n_conv_per_stage_decoder,
        conv_bias=plan.conv_bias,
        norm_op=nn.InstanceNorm2d if plan.norm == "instance" else nn.BatchNorm2d,
        norm_op_kwargs={"eps": plan.norm_eps, "affine": plan.norm_affine},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"negative_slope": plan.negative_slope, "inplace": True},
        deep_supervision=True,
    )
    return network.apply(network.initialize)
