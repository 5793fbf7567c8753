"""DSC-MRI through the same command."""

import json
from dataclasses import replace
from functools import cache

import forms
import nibabel
import numpy as np
import pytest
from patients import varied, with_values

from tissuefate import Settings, analyse_perfusion
from tissuefate.image import Grid, Image
from tissuefate.image.grid import rigid_matrix
from tissuefate.io.images import write_image, write_series
from tissuefate.simulation.cohort import CohortPlan, draw_member
from tissuefate.simulation.dwi import simulate_dwi
from tissuefate.simulation.mri import MR_PROTOCOL, Magnet, simulate_mr
from tissuefate.simulation.scanner import Movement

PATIENT = varied(protocol=replace(MR_PROTOCOL, matrix=96, slices=12, frames=34), movement=Movement(0.5, 1.5))
simulated = cache(simulate_mr)


@cache
def clean():
    return analyse_perfusion(simulated(PATIENT)[0])


def notes(result):
    return " ".join(result.summary["notes"])


@pytest.mark.parametrize("magnet", [Magnet(), Magnet(3.0, 0.03)], ids=["1.5 T", "3 T"])
def test_the_lesion_and_blood_volume_are_recovered(magnet):
    scan, truth = simulated(PATIENT, magnet)
    result = analyse_perfusion(scan)
    assert (result.quality, result.side) == ("ok", "left")
    assert result.volumes.hypoperfused_ml == pytest.approx(truth.hypoperfused.volume_ml, rel=0.12)
    healthy = truth.parenchyma - truth.left
    ratio = np.median(result.image("cbv").values_in(healthy)) / np.median(truth.cbv.values_in(healthy))
    assert ratio == pytest.approx(1, abs=0.25)
    assert all(
        step in result.summary["methods"] for step in ("proportional to ΔR2*", "posterior", "natural cubic", "MNI")
    )


def test_a_healthy_head_with_wide_ventricles_has_no_lesion():
    result = analyse_perfusion(simulate_mr(replace(PATIENT, lesion=None, head=replace(PATIENT.head, atrophy=1.0)))[0])
    assert (result.quality, result.side) == ("ok", None)
    assert result.volumes.hypoperfused_ml < 3


# tests/io shows that every form reads as the very same scan.
@pytest.mark.parametrize("name", ["siemens mosaic", "mosaic with times stripped", "bids sidecar"])
def test_a_form_gives_the_clean_result(cli, tmp_path, name):
    (tmp_path / "export").mkdir()
    path, options = forms.SAME_MR[name](simulated(PATIENT)[0], tmp_path / "export")
    assert cli("perfusion", path, "-o", tmp_path / "out", *options).status == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["side"] == "left"
    assert summary["hypoperfused_ml"] == pytest.approx(clean().volumes.hypoperfused_ml, abs=1)


def test_frames_before_the_steady_state_stay_out_of_the_baseline():
    assert clean().contrast.motion.usable.tolist()[:3] == [False, False, True]
    assert np.abs(clean().contrast.tissue[:6]).max() < 0.02 * clean().contrast.tissue.max()


def test_options_supply_what_the_header_lacks():
    scan = simulated(PATIENT)[0]
    times_s = scan.series.times_s
    series = replace(scan.series, times_s=np.broadcast_to(times_s[:, :1], times_s.shape))
    bare = replace(scan, series=series, echo_time_s=None, field_strength_t=None)
    without = analyse_perfusion(bare)
    assert all(option in notes(without) for option in ("--echo-time", "--slice-times"))
    assert without.volumes.hypoperfused_ml == pytest.approx(clean().volumes.hypoperfused_ml, rel=0.2)
    assert "--field-strength" in notes(analyse_perfusion(bare, settings=Settings(method="bsvd", echo_time_ms=45)))
    supplied = Settings(echo_time_ms=45, field_strength_t=1.5, slice_times_s=times_s[0])
    assert analyse_perfusion(bare, settings=supplied).volumes == clean().volumes


def test_an_artery_that_is_linear_is_not_bent():
    # At 3 T the quadratic term rules, so a curve from 1.5 T blood, which is nearly linear, doesn't fit it.
    right, wrong = (
        analyse_perfusion(simulated(PATIENT)[0], settings=Settings(method="bsvd", field_strength_t=field_t))
        for field_t in (1.5, 3)
    )
    assert wrong.volumes.hypoperfused_ml == pytest.approx(right.volumes.hypoperfused_ml, rel=0.15)
    assert all(step in right.summary["methods"] for step in ("Kjølby", "15 %"))


def test_signal_at_or_below_zero_is_left_out_and_counted():
    scan = simulated(PATIENT)[0]
    values = scan.series.values.copy()
    values[12, 6, 40:43, 30:33] = [0, -4, 0]
    result = analyse_perfusion(with_values(scan, values))
    assert "9 brain voxels had a signal at or below zero" in notes(result)
    assert np.isnan(result.working_maps.cbf.values[6, 40:43, 30:33]).all()


def test_the_core_comes_from_a_diffusion_scan_in_another_pose(cli, tmp_path):
    scan, truth = simulated(PATIENT)
    low, high = simulate_dwi(PATIENT.head, Grid.upright((24, 112, 112), (5.0, 2.0, 2.0)), truth.core)
    moved = rigid_matrix(np.radians([4, -3, 6]), np.array([5.0, -7, 4]), np.zeros(3))
    grid = Grid(low.grid.shape, moved @ low.grid.affine)
    write_image(Image(low.values, grid), tmp_path / "b0.nii")
    write_image(Image(high.values, grid), tmp_path / "b1000.nii")
    write_series(scan.series, tmp_path / "dsc.nii")
    dwi = ["--dwi", tmp_path / "b0.nii", "--dwi", tmp_path / "b1000.nii", "--b-values", "0,1000"]
    assert cli("perfusion", tmp_path / "dsc.nii", "-o", tmp_path / "out", *dwi).status == 0
    core, adc, penumbra = (
        nibabel.load(tmp_path / "out" / f"{n}.nii.gz").get_fdata().T for n in ("core", "adc", "penumbra")
    )
    # Cortex that is mixed with CSF stays above the ADC's threshold, however dead it is.
    slow = truth.core.values & (adc < 550)
    assert 2 * (core * slow).sum() / (core.sum() + slow.sum()) > 0.9
    assert (core * truth.core.values).sum() > max(0.95 * core.sum(), 0.6 * truth.core.count)
    assert np.nanmedian(adc[truth.core.values]) < 550
    assert not (core * penumbra).any()
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["core_from"], summary["quality"]) == ("diffusion", "ok")
    assert summary["core_range_ml"][0] < truth.core.volume_ml < summary["core_range_ml"][1] < 1.6 * truth.core.volume_ml
    assert "b1000" not in json.dumps(summary)


def test_a_move_across_thick_slices_costs_no_frame():
    scan, truth = simulate_mr(draw_member(CohortPlan(modality="mr", matrix=80, slices=14, slice_mm=7), 3).patient)
    result = analyse_perfusion(scan)
    assert result.contrast.motion.usable[2:].all()
    assert result.volumes.hypoperfused_ml == pytest.approx(truth.hypoperfused.volume_ml, rel=0.2)
