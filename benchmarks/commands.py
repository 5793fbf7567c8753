"""Every command as a whole process, and its Python function once imported, on inputs of each size.

The baseline is a plain read of the same input: pydicom on each DICOM file and nibabel on each NIfTI file, in a loop.
Growth is from the usual input to one ten times its size. Arguments pick commands, as in: commands.py perfusion train
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Formatter

import numpy as np
from _harness import PROGRAM, plain_read_s, run_process, time_call, verdicts
from _inputs import COHORTS, SCANS, Cohort, Patient

MOST_GROWTH, MOST_GB = 12, 8


@dataclass(frozen=True)
class Case:
    """``{name}`` is that attribute of the input, and ``{out}`` a new folder. ``reads`` is what the baseline reads."""

    input: type | None
    command: str
    call: str
    reads: tuple[str, ...] = ("study",)


CASES = {
    "demo": Case(None, "demo -o {out}", "run_demo({out})", ()),
    "inspect": Case(Patient, "inspect {scan}", "inspect_export({scan})", ("scan",)),
    "perfusion": Case(Patient, "perfusion {scan} -o {out}", "analyse_perfusion({scan}, {out})", ("scan",)),
    "diffusion": Case(
        Patient,
        "diffusion --dwi {b0} --dwi {b1000} --b-values 0,1000 -o {out}",
        "analyse_diffusion(dwi=[{b0}, {b1000}], b_values=[0, 1000], output={out})",
        ("b0", "b1000"),
    ),
    "register": Case(
        Patient,
        "register {followup} {baseline} --mask {infarct} -o {out}",
        "register_scans({followup}, {baseline}, {out}, mask={infarct})",
        ("followup", "baseline", "infarct"),
    ),
    "score": Case(
        Patient, "score {core} {hypoperfused}", "score_masks({core}, {hypoperfused})", ("core", "hypoperfused")
    ),
    "infarct": Case(
        Patient,
        "infarct {followup} --seeds {seeds} -o {out}",
        "draft_infarct({followup}, {seeds}, {out})",
        ("followup", "seeds"),
    ),
    "predict one": Case(Patient, "predict {model} {study} -o {out}", "predict_outcome({model}, {study}, {out})"),
    "simulate": Case(
        Cohort,
        "simulate -o {out} --patients {patients} --seed {plan[seed]} --matrix {plan[matrix]} --slices {plan[slices]} "
        "--slice-mm {plan[slice_mm]} --followup none --true-maps",
        "simulate_cohort({out}, tissuefate.CohortPlan(**{plan}))",
        ("scans",),
    ),
    "inspect --cohort": Case(
        Cohort, "inspect {scans} --cohort {out}/t.csv", "draft_cohort({scans}, {out} + '/t.csv')", ("scans",)
    ),
    "prepare": Case(Cohort, "prepare {table} -o {out}", "prepare_study({table}, {out})", ("scans",)),
    "review --accept": Case(Cohort, "review {copy} --accept {first}", "decide({copy}, {first}, 'accept')"),
    "prune": Case(Cohort, "prune {study}", "prune_study({study})"),
    "table": Case(Cohort, "table {study} -o {out}", "tabulate_study({study}, {out})"),
    "export": Case(Cohort, "export {study} -o {out}", "export_study({study}, {out})"),
    "compare thresholds": Case(Cohort, "compare thresholds {study} -o {out}", "compare_thresholds({study}, {out})"),
    "compare maps": Case(Cohort, "compare maps {study} -o {out}", "compare_maps({study}, {out})"),
    "train": Case(Cohort, "train {study} -o {out}", "train_model({study}, {out})"),
    "predict": Case(Cohort, "predict {model} {study} -o {out}", "predict_outcome({model}, {study}, {out})"),
    "evaluate": Case(Cohort, "evaluate {study} -o {out} --folds 4", "evaluate_model({study}, {out}, folds=4)"),
    "compare probability-maps": Case(
        Cohort, "compare probability-maps {study} -o {out}", "compare_probability_maps({study}, {out})"
    ),
    "compare classifiers": Case(
        Cohort,
        "compare classifiers {study} -o {out} --folds 4 --group IAR",
        "compare_classifiers({study}, {out}, folds=4, group='IAR')",
    ),
    "evolution": Case(Cohort, "evolution {study} -o {out}", "analyse_evolution({study}, {out})"),
    "encoder train": Case(
        Cohort,
        "encoder train {study} -o {out} --architecture nnunet --steps 20 --pixel-mm 2",
        "train_encoder({study}, {out}, tissuefate.TrainingSettings(architecture='nnunet', steps=20, pixel_mm=2))",
    ),
    "encoder segment": Case(
        Cohort, "encoder segment {encoder} {study} -o {out}", "segment_with_encoder({encoder}, {study}, {out})"
    ),
}


@dataclass(frozen=True)
class Timing:
    command_s: float
    function_s: float
    peak_gb: float
    read_s: float


@cache
def input_of(kind, size):
    return kind and kind(ROOT / f"{kind.__name__}-{size}", size)


def measure(case, size):
    """Each run starts with no output and with nothing in the study's cache. Short ones are the best of three."""
    given, out = input_of(case.input, size), ROOT / "out"
    names = {field.partition("[")[0] for _, field, _, _ in Formatter().parse(case.command + case.call) if field}
    values = {name: out if name == "out" else getattr(given, name) for name in names}
    words = [word.format(**values) for word in case.command.split()]
    call = case.call.format(**{name: repr(str(v) if isinstance(v, Path) else v) for name, v in values.items()})

    def afresh(timer, *arguments):
        runs = []
        while len(runs) < 3 and sum(run[0] for run in runs) < 3:
            for folder in (out, values.get("study", out) / "cache"):
                shutil.rmtree(folder, ignore_errors=True)
            runs.append(timer(*arguments))
        return min(runs)

    command_s, peak_gb = afresh(lambda: run_process(PROGRAM, *words, repeats=1))
    (function_s,) = (np.nan,) if size == "large" else afresh(lambda: (time_call(call),))
    read_s = plain_read_s(*(getattr(given, name) for name in case.reads))[0] if case.reads else 0
    return Timing(command_s, function_s, peak_gb, read_s)


def table(names):
    print(f"{'':26}{'input':7}{'command s':>10}{'function s':>11}{'peak GB':>9}{'plain reads':>13}{'growth':>14}")
    found = {}
    for name in names:
        for size in {Patient: SCANS, Cohort: COHORTS, None: ["usual"]}[CASES[name].input]:
            own = found[name, size] = measure(CASES[name], size)
            usual = found[name, "usual"] if size == "large" else None
            growth = usual and f"{own.command_s / usual.command_s:.1f}"
            reads = f"{own.command_s / own.read_s:.1f}" if own.read_s else ""
            print(
                f"{name:26}{size:7}{own.command_s:10.2f}{own.function_s:11.2f}{own.peak_gb:9.2f}"
                f"{reads:>13}{growth or '':>14}",
                flush=True,
            )
    return found


def targets(found):
    yield "--help, s", run_process(PROGRAM, "--help")[0], 0, 0.5
    if large := {name: own for (name, size), own in found.items() if size == "large"}:
        growth = max(own.command_s / found[name, "usual"].command_s for name, own in large.items())
        yield "The most that ten times the input multiplies the time", growth, 0, MOST_GROWTH
        yield "The most GB on a large input", max(own.peak_gb for own in large.values()), 0, MOST_GB
    if own := found.get(("predict one", "usual")):
        loop_s, process_s = plain_read_s(input_of(Patient, "usual").scan)
        yield "predict_outcome: plain reads of the usual scan", own.function_s / loop_s, 0, 5
        yield "predict: the same, both as whole processes", own.command_s / process_s, 0, 5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ROOT = Path(scratch)
        sys.exit(verdicts(list(targets(table(sys.argv[1:] or CASES)))))
