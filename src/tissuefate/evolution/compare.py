"""Tests between two regions, by the default protocol or the published one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.spatial.distance import cdist

from ..base.arrays import Array
from ..stats.paired import mean_by_person
from ..stats.ranks import cliffs_delta, delta_size, mann_whitney, signed_rank_p
from ..stats.similarity import matched_separation_index, separation_index
from .describe import Described
from .families import Family
from .regions import FATE_PAIRS, PRIMARY_PAIRS, Pair
from .samples import Sample
from .settings import ALPHA

SEPARATION = "separation_index"
_DEPTH_TOLERANCE = 0.04
_DISTANCE_STEP_MM = 1.0


@dataclass(frozen=True)
class Tested:
    """A family, the features of it that are tested, and the patients that they may be tested on."""

    family: Family
    features: tuple[str, ...]
    patients: Sequence[Described]

    def of(self, sample: Sample, region: str) -> Array:
        return sample.of(region, self.family.name)[:, [self.family.features.index(name) for name in self.features]]


@dataclass(frozen=True)
class Comparison:
    """A row of tests.csv. ``effect`` is the separation index, or Cliff's delta: positive if ``region_a`` is higher."""

    family: str
    feature: str
    region_a: str
    region_b: str
    role: str
    test: str
    n_patients: int
    n_a: int
    n_b: int
    p: float
    p_corrected: float
    effect: float
    effect_size: str
    verdict: str
    reason: str


def compare_matched(tested: Tested, pair: Pair, margin_mm: float) -> list[Comparison]:
    """The default: an effect for each person, from tiles of one size, and Wilcoxon's signed-rank test on those."""
    if tested.family.is_embedding:
        test = "One-sided Wilcoxon on each person's index, " + (
            "other slices" if _far_apart(pair) else "at matched distances"
        )
    else:
        test = "Wilcoxon on each person's Cliff's delta between tiles"
    effect = _matched_separation if tested.family.is_embedding else _matched_delta
    samples = [patient.tiles[margin_mm] for patient in tested.patients]
    # By chance an index is mostly a little under 0 and now and then well over, which a two-sided test takes for an
    # effect. Only an index above 0 means separation.
    return _by_person(tested, pair, samples, effect, test, "room for a tile", above_only=tested.family.is_embedding)


def compare_published(tested: Tested, pair: Pair) -> list[Comparison]:
    """The paper's tests, in which every slice counts as independent and every vector is paired with itself too."""
    samples = [patient.slices for patient in tested.patients]
    if tested.family.is_embedding:
        return _by_person(tested, pair, samples, _printed_separation, "Wilcoxon on each person's index", "slices")
    a, b = ([tested.of(sample, region) for sample in samples] for region in pair)
    rows = []
    for column, feature in enumerate(tested.features):
        first, second = ([_known(values[:, column]) for values in region] for region in (a, b))
        people = {p.person for p, x, y in zip(tested.patients, first, second, strict=True) if x.size or y.size}
        x, y = np.concatenate(first), np.concatenate(second)
        p, delta = mann_whitney(x, y)
        reason = "" if x.size and y.size else f"No slice holds {pair[1] if x.size else pair[0]}."
        counts = len(people), x.size, y.size
        rows.append(_comparison(tested, feature, pair, "Mann-Whitney on slices", counts, p, delta, reason))
    return rows


def _by_person(
    tested: Tested,
    pair: Pair,
    samples: Sequence[Sample],
    effect: Callable[[Tested, Sample, Pair], Array],
    test: str,
    needed: str,
    *,
    above_only: bool = False,
) -> list[Comparison]:
    effects, people, sizes = [], [], np.zeros(2, int)
    for patient, sample in zip(tested.patients, samples, strict=True):
        counts = [len(sample.rows(region, tested.family.name)) for region in pair]
        if all(counts) and not np.isnan(found := effect(tested, sample, pair)).all():
            effects.append(found)
            people.append(patient.person)
            sizes += counts
    features, rows = (SEPARATION,) if tested.family.is_embedding else tested.features, []
    # Rounding lets effects that are equal, such as two of exactly 1, tie.
    by_person = mean_by_person(np.reshape(effects, (len(people), len(features))), people).round(12)
    for feature, values in zip(features, map(_known, by_person.T), strict=True):
        reason, p, centre = "", signed_rank_p(values, above_only=above_only), nan
        if values.size:
            centre = float(np.median(values) if tested.family.is_embedding else values.mean())
        if not values.size:
            reason = f"No patient has enough {needed} in both regions."
        elif (1 if above_only else 2) * 0.5**values.size * len(features) >= ALPHA:
            reason = f"Only {values.size} had {needed} in both regions: too few for any result to be significant."
        counts = [values.size, *sizes.tolist()]
        rows.append(_comparison(tested, feature, pair, test, counts, p, centre, reason))
    return rows


def _comparison(
    tested: Tested, feature: str, pair: Pair, test: str, counts: Sequence[int], p: float, effect: float, reason: str
) -> Comparison:
    is_embedding = tested.family.is_embedding
    corrected = float(np.minimum(p * (1 if is_embedding else len(tested.features)), 1))
    verdict = "not testable" if reason else "differs" if corrected < ALPHA else "no evidence"
    role, size = "primary" if pair in PRIMARY_PAIRS else "exploratory", "" if is_embedding else delta_size(effect)
    people, n_a, n_b = counts
    return Comparison(
        tested.family.name, feature, *pair, role, test, people, n_a, n_b, p, corrected, effect, size, verdict, reason
    )


def _pair_weights(tested: Tested, sample: Sample, pair: Pair) -> Array:
    """Within a class, tiles are compared with those that lie equally deep in it.

    A patch that is put anywhere in a class covers its middle more often than its edge, and the two differ in tissue.
    """
    a, b = (sample.depth[sample.rows(region, tested.family.name)] for region in pair)
    return np.exp(-np.abs(a[:, None] - b) / _DEPTH_TOLERANCE) if pair in FATE_PAIRS else np.ones((len(a), len(b)))


def _matched_delta(tested: Tested, sample: Sample, pair: Pair) -> Array:
    return cliffs_delta(tested.of(sample, pair[0]), tested.of(sample, pair[1]), _pair_weights(tested, sample, pair))


def _matched_separation(tested: Tested, sample: Sample, pair: Pair) -> Array:
    """Neighbours resemble each other whatever their fate, so pairs are compared only with pairs as far apart."""
    a, b = (sample.rows(region, tested.family.name) for region in pair)
    rows, weights = np.r_[a, b], _pair_weights(tested, sample, pair)
    slices_apart = np.abs(sample.slices[rows, None] - sample.slices[rows])
    if _far_apart(pair):
        strata = np.where(slices_apart > 0, 0, -1)
    else:
        steps = np.rint(cdist(sample.position_mm[rows], sample.position_mm[rows]) / _DISTANCE_STEP_MM).astype(int)
        strata = slices_apart * (steps.max() + 1) + steps
    vectors, in_b = sample.values[tested.family.name][rows], np.arange(len(rows)) >= len(a)
    return np.array([matched_separation_index(vectors, in_b, strata, np.r_[weights.sum(axis=1), weights.sum(axis=0)])])


def _printed_separation(tested: Tested, sample: Sample, pair: Pair) -> Array:
    return np.array([separation_index(*(sample.of(region, tested.family.name) for region in pair))])


def _far_apart(pair: Pair) -> bool:
    """The other hemisphere is further from a lesion than the lesion is wide, so no distance could be matched."""
    return "healthy_survived" in pair


def _known(values: Array) -> Array:
    return values[~np.isnan(values)]
