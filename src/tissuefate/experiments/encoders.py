"""Encoders on a study: who can be trained on, and the masks that a trained one finds."""

from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from .. import networks
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.rows import Row
from ..image import Mask
from ..lesion.overlap import dice
from ..networks.spec import Spec
from ..stats.folds import folds_by_person
from ..study import Patient, Study
from .results import Results

if TYPE_CHECKING:
    from ..networks.encoder import Encoder

_FOLDS = 5
_COARSE_UNET_MM = 0.7


def segment(study: Study, encoder: Path, keep: Callable[[Patient, str, Mask], None], progress: Counted) -> Results:
    """``keep`` is given each patient's ``core``, ``penumbra`` and ``hypoperfused`` masks, one by one."""
    study, notes, rows = study.without(_unreadable).or_refuse(), Notes(), []
    network = _open_noting(encoder, study, notes)
    seen = people_seen(network.spec, study)
    for done, patient in enumerate(study):
        progress(done, len(study))
        found, known = network.segment(patient.series()), patient.masks()
        found["hypoperfused"] = found["core"] | found["penumbra"]
        was_seen = "unknown" if network.spec.trained_on is None else "yes" if patient.person in seen else "no"
        row: Row = {"patient": patient.id, "seen_in_training": was_seen}
        for name, mask in found.items():
            keep(patient, name, mask)
            true = getattr(known, name)
            row |= {f"{name}_ml": mask.volume_ml, f"{name}_dice": dice(mask, true) if true else None}
        rows.append(row)
    progress(len(study), len(study))
    if count := sum(patient.person in seen for patient in study):
        notes.add(f"The encoder saw {count} of these scans' people in training, so their Dice is too good.")
    headline = f"Segmented {len(study)} patients; {len(study.left_out)} are out"
    settings = {"architecture": network.spec.architecture, "encoder": network.checksum()}
    return Results(study, {"segmentation": pd.DataFrame(rows)}, notes, headline, settings)


def trainable(study: Study) -> Study:
    return study.without(_unreadable).without(_unlabelled).or_refuse()


def open_encoder(folder: Path, study: Study, notes: Notes) -> "Encoder":
    """Load an encoder to embed these patients with, and note what a reader of its results must know."""
    encoder = _open_noting(folder, study, notes)
    if encoder.spec.unet and (pixel_mm := max(encoder.spec.pixel_mm)) > _COARSE_UNET_MM:
        notes.add(
            f"{folder.resolve().name} works at pixels of {pixel_mm:.1f} mm, so its features span more tissue than most "
            f"infarcts do, and its `no evidence` says little. Train it at pixels of {_COARSE_UNET_MM} mm or less.",
            "review",
        )
    return encoder


def _open_noting(folder: Path, study: Study, notes: Notes) -> "Encoder":
    networks.require()
    from ..networks.encoder import Encoder

    if reasons := [f"{patient.id}: {reason}" for patient in study if (reason := _unreadable(patient))]:
        raise InputError(f"{reasons[0]} Leave out the encoder, or such patients.")
    encoder = Encoder.load(folder)
    spec, name = encoder.spec, folder.resolve().name
    if spec.trained_on is None:
        notes.add(
            f"{name} is an imported nnU-Net. It got skull-stripped HU in radiological orientation. Its training "
            "patients are unknown: make sure that none of them is analysed here.",
            "review",
        )
    if spec.frame_times_s is None and any(len(patient.series().times_s) != spec.frames for patient in study):
        notes.add(
            f"{name} takes {spec.frames} frames at unknown times, so scans with another number were spread evenly over "
            "them. Add its real times to dataset.json as `frame_times_s`.",
            "review",
        )
    if not spec.finished:
        notes.add(f"The training of {name} is unfinished.", "review")
    for region, score in spec.unlearnt().items():
        notes.add(f"{name} has hardly learnt {region}: its validation Dice is {score:.2f}. Train for longer.", "review")
    return encoder


def people_seen(spec: Spec, study: Study) -> set[str]:
    """Those with any scan in the study, picked or not, that the encoder was trained or validated on."""
    seen = {*(spec.trained_on or ()), *spec.validated_on}
    return Study.open(study.folder).people_scanned_as(seen.__contains__)


def _unreadable(patient: Patient) -> str | None:
    return None if patient.has_series and patient.modality == "ct" else "Encoders need a CT perfusion scan."


def _unlabelled(patient: Patient) -> str | None:
    unknown = None in (patient.volumes.get("core_ml"), patient.volumes.get("penumbra_ml"))
    return "Core and penumbra were neither drawn nor could be computed." if unknown else None


def split(study: Study, seed: int) -> tuple[list[Patient], list[Patient]]:
    """Those to train and to validate on, by person. A scan that is listed twice stays on the training side."""
    aside = folds_by_person([patient.person for patient in study], _FOLDS, seed) == 0
    train = list(compress(study, ~aside))
    learnt = {patient.fingerprint for patient in train}
    validation = [patient for patient in compress(study, aside) if patient.fingerprint not in learnt]
    if not (train and validation):
        raise InputError(f"{study.folder}: training and validation each need a person of their own. Add patients.")
    return train, validation
