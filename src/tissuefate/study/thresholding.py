"""New thresholds on a prepared patient's stored maps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Grid, Image, Mask
from ..lesion.cleaning import Cleaning
from ..lesion.conditions import LABELS, TIMES, Condition, ischaemic, passing
from ..lesion.regions import LATE, Anatomy, cleaning_for, normal_tissue, part_of, relative_to
from ..lesion.rules import RULES
from ..patient.imported import bridged
from ..patient.maps import OWN
from ..patient.patient import Patient
from ..patient.series import doubtful_voxels


@dataclass(frozen=True, eq=False)
class StoredMaps(Mapping[str, Image]):
    """The maps that a condition can name, each read on first use, on the grid that regions were found on."""

    patient: Patient
    _read: dict[str, Image] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.patient.stored.reread_as:
            raise InputError("Thresholds apply to the maps that a study was prepared with. Open it without read_as.")

    def __iter__(self) -> Iterator[str]:
        source = self.patient.sources.get(self.patient.chosen or "", {})
        stored = {*source.get("maps", ()), *["adc"] * self.patient.has_adc}
        # A ratio doesn't depend on its map's scale.
        usable = (stored - set(source.get("off_scale", ()))) | {f"r{name}" for name in stored}
        return (name for name in LABELS if name in usable)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Image:
        if name not in self._read:
            if self.patient.has(name):
                self._read[name] = self.patient.image(name).resampled_to(self.grid, nearest=True)
            else:
                self._read[name] = relative_to(self[name.removeprefix("r")], self._normal)
        return self._read[name]

    @cached_property
    def grid(self) -> Grid:
        return self.patient.stored.working_grid if self.patient.has_series and self._is_own else self.patient.grid

    @cached_property
    def anatomy(self) -> Anatomy:
        return self.patient.anatomy(self.grid)

    @cached_property
    def ignored(self) -> Mask:
        return self.mask("given_ignore") if self.patient.has("given_ignore") else Mask.empty(self.grid)

    def lacks(self, condition: Condition) -> list[str]:
        """The labels of the maps that measuring this condition needs, and the patient hasn't."""
        named = {threshold.map for threshold in condition}
        needed = named if named == {"adc"} else {*named, "tmax", "rcbf"}
        return [label for name, label in LABELS.items() if name in needed and name not in self]

    def measured(self, condition: Condition) -> Mask:
        """The region under any condition, on the patient's grid.

        Long times outline a lesion as Tmax > 6 s does. Low flow or volume lies within that, or within Tmax > 6 s, as
        core does. A low ADC alone must reach the diffusion core. What marks no ischaemia lies in the parenchyma.
        """
        signs = [one for one in condition if isinstance(one, type(ischaemic(one.map, 0)))]
        if long := [threshold for threshold in signs if threshold.map in TIMES]:
            region, rest = self.hypoperfused(long), [threshold for threshold in condition if threshold not in long]
            return self.saved(self.core(rest, region) if rest else region)
        if any(threshold.map != "adc" for threshold in signs):
            return self.saved(self.core(condition, self.hypoperfused([LATE])))
        region = self.core(condition, self.anatomy.parenchyma - self.ignored)
        return self.saved(region.pieces_touching(self.mask("core")) if signs else region)

    def hypoperfused(self, condition: Condition) -> Mask:
        """As ``hypoperfused_if`` would give it."""
        region = self._cleaning.whole(passing(condition, self._judged)) - self.ignored
        is_timed = any(threshold.map == "tmax" for threshold in condition)
        return region & self["tmax"].measured() if is_timed and not self._is_own else region

    def core(self, condition: Condition, hypoperfused: Mask) -> Mask:
        """As ``core_if`` would give it."""
        return part_of(hypoperfused, passing(condition, self))

    def mask(self, name: str) -> Mask:
        return self.patient.mask(name).resampled_to(self.grid)

    def saved(self, region: Mask) -> Mask:
        """On the patient's grid, where volumes are counted."""
        return region.resampled_to(self.patient.grid) & self._brain

    @property
    def _is_own(self) -> bool:
        return self.patient.stored.chosen == OWN

    @cached_property
    def _brain(self) -> Mask:
        return self.patient.mask("brain")

    @cached_property
    def _judged(self) -> Mapping[str, Image]:
        """Other software's Tmax has its small gaps bridged."""
        return self if self._is_own else replace(self, _read=self._read | {"tmax": bridged(self["tmax"])})

    @cached_property
    def _normal(self) -> Mask:
        late = LATE.select(self._judged) if "tmax" in self else Mask.empty(self.grid)
        return normal_tissue(late, self.anatomy, self.patient.side, Notes())

    @cached_property
    def _cleaning(self) -> Cleaning:
        anatomy, rule = self.anatomy, RULES[self.patient.reading[1]]
        if self._is_own:
            return cleaning_for(self, anatomy, rule, doubtful_voxels(self.patient.folder, self.grid), Notes())
        anatomy = replace(anatomy, brain=anatomy.brain & self["cbf"].measured())
        return cleaning_for(self._judged, anatomy, rule, None, Notes())
