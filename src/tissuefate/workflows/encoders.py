"""Training an encoder on a study, and segmenting with one."""

from collections.abc import Callable
from pathlib import Path

from ..base.jobs import Counted
from ..base.output import output_folder
from ..experiments.encoders import segment
from ..experiments.results import Results, open_study
from ..experiments.training import Trained, earlier_training, train
from ..image import Mask
from ..io.images import write_image
from ..networks.settings import TrainingSettings
from ..networks.spec import Round
from ..report.encoder import write_encoder_report
from ..study import Patient, Study
from ..study.layout import patient_folder
from ..study.selection import Names
from .experiment import write_results


def train_encoder(
    study: str | Path | Study,
    output: str | Path,
    settings: TrainingSettings,
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: Callable[[float, Round | None], None] = lambda done, latest: None,
    **picked: Names,
) -> Trained:
    """Train on the study's admission masks, with a fifth of the people set aside for validation.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The encoder's folder. It gets a whole encoder after a validation, at most once a minute.
        settings: The architecture, and how long to train.
        resume: Whether to go on from the last save in ``output``.
        overwrite: Whether to replace an encoder that is there.
        progress: Told the share that is done, and each validation's result.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        Who took part, and the encoder's description with its learning curves.
    """
    earlier = earlier_training(Path(output), resume, overwrite)
    return train(open_study(study, **picked), Path(output), settings, earlier, write_encoder_report, progress)


def segment_with_encoder(
    encoder: str | Path,
    study: str | Path | Study,
    output: str | Path,
    *,
    progress: Counted = lambda done, total: None,
    **picked: Names,
) -> Results:
    """Find core and penumbra in each raw CT perfusion scan with a network.

    Args:
        encoder: The folder of a trained encoder, or of an nnU-Net v2 model.
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the ``core``, ``penumbra`` and ``hypoperfused`` masks, and segmentation.csv.
        progress: Told how many steps are done, and how many there are.
        **picked: ``group``, ``only`` and ``exclude``, as in ``Study.open``.

    Returns:
        The table ``segmentation``, with each volume and its Dice against the study's masks, and the notes.
    """

    def keep(patient: Patient, name: str, mask: Mask) -> None:
        (place := patient_folder(folder, patient.id)).mkdir(parents=True, exist_ok=True)
        write_image(mask, place / f"{name}.nii.gz")

    with output_folder(Path(output), "encoder segment") as folder:
        found = segment(open_study(study, **picked), Path(encoder), keep, progress)
        write_results(found, folder, left_out={out.id: out.reason for out in found.study.left_out})
    return found
