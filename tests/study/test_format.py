"""format-1.zip is a tiny simulated study that 0.1.0 prepared, with its pages emptied. Never remake it."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tissuefate import InputError, Patient, Study, analyse_evolution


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
    regions = analyse_evolution(released, tmp_path / "out").tables["regions"].set_index("region")
    assert regions["untrimmed_ml"].filter(like="infarcted").sum() == pytest.approx(17.8, abs=0.5)


def test_a_study_hands_out_the_same_patient_as_one_scan_gives(released, tmp_path):
    (patient,) = Study.open(released)
    loaded, file = Patient.load(patient.folder), nibabel.load(patient.folder / "tmax.nii.gz")
    assert type(patient) is type(loaded) is Patient
    assert patient.volumes.core_ml == patient.volumes["core_ml"] == round(patient.masks().core.volume_ml, 2)
    assert patient.summary["hypoperfused_ml"] == loaded.volumes.hypoperfused_ml == pytest.approx(62.12, abs=0.01)
    in_infarct_s = patient.image("tmax").values_in(patient.infarct().mask).mean()
    for one in (patient, loaded):
        np.testing.assert_array_equal(one.to_nibabel("tmax").get_fdata(), file.get_fdata())
        assert one.maps()["tmax"].values_in(one.infarct().mask).mean() == pytest.approx(in_infarct_s)
        assert one.anatomy().hemisphere("left").volume_ml == pytest.approx(363.95, abs=0.01)
    assert patient.plot("cbf", slices=1).axes
    patient.save(tmp_path / "copy")
    assert "62" in (tmp_path / "copy" / "report.html").read_text()
    other = patient.read_as("nlr", "syngo")
    assert np.nanmean(other.image("tmax").values) == pytest.approx(3.591, abs=0.01)
    with pytest.raises(InputError, match="without read_as"):
        other.to_pandas()
