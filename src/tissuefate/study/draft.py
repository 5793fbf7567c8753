"""A first cohort table, from a folder of exports or a public data set."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..base.errors import InputError
from ..base.jobs import Counted
from ..base.notes import Notes
from ..base.sharing import replacing
from ..base.spelling import named, spelt_by
from ..image import Grid
from ..io.files import is_image_file, open_file
from ..io.files.folder import frame_files
from ..io.inspection import inspect_export
from ..io.limits import MIN_FRAMES
from ..io.tables import write_table
from .cells import FILES
from .cohort import IDENTITY, SOURCES
from .datasets import Cells, read_data_set
from .preparation.wording import as_column, without_paths

_TO_FILL = ("followup", "infarct", "group", "treatment", "tici", "side", "age", "sex", "nihss", "onset_minutes")
_REPAIRS = ("series", "frame_interval", "exclude", "notes")
# The first column with one of its words in a file's name takes that file.
_WORDS = {
    "infarct": {"infarct"},
    "followup": {"followup", "follow", "fu", "ses02", "ses2", "ses0002", "24h"},
    **{name: {name} for name in ("core", "penumbra", "healthy", "cbf", "cbv", "mtt", "tmax", "ttp", "adc", "dwi")},
    "brain": {"brainmask"},
    "plain_ct": {"ncct"},
}
_SOME_MASK = {"mask", "msk", "lesion", "seg", "label", "labels", "roi"}
_NOT_DICOM = (".json", ".bval", ".bvec", ".csv", ".tsv", ".txt", ".xlsx", ".pdf", ".png", ".jpg", ".raw", ".html")
_CODE = re.compile(r"(?i)(?:[a-z]{0,3}|patient|subject|case|scan|stroke|sub-[a-z]*)[-_ ]?\d{1,5}[a-z]?")
_CENTRE = re.compile(r"(?i)(?<![a-z])(?:centre|center|site|hospital|clinic)(?![a-z])")
_NO_CENTRE = re.compile(r"(?i)(?:patient|subject|case|sub)[-_ ]?[a-z]*\d+|scans|images|raw.*|derivatives|masks|labels")
_PART = re.compile(r"(?i)(?<![a-z])(?:ses|session|slab|run|visit|day|baseline|admission|upper|lower)(?![a-z])")
_SAMPLED = 4


@dataclass(frozen=True)
class Draft:
    """The rows as written, and what to know before using them."""

    rows: list[Cells]
    notes: list[str]


def draft_cohort(
    folder: str | Path, table: str | Path, *, centres: bool | None = None, progress: Counted = lambda done, total: None
) -> Draft:
    """Write a cohort table from names and headers. What can't be told is left empty, and named under ``notes``.

    Args:
        folder: Holds a subfolder, a zip or a group of image files for each patient, or a public data set.
        table: The CSV file to write. An existing one is never written over.
        centres: Whether ``folder`` holds a folder for each centre, with its patients in it. By default, as it looks.
        progress: Called with the number of patients done, and their total.

    Returns:
        The ``rows`` as written, and ``notes`` to read before using them.
    """
    folder, table = Path(folder).absolute(), Path(table).absolute()
    if not folder.is_dir():
        raise InputError(f"{folder}: this is no folder. Give the one that holds a folder or a file for each patient.")
    if os.path.lexists(table) or table.suffix.lower() != ".csv":
        raise InputError(f"{table}: the table must be a new .csv file. Choose another name.")
    if data_set := read_data_set(folder):
        draft = Draft(data_set.rows, [f"This is {data_set.name}.", *data_set.notes])
    else:
        draft = _from_exports(folder, centres, progress)
    # Links are followed, since ".." in a path starts from where the table really is.
    base = Path(os.path.relpath(folder.resolve(), table.parent.resolve()) if folder.drive == table.drive else folder)
    rows = [
        {name: (base / cell).as_posix() if name in FILES and cell != IDENTITY else cell for name, cell in row.items()}
        for row in draft.rows
    ]
    filled = dict.fromkeys(name for row in rows for name in row if name not in _TO_FILL + _REPAIRS)
    try:
        with replacing(table) as partial:
            write_table(partial, rows, [*filled, *_TO_FILL, *_REPAIRS])
    except OSError as error:
        raise InputError(f"{table}: this can't be written ({error.strerror}). Choose another place.") from error
    return Draft(rows, draft.notes)


def _from_exports(folder: Path, has_centres: bool | None, progress: Counted) -> Draft:
    top = _patients_in(folder)
    if not top:
        raise InputError(f"{folder}: no subfolder, zip or image file is here. Give the folder above the patients' own.")
    notes = ["Files were assigned by their names. Check the table, above all that `dwi` and `adc` are from admission."]
    centres = [paths[0] for paths in top.values() if paths[0].is_dir()]
    patients = {("", name): paths for name, paths in top.items()}
    if has_centres or (has_centres is None and _are_centres(centres)):
        notes.append(f"The {len(centres)} folders at the top were taken for centres. If not, turn {named.centres} off.")
        patients = {key: paths for key, paths in patients.items() if paths[0] not in centres}
        patients |= {(one.name, name): paths for one in centres for name, paths in _patients_in(one).items()}
    # Centres often number their patients alike.
    repeats = len({name.casefold() for _, name in patients}) < len(patients)
    ids = [f"{centre}-{name}" if repeats and centre else name for centre, name in patients]
    # IDs reach every report, and export folders are often named after the patient.
    if not all(_CODE.fullmatch(name) for _, name in patients) or len(set(map(str.casefold, ids))) < len(ids):
        notes.append("The folders' names may identify people, so the patients were numbered instead.")
        ids = [f"P{number:03d}" for number in range(1, len(ids) + 1)]
    rows = []
    for name, ((centre, _), paths) in zip(ids, patients.items(), strict=True):
        # A centre's name says nothing about what its files show.
        cells = _row(paths, folder / centre)
        cells |= {column: (Path(centre) / cells[column]).as_posix() for column in FILES if column in cells}
        rows.append({"patient": name} | ({"centre": centre} if centre else {}) | cells)
        progress(len(rows), len(patients))
    if not any(column in row for row in rows for column in SOURCES):
        raise InputError(
            f"{folder}: no admission image was recognised in {', '.join(list(top)[:5])}. Give the folder just "
            f"above the patients' own, or above their centres with {named.centres}, or write the table by hand."
        )
    return Draft(rows, notes)


def _patients_in(folder: Path) -> dict[str, list[Path]]:
    patients = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "__MACOSX")):
            if path.is_dir() or path.suffix.lower() == ".zip":
                patients[path.name if path.is_dir() else path.stem].append(path)
            elif is_image_file(path):
                patients[_owner(path)].append(path)
    return patients


def _are_centres(folders: list[Path]) -> bool:
    """Whether their names say so, or else at least half of the first few hold several patients."""
    if any(_NO_CENTRE.fullmatch(folder.name) for folder in folders):
        return False
    if any(_CENTRE.search(folder.name) for folder in folders):
        return True
    sample = folders[:_SAMPLED]
    return 2 * sum(map(_holds_patients, sample)) >= len(sample) > 0


def _holds_patients(folder: Path) -> bool:
    """Two parts of it have the same kind of admission image, and aren't one patient's slabs or visits."""
    kinds = Counter[str]()
    for name, paths in _patients_in(folder).items():
        if not _PART.search(name) and not (row := _row(paths, folder))["exclude"]:
            kinds.update(set(row) & set(SOURCES))
        if max(kinds.values(), default=0) > 1:
            # Series are listed only if all the DICOM here is one patient's.
            return not any(line.startswith("series") for line in inspect_export(folder).found)
    return False


def _owner(path: Path) -> str:
    """The start of a loose file's name, up to the first word that says what it shows."""
    roles = "|".join(sorted({"ses", "ctp", "pwi", "dsc", "perfusion", "flair", *_SOME_MASK}.union(*_WORDS.values())))
    stem = path.name.removesuffix(".gz").rpartition(".")[0]
    return re.split(rf"(?i)[-_. ](?:{roles})(?![a-z])", stem)[0]


def _row(paths: list[Path], folder: Path) -> Cells:
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    files = [file for file in files if file.is_file() and not file.name.startswith(".")]
    found: dict[str | None, list[Path]] = defaultdict(list)
    grids, notes = {}, []
    for parent in dict.fromkeys(file.parent for file in files if file.parent != folder):
        with suppress(InputError):
            if frames := set(frame_files(parent)):
                found["perfusion"].append(parent)
                files = [file for file in files if file not in frames]
    for file in filter(is_image_file, files):
        try:
            stored = open_file(file, Notes())
        except InputError as error:
            notes.append(str(error).replace(str(file), file.name))
            continue
        found[_role(file.relative_to(folder), stored.frames)].append(file)
        grids[file] = stored.grid.axial()
    others = [file for file in files if not is_image_file(file) and file.suffix.lower() not in _NOT_DICOM]
    if others and not found["perfusion"]:
        zips = [file for file in others if file.suffix.lower() == ".zip"]
        found["perfusion"] = zips if len(zips) == len(others) else paths[:1]
    chosen = {column: matches[0] for column, matches in found.items() if column and len(matches) == 1}
    if "infarct" in chosen and "followup" not in chosen and not _in_admission_space(chosen, grids):
        del chosen["infarct"]
    if unused := [file.name for matches in found.values() for file in matches if file not in chosen.values()]:
        notes.append(f"Not assigned: {', '.join(unused)}.")

    reason = "" if set(chosen) & set(SOURCES) else "No admission image was recognised."
    with spelt_by(as_column):
        refusal = inspect_export(chosen["perfusion"]).refusal if "perfusion" in chosen else None
    if refusal:
        reason = without_paths(refusal, {"perfusion": chosen["perfusion"]})
        notes.append(f"{refusal} Once it is mended, empty `exclude`.")
    cells = {column: chosen[column].relative_to(folder).as_posix() for column in FILES if column in chosen}
    # The table gets passed around, and where the exports lie can name people.
    return cells | {"exclude": reason, "notes": " ".join(notes).replace(f"{folder}{os.sep}", "")}


def _role(path: Path, frames: int) -> str | None:
    parts = re.findall(r"[a-z0-9]+", path.as_posix().lower())
    words = {*parts, *map("".join, pairwise(parts))}
    role = next((column for column, own in _WORDS.items() if own & words), None)
    if frames >= MIN_FRAMES and role != "followup" and not words & {"dwi", "dti"}:
        return "perfusion"
    # A mask that doesn't say which it is could be the core or the infarct.
    is_mask = role in ("infarct", "core", "penumbra", "healthy", "brain")
    return role if is_mask or not words & _SOME_MASK else None


def _in_admission_space(chosen: dict[str, Path], grids: dict[Path, Grid]) -> bool:
    """With no follow-up beside it, an infarct mask is used where it lies, which needs an admission image's grid."""
    return any(grids[chosen["infarct"]].matches(grids[chosen[name]]) for name in SOURCES if chosen.get(name) in grids)
