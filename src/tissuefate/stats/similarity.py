"""Absolute cosine similarity, and how far it separates two sets of vectors."""

from math import nan

import numpy as np

from ..base.arrays import Array


def unit_rows(vectors: Array) -> Array:
    """Each row at length 1. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def absolute_cosines(a: Array, b: Array) -> Array:
    """Between each row of ``a`` and each of ``b``."""
    return np.minimum(np.abs(unit_rows(a.astype(float)) @ unit_rows(b.astype(float)).T), 1.0)


def separation_index(a: Array, b: Array) -> float:
    """Mean similarity within the sets minus that between them, with each vector's similarity to itself counted."""
    within = absolute_cosines(a, a).mean() + absolute_cosines(b, b).mean()
    return float(within / 2 - absolute_cosines(a, b).mean())


def matched_separation_index(vectors: Array, in_b: Array, strata: Array, weights: Array) -> float:
    """The same index without self-pairs, taken within each stratum of pairs and then averaged.

    ``strata`` is a symmetric matrix of whole numbers, negative for pairs to leave out. A pair counts by the product of
    its rows' ``weights``. NaN if no stratum holds pairs within both sets and between them.
    """
    first, second = np.nonzero(np.triu(strata >= 0, 1))
    if not first.size:
        return nan
    cells = 3 * strata[first, second] + in_b[first] + in_b[second]
    weight, size = weights[first] * weights[second], 3 * (int(strata.max()) + 1)
    total = np.bincount(cells, weight * absolute_cosines(vectors, vectors)[first, second], size).reshape(-1, 3)
    count = np.bincount(cells, weight, size).reshape(-1, 3)
    full = (count > 0).all(axis=1)
    if not full.any():
        return nan
    contrast = np.array([0.5, -1.0, 0.5])
    precision = 1 / (contrast**2 / count[full]).sum(axis=1)
    return float(np.average(total[full] / count[full] @ contrast, weights=precision))
