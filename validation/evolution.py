"""False positives and power of the bi-temporal statistics, in cohorts of 18 of the outcome figures' CT patients."""

import sys

from _outcome_cohorts import study_of
from _placements import Host, has_power, null_holds

from tissuefate import Study
from tissuefate.evolution.families import Baseline, Texture
from tissuefate.evolution.settings import EvolutionSettings

if __name__ == "__main__":
    families = [Baseline(EvolutionSettings()), Texture(EvolutionSettings())]
    # An eleventh of a small core has no room for a tile.
    patients = sorted(Study.open(study_of("ct")).conventional(), key=lambda patient: -patient.mask("core").count)
    hosts = [Host(patient, families) for patient in patients[:18]]
    holds = null_holds(hosts, 200, 10, seed=86) & has_power(hosts, 25, seed=87)
    sys.exit(0 if holds else "The null or the power target was missed.")
