"""How often each voxel of MNI space lies in a lesion."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...base.arrays import Array
from ...image import Image, Mask
from ...io.files.meanings import Meaning
from ...patient.patient import Patient
from .images import Derivative, mni_grid, to_mni

# Where one slab reaches beyond the others, its lesion would read as that of everyone.
_LEAST_MEASURED = 0.5


def frequency_maps(patients: Sequence[Patient]) -> Iterator[Derivative]:
    """For each kind of lesion, its share among the people in whom a voxel was measured, and their number.

    A slab says nothing about the brain beyond it. A person's scans count together, once.
    """
    grid, people = mni_grid(), defaultdict(list)
    for patient in patients:
        people[patient.person].append(patient)
    counts: dict[str, Array] = defaultdict(lambda: np.zeros((2, *grid.shape), np.int32))
    totals = Counter[str]()
    for scans in people.values():
        own: dict[str, Array] = defaultdict(lambda: np.zeros((2, *grid.shape), bool))
        for patient in scans:
            for name, lesion, known in _lesions(patient):
                own[name] |= [mask.resampled_to(grid, to_mni(patient)).values for mask in (lesion, known | lesion)]
        for name, pair in own.items():
            counts[name] += pair
            totals[name] += 1
    for name, (inside, measured) in counts.items():
        share = inside / np.where(measured >= _LEAST_MEASURED * totals[name], measured, np.nan)
        fields = {"People": totals[name], "LeastShareMeasured": _LEAST_MEASURED}
        meaning = Meaning(f"Frequency of {name}, among the people measured here", shown=(0, 1))
        yield Derivative("anat", f"label-{name}_desc-frequency_probseg", Image(share, grid), meaning, fields)
        meaning = Meaning(f"People in whom {name} could be seen here", shown=(0, totals[name]))
        yield Derivative("anat", f"label-{name}_count", Image(measured, grid), meaning, fields)


def _lesions(patient: Patient) -> Iterator[tuple[str, Mask, Mask]]:
    """Each lesion, and where it could have been found."""
    masks, anatomy = patient.masks(), patient.anatomy()
    by_maps = anatomy.brain
    for name, image in patient.maps().images.items() if patient.stored.chosen else ():
        if name in ("cbf", "tmax"):
            by_maps &= image.measured() | ~anatomy.parenchyma
    by_core = anatomy.brain & patient.adc().measured() if patient.has_adc else by_maps
    known = {"core": by_core, "penumbra": by_maps} | dict.fromkeys(masks.drawn, anatomy.brain)
    known["hypoperfused"] = known["penumbra"]
    for name in ("core", "penumbra", "hypoperfused"):
        if mask := getattr(masks, name):
            yield name, mask, known[name]
    if patient.has_infarct:
        infarct = patient.infarct()
        yield "infarct", infarct.mask, infarct.seen
