"""The time-intensity profile similarity (TIPS) filter: neighbours are averaged as far as their curves agree."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from ..base.arrays import Array
from ..base.notes import Notes
from ..base.parallel import blocks, kernel, thread_map
from ..image import Grid, Mask
from .curves import Curves, neighbour_table

_COMPONENTS, _NOISE_COMPONENTS = 4, 5  # the leading temporal components tell curves apart, and the next show the noise
# The width of each pass in mm, and the signal-to-noise ratio under which a voxel still needs it. Narrow passes come
# first, so that the wide ones compare curves with little noise left in them.
_PASSES = ((1.3, np.inf), (2.7, 30.0), (4.5, 9.0), (7.0, 5.0), (1.3, 60.0))
_FADING = 1.5  # a pass fades out at this many times its signal-to-noise ratio
_TOLERANCE, _UNLIKE = 1.5, 6  # times the noise's variance: the width of the similarity weight, and where it is cut off
_NARROW_MM, _FILLING_MM = 3, 5  # the widest pass for vessels and CSF, and for filling a doubtful voxel for good
_STRIDE_SDS, _REACH_SDS = 1.1, 2.25  # earlier passes have blurred enough for a neighbourhood to skip voxels
_LEAST_LEFT = 0.45  # of the noise, after a pass: neighbours share theirs, which limits what averaging them gains


@dataclass(frozen=True, eq=False)
class Denoised:
    """The curves, and the noise left in each as the standard deviation of its match with a template of unit length."""

    curves: Curves
    noise: Array


def denoise(curves: Curves, kinds: list[Mask], doubtful: Mask, notes: Notes) -> Denoised:
    """Filter within each of ``kinds`` (vessels, CSF) and within the rest, which is tissue.

    A ``doubtful`` voxel enters no average, and takes the curve of the tissue beside it; without any, it is dropped.
    """
    kind = np.zeros(len(curves.values), np.int8)
    for number, region in enumerate(kinds, start=1):
        kind[curves.rows(region)] = number
    known = ~curves.rows(doubtful)
    sample = np.flatnonzero(known & (kind == 0))
    sample = sample[:: max(len(sample) // 10_000, 1)]

    neighbourhoods = [_neighbourhood(curves.mask.grid, sigma_mm) for sigma_mm, _ in _PASSES]
    margin = np.abs(np.vstack([steps for steps, _ in neighbourhoods])).max(axis=0)
    numbers, places, strides = neighbour_table(curves.mask, known, margin)

    values, buffers = curves.values, cycle([np.empty_like(curves.values), np.empty_like(curves.values)])
    share_left = np.ones(len(values), np.float32)

    def noise_in(values: Array) -> tuple[Array, Array]:
        basis, spread = _components(values[sample])
        return basis, share_left * np.float32(spread / np.sqrt(np.mean(share_left[sample] ** 2)))

    for (sigma_mm, enough), (steps, weights) in zip(_PASSES, neighbourhoods, strict=True):
        basis, noise = noise_in(values)
        guide = values @ basis
        snr = np.hypot(guide[:, 0], guide[:, 1]) / noise
        applies = (kind == 0) | (sigma_mm < _NARROW_MM)
        need = np.where(known, np.clip(2 - 2 * snr / (_FADING * enough), 0, 1) * applies, 1)
        result, left = next(buffers), np.empty(len(values), np.float32)
        voxels = (values, guide, noise * np.float32(_TOLERANCE**0.5), kind, known, need.astype(np.float32))
        one_block = partial(_tips, voxels, (numbers, places, steps @ strides, weights), result, left)
        thread_map(one_block, [(part.start, part.stop) for part in blocks(len(values), 16_384)])
        values = result
        share_left *= np.where(left > 0, left, 1)
        if sigma_mm < _FILLING_MM:
            filled = np.flatnonzero(~known & (left > 0))
            known[filled], numbers[places[filled]] = True, filled
    noise = noise_in(values)[1]
    notes.method(
        "Curves were denoised with a time-intensity profile similarity filter (a spatial Gaussian of 3 mm, widened "
        "where the signal was weak), apart from vessels and CSF."
    )
    kept = Curves(values, curves.mask, curves.times_s)
    return Denoised(kept if known.all() else kept.cut_down(kept.image(known).above(0)), noise[known])


def _components(sample: Array) -> tuple[Array, float]:
    """The leading temporal components, and the noise along each as the next few show it."""
    # The baseline's noise shifts a whole curve, so only its shape is compared.
    sample = sample - sample.mean(axis=1, keepdims=True)
    power, vectors = np.linalg.eigh((sample.T @ sample).astype(float) / len(sample))
    power, vectors = power[::-1], vectors[:, ::-1]
    noise = np.sqrt(max(np.median(power[_COMPONENTS : _COMPONENTS + _NOISE_COMPONENTS]), 1e-10 * power[0]))
    return np.ascontiguousarray(vectors[:, :_COMPONENTS], np.float32), float(noise)


def _neighbourhood(grid: Grid, sigma_mm: float) -> tuple[Array, Array]:
    """Steps in voxels and their Gaussian weights."""
    stride = np.maximum(np.rint(_STRIDE_SDS * sigma_mm / grid.spacing_mm), 1).astype(int)
    steps = (np.indices((3, 5, 5)).reshape(3, -1).T - [1, 2, 2]) * stride
    distance = np.linalg.norm(steps * grid.spacing_mm, axis=1) / sigma_mm
    near = distance < _REACH_SDS
    return steps[near], np.exp(-(distance[near] ** 2) / 2).astype(np.float32)


@kernel
def _tips(
    voxels: tuple[Array, ...], near: tuple[Array, ...], result: Array, left: Array, rows: tuple[int, int]
) -> None:
    """One pass over some rows. ``left`` is the share of each voxel's noise that remains, or 0 if it was skipped."""
    (values, guide, noise, kind, known, need), (numbers, places, jumps, weights) = voxels, near
    times = values.shape[1]
    total = np.empty(times, np.float32)
    for row in range(*rows):
        total[:] = 0
        weight_sum, square_sum = np.float32(0), np.float32(0)
        for tap in range(len(jumps) if need[row] > 0 else 0):
            other = numbers[places[row] + jumps[tap]]
            if other < 0 or kind[other] != kind[row]:
                continue
            weight = weights[tap]
            if known[row]:
                difference = np.float32(0)
                for component in range(_COMPONENTS):
                    difference += (guide[row, component] - guide[other, component]) ** 2
                # Equal tissue differs by the sum of the two noise variances along each component.
                difference /= np.float32(2 * _COMPONENTS) * (noise[row] ** 2 + noise[other] ** 2)
                if difference > _UNLIKE:
                    continue
                weight *= np.exp(-difference)
            weight_sum += weight
            square_sum += weight * weight
            for time in range(times):
                total[time] += weight * values[other, time]
        share = need[row] if weight_sum > 0 else np.float32(0)
        scale = share / max(weight_sum, np.float32(1e-20))
        for time in range(times):
            result[row, time] = (np.float32(1) - share) * values[row, time] + scale * total[time]
        left[row] = max(1 - share + share * np.sqrt(square_sum) / weight_sum, _LEAST_LEFT) if weight_sum > 0 else 0
