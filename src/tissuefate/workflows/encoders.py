"""Training an encoder on a study, and segmenting with one."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .. import networks
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.output import check_output, output_folder
from ..base.summaries import write_summary
from ..experiments.encoders import segment, split, trainable
from ..experiments.results import Results, open_study
from ..image import Mask
from ..io.images import write_image
from ..networks.settings import TrainingSettings
from ..networks.spec import SPEC, Round, Spec, read_spec
from ..report.document import write_tables
from ..report.encoder import write_encoder_report
from ..study import Patient, Study
from ..study.layout import patient_folder
from ..study.selection import Names

_KIND, _SAVE_EVERY_S = "encoder train", 60.0


@dataclass(frozen=True)
class Trained:
    """``spec`` is what encoder.json holds, with the learning curves in its ``history``."""

    study: Study
    spec: Spec


def train_encoder(
    study: str | Path | Study,
    output: str | Path,
    settings: TrainingSettings,
    *,
    resume: bool = False,
    overwrite: bool = False,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Callable[[float, Round | None], None] = lambda done, latest: None,
) -> Trained:
    """Train on the study's admission masks, with a fifth of the people set aside for validation.

    Args:
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The encoder's folder. It gets a whole encoder after a validation, at most once a minute.
        settings: The architecture, and how long to train.
        resume: Whether to go on from the last save in ``output``.
        overwrite: Whether to replace an encoder that is there.
        group: Only these groups.
        only: Only these patients.
        exclude: Without these patients.
        progress: Told the share that is done, and each validation's result.

    Returns:
        Who took part, and the encoder's description with its learning curves.
    """
    began, output = time.monotonic(), Path(output)
    networks.require()
    from ..networks.examples import Examples
    from ..networks.training import Training, plan

    check_output(output, _KIND)
    if not (resume or overwrite) and (output / SPEC).exists():
        if read_spec(output / SPEC).finished:
            raise InputError(f"{output}: this holds an encoder. Choose a new folder, or replace it with --overwrite.")
        raise InputError(f"{output}: this holds an unfinished training. Go on with --resume, or choose a new folder.")
    cohort = trainable(open_study(study, group, only, exclude))
    train, validation = split(cohort, settings.seed)
    earlier = output if resume and (output / SPEC).exists() else None
    spec = plan(train, validation, settings, earlier)
    training, saved = Training(spec, settings, earlier), [began]

    def save() -> None:
        with output_folder(output, _KIND) as folder:
            training.save(folder)
            write_encoder_report(folder, training.encoder.spec, training.shown)
        saved.append(time.monotonic())

    def told(done: float, latest: Round | None) -> None:
        if latest and done < 1 and time.monotonic() - saved[-1] > _SAVE_EVERY_S:
            save()
        progress(done, latest)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            sets = (
                Examples(train, spec, Path(scratch, "train")),
                Examples(validation, spec, Path(scratch, "validation")),
            )
        except OSError as error:
            raise InputError(
                f"{scratch}: the prepared scans can't be written ({error.strerror or 'no room'}). Set TMPDIR to a disk "
                "with room for them."
            ) from error
        if not sets[0].has_lesion:
            raise InputError(f"{cohort.folder}: no training scan has core or penumbra. Add patients with a stroke.")
        training.run(*sets, time.monotonic() - began, told)
    if training.shown:
        save()
    return Trained(cohort, training.encoder.spec)


def segment_with_encoder(
    encoder: str | Path,
    study: str | Path | Study,
    output: str | Path,
    *,
    group: Names = (),
    only: Names = (),
    exclude: Names = (),
    progress: Counted = lambda done, total: None,
) -> Results:
    """Find core and penumbra in each raw CT perfusion scan with a network.

    Args:
        encoder: The folder of a trained encoder, or of an nnU-Net v2 model.
        study: A ``Study``, or the folder that ``prepare`` wrote.
        output: The folder for the ``core``, ``penumbra`` and ``hypoperfused`` masks, and segmentation.csv.
        group: Only these groups.
        only: Only these patients.
        exclude: Without these patients.
        progress: Told how many steps are done, and how many there are.

    Returns:
        The table ``segmentation``, with each volume and its Dice against the study's masks, and the notes.
    """

    def keep(patient: Patient, name: str, mask: Mask) -> None:
        (place := patient_folder(folder, patient.id)).mkdir(parents=True, exist_ok=True)
        write_image(mask, place / f"{name}.nii.gz")

    with output_folder(Path(output), "encoder segment") as folder:
        found = segment(open_study(study, group, only, exclude), Path(encoder), keep, progress)
        write_tables(folder, found.tables)
        fields = {"patients": len(found.study), "left_out": {out.id: out.reason for out in found.study.left_out}}
        write_summary(folder, fields, found.settings, found.notes)
    return found
