"""Whole simulated patients: a random draw of everything that varies, and the CT scan and truth that follow."""

from dataclasses import dataclass, field

import numpy as np

from ..anatomy.midline import Side
from ..base.arrays import Array
from ..base.parallel import thread_map
from ..image import Grid, Image, Mask, Series
from ..io.scan import Scan
from .head import Head, Tissues
from .physiology import Bolus, Circulation, Lesion, circulate
from .scanner import Movement, Protocol, acquire, correlated_noise


@dataclass(frozen=True)
class Patient:
    """Everything that decides a simulated scan. Vary one part with ``dataclasses.replace``."""

    head: Head
    lesion: Lesion | None = None
    bolus: Bolus = field(default_factory=Bolus)
    protocol: Protocol = field(default_factory=Protocol)
    movement: Movement = field(default_factory=Movement)
    noise_hu: float = 8.0


@dataclass(frozen=True, eq=False)
class Truth:
    """On the scan's grid, in the first frame's pose. ``poses`` are the head's true moves."""

    side: Side | None
    brain: Mask
    parenchyma: Mask
    left: Mask
    white_share: Image
    cbf: Image
    cbv: Image
    tmax: Image
    rcbf: Image
    hypoperfused: Mask
    core: Mask
    poses: Array


def random_patient(seed: int) -> Patient:
    """A patient from the ordinary clinical range. One in six has no stroke."""
    rng = np.random.default_rng([seed, 0])

    def skewed(low: float, median: float, high: float) -> float:
        return float(np.interp(rng.random(), (0, 0.5, 1), (low, median, high)))

    def triple(spread: tuple[float, float, float], mean: tuple[float, float, float]) -> tuple[float, float, float]:
        x, y, z = mean + rng.uniform(-1, 1, 3) * spread
        return float(x), float(y), float(z)

    side: Side = "left" if rng.random() < 0.5 else "right"
    lesion = Lesion(
        side, rng.uniform(18, 52), rng.uniform(0, 0.75), triple((8, 22, 8), (44, -14, 14)), rng.uniform(0.85, 1.4)
    )
    width_s = skewed(9, 11, 19)
    bolus = Bolus(
        peak_s=max(skewed(10, 15, 26), 0.8 * width_s + 3),
        width_s=width_s,
        peak_hu=rng.uniform(260, 480) * (11 / width_s) ** 0.5,
        tail=skewed(0.12, 0.2, 0.33),
        vein_lag_s=skewed(4, 6, 9),
        artery_fill=skewed(0.12, 0.4, 1.0),
    )
    interval_s = float(rng.choice([1.0, 1.5, 2.0]))
    duration_s = max(rng.uniform(44, 60), bolus.peak_s + 1.5 * width_s + bolus.vein_lag_s)
    return Patient(
        head=Head(seed, triple((10, 5, 14), (0, 0, 0)), triple((8, 8, 8), (0, 0, 0)), skewed(0, 0.25, 1)),
        lesion=lesion if rng.random() > 1 / 6 else None,
        bolus=bolus,
        protocol=Protocol(
            slices=int(rng.choice([8, 12, 16])), frames=int(duration_s / interval_s), interval_s=interval_s
        ),
        movement=Movement(skewed(0, 0.7, 2), skewed(0, 0.5, 5), rng.uniform(5, 40), skewed(0, 0.1, 0.3)),
        noise_hu=rng.uniform(5, 15),
    )


def simulate_ct(patient: Patient) -> tuple[Scan, Truth]:
    """The patient's CT perfusion scan, in whole HU, and what it should be found to show."""
    protocol, seed = patient.protocol, patient.head.seed
    tissues = patient.head.tissues(protocol.fine_grid(patient.movement.reach_mm))
    circulation = circulate(tissues, patient.bolus, patient.lesion, seed)
    poses = patient.movement.poses(protocol.times_s[:, 0], seed)
    # The core has begun to take up water.
    oedema = 4 * tissues.parenchyma * np.clip(circulation.level / np.float32(9) - 6, 0, 1)
    frames = acquire(Image(tissues.plain_ct().values - oedema, tissues.grid), -1000, circulation, protocol, poses)

    holder = _holder(protocol.grid, patient.head.centre_mm)
    values = np.empty(frames.shape, np.int16)

    def finish(frame: int) -> None:
        noise = correlated_noise(protocol.grid, np.random.default_rng([seed, 6, frame]))
        values[frame] = np.rint(np.maximum(frames[frame], holder) + patient.noise_hu * noise).clip(-1024)

    thread_map(finish, range(len(frames)))
    scan = Scan(Series(values, protocol.grid, protocol.times_s), protocol.grid, "ct", "the simulator")
    return scan, find_truth(patient, tissues, circulation, poses)


def find_truth(patient: Patient, tissues: Tissues, circulation: Circulation, poses: Array) -> Truth:
    """Apply the definitions in ``physiology`` to the true maps, averaged over each voxel's parenchyma."""

    def imaged(values: Array) -> Image:
        return patient.protocol.image(values, tissues.grid)

    share = imaged(tissues.parenchyma)
    parenchyma, left = share.above(0.5), imaged(tissues.mni[..., 0]).below(0)

    def in_parenchyma(values: Array) -> Image:
        return Image(imaged(values).values / share.values.clip(0.5), share.grid).within(parenchyma)

    cbf, cbv, tmax = (in_parenchyma(circulation.true_maps[name]) for name in ("cbf", "cbv", "tmax"))
    side = patient.lesion.side if patient.lesion else None
    rcbf = Image(cbf.values / cbf.values_in(~left if side == "left" else left).mean(), cbf.grid)
    hypoperfused = tmax.above(6.0)
    return Truth(
        side=side,
        brain=imaged(tissues.intracranial).above(0.5),
        parenchyma=parenchyma,
        left=left,
        white_share=in_parenchyma(tissues.shares["white"]),
        cbf=cbf,
        cbv=cbv,
        tmax=tmax,
        rcbf=rcbf,
        hypoperfused=hypoperfused,
        core=hypoperfused & rcbf.below(0.3),
        poses=poses,
    )


def _holder(grid: Grid, centre_mm: tuple[float, float, float]) -> Array:
    """A cradle behind the head, which stays still when the head moves."""
    x, y, _ = (grid.to_world(np.indices((1, *grid.shape[1:])).transpose(1, 2, 3, 0)) - centre_mm).transpose(3, 0, 1, 2)
    shell = np.clip(2.5 - np.abs(np.hypot(x * 1.08, y) - 103), 0, 1) * (y < 10)
    return (1400 * shell - 1000).astype(np.float32)
