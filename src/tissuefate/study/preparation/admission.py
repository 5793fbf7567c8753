"""A patient's admission images, from a perfusion scan, other software's maps, diffusion images, or several of them."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ...anatomy.defacing import near_brain
from ...base.errors import InputError
from ...base.notes import Notes
from ...base.summaries import NOTHING_FOUND
from ...image import Grid, Image, Mask, Transform
from ...image.quantities import MAP_NAMES
from ...io.images import header_gives_side, read_image, read_mask, write_image
from ...io.scan import Scan
from ...lesion.rules import CONVENTIONAL, DEFAULT
from ...patient.diffusion import diffusion_images
from ...patient.from_scan import from_scan, read_scan, with_lesion
from ...patient.maps import IMPORTED, OWN
from ...patient.patient import Patient
from ...patient.series import READ, fingerprint, store_curves, store_samples
from ...patient.settings import Settings
from ...patient.without_scan import from_diffusion, from_imported
from ...perfusion.steps import CorrectedScan
from .task import Task
from .wording import without_paths

Facts = dict[str, Any]
"""Fields of the patient's record."""


def admit(task: Task, folder: Path, notes: Notes) -> tuple[Patient | None, Facts]:
    """Write the admission images. The patient is that of the chosen maps, and None if their scan failed."""
    facts: Facts = {"sources": {}, "chosen": (chosen := task.chosen)}
    if chosen is None:
        return _written(_diffusion(task, notes), folder, "", facts), facts

    # The maps that weren't chosen are only for comparison, so their failure doesn't fail the patient.
    other, scanned = Notes(), _write_scan(task, folder, "", notes, facts) if chosen == OWN else None
    try:
        if scanned and task.scales:
            _written(_imported(task, scanned, other, are_used=False), folder, f"{IMPORTED}/", facts)
        elif chosen == IMPORTED and "perfusion" in task.files:
            scanned = _write_scan(task, folder, f"{OWN}/", other, facts)
    except InputError as error:
        other.add(f"Not used. {without_paths(str(error), task.files)}", "failed")
    for note in other.remarks:
        label = "Imported maps" if chosen == OWN else "Perfusion scan"
        if note not in notes.remarks:
            notes.add(f"{label}: {note.text}", "ok" if note.quality == "ok" else "review")
    return scanned if chosen == OWN else _written(_imported(task, scanned, notes), folder, "", facts), facts


def analyse_admission(task: Task, scan: Scan | CorrectedScan | None) -> tuple[Patient, Patient | None]:
    """The patient of the chosen maps as ``admit`` finds them, and that of their ``scan``. Nothing is written."""
    scanned = with_lesion(_scanned(task, scan)) if scan else None
    if task.chosen == IMPORTED:
        return _imported(task, scanned if scanned and scanned.conventional else None, Notes()), scanned
    return scanned or _diffusion(task, Notes()), scanned


def head_of(patient: Patient) -> Image:
    """The best picture of the anatomy, for which a map may have to stand in."""
    return next(part for name in ("baseline", *MAP_NAMES) if isinstance(part := patient.parts.get(name), Image))


def write_beside(patient: Patient, folder: Path, images: dict[str, Image | Mask]) -> None:
    """On the patient's grid, and without a face."""
    folder.mkdir(exist_ok=True)
    for name, image in images.items():
        part = image.resampled_to(patient.grid)
        write_image(
            part.within(near_brain(patient.brain)) if isinstance(part, Image) else part, folder / f"{name}.nii.gz"
        )


def world_of(patient: Patient, grid: Grid) -> Transform | None:
    """How to bring an admission image to the patient: one on the diffusion scan's own grid moves as that scan did."""
    diffusion, axial = patient.diffusion, grid.axial()
    if diffusion and axial.matches(diffusion.own.brain.grid) and not axial.matches(patient.grid.axial()):
        return diffusion.to_perfusion
    return None


def drawn_mask(patient: Patient, spec: str, notes: Notes) -> Mask:
    """A mask that was drawn on an admission image."""
    own, grid = read_mask(spec, None, Notes()), patient.grid.axial()
    move = world_of(patient, own.grid)
    return own.resampled_to(grid, move) if move else read_mask(spec, grid, notes)


def _scanned(task: Task, scan: Scan | CorrectedScan) -> Patient:
    read = scan if isinstance(scan, Scan) else scan.scan
    return from_scan(scan, _with_usable_side(task.settings, read.side_is_known, read.notes))


def _imported(task: Task, scanned: Patient | None, notes: Notes, *, are_used: bool = True) -> Patient:
    files = {name: task.files[name] for name in task.scales}
    stored = {name: read_image(path, notes) for name, path in files.items()}
    has_side = scanned.acquisition["side_is_known"] if scanned else header_gives_side(next(iter(files.values())))
    patient = from_imported(
        stored,
        _with_usable_side(task.settings, has_side, notes),
        notes,
        side_is_known=has_side,
        scales=task.scales,
        software=task.row.cells.get("maps_source"),
        plain_ct=read_image(task.files["plain_ct"], notes) if "plain_ct" in task.files and not scanned else None,
        scanned=scanned,
        are_used=are_used,
    )
    return patient if scanned else _known_by(patient, *stored.values())


def _diffusion(task: Task, notes: Notes) -> Patient:
    images = diffusion_images(task.settings, notes)
    patient = from_diffusion(images, _with_usable_side(task.settings, images.side_is_known, notes), notes)
    measured = images.shells.low if images.shells else images.adc
    assert measured
    return _known_by(patient, measured)


def _known_by(patient: Patient, *images: Image) -> Patient:
    volumes = (image.resampled_to(patient.grid.axial(), nearest=True).values for image in images)
    return replace(patient, stored=replace(patient.stored, fingerprint=fingerprint(*volumes)))


def _write_scan(task: Task, top: Path, place: str, notes: Notes, facts: Facts) -> Patient | None:
    scan = read_scan(task.files["perfusion"], task.settings)
    patient, frames, largest = _scanned(task, scan), scan.full_size, scan.largest
    del scan
    patient = with_lesion(patient)
    notes.include(patient.notes)
    if task.shared.dicom and patient.headers:
        patient.write_dicom(top / "dicom")
    _written(patient, top, place, facts, {"viewer": False} if place else {"patient_id": task.row.entry.id})
    beside, middle = patient.conventional, len(frames.times_s) // 2
    if not beside:
        return None
    brain = patient.brain.resampled_to(patient.grid.axial())
    facts["readings"] = _write_readings(patient, top)
    series = store_curves(top, frames.times_s, brain, beside.contrast, beside.working_anatomy, beside.vessels.aif)
    motion, patient = beside.contrast.motion, _without_curves(patient)
    del beside
    facts["series"] = series | {"step": store_samples(top, frames, largest, brain, motion)}
    facts["fingerprint"] = fingerprint(*islice(frames.read(), 0, middle + 1, middle))
    return patient


def _without_curves(patient: Patient) -> Patient:
    """Once curves and maps are written, a large scan's later steps need their memory."""
    beside = patient.conventional and _without_curves(patient.conventional)
    return replace(patient, corrected=None, working_maps=None, certainty=None, default=None, conventional=beside)


def _written(patient: Patient, top: Path, place: str, facts: Facts, page: dict[str, Any] | None = None) -> Patient:
    (top / place).mkdir(exist_ok=True)
    patient.write_into(top / place, page)
    verdict = {name: patient.summary[name] for name in ("quality", "probability", *NOTHING_FOUND)}
    if patient.quality != "failed":
        facts["sources"] |= {kind: source | {"folder": place} | verdict for kind, source in patient.sources.items()}
    facts["fingerprint"] = patient.fingerprint or facts.get("fingerprint")
    return patient


def _write_readings(patient: Patient, top: Path) -> Facts:
    """The readings that weren't asked for. Only the default's maps can't be fitted again from the stored curves."""
    facts, readings = {}, {CONVENTIONAL: ("conventional", patient.conventional), DEFAULT: ("default", patient.default)}
    for pair, (place, other) in readings.items():
        if other and other.working_maps and pair != patient.reading:
            maps = list(other.working_maps.by_name()) if pair == DEFAULT else []
            (top / place).mkdir()
            for name in (*READ, *maps) if other.regions else ():
                write_image(other.parts[name], top / place / f"{name}.nii.gz", onto=patient.brain)
            failures = [note.text for note in other.notes.remarks if note.quality == "failed"]
            facts[pair[1]] = {"folder": f"{place}/", "maps": maps, "reasons": failures}
    return facts


def _with_usable_side(settings: Settings, side_is_known: bool, notes: Notes) -> Settings:
    """A side from the table can't be found on an image that may be mirrored."""
    if settings.side and not side_is_known:
        notes.add("The table's side wasn't used, because the header doesn't establish the image's left and right.")
        return replace(settings, side=None)
    return settings
