"""A simulated head scanned again, days later, on a scanner whose coordinates have nothing to do with the first."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from ..base.arrays import Array
from ..image import Grid, Image, Mask, Transform
from ..image.grid import rigid_matrix
from .head import Head, Tissues, ripples
from .scanner import correlated_noise

Kind = Literal["ct", "dwi", "flair"]

# Each tissue's signal on DWI and on FLAIR, against white matter's, and that of an infarct after a few days.
_TISSUES = {
    "grey": (1.2, 1.3), "white": (1, 1), "csf": (0.3, 0.15), "artery": (0.1, 0.3), "vein": (0.2, 0.5),
    "muscle": (0.2, 0.6), "fat": (0.15, 1.9), "bone": (0.05, 0.05),
}  # fmt: skip
_INFARCT = {"dwi": 2.3, "flair": 2, "ct": 18.0}  # on CT, in HU
# Pixel size, and the range of slice thickness, in mm.
_VOXELS = {"ct": (1.0, (3, 5)), "dwi": (1.8, (3, 6)), "flair": (1.0, (4, 6))}


@dataclass(frozen=True, eq=False)
class FollowUp:
    """The scan and the infarct on its grid. ``to_admission`` is the true map to the first scan's world."""

    image: Image
    infarct: Mask
    to_admission: Transform


def simulate_followup(head: Head, infarct: Mask, kind: Kind, seed: int) -> FollowUp:
    """A whole-head scan of ``head``, in which ``infarct`` (in the admission scan's world) has died.

    The slices are tilted by up to 20° of nod and 12° otherwise, and the origin lies up to 300 mm away. MR images get
    a coil's shading and Rician noise. Swelling and echo-planar distortion aren't simulated.
    """
    rng = np.random.default_rng([seed, 7])
    pixel_mm, (thinnest, thickest) = _VOXELS[kind]
    slice_mm = int(rng.integers(thinnest, thickest + 1))
    layers = int(np.ceil(slice_mm / 1.7))
    shape = (170 // slice_mm * layers, int(236 / pixel_mm), int(210 / pixel_mm))
    fine = Grid.upright(shape, (slice_mm / layers, pixel_mm, pixel_mm))
    tilt = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * (20, 12, 12), degrees=True)
    turn = tilt * Rotation.from_rotvec(head.turn_deg, degrees=True)
    placing = rigid_matrix(turn.as_rotvec(), head.centre_mm + rng.uniform(-6, 6, 3), np.zeros(3))
    tissues = head.tissues(Grid(shape, placing @ fine.affine))

    inside = Image(infarct.values, infarct.grid).resampled_to(tissues.grid).values
    dead = np.nan_to_num(inside) * tissues.parenchyma
    image = Image(_contrast(tissues, dead, kind), fine).binned((layers, 1, 1))
    origin = rigid_matrix(np.zeros(3), rng.uniform(-300, 300, 3), np.zeros(3))
    grid = Grid(image.grid.shape, origin @ image.grid.affine)
    return FollowUp(
        Image(_with_noise(image, kind, rng), grid),
        Mask(Image(np.nan_to_num(inside), fine).binned((layers, 1, 1)).values > 0.5, grid),
        Transform(placing @ np.linalg.inv(origin), "followup", "admission"),
    )


def _contrast(tissues: Tissues, dead: Array, kind: Kind) -> Array:
    signals = {name: dwi if kind == "dwi" else flair for name, (dwi, flair) in _TISSUES.items()}
    healthy = tissues.plain_ct() if kind == "ct" else tissues.mix(signals)
    return healthy.values + dead * (_INFARCT[kind] - healthy.values)


def _with_noise(image: Image, kind: Kind, rng: np.random.Generator) -> Array:
    if kind == "ct":
        return image.values + rng.uniform(3, 6) * correlated_noise(image.grid, rng)
    points = image.grid.to_world(np.indices(image.grid.shape).transpose(1, 2, 3, 0))
    signal = image.values * np.exp(0.1 * ripples(points, rng, 350.0))
    real, imaginary = rng.uniform(0.03, 0.08) * rng.standard_normal((2, *signal.shape), np.float32)
    return rng.uniform(100, 1000) * np.hypot(signal + real, imaginary)
