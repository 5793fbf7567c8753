import form_writers as w
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from tissuefate import InputError
from tissuefate.io.images import read_image, read_mask
from tissuefate.io.read import read_diffusion


def test_isles_2018_lesion_has_its_true_volume(public_data, notes, said):
    ct = read_image(public_data / "isles2018" / "SMIR.Brain.XX.O.CT.345562.nii", notes)
    lesion = read_mask(public_data / "isles2018" / "SMIR.Brain.XX.O.OT.345566.nii", ct.grid, notes)
    assert lesion.volume_ml == pytest.approx(11.5, abs=0.05)
    assert "doesn't establish which side" in said()


@pytest.mark.parametrize(
    "name", ["isles2022/sub-strokecase0009_ses-0001_flair.nii.gz", "pyradiomics/brain1_image.nrrd"]
)
def test_real_image_lies_where_itk_puts_it(name, public_data, notes):
    ours, theirs = read_image(public_data / name, notes), sitk.ReadImage(public_data / name)
    np.testing.assert_array_equal(ours.values, sitk.GetArrayFromImage(theirs))
    corner = theirs.TransformIndexToPhysicalPoint((200, 100, 20)) * w.LPS
    np.testing.assert_allclose(ours.grid.to_world(np.array([20, 100, 200])), corner, atol=0.01)


def test_real_mask_fits_its_diffusion_image(public_data, notes):
    stem = public_data / "isles2022" / "sub-strokecase0009_ses-0001"
    scan = read_diffusion(f"{stem}_dwi.nii.gz", notes)
    mask = read_mask(f"{stem}_msk.nii.gz", scan.images[0].grid, notes)
    assert (scan.b_values, notes.remarks) == (None, [])
    assert mask.count == np.count_nonzero(nibabel.load(f"{stem}_msk.nii.gz").dataobj)


def test_real_file_with_no_voxel_size_is_refused(public_data, notes):
    with pytest.raises(InputError, match="no voxel size"):
        read_image(public_data / "mri-with-follow-up" / "DWI_t0.nii", notes)
