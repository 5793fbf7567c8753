"""format-1.zip is a tiny simulated study that 0.1.0 prepared, with its pages emptied. Never remake it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tissuefate import Study, analyse_evolution


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "study")
    return tmp_path / "study"


def test_a_study_of_format_1_opens_whole(released):
    (patient,) = Study.open(released)
    assert (patient.side, patient.group, patient.clinical["nihss"]) == ("left", "IAR", 16)
    volumes = [
        patient.masks().hypoperfused.volume_ml,
        patient.masks(drawn=False).hypoperfused.volume_ml,
        patient.infarct().mask.volume_ml,
        patient.original_infarct()[0].volume_ml,
        patient.anatomy().hemisphere("left").volume_ml,
    ]
    assert volumes == pytest.approx([76.59, 62.12, 17.82, 17.82, 363.95], abs=0.01)
    tmax_s = [np.nanmean(patient.maps(source)["tmax"].values) for source in (None, "imported", "nlr")]
    assert tmax_s == pytest.approx([3.899, 3.995, 3.591], abs=0.01)
    assert np.nanmean(patient.series().curves()) == pytest.approx(38.459, abs=0.001)
    assert np.nanmean(patient.atlas().white_matter.values) == pytest.approx(0.3864, abs=1e-4)


def test_a_study_of_format_1_can_be_analysed(released, tmp_path):
    (patient,) = analyse_evolution(released, tmp_path / "out").findings.patients
    assert sum(ml for (_, fate), ml in patient.flows_ml.items() if fate == "infarcted") == pytest.approx(17.8, abs=0.5)
