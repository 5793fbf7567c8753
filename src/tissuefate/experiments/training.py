"""Training an encoder on a study, with saves along the way that a later run can resume from."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import networks
from ..base.errors import InputError
from ..base.output import check_output, output_folder
from ..base.spelling import named
from ..networks.settings import TrainingSettings
from ..networks.spec import SPEC, Round, Spec, read_spec
from ..study import Study
from .encoders import split, trainable

_KIND, _SAVE_EVERY_S = "encoder train", 60.0


@dataclass(frozen=True)
class Trained:
    """``spec`` is what encoder.json holds, with the learning curves in its ``history``."""

    study: Study
    spec: Spec


def earlier_training(output: Path, resume: bool, overwrite: bool) -> Path | None:
    """The folder to resume from, if any. An encoder there is never replaced unasked."""
    check_output(output, _KIND)
    if not (output / SPEC).exists() or (overwrite and not resume):
        return None
    if resume:
        return output
    if read_spec(output / SPEC).finished:
        raise InputError(f"{output}: this holds an encoder. Choose a new folder, or replace it with {named.overwrite}.")
    raise InputError(f"{output}: this holds an unfinished training. Go on with {named.resume}, or choose a new folder.")


def train(
    study: Study,
    output: Path,
    settings: TrainingSettings,
    earlier: Path | None,
    report: Callable[[Path, Spec, Any], None],
    progress: Callable[[float, Round | None], None],
) -> Trained:
    """``report`` adds to each save, and is given the validation slices."""
    began = time.monotonic()
    networks.require()
    from ..networks.examples import Examples
    from ..networks.training import Training, plan

    sides = dict(zip(("train", "validation"), split(study := trainable(study), settings.seed), strict=True))
    spec = plan(sides["train"], sides["validation"], settings)
    training, saved = Training(spec, settings, earlier), [began]

    def save() -> None:
        with output_folder(output, _KIND) as folder:
            training.save(folder)
            report(folder, training.encoder.spec, training.shown)
        saved.append(time.monotonic())

    def told(done: float, latest: Round | None) -> None:
        if latest and done < 1 and time.monotonic() - saved[-1] > _SAVE_EVERY_S:
            save()
        progress(done, latest)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            sets = [Examples(patients, spec, Path(scratch, name)) for name, patients in sides.items()]
        except OSError as error:
            raise InputError(
                f"{scratch}: the prepared scans can't be written ({error.strerror or 'no room'}). Set TMPDIR to a disk "
                "with room for them."
            ) from error
        if not sets[0].has_lesion:
            raise InputError(f"{study.folder}: no training scan has core or penumbra. Add patients with a stroke.")
        training.run(sets[0], sets[1], time.monotonic() - began, told)
    if training.shown:
        save()
    return Trained(study, training.encoder.spec)
