"""How each network is trained: on HU as its authors do, and on ``pooled`` curves in our own way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .spec import Spec


def _overlaps(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Soft true positives, false positives and false negatives of each class, over the batch."""
    chances = logits.float().softmax(dim=1)
    truth = functional.one_hot(labels, logits.shape[1]).permute(0, 3, 1, 2)
    hits = (chances * truth).sum(dim=(0, 2, 3))
    return hits, chances.sum(dim=(0, 2, 3)) - hits, truth.sum(dim=(0, 2, 3)) - hits


def focal_tversky(logits: Tensor, labels: Tensor) -> Tensor:
    hits, extra, missed = _overlaps(logits, labels)
    return ((1 - (hits + 1) / (hits + 0.2 * extra + 0.8 * missed + 1)).clamp_min(1e-8) ** 1.5).mean()


def dice_and_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    hits, extra, missed = (part[1:] for part in _overlaps(logits, labels))
    dice = (2 * hits + 1e-5) / (2 * hits + extra + missed + 1e-5)
    return functional.cross_entropy(logits.float(), labels) + 1 - dice.mean()


def deeply_supervised(outputs: list[Tensor], labels: Tensor) -> Tensor:
    """Each coarser output counts half as much, and the coarsest not at all."""
    terms = [dice_and_entropy(logits, labels[:, :: 2**n, :: 2**n]) / 2**n for n, logits in enumerate(outputs[:-1])]
    return torch.stack(terms).sum() / (2 - 2 ** (1 - len(terms)))


@dataclass(frozen=True)
class Procedure:
    """``rate`` takes the share of the training that is done. ``state`` names what the optimiser keeps for a weight.

    ``odds`` says how often an example is drawn, by the highest class in it.
    """

    batch: int
    loss: Callable[[Any, Tensor], Tensor]
    optimiser: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW
    state: tuple[str, ...] = ("step", "exp_avg", "exp_avg_sq")
    rate: Callable[[float], float] = lambda done: 1e-3 * (1 + math.cos(math.pi * done)) / 2
    odds: tuple[int, ...] = (0, 1, 6, 6)


_SGD = partial(torch.optim.SGD, momentum=0.99, nesterov=True, weight_decay=3e-5)
PUBLISHED = {
    "mjnet": Procedure(32, focal_tversky),
    "nnunet": Procedure(2, deeply_supervised, _SGD, ("momentum_buffer",), lambda done: 0.01 * (1 - done) ** 0.9),
}
# Core is rare, so it is drawn more often. The Tversky loss would make it a quarter too large.
POOLED = {
    "mjnet": Procedure(32, dice_and_entropy, odds=(0, 1, 4, 12)),
    "nnunet": Procedure(8, deeply_supervised, odds=(0, 1, 4, 12)),
}


def procedure_for(spec: Spec) -> Procedure:
    return (POOLED if spec.preprocessing == "pooled" else PUBLISHED)[spec.architecture]
