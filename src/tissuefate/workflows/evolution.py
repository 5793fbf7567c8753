"""What tissue of each fate looked like at admission, in a whole study."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..base.arrays import Array
from ..base.jobs import Counted
from ..base.output import output_folder
from ..evolution.regions import REGIONS, Tissue
from ..evolution.settings import EvolutionSettings
from ..experiments.reruns import run_once
from ..experiments.results import Results, open_study
from ..study import Patient, Study
from ..study.layout import patient_folder
from ..study.selection import Names


def analyse_evolution(
    study: str | Path | Study,
    output: str | Path,
    settings: EvolutionSettings | None = None,
    *,
    encoders: Sequence[str | Path] = (),
    masks: str | Path | None = None,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Results:
    """Split each patient's brain into six regions by class and fate, describe them, and compare them.

    If nothing has changed since the study's last run, that run's results are given again.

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
    study, settings = open_study(study, **picked), settings or EvolutionSettings()
    networks, outlines = list(map(Path, encoders)), None if masks is None else Path(masks)
    with output_folder(Path(output), "evolution") as folder:
        run = partial(_analyse, study, settings, networks, outlines, folder, progress)
        return run_once(run, study, folder, "evolution", asdict(settings), [outlines, *networks])


def _analyse(
    study: Study, settings: EvolutionSettings, encoders: list[Path], masks: Path | None, folder: Path, progress: Counted
) -> Results:
    # Loading these takes longer than all the rest of a rerun.
    from ..experiments.evolution import run
    from ..io.images import write_labels
    from ..report.evolution import Pictures, region_pictures, write_evolution
    from ..report.evolution_figures import COLOURS
    from .experiment import write_results

    def keep(patient: Patient, tissue: Tissue, labels: Array) -> None:
        (place := patient_folder(folder, patient.id)).mkdir(parents=True)
        write_labels(labels, patient.grid, place / "regions.nii.gz", dict(enumerate(REGIONS, 1)), COLOURS)
        pictures[patient.id] = region_pictures(patient, tissue, labels)

    pictures = dict[str, Pictures]()
    found = run(study, settings, encoders, masks, keep, progress)
    write_evolution(folder, found, pictures)
    chosen = {"glcm_features": found.findings.tested[1].features, "people_who_chose_them": sorted(found.choosing)}
    write_results(found, folder, finding=found.headline, labels=dict(enumerate(REGIONS, 1)), **chosen)
    return found
