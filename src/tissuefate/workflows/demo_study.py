"""A first cohort that needs no data."""

from pathlib import Path

from .compare_maps import compare_maps
from .perfusion import Progress
from .prepare import prepare_study
from .simulate import CohortPlan, simulate_cohort

DEMO_COHORT = CohortPlan(patients=12, seed=7, matrix=128, slices=8, slice_mm=8.0, followup="dwi", true_maps=True)


def run_study_demo(
    output: str | Path, plan: CohortPlan = DEMO_COHORT, *, progress: Progress = lambda stage: None
) -> list[Path]:
    """Simulate a small cohort, prepare it and analyse it, each in its own folder under ``output``; give the reports."""
    output = Path(output)
    progress(f"Simulating {plan.patients} patients")
    table = simulate_cohort(output / "cohort", plan)
    progress("Preparing the study")
    study = prepare_study(table, output / "study").study.folder
    progress("Comparing our maps with the true ones")
    compare_maps(study, output / "maps")
    return [folder / "report.html" for folder in (study, output / "maps")]
