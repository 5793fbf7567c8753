"""Perfusion maps by name, stored or imported, with what made them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..base.errors import InputError
from ..image import Image
from ..image.quantities import LABELS

OWN, IMPORTED = "own", "imported"


@dataclass(frozen=True, eq=False)
class Maps(Mapping[str, Image]):
    """Images by name (cbf, cbv, mtt, tmax, ttp), in the units of ``PerfusionMaps``. Imported maps may lack some.

    ``settings`` is plain data that is equal for maps on the same scale: a model saves it, and refuses other maps.
    ``off_scale`` says, for each imported map whose values can't be physiological, what is wrong. Asking for such a map,
    or for a missing one, raises InputError; ``images`` has it anyway, for a use that doesn't depend on its scale.
    """

    patient: str
    images: dict[str, Image]
    settings: dict[str, Any]
    off_scale: dict[str, str]

    def by_name(self) -> dict[str, Image]:
        return self.images

    def __getitem__(self, name: str) -> Image:
        whose = f"{self.patient}: " * bool(self.patient)
        if name not in self:
            have = " and ".join(LABELS.get(one, one) for one in self)
            raise InputError(
                f"{whose}{LABELS.get(name, name)} is needed, but the maps are only {have}. "
                "Add the missing maps or the perfusion scan to the cohort table."
            )
        if name in self.off_scale:
            raise InputError(whose + self.off_scale[name])
        return self.images[name]

    @property
    def in_scale(self) -> dict[str, Image]:
        return {name: image for name, image in self.images.items() if name not in self.off_scale}

    def __contains__(self, name: object) -> bool:
        return name in self.images

    def __iter__(self) -> Iterator[str]:
        return iter(self.images)

    def __len__(self) -> int:
        return len(self.images)
