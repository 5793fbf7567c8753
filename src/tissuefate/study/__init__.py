"""The cohort table and the stored study."""

from ..patient.maps import Maps
from ..patient.masks import Masks
from ..patient.patient import Patient
from ..patient.series import BrainSeries
from .decisions import Standing
from .study import Study, describe_maps

__all__ = ["BrainSeries", "Maps", "Masks", "Patient", "Standing", "Study", "describe_maps"]
