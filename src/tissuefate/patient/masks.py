"""The groups of masks and images that a patient gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import sub

from ..image import Image, Mask


@dataclass(frozen=True, eq=False)
class Masks:
    """The admission regions, which never overlap. One is None if it was neither drawn nor could be computed.

    ``drawn`` names those that the user supplied.
    """

    core: Mask | None
    penumbra: Mask | None
    _reference: Callable[[], Mask | None]
    drawn: tuple[str, ...]

    @cached_property
    def healthy(self) -> Mask | None:
        """It takes more reading than the others, so that waits until it is asked for."""
        healthy = self._reference()
        return healthy and reduce(sub, filter(None, (self.core, self.penumbra)), healthy)

    @property
    def hypoperfused(self) -> Mask | None:
        return self.core | self.penumbra if self.core and self.penumbra else None

    @property
    def volumes(self) -> dict[str, float | None]:
        masks = {"core_ml": self.core, "penumbra_ml": self.penumbra, "hypoperfused_ml": self.hypoperfused}
        return {name: round(mask.volume_ml, 2) if mask else None for name, mask in masks.items()}


@dataclass(frozen=True, eq=False)
class Infarct:
    """The final infarct on the patient's grid. Outside ``seen`` the follow-up didn't reach, so fate is unknown."""

    mask: Mask
    seen: Mask


@dataclass(frozen=True, eq=False)
class Atlas:
    """Labels and white-matter probability, not measured outside the brain. ``names`` gives each label's name."""

    regions: Image
    white_matter: Image
    names: dict[int, str]
