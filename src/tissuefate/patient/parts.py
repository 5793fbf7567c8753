"""What a ``Patient`` holds, and the way to each of their images, whether it is in memory or in their folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..anatomy.atlas_regions import REGIONS
from ..anatomy.defacing import defaced
from ..anatomy.midline import Midline, Side
from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes, Quality
from ..image import Grid, Image, Mask, Transform
from ..image.quantities import with_derived
from ..lesion.certainty import Certainty
from ..lesion.probability import Probabilities, published_probabilities
from ..lesion.regions import Anatomy, Regions
from ..lesion.rules import DEFAULT
from ..perfusion.deconvolution import METHODS
from ..perfusion.steps import CorrectedScan, FittedMaps, compute_maps
from .diffusion import AlignedDiffusion
from .entry import Entry
from .folder import DRAWN, NO_FOLDER, PatientFolder
from .forecast import Forecast
from .given import UserInputs, given_mask
from .maps import IMPORTED, OWN, Maps
from .masks import Atlas, Infarct, Masks
from .series import BrainSeries
from .settings import Settings

_REGIONS = ("core", "penumbra", "hypoperfused")


@dataclass(frozen=True, eq=False, repr=False)
class PatientParts:
    """The fields of ``Patient``, which describes them, and its methods that give images."""

    grid: Grid
    settings: Settings
    notes: Notes
    acquisition: dict[str, Any]
    given: UserInputs = field(default_factory=dict)
    headers: tuple[bytes, ...] = ()
    working_anatomy: Anatomy | None = None
    midline: Midline | None = None
    images: Mapping[str, Image | Mask] = field(default_factory=dict)
    corrected: CorrectedScan | None = None
    diffusion: AlignedDiffusion | None = None
    working_maps: FittedMaps | Maps | None = None
    regions: Regions | None = None
    certainty: Certainty | None = None
    conventional: Any = None
    default: Any = None
    forecast: Forecast | None = None
    entry: Entry = field(default_factory=lambda: Entry(id="", person=""))
    stored: PatientFolder = NO_FOLDER

    @property
    def quality(self) -> Quality:
        """The worst verdict among the notes: "ok", "review" or "failed"."""
        return self.notes.quality

    @property
    def side_as_shown(self) -> Side | None:
        """The lesion's side if the header's left and right are true."""
        return self.regions.side_found if self.regions else self.diffusion.own.side if self.diffusion else None

    @property
    def affected_side(self) -> Side | None:
        """The hemisphere of the images that analyses take as affected, from admission data alone."""
        if self.stored.files:
            return self.stored.side
        return self.regions.side if self.regions else self.settings.side or self.side_as_shown

    @property
    def folder(self) -> Path:
        """Where the patient was read from."""
        return self.stored.path

    @property
    def has_series(self) -> bool:
        """Whether a study holds their perfusion scan, and so maps by every method."""
        return self.stored.series is not None

    @property
    def has_imported(self) -> bool:
        return IMPORTED in self.sources

    @property
    def has_adc(self) -> bool:
        return self.has("adc")

    @property
    def has_infarct(self) -> bool:
        """False if no mask was given. An empty mask is a known outcome, and counts."""
        return self.has("followup/infarct")

    @property
    def chosen(self) -> str | None:
        """Whose maps the regions come from: "own" or "imported". None without maps."""
        return next((kind for kind, source in self.sources.items() if not source["folder"]), None)

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        """For the own and the imported maps: their names, the ``settings`` that made them, and any wrong scale."""
        if (maps := self.working_maps) is None:
            return self.stored.sources
        made = maps.settings if isinstance(maps, Maps) else self.settings.of_maps(self.acquisition["modality"])
        source = {"folder": "", "maps": list(maps.by_name()), "settings": made}
        wrong = maps.off_scale if isinstance(maps, Maps) else {}
        return {
            made["source"]: source | {"own_conditions": self.settings.thresholds.own_conditions, "off_scale": wrong}
        }

    @property
    def region_names(self) -> dict[int, str]:
        """The name of each of the atlas's labels."""
        return {int(label): name for label, name in (self.stored.atlas or {"names": REGIONS})["names"].items()}

    @cached_property
    def probabilities(self) -> Probabilities | None:
        """P(core) and P(hypoperfused), our own by default, and else from a logistic model given or published."""
        if self.settings.is_default:
            return self.certainty.probabilities if self.certainty else None
        if self.forecast and self.forecast.probabilities:
            return self.forecast.probabilities
        if not ((maps := self.working_maps) and self.working_anatomy) or self.quality == "failed":
            return None
        in_scale = maps.in_scale if isinstance(maps, Maps) else maps.by_name()
        return published_probabilities(in_scale, self.working_anatomy, self.map_settings())

    @cached_property
    def brain(self) -> Mask:
        """On ``grid``."""
        working = self.working_anatomy.brain if self.working_anatomy else self.images.get("brain")
        brain: Any = given_mask(self.given, "brain_mask") or working
        return brain.resampled_to(self.grid) if brain else Mask.empty(self.grid)

    @cached_property
    def axial_anatomy(self) -> Anatomy:
        """``anatomy`` on the input's own voxels, in axial order."""
        return self.anatomy(self.grid.axial())

    @cached_property
    def parts(self) -> Mapping[str, Image | Mask]:
        """Every image and mask that the run reached, by the name of its file."""
        if self.stored.files:
            return self.images
        parts = dict(self.images)
        if anatomy := self.working_anatomy:
            parts |= {"brain": anatomy.brain, "csf": anatomy.csf, "vessels": anatomy.vessels}
        if self.diffusion:
            parts["adc"] = self.diffusion.adc
        if maps := self.working_maps:
            parts |= with_derived(maps.by_name())
        if isinstance(maps, FittedMaps):
            sites = {"aif": maps.vessels.artery, "vof": maps.vessels.vein}
            parts |= {"untimed": maps.untimed} | {n: one.where for n, one in sites.items() if one and one.where.count}
        if self.regions:
            parts |= {name: getattr(self.regions, name) for name in _REGIONS} | self.regions.relative
            parts |= self.forecast.on(self.regions.core.grid) if self.forecast else {}
        elif self.diffusion and self.quality != "failed":
            parts["core"] = self.diffusion.core
        return parts | (self.probabilities.parts if self.probabilities else {})

    def has(self, name: str) -> bool:
        """Whether ``image`` can give this.

        Args:
            name: Such as ``"adc"``.

        Returns:
            True or False.
        """
        return name in self.parts or self.stored.has(name)

    def image(self, name: str) -> Any:
        """An image or a mask, as it is saved.

        Args:
            name: That of its file, such as ``"cbf"``, ``"core"`` or ``"followup/registered"``.

        Returns:
            The ``Image`` or ``Mask`` on ``grid``.
        """
        part, region = self._saved(name)
        return part.resampled_to(self.grid) if region is None else part.onto(region)

    def _saved(self, name: str) -> tuple[Image | Mask, Mask | None]:
        """The part on its own grid, and the region of ``grid`` that it is copied onto unless it is stored already."""
        if not self.has(name):
            what = name.rpartition("/")[2].replace("seen", "infarct")
            self._lacks(f"{what} image", f"This result has no {name!r}. It has: {', '.join(self.parts) or 'none'}.")
        part = self.parts[name] if name in self.parts else self.stored.part(name)
        if self.stored.files:
            return part, None
        if self.forecast and not (self.probabilities and name in self.probabilities.parts):
            part = self.forecast.parts.get(name, part)
        if name == "baseline" and isinstance(part, Image):
            return defaced(part, self.brain), Mask.full(self.grid)
        return self.brain if name == "brain" else part, self.brain

    def mask(self, name: str) -> Mask:
        """``image``, for a mask.

        Args:
            name: Such as ``"brain"`` or ``"core"``.

        Returns:
            The mask on ``grid``.
        """
        if not isinstance(mask := self.image(name), Mask):
            raise InputError(f"{name} is a map, and no mask. Threshold its image with .above() or .below().")
        return mask

    def adc(self) -> Image:
        """The admission ADC.

        Returns:
            The image, in 10⁻⁶ mm²/s.
        """
        return self.image("adc")

    def anatomy(self, grid: Grid | None = None) -> Anatomy:
        """The brain, CSF, vessels and left half.

        Args:
            grid: Another than the patient's.

        Returns:
            Those masks, with ``parenchyma``, ``hemisphere(side)`` and ``opposite(side)``.
        """
        grid = grid or self.grid
        brain, csf, vessels = (self.mask(name).resampled_to(grid) for name in ("brain", "csf", "vessels"))
        left = self.midline.left(grid) if self.midline else ~self.image("hemispheres").resampled_to(grid).above(1.5)
        return Anatomy(brain, csf, vessels, left)

    def atlas(self) -> Atlas:
        """The atlas that ``prepare`` fitted.

        Returns:
            The ``regions`` with their ``names``, and the probability of ``white_matter``.
        """
        return Atlas(self.image("regions"), self.image("white_matter"), self.region_names)

    def masks(self, *, drawn: bool = True) -> Masks:
        """The admission regions. Computed healthy tissue is the parenchyma of the opposite hemisphere.

        Args:
            drawn: Whether a mask that was drawn wins over the computed one.

        Returns:
            ``core``, ``penumbra``, ``hypoperfused`` and ``healthy``, each None if neither drawn nor computed.
        """
        given = tuple(name for name in DRAWN if drawn and self.has(f"drawn/{name}"))

        def region(name: str, computed: str) -> Mask | None:
            file = f"drawn/{name}" if name in given else computed
            return self.mask(file) if self.has(file) else None

        def reference() -> Mask | None:
            if "healthy" in given or not (self.affected_side or self.has("hypoperfused")):
                return region("healthy", "")
            anatomy = self.anatomy()
            return anatomy.parenchyma & anatomy.opposite(self.affected_side)

        core, whole = region("core", "core"), region("penumbra", "hypoperfused")
        return Masks(core, whole - core if whole and core else whole, reference, given)

    def infarct(self) -> Infarct:
        """The final infarct.

        Returns:
            Its ``mask`` on ``grid``, and ``seen``: where the follow-up reached.
        """
        return Infarct(self.mask("followup/infarct"), self.mask("followup/seen"))

    def original_infarct(self) -> tuple[Mask, Transform]:
        """The infarct as it was given.

        Returns:
            The mask on its own grid, and the transform from its world to the admission scan's.
        """
        if not (self.has_infarct and self.stored.followup):
            self._lacks("infarct image")
        move = Transform(np.array(self.stored.followup["to_admission"]), "followup", "admission")
        return self.stored.read("followup/infarct_original"), move

    def series(self) -> BrainSeries:
        """The scan that a study holds.

        Returns:
            The motion-corrected brain before denoising, with its times and the AIF.
        """
        if self.stored.series is None:
            self._lacks("usable perfusion scan")
        return BrainSeries.load(self.folder, self.stored.axial_grid, self.stored.series)

    def map_settings(self, source: str | None = None) -> dict[str, Any]:
        """What decides the maps' scale, as studies and models record it. No image is read or computed.

        Args:
            source: As for ``maps``.

        Returns:
            The ``settings`` of those maps.
        """
        if source not in (None, OWN, IMPORTED, *METHODS):
            raise InputError(f"The maps {source!r} are unknown. Choose from: {', '.join([IMPORTED, *METHODS])}.")
        kind = OWN if source in METHODS else source or self.chosen
        if kind not in self.sources:
            wanted = {OWN: "usable perfusion scan", IMPORTED: "usable imported maps", None: "perfusion scan or maps"}
            self._lacks(wanted[kind])
        settings = self.sources[kind]["settings"]
        if kind == IMPORTED:
            return settings
        method, rule = self.stored.reread_as or (settings["method"], DEFAULT[1] if "pooled" in settings else None)
        method = source if source in METHODS else method
        pooling = {"pooled": True} if (method, rule) == DEFAULT else {}
        return {name: value for name, value in settings.items() if name != "pooled"} | {"method": method} | pooling

    def maps(self, source: str | None = None) -> Maps:
        """The perfusion maps. Another method's are computed from the same curves, and a study caches them.

        Args:
            source: ``"own"``, ``"imported"`` or a method, such as ``"nlr"``. By default, those that gave the regions.

        Returns:
            The images on ``grid``, by name, as in ``maps()["tmax"]``.
        """
        settings = self.map_settings(source)
        made = self.sources[settings["source"]]
        if settings == made["settings"] or "pooled" in settings:
            made = made if settings == made["settings"] else self.stored.readings[DEFAULT[1]]
            images = {name: self.image(made["folder"] + name) for name in made["maps"]}
            return Maps(self.entry.id, images, settings, made.get("off_scale", {}))
        if isinstance(own := self.working_maps, FittedMaps):
            choices: dict[str, Any] = {"pooled": False, "concentration": own.concentration}
            fitted = compute_maps(own.corrected, own.aif, own.vof, settings["method"], **choices).by_name()
        elif self.has_series:
            fitted = self.stored.fitted(settings["method"])
        else:
            self._lacks("scan to make other maps from")
        brain = self.mask("brain")
        images = {name: image.resampled_to(self.grid, nearest=True).within(brain) for name, image in fitted.items()}
        return Maps(self.entry.id, images, settings, {})

    def cached(self, name: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        """Keep arrays in the study until one of the patient's files changes. Anywhere else they are just computed.

        Args:
            name: It must say all that they depend on, apart from the patient's files and tissuefate's version.
            compute: Gives them by name.

        Returns:
            The arrays.
        """
        return self.stored.cached(name, compute) if self.stored.preparation else compute()

    def _lacks(self, what: str, without_a_study: str = "") -> NoReturn:
        if self.entry.id:
            raise InputError(f"{self.entry.id}: this patient has no {what}. See their report, or leave them out.")
        raise InputError(without_a_study or f"This result has no {what}.")
