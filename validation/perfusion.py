"""The default reading on simulated patients: ordinary CT, rescans, other methods, MRI, and hard scans.

Usage: python validation/perfusion.py [PART...] [--seed N]. Seeds under 40000 were used in development. Every second
stroke has a real infarct's shape, which needs TISSUEFATE_TEST_DATA.
"""

import argparse
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from _real_shapes import with_real_shape

from tissuefate import Settings, analyse_perfusion
from tissuefate.image import Image
from tissuefate.image.grid import apply_affine
from tissuefate.lesion.volumes import trial_profiles
from tissuefate.perfusion import correct_motion
from tissuefate.simulation.mri import MR_PROTOCOL, Magnet, simulate_mr
from tissuefate.simulation.patient import random_patient, simulate_ct
from tissuefate.simulation.scanner import Movement

# The VOF's median height in real scans. Above it, the bolus counts as strong.
STRONG_HU = 148
OTHERS = [("osvd", ""), ("ssvd", ""), ("nlr", ""), ("arrival-sensitive", ""), ("bayes", "rapid"), ("bsvd", "syngo")]


def ordinary_patient(seed):
    patient = random_patient(seed)
    return with_real_shape(patient, seed // 2) if patient.lesion and seed % 2 else patient


def hard_patient(seed):
    """An ordinary patient with one to three things made hard."""
    patient, rng = random_patient(seed), np.random.default_rng([seed, 99])
    head, lesion, bolus, protocol = patient.head, patient.lesion, patient.bolus, replace(patient.protocol, matrix=192)
    cavity = (rng.choice([-1, 1]) * rng.uniform(30, 50), rng.uniform(-50, 20), 12.0, rng.uniform(10, 24))
    hardships = {
        "slow bolus": {
            "bolus": replace(bolus, width_s=(width := rng.uniform(19, 26)), peak_s=width + 6, peak_hu=180.0),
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


def true_values(truth):
    """What each number of the report should be."""
    flow = Image(truth.cbf.values / truth.normal_cbf.values, truth.cbf.grid)
    late, core_ml = truth.hypoperfused, truth.core.volume_ml
    mirrored = truth.parenchyma & (~truth.left if truth.side == "left" else truth.left)
    # A voxel's normal CBV follows its share of white matter.
    fit = np.polyfit(truth.white_share.values_in(mirrored), truth.cbv.values_in(mirrored), 1)
    over = {s: truth.tmax.above(s) for s in (4, 8, 10)}
    # A stenosis or old white matter can pass 4 s with normal flow, which the reading leaves out.
    over[4] = over[4].pieces_touching(late)
    return {
        "core": core_ml,
        "hypoperfused": late.volume_ml,
        "penumbra": late.volume_ml - core_ml,
        "mismatch ratio": late.volume_ml / core_ml if core_ml > 10 else np.nan,
        "HIR": over[10].count / late.count if late.volume_ml > 3 else np.nan,
        "CBV index": np.mean(truth.cbv.values_in(late) / np.polyval(fit, truth.white_share.values_in(late)))
        if late.count
        else np.nan,
        **{f"Tmax > {s} s": mask.volume_ml for s, mask in over.items()},
        **{f"rCBF < {percent} %": (flow.below(percent / 100) & late).volume_ml for percent in (34, 38)},
        "healthy CBF": truth.cbf.values_in(mirrored).mean(),
    }, mirrored


def run(label, patient, simulated=None, settings=None):
    scan, truth = simulated or simulate_ct(patient)
    result = analyse_perfusion(scan, settings=settings)
    summary, (true, healthy) = result.summary, true_values(truth)
    vein_hu = patient.bolus.peak_hu / np.hypot(1, patient.bolus.vein_lag_s / patient.bolus.width_s)
    row = {"ok": result.quality == "ok", "stroke": truth.side is not None, "strong": vein_hu >= STRONG_HU}
    row |= {f"true {name}": value for name, value in true.items()}
    if result.volumes:
        conventional = summary["conventional"]
        profile = trial_profiles(true["core"], true["hypoperfused"], None, None)["DEFUSE 3"]
        row |= {
            # A lesion may lie outside a thin slab, and one under 3 mL has no side.
            "side": result.side == truth.side or (result.side is None and true["hypoperfused"] < 3),
            **{name: summary[f"{name}_ml"] for name in ("core", "hypoperfused", "penumbra")},
            **{f"conventional {name}": conventional[f"{name}_ml"] for name in ("core", "hypoperfused")},
            "mismatch ratio": summary["mismatch_ratio"],
            "HIR": summary["hypoperfusion_intensity_ratio"],
            "CBV index": summary["cbv_index"],
            **{f"Tmax > {s} s": ml for s, ml in summary["tmax_over_s_ml"].items()},
            **{f"rCBF < {percent} %": ml for percent, ml in summary["rcbf_under_percent_ml"].items()},
            "healthy CBF": result.image("cbf").values_in(healthy - result.image("vessels")).mean(),
            "DEFUSE 3": {profile: "right", "borderline": "borderline"}.get(
                summary["trial_profiles"]["DEFUSE 3"], "wrong"
            ),
        }
        for name in ("core", "hypoperfused"):
            low, high = summary[f"{name}_range_ml"]
            row |= {f"{name} held": low <= true[name] <= high, f"{name} width": high - low}
            if settings is None:
                chance = result.image(f"p_{name}")
                bins = np.digitize(chance.values_in(truth.parenchyma), (0.05, 0.35, 0.65, 0.95))
                inside = getattr(truth, name).values[(truth.parenchyma & chance.measured()).values]
                sums = [np.bincount(bins, w, 5) for w in (None, chance.values_in(truth.parenchyma), inside)]
                row |= {
                    f"p_{name} bins": np.array(sums),
                    f"p_{name} gap": summary["probability"][f"{name}_ml"] - row[name],
                }
    volumes = (f"{name} {true[name]:.0f} -> {row.get(name, np.nan):.0f} mL" for name in ("core", "hypoperfused"))
    print(f"{label}: {result.quality},", *volumes, *(reason[:50] for reason in summary["reasons"]), flush=True)
    return row


def errors(rows, name, read=None):
    return (rows[read or name].astype(float) - rows[f"true {name}"]).dropna()


def far_off(rows, name, ml, share):
    return int((errors(rows, name).abs() > np.maximum(ml, share * rows[f"true {name}"]).loc[rows[name].notna()]).sum())


def describe(title, rows):
    """Print every number's error, and return the figures that have a target."""
    strokes = rows[rows.stroke]
    print(f"\n{title}: {len(rows)} scans, {len(strokes)} strokes. Bias, mean absolute error and limits of agreement")
    names = [(name.removeprefix("true "), None) for name in rows if name.startswith("true ")]
    for name, read in [*names, ("core", "conventional core"), ("hypoperfused", "conventional hypoperfused")]:
        e = errors(strokes, name, read)
        limits = f"{e.mean() - 1.96 * e.std():+.2f} to {e.mean() + 1.96 * e.std():+.2f}"
        true_mean = strokes[f"true {name}"].mean()
        print(f"  {read or name:26} {e.mean():+7.2f} {e.abs().mean():6.2f}  {limits}  n {len(e)}, mean {true_mean:.2f}")
    print("  DEFUSE 3:", rows["DEFUSE 3"].value_counts().to_dict())
    for name in ("core", "hypoperfused"):
        count, chance, inside = np.sum(rows[f"p_{name} bins"].dropna().tolist(), axis=0)
        print(
            f"  p_{name}: mean chance",
            (chance / count).round(2),
            "share inside",
            (inside / count).round(2),
            f"sum off the headline by {strokes[f'p_{name} gap'].abs().mean():.1f} mL",
        )
    figures = {
        "share ok": rows.ok.mean(),
        "wrong or missing sides": int((rows.side != True).sum()),  # noqa: E712
        "core error, mL": errors(rows, "core").abs().mean(),
        "cores far off while ok": far_off(rows[rows.ok], "core", 12, 0.2),
        "hypoperfused error, % (or mL under 100 mL)": (
            100 * errors(rows, "hypoperfused").abs() / np.maximum(rows["true hypoperfused"], 100)
        ).mean(),
        "most mL in a head without a stroke": rows.hypoperfused[~rows.stroke].max() if len(strokes) < len(rows) else 0,
        "healthy CBF error, share": (errors(rows, "healthy CBF").abs() / rows["true healthy CBF"]).mean(),
        "HIR error": errors(strokes, "HIR").abs().mean(),
        "core ranges that hold": rows["core held"].mean(),
        "hypoperfused ranges that hold": rows["hypoperfused held"].mean(),
        "core range's median width, mL": strokes["core width"].median(),
    }
    return {f"{title}: {name}": (value, *TARGETS[name]) for name, value in figures.items()}


TARGETS = {
    "share ok": (0.9, 1),
    "wrong or missing sides": (0, 0),
    "core error, mL": (0, 4),
    "cores far off while ok": (0, 0),
    "hypoperfused error, % (or mL under 100 mL)": (0, 5),
    "most mL in a head without a stroke": (0, 3),
    "healthy CBF error, share": (0, 0.15),
    "HIR error": (0, 0.1),
    "core ranges that hold": (0.85, 0.97),
    "hypoperfused ranges that hold": (0.85, 0.97),
    "core range's median width, mL": (0, 25),
}
# Targets that docs/validation.md gives as missed, with the figure there. They fail only if they get worse.
LIMITS = {
    "CT: share ok": 0.87,
    "CT: wrong or missing sides": 2,
    "CT: core error, mL": 4.2,
    "CT: cores far off while ok": 2,
    "CT: hypoperfused error, % (or mL under 100 mL)": 6.3,
    "CT: most mL in a head without a stroke": 67,
    "CT: hypoperfused ranges that hold": 0.84,
    "rescans whose core stays within 5 mL or 15 %": 0.83,
    "MRI: cores far off while ok": 1,
    "MRI: core ranges that hold": 0.99,
    "hard scans wrong in side while ok": 1,
}


@cache
def ordinary_row(seed):
    return run(seed, ordinary_patient(seed))


def ordinary(first):
    rows = pd.DataFrame(ordinary_row(seed) for seed in range(first, first + 64))
    for name, (value, *_) in describe("CT, the stronger half of boluses", rows[rows.strong]).items():
        print(f"  {name} {value:.3g}")
    return describe("CT", rows)


def rescans(first):
    """The same head, lesion and slab, with another bolus, frame rate, motion and noise."""
    alike = []
    for seed in [seed for seed in range(first, first + 64) if random_patient(seed).lesion][:30]:
        patient, other = ordinary_patient(seed), random_patient(seed + 500)
        protocol = replace(other.protocol, slices=patient.protocol.slices)
        again = replace(other, head=patient.head, lesion=patient.lesion, stenosis=patient.stenosis, protocol=protocol)
        pair = ordinary_row(seed), run(f"{seed} again", replace(again, oedema_hu=patient.oedema_hu, take=1))
        before, after = (row.get("core", np.nan) for row in pair)
        alike.append(abs(after - before) <= max(5, 0.15 * (after + before) / 2))
    return {"rescans whose core stays within 5 mL or 15 %": (np.mean(alike), 0.9, 1)}


def methods(first):
    rows = {pair: [] for pair in OTHERS}
    for seed in [seed for seed in range(first, first + 64) if random_patient(seed).lesion][:8]:
        simulated = simulate_ct(patient := ordinary_patient(seed))
        for method, rule in OTHERS:
            rows[method, rule].append(
                run(f"{seed} {method} {rule}", patient, simulated, Settings(method=method, rule=rule))
            )
    wrong = 0
    for pair, table in ((pair, pd.DataFrame(some)) for pair, some in rows.items()):
        figures = (
            f"{name} {errors(table, name).mean():+.0f}, {errors(table, name).abs().mean():.0f} mL;"
            for name in ("core", "hypoperfused")
        )
        print(*pair, "bias and mean absolute error:", *figures, f"{table.ok.sum()} ok")
        wrong += far_off(table[table.ok], "core", 20, 0.3) + far_off(table[table.ok], "hypoperfused", 30, 0.25)
    return {"other methods far off while ok": (wrong, 0, 0)}


def mri(first):
    def one(seed):
        patient = replace(ordinary_patient(seed), protocol=MR_PROTOCOL)
        return run(f"MRI {seed}", patient, simulate_mr(patient, Magnet(3.0, 0.03) if seed % 4 > 1 else Magnet()))

    return describe("MRI", pd.DataFrame(one(seed) for seed in range(first + 400, first + 460)))


def motion(first):
    def left_mm(seed):
        scan, truth = simulate_ct(replace(random_patient(seed), movement=Movement(jerk_mm=5.0, jerk_s=8.0 + seed % 25)))
        errors, points = correct_motion(scan).contrast.motion.poses - truth.poses, truth.brain.points()[::100]
        return max(np.linalg.norm(apply_affine(error, points), axis=1).mean() for error in errors)

    return {"mm left of a sudden 5 mm move, at worst": (max(map(left_mm, range(first + 100, first + 106))), 0, 0.3)}


def hard(first):
    seeds = range(first + 300, first + 330)
    rows = pd.DataFrame(run(f"{seed} ({why})", patient) for seed in seeds for patient, why in [hard_patient(seed)])
    trusted = rows[rows.ok]
    print(f"Of {len(rows)} hard scans, {len(trusted)} were ok")
    return {
        "hard scans wrong in side while ok": (int((~trusted.side.astype(bool)).sum()), 0, 0),
        "hard scans far off in hypoperfused volume while ok": (far_off(trusted, "hypoperfused", 30, 0.25), 0, 0),
        "hard scans far off in core while ok": (far_off(trusted, "core", 12, 0.2), 0, 0),
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ordinary, rescans, mri, methods, motion, hard)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=40000)
    arguments, failed = parser.parse_args(), False
    for part in arguments.parts:
        for name, (value, low, high) in parts[part](arguments.seed).items():
            bounds = low, high, LIMITS.get(name, low)
            verdict = "met" if low <= value <= high else "limit" if min(bounds) <= value <= max(bounds) else "MISSED"
            print(f"{verdict}: {name} {value:.3g} (target {low:g} to {high:g})", flush=True)
            failed |= verdict == "MISSED"
    sys.exit(failed)
