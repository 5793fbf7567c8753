from dataclasses import fields

import numpy as np
import pytest

from tissuefate import InputError
from tissuefate.base.jobs import Crashed
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image
from tissuefate.io.images import read_image, write_image
from tissuefate.lesion.overlap import dice
from tissuefate.simulation.cohort import draw_member
from tissuefate.simulation.fate import Course, draw_infarct, infarct_probability, null_probability
from tissuefate.simulation.patient import Truth
from tissuefate.study import Study
from tissuefate.workflows.compare import compare_maps
from tissuefate.workflows.simulate import CohortPlan, simulate_cohort


@pytest.fixture
def truth(simulated):
    names = [field.name for field in fields(Truth) if field.name not in ("side", "poses")]
    images = {name: read_image(simulated / "truth/sim001" / f"{name}.nii.gz", Notes()) for name in names}
    masks = {name: images[name].above(0) for name in ("brain", "parenchyma", "left", "hypoperfused", "core")}
    return Truth(side="left", poses=None, **images | masks)


def test_the_law_is_fixed():
    """Models are judged against it, so a change must be deliberate."""
    grid = Grid.upright((1, 1, 3), (5, 1, 1))
    rcbf, tmax, white = (Image(np.array([[row]]), grid) for row in ([0.52, 0.108, 1.3], [10, 20, 3], [0, 1, 0]))
    truth = Truth(**{field.name: None for field in fields(Truth)} | {"white_share": white, "tmax": tmax, "rcbf": rcbf})
    assert infarct_probability(truth, Course(180, 60)).values.ravel() == pytest.approx([0.5, 0.94785, 0], abs=1e-5)


def test_core_dies_and_penumbra_depends_on_time(truth):
    early, late, never = (infarct_probability(truth, c) for c in (Course(60, 60), Course(400, 60), Course(60, None)))
    penumbra = [probability.values_in(truth.hypoperfused - truth.core).mean() for probability in (early, late, never)]
    assert penumbra == sorted(penumbra)
    assert penumbra[2] > 3 * penumbra[0]
    assert early.values_in(truth.core).mean() > 0.6
    assert never.values_in(~truth.left).max() < 0.02


def test_voxels_die_as_often_as_their_probability_says():
    grid = Grid.upright((6, 24, 24), (5, 3, 3))
    probability = Image(np.broadcast_to(np.linspace(0, 1, 24), grid.shape), grid)
    share = np.mean([draw_infarct(probability, seed).values for seed in range(400)], axis=(0, 1, 2))
    assert share == pytest.approx(np.linspace(0, 1, 24), abs=0.03)


def test_under_the_null_core_dies_no_more_often_than_healthy_tissue(truth):
    chance = null_probability(truth)
    regions = (truth.core, truth.hypoperfused, truth.parenchyma - truth.hypoperfused & truth.left)
    assert len(np.unique(np.concatenate([chance.values_in(region) for region in regions]))) == 1


def test_a_patient_doesnt_depend_on_the_cohorts_size():
    assert draw_member(CohortPlan(patients=3), 2) == draw_member(CohortPlan(patients=90), 2)
    assert draw_member(CohortPlan(seed=1), 0).seed != draw_member(CohortPlan(), 1).seed


def test_an_mri_cohort_is_prepared_with_its_core_from_diffusion(tmp_path, cli):
    size = ("--patients", 1, "--seed", 6, "--matrix", 96, "--slices", 8, "--followup", "none", "--true-maps")
    assert cli("simulate", "-o", tmp_path / "cohort", "--modality", "mr", "--no-masks", "--null", *size).status == 0
    # The head lay elsewhere for the diffusion scan, on which the infarct is drawn.
    for name in ("dwi", "adc", "infarct"):
        image = read_image(path := tmp_path / f"cohort/scans/sim001/{name}.nii.gz", Notes())
        write_image(Image(image.values, Grid(image.grid.shape, image.grid.affine + 12 * np.eye(4, k=3))), path)
    assert cli("prepare", tmp_path / "cohort/cohort.csv", "-o", tmp_path / "study").status == 0
    (patient,) = Study.open(tmp_path / "study", include_review=True)
    true_core = read_image(tmp_path / "cohort/truth/sim001/core.nii.gz", Notes()).above(0)
    assert (patient.modality, patient.masks().drawn) == ("mr", ())
    # At this size, voxels at the core's edge are partly normal.
    assert patient.volumes["core_ml"] == pytest.approx((true_core & patient.adc().below(550)).volume_ml, rel=0.05)
    assert patient.volumes["core_ml"] > 0.5 * true_core.volume_ml
    assert np.median(patient.adc().values_in(true_core)) == pytest.approx(450, rel=0.15)
    true_infarct = read_image(tmp_path / "cohort/truth/sim001/infarct.nii.gz", Notes()).above(0)
    assert dice(patient.infarct().mask, true_infarct) > 0.9
    # Both sets of maps would share the core from diffusion, so it says nothing about their agreement.
    assert list(compare_maps(tmp_path / "study").tables["volumes"]["region"]) == ["hypoperfused"]


def test_what_cant_be_simulated_is_refused(tmp_path, monkeypatch):
    for plan in ({"patients": 0}, {"matrix": 4096}, {"modality": "pet"}):
        with pytest.raises(InputError, match=f"--{next(iter(plan))}"):
            CohortPlan(**plan)
    monkeypatch.setattr("tissuefate.workflows.simulate.run_jobs", lambda *_, **__: [(0, Crashed())])
    with pytest.raises(InputError, match="memory"):
        simulate_cohort(tmp_path / "cohort")
    assert not (tmp_path / "cohort").exists()
