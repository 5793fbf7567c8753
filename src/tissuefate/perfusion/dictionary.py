"""What the model-based methods share: the input between its samples, and a small basis for their model curves."""

import numpy as np

from ..base.arrays import Array
from .curves import spline_weights
from .fitting import Problem

FINE_S = 0.05
EARLIEST_S = -10.0


def fine_input(problem: Problem) -> tuple[Array, Array]:
    """Times every ``FINE_S`` and the input at them. Tissue that leads the artery needs it held past the scan's end."""
    clock_s = np.arange(0, problem.times_s[-1] - EARLIEST_S + 1, FINE_S)
    return clock_s, spline_weights(problem.times_s, clock_s) @ problem.aif


def latest_delay_s(problem: Problem) -> float:
    """The longest delay worth trying. A bolus whose peak misses the scan would fit noise with any flow."""
    return float(np.clip(problem.times_s[-1] - problem.times_s[problem.aif.argmax()] - 2, 1, 25))


def basis_of(atoms: Array, lost: float) -> Array:
    """Orthonormal columns (time, rank) that hold all but the share ``lost`` of the energy of unit-length ``atoms``."""
    power, vectors = np.linalg.eigh(atoms.T @ atoms)
    return vectors[:, np.cumsum(power) > lost * power.sum()]


def unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-100)
