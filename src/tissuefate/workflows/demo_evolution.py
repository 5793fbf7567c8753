"""The bi-temporal part of the study demo."""

from pathlib import Path

from .. import networks
from ..study import Study
from .encoders import TrainingSettings, train_encoder
from .evolution import EvolutionSettings, analyse_evolution
from .perfusion import Progress


def run_evolution_demo(
    study: Path, output: Path, *, steps: int = 100, progress: Progress = lambda stage: None
) -> list[Path]:
    """Train both encoders briefly on a third of the patients, analyse the others, and give the reports.

    Without torch, or with too few patients to spare two, there are no encoders.
    """
    taught, encoders = [patient.id for patient in Study.open(study)][2::3], []
    if networks.is_installed() and len(taught) > 1:
        for settings in (TrainingSettings(architecture=name, steps=steps) for name in ("mjnet", "nnunet")):
            progress(f"Training {settings.architecture} on {len(taught)} patients")
            encoders.append(output / settings.architecture)
            train_encoder(study, encoders[-1], settings, only=taught, resume=True)
    progress("Comparing tissue that recovers with tissue that dies")
    excluded = taught if encoders else ()
    analyse_evolution(study, output / "evolution", EvolutionSettings(stride=2), encoders=encoders, exclude=excluded)
    return [folder / "report.html" for folder in (*encoders, output / "evolution")]
