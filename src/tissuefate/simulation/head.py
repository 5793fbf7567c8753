"""A simulated head: the MNI brain, made asymmetric and given a skull, a scalp and vessels."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..anatomy.templates import mni_image
from ..base.arrays import Array
from ..image import Grid, Image
from ..image.grid import apply_affine, rigid_matrix
from .vessels import vessel_maps

_MNI_CENTRE = np.array([0.0, -18.0, 12.0])
_HU = {"grey": 38, "white": 28, "csf": 6, "artery": 42, "vein": 45, "muscle": 48, "fat": -90, "bone": 1100}
_OLD_WHITE_HU = -4.0
# The pineal gland, the choroid plexuses and the pallidums: MNI centre and radius in mm.
_CALCIFIED = [
    ((0, -33, 2), 3.0),
    *(((x * 28, -42, 8), 3.5) for x in (-1, 1)),
    *(((x * 17, -3, -1), 2.5) for x in (-1, 1)),
]


@dataclass(frozen=True, eq=False)
class Tissues:
    """What fills each voxel of a grid. The shares sum to at most 1, and the rest is air.

    ``old_white`` is how much of the white matter has small-vessel disease, and ``calcium_hu`` what deposits add on CT.
    """

    grid: Grid
    mni: Array
    shares: dict[str, Array]
    old_white: Array
    calcium_hu: Array

    def mix(self, values: dict[str, float], air: float = 0.0) -> Image:
        """An image in which each kind of tissue has its own value."""
        total = np.full(self.grid.shape, air, np.float32)
        for name, share in self.shares.items():
            total += share * np.float32(values[name] - air)
        return Image(total, self.grid)

    def plain_ct(self) -> Image:
        young = self.mix({name: float(value) for name, value in _HU.items()}, air=-1000).values
        return Image(young + _OLD_WHITE_HU * self.old_white * self.shares["white"] + self.calcium_hu, self.grid)

    @property
    def parenchyma(self) -> Array:
        return self.shares["grey"] + self.shares["white"]

    @property
    def intracranial(self) -> Array:
        return self.parenchyma + self.shares["csf"] + self.shares["artery"] + self.shares["vein"]


@dataclass(frozen=True)
class Head:
    """One person's anatomy, lying with the brain's centre at ``centre_mm`` in the scanner.

    ``turn_deg`` is a rotation vector about x, y and z: nod, lean and turn. ``cavity`` is an old infarct, as an MNI
    centre and a radius. ``atrophy`` from 0 to 1 widens ventricles and sulci. ``old_white_mm`` is how far small-vessel
    disease reaches from the ventricles, and ``folding_mm`` how far gyri stray from the symmetric template's.
    """

    seed: int
    turn_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    centre_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    atrophy: float = 0.2
    cavity: tuple[float, float, float, float] | None = None
    old_white_mm: float = 0.0
    calcium_hu: float = 0.0
    folding_mm: float = 0.0

    def to_mni(self, points: Array) -> Array:
        """The template's point for each world point (..., 3)."""
        rng = np.random.default_rng([self.seed, 1])
        pose = rigid_matrix(np.radians(self.turn_deg), np.array(self.centre_mm), np.zeros(3))
        upright = apply_affine(np.linalg.inv(pose).astype(np.float32), points)
        mni = (upright / rng.uniform(0.88, 0.98, 3).astype(np.float32)) + _MNI_CENTRE.astype(np.float32)
        return mni + np.stack([1.2 * ripples(mni, rng, 130.0) for _ in range(3)], axis=-1)

    def tissues(self, grid: Grid) -> Tissues:
        """Sample the anatomy at the voxel centres of ``grid``, which should be no coarser than about 2 mm."""
        rng = np.random.default_rng([self.seed, 2])
        index = np.indices(grid.shape, np.float32).reshape(3, -1).T
        mni = self.to_mni(apply_affine(grid.affine.astype(np.float32), index))
        depth_map, ventricle_map = _template_distances()
        depth = np.nan_to_num(depth_map.at(mni), nan=-99)
        edge_mm = float(np.clip(grid.spacing_mm[1:].max(), 1.0, 2.0))

        def step(distance_mm: Array) -> Array:
            return np.clip(distance_mm / edge_mm + 0.5, 0, 1)

        # Bone thickens toward the base, and muscle over the temples.
        x, _, z = mni.T
        skull_mm = rng.uniform(5, 7.5) + 0.5 * ripples(mni, rng, 80.0) + np.clip(-z / 12, 0, 3)
        muscle_mm = 1.5 + 6 * np.clip((np.abs(x) - 55) / 20, 0, 1) * np.clip((45 - z) / 40, 0, 1)
        inside, skull, muscle, fat, skin = (
            step(depth + reach) for reach in (0, skull_mm, *(skull_mm + muscle_mm + extra for extra in (0, 2.5, 4.0)))
        )
        shares = {"bone": skull - inside, "muscle": muscle - skull + skin - fat, "fat": fat - muscle}

        within = np.flatnonzero(inside)
        points = mni[within]
        own = np.random.default_rng([self.seed, 12])
        folded = points + self.folding_mm * np.column_stack([ripples(points, own, 40.0) for _ in range(3)])
        grey, white = (np.nan_to_num(mni_image(kind).at(folded)) for kind in ("gm", "wm"))
        artery, vein = (np.nan_to_num(image.at(points)) for image in vessel_maps(depth_map))
        from_ventricles_mm = ventricle_map.at(points) - 5 * self.atrophy
        solid = np.clip(grey + white, 1e-6, 1)
        kept = solid ** (1 + self.atrophy) * step(from_ventricles_mm)
        if self.cavity:
            kept *= step(np.linalg.norm(points - self.cavity[:3], axis=1) + ripples(points, rng, 30.0) - self.cavity[3])
        # Cortical vessels are threads where two random surfaces cross near a sulcus.
        pial = np.clip(8 * solid * (1 - solid), 0, 1) * (from_ventricles_mm > 8)
        artery, vein = (
            np.maximum(
                large,
                pial * share * np.exp(-(ripples(points, rng, 22.0) ** 2 + ripples(points, rng, 22.0) ** 2) / 0.05),
            )
            for large, share in ((artery, 0.6), (vein, 0.5))
        )
        vein = np.minimum(vein, 1 - artery)
        grey_share = grey / np.maximum(grey + white, 1e-6)
        parts = {"grey": kept * grey_share, "white": kept * (1 - grey_share), "csf": 1 - kept}
        parts = {name: part * (1 - artery - vein) for name, part in parts.items()} | {"artery": artery, "vein": vein}
        for name, share in parts.items():
            shares[name] = np.zeros_like(inside)
            shares[name][within] = share * inside[within]
        old_white, calcium_hu = np.zeros((2, len(inside)), np.float32)
        if self.old_white_mm:
            reach_mm = self.old_white_mm * (1 + 0.3 * ripples(points, own, 40.0))
            old_white[within] = np.clip((reach_mm - from_ventricles_mm) / 5, 0, 1)
        for centre, radius_mm in _CALCIFIED if self.calcium_hu else ():
            deposit = step(radius_mm - np.linalg.norm(points - np.array(centre, np.float32), axis=1))
            calcium_hu[within] += self.calcium_hu * own.uniform(0.3, 1) * deposit
        return Tissues(
            grid,
            mni.reshape(*grid.shape, 3),
            {name: share.reshape(grid.shape).astype(np.float32) for name, share in shares.items()},
            old_white.reshape(grid.shape),
            calcium_hu.reshape(grid.shape),
        )


def ripples(points: Array, rng: np.random.Generator, wavelength_mm: float) -> Array:
    """A smooth random field of unit variance at points (..., 3)."""
    directions = rng.normal(size=(3, 6))
    waves = directions / np.linalg.norm(directions, axis=0) * 2 * np.pi / (wavelength_mm * rng.uniform(0.7, 1.4, 6))
    phases = rng.uniform(0, 2 * np.pi, 6)
    return np.sin(points @ waves.astype(np.float32) + phases.astype(np.float32)) @ np.full(6, 3**-0.5, np.float32)


@cache
def _template_distances() -> tuple[Image, Image]:
    """Signed depth below the skull's inner surface, and distance from the lateral ventricles, in mm."""
    t1 = mni_image("t1")
    fine = Grid((230, 254, 218), t1.grid.affine @ rigid_matrix(np.zeros(3), np.array([-28, -10, -10]), np.zeros(3)))
    coarse = fine.binned((2, 2, 2))
    brain = t1.above(0.05).resampled_to(coarse).closed(10).filled()
    depth = Image((~brain).distance_mm().values - brain.distance_mm().values + 1.5, coarse).smoothed(2.5)
    solid = Image(mni_image("gm").values + mni_image("wm").values, t1.grid).resampled_to(coarse)
    central = depth.above(28) & Image(np.indices(coarse.shape)[0], coarse).above(coarse.to_index(np.zeros(3))[0] + 2)
    ventricles = (solid.below(0.4) & central).without_specks(3.0)
    distance = Image(ventricles.distance_mm().values - (~ventricles).distance_mm().values, coarse)
    return depth.resampled_to(fine), distance
