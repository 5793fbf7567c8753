"""Planning and running a training that can stop and go on."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.spelling import named
from ..image.morphology import bounding_box
from ..study import Patient
from .encoder import Encoder, best_device, lesion_masks, read_tensors, write_tensors
from .examples import CORE, PENUMBRA, Examples
from .inputs import artery_peak_s
from .procedures import procedure_for
from .settings import TrainingSettings
from .spec import RESUME, Round, Spec, reading
from .unet import plan_unet

_DEFAULT_MINUTES, _ROUNDS, _LONGEST_ROUND_S = 60.0, 10, 600.0
_VALIDATION_SLICES, _GRADIENT_NORM = 32, 12.0
# An embedding spans 16 of mJ-Net's pixels or 47 of nnU-Net's. Over about 30 mm it would see tissue of both fates, and
# under that it tells core from noise less well.
_POOLED_MM, _COARSEST_UNET_MM = {"mjnet": 1.8, "nnunet": 0.7}, 0.5
# Instance norm would erase the level of pooled curves, and needs whole slices, which train far more slowly.
_POOLED_UNET = plan_unet((64, 64), most_stages=4).model_copy(update={"norm": "batch"})
# By kind of device, the type that mixed precision computes in.
_HALF_PRECISION = {"cuda": torch.float16}


def plan(train: Sequence[Patient], validation: Sequence[Patient], settings: TrainingSettings) -> Spec:
    """The clock is the training scans' median, and so is the pixel size of a network that takes HU."""
    clocks, boxes_mm = [], []
    for patient in train:
        series = patient.series()
        times_s = series.times_s[:, 0] - artery_peak_s(series) * settings.align
        # Spread by frame number, so that a protocol's dense first pass stays dense.
        clocks.append(np.interp(np.linspace(0, len(times_s) - 1, settings.frames), np.arange(len(times_s)), times_s))
        boxes_mm.append(series.brain.values[bounding_box(series.brain.values)].shape[1:] * patient.grid.spacing_mm[1:])
    own_mm = float(np.median([patient.grid.spacing_mm[1:] for patient in train]))
    is_unet, is_pooled = settings.architecture == "nnunet", settings.preprocessing == "pooled"
    usual_mm = _POOLED_MM[settings.architecture] if is_pooled else min(own_mm, _COARSEST_UNET_MM) if is_unet else own_mm
    pixel_mm = settings.pixel_mm or usual_mm
    height, width = np.rint(np.max(boxes_mm, axis=0) / pixel_mm).astype(int).tolist()
    return Spec(
        architecture=settings.architecture,
        frames=settings.frames,
        frame_times_s=np.median(clocks, axis=0).round(3).tolist(),
        clock="artery peak" if settings.align else "start",
        pixel_mm=(pixel_mm, pixel_mm),
        preprocessing=settings.preprocessing,
        unet=(_POOLED_UNET if is_pooled else plan_unet((height, width))) if is_unet else None,
        trained_on=[str(patient.fingerprint) for patient in train],
        validated_on=[str(patient.fingerprint) for patient in validation],
        training={name: value for name, value in asdict(settings).items() if name != "minutes"},
        finished=False,
    )


class Training:
    """A batch depends only on the seed and its step's number, so weights and optimiser are all the state there is."""

    def __init__(self, spec: Spec, settings: TrainingSettings, earlier: Path | None) -> None:
        self.settings, self.procedure, self.device = settings, procedure_for(spec), best_device()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.encoder = Encoder.load(earlier) if earlier else Encoder.untrained(spec)
        if earlier and (saved := self.encoder.spec).model_copy(update={"history": [], "finished": False}) != spec:
            begun = ", ".join(f"{named[name]} {value}" for name, value in saved.training.items() if value is not None)
            raise InputError(
                f"{earlier}: this was trained on other scans or with other options ({begun}). Give the same ones, or "
                "choose a new folder."
            )
        self.parameters = list(self.encoder.network.to(self.device).parameters())
        self.optimiser = self.procedure.optimiser(self.parameters, lr=self.procedure.rate(0))
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.device.type in _HALF_PRECISION)
        self.shown: list[tuple[Array, Array, Array]] = []
        if earlier:
            self._restore(earlier / RESUME)

    def run(
        self, train: Examples, validation: Examples, spent_s: float, progress: Callable[[float, Round | None], None]
    ) -> None:
        """Train. ``progress`` gets the share done after each step, and after a validation its round too.

        ``spent_s`` of the budget went into preparing the examples.
        """
        steps, history, losses = self.settings.steps, self.encoder.spec.history, []
        step, earlier_s = (history[-1].step, history[-1].seconds) if history else (0, 0.0)
        budget_s = 60 * (self.settings.minutes or (math.inf if steps else _DEFAULT_MINUTES))
        start = last_round = time.monotonic()
        reserve_s = 0.0

        def state() -> tuple[float, float, bool]:
            """The seconds trained in all, the share done, and whether to stop."""
            seconds, usable_s = earlier_s + time.monotonic() - start, max(budget_s - spent_s - reserve_s, 1e-9)
            done = min(step / steps if steps else seconds / usable_s, 1.0)
            return seconds, done, done >= 1 or seconds - earlier_s >= usable_s

        done = validated = state()[1] if history else 0.0
        stop = done >= 1
        batches = train.batches(self.settings.batch or self.procedure.batch, self.settings.seed, step, self.device)
        while not stop:
            losses.append(self._step(*next(batches), done))
            step += 1
            seconds, done, stop = state()
            progress(done, None)
            since_s = time.monotonic() - last_round
            is_due = (done - validated) * _ROUNDS >= 1 or since_s > _LONGEST_ROUND_S
            # Validation may take no more than a seventh of the time.
            if stop or not math.isfinite(losses[-1]) or (is_due and since_s > 6 * reserve_s):
                began, loss = time.monotonic(), float(np.mean(losses))
                if not (math.isfinite(loss) and all(one.isfinite().all() for one in self.encoder.tensors().values())):
                    raise InputError(f"Training diverged at step {step}. Try another {named.seed}.")
                latest = Round(step=step, seconds=seconds, loss=loss, **self._validate(validation))
                history, losses = [*history, latest], []
                spec = self.encoder.spec.model_copy(update={"history": history, "finished": done >= 1})
                self.encoder = Encoder(spec, self.encoder.network)
                progress(done, latest)
                last_round, validated = time.monotonic(), done
                reserve_s = last_round - began

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        states = self.optimiser.state_dict()["state"]
        tensors = {f"{number}.{name}": value for number, state in states.items() for name, value in state.items()}
        scaler = self.scaler.state_dict()
        tensors["scaler"] = torch.tensor([scaler.get("scale", 2.0**16), scaler.get("_growth_tracker", 0)])
        write_tensors(tensors, folder / RESUME)

    def _restore(self, path: Path) -> None:
        tensors = read_tensors(path)
        states: dict[int, dict[str, Any]] = {}
        with reading(path):
            if not all(value.isfinite().all() for value in tensors.values()):
                raise ValueError("a value isn't finite")
            scale, tracker = tensors.pop("scaler").tolist()
            for key, value in tensors.items():
                number, name = key.split(".")
                if value.ndim and value.shape != self.parameters[int(number)].shape:
                    raise ValueError(f"{key} has another shape")
                states.setdefault(int(number), {})[name] = value
            if any(set(state) != set(self.procedure.state) for state in states.values()):
                raise ValueError("the optimiser's state is incomplete")
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
        self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": scale, "_growth_tracker": int(tracker)})

    def _step(self, inputs: torch.Tensor, labels: torch.Tensor, done: float) -> float:
        self.optimiser.param_groups[0]["lr"] = self.procedure.rate(done)
        self.optimiser.zero_grad()
        with torch.autocast(self.device.type, _HALF_PRECISION.get(self.device.type), enabled=self.scaler.is_enabled()):
            outputs = self.encoder.network.train()(inputs)
        loss = self.procedure.loss(outputs, labels)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.parameters, _GRADIENT_NORM)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return float(loss.detach())

    def _validate(self, validation: Examples) -> dict[str, Any]:
        """Dice over some validation slices. ``shown`` keeps them for the report."""
        self.encoder.network.eval()
        self.shown = []
        for frames, labels in validation.slices(_VALIDATION_SLICES):
            found = lesion_masks(self.encoder.lesion_probabilities(frames).numpy()) & (labels > 0)
            picture = np.where(labels > 0, frames.mean(dim=0).numpy(), np.nan)
            self.shown.append((picture, np.array([labels == PENUMBRA, labels == CORE]), found))
        true, found = (np.hstack([one[n].reshape(2, -1) for one in self.shown]) for n in (1, 2))
        return {"dice_hypoperfused": _dice(true.max(axis=0), found.max(axis=0)), "dice_core": _dice(true[1], found[1])}


def _dice(a: Array, b: Array) -> float | None:
    return float(2 * np.sum(a & b) / (a.sum() + b.sum())) if (a | b).any() else None
