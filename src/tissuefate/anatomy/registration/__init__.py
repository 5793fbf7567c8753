"""One scan of a head onto another, by mutual information."""

from .align import Model, Registration, register

__all__ = ["Model", "Registration", "register"]
