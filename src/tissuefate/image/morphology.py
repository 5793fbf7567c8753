"""Binary morphology with sizes in millimetres."""

import numpy as np
import scipy

from ..base.arrays import Array, Bools


def bounding_box(inside: Bools, margin: Array | int = 0) -> tuple[slice, ...]:
    """The box around the true voxels, widened by ``margin`` voxels; the whole array if there are none."""
    box = []
    for axis, extra in enumerate(np.broadcast_to(margin, inside.ndim)):
        used = np.flatnonzero(inside.any(axis=tuple(other for other in range(inside.ndim) if other != axis)))
        box.append(slice(max(int(used[0] - extra), 0), int(used[-1] + extra + 1)) if used.size else slice(None))
    return tuple(box)


def dilate(inside: Bools, spacing_mm: Array, radius_mm: float) -> Bools:
    """Grow by a ball. An infinite spacing keeps that axis out of it."""
    reach = np.floor(radius_mm / spacing_mm + 1e-6).astype(int)
    result = np.zeros(inside.shape, bool)
    box = bounding_box(inside, reach)
    nz, ny, nx = inside[box].shape
    padded = np.pad(inside[box], [(extra, extra) for extra in reach])
    # A ball is a stack of runs along the last axis, so it takes one pass for each run instead of each voxel.
    runs = [padded[:, :, reach[2] : reach[2] + nx]]
    for step in range(1, reach[2] + 1):
        left, right = reach[2] - step, reach[2] + step
        runs.append(runs[-1] | padded[:, :, left : left + nx] | padded[:, :, right : right + nx])
    steps = np.where(reach > 0, spacing_mm, 0.0)
    for z, y in np.ndindex(2 * reach[0] + 1, 2 * reach[1] + 1):
        room = radius_mm**2 - ((z - reach[0]) * steps[0]) ** 2 - ((y - reach[1]) * steps[1]) ** 2 + 1e-6
        if room >= 0:
            result[box] |= runs[min(int(np.sqrt(room) / spacing_mm[2]), reach[2])][z : z + nz, y : y + ny]
    return result


def erode(inside: Bools, spacing_mm: Array, radius_mm: float) -> Bools:
    """Shrink by a ball. The array's edge is no border: anatomy goes on beyond a slab."""
    box = bounding_box(inside, 1)
    result = np.zeros(inside.shape, bool)
    result[box] = ~dilate(~inside[box], spacing_mm, radius_mm)
    return result


def components(inside: Bools, *, in_plane: bool = False) -> tuple[Array, Array]:
    """Labels of the face-connected pieces, and the voxel count of each label. Label 0 is outside, and counts none."""
    structure = scipy.ndimage.generate_binary_structure(3, 1)
    structure[[0, 2]] &= not in_plane
    box = bounding_box(inside)
    labels = np.zeros(inside.shape, np.int32)
    labels[box] = scipy.ndimage.label(inside[box], structure)[0]
    return labels, np.bincount(labels[inside], minlength=1)


def fill_holes(inside: Bools) -> Bools:
    """Add what each slice encloses."""
    box = bounding_box(inside)
    labels, _ = components(np.pad(~inside[box], [(0, 0), (1, 1), (1, 1)], constant_values=True), in_plane=True)
    result = np.zeros(inside.shape, bool)
    result[box] = (labels != labels[:, :1, :1])[:, 1:-1, 1:-1]
    return result
