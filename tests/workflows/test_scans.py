"""Hard scans: each gives the right answer, or says why it can't."""

import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from patients import STROKE, analysed, bolus_through, motion_left_mm, simulated, varied, with_values
from scipy import ndimage

from tissuefate import analyse_perfusion
from tissuefate.simulation.scanner import Movement

RIGHT = {
    "ordinary": STROKE,
    "on the right": varied(lesion={"side": "right"}),
    "off-centre and turned by 20 degrees": varied(head={"turn_deg": (0, 4, -20), "centre_mm": (14, 9, 6)}),
    "two slices": varied(protocol={"slices": 2, "slice_mm": 10.0}),
    "four slices": varied(protocol={"slices": 4}),
    "thin slices": varied(protocol={"slices": 40, "slice_mm": 1.0}),
    "shuttle": varied(protocol={"order": "shuttle", "interval_s": 2.8, "frames": 19}),
    "half-second cine": varied(protocol={"interval_s": 0.5, "frames": 89}),
    "bolus by the second frame": varied(bolus={"peak_s": 9.5}),
    "late and wide bolus": varied(bolus={"peak_s": 34.0, "width_s": 25.0, "peak_hu": 250.0}, protocol={"frames": 40}),
    "15 HU of noise": varied(noise_hu=15.0, protocol={"matrix": 200}),
    "sudden move": varied(movement=Movement(jerk_mm=4.0), protocol={"slices": 14}),
}


@pytest.mark.parametrize("patient", RIGHT.values(), ids=RIGHT)
def test_side_volume_mask_and_midline_are_right(patient):
    result, truth = analysed(patient), simulated(patient)[1]
    assert (result.quality, result.side) == ("ok", truth.side), result.summary["notes"]
    assert result.volumes.hypoperfused_ml == pytest.approx(truth.hypoperfused.volume_ml, rel=0.15, abs=6)
    brain = result.image("brain")
    assert 2 * (brain & truth.brain).count / (brain.count + truth.brain.count) > 0.95
    left = result.contrast.midline.left(brain.grid)
    assert np.mean((left.values != truth.left.values)[brain.values]) < 0.025


HEALTHY = {
    "plain": varied(lesion=None),
    "wide ventricles": varied(lesion=None, head={"atrophy": 1.0}),
    "old cavity": varied(lesion=None, head={"cavity": (42.0, -5.0, 10.0, 20.0)}),
    "noisy and moving": varied(lesion=None, noise_hu=15.0, movement=Movement(1.0, 3.0), protocol={"matrix": 200}),
}


@pytest.mark.parametrize("patient", HEALTHY.values(), ids=HEALTHY)
def test_no_stroke_gives_no_side_and_next_to_no_volume(patient):
    result = analysed(patient)
    assert (result.quality, result.side, result.volumes.core_ml) == ("ok", None, 0)
    assert result.volumes.hypoperfused_ml < 3


def test_an_old_cavity_beside_a_stroke_is_not_core():
    patient = varied(head={"cavity": (-40.0, -10.0, 8.0, 14.0)})
    result, truth = analysed(patient), simulated(patient)[1]
    cavity = (truth.brain - truth.parenchyma).eroded(4.0, in_plane=True) & truth.hypoperfused.dilated(12.0)
    assert cavity.volume_ml > 2
    assert (result.image("hypoperfused") & cavity).volume_ml < 0.1


DOUBTFUL = {
    "no contrast": (varied(bolus={"peak_hu": 0.0}), "failed", "No contrast"),
    "two boluses": (varied(bolus={"second_after_s": 22.0}, protocol={"frames": 34}), "review", "rises twice"),
    "no artery": (varied(bolus={"artery_fill": 0.0}), "failed", "No artery"),
    "violent motion": (varied(movement=Movement(tremor_mm=9.0)), None, "[Mm]otion"),
    "a move across thick slices at the artery's peak": (
        varied(movement=Movement(jerk_mm=4.0, jerk_s=14.0), protocol={"slice_mm": 10.0}),
        "review",
        "may read too large",
    ),
    "ends before the vein": (varied(protocol={"frames": 14}), "review", "absolute CBF and CBV"),
    "ends at the peak": (varied(protocol={"frames": 11}), "failed", "ends too soon"),
}


@pytest.mark.parametrize(("patient", "quality", "reason"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_bad_scan_is_flagged_with_its_reason(patient, quality, reason):
    summary = analysed(patient).summary
    assert summary["quality"] in ([quality] if quality else ["review", "failed"]), summary["notes"]
    assert re.search(reason, " ".join(summary["reasons"]))
    assert (summary["core_ml"] is None) == (summary["quality"] == "failed")


@pytest.mark.parametrize("first", [6, 8, 12])
def test_a_scan_that_starts_after_the_bolus_is_flagged(first):
    scan = simulated(STROKE)[0]
    late = replace(scan.series, values=scan.series.values[first:], times_s=scan.series.times_s[:-first])
    assert analyse_perfusion(replace(scan, series=late)).quality != "ok"


def test_a_scale_that_no_brain_has_is_flagged():
    scan = simulated(STROKE)[0]
    start = scan.series.values[:4].mean(axis=0)
    dim_vessels = start + np.tanh((scan.series.values - start) / 70) * 70
    reasons = analyse_perfusion(with_values(scan, dim_vessels.astype(np.float32))).summary["reasons"]
    assert any("CBV comes out at" in reason for reason in reasons)


def test_a_mask_that_breaks_off_is_flagged():
    scan = simulated(STROKE)[0]
    values = scan.series.values.copy()
    values[:, 5:] += 90
    assert "changes abruptly" in " ".join(analyse_perfusion(with_values(scan, values)).summary["reasons"])


def test_a_scan_of_air_fails():
    scan = simulated(STROKE)[0]
    result = analyse_perfusion(with_values(scan, np.full_like(scan.series.values, -1000)))
    assert result.quality == "failed"
    assert "No brain" in result.report()


def test_a_frame_smeared_by_motion_is_left_out():
    scan = simulated(STROKE)[0]
    values = scan.series.values.copy()
    values[17] = ndimage.uniform_filter1d(values[17], 11, axis=2)
    result = analyse_perfusion(with_values(scan, values))
    assert np.flatnonzero(~result.contrast.motion.usable).tolist() == [17]
    assert result.volumes.hypoperfused_ml == pytest.approx(analysed(STROKE).volumes.hypoperfused_ml, abs=3)


@pytest.mark.parametrize(("frames", "quality"), [(slice(7, 9), "review"), (slice(6, 11), "failed")])
def test_frames_lost_during_the_first_pass_are_flagged(frames, quality):
    scan = simulated(STROKE)[0]
    values = scan.series.values.copy()
    values[frames] = ndimage.uniform_filter1d(values[frames], 11, axis=3)
    remarks = analyse_perfusion(with_values(scan, values)).notes.remarks
    assert [note.quality for note in remarks if "first pass" in note.text] == [quality]


def test_five_mm_of_sudden_motion_leaves_under_a_third_of_a_mm_despite_the_holder():
    patient = varied(movement=Movement(jerk_mm=5.0), protocol={"slices": 12, "matrix": 200})
    assert motion_left_mm(analysed(patient), simulated(patient)[1]).max() < 0.3


def test_shuttle_slabs_show_no_step_in_tmax():
    def step_s(order):
        patient = varied(lesion=None, protocol={"order": order, "interval_s": 2.8, "frames": 19})
        medians = np.nanmedian(analysed(patient).working_maps.tmax.values, axis=(1, 2))
        return medians[4:].mean() - medians[:4].mean()

    assert step_s("shuttle") == pytest.approx(step_s("together"), abs=0.2)


def test_absolute_cbv_survives_partial_volume_in_the_artery():
    patient = varied(bolus={"artery_fill": 0.3})
    truth, cbv = simulated(patient)[1], analysed(patient).image("cbv")
    healthy = truth.parenchyma - truth.left
    assert np.median(cbv.values_in(healthy)) == pytest.approx(np.median(truth.cbv.values_in(healthy)), rel=0.2)


def ellipsoid_head(core_flow):
    """Smooth shapes and another tissue model, with a right-sided lesion that reaches the skull."""
    z, y, x = (np.indices((10, 128, 128)).T * (5, 1.8, 1.8) - (22.5, 114.3, 114.3)).T
    radius = np.sqrt((x / 66) ** 2 + (y / 84) ** 2 + (z / 66) ** 2)
    ct = np.select([radius < 1, radius < 1.1, radius < 1.18], [35.0, 1000, 30], -1000)
    ventricles = ((np.abs(x) - 9) / 5) ** 2 + (y / 25) ** 2 + (z / 12) ** 2 < 1
    distance = np.sqrt((x + 50) ** 2 + y**2 + z**2)
    tissue = (radius < 1) & ~ventricles
    lesion, core = tissue & (distance < 32), tissue & (distance < 22)
    artery, vein = np.hypot(x - 25, y + 30) < 2.5, np.hypot(x, y - 70) < 4
    cbf = np.select([artery | vein, core, lesion, tissue], [1e5, core_flow, 25, 50])
    cbv = np.select([artery, vein, core, tissue], [35, 70.5, core_flow / 6, 3.5])
    delay_s = np.select([artery, vein, lesion], [0, 6, 7], 0.5)
    return bolus_through(np.where(ventricles, 5, ct), cbf, cbv, delay_s, (5, 1.8, 1.8)), lesion, core


@pytest.mark.parametrize("core_flow", [6.0, 0.0])
def test_a_head_from_another_model_is_measured_even_where_no_blood_arrives(core_flow):
    scan, lesion, core = ellipsoid_head(core_flow)
    result, ml = analyse_perfusion(scan), scan.series.grid.voxel_ml
    assert (result.quality, result.side) == ("ok", "right")
    assert result.volumes.hypoperfused_ml == pytest.approx(lesion.sum() * ml, rel=0.1)
    assert result.volumes.core_ml == pytest.approx(core.sum() * ml, rel=0.25)


@pytest.fixture(scope="module")
def real_head(public_data):
    """CT, RAPID's CBF and CBV, the experts' lesion, and two arteries and a sinus, which are drawn in."""
    ct, cbf, cbv, lesion = (
        nibabel.load(next((public_data / "isles2018").glob(f"*.O.{kind}.*.nii"))).get_fdata().T
        for kind in ("CT", "CT_CBF", "CT_CBV", "OT")
    )
    _, y, x = np.indices(ct.shape)
    vessels = [np.hypot(np.abs(x - 128) - 38, y - 135) < 2, np.hypot(x - 128, y - 70) < 3]
    return ct, cbf / 10, cbv / 10, lesion > 0, vessels


def scan_of(ct, cbf, cbv, delay_s, vessels):
    flow, volume = np.select(vessels, [1e5, 1e5], cbf), np.select(vessels, [30, 70.5], cbv)
    return bolus_through(ct, flow, volume, np.select(vessels, [0, 6], delay_s), (5, 0.977, 0.977))


def test_a_real_patients_flow_pattern_is_recovered(real_head):
    ct, cbf, cbv, _, vessels = real_head
    found = analyse_perfusion(scan_of(ct, cbf, cbv, 1, vessels)).image("cbf").values
    compared = np.isfinite(found) & (cbf > 0) & ~ndimage.binary_dilation(np.any(vessels, axis=0), iterations=3)
    assert compared.sum() > 0.85 * ((cbf > 0) & (ct < 100)).sum()
    assert np.corrcoef(found[compared], cbf[compared])[0, 1] > 0.94


def test_a_real_lesion_in_a_real_head_is_measured(real_head):
    ct, cbf, _, core, vessels = real_head
    hu, ml = ndimage.gaussian_filter(ct, (0, 1, 1)), 5 * 0.977**2 / 1000
    grey, tissue = (
        np.clip((hu - np.median(hu[cbf > 0])) / 10 + 0.5, 0, 1),
        np.clip((hu - 8) / 12, 0, 1) * (cbf > 0) * (ct < 70),
    )
    lesion = ndimage.distance_transform_edt(~core, (5, 0.977, 0.977)) < 16
    flow = (25 + 35 * grey) * tissue * np.select([core, lesion], [0.18, 0.55], 1)
    volume = (2.1 + 1.9 * grey) * tissue * np.where(core, 0.45, 1)
    result = analyse_perfusion(scan_of(ct, flow, volume, np.where(lesion, 5, 0.5), vessels))
    assert result.quality == "ok"
    true_ml = [(region & (tissue > 0.5)).sum() * ml for region in (core, lesion)]
    assert [result.volumes.core_ml, result.volumes.hypoperfused_ml] == pytest.approx(true_ml, rel=0.15)
