"""A trained network with all that is needed to feed it."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from ..base.arrays import Array
from ..base.errors import InputError
from ..image import Mask
from ..patient.series import BrainSeries
from .dense import DenseMJNet
from .inputs import NetworkInput
from .mjnet import FEATURES, MJNet
from .nnunet_folder import PLANS, read_nnunet
from .residues import smoothed
from .spec import MAX_WEIGHT_BYTES, SPEC, WEIGHTS, Spec, read_spec, reading
from .unet import EMBEDDED_STAGE, build_unet

# A network sees one slice, and a lesion spans several. This is the SD of the Gaussian that joins their probabilities.
_CHANCES_MM = 3.0
# A GPU would otherwise convolve with ten bits of mantissa, and disagree with the CPU.
_FULL_PRECISION = partial(torch.backends.cudnn.flags, enabled=True, allow_tf32=False)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def own_threads() -> Iterator[bool]:
    """Say whether the caller should spread slices over threads, and if so keep torch to one in each."""
    before, on_cpu = torch.get_num_threads(), best_device().type == "cpu"
    torch.set_num_threads(1 if on_cpu else before)
    try:
        yield on_cpu
    finally:
        torch.set_num_threads(before)


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    with reading(path, MAX_WEIGHT_BYTES):
        return load_file(path)


def write_tensors(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


@dataclass(frozen=True, eq=False)
class Encoder:
    spec: Spec
    network: Any

    @classmethod
    def untrained(cls, spec: Spec) -> Self:
        classes = len(spec.classes)
        return cls(spec, build_unet(spec.unet, spec.frames, classes) if spec.unet else MJNet(spec.frames, classes))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Ours, an nnU-Net v2 model folder, or one of its folds. Every weight comes from the file, or none is used."""
        folder = Path(folder)
        if (folder / SPEC).exists():
            spec, weights, path = read_spec(folder / SPEC), read_tensors(folder / WEIGHTS), folder / WEIGHTS
            if not spec.history or spec.trained_on is None:
                raise InputError(f"{folder}: this encoder records no training. Run `tissuefate encoder train`.")
        elif (folder / PLANS).exists() or (folder.name.startswith("fold_") and (folder.parent / PLANS).exists()):
            spec, weights, path = read_nnunet(folder)
        else:
            raise InputError(
                f"{folder}: this isn't an encoder. Give the folder that `tissuefate encoder train` wrote, or an "
                f"nnU-Net v2 model folder with {PLANS}."
            )
        # No memory is taken until the file has shown that it holds as much.
        with torch.device("meta"), reading(path):
            encoder = cls.untrained(spec)
            for name, tensor in encoder.tensors().items():
                if weights[name].shape != tensor.shape or not weights[name].isfinite().all():
                    raise ValueError(f"{name} is of another shape, or not finite")
        encoder.network.to_empty(device=best_device()).eval()
        for name, tensor in encoder.tensors().items():
            tensor.data.copy_(weights[name])
        return encoder

    def tensors(self) -> dict[str, torch.Tensor]:
        """Each once: nnU-Net's state lists most under several names."""
        return dict(self.network.named_parameters()) | dict(self.network.named_buffers())

    def save(self, folder: Path) -> None:
        write_tensors(self.tensors(), folder / WEIGHTS)
        (folder / SPEC).write_text(self.spec.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def checksum(self) -> str:
        hashed = hashlib.sha256(self.spec.model_dump_json().encode())
        for tensor in self.tensors().values():
            hashed.update(tensor.detach().cpu().numpy().tobytes())
        return hashed.hexdigest()

    @cached_property
    def _dense(self) -> DenseMJNet:
        return DenseMJNet(self.network)

    @property
    def features(self) -> int:
        return self.spec.unet.features_per_stage[EMBEDDED_STAGE] if self.spec.unet else FEATURES

    def steps(self, stride: int) -> Array:
        """The network's pixels between two embeddings, down and across. The first is centred on pixel (0, 0)."""
        return np.prod(self.spec.unet.strides[: EMBEDDED_STAGE + 1], axis=0) if self.spec.unet else np.full(2, stride)

    @torch.no_grad()
    def embed(self, frames: torch.Tensor, rows: Array, columns: Array) -> Iterator[Array]:
        """Blocks of (place, feature), at pixels of a prepared slice on the grid of ``steps``, sorted by row."""
        frames = frames.to(next(self.network.parameters()).device)
        with _FULL_PRECISION():
            if self.spec.unet:
                down, across = self.steps(1)
                found = self.network.encoder(frames[None])[EMBEDDED_STAGE][0].cpu().numpy()
                yield np.ascontiguousarray(found[:, rows // down, columns // across].T)
            else:
                yield from self._dense.embed(frames, rows, columns)

    @torch.no_grad()
    def lesion_probabilities(self, frames: torch.Tensor) -> torch.Tensor:
        """(penumbra and core, row, column) for a prepared slice."""
        network, frames = self.network, frames.to(next(self.network.parameters()).device)
        with _FULL_PRECISION():
            found = network(frames[None])[0][0].softmax(dim=0) if self.spec.unet else network.probabilities(frames)
        return found[self.lesion_classes()].cpu()

    def lesion_classes(self) -> list[int]:
        names = [name.lower() for name in self.spec.classes]
        found = [[n for n, name in enumerate(names) if word in name] for word in ("penumbra", "core")]
        if list(map(len, found)) != [1, 1]:
            raise InputError(
                f"dataset.json: the labels are {', '.join(self.spec.classes[:12])}. To segment, the model needs "
                "separate labels named penumbra and core. It can still be used for its embeddings."
            )
        return [found[0][0], found[1][0]]

    def segment(self, series: BrainSeries) -> dict[str, Mask]:
        """``penumbra`` and ``core`` on the scan's grid."""
        scan, grid = NetworkInput(series, self.spec), series.brain.grid
        chances, measured = np.zeros((2, *grid.shape), np.float32), np.zeros(grid.shape, bool)
        for number in scan.numbers:
            chances[:, number] = scan.on_scan(self.lesion_probabilities(scan.slice(number)).numpy())
            measured[number] = ~np.isnan(series.slice(number)).any(axis=0)
        if self.spec.preprocessing == "pooled":
            chances = smoothed(chances, measured, _CHANCES_MM / grid.spacing_mm)
        penumbra, core = lesion_masks(chances) & measured
        return {"penumbra": Mask(penumbra, grid), "core": Mask(core, grid)}


def lesion_masks(probabilities: Array) -> Array:
    """Penumbra and core: wherever the two together are more likely than not, the likelier of them."""
    hypoperfused, is_core = probabilities.sum(axis=0) > 0.5, probabilities[1] > probabilities[0]
    return np.array([hypoperfused & ~is_core, hypoperfused & is_core])
