"""Descriptions of a family beside its tests: distributions, similarity between regions, and t-SNE.

The published protocol describes the paper's slice vectors. The default describes means of tiles, which don't grow with
a region's size.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ..base.arrays import Array
from ..stats.paired import mean_by_person
from ..stats.similarity import absolute_cosines, unit_rows
from .compare import Tested
from .regions import REGIONS
from .settings import EvolutionSettings

_LEAST_POINTS, _PERPLEXITY = 8, 30.0


@dataclass(frozen=True, eq=False)
class Overview:
    """``distributions`` has, for each region, a row for each slice (published) or person (default).

    ``similarity`` is the group matrix over ``people`` who have both regions. ``tsne`` is (point, 2), or empty for too
    few; ``points`` gives each point's patient, slice and region.
    """

    distributions: dict[str, Array]
    similarity: Array
    people: Array
    points: list[tuple[str, int, str]]
    tsne: Array


def overview(tested: Tested, settings: EvolutionSettings) -> Overview:
    is_published = settings.protocol == "published"
    points, vectors, persons = [], [], [patient.person for patient in tested.patients]
    summaries = np.full((len(tested.patients), len(REGIONS), len(tested.features)), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for row, patient in enumerate(tested.patients):
            sample = patient.slices if is_published else patient.tiles[settings.margin_mm]
            for column, region in enumerate(REGIONS):
                values, slices = tested.of(sample, region), sample.slices[sample.rows(region, tested.family.name)]
                if len(values):
                    summaries[row, column] = (np.nanmax if is_published else np.nanmean)(values, axis=0)
                for number in np.unique(slices).tolist():
                    points.append((patient.id, number, region))
                    vectors.append(np.nanmean(values[slices == number], axis=0))
        table = np.reshape(vectors, (len(points), len(tested.features)))
        similarities = mean_by_person([absolute_cosines(one, one) for one in summaries], persons)
        if is_published:
            distributions = {name: table[[point[2] == name for point in points]] for name in REGIONS}
        else:
            distributions = dict(zip(REGIONS, mean_by_person(summaries, persons).swapaxes(0, 1), strict=True))
        similarity, people = np.nanmean(similarities, axis=0), np.isfinite(similarities).sum(axis=0)
    return Overview(distributions, similarity, people, points, _tsne(table, tested.family.is_embedding, settings.seed))


def _tsne(table: Array, is_embedding: bool, seed: int) -> Array:
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import StandardScaler

    if len(table) < _LEAST_POINTS:
        return np.empty((0, 2))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        table = np.nan_to_num(unit_rows(table) if is_embedding else StandardScaler().fit_transform(table))
    if not np.ptp(table, axis=0).any():
        return np.empty((0, 2))
    perplexity, start = min(_PERPLEXITY, (len(table) - 1) / 3), "pca" if table.shape[1] > 1 else "random"
    # Sums over several threads come out in another order each time, and t-SNE magnifies that.
    with threadpool_limits(1):
        return TSNE(perplexity=perplexity, init=start, max_iter=500, random_state=seed).fit_transform(table)
