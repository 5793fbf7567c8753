import form_writers as w
import numpy as np
import pytest

from tissuefate import InputError
from tissuefate.io.read import read_diffusion, read_scan


def _private(group, creator, element, vr, value):
    return lambda data, b: data.private_block(group, creator, create=True).add_new(element, vr, value(b))


B_TAGS = {
    "standard": lambda data, b: data.update({"DiffusionBValue": b}),
    "Siemens": _private(0x0019, "SIEMENS MR HEADER", 0x0C, "IS", int),
    "Siemens CSA": _private(0x0029, "SIEMENS CSA HEADER", 0x10, "OB", lambda b: w.csa(B_value=[b])),
    "Siemens sequence name": lambda data, b: data.update({"SequenceName": f"*ep_b{b:g}t"}),
    "GE": _private(0x0043, "GEMS_PARM_01", 0x39, "IS", lambda b: [int(b) + 10**9 * (b > 0), 8, 0, 0]),
    "Philips": _private(0x2001, "Philips Imaging DD 001", 0x03, "FL", float),
}


def weighted(mr, tag, b_values=(1000.0, 0.0, 1000.0)):
    volumes = w.classic(mr)[: len(b_values)]
    for volume, b in zip(volumes, b_values, strict=True):
        for data in volume:
            B_TAGS[tag](data, b)
    return volumes


@pytest.mark.parametrize("layout", ["classic", "mosaic", "b0 apart"])
@pytest.mark.parametrize("tag", B_TAGS)
def test_b_values_follow_their_volumes(tag, layout, mr, tmp_path, notes):
    volumes = weighted(mr, tag)
    adc = w.another_series(volumes[0], 6, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"])
    if layout == "mosaic":
        volumes = [[w.mosaic(volume, np.zeros(5))] for volume in volumes]
        for (data,), b in zip(volumes, (1000.0, 0.0, 1000.0), strict=True):
            B_TAGS[tag](data, b)
    elif layout == "b0 apart":
        volumes[1] = w.another_series(volumes[1], 4)
    scan = read_diffusion(w.save(w.flat(volumes) + adc, tmp_path), notes)
    assert scan.b_values == [0, 1000, 1000]
    values = [image.resampled_to(mr.series.grid).values for image in scan.images]
    np.testing.assert_array_equal(values, mr.series.values[[1, 0, 2]])


def test_diffusion_without_tags_has_no_b_values_unless_given(mr, tmp_path, notes):
    w.save(w.flat(w.classic(mr)[:2]), tmp_path)
    assert read_diffusion(tmp_path, notes).b_values is None
    assert read_diffusion(tmp_path, notes, b_values=[50, 800]).b_values == [50, 800]


def test_diffusion_with_a_missing_image_is_refused(mr, tmp_path, notes):
    with pytest.raises(InputError, match="images are missing"):
        read_diffusion(w.save(w.flat(weighted(mr, "GE"))[1:], tmp_path), notes)


def test_diffusion_with_many_directions_is_not_taken_for_perfusion(mr, tmp_path, notes, assert_same):
    directions = w.another_series(w.flat(weighted(mr, "Siemens", [0] + [1000] * 12)), 2)
    assert_same(read_scan(w.save(directions + w.flat(w.classic(mr)), tmp_path), notes), mr)
