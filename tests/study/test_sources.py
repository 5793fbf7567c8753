"""Patients who bring other software's maps, diffusion images, drawn masks or a follow-up of their own."""

import nibabel
import numpy as np
import pytest
from studies import accepted_study

from tissuefate import InputError
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask
from tissuefate.io.images import read_image, read_mask, write_image
from tissuefate.io.transforms import read_transform
from tissuefate.lesion.overlap import dice
from tissuefate.patient.imported import measured_parts, off_scale
from tissuefate.study.study import Study
from tissuefate.workflows.prepare import StudySettings, prepare_study


@pytest.fixture
def true(simulated):
    return lambda name: read_image(simulated / "truth/sim001" / f"{name}.nii.gz", Notes())


@pytest.fixture
def prepared(simulated, table, tmp_path):
    """Prepare the first patient's true maps with these cells changed, and give the patient or why they are out."""

    def run(settings=None, **cells):
        row = {"patient": "a"} | {name: simulated / "truth/sim001" / f"{name}.nii.gz" for name in ("cbf", "tmax")}
        for name, cell in cells.items():
            if isinstance(cell, Image | Mask):
                write_image(cell, tmp_path / f"{name}.nii")
            row[name] = f"{name}.nii" if isinstance(cell, Image | Mask) else cell
        study = accepted_study(table(row), tmp_path / "study", settings)
        return study.patients[0] if study.patients else study.left_out[0].reason

    return run


def shifted(image, mm):
    affine = image.grid.affine.copy()
    affine[0, 3] += mm
    return type(image)(image.values, Grid(image.grid.shape, affine))


@pytest.mark.parametrize("filler", [0, -30, np.nan, np.inf, -1000, 4095])
def test_whatever_fills_the_background_and_the_holes_is_not_measured(true, filler):
    clean = {name: true(name) for name in ("cbf", "tmax")}
    stored = {name: Image(np.nan_to_num(i.values, nan=filler), i.grid) for name, i in clean.items()}
    for name, image in measured_parts(stored, {}).items():
        assert np.array_equal(image.values, clean[name].values, equal_nan=True)


def test_a_tmax_of_zero_is_normal_in_measured_tissue_but_not_as_a_hole_in_a_lesion():
    grid = Grid.upright((1, 40, 40), (5, 1, 1))
    cbf, tmax = np.pad(np.full((1, 36, 36), 40.0), [(0, 0), (2, 2), (2, 2)]), np.zeros(grid.shape)
    tmax[0, 10:30, 10:30], tmax[0, 19:21, 19:21], tmax[0, 5, 5], cbf[0, 6, 6] = 9, 0, -1, -3
    maps = measured_parts({"cbf": Image(cbf, grid), "tmax": Image(tmax, grid)}, {})
    assert np.array_equal(
        maps["tmax"].values[0, [0, 4, 5, 20], [0, 4, 5, 20]], [np.nan, 0, np.nan, np.nan], equal_nan=True
    )
    assert np.isnan(maps["cbf"].values[0, 6, 6])


@pytest.mark.parametrize(
    ("name", "factor"),
    [("cbf", 10), ("cbf", 0.1), ("cbv", 10), ("cbv", 100), *(("tmax", f) for f in (10, 1000, 0.1, 1 / 60))],
)
def test_a_scale_that_cant_be_physiological_is_named_with_its_cure(true, name, factor):
    image = true(name)
    assert off_scale({name: image}, image.measured()) == {}
    wrong = off_scale({name: Image(image.values * factor, image.grid)}, image.measured())
    assert f"--{name}-scale {1 / factor:g}." in wrong[name]


def test_a_real_patients_low_flow_is_no_wrong_scale(true):
    """UniToBrain's lowest median CBF is 6, and at an MTT of 5 s that is a CBV of 0.5."""
    brain = true("cbf").measured()
    low = {
        name: Image(true(name).values * median / np.median(true(name).values_in(brain)), brain.grid)
        for name, median in (("cbf", 6), ("cbv", 0.5))
    }
    assert off_scale(low, brain) == {}


@pytest.mark.parametrize("factor", [0.1, 1 / 60])
def test_a_tmax_that_is_too_short_never_reads_as_no_stroke(prepared, true, factor):
    assert "scale is wrong" in prepared(tmax=Image(true("tmax").values * factor, true("tmax").grid))


def test_normal_maps_beside_a_large_infarct_are_flagged(prepared, true):
    normal = Image(true("tmax").values.clip(None, 3.5), true("tmax").grid)
    assert "show no lesion" in " ".join(prepared(tmax=normal, infarct=true("hypoperfused").above(0)).stored.reasons)


def test_isles_2024s_failed_fits_are_no_lesion_and_dont_break_one_up(prepared, true):
    tmax, rng = np.nan_to_num(true("tmax").values, nan=-30), np.random.default_rng(0)
    tmax = np.where((tmax > 0) & (rng.random(tmax.shape) < 1 / 6), rng.uniform(-28, -0.1, tmax.shape), tmax)
    tmax[3] = -30
    mtt = np.nan_to_num(60 * true("cbv").values / true("cbf").values)
    mtt[:, :40], grid = np.where(mtt[:, :40], np.inf, 0), true("tmax").grid
    patient = prepared(tmax=Image(tmax, grid), mtt=Image(mtt, grid), infarct=Mask.empty(grid))
    known, masks = Mask(tmax > 0, grid), patient.masks()
    assert all("counts as not measured" in reason for reason in patient.stored.reasons)
    assert ((patient.maps()["tmax"].measured() | masks.hypoperfused) - known).count == 0
    assert dice(masks.hypoperfused, true("hypoperfused").above(0) & known) > 0.95
    assert np.isnan(patient.maps()["mtt"].values[:, :40]).all()


def test_a_slice_of_zeros_in_tmax_is_missing(true):
    tmax = np.nan_to_num(true("tmax").values)
    tmax[3] = 0
    maps = measured_parts({"cbf": true("cbf"), "tmax": Image(tmax, true("tmax").grid)}, {})
    assert np.flatnonzero(~maps["tmax"].measured().values.any(axis=(1, 2))).tolist() == [3]


def test_another_patients_tmax_is_noticed_by_its_outline_or_its_lesion(prepared, true, simulated):
    assert "different heads" in prepared(tmax=simulated / "truth/sim002/tmax.nii.gz")
    # The same outline, with the stroke on the other side.
    late = Mask(true("hypoperfused").values[:, :, ::-1] > 0, true("tmax").grid) - true("left").above(0)
    elsewhere = Image(np.where(late.values, 10, 2.5), late.grid).within(true("tmax").measured())
    assert "more flow than the opposite" in " ".join(prepared(tmax=elsewhere).stored.reasons)


def test_the_brain_is_no_lesion_but_a_hemisphere_can_be(prepared, true):
    brain = true("brain").above(0)
    assert "infarct mask covers 100%" in prepared(infarct=brain)
    assert "drawn lesion mask covers 100%" in prepared(core=brain)
    assert prepared(infarct=brain & true("left").above(0)).quality == "ok"


def test_a_follow_up_without_a_mask_says_so(prepared, true):
    patient = prepared(followup=true("brain"), followup_transform="identity")
    assert (patient.volumes["infarct_ml"], "has no mask" in patient.stored.reasons[0]) == (None, True)


def test_imported_maps_give_the_true_regions_once_their_scale_is_right(prepared, true):
    tenfold = {name: Image(np.nan_to_num(true(name).values * 10), true(name).grid) for name in ("cbf", "tmax")}
    assert "scale is wrong" in prepared(**tenfold)
    patient = prepared(StudySettings(scales={"tmax": 0.1}), **tenfold)
    masks = patient.masks()
    assert (patient.side, patient.quality) == ("left", "review")
    assert dice(masks.hypoperfused, true("hypoperfused").above(0)) > 0.95
    assert dice(masks.core, true("core").above(0)) > 0.95
    with pytest.raises(InputError, match=r"--cbf-scale 0\.1"):
        patient.maps()["cbf"]
    with pytest.raises(InputError, match="CBV is needed"):
        patient.maps()["cbv"]


def test_imported_maps_can_be_chosen_over_the_scans(prepared, simulated, true):
    patient = prepared(StudySettings(maps="imported"), perfusion=simulated / "scans/sim001/perfusion.nii.gz")
    assert np.array_equal(
        patient.image("tmax").values, true("tmax").within(patient.mask("brain")).values, equal_nan=True
    )
    assert (patient.maps().settings["source"], patient.maps("own").settings["method"]) == ("imported", "bayes")
    assert "has no perfusion scan" in prepared(StudySettings(maps="own"))


def test_the_tables_side_isnt_trusted_on_an_image_that_may_be_mirrored(prepared, true, tmp_path, rows_of):
    for name in ("cbf", "tmax"):
        file = nibabel.Nifti1Image(true(name).values[:, ::-1].T, None)
        file.header.set_zooms(true(name).grid.spacing_mm[::-1])
        file.to_filename(tmp_path / f"bare_{name}.nii")
    patient = prepared(cbf="bare_cbf.nii", tmax="bare_tmax.nii", side="left")
    assert patient.volumes["core_ml"] == pytest.approx(true("core").above(0).volume_ml, rel=0.1)
    assert (patient.masks().healthy.volume_ml > 100, patient.quality) == (True, "ok")
    assert rows_of(tmp_path / "study/patients.csv")[0]["side"] == ""


def test_images_that_dont_fit_the_maps_are_refused(prepared, true, simulated):
    cbf = true("cbf")
    assert "same space" in prepared(tmax=shifted(true("tmax"), 300))
    assert "`brain` column" in prepared(cbf=Image(np.random.default_rng(0).uniform(1, 60, cbf.grid.shape), cbf.grid))
    assert "no brain in HU" in prepared(plain_ct=Image(cbf.values + 1000, cbf.grid))
    assert "`plain_ct` column" in prepared(followup=simulated / "scans/sim001/followup.nii.gz")
    assert "doesn't overlap" in prepared(infarct=shifted(true("infarct").above(0), 300))


def test_a_misplaced_mask_fails_and_a_mirrored_one_is_flagged(prepared, true):
    lesion = true("infarct").above(0)
    assert "infarct lies outside the brain" in prepared(infarct=shifted(lesion, -30))
    assert "drawn core mask lies outside" in prepared(core=shifted(lesion, -30))
    mirrored = Mask(lesion.values[:, :, ::-1], lesion.grid) & true("brain").above(0)
    assert "opposite the admission lesion" in " ".join(prepared(infarct=mirrored).stored.reasons)
    assert "drawn lesion is on the right" in " ".join(prepared(core=mirrored).stored.reasons)


def test_a_failed_alignment_is_out_and_a_given_transform_is_used(prepared, simulated, study, true, tmp_path):
    scans, plain_ct = simulated / "scans", study["sim001"].folder / "baseline.nii.gz"
    followup = read_image(scans / "sim001/followup.nii.gz", Notes())
    mirrored = Image(followup.values[:, :, ::-1], followup.grid)
    assert "Check the registration" in prepared(plain_ct=plain_ct, followup=mirrored)
    np.savetxt(tmp_path / "move.txt", study["sim001"].original_infarct()[1].matrix)
    cells = {name: scans / "sim001" / f"{name}.nii.gz" for name in ("followup", "infarct")}
    assert dice(prepared(**cells, followup_transform="move.txt").infarct().mask, true("infarct").above(0)) > 0.85
    patient = prepared(followup=cells["followup"], infarct=true("infarct").above(0), followup_transform="move.txt")
    assert (patient.quality, dice(patient.infarct().mask, true("infarct").above(0))) == ("review", 1)
    assert "covers 0%" in prepared(**cells, followup_transform="identity")


def test_a_similarity_transform_undoes_a_follow_ups_scale_and_is_stored(prepared, simulated, study, tmp_path):
    followup = read_image(simulated / "scans/sim001/followup.nii.gz", Notes())
    larger = Image(followup.values, Grid(followup.grid.shape, np.diag([1.03, 1.03, 1.03, 1]) @ followup.grid.affine))
    write_image(larger, tmp_path / "larger.nii")
    write_image(Mask.empty(larger.grid), tmp_path / "none.nii")
    cells = {"plain_ct": study["sim001"].folder / "baseline.nii.gz", "followup": "larger.nii", "infarct": "none.nii"}
    for settings, scale in ((None, 1), (StudySettings(followup_model="similarity"), 1 / 1.03)):
        move = prepared(settings, **cells).original_infarct()[1]
        assert np.cbrt(np.linalg.det(move.matrix)) == pytest.approx(scale, abs=0.01)
    assert Study.open(tmp_path / "study").settings["followup_model"] == "similarity"
    with pytest.raises(InputError, match=r"--followup-model.*rigid, similarity"):
        StudySettings(followup_model="affine")


def test_where_the_follow_up_doesnt_reach_fate_is_unknown(prepared, true):
    half = true("cbf").grid.cropped((slice(4), slice(None), slice(None)))
    followup, infarct = true("brain").resampled_to(half), true("infarct").above(0).resampled_to(half)
    seen = prepared(followup=followup, infarct=infarct, followup_transform="identity").infarct().seen
    assert seen.values.any(axis=(1, 2)).tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(("matrix", "cause"), [(np.eye(3), "4 x 4"), (np.diag([-1, 1, 1, 1]), "mirrors")])
def test_a_transform_must_be_one(tmp_path, matrix, cause):
    np.savetxt(tmp_path / "move.txt", matrix)
    with pytest.raises(InputError, match=cause):
        read_transform(tmp_path / "move.txt")


def test_the_real_isles_2018_patient_goes_as_far_as_its_maps_allow(public_data, tmp_path):
    (patient,) = accepted_study(public_data / "isles2018", tmp_path / "study")
    assert patient.volumes["infarct_ml"] == pytest.approx(11.5, abs=0.1)
    assert (patient.volumes["core_ml"], patient.maps().off_scale, patient.quality) == (None, {}, "ok")
    stored = read_image(next((public_data / "isles2018").glob("*CBF*")), Notes()).resampled_to(patient.grid)
    cbf = patient.maps()["cbf"]
    assert cbf.values_in(cbf.measured()) == pytest.approx(stored.values_in(cbf.measured()) / 10, rel=1e-3)
    assert "lack Tmax" in " ".join(patient.stored.notes)
    with pytest.raises(InputError, match="Tmax is needed"):
        patient.maps()["tmax"]


def test_a_real_patient_with_diffusion_alone_gets_a_core_and_no_penumbra(public_data, table, tmp_path):
    files = {
        name: public_data / f"isles2022/sub-strokecase0009_ses-0001_{name}.nii.gz" for name in ("dwi", "adc", "msk")
    }
    (patient,) = accepted_study(table({"patient": "a", **files}), tmp_path / "study")
    masks = patient.masks()
    assert dice(masks.core, read_mask(files["msk"], patient.grid, Notes())) > 0.3
    assert masks.penumbra is None
    assert 650 < np.median(patient.adc().values_in(patient.anatomy().parenchyma)) < 1000
    with pytest.raises(InputError, match="no perfusion scan or maps"):
        patient.maps()


def test_the_real_mri_patient_is_refused_until_its_voxel_size_is_written_in(public_data, table, tmp_path):
    names = {"mtt": "MTT_t0", "ttp": "TTP_t0", "core": "MASK_DWI_t0", "infarct": "MASK_T2_FLAIR_t2"}
    files = {column: public_data / "mri-with-follow-up" / f"{name}.nii" for column, name in names.items()}
    assert "no voxel size" in prepare_study(table({"patient": "a", **files}), tmp_path / "study").failures["a"]

    volumes = {column: nibabel.load(path).get_fdata()[..., 0] for column, path in files.items()}
    volumes["brain"] = nibabel.load(public_data / "mri-with-follow-up/DWI_t0.nii").get_fdata()[..., 0] > 60
    for column, values in volumes.items():
        nibabel.Nifti1Image(values.astype("f4"), np.diag([1.875, 1.875, 6, 1])).to_filename(tmp_path / f"{column}.nii")
    row = {"patient": "a"} | {column: f"{column}.nii" for column in volumes}
    (patient,) = accepted_study(table(row), tmp_path / "study")
    for column in ("core", "infarct"):
        assert patient.volumes[f"{column}_ml"] == pytest.approx(
            (volumes[column] > 1).sum() * 1.875**2 * 0.006, abs=0.01
        )
    assert "lack CBF and Tmax" in " ".join(patient.stored.notes)
