"""One patient's screen: their images, frames and curves, and the scans that a repair starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Image, Mask
from ..io.scan import Scan
from ..lesion.contrast import FollowUpScan
from ..patient.folder import PatientFolder
from ..patient.from_scan import read_scan
from ..patient.given import given_mask, read_given
from ..patient.patient import Patient
from ..patient.series import stored_curves
from ..perfusion.concentration import Concentration
from ..perfusion.deconvolution import METHODS
from ..perfusion.steps import CorrectedScan, correct_motion
from ..perfusion.voxel import fit_voxel
from ..report.charts import enhancement, line_chart, scan_charts
from ..report.pages import render
from ..study.layout import OWN, Entry
from ..study.preparation.heads import read_head
from ..study.preparation.task import Task
from ..study.repairs import scans_hash
from .cohort import CohortFiles
from .scene import Scene, shown_parts

# One voxel's curve is mostly noise, so its neighbours within this radius are averaged for the fit.
_AROUND_MM = 3.0
_FITTED = ("cbf", "mtt", "delay")


def part(name: str, *values: Any, **named: Any) -> str:
    """A piece of the page, from its macro in review/parts.html."""
    return render("review/part.html", name=name, values=values, named=named)


def charts(curves: Mapping[str, Array], summary: Mapping[str, Any]) -> str:
    captions = "The AIF (artery), the VOF (vein) and healthy tissue.", "The brain's distance from its first place."
    return part("charts", dict(zip(captions, scan_charts(curves, summary), strict=True))) if curves else ""


@dataclass(frozen=True, eq=False)
class Screen:
    """It lasts as long as the patient's result does, and keeps whatever it has read or computed."""

    entry: Entry
    stored: PatientFolder
    cohort: CohortFiles
    result: dict[str, Any]
    kept: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def of_scan(self) -> PatientFolder:
        """The folder with the perfusion scan's summary and curves, whichever maps were chosen."""
        own = [name.removeprefix(f"{OWN}/") for name in self.stored.files if name.startswith(f"{OWN}/")]
        return replace(self.stored, path=self.stored.path / OWN, files=own) if own else self.stored

    @cached_property
    def patient(self) -> Patient:
        """On the scan's own grid. Of one who failed, only the summary has the modality."""
        patient = Patient.in_study(self.entry, self.stored)
        grid = self.stored.own_grid if patient.has("brain") else patient.grid
        return replace(patient, grid=grid, acquisition=patient.acquisition | self.of_scan.summary.get("scan", {}))

    @cached_property
    def parts(self) -> dict[str, Image | Mask]:
        return shown_parts(self.patient)

    @cached_property
    def scene(self) -> Scene:
        if not self.patient.has("brain"):
            raise InputError("No brain was found in this patient's scan, so there is nothing to show.")
        return Scene.of(self.patient, self.parts)

    @property
    def has_scan(self) -> bool:
        return "frames" in self.patient.acquisition

    def offers(self) -> dict[str, Any]:
        """The charts, and which tools this patient can use."""
        has, curves = self.patient.has, self.of_scan.curves
        has_followup, has_curves = has("followup/registered"), bool(curves)
        usable = {
            "aif": has_curves,
            "vof": has_curves,
            "brain": has("brain") or self.has_scan,
            "ignore": has("core") or has("hypoperfused"),
            "followup_transform": has_followup,
            "infarct": has_followup,
        }
        return {
            "charts": charts(curves, self.of_scan.summary),
            "repairs": [name for name, is_usable in usable.items() if is_usable],
            "hasFrames": has_curves,
            "suggested": "aif" if has_curves and self.stored.quality == "failed" and not self.stored.followup else None,
        }

    def frames(self, number: int) -> dict[str, Any]:
        """After motion correction; a failed scan has only its own frames."""
        scene, patient = self.scene, self.patient
        if number >= scene.grid.shape[0]:
            raise InputError("There is no such slice. Load the page again.")
        if patient.has_series:
            series, grid = patient.series(), patient.grid.axial()
            number_there = min(
                round(grid.to_index(scene.grid.to_world(np.array([number, 0, 0])))[0]), grid.shape[0] - 1
            )
            frames, times_s = series.slice(number_there), series.times_s[:, number_there]
        else:
            own, grid = self.scan.series, scene.grid
            frames, times_s = own.values[:, number], own.times_s[:, number]
        return {"layer": scene.frames_for_viewer(frames, grid, number), "timesS": times_s.tolist()}

    def curve(self, voxel: int) -> dict[str, Any]:
        """With its fit, where the maps have one."""
        point, patient, parts = self.scene.voxels([voxel]), self.patient, self.parts
        curves = stored_curves(patient.folder, self.stored.series) if self.stored.series else self.contrast.curves
        if not (point & curves.mask).count:
            return {}
        own, around = (
            curves.values[curves.rows(region)].mean(axis=0, dtype=float)
            for region in (point, point.dilated(_AROUND_MM, in_plane=True))
        )
        lines, caption = {"voxel": own, "nearby": around}, f"The clicked voxel, and the mean within {_AROUND_MM:g} mm."
        maps = {name: float(parts[name].values[point.values][0]) for name in _FITTED if name in parts}
        if patient.chosen == OWN and np.isfinite(list(maps.values())).all() and maps["mtt"] > 0:
            method, modality = patient.reading[0], patient.acquisition["modality"]
            if method in METHODS:
                lines["fit"] = fit_voxel(own, around, patient.curves["artery"], method, modality, maps).fit
                caption += " The fit is the AIF convolved with the voxel's residue function."
        chart = line_chart(curves.times_s, lines, "Time (s)", enhancement(self.of_scan.summary), at_least=1e-3)
        return {"figure": part("figure", chart, caption)}

    @cached_property
    def task(self) -> Task:
        return self.cohort.task(self.entry)

    def made_on(self, repair: str) -> str:
        if repair not in self.kept:
            self.kept[repair] = scans_hash(self.task.row, repair)
        return self.kept[repair]

    @cached_property
    def scan(self) -> Scan:
        return read_scan(self.task.files["perfusion"], self.task.settings, coarse=True)

    @cached_property
    def corrected(self) -> CorrectedScan:
        """Motion correction takes most of an analysis, and only a new brain mask changes it."""
        given = read_given(self.task.settings, self.scan.stored_grid.axial(), Notes())
        vessels = [mask for name in ("aif", "vof") if (mask := given_mask(given, name))]
        return correct_motion(self.scan, given_mask(given, "brain_mask"), vessels)

    @property
    def contrast(self) -> Concentration:
        return self.corrected.contrast

    @cached_property
    def followup(self) -> Image:
        series = self.task.row.cells.get("followup_series")
        return read_head(self.task.files["followup"], series, "followup_series")[0]

    @cached_property
    def followup_scan(self) -> FollowUpScan:
        return FollowUpScan.of(self.followup, None, Notes())
