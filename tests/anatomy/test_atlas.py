import numpy as np
import pytest

from tissuefate.anatomy.atlas import atlas_transform, fit_atlas
from tissuefate.anatomy.atlas_regions import REGIONS, nearest_labels, nine_regions
from tissuefate.anatomy.ct_brain import ct_brain
from tissuefate.anatomy.templates import mni_image
from tissuefate.base.errors import InputError
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask
from tissuefate.io.images import read_image
from tissuefate.simulation.head import Head
from tissuefate.workflows.diffusion import analyse_diffusion

HEAD = Head(5, turn_deg=(-12, 4, 20), centre_mm=(6, -5, 0))
LANDMARKS = {
    "caudate": (13, 14, 9), "cerebellum": (28, -62, -36), "frontal": (30, 44, 24), "insula": (39, 4, -2),
    "occipital": (18, -92, 4), "parietal": (40, -54, 48), "putamen": (25, 4, 0), "temporal": (58, -18, -14),
    "thalamus": (11, -19, 7),
}  # fmt: skip


@pytest.fixture(scope="module")
def slab():
    tissues = HEAD.tissues(Grid.upright((16, 120, 120), (2.5, 1.8, 1.8)))
    return tissues.plain_ct(), Mask(tissues.intracranial > 0.5, tissues.grid), tissues


@pytest.mark.parametrize("side", [-1, 1])
def test_landmarks_lie_in_their_regions(side):
    labels = nearest_labels(nine_regions(), np.array(list(LANDMARKS.values())) * [side, 1.0, 1])
    assert [REGIONS[label] for label in labels] == list(LANDMARKS)


def test_the_labels_fit_our_template_though_drawn_on_another():
    labels = nine_regions()
    cortex = (labels.above(2.5)).points()[::20]
    shifts = 2.0 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    grey = [np.nanmean(mni_image("gm").at(cortex + shift)) for shift in shifts]
    assert np.argmax(grey) == 0
    assert grey[0] > 2 / 3


def test_a_turned_ct_slab_gets_its_true_place_and_a_region_everywhere(slab):
    ct, brain, tissues = slab
    notes = Notes()
    fit = fit_atlas(ct, brain, notes)
    assert np.linalg.norm(fit.to_patient.inverse()(brain.points()) - tissues.mni[brain.values], axis=1).mean() < 4
    assert np.array_equal(fit.regions.above(0).values, brain.values)
    assert np.corrcoef(fit.white_matter.values_in(brain), tissues.shares["white"][brain.values])[0, 1] > 0.75
    assert notes.quality == "ok"


def test_a_users_atlas_keeps_its_numbers_and_its_sides(slab):
    ct, brain, tissues = slab
    template = mni_image("t1").binned((3, 3, 3))
    x = template.grid.to_world(np.indices(template.grid.shape).transpose(1, 2, 3, 0))[..., 0]
    own = Image(np.where(x < 0, 1001, 7) * (template.values > 0.3), template.grid)
    fit = fit_atlas(ct, brain, Notes(), labels=own)
    assert fit.names == {7: "7", 1001: "1001"}
    assert np.mean((fit.regions.values_in(brain) == 1001) == (tissues.mni[brain.values, 0] < 0)) > 0.97


def test_refusals_and_doubts(slab):
    ct, brain, _ = slab
    with pytest.raises(InputError, match="isn't a label image"):
        fit_atlas(ct, brain, Notes(), labels=mni_image("gm"))
    labels = nine_regions()
    with pytest.raises(InputError, match="in MNI space"):
        fit_atlas(ct, brain, Notes(), labels=Image(labels.values, Grid(labels.grid.shape, np.eye(4))))
    with pytest.raises(InputError, match="empty"):
        fit_atlas(ct, Mask.empty(ct.grid), Notes())
    notes, shrunk = Notes(), Grid(ct.grid.shape, np.diag([0.5, 1, 1, 1]) @ ct.grid.affine)
    atlas_transform(Image(ct.values, shrunk), Mask(brain.values, shrunk), notes)
    assert notes.quality == "review"
    assert any("slab is thin" in note.text for note in notes.remarks)


@pytest.mark.parametrize("case", [1, 2, 9])
def test_the_atlas_lands_on_the_structures_of_a_real_adc(public_data, case):
    result = analyse_diffusion(adc=next(public_data.glob(f"isles2022/*000{case}_*_adc.nii.gz")))
    adc, atlas = result.maps.adc, result.atlas
    ball = np.random.default_rng(0).uniform(-2, 2, (50, 3))

    def around(point):
        return np.median(adc.at(atlas.to_patient(point + ball)))

    for side in (-1, 1):
        assert around((8 * side, -5, 23)) > 2000, "the body of the lateral ventricle"
        assert around((25 * side, 4, 0)) < 1000, "the putamen"
        assert around((14 * side, -20, 5)) < 1100, "the thalamus"
        assert around((24 * side, -56, -36)) < 1000, "the cerebellum"
    assert around((0, -46, -30)) > 1500, "the fourth ventricle"
    white, other = atlas.white_matter.above(0.9), atlas.white_matter.below(0.1)
    assert (white & result.maps.csf).count / white.count < 0.6 * (other & result.maps.csf).count / other.count


def test_a_real_ct_slab_is_placed_as_its_whole_head_is(public_data):
    ct = read_image(public_data / "head-ct-tilted", Notes())
    ct = ct.resampled_to(ct.grid.axial())
    brain = ct_brain(ct)
    whole = atlas_transform(ct, brain, Notes())
    level, half = int(ct.grid.to_index(whole(np.array([0, -15, 10])))[0]), int(20 / ct.grid.spacing_mm[0])
    grid = ct.grid.cropped(np.s_[level - half : level + half, :, :])
    part = brain.resampled_to(grid)
    points = part.points()[::100]
    found = atlas_transform(ct.resampled_to(grid), part, Notes())
    assert np.linalg.norm(found.inverse()(points) - whole.inverse()(points), axis=1).mean() < 6
