"""A patient as the study holds them, whether they are in, waiting or failed."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.registration.view import is_ct
from ..base.arrays import Array
from ..base.notes import Notes
from ..base.parallel import thread_map
from ..image import Grid, Image, Mask
from ..io.images import read_image
from ..patient.folder import PatientFolder
from ..patient.integrity import RECORD
from ..patient.patient import Patient
from ..report.patient import MAPS
from ..study.decisions import Decisions, Standing, result_of
from ..study.layout import OWN, Entry, patient_folder, read_roster
from ..study.study import standing_of
from .scene import Scene, on_grid, screen_grid

_IMAGES = ("baseline", "mip", *MAPS, "delay", "p_core", "p_hypoperfused", "followup/registered")
_MASKS = ("brain", "core", "penumbra", "aif", "vof", "followup/infarct")
_OF_THE_SCAN = ("mip", "aif", "vof")
STATES = ("failed", "waiting", "not prepared", "lapsed", "unchecked", "rejected", "accepted", "excluded")
"""Worst first."""


class Listing:
    """The table. Checking a patient's files takes milliseconds, so a row is kept until something about them changes."""

    def __init__(self, study: Path) -> None:
        self._study, self._rows = study, dict[str, tuple[object, Standing]]()

    def rows(self) -> list[Standing]:
        """Worst first, and among equals those with the most warnings."""
        roster, decisions, rows = read_roster(self._study), Decisions.read(self._study), []
        for entry in roster.patients:
            record = patient_folder(self._study, entry.id) / RECORD
            stamp = entry, decisions.by_patient.get(entry.id), record.exists() and record.stat().st_ctime_ns
            if entry.id not in self._rows or self._rows[entry.id][0] != stamp:
                self._rows[entry.id] = stamp, standing_of(self._study, entry, roster, decisions)
            rows.append(self._rows[entry.id][1])
        return sorted(rows, key=lambda row: (STATES.index(row.status), -len(row.stored.reasons if row.stored else ())))


@dataclass(frozen=True, eq=False)
class Stored:
    """One result's files. ``prepare`` may replace them at any time, so they are read once and then kept."""

    study: Path
    entry: Entry
    record: PatientFolder

    @property
    def folder(self) -> Path:
        return patient_folder(self.study, self.entry.id)

    @cached_property
    def result(self) -> dict[str, Any]:
        return result_of(self.record)

    @property
    def patient(self) -> Patient | None:
        """None if the preparation ended before the patient had a grid."""
        return Patient.in_study(self.entry, self.record) if self.record.grid else None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """That of the perfusion scan, if there is one."""
        return json.loads((self._of_the_scan("summary.json") or self.folder / "summary.json").read_bytes())

    @cached_property
    def curves(self) -> dict[str, Array]:
        if (path := self._of_the_scan("curves.csv")) is None:
            return {}
        table = np.genfromtxt(path, delimiter=",", names=True, encoding="utf-8-sig")
        return {name: table[name] for name in table.dtype.names or ()}

    @cached_property
    def source(self) -> Grid | None:
        """The scan's own grid; None if no brain was found."""
        return self._read("brain").grid if "brain.nii.gz" in self.record.files else None

    @cached_property
    def parts(self) -> dict[str, Image | Mask]:
        """On the screen's grid."""
        if self.source is None:
            return {}
        grid = screen_grid(self.source)
        names = [name for name in (*_IMAGES, *_MASKS) if self._path(name)]

        def part(name: str) -> Image | Mask:
            image = on_grid(self._read(name), grid)
            return image.above(0) if name in _MASKS else image

        parts = dict(zip(names, thread_map(part, names), strict=True))
        if (patient := self.patient) and ("penumbra" not in parts or any("drawn/" in f for f in self.record.files)):
            masks = patient.masks()
            parts |= {name: on_grid(mask, grid) for name in ("core", "penumbra") if (mask := getattr(masks, name))}
        renamed = {"followup/registered": "followup", "followup/infarct": "infarct"}
        return {renamed.get(name, name): part for name, part in parts.items()}

    def scene(self, parts: dict[str, Image | Mask] | None = None) -> Scene | None:
        """Of the stored images, or of ``parts`` in their place."""
        if self.source is None:
            return None
        parts, scan, record = parts or self.parts, self.summary.get("scan", {}), self.record
        followup = parts.get("followup")
        return Scene.of(
            parts,
            self.source,
            side_is_known=record.side_is_known and scan.get("side_is_known", True),
            is_ct=(record.modality or scan.get("modality")) == "ct",
            followup_is_ct=isinstance(followup, Image) and is_ct(Image(np.nan_to_num(followup.values), followup.grid)),
            off_scale=tuple(record.sources.get(record.chosen or "", {}).get("off_scale", ())),
        )

    def _of_the_scan(self, name: str) -> Path | None:
        return next((self.folder / file for file in (f"{OWN}/{name}", name) if file in self.record.files), None)

    def _path(self, name: str) -> Path | None:
        file = f"{name}.nii.gz"
        if name in _OF_THE_SCAN:
            return self._of_the_scan(file)
        return self.folder / file if file in self.record.files else None

    def _read(self, name: str) -> Image:
        return read_image(self._path(name) or self.folder / name, Notes())
