"""What tissue of each fate looked like at admission, in a whole study."""

from collections.abc import Sequence
from pathlib import Path

from ..base.arrays import Array
from ..base.jobs import Counted
from ..base.output import output_folder
from ..evolution.regions import REGIONS, Tissue
from ..evolution.settings import EvolutionSettings
from ..experiments.evolution import Evolution, run
from ..experiments.results import open_study
from ..io.images import write_labels
from ..report.evolution import Pictures, region_pictures, write_evolution
from ..report.evolution_figures import COLOURS
from ..study import Patient, Study
from ..study.layout import patient_folder
from ..study.selection import Names
from .experiment import write_results


def analyse_evolution(
    study: str | Path | Study,
    output: str | Path,
    settings: EvolutionSettings | None = None,
    *,
    encoders: Sequence[str | Path] = (),
    masks: str | Path | None = None,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Evolution:
    """Split each patient's brain into six regions by class and fate, describe them, and compare them.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the regions, report, tables and figures.
        settings: The protocol, margin and features.
        encoders: Folders of trained encoders. Each adds a family of embeddings.
        masks: A folder that ``segment_with_encoder`` wrote, to use in the place of the study's core and penumbra.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The tables (``tests``, ``prediction``, ``features`` and more) and notes.
    """
    study, pictures = open_study(study, **picked), dict[str, Pictures]()

    def keep(patient: Patient, tissue: Tissue, labels: Array) -> None:
        (place := patient_folder(folder, patient.id)).mkdir(parents=True)
        write_labels(labels, patient.grid, place / "regions.nii.gz", dict(enumerate(REGIONS, 1)), COLOURS)
        pictures[patient.id] = region_pictures(patient, tissue, labels)

    with output_folder(Path(output), "evolution") as folder:
        outlines = None if masks is None else Path(masks)
        found = run(study, settings or EvolutionSettings(), list(map(Path, encoders)), outlines, keep, progress)
        write_evolution(folder, found, pictures)
        chosen = {"glcm_features": found.findings.tested[1].features, "people_who_chose_them": sorted(found.choosing)}
        write_results(found, folder, finding=found.headline, labels=dict(enumerate(REGIONS, 1)), **chosen)
    return found
