"""One row of a cohort, from its files to its folder in the study. Whatever goes wrong stays with this patient."""

import shutil
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...anatomy.atlas import fit_atlas
from ...anatomy.midline import Side, side_of
from ...base.errors import InputError
from ...base.notes import Note, Notes
from ...base.output import output_folder, read_manifest
from ...base.spelling import named, spelt_by
from ...base.summaries import NOTHING_FOUND, write_summary
from ...image import Image, Mask
from ...io.images import read_image, write_image, write_labels
from ...lesion.regions import Anatomy
from ...patient.folder import PatientFolder
from ...patient.integrity import RECORD, find_changes
from ...patient.patient import Patient
from ...patient.series import grid_as_data
from ..layout import DRAWN, as_json, cache_folder, patient_folder
from ..store import KIND, patient_lock
from .admission import Facts, admit, drawn_mask, head_of, write_beside
from .followup import note_bilateral, write_followup
from .task import Task
from .wording import as_column, without_paths

Pages = Callable[[Patient, Image | None, str], None]
"""Adds a patient's pages to their folder, given any picture of their anatomy and the methods paragraph."""


def prepare_patient(task: Task, write_pages: Pages, failure: str | None = None) -> str | None:
    """Write the patient's folder, or with ``failure`` only that reason. Return why they failed, if they did.

    That text is for the terminal: unlike what is stored, it may name their files.
    """
    entry = task.row.entry
    try:
        with patient_lock(task.study, entry.id), spelt_by(as_column):
            if task.is_done():
                return None
            place, cache = patient_folder(task.study, entry.id), cache_folder(task.study, entry.id)
            changes = find_changes(place, cache)
            if changes.edited:
                return f"{place}: {changes.advice}"
            for name in changes.damaged:
                (place / name).unlink()
            with output_folder(place, KIND) as folder:
                if entry.excluded:
                    _finish(task, _excluded(task, place, folder), folder, write_pages)
                else:
                    failure = _attempt(task, folder, write_pages, failure)
            shutil.rmtree(cache, ignore_errors=True)
    except InputError as error:
        return str(error)
    return failure


def _excluded(task: Task, earlier: Path, folder: Path) -> PatientFolder:
    """Keep the images of a patient who was prepared before they were excluded, but not their pages."""
    for name in read_manifest(earlier)[1]:
        if not name.endswith((".html", RECORD)) and (earlier / name).is_file():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(earlier / name, folder / name)
    return _record(task, _failed(f"Excluded: {task.row.entry.excluded}"))


def _attempt(task: Task, folder: Path, write_pages: Pages, failure: str | None) -> str | None:
    notes, stored = Notes(), failure
    if failure is None:
        try:
            patient, facts = admit(task, folder, notes)
            if task.shared.dicom and not (folder / "dicom").exists():
                notes.add("No DICOM was written: that needs a perfusion scan in DICOM, whose study the results join.")
            if patient and notes.quality != "failed":
                record, head = _complete(task, patient, facts, folder, notes), head_of(patient)
                # From here on the folder is read back, and a thin scan's masks need the memory.
                del patient
                _finish(
                    task, record := _measured(task, record, folder), folder, write_pages, head, " ".join(notes.methods)
                )
            else:
                _finish(task, record := _record(task, notes), folder, write_pages)
            return " ".join(record.reasons) if record.quality == "failed" else None
        except InputError as error:
            failure = stored = str(error)
        except MemoryError:
            failure = stored = (
                f"The computer ran out of memory. Run it again with a lower {named.jobs}, or more memory."
            )
        except Exception as error:
            # Its text could hold anything from the patient's files, so only its kind is stored.
            stored = f"An unexpected {type(error).__name__} stopped the analysis. Please report it as a bug."
            failure = f"{stored}\n{traceback.format_exc(limit=-3)}"
    shutil.rmtree(folder)
    folder.mkdir()
    _finish(task, _record(task, _failed(without_paths(stored or "", task.files))), folder, write_pages)
    return failure


def _complete(task: Task, patient: Patient, facts: Facts, folder: Path, notes: Notes) -> PatientFolder:
    assert patient.midline
    side = patient.affected_side
    if drawn := {name: drawn_mask(patient, spec, notes) for name in DRAWN if (spec := task.row.file(name))}:
        write_beside(patient, folder / "drawn", dict(drawn))
        side = _drawn_side(patient.axial_anatomy, side, drawn, notes)
    followup = write_followup(task, patient, side, folder / "followup", notes)
    atlas = _write_atlas(task, patient, folder, notes, has_scan="series" in facts)
    return _record(
        task,
        notes,
        **facts,
        **{name: patient.acquisition[name] for name in ("modality", "side_is_known")},
        files=_files(folder),
        grid=grid_as_data(patient.grid.axial()),
        midline={"normal": patient.midline.normal.tolist(), "offset_mm": patient.midline.offset_mm},
        side=side,
        atlas=atlas,
        followup=followup,
    )


def _measured(task: Task, record: PatientFolder, folder: Path) -> PatientFolder:
    """Measuring what was stored, as later commands will read it, keeps the table and their results in step."""
    volumes = _stored(task, record, folder).masks().volumes | {"infarct_ml": (record.followup or {}).get("inside_ml")}
    return record if record.quality == "failed" else replace(record, volumes=volumes)


def _drawn_side(anatomy: Anatomy, found: Side | None, drawn: dict[str, Mask], notes: Notes) -> Side | None:
    """Drawn masks are what later commands use, so they decide the side. They are checked for their place too."""
    lesion = Mask.empty(anatomy.brain.grid)
    near_brain = anatomy.brain.dilated(3.0, in_plane=True)
    for name, mask in drawn.items():
        lesion = lesion if name == "healthy" else lesion | mask
        if mask.volume_ml >= 1 and (astray := (mask - near_brain).count / mask.count) > 0.15:
            text = f"{astray:.0%} of the drawn {name} mask lies outside the brain. Check that it is in admission space."
            notes.add(text, "failed" if astray > 0.4 else "review")
    note_bilateral("drawn lesion", lesion, anatomy, notes)
    side = side_of(lesion, anatomy.left) or found
    if found not in (None, side):
        notes.add(f"The drawn lesion is on the {side}, but the images or the table say {found}.", "review")
    return side


def _write_atlas(task: Task, patient: Patient, folder: Path, notes: Notes, *, has_scan: bool) -> dict[str, Any]:
    labels = read_image(task.files["atlas"], notes) if "atlas" in task.files else None
    # The ADC has the same scale on every scanner, and no coil shading.
    head = patient.diffusion.adc if patient.diffusion and not has_scan else head_of(patient)
    fit = fit_atlas(head, patient.brain.resampled_to(head.grid), notes, labels=labels)
    write_image(fit.white_matter, folder / "white_matter.nii.gz", onto=patient.brain)
    write_labels(fit.regions.values, fit.regions.grid, folder / "regions.nii.gz", fit.names, onto=patient.brain)
    return {
        "names": {str(label): name for label, name in fit.names.items()},
        "from_mni": fit.to_patient.matrix.tolist(),
    }


def _failed(reason: str) -> Notes:
    return Notes([Note(reason, "failed")])


def _record(task: Task, notes: Notes, **facts: Any) -> PatientFolder:
    verdict = ("failed",) if notes.quality == "failed" else ("review",)
    return PatientFolder(
        preparation=task.row.entry.preparation,
        inputs=task.row.entry.inputs,
        quality=notes.quality,
        reasons=[note.text for note in notes.remarks if note.quality in verdict],
        notes=[note.text for note in notes.remarks],
        **facts,
    )


def _stored(task: Task, record: PatientFolder, folder: Path) -> Patient:
    return Patient.in_study(task.row.entry, replace(record, path=folder, cache=folder, prepared=task.settings))


def _finish(
    task: Task, record: PatientFolder, folder: Path, write_pages: Pages, head: Image | None = None, methods: str = ""
) -> None:
    write_pages(_stored(task, record, folder), head, methods)
    if not (folder / "summary.json").exists():
        write_summary(folder, NOTHING_FOUND, {}, _failed(" ".join(record.reasons)))
    (folder / RECORD).write_text(as_json(replace(record, files=_files(folder))), encoding="utf-8")


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
