import csv
import logging
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from evolving import GRID, box, scan_of
from numpy.lib.stride_tricks import sliding_window_view
from radiomics.glcm import RadiomicsGLCM
from scipy import stats

from tissuefate import InputError
from tissuefate.evolution import glcm_features
from tissuefate.evolution.families import Baseline, Texture
from tissuefate.evolution.glcm import NAMES
from tissuefate.evolution.pooling import pooled
from tissuefate.evolution.samples import Footprint
from tissuefate.evolution.settings import EvolutionSettings

logging.getLogger("radiomics").setLevel(logging.ERROR)

IBSI = {
    **{"joint_max": "MaximumProbability", "joint_avg": "JointAverage", "joint_var": "SumSquares"},
    **{"joint_entr": "JointEntropy", "diff_avg": "DifferenceAverage", "diff_var": "DifferenceVariance"},
    **{"diff_entr": "DifferenceEntropy", "sum_avg": "SumAverage", "sum_entr": "SumEntropy", "energy": "JointEnergy"},
    **{"contrast": "Contrast", "inv_diff": "Id", "inv_diff_norm": "Idn", "inv_diff_mom": "Idm"},
    **{"inv_diff_mom_norm": "Idmn", "inv_var": "InverseVariance", "corr": "Correlation"},
    **{"auto_corr": "Autocorrelation", "clust_tend": "ClusterTendency", "clust_shade": "ClusterShade"},
    **{"clust_prom": "ClusterProminence", "info_corr1": "Imc1", "info_corr2": "Imc2"},
}


def pyradiomics(values, mask, width):
    images = sitk.GetImageFromArray(values.astype(float)), sitk.GetImageFromArray(mask.astype(np.uint8))
    return pytest.approx({k: float(v) for k, v in RadiomicsGLCM(*images, binWidth=width).execute().items()}, 1e-9, 1e-9)


def read(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def test_glcm_equals_pyradiomics_on_a_pattern_with_absent_levels():
    t, y, x = np.indices((4, 5, 6))
    values = (7 * t + 3 * y**2 + 5 * x * (t + 1)) % 41 - 11
    values, mask = values + 24 * (values > 20), (x + y) % 5 != 0
    assert glcm_features(values, mask) == pyradiomics(values, mask, 8)
    assert glcm_features(values, mask)["MCC"] == pytest.approx(0.447835571, abs=1e-9)
    assert glcm_features(0 * values, mask) == pyradiomics(0 * values, mask, 8)


@pytest.mark.parametrize("seed", range(12))
def test_glcm_equals_pyradiomics_on_random_regions(seed):
    rng = np.random.default_rng(seed)
    shape = (1 if seed == 0 else rng.integers(3, 12), *rng.integers(6, 15, 2))
    values, mask = rng.normal(0, 30, shape).cumsum(axis=seed % 3), rng.random(shape) < rng.uniform(0.4, 1)
    width = [8, 25, 12.5][seed % 3]
    assert glcm_features(values, mask, width) == pyradiomics(values, mask, width)


def test_glcm_equals_the_baseline_of_a_real_brain(public_data):
    folder = public_data / "pyradiomics"
    with (folder / "baseline_glcm.csv").open() as file:
        baseline = {row[0].removeprefix("original_glcm_"): row[1] for row in csv.reader(file)}
    found = glcm_features(read(folder / "brain1_image.nrrd"), read(folder / "brain1_label.nrrd") == 1, 25)
    assert found == pytest.approx({name: float(baseline[name]) for name in NAMES}, 1e-9, 1e-9)


def test_glcm_meets_the_ibsi_phantom_to_its_three_digits(public_data):
    folder = public_data / "ibsi"
    with (folder / "ibsi_1_reference_values_digital_phantom.csv").open(encoding="utf-8-sig") as file:
        reference = {row["tag"]: row["reference value"] for row in csv.DictReader(file)}
    found = glcm_features(read(folder / "phantom.nii.gz"), read(folder / "mask.nii.gz"), 1)
    for tag, name in IBSI.items():
        assert float(f"{found[name]:.3g}") == float(reference[f"cm_{tag}_3D_avg"]), name


@pytest.mark.parametrize("voxels", [0, 1])
def test_a_region_with_no_pair_has_no_texture(voxels):
    assert np.isnan(list(glcm_features(np.ones((2, 2, 2)), np.arange(8).reshape(2, 2, 2) < voxels).values())).all()


CUBE = np.arange(2197.0).reshape(13, 13, 13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((CUBE[0], CUBE[0] > 0), "3D"),
        ((CUBE, CUBE > 0, 0), "above 0"),
        ((CUBE, CUBE % 3), "several values"),
        ((CUBE * np.nan, CUBE > 0), "NaN"),
        ((CUBE, CUBE > 0, 1), "1024 bins"),
        ((CUBE, CUBE > 0, 1e-9), "1024 bins"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        glcm_features(*arguments)


def test_a_slices_texture_is_that_of_its_mask_repeated_over_time():
    frames = np.random.default_rng(0).normal(40, 30, (7, *GRID.shape)).round()
    masks = [box((0, 9), (40, 48)).values[0], box((5, 20), (30, 44)).values[0]]
    found = Texture(EvolutionSettings()).describe(
        scan_of(frames), [Footprint(1, np.flatnonzero(m), "region") for m in masks]
    )
    for row, mask in zip(found, masks, strict=True):
        scaled, repeated = frames[:, 1].clip(0, 100) * 255 / 100, np.broadcast_to(mask, frames[:, 1].shape)
        assert dict(zip(NAMES, row, strict=False)) == pyradiomics(scaled, repeated, 8)
        assert row[-1] == len(np.unique(scaled[repeated] // 8))


@pytest.mark.parametrize(("count", "kind", "outside"), [(30, "published region", 0), (7, "region", np.nan)])
def test_window_statistics_equal_scipys(count, kind, outside):
    frames, brain = np.random.default_rng(1).gamma(3, 12, (count, *GRID.shape)).round(), box((3, 9), (3, 12))
    pixels = np.flatnonzero(brain.values[0])
    windows = sliding_window_view(np.where(brain.values[2], frames[:, 2], outside), (count, 3, 3))[0, 2:8, 2:11]
    w, omit = windows.reshape(len(pixels), -1), {"axis": 1, "nan_policy": "omit"}
    direct = np.nanmean(w, 1), np.nanstd(w, 1), stats.skew(w, **omit), stats.kurtosis(w, **omit)
    footprints = [Footprint(2, np.array([pixel]), kind) for pixel in pixels]
    found = Baseline(EvolutionSettings()).describe(scan_of(frames, brain), footprints)
    np.testing.assert_allclose(found, np.column_stack([*direct, np.nanmin(w, 1), np.nanmax(w, 1)]), 1e-10, 1e-10)


@pytest.mark.parametrize("how", ["max", "mean", "median"])
def test_pooling_block_by_block_equals_numpys(how):
    table = np.random.default_rng(2).normal(size=(50, 3))
    table[7, 1] = np.nan
    sets = [np.arange(5, 30), np.array([7, 8, 49]), np.array([], int)]
    found = pooled(sets, lambda places: np.array_split(table[places], 4), 3, how)
    np.testing.assert_allclose(found[:2], [getattr(np, f"nan{how}")(table[one], axis=0) for one in sets[:2]])
    assert np.isnan(found[2]).all()


def test_features_are_cached_for_the_same_settings_and_pixels_alone():
    def cached(name, compute):
        return kept.get(name) or kept.setdefault(name, compute())

    kept, scan = {}, replace(scan_of(np.random.default_rng(4).normal(40, 9, (4, *GRID.shape))), cached=cached)
    family, tile = Texture(EvolutionSettings()), Footprint(0, np.arange(9), "tile")
    others = [tile._replace(slice=1), tile._replace(pixels=tile.pixels + 1), tile._replace(kind="region")]
    assert family.describe(scan, [tile]) is Texture(EvolutionSettings()).describe(scan, [tile])
    for other in (Texture(EvolutionSettings(bin_width=4)), Baseline(EvolutionSettings())):
        other.describe(scan, [tile])
    for other in others:
        family.describe(scan, [other])
    assert len(kept) == 6


def test_mr_features_do_not_depend_on_the_scanners_gain():
    frames = np.random.default_rng(3).normal(400, 30, (6, *GRID.shape)).round()
    footprints, family = [Footprint(0, np.arange(200), "region")], Baseline(EvolutionSettings(pooling="mean"))
    low, high = (family.describe(replace(scan_of(frames * gain), modality="mr"), footprints) for gain in (1, 3))
    np.testing.assert_allclose(low, high, atol=1e-4)
    assert low[0, 0] == pytest.approx(50, abs=1)
