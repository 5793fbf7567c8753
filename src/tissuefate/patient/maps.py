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

    @property
    def in_scale(self) -> dict[str, Image]:
        return {name: image for name, image in self.images.items() if name not in self.off_scale}

    def require(self, *names: str) -> None:
        """Refuse, naming all that are missing, unless each of these maps is there in its true unit."""
        if missing := [LABELS.get(name, name) for name in names if name not in self.images]:
            have = " and ".join(LABELS.get(name, name) for name in self.images) or "none"
            raise InputError(
                f"{self._whose}{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} needed, but the "
                f"maps are only {have}. Add the missing maps or the perfusion scan to the cohort table."
            )
        if wrong := [self.off_scale[name] for name in names if name in self.off_scale]:
            raise InputError(self._whose + " ".join(wrong))

    @property
    def _whose(self) -> str:
        return f"{self.patient}: " if self.patient else ""

    def __getitem__(self, name: str) -> Image:
        self.require(name)
        return self.images[name]

    def __contains__(self, name: object) -> bool:
        return name in self.images

    def __iter__(self) -> Iterator[str]:
        return iter(self.images)

    def __len__(self) -> int:
        return len(self.images)
