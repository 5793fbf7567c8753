"""Each lesion's volume in grey and white matter, and in each region of an atlas."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ..anatomy.atlas import check_labels
from ..base.arrays import Array
from ..base.notes import Notes
from ..base.rows import Row
from ..image import Image, Mask, Transform
from ..io.images import read_image
from ..io.labels import read_label_names
from ..study import Patient

WHITE_FROM = 0.5  # the atlas's probability of white matter
_TISSUES = {1: "grey", 2: "white", 0: "outside the brain"}
_UNLABELLED = {0: "unlabelled"}


@dataclass(frozen=True, eq=False)
class OwnAtlas:
    """A user's labels in MNI space."""

    labels: Image
    names: dict[int, str]

    @classmethod
    def read(cls, path: Path, notes: Notes) -> Self:
        labels, names = read_image(path, notes), read_label_names(path)
        check_labels(labels)
        found = np.unique(np.rint(labels.values_in(labels.above(0.5)))).astype(int).tolist()
        return cls(labels, {label: names.get(label, str(label)) for label in found})

    def at(self, patient: Patient, voxels: Array) -> Array:
        """The label of each of the patient's voxels, given by flat index. None is taken from a neighbour."""
        to_mni = Transform(np.array((patient.stored.atlas or {})["from_mni"]), "mni", "scan").inverse()
        index_map = np.linalg.inv(self.labels.grid.affine) @ to_mni.matrix @ patient.grid.affine
        index = np.rint(index_map[:3, :3] @ np.unravel_index(voxels, patient.grid.shape) + index_map[:3, 3:])
        inside = ((index >= 0) & (index < np.reshape(self.labels.grid.shape, (3, 1)))).all(axis=0)
        return np.where(inside, self.labels.values[tuple((index * inside).astype(np.intp))], 0)


def region_rows(patient: Patient, lesions: Mapping[str, Mask], own: OwnAtlas | None) -> Iterator[Row]:
    """A lesion's rows of one ``kind`` add up to its volume."""
    voxels = np.flatnonzero(np.logical_or.reduce([lesion.values for lesion in lesions.values()]))
    white = patient.image("white_matter").values.take(voxels)
    if own:
        labels, names = own.at(patient, voxels), own.names
    else:
        labels = patient.image("regions").values.take(voxels)
        names = {int(label): name for label, name in (patient.stored.atlas or {})["names"].items()}
    kinds = {
        "tissue": ((white >= 0).astype(int) + (white >= WHITE_FROM), _TISSUES),
        "atlas": (np.rint(np.nan_to_num(labels)).astype(int), names | _UNLABELLED),
    }
    for lesion, mask in lesions.items():
        inside = mask.values.take(voxels)
        for kind, (values, named) in kinds.items():
            counts = dict(zip(*np.unique(values[inside], return_counts=True), strict=True))
            for label, name in named.items():
                where = {"kind": kind, "label": label, "region": name}
                volume_ml = round(float(counts.get(label, 0) * mask.grid.voxel_ml), 3)
                yield {"patient": patient.id, "lesion": lesion} | where | {"volume_ml": volume_ml}


def region_means(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each region, with each lesion's mean volume over the scans that have that lesion."""
    if rows.empty:
        return rows
    means = rows.pivot_table("volume_ml", keys := ["kind", "label", "region"], "lesion", sort=False).add_suffix("_ml")
    return rows[keys].drop_duplicates().join(means, on=keys).reset_index(drop=True)
