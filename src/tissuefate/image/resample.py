"""Moving values between grids: by lookup where the axes line up, and by interpolation where they don't."""

from itertools import product

import numpy as np

from ..base.arrays import Array
from ..base.parallel import blocks, kernel, thread_map
from .grid import Grid, Triple, apply_affine
from .morphology import bounding_box

# Fewer voxels than this aren't worth a thread.
_SLAB_VOXELS = 2_000_000


def reordered(values: Array, index_map: Array, shape: Triple) -> Array | None:
    """A view of the last three axes on a grid that only permutes or flips them; None for any other grid."""
    whole = np.rint(index_map)
    steps = whole[:3, :3]
    order = np.abs(steps).argmax(axis=0)
    signs = steps[order, range(3)]
    if not (
        np.array_equal(steps.T @ steps, np.eye(3))
        and tuple(np.array(values.shape[-3:])[order]) == shape
        and np.array_equal(whole[order, 3], np.where(signs < 0, np.array(shape) - 1, 0))
        and (np.abs(index_map - whole) @ np.append(shape, 1)).max() < 0.01
    ):
        return None
    lead = values.ndim - 3
    return np.flip(values.transpose(*range(lead), *(order + lead)), tuple(np.flatnonzero(signs < 0) + lead))


def view_on(values: Array, grid: Grid, other: Grid) -> Array:
    """A view of ``values``, which lie on ``grid``, in the axis order of ``other``."""
    view = reordered(values, other.index_map(grid), other.shape)
    assert view is not None
    return view


def nearest(values: Array, index_map: Array, shape: Triple, outside: float) -> Array:
    """The value of the voxel that holds each new voxel's centre."""
    steps = index_map[:3, :3]
    order = np.abs(steps).argmax(axis=0)
    if np.count_nonzero(np.abs(steps) > 1e-6) == 3:
        result = values.transpose(order)
        places = [
            np.floor(steps[old, new] * np.arange(shape[new]) + index_map[old, 3] + 0.5) for new, old in enumerate(order)
        ]
        # Values are copied least if an axis is cut down before the others are enlarged, and enlarged after them.
        for axis in sorted((2, 1, 0), key=lambda axis: shape[axis] >= result.shape[axis]):
            beyond = (places[axis] < 0) | (places[axis] >= result.shape[axis])
            result = result.take(places[axis].astype(np.intp), axis=axis, mode="clip")
            result.swapaxes(0, axis)[beyond] = outside
        return result

    # A lesion takes up little of a thin-slice CT, so only the box that it can land in is looked up.
    sides = [part.indices(size)[:2] for part, size in zip(bounding_box(values != outside), values.shape, strict=True)]
    corners = apply_affine(np.linalg.inv(index_map), np.array(list(product(*sides))) - 0.5)
    low, high = np.clip([corners.min(axis=0), corners.max(axis=0) + 2], 0, shape).astype(int)
    result, from_box = np.full(shape, outside, values.dtype), index_map.copy()
    padded = np.pad(values, 1, constant_values=outside)
    from_box[:3, 3] += steps @ low
    box = result[tuple(map(slice, low, high))]

    def one_slice(number: int) -> None:
        index = np.floor(_slice_points(from_box, box.shape, number) + 1.5).astype(np.intp)
        box[number] = padded[tuple(np.clip(index, 0, np.array(padded.shape) - 1).T)].reshape(box.shape[1:])

    thread_map(one_slice, range(len(box)))
    return result


def linear(values: Array, index_map: Array, shape: Triple) -> Array:
    """Trilinear interpolation; NaN outside the old grid."""
    values = np.ascontiguousarray(values, dtype=np.float32)
    steps = np.diag(index_map)[:3]
    if np.abs(index_map[:3, :3] - np.diag(steps)).max() < 1e-7:
        for axis in (2, 1, 0):
            values = _along(values, axis, steps[axis] * np.arange(shape[axis]) + index_map[axis, 3])
        return values
    slices = thread_map(lambda number: sample(values, _slice_points(index_map, shape, number)), range(shape[0]))
    return np.stack(slices).reshape(shape)


def sample(values: Array, points: Array, index_map: Array | None = None) -> Array:
    """Trilinear values at points (n, 3), sent through ``index_map`` first.

    An edge voxel reaches half a step past its centre. Beyond that the result is NaN.
    """
    result = np.empty(len(points), np.float32)
    _trilinear(
        np.ascontiguousarray(values, dtype=np.float32),
        np.ascontiguousarray(points, dtype=np.float32),
        np.ascontiguousarray(np.eye(4) if index_map is None else index_map, dtype=np.float64),
        result,
    )
    return result


def bin_mean(values: Array, factors: Triple, out: Array | None = None) -> Array:
    """The float32 mean of each block of a 3D array, as ``Grid.binned`` lays them out."""
    result = np.empty(-(-np.array(values.shape) // factors), np.float32) if out is None else out

    def one_slab(part: slice) -> None:
        slab = values[part.start * factors[0] : part.stop * factors[0]]
        _block_means(np.ascontiguousarray(slab), *factors, result[part])

    if factors == (1, 1, 1):
        result[...] = values
    else:
        thread_map(one_slab, blocks(len(result), 1 + _SLAB_VOXELS // (factors[0] * values[0].size)))
    return result


def _along(values: Array, axis: int, places: Array) -> Array:
    """Interpolate along one axis, by the rules of ``sample``."""
    last = values.shape[axis] - 1
    below, share = np.divmod(places.clip(0, last) + 1e-6, 1)
    result, share = values.take(below.astype(np.intp), axis), np.where(share > 2e-6, share - 1e-6, 0)
    if share.any():
        above = values.take(below.astype(np.intp) + (share > 0), axis)
        above -= result
        above *= share.astype(np.float32).reshape(-1, *[1] * (2 - axis))
        result += above
    result.swapaxes(0, axis)[np.abs(places - last / 2) > last / 2 + 0.5] = np.nan
    return result


def _slice_points(index_map: Array, shape: tuple[int, ...], number: int) -> Array:
    rows, columns = np.indices(shape[1:]).reshape(2, -1)
    return apply_affine(index_map, np.column_stack([np.full(rows.size, number), rows, columns]))


@kernel
def _trilinear(values: Array, points: Array, m: Array, result: Array) -> None:
    nz, ny, nx = values.shape
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        z = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
        y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
        x = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        if not (-0.5 <= z <= nz - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= x <= nx - 0.5):
            result[n] = np.nan
            continue
        z, y, x = min(max(z, 0.0), nz - 1.0), min(max(y, 0.0), ny - 1.0), min(max(x, 0.0), nx - 1.0)
        k, j, i = int(z), int(y), int(x)
        z, y, x = z - k, y - j, x - i
        # A neighbour with no weight isn't read, so its NaN doesn't spread.
        k1, j1, i1 = k + (z > 1e-6), j + (y > 1e-6), i + (x > 1e-6)
        low = (values[k, j, i] * (1 - x) + values[k, j, i1] * x) * (1 - y)
        low += (values[k, j1, i] * (1 - x) + values[k, j1, i1] * x) * y
        high = (values[k1, j, i] * (1 - x) + values[k1, j, i1] * x) * (1 - y)
        high += (values[k1, j1, i] * (1 - x) + values[k1, j1, i1] * x) * y
        result[n] = low * (1 - z) + high * z


@kernel
def _block_means(values: Array, fz: int, fy: int, fx: int, result: Array) -> None:
    nz, ny, nx = values.shape
    line = np.empty(result.shape[2] * fx, np.float32)
    for k in range(result.shape[0]):
        for j in range(result.shape[1]):
            line[:] = 0
            for z in range(k * fz, k * fz + fz):
                for y in range(j * fy, j * fy + fy):
                    # A block that overhangs repeats the edge.
                    row = values[min(z, nz - 1), min(y, ny - 1)]
                    for x in range(nx):
                        line[x] += row[x]
            line[nx:] = line[nx - 1]
            out = result[k, j]
            out[:] = 0
            for offset in range(fx):
                for i in range(len(out)):
                    out[i] += line[np.uint64(i * fx + offset)] * np.float32(1 / (fz * fy * fx))
