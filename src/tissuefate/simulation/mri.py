"""A DSC-MRI scan of a simulated patient."""

from dataclasses import dataclass, replace

import numpy as np

from ..image import Image, Series
from ..io.scan import Scan
from .patient import SimulatedPatient, Truth, find_truth
from .physiology import circulate
from .scanner import Protocol, acquire

MR_PROTOCOL = Protocol(matrix=128, slices=20, slice_mm=5.0, frames=40, interval_s=1.5, order="interleaved")

# Proton density times T2* decay, and T1 in s.
_TISSUES = {
    "white": (0.62, 0.65), "grey": (0.85, 1.1), "csf": (2.4, 3.5), "artery": (0.8, 0.8), "vein": (0.6, 1.0),
    "muscle": (0.35, 1.0), "fat": (0.15, 0.3), "bone": (0.02, 0.3),
}  # fmt: skip
# Relaxivity by field strength: of tissue, and of blood's linear and quadratic terms.
_RELAXIVITY = {1.5: (44.0, 7.6, 0.574), 3.0: (87.0, 0.49, 2.6)}
_HU_PER_MM = 70.0
# Gadolinium is dosed by weight, so its peak varies less than iodine's: around this many HU's worth, by this power.
_USUAL_HU, _DOSE_POWER = 350.0, 0.3


@dataclass(frozen=True)
class Magnet:
    """``snr`` is that of white matter before the bolus."""

    field_strength_t: float = 1.5
    echo_time_s: float = 0.045
    snr: float = 40.0


def simulate_mr(patient: SimulatedPatient, magnet: Magnet | None = None) -> tuple[Scan, Truth]:
    """Gradient-echo echo-planar frames with Rician noise. The first are brighter, before the steady state sets in.

    Give the patient ``MR_PROTOCOL`` or one like it.
    """
    magnet, protocol, seed = magnet or Magnet(), patient.protocol, patient.head.seed
    tissues = patient.head.tissues(protocol.fine_grid(patient.movement.reach_mm))
    # A vessel's field reaches into the tissue around it, so even a narrow artery shows in full.
    peak_hu = _USUAL_HU * (patient.bolus.peak_hu / _USUAL_HU) ** _DOSE_POWER
    flow = circulate(
        tissues, replace(patient.bolus, artery_fill=1.0, peak_hu=peak_hu), patient.lesion, patient.stenosis, seed
    )
    r, a, b = _RELAXIVITY[magnet.field_strength_t]
    rates = {kind: r * curves / _HU_PER_MM for kind, curves in flow.curves.items()}
    rates |= {kind: a * (c := flow.curves[kind] / _HU_PER_MM) + b * c**2 for kind in ("artery", "vein")}
    amounts = flow.amounts | {kind: np.minimum(2.5 * flow.amounts[kind], 1) for kind in ("artery", "vein")}
    poses = patient.movement.poses(protocol.times_s[:, 0], seed)
    nothing = Image(np.zeros(tissues.grid.shape), tissues.grid)
    change = acquire(nothing, 0, replace(flow, curves=rates, amounts=amounts), protocol, poses)

    no_flow = replace(flow, amounts={"vein": nothing.values})
    steady = {name: full * (1 - np.exp(-protocol.interval_s / t1_s)) for name, (full, t1_s) in _TISSUES.items()}
    signal = acquire(tissues.mix(steady), 0, no_flow, protocol, poses)
    relaxed = protocol.image(tissues.mix({name: full for name, (full, _) in _TISSUES.items()}).values, tissues.grid)
    signal[:2] += (relaxed.values - signal[0]) * np.array([1.0, 0.2], np.float32)[:, None, None, None]

    real, imaginary = np.random.default_rng([seed, 9]).standard_normal((2, *signal.shape), np.float32) / magnet.snr
    values = 600 * np.hypot(signal / steady["white"] * np.exp(-magnet.echo_time_s * change) + real, imaginary)
    series = Series(np.rint(values).astype(np.int16), protocol.grid, protocol.times_s)
    scan = Scan(series, protocol.grid, "mr", "the simulator", True, magnet.echo_time_s, magnet.field_strength_t)
    return scan, find_truth(patient, tissues, flow, poses)
