"""Cohorts in memory: many random infarcts on one pool of simulated patients, whose tissue isn't uniform."""

import time
from dataclasses import replace

import numpy as np
from scipy import ndimage

from tissuefate.base.notes import Notes
from tissuefate.evolution.compare import Tested, compare_matched, compare_published
from tissuefate.evolution.describe import describe_patient
from tissuefate.evolution.regions import FATE_PAIRS
from tissuefate.evolution.settings import ALPHA, EvolutionSettings
from tissuefate.experiments.evolution import admission, tissue_of
from tissuefate.image import Mask
from tissuefate.image.morphology import bounding_box
from tissuefate.study import Study
from tissuefate.workflows.prepare import prepare_study
from tissuefate.workflows.simulate import CohortPlan, simulate_cohort

SHARE, PATCH_MM = 1 / 11, 5.0
PUBLISHED = EvolutionSettings(protocol="published")


def simulated_study(folder, patients, seed):
    """Made on first use."""
    if not (folder / "study" / "report.html").exists():
        plan = CohortPlan(patients=patients, seed=seed, matrix=128, slices=8, followup="none")
        prepare_study(simulate_cohort(folder / "cohort", plan), folder / "study")
    return Study.open(folder / "study", include_review=True)


class Remembering:
    """A family that describes each of one patient's tiles only once."""

    def __init__(self, family):
        self.family, self.known, self.wants_regions = family, {}, True
        self.name, self.features, self.is_embedding = family.name, family.features, family.is_embedding

    def describe(self, scan, footprints):
        rows = [row for row, one in enumerate(footprints) if self.wants_regions or one.kind == "tile"]
        keys = [(footprints[row].slice, footprints[row].pixels.tobytes(), footprints[row].kind) for row in rows]
        if new := {key: footprints[row] for key, row in zip(keys, rows, strict=True) if key not in self.known}:
            self.known.update(zip(new, self.family.describe(scan, list(new.values())), strict=True))
        result = np.full((len(footprints), len(self.features)), np.nan)
        result[rows] = np.reshape([self.known[key] for key in keys], (len(keys), len(self.features)))
        return result


class Host:
    """A patient to put infarcts in. The healthy side plays no part, and is left out for speed."""

    def __init__(self, patient, families):
        self.id, self.scan = patient.id, admission(patient)
        self.tissue = replace(tissue_of(patient, self.scan, None, Notes()), healthy=Mask.empty(patient.grid))
        self.families = [Remembering(family) for family in families]
        self.box, self.spacing_mm = (
            bounding_box((self.tissue.core | self.tissue.penumbra).values),
            patient.grid.spacing_mm,
        )
        self.classes = [mask.values[self.box] for mask in (self.tissue.penumbra, self.tissue.core)]
        self.delay = np.nan_to_num(self.scan.maps["tmax"].smoothed(3.0).values[self.box], nan=6.0)

    def field(self, rng, lean=0.0):
        """The highest eleventh of a smooth random field, which leans towards long Tmax by ``lean`` of its own SD."""
        noise = ndimage.gaussian_filter(rng.standard_normal(self.delay.shape), PATCH_MM / self.spacing_mm, mode="wrap")
        infarct = np.zeros(noise.shape, bool)
        for inside in filter(np.any, self.classes):
            score = (noise / noise.std() + lean * self.delay / (self.delay[inside].std() + 1e-6))[inside]
            infarct[inside] = score > np.quantile(score, 1 - SHARE)
        return infarct

    def ball(self, rng):
        """In each class, the eleventh that lies nearest to a random voxel of it."""
        infarct = np.zeros(self.delay.shape, bool)
        for inside in filter(np.any, self.classes):
            points = np.argwhere(inside) * self.spacing_mm
            distance = np.linalg.norm(points - points[rng.integers(len(points))], axis=1)
            infarct[inside] = distance <= np.quantile(distance, SHARE)
        return infarct

    def described(self, infarct, settings):
        whole = Mask.empty(self.tissue.core.grid)
        whole.values[self.box] = infarct
        tissue = replace(self.tissue, infarct=whole)
        return describe_patient((self.id, self.id), self.scan, tissue, self.families, settings, [settings.margin_mm])[0]


def rejection_rates(hosts, place, cohorts, seed, *, published=0):
    """By (protocol, family, class), the share of testable cohorts with any corrected p under 0.05, and their number.

    The published protocol, which is slower, gets the first ``published`` cohorts.
    """
    rng, found = np.random.default_rng(seed), {}
    for number in range(cohorts):
        settings = replace(PUBLISHED, seed=number) if number < published else EvolutionSettings(seed=number)
        for host in hosts:
            for family in host.families:
                family.wants_regions = number < published
        patients = [host.described(place(host, rng), settings) for host in hosts]
        for family in hosts[0].families:
            tested = Tested(family, settings.glcm_names if family.name == "glcm" else family.features, patients)
            for pair in FATE_PAIRS:
                results = {"default": compare_matched(tested, pair, settings.margin_mm)}
                if number < published:
                    results["published"] = compare_published(tested, pair)
                for protocol, rows in results.items():
                    if not all(row.reason for row in rows):
                        rejected = any(row.p_corrected < ALPHA for row in rows)
                        found.setdefault((protocol, family.name, pair[0].split("_")[0]), []).append(rejected)
    return {key: (float(np.mean(values)), len(values)) for key, values in sorted(found.items())}


def null_holds(hosts, cohorts, published, seed):
    """Print the false-positive rates. The default's may not lie significantly above 5 %."""
    holds = True
    for law in (Host.field, Host.ball):
        for (protocol, family, name), (rate, n) in rejection_rates(
            hosts, law, cohorts, seed, published=published
        ).items():
            print(f"null, {law.__name__:6}{protocol:10}{family:9}{name:9}{100 * rate:6.1f} % of {n}", flush=True)
            holds &= protocol != "default" or rate <= ALPHA + 2 * np.sqrt(ALPHA * (1 - ALPHA) / n)
    return holds


def has_power(hosts, cohorts, seed):
    """Print the power curve for the penumbra. Some family must reach 80 % at the strongest lean."""
    for lean in (0.25, 0.5, 1.0, 2.0):
        rates = rejection_rates(hosts, lambda host, rng, lean=lean: host.field(rng, lean), cohorts, seed)
        power = {family: rate for (_, family, name), (rate, _) in rates.items() if name == "penumbra"}
        print(
            f"power, lean {lean}:", ", ".join(f"{name} {100 * rate:.0f} %" for name, rate in power.items()), flush=True
        )
    print(f"{time.process_time():.0f} CPU s")
    return max(power.values()) >= 0.8
