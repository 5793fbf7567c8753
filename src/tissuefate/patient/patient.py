"""One patient, wherever they came from: who they are, and how they are loaded, shown and saved."""

import html
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..anatomy.midline import HEMISPHERES, hemisphere_labels
from ..base.errors import InputError
from ..base.notes import Notes
from ..base.output import output_folder
from ..base.parallel import together
from ..base.summaries import save_summary
from ..image import Image, Mask
from ..image.quantities import MAP_NAMES
from ..io.curves import write_curves
from ..io.images import write_image, write_labels
from ..io.memory import to_nibabel
from ..io.scan import require_headers
from ..lesion.rules import CONVENTIONAL, DEFAULT
from ..perfusion.steps import FittedMaps
from ..perfusion.voxel import VoxelFit
from .entry import CLINICAL, Entry
from .findings import VOLUMES, PatientFindings
from .folder import NO_FOLDER, PatientFolder, StoredImages
from .given import read_given, write_copies
from .maps import IMPORTED, OWN
from .settings import Settings

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure
    from nibabel import Nifti1Image


class Patient(PatientFindings):
    """One scan of one patient: just analysed, loaded from their folder, or handed out by a ``Study``.

    A study's patient is small and can be sent to a worker, since each method reads its images anew. Asking for what a
    patient lacks raises InputError; the ``has`` names tell beforehand. The attributes from ``given`` to ``forecast``
    are an analysis's own, on its working grid, and are None where it didn't reach them.

    Attributes:
        grid: The input's own voxels, on which the methods give images. A study has them in axial order.
        settings: The choices that were made.
        notes: Repairs, doubts and the sentences of the methods paragraph.
        acquisition: What the input's headers say.
        midline: The plane between the hemispheres.
        entry: Their row of the cohort table. Its ``extra`` holds your own columns.
        stored: Their folder's list of files.
        images: The ``baseline`` and ``mip``, or every image of their folder.
        given: The masks and the curve that were given, by setting.
        headers: DICOM headers, for the DICOM export. They name the patient.
        working_anatomy: The brain, CSF, vessels and left half.
        corrected: The scan without its motion.
        diffusion: The ADC and its core.
        working_maps: The maps, with the AIF and VOF that made them.
        regions: Core, penumbra and hypoperfused tissue.
        certainty: The ranges and probabilities, from the scan's noise.
        conventional: The same patient read by bSVD and RAPID's thresholds, with its own notes.
        default: The same patient read by the default method and rule.
        forecast: What a trained model expects.
    """

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what ``save``, ``tissuefate perfusion`` or ``prepare`` wrote.

        Args:
            folder: One patient's folder.

        Returns:
            The patient with their images, volumes, curves and summary, but without the scan.
        """
        folder = Path(folder).absolute()
        settings, saved = Settings.from_result(folder), json.loads((folder / "summary.json").read_bytes())
        files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
        if not ("hemispheres.nii.gz" in files and "scan" in saved):
            raise InputError(f"{folder}: this holds no result of one patient's perfusion. {' '.join(saved['reasons'])}")
        volumes = {name: saved.get(name) for name in VOLUMES} if saved.get("hypoperfused_ml") is not None else {}
        for name in VOLUMES[-2:] if volumes else ():
            volumes[name] = {int(level): ml for level, ml in saved[name].items()}
        made = settings.of_maps(saved["scan"]["modality"])
        made = made if "frames" in saved["scan"] else {"source": IMPORTED, "software": None}
        maps = [name for name in MAP_NAMES if f"{name}.nii.gz" in files]
        wrong = saved["scan"].get("off_scale", {})
        source = {made["source"]: {"folder": "", "maps": maps, "settings": made, "off_scale": wrong}} if maps else {}
        verdict = {name: saved[name] for name in ("quality", "reasons", "notes", "side")}
        stored = replace(NO_FOLDER, **verdict, files=files, path=folder, sources=source, volumes=volumes)
        # Everything is read now, since a later run may replace the folder.
        images, grid, _ = dict(StoredImages(stored)), stored.own_grid, (stored.summary, stored.curves)
        images["hemispheres"] = stored.part("hemispheres")
        notes, given = Notes(stored.remarks, [saved["methods"]]), read_given(settings, grid, Notes())
        return cls(grid, settings, notes, saved["scan"], given, images=images, stored=stored)

    @classmethod
    def in_study(cls, entry: Entry, stored: PatientFolder) -> Self:
        """One of a study's patients, as ``Study`` makes them. No image is read.

        Args:
            entry: Their row.
            stored: Their folder.

        Returns:
            The patient.
        """
        settings = stored.prepared.as_published(*stored.reread_as) if stored.reread_as else stored.prepared
        # Imported maps can't be read by tissue, which takes the scan's curves.
        if stored.chosen == IMPORTED and settings.is_default:
            settings = replace(settings, method=CONVENTIONAL[0], rule=CONVENTIONAL[1])
        acquisition = {"modality": stored.modality, "side_is_known": stored.side_is_known}
        parts: dict[str, Any] = {"midline": stored.plane, "images": StoredImages(stored)}
        return cls(stored.axial_grid, settings, Notes(stored.remarks), acquisition, **parts, entry=entry, stored=stored)

    def __repr__(self) -> str:
        volumes = {"core": self.core_ml, "hypoperfused": self.volumes and self.volumes.hypoperfused_ml}
        facts = [f"side {self.side}", *(f"{name} {ml:.0f} mL" for name, ml in volumes.items() if ml is not None)]
        return f"<Patient{f' {self.id}' * bool(self.id)}: {', '.join(facts)}, quality {self.quality}>"

    @property
    def id(self) -> str:
        """The one in the cohort table."""
        return self.entry.id

    @property
    def person(self) -> str:
        """What every split, bootstrap and test must group by. Copies of one scan share it."""
        return self.entry.person

    @property
    def group(self) -> str | None:
        return self.entry.group

    @property
    def clinical(self) -> dict[str, Any]:
        """``age``, ``sex`` ("F" or "M"), ``nihss`` and ``onset_minutes``; each is None if unknown."""
        return self.entry.clinical or {name: getattr(self.settings, name) for name in CLINICAL}

    @property
    def modality(self) -> str | None:
        """ "ct" or "mr"; None for imported maps that nothing places."""
        return self.acquisition["modality"]

    @property
    def fingerprint(self) -> str | None:
        """The same for the same scan in any study, under any ID."""
        return self.stored.fingerprint

    @property
    def reading(self) -> tuple[str, str]:
        """The method and the rule behind ``maps()`` and the computed masks."""
        return self.settings.method, self.settings.rule

    def read_as(self, method: str, rule: str) -> Self:
        """This patient by another method and rule, if their maps come from a scan.

        Drawn masks, a core from diffusion and the side stay. InputError if that reading failed or can't be made.

        Args:
            method: Its name.
            rule: Its name.

        Returns:
            The patient with that reading's maps and computed masks.
        """
        reading, prepared = (method, rule), self.stored.prepared
        if self.chosen != OWN:
            return self
        if not self.has_series:
            if not (
                beside := {CONVENTIONAL: self.conventional, DEFAULT: self.default, self.reading: self}.get(reading)
            ):
                raise InputError(f"This result can't be read by {method} and {rule}. Analyse the scan with them.")
            return beside
        stored = replace(self.stored, reread_as=None if reading == (prepared.method, prepared.rule) else reading)
        if (kept := stored.kept_reading) and kept["reasons"]:
            raise InputError(f"{self.id}: {method} with the rule {rule} failed. {' '.join(kept['reasons'])}")
        if stored.reread_as == DEFAULT and not kept:
            raise InputError(f"{self.id}: there are no model-based maps of this patient. Prepare the study again.")
        return self.in_study(self.entry, stored)

    def voxel(self, x: int, y: int, z: int) -> VoxelFit:
        """One voxel's curve, with its fit and residue.

        Args:
            x: The first index of the voxel in ``to_nibabel``'s images.
            y: The second.
            z: The third.

        Returns:
            The curves, at every second.
        """
        if not isinstance(self.working_maps, FittedMaps):
            raise InputError("This result holds no fitted scan, and so no curves. Analyse the scan.")
        return self.working_maps.voxel(x, y, z)

    def to_nibabel(self, name: str) -> "Nifti1Image":
        """``image``, as it would load from the patient's folder.

        Args:
            name: Such as ``"cbf"`` or ``"core"``.

        Returns:
            A nibabel image.
        """
        return to_nibabel(self._in_own_order.image(name))

    def to_pandas(self) -> "pandas.DataFrame":
        """The summary as a table.

        Returns:
            One row, with the side, quality, volumes and trial profiles.
        """
        import pandas

        return pandas.json_normalize(
            {key: self.summary[key] for key in ("quality", "side", *VOLUMES, "trial_profiles")}
        )

    def plot(
        self,
        name: str = "tmax",
        *,
        slices: int | Sequence[int] | None = None,
        overlays: Sequence[str] | Mapping[str, Mask] | None = None,
        range: tuple[float, float] | None = None,
        cmap: "str | Colormap | None" = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw a map's axial slices, with regions outlined.

        Args:
            name: A map, or ``"baseline"``.
            slices: In the scan's own order, from 0; by default up to 12. Their labels count from 1, as in the report.
            overlays: The masks to outline: names of ``parts``, or any masks by label. By default penumbra and core.
            range: The values at the ends of the colour bar.
            cmap: A Matplotlib colour map, or its name.
            ax: An Axes to draw in, in the place of a new figure.

        Returns:
            A Matplotlib figure.
        """
        from ..report.notebook import plot_map

        return plot_map(self._in_own_order, name, slices, overlays, range, cmap, ax)

    def report(self, viewer: object = True, patient_id: str | None = None, label: str | None = None) -> str:
        """The report.

        Args:
            viewer: Whether it has the slice viewer.
            patient_id: The ID in a cohort's table, for a page that lies in a study.
            label: Any other name to head the page with.

        Returns:
            One page of HTML that needs no network.
        """
        from ..report.patient import patient_report

        page: dict[str, Any] = {"viewer": bool(viewer), "patient_id": patient_id, "label": label}
        return patient_report(
            self.summary, self.settings.thresholds, self._drawn, self.curves, **page, source=self._in_own_order.grid
        )

    def save(self, folder: str | Path, *, dicom: bool = False, label: str | None = None) -> None:
        """Write the patient's folder, all at once. An earlier result there is replaced; other files never are.

        Args:
            folder: Where the images, summary and report go.
            dicom: Whether to add the results as DICOM, which carries the patient's name and joins their study.
            label: A name to head the report with.
        """
        if self.stored.preparation and self.summary:
            return self.load(self.folder).save(folder, dicom=dicom, label=label)
        with output_folder(Path(folder), "perfusion") as staging:
            if dicom:
                self.write_dicom(staging / "dicom")
            self.write_into(staging, {"label": label})

    def write_into(self, folder: Path, page: dict[str, Any] | None) -> None:
        """Write the files into a folder that the caller looks after.

        Args:
            folder: One that exists.
            page: The arguments of ``report``, or None for no report.
        """

        def report() -> None:
            if page is not None:
                (folder / "report.html").write_text(self.report(**page), encoding="utf-8")

        def extras() -> None:
            has_brain = self.has("brain")
            write_copies(
                {n: one for n, one in self.given.items() if n != "brain_mask" or not has_brain}, self.grid, folder
            )
            if has_brain:
                labels = hemisphere_labels(self.brain, self._left)
                write_labels(labels, self.grid, folder / "hemispheres.nii.gz", HEMISPHERES)
            if self.curves:
                write_curves(folder / "curves.csv", self.curves)

        def part(name: str) -> None:
            image, region = self._saved(name)
            write_image(image, folder / f"{name}.nii.gz", onto=region or Mask.full(self.grid))

        save_summary(folder, self.summary)
        together(report, extras, *(partial(part, name) for name in self.parts if name != "hemispheres"))

    def write_dicom(self, folder: Path) -> None:
        """Write the report's pictures, the maps and the regions as DICOM, which names the patient.

        Args:
            folder: A new one.
        """
        # The libraries remark on the source's header, and quote the patient's name as they do.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            from ..io.dicom.results import DicomExport
            from ..report.captures import capture_pages
            from ..report.patient import COLOURS, patient_pictures

            export = DicomExport.beside(require_headers(self.headers), folder, self.quality)
            pages = capture_pages(self.summary, patient_pictures(self._drawn, self.acquisition))
            export.write_pictures([np.asarray(page) for page in pages])
            if self.regions:
                saved = {name: self.image(name) for name in self.parts}
                export.write_maps({name: part for name, part in saved.items() if isinstance(part, Image)})
                export.write_regions({name: part for name, part in saved.items() if isinstance(part, Mask)}, COLOURS)

    def _repr_html_(self) -> str | None:
        if self.stored.reread_as:
            return None
        return (
            f'<iframe srcdoc="{html.escape(self.report(None))}" style="width: 100%; height: 760px; border: 0"></iframe>'
        )

    @property
    def _in_own_order(self) -> Self:
        return replace(self, grid=self.stored.own_grid) if self.stored.grid else self

    @property
    def _left(self) -> Mask:
        return (self.working_anatomy or self.anatomy(self.grid.axial())).left

    @property
    def _drawn(self) -> dict[str, Image | Mask]:
        return dict(self.parts) | ({"left": self._left} if self.has("brain") else {})


PerfusionResult = Patient
