"""A scan as a network sees it: on its clock, cut to the brain, normalised, at its pixel size and padded."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from ..base.arrays import Array
from ..image.morphology import bounding_box
from ..patient.series import BrainSeries
from .mjnet import PATCH, PATCH_STRIDE
from .residues import BLOCK_MM, pooled, residue_weights
from .spec import Channel, Spec

_WINDOW_HU, _CENTRE_HU, _UNIT_HU = (0, 100), 35, 20
_UNIT_RISES, _LEAST_RISE_HU = 1.5, 2.0
_BINS = 256


def artery_peak_s(series: BrainSeries) -> float:
    """The centre of the artery's curve above 70 % of its height, which noise moves less than the highest sample."""
    top = np.maximum(series.artery - 0.7 * series.artery.max(), 0)
    return float(np.average(series.artery_times_s, weights=top) if top.any() else series.arrival_s)


class NetworkInput:
    """``slice(n)`` is (frame, *shape). ``places`` and ``pixels`` map rows and columns to and from the scan's."""

    def __init__(self, series: BrainSeries, spec: Spec) -> None:
        self.series, self.spec, bounds = series, spec, bounding_box(series.brain.values)
        # The slices, and the rows and columns, that hold brain.
        self.numbers, self.box = range(len(series.brain.values))[bounds[0]], bounds[1:]
        self._own = np.array(series.brain.values[0][self.box].shape)
        self._size = np.maximum(np.rint(self._own * series.brain.grid.spacing_mm[1:] / spec.pixel_mm), 1).astype(int)
        least = np.maximum(self._size, spec.unet.patch_size if spec.unet else PATCH)
        multiple = np.prod(spec.unet.strides, axis=0) if spec.unet else PATCH_STRIDE
        self.shape = -(-least // multiple) * multiple
        self._before = (self.shape - self._size) // 2
        self._inner = tuple(map(slice, self._before, self._before + self._size))

    def slice(self, number: int) -> torch.Tensor:
        if self.spec.preprocessing == "pooled":
            inside = ~np.isnan(self.series.slice(number)[:, *self.box]).any(axis=0)
            frames = _resized(self._pooled[:, number - self.numbers[0]], self._own) * inside
        else:
            frames = self._normalise(*self._frames(number)).astype(np.float32)
        if (self._size != self._own).any() and isinstance(self.spec.preprocessing, list):
            # nnU-Net resamples with cubic splines, kept within each channel's range.
            zoom, low, high = self._size / self._own, frames.min(axis=(1, 2)), frames.max(axis=(1, 2))
            frames = np.array([ndimage.zoom(one, zoom, order=3, mode="nearest", grid_mode=True) for one in frames])
            frames = frames.clip(low[:, None, None], high[:, None, None])
        result = torch.zeros(len(frames), *self.shape)
        result[:, *self._inner] = torch.from_numpy(_resized(frames, self._size))
        return result

    def places(self, axis: int) -> Array:
        """For each of the scan's rows (axis 0) or columns, its fractional place in the network's."""
        own = np.arange(self.series.brain.grid.shape[axis + 1]) - (self.box[axis].start or 0)
        return (own + 0.5) * self._size[axis] / self._own[axis] - 0.5 + self._before[axis]

    def pixels(self) -> Array:
        """For each of the network's pixels the flat number of the scan's nearest, or -1 in the padding."""
        rows, columns = (
            ((np.arange(size) + 0.5) * own / size).astype(int) + (part.start or 0)
            for size, own, part in zip(self._size, self._own, self.box, strict=True)
        )
        result = np.full(self.shape, -1)
        result[self._inner] = rows[:, None] * self.series.brain.grid.shape[2] + columns
        return result

    def on_scan(self, maps: Array) -> Array:
        """Maps (n, *shape) of the network's, on the scan's pixels."""
        result = np.zeros((len(maps), *self.series.brain.grid.shape[1:]), np.float32)
        result[:, *self.box] = _resized(maps[:, *self._inner], self._own)
        return result

    def _frames(self, number: int) -> tuple[Array, Array]:
        """HU or residues at the encoder's times, and where they were measured; 0 elsewhere. A curve's ends hold."""
        frames, times_s = self.series.slice(number)[:, *self.box], self.series.times_s[:, number]
        inside = ~np.isnan(frames.sum(axis=0))
        wanted = times_s if len(times_s) == self.spec.frames else np.linspace(times_s[0], times_s[-1], self.spec.frames)
        if self.spec.frame_times_s is not None:
            wanted = np.add(self.spec.frame_times_s, artery_peak_s(self.series) * (self.spec.clock != "start"))
        if self.spec.preprocessing == "pooled":
            weights = residue_weights(self.series, times_s, wanted - artery_peak_s(self.series))
        else:
            weights = np.column_stack([np.interp(wanted, times_s, unit) for unit in np.eye(len(times_s))])
        return np.tensordot(weights.astype(np.float32), np.where(inside, frames, 0), 1), inside

    def _brain_values(self) -> Iterator[Array]:
        return (frames[:, inside] for frames, inside in map(self._frames, self.numbers))

    @cached_property
    def _pooled(self) -> Array:
        """(frame, slice, row, column), in blocks."""
        spacing_mm = self.series.brain.grid.spacing_mm
        size = np.rint(self._own * spacing_mm[1:] / BLOCK_MM).clip(1, self._own).astype(int)
        slices = (np.concatenate([frames, inside[None]]) for frames, inside in map(self._frames, self.numbers))
        blocks = np.stack([_resized(one, size) for one in slices], axis=1)
        share = blocks[-1]
        return pooled(blocks[:-1] / share.clip(1e-3), share > 0.5, spacing_mm * [1, *(self._own / size)])

    @cached_property
    def _normalise(self) -> Callable[[Array, Array], Array]:
        if isinstance(self.spec.preprocessing, list):
            return self._by_channel(self.spec.preprocessing)
        if self.spec.preprocessing == "window":
            return lambda frames, inside: (frames.clip(*_WINDOW_HU) - _CENTRE_HU) / _UNIT_HU * inside
        if self.spec.preprocessing == "bolus":
            level_hu, rise_hu = self._level_and_rise_hu()
            return lambda frames, inside: (frames.clip(*_WINDOW_HU) - level_hu) / (_UNIT_RISES * rise_hu) * inside
        low, high = np.sort([f(v) for v in self._brain_values() if v.size for f in (np.min, np.max)])[[0, -1]]

        def root(values: Array) -> Array:
            return np.sqrt(((values - low) / (high - low or 1)).clip(0, 1))

        counts = np.sum([np.histogram(root(values), _BINS, (0, 1))[0] for values in self._brain_values()], axis=0)
        levels = np.cumsum(counts) / counts.sum()
        if self.spec.preprocessing == "equalised-z":
            levels -= np.average(levels, weights=counts)
            levels /= np.sqrt(np.average(levels**2, weights=counts)) or 1
        return lambda frames, inside: np.interp(root(frames), (np.arange(_BINS) + 0.5) / _BINS, levels) * inside

    def _level_and_rise_hu(self) -> tuple[float, float]:
        """Of the brain's mean curve. Core is low flow relative to the rest of the brain, which a patch can't see."""
        sums = [(values.clip(*_WINDOW_HU).sum(axis=1, dtype=float), values.shape[1]) for values in self._brain_values()]
        curve = np.sum([total for total, _ in sums], axis=0) / max(sum(count for _, count in sums), 1)
        level_hu = float(curve[: curve.argmax() + 1].min())
        return level_hu, max(float(curve.max()) - level_hu, _LEAST_RISE_HU)

    def _by_channel(self, channels: list[Channel]) -> Callable[[Array, Array], Array]:
        """As nnU-Net does it, with statistics over the box around the skull-stripped brain."""
        slices, masked = [], np.array([channel.scheme == "masked zscore" for channel in channels])
        for frames, inside in map(self._frames, self.numbers):
            flat, count = frames.reshape(len(frames), -1).astype(float), np.where(masked, inside.sum(), inside.size)
            slices.append([count, flat.sum(axis=1), (flat**2).sum(axis=1), flat.min(axis=1), flat.max(axis=1)])
        count, total, squares = np.sum(slices, axis=0)[:3]
        mean, low, high = total / count, np.min(slices, axis=0)[3], np.max(slices, axis=0)[4]
        sd, rows = np.sqrt(np.maximum(squares / count - mean**2, 0)), []
        for n, channel in enumerate(channels):
            found = {"ct": (channel.mean, channel.sd), "none": (0, 1), "rescale": (low[n], high[n] - low[n])}
            limits = (channel.low, channel.high) if channel.scheme == "ct" else (-np.inf, np.inf)
            rows.append([*limits, *found.get(channel.scheme, (mean[n], sd[n]))])
        least, most, centre, unit = np.transpose(rows)[:, :, None, None]
        keep = ~masked[:, None, None]
        return lambda frames, inside: (frames.clip(least, most) - centre) / np.maximum(unit, 1e-8) * (inside | keep)


def _resized(maps: Array, size: Array) -> Array:
    batch = torch.from_numpy(maps)[None]
    return functional.interpolate(batch, size.tolist(), mode="bilinear", antialias=True)[0].numpy()
