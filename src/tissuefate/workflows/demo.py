"""A first run that needs no data."""

from pathlib import Path

from ..base.output import output_folder
from ..io.dicom.write import write_dicom
from ..patient.from_scan import Progress
from ..patient.patient import Patient
from ..simulation.head import Head
from ..simulation.lesion import Lesion
from ..simulation.patient import SimulatedPatient, Truth, simulate_ct
from ..simulation.physiology import Bolus
from ..simulation.scanner import Movement
from .perfusion import analyse_perfusion

DEMO = SimulatedPatient(
    head=Head(seed=7, turn_deg=(4.0, -2.0, 8.0), centre_mm=(3.0, -2.0, -4.0), atrophy=0.3),
    lesion=Lesion("left", radius_mm=38.0, core_share=0.6),
    bolus=Bolus(peak_hu=400.0, artery_fill=0.7),
    movement=Movement(drift_mm=0.5, jerk_mm=1.5, tremor_mm=0.05),
    noise_hu=7.0,
)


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
        result = analyse_perfusion(folder / "scan", progress=progress)
        progress("Writing the maps and the report")
        result.write_into(folder, {})
    return result, truth
