"""Repairs that were kept at review. Each is a file in the study that stands in for a cell of the cohort table."""

import hashlib
import os
import zlib
from dataclasses import replace
from pathlib import Path

from ..base.sharing import replacing
from .cohort import SOURCES, Row
from .decisions import REPAIRS, Decisions, review_folder
from .layout import digest


def with_repairs(row: Row, decisions: Decisions) -> Row:
    """A repair that was made on another scan is passed over."""
    folder, repairs = review_folder(decisions.study, row.entry.id), decisions.repairs(row.entry.id)
    stale = [name for name, repair in repairs.items() if repair.made_on != scans_hash(row, name)]
    entry = replace(row.entry, repairs=decisions.repairs_hash(row.entry.id), stale_repairs=stale)
    files = {name: folder / repair.file for name, repair in repairs.items() if name not in stale}
    return replace(row, entry=entry).repaired(files)


def scans_hash(row: Row, repair: str) -> str:
    """Of the contents of the scans that a repair belongs to, so that it survives a copy but not a replacement."""
    files, made_on = row.files, REPAIRS[repair][1]
    admission = [column for column in SOURCES if column in files][:1]
    columns = [made_on, *(admission if repair == "followup_transform" else [])] if made_on else admission
    sums = []
    for column in filter(files.__contains__, columns):
        inside = sorted(files[column].rglob("[!.]*")) if files[column].is_dir() else [files[column]]
        series = row.cells.get("series" if column == "perfusion" else f"{column}_series")
        sums.append([series, sorted(zlib.crc32(path.read_bytes()) for path in inside if path.is_file())])
    return digest(sums)


def store_repair(study: Path, patient_id: str, repair: str, content: bytes) -> str:
    """Keep a repair's file under a name of its own, so that no later one replaces it, and return that name."""
    name = f"{repair}-{hashlib.sha256(content).hexdigest()[:12]}{'.txt' if 'transform' in repair else '.nii.gz'}"
    if not (path := review_folder(study, patient_id) / name).exists():
        with replacing(path) as partial, partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    return name
