"""The layouts of public data sets, read into the rows of a cohort table."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import InputError
from .tables import plain_name, read_table

Cells = dict[str, str]

_MAPS = ("cbf", "cbv", "mtt", "tmax")
_ISLES_2018 = {"CT_4DPWI": "perfusion", "CT": "plain_ct", "OT": "infarct"} | {f"CT_{m.upper()}": m for m in _MAPS}


@dataclass(frozen=True)
class DataSet:
    """``rows`` are keyed by the cohort table's columns, with paths relative to the data set's folder."""

    name: str
    rows: list[Cells]
    notes: list[str] = field(default_factory=list)


def read_data_set(folder: Path) -> DataSet | None:
    """The folder as ISLES'24, ISLES 2018 or UniToBrain; None if it has none of their layouts."""
    return next((found for read in (_isles_2024, _isles_2018, _unitobrain) if (found := read(folder)).rows), None)


def _relative(folder: Path, files: dict[str, Path | None]) -> Cells:
    return {column: path.relative_to(folder).as_posix() for column, path in files.items() if path}


def _isles_2024(folder: Path) -> DataSet:
    cases = [path for part in ("raw_data", "rawdata", "derivatives") for path in folder.glob(f"{part}/sub-stroke*")]
    notes = [
        "ISLES'24's DWI and ADC are follow-up images, and aren't used as admission data.",
        "Every ISLES'24 patient is taken as treated by thrombectomy, and grouped by the final TICI grade.",
    ]
    rows = [_isles_2024_case(folder, name, notes) for name in sorted({case.name for case in cases if case.is_dir()})]
    # ISLES'22 has the same case names, but no perfusion.
    has_perfusion = any(column in row for row in rows for column in ("perfusion", *_MAPS))
    return DataSet("ISLES'24", rows if has_perfusion else [], notes)


def _isles_2024_case(folder: Path, case: str, notes: list[str]) -> Cells:
    files = sorted(path for path in folder.glob(f"*/{case}/**/{case}_*") if path.is_file())

    def find(session: int, name: str, ending: str = r"nii(\.gz)?") -> Path | None:
        pattern = re.compile(rf"{case}_ses-0*{session}_{name}\.{ending}")
        return next((path for path in files if pattern.fullmatch(path.name)), None)

    sources = {"perfusion": "ctp"} | {name: name for name in _MAPS}
    aligned = {column: find(1, f"space-ncct_{name}") for column, name in sources.items()}
    raw = {column: find(1, name) for column, name in sources.items()}
    infarct, plain_ct = find(2, "(space-ncct_)?lesion-msk"), find(1, "ncct")
    row = {"patient": case, "modality": "ct", "frame_interval": "1", "maps_source": "icobrain", "treatment": "IA"}
    if aligned["perfusion"] or (any(aligned.values()) and not raw["perfusion"]):
        dwi = find(2, "space-ncct_dwi")
        row |= _relative(folder, aligned | {"infarct": infarct, "plain_ct": plain_ct, "followup": dwi})
        row |= {"followup_transform": "identity"} if dwi else {}
    else:
        # The lesion is in the plain CT's space, which the raw perfusion's header can miss by centimetres.
        row |= _relative(folder, raw | {"infarct": infarct, "followup": plain_ct if infarct else None})
        if infarct and not plain_ct:
            row["exclude"] = "Its lesion can't be placed: there is neither a space-ncct perfusion scan nor a plain CT."
    if not any(column in row for column in sources):
        row["exclude"] = "The data set has no perfusion scan or maps for it."
    before, after = (
        _phenotype(find(*part, "(csv|xlsx)"), case, notes) for part in ((1, "demographic_baseline"), (2, "outcome"))
    )
    waits = [_minutes(before.get(name, "")) for name in ("onsettodoor", "doortoimaging")]
    return row | {
        "sex": before.get("sex", ""),
        "age": before.get("age", ""),
        "nihss": before.get("nihssatadmission", ""),
        "onset_minutes": "" if None in waits else f"{sum(wait or 0 for wait in waits):.1f}",
        "tici": after.get("ticipostinterventional", ""),
    }


def _phenotype(path: Path | None, case: str, notes: list[str]) -> Cells:
    if path is None:
        return {}
    try:
        table = read_table(path, any, "the clinical data's names")
    except InputError:
        notes.append(f"{case}: a phenotype file can't be read, so its values are unknown.")
        return {}
    return dict(zip(map(plain_name, table.header), table.rows[0][1], strict=False)) if table.rows else {}


def _minutes(cell: str) -> float | None:
    if clock := re.fullmatch(r"(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d))?", cell):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return 1440 * days + 60 * hours + minutes + seconds / 60
    return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else None


def _isles_2018(folder: Path) -> DataSet:
    cases: dict[Path, dict[str, Path | None]] = {}
    for place in ("", "SMIR*/", "case_*/", "case_*/*/", "*/case_*/*/"):
        for path in sorted(folder.glob(f"{place}SMIR.Brain.XX.O.*.nii*")):
            case = path.parent.parent if path.parent.name.startswith("SMIR") else path.parent
            if column := _ISLES_2018.get(path.name.split(".")[4].upper()):
                cases.setdefault(case, {})[column] = path
    # TRAINING and TESTING both count their cases from 1.
    repeats = len({case.name for case in cases}) < len(cases)
    rows = [
        {
            "patient": f"{case.parent.name}_" * repeats + (case.name if case.name.startswith("case_") else "case_1"),
            "person": _person([path for path in cases[case].values() if path]),
            **_relative(folder, cases[case]),
            **{"modality": "ct", "frame_interval": "1", "maps_source": "RAPID"},
        }
        for case in sorted(cases, key=lambda case: (case.parent, len(case.name), case.name))
    ]
    notes = ["ISLES 2018's lesions were drawn on a DWI taken soon after the scan. They stand for the infarct here."]
    if len(rows) > 1 and (unlinked := sum(not row["person"] for row in rows)):
        notes.append(
            f"{unlinked} cases have no JSON file that names the patient, so two slabs of one person may be taken for "
            "two people, which flatters held-out scores. Put the JSON files beside the images."
        )
    return DataSet("ISLES 2018", rows, notes)


def _person(images: list[Path]) -> str:
    for path in (beside for image in images for beside in sorted(image.parent.glob("*.json"))):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if named := re.search(r"(Train|Test)_\d+", json.loads(path.read_bytes())["description"]):
                return named[0]
    return ""


def _unitobrain(folder: Path) -> DataSet:
    rows = []
    for scan in sorted(folder.glob("MOL-*")):
        if re.fullmatch(r"MOL-\d+", scan.name) and scan.is_dir():
            reference = folder / f"{scan.name}_Registered_Filtered_3mm_20HU_Maps"
            maps = {name: reference / f"NLR_{name.upper()}" for name in ("cbf", "cbv", "mtt", "ttp")}
            files = {"perfusion": scan} | {name: path if path.is_dir() else None for name, path in maps.items()}
            rows.append({"patient": scan.name, **_relative(folder, files), "maps_source": "UniToBrain NLR"})
    return DataSet("UniToBrain", rows, ["UniToBrain's delay maps aren't Tmax, and aren't read."])
