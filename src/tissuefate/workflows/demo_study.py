"""A first cohort that needs no data."""

from pathlib import Path

from .. import networks
from ..evolution.settings import EvolutionSettings
from ..networks.settings import TrainingSettings
from ..patient.from_scan import Progress
from ..study import Study
from .compare import compare_classifiers, compare_maps, compare_probability_maps
from .encoders import train_encoder
from .evolution import analyse_evolution
from .prepare import prepare_study
from .simulate import CohortPlan, simulate_cohort

DEMO_COHORT = CohortPlan(patients=18, seed=7, matrix=128, slices=8, slice_mm=8.0, followup="dwi", true_maps=True)


def run_study_demo(
    output: str | Path, plan: CohortPlan = DEMO_COHORT, *, progress: Progress = lambda stage: None
) -> list[Path]:
    """Simulate a small cohort, and run each paper's analysis on it.

    Args:
        output: The folder, in which each analysis gets its own.
        plan: The cohort to simulate.
        progress: Called with the name of each stage.

    Returns:
        The paths of the reports.
    """
    output = Path(output)
    progress(f"Simulating {plan.patients} patients")
    table = simulate_cohort(output / "cohort", plan)
    progress("Preparing the study")
    # Simulated patients have nobody to review them.
    study = Study.open(prepare_study(table, output / "study").study.folder, include_review=True)
    progress("Comparing our maps with the true ones")
    compare_maps(study, output / "maps")
    progress("Comparing probability maps with thresholds")
    compare_probability_maps(study, output / "probability-maps")
    progress("Comparing classifiers")
    compare_classifiers(study, output / "classifiers", folds=3, repeats=2)
    folders = [study.folder, *(output / name for name in ("maps", "probability-maps", "classifiers"))]
    return [folder / "report.html" for folder in folders] + run_evolution_demo(study, output, progress=progress)


def run_evolution_demo(
    study: Path | Study, output: Path, *, steps: int = 100, progress: Progress = lambda stage: None
) -> list[Path]:
    """Train both encoders briefly on a third of the patients, analyse the others, and give the reports.

    Without torch, or with too few patients to spare two, there are no encoders.
    """
    study = study if isinstance(study, Study) else Study.open(study, include_review=True)
    taught, encoders = [patient.id for patient in study][2::3], []
    if networks.is_installed() and len(taught) > 1:
        for settings in (TrainingSettings(architecture=name, steps=steps) for name in ("mjnet", "nnunet")):
            progress(f"Training {settings.architecture} on {len(taught)} patients")
            encoders.append(output / settings.architecture)
            train_encoder(study, encoders[-1], settings, only=taught, resume=True)
    progress("Comparing tissue that recovers with tissue that dies")
    excluded = taught if encoders else ()
    analyse_evolution(study, output / "evolution", EvolutionSettings(stride=2), encoders=encoders, exclude=excluded)
    return [folder / "report.html" for folder in (*encoders, output / "evolution")]
