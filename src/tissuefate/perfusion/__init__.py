"""From a dynamic scan to perfusion maps."""

from .deconvolution import Perfusion, deconvolve

__all__ = ["Perfusion", "deconvolve"]
