"""Simulated inputs of each size, made on first use. ``large`` is ten times ``usual``."""

import shutil
from functools import cached_property
from pathlib import Path

from _harness import SEED, stroke_patient

from tissuefate import CohortPlan, Study, TrainingSettings, prepare_study, simulate_cohort, train_encoder, train_model
from tissuefate.image import Grid
from tissuefate.io.dicom.write import write_dicom
from tissuefate.io.images import write_image
from tissuefate.simulation.dwi import simulate_dwi
from tissuefate.simulation.followup import simulate_followup
from tissuefate.simulation.patient import simulate_ct

# The matrix, slices and their thickness of the CT perfusion scan, and of the diffusion scan.
SCANS = {
    "small": ((128, 8, 8.0), (64, 12, 10.0)),
    "usual": ((512, 16, 5.0), (128, 24, 5.0)),
    "large": ((512, 160, 1.0), (256, 60, 2.0)),
}
COHORTS = {"usual": 15, "large": 150}


class Patient:
    """One stroke patient's files."""

    def __init__(self, folder, size):
        patient, (matrix, slices, slice_mm) = stroke_patient(*SCANS[size][0]), SCANS[size][1]
        scan, truth = simulate_ct(patient)
        self.folder, self.scan = folder, folder / "scan"
        write_dicom(scan, self.scan)
        grid = Grid.upright((slices, matrix, matrix), (slice_mm, 230 / matrix, 230 / matrix))
        followup = simulate_followup(patient.head, truth.core, "dwi", SEED)
        images = dict(zip(("b0", "b1000"), simulate_dwi(patient.head, grid, truth.core), strict=True))
        images |= {"baseline": scan.series.frame(0), "followup": followup.image, "infarct": followup.infarct}
        images["seeds"] = followup.infarct.eroded(3.0, in_plane=True)
        for name, image in (images | {"core": truth.core, "hypoperfused": truth.hypoperfused}).items():
            setattr(self, name, folder / f"{name}.nii.gz")
            write_image(image, getattr(self, name))

    @cached_property
    def study(self):
        (self.folder / "table.csv").write_text("patient,perfusion,onset_minutes\none,scan,120\n")
        return prepare_study(self.folder / "table.csv", self.folder / "study").study.folder

    @cached_property
    def model(self):
        folder = self.folder.with_name("model")
        if not folder.exists():
            train_model(Cohort(self.folder.with_name("teachers"), "usual").study, folder)
        return folder


class Cohort:
    """Patients of 96 x 96 x 8, in three groups, with their true maps as the imported ones."""

    def __init__(self, folder, size):
        self.folder, self.patients = folder, COHORTS[size]
        self.plan = {"patients": self.patients, "seed": SEED, "matrix": 96, "slices": 8, "slice_mm": 7.0}
        self.plan |= {"followup": "none", "true_maps": True}

    @cached_property
    def table(self):
        return simulate_cohort(self.folder / "cohort", CohortPlan(**self.plan))

    @property
    def scans(self):
        return self.table.with_name("scans")

    @cached_property
    def study(self):
        return prepare_study(self.table, self.folder / "study").study.folder

    @cached_property
    def copy(self):
        """Of the study, for commands that change it."""
        return Path(shutil.copytree(self.study, self.folder / "copy"))

    @property
    def first(self):
        return Study.open(self.study).patients[0].id

    @cached_property
    def model(self):
        train_model(self.study, self.folder / "model")
        return self.folder / "model"

    @cached_property
    def encoder(self):
        train_encoder(
            self.study, self.folder / "encoder", TrainingSettings(architecture="nnunet", steps=10, pixel_mm=2)
        )
        return self.folder / "encoder"
