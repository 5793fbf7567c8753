"""The default pipeline on simulated patients: ordinary CT, ordinary MRI, and CT pushed past the ordinary.

Seeds under 9000 were used in development. Give a first seed to try others.
"""

import sys
from dataclasses import replace

import numpy as np

from tissuefate import Settings, analyse_perfusion
from tissuefate.image.grid import apply_affine
from tissuefate.io.memory import to_nibabel
from tissuefate.simulation.dwi import simulate_dwi
from tissuefate.simulation.mri import MR_PROTOCOL, Magnet, simulate_mr
from tissuefate.simulation.patient import random_patient, simulate_ct
from tissuefate.simulation.scanner import Movement


def hard_patient(seed):
    """An ordinary patient with one to three things made hard."""
    patient, rng = random_patient(seed), np.random.default_rng([seed, 99])
    head, lesion, bolus, protocol = patient.head, patient.lesion, patient.bolus, replace(patient.protocol, matrix=192)
    cavity = (rng.choice([-1, 1]) * rng.uniform(30, 50), rng.uniform(-50, 20), 12.0, rng.uniform(10, 24))
    hardships = {
        "weak bolus": {"bolus": replace(bolus, peak_hu=rng.uniform(110, 200))},
        "slow bolus": {
            "bolus": replace(bolus, width_s=(width := rng.uniform(19, 26)), peak_s=width + 6, peak_hu=230.0),
            "protocol": replace(protocol, frames=int(rng.uniform(55, 75) / protocol.interval_s)),
        },
        "15 HU": {"noise_hu": 15.0},
        "thin slab": {"protocol": replace(protocol, slices=int(rng.integers(2, 6)))},
        "turned": {"head": replace(head, turn_deg=(*head.turn_deg[:2], rng.choice([-20.0, 20.0])))},
        "big motion": {"movement": Movement(rng.uniform(0, 4), rng.uniform(5, 10), rng.uniform(5, 35), 0.5)},
        "tiny lesion": {"lesion": lesion and replace(lesion, radius_mm=rng.uniform(11, 16))},
        "huge lesion": {"lesion": lesion and replace(lesion, radius_mm=rng.uniform(55, 75))},
        "old infarct": {"head": replace(head, cavity=cavity, atrophy=0.8)},
    }
    names = rng.choice(list(hardships), rng.integers(1, 4), replace=False).tolist()
    changes = {"protocol": protocol} | {part: new for name in names for part, new in hardships[name].items()}
    return replace(patient, **changes), ", ".join(names)


def run(label, patient, simulate=simulate_ct, *, with_diffusion=False):
    scan, truth = simulate(patient)
    diffusion = simulate_dwi(patient.head, scan.series.grid, truth.core) if with_diffusion else ()
    settings = Settings(dwi=tuple(map(to_nibabel, diffusion)), b_values=(0, 1000))
    result = analyse_perfusion(scan, settings=settings)
    row = {"quality": result.quality, "noise": patient.noise_hu, "healthy": truth.side is None}
    row |= {"true_hypoperfused": truth.hypoperfused.volume_ml, "true_core": truth.core.volume_ml}
    if result.volumes:
        points = truth.brain.points()[::100]
        poses = zip(result.contrast.motion.poses, truth.poses, strict=True)
        row |= {
            "side": result.side,
            # A lesion may lie outside a thin slab, and the clinical rule drops pieces under 1 mL.
            "right_side": result.side == truth.side or (result.side is None and truth.hypoperfused.volume_ml < 1),
            "hypoperfused": result.volumes.hypoperfused_ml,
            "core": result.volumes.core_ml,
            "range": result.summary["core_range_ml"],
            "motion": max(np.linalg.norm(apply_affine(a - b, points), axis=1).mean() for a, b in poses),
        }
    print(
        f"{label}: {result.quality}, {truth.side} -> {result.side}, hypoperfused {row['true_hypoperfused']:.0f} -> "
        f"{row.get('hypoperfused', np.nan):.0f}, core {row['true_core']:.0f} -> {row.get('core', np.nan):.0f} mL",
        *(reason[:60] for reason in result.summary["reasons"]),
        flush=True,
    )
    return row


def errors(rows, volume):
    return np.array([row[volume] - row[f"true_{volume}"] for row in rows if volume in row and not row["healthy"]])


def agreement(values):
    spread = 1.96 * values.std(ddof=1)
    bias = values.mean()
    return f"n {len(values)}, bias {bias:+.1f}, limits {bias - spread:+.0f} to {bias + spread:+.0f} mL"


def ordinary(seeds):
    rows = [run(seed, random_patient(seed)) for seed in seeds]
    for low, high in ((5, 8.3), (8.3, 11.7), (11.7, 15)):
        print(f"Core at {low} to {high} HU:", agreement(errors([r for r in rows if low <= r["noise"] < high], "core")))
    print("Core:", agreement(errors(rows, "core")), "\nHypoperfused:", agreement(errors(rows, "hypoperfused")))
    ranged = [row["range"][0] <= row["true_core"] <= row["range"][1] for row in rows if "range" in row]
    print(f"The core's stated range held the truth in {sum(ranged)} of {len(ranged)}")
    healthy = [row.get("hypoperfused", np.inf) for row in rows if row["healthy"]]
    wrong, error_ml = sum(not row.get("right_side") for row in rows), np.abs(errors(rows, "hypoperfused")).mean()
    ok = sum(row["quality"] == "ok" for row in rows)
    return {
        f"wrong or missing side in {wrong} of {len(rows)}": wrong == 0,
        f"mean absolute error of the hypoperfused volume {error_ml:.1f} mL": error_ml <= 10,
        f"at most {max(healthy, default=0):.1f} mL in {len(healthy)} healthy heads": max(healthy, default=0) < 3,
        f"{ok} of {len(rows)} ordinary scans ok": ok >= 0.9 * len(rows),
    }


def sudden_motion(seeds):
    def jolted(seed):
        return replace(random_patient(seed), movement=Movement(jerk_mm=5.0, jerk_s=8.0 + seed % 25))

    left_mm = [run(seed, jolted(seed))["motion"] for seed in seeds]
    return {f"a 5 mm move leaves {np.mean(left_mm):.2f} mm, and at worst {max(left_mm):.2f}": max(left_mm) < 0.3}


def magnetic(seeds):
    def simulate(patient):
        return simulate_mr(patient, Magnet(3.0, 0.03) if patient.head.seed % 2 else Magnet())

    rows = []
    for label, with_diffusion in (("MRI", False), ("MRI with diffusion", True)):
        patients = {seed: replace(random_patient(seed), protocol=MR_PROTOCOL) for seed in seeds}
        own = [run(f"{label} {seed}", one, simulate, with_diffusion=with_diffusion) for seed, one in patients.items()]
        print(f"{label}: {sum(row['quality'] == 'ok' for row in own)} ok;", agreement(errors(own, "hypoperfused")))
        rows += own
    wrong = sum(not row.get("right_side") for row in rows)
    return {f"MRI: wrong or missing side in {wrong} of {len(rows)}": wrong == 0}


def hard(seeds):
    rows = [run(f"{seed} ({why})", patient) for seed in seeds for patient, why in [hard_patient(seed)]]
    trusted = [row for row in rows if row["quality"] == "ok"]
    sides = sum(not row["right_side"] for row in trusted)
    far = sum(abs(r["hypoperfused"] - r["true_hypoperfused"]) > max(30, r["true_hypoperfused"] / 4) for r in trusted)
    return {
        f"of {len(rows)} hard scans {len(trusted)} were ok; {sides} of those wrong in side, {far} in volume": not sides
        + far
    }


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
    checks = ordinary(range(first, first + 48)) | sudden_motion(range(first + 100, first + 110))
    checks |= magnetic(range(first + 200, first + 220)) | hard(range(first + 300, first + 400))
    for text, passed in checks.items():
        print("met:   " if passed else "MISSED:", text)
    sys.exit(not all(checks.values()))
