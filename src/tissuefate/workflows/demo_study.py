"""A first cohort that needs no data."""

from pathlib import Path

from .compare_classifiers import compare_classifiers
from .compare_maps import compare_maps
from .compare_probability_maps import compare_probability_maps
from .demo_evolution import run_evolution_demo
from .perfusion import Progress
from .prepare import prepare_study
from .simulate import CohortPlan, simulate_cohort

DEMO_COHORT = CohortPlan(patients=18, seed=7, matrix=128, slices=8, slice_mm=8.0, followup="dwi", true_maps=True)


def run_study_demo(
    output: str | Path, plan: CohortPlan = DEMO_COHORT, *, progress: Progress = lambda stage: None
) -> list[Path]:
    """Simulate a small cohort and run each paper's analysis, each in a folder under ``output``; give the reports."""
    output = Path(output)
    progress(f"Simulating {plan.patients} patients")
    table = simulate_cohort(output / "cohort", plan)
    progress("Preparing the study")
    study = prepare_study(table, output / "study").study.folder
    progress("Comparing our maps with the true ones")
    compare_maps(study, output / "maps")
    progress("Comparing probability maps with thresholds")
    compare_probability_maps(study, output / "probability-maps", maps=("bsvd", "nlr", "arrival-sensitive"))
    progress("Comparing classifiers")
    compare_classifiers(study, output / "classifiers", folds=3, repeats=2)
    folders = [study, *(output / name for name in ("maps", "probability-maps", "classifiers"))]
    return [folder / "report.html" for folder in folders] + run_evolution_demo(study, output, progress=progress)
