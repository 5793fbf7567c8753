"""The paper's FE3 and FE4: a trained network's features, pooled over each footprint."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..base.arrays import Array
from ..base.parallel import thread_map
from ..networks.encoder import Encoder, own_threads
from ..networks.inputs import NetworkInput
from .families import AdmissionScan, Family
from .pooling import pooled
from .samples import Footprint
from .settings import EvolutionSettings


class Embedding(Family):
    """Embeddings lie on a grid. A region takes the points inside it, and a tile those nearest to its pixels."""

    is_embedding = True

    def __init__(self, name: str, encoder: Encoder, settings: EvolutionSettings) -> None:
        self.name, self.features = name, tuple(f"{number:03d}" for number in range(encoder.features))
        self.encoder, self.steps, self.pooling = encoder, encoder.steps(settings.stride), settings.pooling
        self._checksum = encoder.checksum()

    def __repr__(self) -> str:
        return f"embedding {self._checksum} {self.steps} {self.pooling}"

    def in_slices(self, scan: AdmissionScan, slices: Mapping[int, list[Footprint]]) -> list[Array]:
        prepared, steps = NetworkInput(scan.series, self.encoder.spec), self.steps
        points = prepared.pixels()[:: steps[0], :: steps[1]]
        down, across = (
            np.floor(prepared.places(axis) / steps[axis] + 0.5).astype(int).clip(0, points.shape[axis] - 1)
            for axis in (0, 1)
        )
        nearest = (down[:, None] * points.shape[1] + across).ravel()

        def places_of(footprint: Footprint) -> Array:
            if footprint.kind == "tile":
                return np.unique(nearest[footprint.pixels])
            return np.flatnonzero(np.isin(points, footprint.pixels))

        def one(number: int) -> Array:
            def compute(places: Array) -> Iterator[Array]:
                rows, columns = np.divmod(places, points.shape[1])
                return self.encoder.embed(prepared.slice(number), rows * steps[0], columns * steps[1])

            return pooled(list(map(places_of, slices[number])), compute, len(self.features), self.pooling)

        with own_threads() as threads:
            return thread_map(one, slices) if threads else list(map(one, slices))
