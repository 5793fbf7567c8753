"""The steps from a scan to a patient, and what a user can put in their place."""

import pickle
import tempfile
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from patients import STROKE, analysed, simulated

import tissuefate as tf
from tissuefate import InputError, Patient, Settings
from tissuefate.image import Mask
from tissuefate.image.quantities import QUANTITIES, Quantity
from tissuefate.perfusion.deconvolution import HAEMATOCRIT_OVER_DENSITY
from tissuefate.study.cohort import Row
from tissuefate.study.layout import Entry
from tissuefate.study.preparation.task import Task


@cache
def conventional():
    return analysed(STROKE, method="bsvd")


def shifted(curves, aif, times_s, by=0):
    """An exponential residue whose flow is the curve's area over the AIF's, in 4 s."""
    return np.outer(curves.sum(axis=1) / aif.sum() / 4, np.roll(np.exp(-times_s / 4), by))


def test_the_steps_give_the_whole_run_s_result():
    corrected = tf.perfusion.correct_motion(tf.read_scan(simulated(STROKE)[0]))
    maps = tf.perfusion.compute_maps(corrected, tf.perfusion.select_aif(corrected), method="bsvd")
    assert tf.analyse_maps(maps).summary == conventional().summary
    with pytest.raises(InputError, match="other maps"):
        tf.analyse_maps(maps, settings=Settings(rule="tissue"))
    with pytest.raises(InputError, match="already found"):
        tf.analyse_perfusion(corrected, settings=Settings(brain_mask=conventional().mask("brain")))


def test_a_brain_with_no_tissue_to_pool_is_refused():
    corrected = conventional().corrected
    all_csf = replace(corrected, contrast=replace(corrected.contrast, fluid=corrected.contrast.brain))
    with pytest.raises(InputError, match="No brain was found"):
        tf.perfusion.compute_maps(all_csf)


def test_a_result_s_own_aif_and_vof_go_back_in():
    first = conventional()
    times_s, artery, corrected = first.curves["time_s"], first.curves["artery"], first.corrected
    for given in ((times_s, artery), artery, artery[::2]):
        aif = tf.perfusion.select_aif(corrected, given)
        assert np.abs(aif.curve - artery).max() < 0.03 * artery.max()
    assert tf.perfusion.select_aif(corrected, first.to_nibabel("aif")).where.count == first.parts["aif"].count
    vof = tf.perfusion.select_vof(corrected, given=first.mask("vof"))
    assert vof.curve.max() == pytest.approx(first.curves["vein"].max(), rel=0.05)
    for wrong in ((times_s[::-1], artery), (times_s, artery[1:]), artery * np.nan):
        with pytest.raises(InputError, match="finite values"):
            Settings(aif=wrong)


@pytest.mark.parametrize("method", ["bsvd", "osvd", "ssvd", "nlr", shifted])
def test_a_voxel_s_residue_gives_its_flow_and_fits_its_curve(method):
    maps = tf.perfusion.compute_maps(conventional().corrected, conventional().working_maps.aif, method=method)
    healthy = np.argwhere(
        (conventional().working_anatomy.parenchyma.eroded(4) - conventional().working_anatomy.left).values
    )
    z, y, x = healthy[len(healthy) // 2]
    voxel = maps.voxel(x, y, z)
    assert 6000 * HAEMATOCRIT_OVER_DENSITY * voxel.residue.max() == pytest.approx(maps.cbf.values[z, y, x], rel=0.01)
    assert np.corrcoef(voxel.fit, voxel.denoised)[0, 1] > 0.8
    with pytest.raises(InputError, match="outside the brain"):
        maps.voxel(-1, 0, 0)


def test_a_user_s_method_is_read_as_flow_times_the_residue(tmp_path):
    times_s = np.arange(40.0)
    aif = times_s**3 * np.exp(-times_s / 1.5)
    found = tf.perfusion.deconvolve(0.04 * aif, aif, times_s, lambda *given: shifted(*given, by=3))
    assert (found.cbf, found.cbv, round(float(found.tmax))) == pytest.approx((60, 4, 3))
    with pytest.raises(InputError, match="shaped like the curves"):
        tf.perfusion.deconvolve(aif, aif, times_s, lambda curves, *_: curves[:, 1:])
    assert pickle.loads(pickle.dumps(Settings(method=shifted))).method.function is shifted
    with pytest.raises(InputError, match="isn't stored"):
        tf.analyse_perfusion(tmp_path, settings=Settings(method="own:shifted"))

    def hashed(by):
        settings = tf.StudySettings(perfusion=Settings(method=lambda *given: shifted(*given, by=by)))
        return Task(Row(Entry(id="a", person="a"), {}, tmp_path), settings, tmp_path).preparation

    assert hashed(1) == hashed(1) != hashed(2)


def test_imported_maps_in_memory_give_a_patient_without_touching_the_disk(monkeypatch, tmp_path):
    first = conventional()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "none"))
    monkeypatch.setitem(QUANTITIES, "rate", Quantity("Rate", "1/s", (0, 1), formula=lambda cbf: cbf / 6000))
    maps = {"cbf": first.to_nibabel("cbf"), "tmax": first.image("tmax")}
    patient = tf.analyse_maps(maps, tmp_path / "out")
    assert patient.volumes.hypoperfused_ml == pytest.approx(first.volumes.hypoperfused_ml, rel=0.15)
    assert [patient.summary[name] for name in ("side", "core_range_ml", "cbv_index")] == ["left", None, None]
    assert "on the imported maps" in patient.summary["methods"]
    assert (tmp_path / "out" / "rate.nii.gz").exists()
    assert "maps for a penumbra are missing" in tf.analyse_maps({"cbf": maps["cbf"]}).report()
    with pytest.raises(InputError, match="isn't an image"):
        tf.analyse_maps({"cbf": 3})

    lesion = patient.mask("hypoperfused")
    lower = Mask(lesion.values & (np.arange(len(lesion.values)) < 4)[:, None, None], lesion.grid)
    rest = tf.analyse_maps(maps, settings=Settings(ignore=lower))
    assert np.array_equal(rest.mask("hypoperfused").values, (lesion - lower).values)


def test_a_saved_patient_loads_whole(tmp_path):
    first = conventional()
    first.save(tmp_path / "first")
    loaded = Patient.load(tmp_path / "first")
    assert (loaded.summary, loaded.volumes, repr(loaded)) == (first.summary, first.volumes, repr(first))
    assert loaded.curves["artery"] == pytest.approx(first.curves["artery"], rel=1e-6)
    loaded.save(tmp_path / "second")
    for path in (tmp_path / "first").glob("*.nii.gz"):
        assert path.read_bytes() == (tmp_path / "second" / path.name).read_bytes(), path.name
    with pytest.raises(InputError, match="no curves"):
        loaded.voxel(0, 0, 0)
    with pytest.raises(InputError, match="no mask"):
        loaded.mask("cbf")
    (tmp_path / "first" / "hemispheres.nii.gz").unlink()
    with pytest.raises(InputError, match="holds no result"):
        Patient.load(tmp_path / "first")
