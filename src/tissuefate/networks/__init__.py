"""mJ-Net and nnU-Net: training, segmentation and embeddings. Its modules need the ``deep`` extra."""

from importlib.util import find_spec

from ..base.errors import InputError


def is_installed() -> bool:
    return all(map(find_spec, ("torch", "safetensors", "dynamic_network_architectures")))


def require() -> None:
    """Call this before importing a module of this package."""
    if not is_installed():
        raise InputError("Encoders need PyTorch. In tissuefate's folder, run: pip install '.[deep]'")
