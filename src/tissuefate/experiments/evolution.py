"""The bi-temporal analysis of a whole study: what tissue of each fate looked like at admission."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.spelling import named
from ..evolution.analysis import Findings, analyse
from ..evolution.describe import describe_patient
from ..evolution.families import AdmissionScan, Baseline, Family, MapMeans, Texture
from ..evolution.prediction import SIZE
from ..evolution.regions import Tissue
from ..evolution.selection import people_for_selection
from ..evolution.settings import EvolutionSettings
from ..image import Mask
from ..io.images import read_mask
from ..study import Patient, Study
from ..study.layout import folder_name, patient_folder
from .encoders import open_encoder, people_seen
from .evolution_tables import evolution_tables
from .results import Results

_LESIONS = ("core", "penumbra")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evolution(Results):
    """``Results`` with the ``findings`` behind the tables, and the people on whom any GLCM features were chosen."""

    findings: Findings
    choosing: set[str]


def run(
    study: Study,
    settings: EvolutionSettings,
    encoders: Sequence[Path],
    masks: Path | None,
    keep: Callable[[Patient, Tissue, Array], None],
    progress: Counted,
) -> Evolution:
    """``keep`` is given each patient's masks and label image, since a whole study's wouldn't fit in memory."""
    study, notes = study.conventional().without(lambda patient: _unsuitable(patient, masks)).or_refuse(), Notes()
    _check(study, masks, notes)
    people = [patient.person for patient in study]
    choosing = people_for_selection(people, settings.seed) if settings.glcm == "select" else set()
    families: list[Family] = [Baseline(settings), Texture(settings)]
    for encoder in encoders:
        families.append(_embedding(encoder, study, settings, families, notes))
    patients = []
    for done, patient in enumerate(study):
        progress(done, len(study))
        scan = admission(patient)
        tissue, names = tissue_of(patient, scan, masks, notes), (patient.id, patient.person)
        described, labels = describe_patient(
            names, scan, tissue, [*families, MapMeans()], settings, settings.margins_mm
        )
        patients.append(described)
        keep(patient, tissue, labels)
    progress(len(study), len(study))
    found = analyse(patients, families, settings, choosing)
    notes.method(settings.methods(found.applied(settings.margin_mm)))
    return Evolution(
        study, evolution_tables(found), notes, found.headline, asdict(settings), findings=found, choosing=choosing
    )


def admission(patient: Patient) -> AdmissionScan:
    return AdmissionScan(patient.series(), patient.modality, patient.maps().images, patient.cached)


def tissue_of(patient: Patient, scan: AdmissionScan, masks: Path | None, notes: Notes) -> Tissue:
    found, infarct, anatomy = patient.masks(), patient.infarct(), patient.anatomy()
    core, penumbra = found.core, found.penumbra
    if masks:
        core, penumbra = (read_mask(_mask_file(masks, patient, name), patient.grid, notes) for name in _LESIONS)
    assert core
    assert penumbra
    healthy = found.healthy or Mask.empty(patient.grid)
    return Tissue(
        core=core,
        penumbra=penumbra - core,
        # Nobody vouched for a computed healthy side, so an infarct there is normal-looking tissue that died.
        healthy=healthy if "healthy" in found.drawn else healthy - infarct.mask,
        infarct=infarct.mask,
        parenchyma=anatomy.parenchyma,
        known=scan.measured() & infarct.seen,
    )


def _embedding(
    folder: Path, study: Study, settings: EvolutionSettings, others: Sequence[Family], notes: Notes
) -> Family:
    encoder, name = open_encoder(folder, study, notes), folder.resolve().name
    from ..evolution.embeddings import Embedding

    if name in (SIZE, MapMeans.name, *(family.name for family in others)):
        raise InputError(f"{folder}: another family of features is named {name!r}. Rename the folder.")
    people = people_seen(encoder.spec, study)
    if seen := [patient.id for patient in study if patient.person in people]:
        raise InputError(
            f"{folder}: this encoder was trained or validated on {len(seen)} of these patients, so its features could "
            f"be memory. Train one without them, or leave them out: {named.exclude} {','.join(seen)}"
        )
    return Embedding(name, encoder, settings)


def _unsuitable(patient: Patient, masks: Path | None) -> str | None:
    if not patient.has_series:
        return "No perfusion scan: the features come from the scan itself, not from maps."
    if not patient.has_infarct:
        return "No follow-up infarct mask."
    if not masks and None in (patient.volumes.get(f"{name}_ml") for name in _LESIONS):
        return "Core and penumbra were neither drawn nor could be computed."
    return None


def _mask_file(masks: Path, patient: Patient, name: str) -> Path:
    places = [
        folder / f"{name}.nii.gz" for folder in (patient_folder(masks, patient.id), masks / folder_name(patient.id))
    ]
    if found := [path for path in places if path.is_file()]:
        return found[0]
    raise InputError(
        f"{places[0]}: there is no such mask. Segment {patient.id} too, or leave them out with {named.exclude}."
    )


def _check(study: Study, masks: Path | None, notes: Notes) -> None:
    """Refuse what can't be analysed together, before any work, and note what a reader must know."""
    if len({patient.modality for patient in study}) > 1:
        raise InputError(
            f"{study.folder}: CT and MRI values can't be pooled. Pick one kind with {named.group} or {named.only}."
        )
    if masks:
        for patient in study:
            for name in _LESIONS:
                _mask_file(masks, patient, name)
        notes.add(f"Core and penumbra come from {named.masks}.")
    else:
        drawn = sum(all(patient.has(f"drawn/{name}") for name in _LESIONS) for patient in study)
        notes.add(f"Core and penumbra were both drawn for {drawn} of {len(study)} scans; any others were computed.")
    if study.patients[0].modality != "ct":
        notes.add("The paper used CT. MR signal was scaled to put the brain's median before the bolus at 50.")
    if len(groups := study.by_group()) > 1:
        notes.add(
            f"{len(groups)} groups are pooled. The paper took recanalised patients only; {named.group} picks them."
        )
