"""Splits by person, so that no one's scans lie on both sides. They depend on the IDs and the seed alone."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ..base.arrays import Array, Bools


def seed_for(name: str, seed: int) -> int:
    """A seed of one's own, which is the same whoever else is in the study."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:8], "big")


def folds_by_person(people: Sequence[str], folds: int | None, seed: int = 0) -> Array:
    """Each row's fold, from 0. With None, or more folds than people, everyone has a fold of their own."""
    order = sorted(set(people), key=lambda person: seed_for(person, seed))
    place = {person: number for number, person in enumerate(order)}
    return np.array([place[person] for person in people]) % (folds or len(order))


def held_out_third(people: Sequence[str], seed: int = 0) -> Bools:
    """The test rows of a 2:1 split. The third is rounded up, as in Peerlings et al. (56 of 166, 20 of 59)."""
    return folds_by_person(people, 3, seed) == 0
