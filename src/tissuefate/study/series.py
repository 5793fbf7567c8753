"""The stored scan."""

from ..patient.series import BrainSeries

__all__ = ["BrainSeries"]
