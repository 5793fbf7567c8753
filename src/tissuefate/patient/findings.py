"""A ``Patient``'s numbers: the side, the volumes, the curves and the summary."""

from dataclasses import asdict, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..anatomy.midline import Side
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.summaries import summary_of
from ..lesion.rules import CONVENTIONAL
from ..lesion.side import LEAST_LESION_ML
from ..lesion.volumes import Range, Volumes, measure, trial_profiles
from ..perfusion.concentration import Concentration
from ..perfusion.steps import FittedMaps
from ..perfusion.vessels import Vessels
from .given import copies
from .parts import PatientParts

VOLUMES = [part.name for part in fields(Volumes)]
_RANGES = ("core_range_ml", "hypoperfused_range_ml")


class Measures(dict[str, Any]):
    """Numbers by name, to be had as ``volumes.core_ml`` or as ``volumes["core_ml"]``."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class PatientFindings(PatientParts):
    """The properties of ``Patient`` that measure."""

    @property
    def side(self) -> Side | None:
        """The side of the lesion, or the one given if the images can't tell. None if there is no lesion."""
        if self.stored.files:
            return self.stored.side
        if max(self.core_ml or 0, self.volumes.hypoperfused_ml if self.volumes else 0) < LEAST_LESION_ML:
            return None
        return (self.side_as_shown if self.acquisition["side_is_known"] else None) or self.settings.side

    @cached_property
    def volumes(self) -> Any:
        """``core_ml``, ``penumbra_ml`` and ``hypoperfused_ml``, as attributes or keys.

        One scan's result adds its ratios, and has None here if there is no hypoperfused tissue to measure. In a study
        they are those of ``masks()``, with ``infarct_ml``, and each is None if unknown.
        """
        if self.regions:
            return Measures(asdict(measure(self.regions, self.brain)))
        return Measures(self.stored.volumes | (self.masks().volumes if self.stored.reread_as else {})) or None

    @property
    def core_ml(self) -> float | None:
        """The core's volume, which diffusion images give even without maps."""
        if self.volumes:
            return self.volumes.core_ml
        return round(self.mask("core").volume_ml, 2) if self.has("core") else None

    @property
    def ranges_ml(self) -> tuple[Range, Range] | None:
        """Where the true core and hypoperfused volume lie, nine times in ten. Each holds the volume that was read."""
        if not (self.certainty and self.volumes):
            core, whole = map(self._saved_summary.get, _RANGES)
            return (tuple(core), tuple(whole)) if core and whole else None
        core, whole = self.certainty.core_ml, self.certainty.hypoperfused_ml
        core_ml, whole_ml = self.volumes.core_ml, self.volumes.hypoperfused_ml
        return (min(core[0], core_ml), max(core[1], core_ml)), (min(whole[0], whole_ml), max(whole[1], whole_ml))

    @property
    def contrast(self) -> Concentration | None:
        """The scan's concentration curves."""
        return self.corrected.contrast if self.corrected else None

    @property
    def vessels(self) -> Vessels | None:
        """The AIF and VOF as they were used."""
        return self.working_maps.vessels if isinstance(self.working_maps, FittedMaps) else None

    @property
    def curves(self) -> dict[str, Array]:
        """The columns of curves.csv. The artery is the AIF as used, after correction for partial volume."""
        if self.contrast is None:
            return self.stored.curves
        vessels = self.vessels
        return {
            "time_s": self.contrast.curves.times_s,
            **({"artery": vessels.aif} if vessels else {}),
            **({"vein": vessels.vein.curve} if vessels and vessels.vein else {}),
            "tissue": self.contrast.tissue,
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json, which judges the scan or the maps, and no mask that was drawn."""
        saved = self._saved_summary
        return summary_of(self._findings, self.settings.saved(copies(self.given)), self.notes) | saved

    @property
    def _saved_summary(self) -> dict[str, Any]:
        if self.stored.reread_as:
            raise InputError("A study keeps the summary of its own method and rule. Ask for it without read_as.")
        return self.stored.summary if self.stored.files else {}

    @property
    def _findings(self) -> dict[str, Any]:
        findings: dict[str, Any] = {"side": self.side, "core_from": "diffusion" if self.has_adc else "perfusion"}
        findings |= dict.fromkeys([*VOLUMES, *_RANGES, "trial_profiles", "conventional"]) | {"core_ml": self.core_ml}
        if self.regions:
            volumes, age, nihss, ranges = self.volumes, self.settings.age, self.settings.nihss, self.ranges_ml
            findings |= volumes | dict(zip(_RANGES, np.round(ranges or [], 1).tolist(), strict=False))
            findings["trial_profiles"] = trial_profiles(volumes.core_ml, volumes.hypoperfused_ml, age, nihss, ranges)
        if self.regions and (beside := self.conventional):
            findings["conventional"] = dict(zip(("method", "rule"), CONVENTIONAL, strict=True)) | {
                "quality": beside.quality,
                "reasons": beside.notes.reasons,
                **(beside.volumes or dict.fromkeys(VOLUMES)),
            }
        return findings | {
            "side_as_shown": self.side_as_shown if self.has("core") else None,
            "side_given": self.settings.side,
            "dwi_bright_ml": self.diffusion.own.bright_ml if self.diffusion and self.has("core") else None,
            "probability": self.probabilities and self.probabilities.summary,
            "outcome": self.forecast and self.forecast.summary,
            "scan": self.acquisition,
            "curves_unit": self.contrast and self.contrast.unit,
            "arrival_s": self.contrast and self.contrast.arrival_s,
            "motion_mm": self.contrast and self.contrast.motion.displacement_mm.round(2).tolist(),
        }
