"""Small simulated patients, each made and analysed once in a test process."""

from dataclasses import replace
from functools import cache

import numpy as np

from tissuefate import Settings, analyse_perfusion
from tissuefate.image import Grid, Series
from tissuefate.image.grid import apply_affine
from tissuefate.io.scan import Scan
from tissuefate.simulation.head import Head
from tissuefate.simulation.lesion import Lesion
from tissuefate.simulation.patient import SimulatedPatient, simulate_ct
from tissuefate.simulation.physiology import Bolus
from tissuefate.simulation.scanner import Protocol

SMALL = Protocol(matrix=128, slices=8, frames=26, interval_s=2.0)
STROKE = SimulatedPatient(
    head=Head(21, turn_deg=(3, 0, 5), centre_mm=(2, -3, 6)),
    lesion=Lesion("left", core_share=0.6, centre_mm=(46, -8, 8)),
    bolus=Bolus(peak_hu=380.0, artery_fill=0.7),
    protocol=SMALL,
    noise_hu=5.0,
)

simulated = cache(simulate_ct)


def varied(**changes):
    """STROKE with some parts changed. A dict changes fields of that part."""
    parts = {
        name: replace(getattr(STROKE, name), **new) if isinstance(new, dict) else new for name, new in changes.items()
    }
    return replace(STROKE, **parts)


@cache
def analysed(patient, **settings):
    return analyse_perfusion(simulated(patient)[0], settings=Settings(**settings))


def with_values(scan, values):
    return replace(scan, series=replace(scan.series, values=values))


def motion_left_mm(result, truth):
    """For each frame, the mean distance over the brain between the estimated pose and the true one."""
    points = truth.brain.points()[::50]
    return np.array([
        np.linalg.norm(apply_affine(found, points) - apply_affine(true, points), axis=1).mean()
        for found, true in zip(result.contrast.motion.poses, truth.poses, strict=True)
    ])  # fmt: skip


def bolus_through(ct, cbf, cbv, delay_s, spacing_mm, noise_hu=5.0):
    """A scan from a plain CT and maps, by a model unlike the simulator's: an exponential residue, no dispersion."""
    fine = np.arange(0, 50, 0.25)
    since = np.clip(fine - 7, 0, None) / 7
    blood = 350 * since**3 * np.exp(3 * (1 - since)) + 50 * (1 - np.exp(-np.clip(fine - 20, 0, None) / 5))
    flowing = cbv > 0
    kept = np.exp(-0.25 / np.clip(60 * cbv[flowing] / np.maximum(cbf[flowing], 1e-3), 0.1, 25))
    late = np.rint(4 * np.broadcast_to(delay_s, ct.shape)[flowing]).astype(int)
    values = ct + noise_hu * np.random.default_rng(0).standard_normal((len(fine[::6]), *ct.shape))
    held = np.zeros(len(kept))
    for tick in range(len(fine)):
        held = held * kept + blood[np.maximum(tick - late, 0)] * (1 - kept)
        if tick % 6 == 0:
            values[tick // 6][flowing] += held * np.minimum(cbv[flowing] / 70.5, 1)
    grid = Grid.upright(ct.shape, spacing_mm)
    times_s = np.repeat(fine[::6, None], ct.shape[0], axis=1)
    return Scan(Series(values.astype(np.float32), grid, times_s), grid, "ct", "the test")
