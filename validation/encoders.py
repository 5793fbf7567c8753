"""Train both networks, score them on other patients, and repeat the null test with their embeddings.

Core Dice under its aim and low power are documented limits (docs/encoders.md), and are printed as figures. An argument
names a folder to work in.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from _placements import Host, has_power, null_holds, simulated_study

from tissuefate.evolution.embeddings import Embedding
from tissuefate.evolution.samples import Footprint, slice_regions
from tissuefate.evolution.settings import EvolutionSettings
from tissuefate.lesion.overlap import dice
from tissuefate.networks.encoder import Encoder
from tissuefate.stats.similarity import unit_rows
from tissuefate.workflows.encoders import TrainingSettings, segment_with_encoder, train_encoder

STEPS, MOST_MINUTES = {"mjnet": 400, "nnunet": 600}, 15
LARGE_CORE_ML, CORE_AIM, LEAST_HYPOPERFUSED_DICE = 5, 0.75, 0.8
# A network's core Dice may lie this far under the default reading's.
MOST_BEHIND = 0.1


def host_for(patient, families):
    """With every 2 x 2 tile of the lesion described at once, which is far quicker than a few at a time."""
    host, width = Host(patient, families), patient.grid.shape[2]
    host.scan = replace(host.scan, cached=lambda name, compute: compute())
    corners = np.argwhere((host.tissue.core | host.tissue.penumbra).values).tolist()
    square = np.array([0, 1, width, width + 1])
    for family in host.families:
        family.describe(host.scan, [Footprint(z, y * width + x + square, "tile") for z, y, x in corners])
    return host


def print_stride_effect(hosts, family):
    regions = [slice_regions(host.tissue.published_regions(), "region")[1] for host in hosts]
    regions = [[one for one in footprints if len(one.pixels)] for footprints in regions]
    for stride in (1, 2, 4, 8):
        thinned, start = Embedding(family.name, family.encoder, EvolutionSettings(stride=stride)), time.process_time()
        found = unit_rows(np.concatenate(list(map(thinned.describe, [host.scan for host in hosts], regions))))
        if stride == 1:
            dense, dense_s = found, time.process_time() - start
        cosines, share = (found * dense).sum(axis=1), (time.process_time() - start) / dense_s
        print(
            f"stride {stride}: {share:.2f} of the time; cosine to dense: median {np.nanmedian(cosines):.3f}, "
            f"lowest {np.nanmin(cosines):.3f}; {np.isnan(cosines).sum()} of {len(cosines)} regions lost",
            flush=True,
        )


def print_dice(name, values):
    print(f"{name}, {len(values)} held out: mean Dice {np.mean(values):.3f}, lowest {min(values):.2f}", flush=True)


def segments_well(train, held_out, encoder, least_core_dice):
    start = time.process_time()
    train_encoder(train, encoder, TrainingSettings(architecture=encoder.name, steps=STEPS[encoder.name]), resume=True)
    minutes = (time.process_time() - start) / 60
    print(f"{encoder.name}: trained in {minutes:.1f} CPU minutes (target {MOST_MINUTES})", flush=True)
    rows = segment_with_encoder(encoder, held_out, f"{encoder}-masks").tables["segmentation"]
    rows["true_ml"] = [patient.volumes["core_ml"] for patient in held_out]
    large, small = rows[rows["true_ml"] >= LARGE_CORE_ML], rows[rows["true_ml"].between(1, LARGE_CORE_ML)]
    print_dice("hypoperfused", rows["hypoperfused_dice"])
    print_dice(f"core of {LARGE_CORE_ML} mL or more", large["core_dice"])
    print_dice(f"core of 1 to {LARGE_CORE_ML} mL", small["core_dice"])
    error = rows["core_ml"] - rows["true_ml"]
    print(f"core volume: bias {error.mean():+.1f} mL, error {error.abs().mean():.1f}, at most {error.abs().max():.0f}")
    core, hypoperfused = large["core_dice"].mean(), rows["hypoperfused_dice"].mean()
    if core < CORE_AIM:
        print(f"limit: core Dice is {core:.2f}, where the aim is {CORE_AIM}", flush=True)
    return minutes <= MOST_MINUTES and core >= least_core_dice and hypoperfused >= LEAST_HYPOPERFUSED_DICE


def main(folder):
    train, held_out = simulated_study(folder / "training", 18, seed=5), simulated_study(folder, 36, seed=281)
    large = [patient for patient in held_out if patient.volumes["core_ml"] >= LARGE_CORE_ML]
    read = [dice(patient.masks(drawn=False).core, patient.masks().core) for patient in large]
    print_dice("the default reading's large core", read)
    passed = [segments_well(train, held_out, folder / name, np.mean(read) - MOST_BEHIND) for name in STEPS]
    families = [Embedding(name, Encoder.load(folder / name), EvolutionSettings()) for name in STEPS]
    hosts = [host_for(patient, families) for patient in list(held_out)[:18]]
    passed.append(null_holds(hosts, 200, 0, seed=290))
    if not has_power(hosts, 25, seed=289):
        print("limit: power stays under 80 %", flush=True)
    print_stride_effect(hosts[:2], families[0])
    return all(passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        is_met = main(Path([*sys.argv, scratch][1]))
    sys.exit(0 if is_met else "The training time, a Dice or the null test missed its target.")
