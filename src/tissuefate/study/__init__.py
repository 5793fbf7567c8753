"""The cohort table and the stored study."""

from ..patient.maps import Maps
from ..patient.masks import Masks
from ..patient.patient import Patient
from ..patient.series import BrainSeries
from .study import LeftOut, Study, describe_maps

StudyPatient = Patient
__all__ = ["BrainSeries", "LeftOut", "Maps", "Masks", "Patient", "Study", "StudyPatient", "describe_maps"]
