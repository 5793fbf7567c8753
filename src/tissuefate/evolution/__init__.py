"""What tissue of each fate looks like at admission."""

from .glcm import glcm_features

__all__ = ["glcm_features"]
