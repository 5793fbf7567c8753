"""Each network's loss, optimiser and schedule, as its authors train it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _overlaps(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Soft true positives, false positives and false negatives of each class, over the batch."""
    chances = logits.float().softmax(dim=1)
    truth = functional.one_hot(labels, logits.shape[1]).permute(0, 3, 1, 2)
    hits = (chances * truth).sum(dim=(0, 2, 3))
    return hits, chances.sum(dim=(0, 2, 3)) - hits, truth.sum(dim=(0, 2, 3)) - hits


def focal_tversky(logits: Tensor, labels: Tensor) -> Tensor:
    hits, extra, missed = _overlaps(logits, labels)
    return ((1 - (hits + 1) / (hits + 0.2 * extra + 0.8 * missed + 1)).clamp_min(1e-8) ** 1.5).mean()


def deep_dice_and_entropy(outputs: list[Tensor], labels: Tensor) -> Tensor:
    """Each coarser output counts half as much, and the coarsest not at all."""
    terms = []
    for depth, logits in enumerate(outputs[:-1]):
        target = labels[:, :: 2**depth, :: 2**depth]
        hits, extra, missed = (part[1:] for part in _overlaps(logits, target))
        dice = ((2 * hits + 1e-5) / (2 * hits + extra + missed + 1e-5)).mean()
        terms.append((functional.cross_entropy(logits.float(), target) + 1 - dice) / 2**depth)
    return torch.stack(terms).sum() / (2 - 2 ** (1 - len(terms)))


@dataclass(frozen=True)
class Procedure:
    """``rate`` takes the share of the training that is done. ``state`` names what the optimiser keeps for a weight."""

    batch: int
    loss: Callable[[Any, Tensor], Tensor]
    optimiser: Callable[..., torch.optim.Optimizer]
    state: set[str]
    rate: Callable[[float], float]


PROCEDURES = {
    "mjnet": Procedure(
        32,
        focal_tversky,
        torch.optim.AdamW,
        {"step", "exp_avg", "exp_avg_sq"},
        lambda done: 1e-3 * (1 + math.cos(math.pi * done)) / 2,
    ),
    "nnunet": Procedure(
        2,
        deep_dice_and_entropy,
        partial(torch.optim.SGD, momentum=0.99, nesterov=True, weight_decay=3e-5),
        {"momentum_buffer"},
        lambda done: 0.01 * (1 - done) ** 0.9,
    ),
}
