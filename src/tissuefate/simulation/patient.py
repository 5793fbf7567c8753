"""Whole simulated patients: a random draw of everything that varies, and the CT scan and truth that follow."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..anatomy.midline import Side
from ..base.arrays import Array
from ..base.parallel import thread_map
from ..image import Grid, Image, Mask, Series
from ..io.scan import Scan
from .head import Head, Tissues
from .lesion import LANDMARKS, Lesion, Pattern, Stenosis, Territory
from .physiology import Bolus, Circulation, circulate
from .scanner import Movement, Protocol, acquire, correlated_noise, shading

Point = tuple[float, float, float]

# In 5 mm slices, about this share of the brightest arterial voxels is blood.
_ARTERY_SHARE = 0.45


@dataclass(frozen=True)
class SimulatedPatient:
    """Everything that decides a simulated scan. Vary one part with ``dataclasses.replace``.

    ``oedema_hu`` is what water uptake takes off the core. ``shading_hu`` is the SD of a smooth error in each frame.
    Another ``take`` of the same patient has other noise.
    """

    head: Head
    lesion: Lesion | None = None
    bolus: Bolus = field(default_factory=Bolus)
    protocol: Protocol = field(default_factory=Protocol)
    movement: Movement = field(default_factory=Movement)
    noise_hu: float = 8.0
    stenosis: Stenosis | None = None
    oedema_hu: float = 3.0
    shading_hu: float = 0.0
    take: int = 0


@dataclass(frozen=True, eq=False)
class Truth:
    """On the scan's grid, in the first frame's pose. ``poses`` are the head's true moves.

    ``rcbf`` is relative to the opposite hemisphere's mean, and ``normal_cbf`` is each voxel's flow before the stroke.
    """

    side: Side | None
    brain: Mask
    parenchyma: Mask
    left: Mask
    white_share: Image
    cbf: Image
    cbv: Image
    tmax: Image
    rcbf: Image
    normal_cbf: Image
    hypoperfused: Mask
    core: Mask
    poses: Array


def random_patient(seed: int) -> SimulatedPatient:
    """A patient from the ordinary clinical range. One in six has no stroke, and one in five a carotid stenosis."""
    rng = np.random.default_rng([seed, 0])
    atrophy, bolus = _skewed(rng, 0, 0.3, 1), random_bolus(rng)
    head = Head(
        seed,
        _near(rng, (0, 0, 0), (10, 5, 14)),
        _near(rng, (0, 0, 0), (8, 8, 8)),
        atrophy,
        old_white_mm=rng.uniform(6, 18) * (rng.random() < 0.2 + 0.6 * atrophy),
        calcium_hu=rng.uniform(60, 300) * (rng.random() < 0.6),
        folding_mm=1.5,
    )
    lesion = random_lesion(rng) if rng.random() > 1 / 6 else None
    if lesion and lesion.territory == "cerebellum":
        # The slab is planned lower for a stroke in the posterior fossa.
        head = replace(head, centre_mm=(*head.centre_mm[:2], head.centre_mm[2] + 25))
    interval_s = float(rng.choice([1.0, 1.5, 2.0]))
    duration_s = max(_skewed(rng, 43, 46, 61), bolus.peak_s + 1.5 * bolus.width_s + bolus.vein_lag_s)
    return SimulatedPatient(
        head=head,
        lesion=lesion,
        bolus=bolus,
        protocol=Protocol(
            slices=int(rng.choice([8, 12, 16])), frames=int(duration_s / interval_s) + 1, interval_s=interval_s
        ),
        movement=Movement(
            _skewed(rng, 0, 0.7, 2), _skewed(rng, 0, 0.5, 5), rng.uniform(5, 40), _skewed(rng, 0, 0.1, 0.3)
        ),
        noise_hu=rng.uniform(5, 15),
        stenosis=Stenosis(_either_side(rng), rng.uniform(0.8, 1.6)) if rng.random() < 0.2 else None,
        oedema_hu=rng.uniform(0.5, 5),
        shading_hu=rng.uniform(0, 0.5),
    )


def random_bolus(rng: np.random.Generator) -> Bolus:
    """Between the 5th and 95th percentiles of the AIFs and VOFs of 93 ISLES 2018 scans."""
    width_s, vein_lag_s = _skewed(rng, 9, 11, 19), _skewed(rng, 4, 6, 9)
    vein_hu = float(np.exp(_skewed(rng, *np.log([61, 148, 397]))))
    # Passing through the brain widens the bolus and lowers its peak.
    peak_hu = vein_hu * float(np.hypot(1, vein_lag_s / width_s))
    return Bolus(
        peak_s=max(_skewed(rng, 10, 15, 26), 0.8 * width_s + 3),
        width_s=width_s,
        peak_hu=peak_hu,
        tail=_skewed(rng, 0.12, 0.2, 0.36),
        vein_lag_s=vein_lag_s,
        artery_fill=max(1 / _skewed(rng, 1.2, 3.6, 9.6), 17 / peak_hu) / _ARTERY_SHARE,
    )


def random_lesion(rng: np.random.Generator) -> Lesion:
    """Seven strokes in ten are in the MCA's territory, and half of the cores are scattered or deep."""
    territories: list[Territory] = list(LANDMARKS)
    territory = territories[rng.choice(len(territories), p=(0.7, 0.1, 0.1, 0.1))]
    is_mca = territory == "MCA"
    patterns: tuple[Pattern, ...] = ("compact", "compact", "scattered", "deep" if is_mca else "scattered")
    return Lesion(
        _either_side(rng),
        radius_mm=rng.uniform(20, 62) if is_mca else rng.uniform(22, 42),
        core_share=rng.uniform(0, 0.8) * (rng.random() > 0.1),
        centre_mm=_near(rng, LANDMARKS[territory][0], (6, 22, 8) if is_mca else (3, 8, 5)),
        delay_factor=rng.uniform(0.7, 1.4),
        territory=territory,
        pattern=patterns[rng.integers(len(patterns))],
        core_flow=rng.uniform(0.08, 0.24),
        penumbra_flow=rng.uniform(0.42, 0.6),
    )


def _skewed(rng: np.random.Generator, low: float, median: float, high: float) -> float:
    return float(np.interp(rng.random(), (0, 0.5, 1), (low, median, high)))


def _near(rng: np.random.Generator, centre: Point, spread: Point) -> Point:
    x, y, z = centre + rng.uniform(-1, 1, 3) * spread
    return float(x), float(y), float(z)


def _either_side(rng: np.random.Generator) -> Side:
    return "left" if rng.random() < 0.5 else "right"


def simulate_ct(patient: SimulatedPatient) -> tuple[Scan, Truth]:
    """The patient's CT perfusion scan, in whole HU, and what it should be found to show."""
    protocol, seed = patient.protocol, patient.head.seed
    tissues = patient.head.tissues(protocol.fine_grid(patient.movement.reach_mm))
    circulation = circulate(tissues, patient.bolus, patient.lesion, patient.stenosis, seed)
    poses = patient.movement.poses(protocol.times_s[:, 0], seed)
    oedema = patient.oedema_hu * tissues.parenchyma * circulation.dead
    frames = acquire(Image(tissues.plain_ct().values - oedema, tissues.grid), -1000, circulation, protocol, poses)

    holder = _holder(protocol.grid, patient.head.centre_mm)
    values = np.empty(frames.shape, np.int16)

    def finish(frame: int) -> None:
        rng = np.random.default_rng([seed, 6 + 100 * patient.take, frame])
        error = patient.noise_hu * correlated_noise(protocol.grid, rng)
        error += patient.shading_hu * shading(protocol.grid, rng)
        values[frame] = np.rint(np.maximum(frames[frame], holder) + error).clip(-1024)

    thread_map(finish, range(len(frames)))
    scan = Scan(Series(values, protocol.grid, protocol.times_s), protocol.grid, "ct", "the simulator")
    return scan, find_truth(patient, tissues, circulation, poses)


def find_truth(patient: SimulatedPatient, tissues: Tissues, circulation: Circulation, poses: Array) -> Truth:
    """The true maps, averaged over each voxel's parenchyma.

    A voxel is *core* if most of its parenchyma is dead, and *hypoperfused* if it is core, or if the lesion makes its
    bolus's mean delay plus half its MTT exceed 6 s.
    """

    def imaged(values: Array) -> Image:
        return patient.protocol.image(values, tissues.grid)

    share = imaged(tissues.parenchyma)
    parenchyma, left = share.above(0.5), imaged(tissues.mni[..., 0]).below(0)

    def in_parenchyma(values: Array) -> Image:
        return Image(imaged(values).values / share.values.clip(0.5), share.grid).within(parenchyma)

    maps = {name: in_parenchyma(values) for name, values in circulation.true_maps.items()}
    cbf, core = maps["cbf"], in_parenchyma(circulation.dead * tissues.parenchyma).above(0.5)
    side = patient.lesion.side if patient.lesion else None
    rcbf = Image(cbf.values / cbf.values_in(~left if side == "left" else left).mean(), cbf.grid)
    return Truth(
        side=side,
        brain=imaged(tissues.intracranial).above(0.5),
        parenchyma=parenchyma,
        left=left,
        white_share=in_parenchyma(tissues.shares["white"]),
        rcbf=rcbf,
        hypoperfused=maps["tmax"].above(6.0) | core,
        core=core,
        poses=poses,
        **maps,
    )


def _holder(grid: Grid, centre_mm: Point) -> Array:
    """A cradle behind the head, which stays still when the head moves."""
    x, y, _ = (grid.to_world(np.indices((1, *grid.shape[1:])).transpose(1, 2, 3, 0)) - centre_mm).transpose(3, 0, 1, 2)
    shell = np.clip(2.5 - np.abs(np.hypot(x * 1.08, y) - 103), 0, 1) * (y < 10)
    return (1400 * shell - 1000).astype(np.float32)
