"""False positives and power of the bi-temporal statistics, in cohorts of 18. An argument names a folder to work in."""

import sys
import tempfile
from pathlib import Path

from _placements import Host, has_power, null_holds, simulated_study

from tissuefate.evolution.families import Baseline, Texture
from tissuefate.evolution.settings import EvolutionSettings


def main(folder):
    families = [Baseline(EvolutionSettings()), Texture(EvolutionSettings())]
    hosts = [Host(patient, families) for patient in simulated_study(folder, 18, seed=81)]
    print(f"{len(hosts)} patients")
    return null_holds(hosts, 1000, 20, seed=86) & has_power(hosts, 25, seed=87)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path([*sys.argv, scratch][1])) else "The null or the power target was missed.")
