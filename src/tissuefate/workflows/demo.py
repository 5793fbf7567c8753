"""A first run, on one patient or on a cohort, that needs no data."""

from pathlib import Path
from typing import Any

import tissuefate as tf

from .. import networks
from ..base.output import output_folder
from ..io.dicom.write import write_dicom
from ..patient.from_scan import Progress
from ..patient.patient import Patient
from ..simulation.cohort import CohortPlan
from ..simulation.head import Head
from ..simulation.lesion import Lesion
from ..simulation.patient import SimulatedPatient, Truth, simulate_ct
from ..simulation.physiology import Bolus
from ..simulation.scanner import Movement

DEMO = SimulatedPatient(
    head=Head(seed=7, turn_deg=(4.0, -2.0, 8.0), centre_mm=(3.0, -2.0, -4.0), atrophy=0.3),
    lesion=Lesion("left", radius_mm=38.0, core_share=0.6),
    bolus=Bolus(peak_hu=400.0, artery_fill=0.7),
    movement=Movement(drift_mm=0.5, jerk_mm=1.5, tremor_mm=0.05),
    noise_hu=7.0,
)
DEMO_COHORT = CohortPlan(patients=18, seed=7, matrix=128, slices=8, slice_mm=8.0, followup="dwi", true_maps=True)


def run_demo(output: str | Path, *, progress: Progress = lambda stage: None) -> tuple[Patient, Truth]:
    """Simulate a patient with a left-sided stroke, write the scan as DICOM, and analyse that.

    Args:
        output: The folder for the result. The scan goes into its ``scan``.
        progress: Called with the name of each stage.

    Returns:
        The result, and the simulated truth.
    """
    with output_folder(Path(output), "demo") as folder:
        progress("Simulating a patient")
        scan, truth = simulate_ct(DEMO)
        write_dicom(scan, folder / "scan")
        result = tf.analyse_perfusion(folder / "scan", progress=progress)
        progress("Writing the maps and the report")
        result.write_into(folder, {})
    return result, truth


def run_study_demo(
    output: str | Path, plan: CohortPlan = DEMO_COHORT, *, progress: Progress = lambda stage: None
) -> list[Path]:
    """Simulate a small cohort, and run each paper's analysis on it.

    Args:
        output: The folder, in which each analysis gets its own.
        plan: The cohort to simulate.
        progress: Called with the name of each stage.

    Returns:
        The paths of the reports.
    """
    output, folders = Path(output), ["study", "maps", "probability-maps", "classifiers"]
    progress(f"Simulating {plan.patients} patients")
    table = tf.simulate_cohort(output / "cohort", plan)
    progress("Preparing the study")
    # Simulated patients have nobody to review them.
    study = tf.Study.open(tf.prepare_study(table, output / "study").study.folder, include_review=True)
    progress("Comparing our maps with the true ones")
    tf.compare_maps(study, output / "maps")
    progress("Comparing probability maps with thresholds")
    tf.compare_probability_maps(study, output / "probability-maps")
    progress("Comparing classifiers")
    tf.compare_classifiers(study, output / "classifiers", folds=3, repeats=2)
    # The encoders learn briefly from a third of the patients, if there is torch and two can be spared.
    taught = [patient.id for patient in study][2::3]
    names: Any = ("mjnet", "nnunet") if networks.is_installed() and len(taught) > 1 else ()
    for name in names:
        progress(f"Training {name} on {len(taught)} patients")
        briefly = tf.TrainingSettings(architecture=name, steps=100)
        tf.train_encoder(study, output / name, briefly, only=taught, resume=True)
    progress("Comparing tissue that recovers with tissue that dies")
    encoders, settings = [output / name for name in names], tf.EvolutionSettings(stride=2)
    tf.analyse_evolution(study, output / "evolution", settings, encoders=encoders, exclude=taught if names else ())
    return [output / name / "report.html" for name in (*folders, *names, "evolution")]
