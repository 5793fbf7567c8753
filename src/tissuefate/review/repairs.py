"""The repair tools. A repair is a file that stands in for a cell of the cohort table."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.notes import Notes
from ..image import Image, Mask, Transform
from ..image.grid import rigid_matrix
from ..io.files import ENDINGS
from ..io.images import header_gives_side, read_mask
from ..io.memory import to_nibabel
from ..lesion.infarct import grow_infarct
from ..perfusion.vessels import ranked_vessels
from ..report.charts import line_chart
from ..report.slices import Scale
from ..study.decisions import Decisions, log_decision
from ..study.preparation.admission import analyse_admission
from ..study.repairs import store_repair
from .desk import Desk
from .drafts import Drafts
from .scene import Scene, shown_parts
from .screen import Screen, charts, part

TOOLS = {
    "aif": "AIF",
    "vof": "VOF",
    "brain": "Brain mask",
    "ignore": "Erase an artefact",
    "followup_transform": "Align the follow-up",
    "infarct": "Draw the infarct",
}
# A click takes the voxels this near it that reach this share of the brightest one's enhancement.
_CLICK_MM, _CLICK_SHARE = 2.5, 0.75
# The infarct can be drawn this far beyond the brain that was found.
_BEYOND_BRAIN_MM = 12.0
# A follow-up with smaller voxels, such as a thin-slice CT, is drawn on in blocks, to keep the page quick.
_FINEST_ML = 0.0008


@dataclass(frozen=True)
class Repairs:
    """One tool, as one page has it open on one patient."""

    desk: Desk
    screen: Screen
    repair: str
    page: str

    def __post_init__(self) -> None:
        if self.repair not in self.screen.offers()["repairs"]:
            raise InputError("This repair doesn't apply to this patient. Load the page again.")

    def candidates(self) -> dict[str, Any]:
        found, contrast = [], self.screen.contrast
        for where, curve in self._ranked():
            times_s = contrast.curves.times_s
            found.append(
                {
                    "slice": int(where.values.sum(axis=(1, 2)).argmax()),
                    "points": line_chart(times_s, {"": curve}, "", "").lines[""],
                    "peak": curve.max(),
                    "unit": contrast.unit,
                    "time_s": times_s[curve.argmax()],
                }
            )
        return {"buttons": part("candidates", found)}

    def attempt(
        self, *, voxel: int | None, candidate: int | None, mask: str | None, nudge: tuple[float, ...] | None
    ) -> dict[str, Any]:
        """Save a change as the draft, and give the screen that would come of it."""
        if self.repair == "followup_transform" and nudge is not None:
            return self._nudged(np.array(nudge))
        if self.repair in ("brain", "ignore") and mask is not None:
            self.save_drawing(mask)
        elif self.repair in ("aif", "vof") and (voxel is not None or candidate in range(len(self._ranked()))):
            where = self._ranked()[candidate or 0][0] if voxel is None else self._vessel_at(voxel)
            self._drafts.save(self.page, where.resampled_to(self.screen.scan.stored_grid))
        else:
            raise InputError("This change doesn't fit the tool. Load the page again.")
        return self._tried()

    def drawing(self, version: str) -> dict[str, Any]:
        """The images to draw on, and the mask to start from: a version, or else the newest."""
        versions = self._drafts.versions(Decisions.read(self.desk.study).by_patient.get(self._id, []))
        chosen = next((path for path in versions if path.name == version), None)
        newest = next(iter(versions), None)
        # Without a newer draft, the start is what the patient was prepared with.
        chosen = chosen or (newest if newest and versions[newest].endswith("draft") else None)
        mask = read_mask(chosen, None, Notes()) if chosen else self._in_use()
        return {
            "volume": self._canvas.for_viewer(),
            "mask": self._canvas.packed(mask),
            "versions": [["", "Other versions"], *([path.name, label] for path, label in versions.items())],
            "version": chosen.name if chosen else "",
            "isUnkept": chosen is not None,
        }

    def save_drawing(self, mask: str) -> None:
        if self.repair not in ("brain", "ignore", "infarct"):
            raise InputError("This tool has no drawing. Load the page again.")
        self._drafts.save(self.page, self._canvas.unpacked(mask).resampled_to(self._canvas.source))

    def grow(self, seeds: list[int], extent: float) -> dict[str, Any]:
        if self.repair != "infarct":
            raise InputError("Only an infarct is grown. Load the page again.")
        notes = Notes()
        mask = grow_infarct(self.screen.followup_scan, self._canvas.voxels(seeds), notes, extent)
        return {"mask": self._canvas.packed(mask), "doubt": " ".join(notes.reasons)}

    def image_file(self) -> bytes:
        return _as_file(next(iter(self._canvas.layers.values()))[3].within(self._canvas.shown))

    def mask_file(self) -> bytes:
        draft = self._drafts.path(self.page)
        mask = read_mask(draft, None, Notes()) if draft.exists() else self._canvas.unpacked(self.drawing("")["mask"])
        return _as_file(mask.resampled_to(self._canvas.grid))

    def uploaded(self, name: str, content: bytes) -> dict[str, Any]:
        ending = max(
            (ending for ending in (".seg.nrrd", *ENDINGS) if name.lower().endswith(ending)), key=len, default=""
        )
        # A detached header names other files, which must not be read on a page's word.
        is_detached = any(word in content[:20_000].lower() for word in (b"data file:", b"datafile:"))
        if ending not in (".seg.nrrd", ".nrrd", ".nii", ".nii.gz") or is_detached:
            raise InputError("Save the mask as one .nii.gz, .nii, .nrrd or .seg.nrrd file.")
        with TemporaryDirectory(prefix="tissuefate-") as folder:
            (path := Path(folder, f"mask{ending}")).write_bytes(content)
            try:
                return {"mask": self._canvas.packed(read_mask(path, self._canvas.grid, Notes()))}
            except InputError as error:
                raise InputError(str(error).replace(str(path), name)) from None

    def keep(self, who: str, why: str) -> None:
        """Log the draft as a repair, and prepare the patient with it."""
        study, drafts = self.desk.study, self._drafts
        content = drafts.read(self.page)
        if self.repair == "brain" and not read_mask(drafts.path(self.page), None, Notes()).count:
            raise InputError("The brain mask is empty. Paint the brain first.")
        file = store_repair(study, self._id, self.repair, content)
        details = {"repair": self.repair, "file": file, "made_on": drafts.made_on, "saw": self.screen.result}
        log_decision(study, self._id, "repair", who=who or self.desk.reviewer, why=why, **details)
        drafts.path(self.page).unlink()
        self.desk.prepare(self._id)

    @property
    def _id(self) -> str:
        return self.screen.entry.id

    @property
    def _drafts(self) -> Drafts:
        return Drafts(self.desk.study, self._id, self.repair, self.screen.made_on(self.repair))

    def _ranked(self) -> list[tuple[Mask, Array]]:
        contrast = self.screen.contrast
        vessels = ranked_vessels(contrast.curves, contrast.tissue, early=self.repair == "aif")
        return [(vessel.where, vessel.curve) for vessel in vessels]

    def _vessel_at(self, voxel: int) -> Mask:
        scene = self.screen.scene
        near = scene.layers["mip"][3].within(scene.voxels([voxel]).dilated(_CLICK_MM, in_plane=True))
        if not near.measured().count:
            raise InputError("Nothing was measured here. Click a vessel within the brain.")
        low, high = np.nanmin(near.values), np.nanmax(near.values)
        return Mask(near.values >= low + _CLICK_SHARE * (high - low), near.grid)

    def _in_use(self) -> Mask:
        if given := self.screen.task.row.file(self.repair):
            own, followup = read_mask(given, None, Notes()), self.screen.stored.followup
            if self.repair == "infarct" and followup and followup["aligned_by"] == "its header":
                raise InputError("This infarct was drawn on the admission scan, not the follow-up. Edit its own file.")
            return own
        found = self.screen.parts.get("brain") if self.repair == "brain" else None
        return found if isinstance(found, Mask) else Mask.empty(self._canvas.grid)

    @property
    def _canvas(self) -> Scene:
        """What a drawing is made on."""
        if (key := ("canvas", self.repair)) not in self.screen.kept:
            make = {"infarct": self._followup_canvas, "brain": self._head_canvas}.get(self.repair)
            self.screen.kept[key] = make() if make else self.screen.scene
        return self.screen.kept[key]

    def _followup_canvas(self) -> Scene:
        image, scan = self.screen.followup, self.screen.followup_scan
        grid = image.grid.axial()
        shown = image.resampled_to(grid).binned(grid.factors_for(1.0, 2.5) if grid.voxel_ml < _FINEST_ML else (1, 1, 1))
        brain = scan.brain.resampled_to(shown.grid)
        scale = Scale(10, 55) if scan.is_ct else Scale.grey_for(shown, brain)
        layers = {"followup": ("Follow-up", "HU" if scan.is_ct else "", scale, shown)}
        around = brain.dilated(_BEYOND_BRAIN_MM) & shown.measured()
        return Scene(layers, {}, around, image.grid, header_gives_side(self.screen.task.files["followup"]))

    def _head_canvas(self) -> Scene:
        """The study holds nothing far beyond the brain that was found, so a scan's own first frame is used."""
        if not self.screen.has_scan:
            return replace(self.screen.scene, regions={})
        scan = self.screen.scan
        head = scan.series.frame(0)
        is_ct, everything = scan.modality == "ct", head.measured()
        scale = Scale.grey_for(head, head.above(float(np.nanmean(head.values))), is_ct=is_ct)
        layers = {"baseline": ("First frame", "HU" if is_ct else "", scale, head)}
        return Scene(layers, {}, everything, scan.stored_grid, scan.side_is_known)

    def _nudged(self, nudge: Array) -> dict[str, Any]:
        screen, scene = self.screen, self.screen.scene
        centre = scene.regions["brain"].points().mean(axis=0)
        matrix = rigid_matrix(np.radians(nudge[3:]), nudge[:3], centre) @ (screen.stored.followup or {})["to_admission"]
        self._drafts.save(self.page, matrix)
        move = Transform(matrix, "followup", "admission")
        parts = screen.parts | {"registered": screen.followup.resampled_to(scene.grid, move)}
        if screen.patient.has_infarct:
            parts["infarct"] = screen.patient.original_infarct()[0].resampled_to(scene.grid, move)
        return {"volume": Scene.of(screen.patient, parts).for_viewer()}

    def _tried(self) -> dict[str, Any]:
        """The admission images, analysed with the draft as ``prepare`` would. Nothing is written."""
        screen, is_brain, scene = self.screen, self.repair == "brain", None
        task = replace(screen.task, row=screen.task.row.repaired({self.repair: self._drafts.path(self.page)}))
        # Motion correction is done again only where it must be: it takes most of an analysis.
        scan = screen.corrected if screen.of_scan.curves and not is_brain else screen.scan if screen.has_scan else None
        patient, scanned = analyse_admission(task, scan)
        if patient.has("brain"):
            followup = {name: screen.parts[name] for name in ("registered", "infarct") if name in screen.parts}
            of_scan = shown_parts(scanned) if scanned and scanned is not patient and scanned.has("brain") else {}
            vessels = {name: of_scan[name] for name in ("mip", "aif", "vof") if name in of_scan}
            scene = Scene.of(patient, shown_parts(patient) | vessels | followup)
            # The next click must count the same voxels as this one.
            scene = scene if is_brain else replace(scene, shown=screen.scene.shown)
        # A drawn mask doesn't change with a repair, so the computed volumes are what is compared.
        now = patient.summary | {"side": patient.affected_side}
        return {
            "volume": scene and scene.for_viewer(),
            "facts": part("facts", "", "", now, patient.notes.reasons, screen.stored.summary),
            "charts": charts(scanned.curves, scanned.summary) if scanned else "",
        }


def _as_file(image: Image | Mask) -> bytes:
    return gzip.compress(to_nibabel(image).to_bytes(), 1)
