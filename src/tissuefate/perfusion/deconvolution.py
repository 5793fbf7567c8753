"""From concentration curves to flow, volume and times."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..base.errors import InputError
from ..image import Mask
from .curves import spline_weights
from .fitting import Fit, Layout, Problem, refined_peak

HAEMATOCRIT_OVER_DENSITY = 0.733 / 1.04
SCALE_SENTENCE = "CBF and CBV assume a haematocrit factor of 0.733 and a density of 1.04 g/mL."
_UNEVEN = 0.01  # of the mean step: times whose steps differ by more are resampled
_ALIKE_MM, _ALIKE_VOXELS = 3.0, 1.5  # how far tissue tends to be alike, in a mask and in a bare array
_SHORTEST_SCAN_S, _LONGEST_STEP_S = 3.0, 30.0  # past these, times are in minutes or milliseconds


@dataclass(frozen=True)
class Method:
    """``function`` takes curves, AIF and times and gives residues, as ``deconvolve`` describes. Or it names code that
    takes a ``Problem``, as module:function, so that a run loads only the method it uses.

    ``sentence`` goes into the methods paragraph and ``caution`` into the notes. ``cuts`` are keyed by modality.
    """

    function: str | Callable[..., Array]
    sentence: str
    cuts: Mapping[str, float] = field(default_factory=dict)
    caution: str | None = None


METHODS = {
    "bsvd": Method(
        "svd:block_circulant",
        "Curves were deconvolved by block-circulant singular value decomposition, dropping values under {cut:g} % of "
        "the largest.",
        cuts={"ct": 0.10, "mr": 0.15},
    ),
    "osvd": Method(
        "svd:oscillation_limited",
        "Curves were deconvolved by block-circulant singular value decomposition, with each voxel's cut raised in "
        "steps of 5 % until the oscillation index of its residue fell under 0.035.",
    ),
    "ssvd": Method(
        "svd:standard",
        "Curves were deconvolved by standard singular value decomposition, dropping values under {cut:g} % of the "
        "largest.",
        cuts={"ct": 0.20, "mr": 0.20},
        caution="Standard SVD is sensitive to delay: its CBF changes with the bolus's arrival as well as with flow.",
    ),
    "nlr": Method(
        "regression:free_delay",
        "Curves were fitted by non-linear regression with a delayed box-shaped residue (Bennink et al. 2016); Tmax "
        "was the delay plus half the MTT.",
        caution="Regression gives some noisy voxels far too high a CBF. That raises the healthy side's mean, so a rule "
        "on relative CBF can mark too much core.",
    ),
    "bayes": Method(
        "bayes:posterior_mean",
        "Log CBV, log MTT and delay were posterior means over residues from exponential to box-shaped, under a weak "
        "physiological prior adapted to the scan's curves; CBF was CBV over MTT, and Tmax "
        "the delay plus half the MTT.",
    ),
    "arrival-sensitive": Method(
        "regression:no_delay",
        "Curves were fitted by non-linear regression with a box-shaped residue and no delay, an open stand-in for "
        "arrival-time-sensitive vendor software; Tmax was half the MTT.",
        caution="The arrival-sensitive method reads a late bolus as a long MTT and a low CBF. Its Tmax is half its "
        "MTT, not a separate measurement. It is no vendor's own algorithm.",
    ),
}


OWN_PREFIX = "own:"


class _OwnMethod(str):
    """The name under which results record a user's function, which it carries along."""

    function: Callable[..., Array]


def named_method(method: str | Callable[..., Array]) -> str:
    if not callable(method):
        return method
    name = _OwnMethod(OWN_PREFIX + getattr(method, "__name__", type(method).__name__))
    name.function = method
    return name


def method_of(name: str) -> Method:
    if isinstance(name, _OwnMethod):
        sentence = (
            "Curves were deconvolved by the authors' own function; CBF was its residue's peak, and Tmax its time."
        )
        return Method(name.function, sentence)
    if name.startswith(OWN_PREFIX):
        raise InputError(f"The method {name} is a function, which isn't stored. Pass it again as Settings(method=...).")
    if name not in METHODS:
        raise InputError(f"The method {name!r} is unknown. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def own_residues(function: Callable[..., Array], problem: Problem) -> Array:
    """The function gets copies, since other methods go on to use the same curves."""
    residues = np.asarray(function(problem.curves.copy(), problem.aif.copy(), problem.times_s), np.float32)
    if residues.shape != problem.curves.shape or not np.isfinite(residues).all():
        raise InputError(
            f"The method gave {residues.shape} values for curves of {problem.curves.shape}, or some aren't finite. "
            "Return CBF times the residue, in 1/s, shaped like the curves."
        )
    return residues


@dataclass(frozen=True, eq=False)
class Perfusion:
    """Each is shaped like the curves without time.

    Attributes:
        cbf: In mL/100 mL/min.
        cbv: In mL/100 mL.
        mtt: In s.
        tmax: In s.
        delay: In s, if the method fits one.
    """

    cbf: Array
    cbv: Array
    mtt: Array
    tmax: Array
    delay: Array | None = None


def deconvolve(
    curves: ArrayLike,
    aif: ArrayLike,
    times_s: ArrayLike,
    method: str | Callable[..., Array] = "bsvd",
    scale: float = 1.0,
    *,
    cut: float | None = None,
    where: Mask | None = None,
) -> Perfusion:
    """Deconvolve concentration curves by an arterial input function (AIF).

    ``bayes`` learns its prior from all the curves of a call and from their neighbours, so give it a whole scan at once.

    Args:
        curves: Concentration, with time on the last axis.
        aif: The AIF, at the same times.
        times_s: Those times. Uneven ones are resampled to 1 s.
        method: A method's name, or a function ``(curves, aif, times_s)`` that returns flow times the residue, in 1/s,
            shaped like its ``curves`` (voxel, time).
        scale: Multiplies CBF and CBV. The pipeline passes the haematocrit factor over the density.
        cut: For ``bsvd`` and ``ssvd``, the share of the largest singular value under which the others are dropped. By
            default, that for CT.
        where: For curves (voxel, time), the mask in which they lie, in array order.

    Returns:
        CBF, CBV and times. A curve with a missing value gives NaN, and one without flow has no times.
    """
    values, artery, times = np.asarray(curves), np.asarray(aif, float), np.asarray(times_s, float)
    method = named_method(method)
    cut, solve = _checked_cut(method, cut), method_of(method).function
    _check_arrays(values, artery, times, scale)
    flat: Array = values.reshape(-1, len(times))
    steps = np.diff(times)
    step_s = float(steps.mean())
    with np.errstate(invalid="ignore", over="ignore"):
        flat = flat.astype(np.float32, copy=False)
        if np.ptp(steps) > _UNEVEN * step_s:
            weights = spline_weights(times, np.arange(times[0], times[-1] + 1e-6))
            flat, artery, step_s = flat @ weights.T.astype(np.float32), weights @ artery, 1.0
        area = flat @ np.full(len(artery), 1 / artery.sum(), np.float32)
    known = np.isfinite(area)
    layout = _layout(values.shape[:-1], where)
    if not known.all():
        flat, area, layout = flat[known], area[known], layout and layout.keeping(known)
    problem = Problem(flat, artery, step_s, area, cut, layout)
    if callable(solve):
        flow, place = refined_peak(own_residues(solve, problem))
        fit = Fit(flow, area, place * step_s)
    else:
        fit = resolve_name(f"{__package__}.{solve}")(problem)

    def placed(result: Array) -> Array:
        if len(result) < len(known):
            result, measured = np.full(len(known), np.nan, np.float32), result
            result[known] = measured
        return result.reshape(values.shape[:-1])

    flowing = np.where(fit.flow > 0, np.float32(1), np.float32("nan"))
    return Perfusion(
        cbf=placed(np.float32(6000 * scale) * fit.flow),
        cbv=placed(np.float32(100 * scale) * fit.volume),
        mtt=placed(fit.volume / (fit.flow * flowing)),
        tmax=placed(fit.tmax * flowing),
        delay=None if fit.delay is None else placed(fit.delay * flowing),
    )


def _layout(shape: tuple[int, ...], where: Mask | None) -> Layout | None:
    if where is None:
        return Layout(np.ones(shape, bool), np.full(len(shape), _ALIKE_VOXELS)) if len(shape) > 1 else None
    if shape != (where.count,):
        raise InputError(f"The mask holds {where.count} voxels, but the curves are {shape}. Give one row for each.")
    return Layout(where.values, _ALIKE_MM / where.grid.spacing_mm)


def _checked_cut(method: str, cut: float | None) -> float:
    if cut is None:
        return method_of(method).cuts.get("ct", 0.0)
    if not method_of(method).cuts:
        raise InputError(f"The method {method!r} has no cut to set. Leave it out.")
    if not 0 < cut < 1:
        raise InputError(f"The cut {cut:g} is out of range. Give a share between 0 and 1, such as 0.1 for 10 %.")
    return cut


def _check_arrays(values: Array, artery: Array, times: Array, scale: float) -> None:
    if times.ndim != 1 or artery.shape != times.shape or values.shape[-1:] != times.shape or len(times) < 4:
        raise InputError(
            f"Curves {values.shape}, aif {artery.shape} and times_s {times.shape} must end in the same length, "
            "of 4 or more. Put time on the last axis."
        )
    if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError("times_s must rise from each sample to the next.")
    if np.ptp(times) < _SHORTEST_SCAN_S or np.median(np.diff(times)) > _LONGEST_STEP_S:
        raise InputError(f"times_s spans {np.ptp(times):g} in {len(times)} samples. Give the times in seconds.")
    if not (np.isfinite(artery).all() and artery.sum() > 0):
        raise InputError("The aif has no positive, finite area. Give concentration, with the baseline taken off.")
    if not 0 < scale < np.inf:
        raise InputError(f"The scale {scale:g} is out of range. Give a positive number, or 1 for none.")
