"""What `extract` makes of masks, grids, settings and bad input."""

import dataclasses
import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.spatial.distance import pdist

from dicomnode.radiomics import FEATURE_NAMES, FeatureError, Settings, extract, feature_names
from tests.radiomics.regions import SPACING_MM, as_image, ellipsoid, mottled

SHAPE = (9, 14, 17)
VALUES, INSIDE = mottled(SHAPE).astype(np.int16), ellipsoid(SHAPE)
IMAGE, MASK = as_image(VALUES), as_image(INSIDE)

masks = arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=6), fill=st.nothing()).filter(
    lambda inside: inside.sum() > 1
)


def test_there_are_107_plain_floats_in_the_order_of_the_names():
    features = extract(IMAGE, MASK)
    assert (len(features), tuple(features)) == (107, FEATURE_NAMES)
    assert {type(value) for value in features.values()} == {float}


def test_each_sigma_adds_93_features_and_shape_can_be_left_out():
    chosen = Settings(convention="ibsi", log_sigmas_mm=(2, 1), shape=False)
    features = extract(IMAGE, MASK, chosen)
    assert (len(features), tuple(features)) == (3 * 93, feature_names(chosen))


@pytest.mark.parametrize("label", [np.uint8(255), np.int16(256), np.int32(-3), np.float32(1)])
def test_a_masks_only_label_is_the_lesion_whatever_its_value(label):
    assert extract(IMAGE, as_image(INSIDE * label)) == extract(IMAGE, MASK)


def test_several_labels_need_a_choice():
    mask = as_image(np.where(INSIDE, 2, VALUES > 0).astype(np.uint8))
    with pytest.raises(FeatureError, match=r"several labels or fractions \(1, 2\)"):
        extract(IMAGE, mask)
    with pytest.raises(FeatureError, match="no voxel with label 3"):
        extract(IMAGE, mask, label=3)
    assert extract(IMAGE, mask, label=2) == extract(IMAGE, MASK)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SLA", "PIR"])
def test_a_cropped_flipped_or_turned_mask_is_the_same_lesion(orientation):
    inside = INSIDE.copy()
    inside[0] = inside[:, :2] = inside[..., :3] = False
    mask = sitk.DICOMOrient(as_image(inside)[3:, 2:, 1:], orientation)
    assert extract(IMAGE, mask) == extract(IMAGE, as_image(inside))


def test_a_mask_whose_geometry_was_rounded_is_accepted():
    mask = as_image(INSIDE, tuple(mm + 0.0004 for mm in SPACING_MM))
    mask.SetOrigin(np.add(IMAGE.GetOrigin(), 0.005))
    assert extract(IMAGE, mask) == extract(IMAGE, MASK)


def moved(voxels):
    mask = as_image(INSIDE)
    mask.SetOrigin(IMAGE.TransformContinuousIndexToPhysicalPoint((voxels, 0.0, 0.0)))
    return mask


def with_centre(value):
    values = VALUES.astype(float)
    values[4, 7, 8] = value
    return as_image(values)


@pytest.mark.parametrize(
    ("image", "mask", "choices", "message"),
    [
        (IMAGE, MASK * 0, {}, "mask is empty"),
        (IMAGE, as_image(-np.zeros(SHAPE)), {}, "mask has no voxel"),
        (IMAGE, as_image(np.arange(VALUES.size).reshape(SHAPE) == 9), {}, "single voxel"),
        (IMAGE, as_image(np.where(INSIDE, 1, np.nan)), {}, "several labels"),
        (IMAGE, moved(0.5), {}, "do not coincide"),
        (IMAGE, as_image(INSIDE, (1.42, 0.83, 2.3)), {}, "do not coincide"),
        (IMAGE, moved(9.0), {}, "outside the image"),
        (VALUES, MASK, {}, "must be a SimpleITK image"),
        (sitk.Compose(IMAGE, IMAGE), MASK, {}, "one value a voxel"),
        (sitk.Cast(with_centre(0), sitk.sitkComplexFloat64), MASK, {}, "one value a voxel"),
        (with_centre(np.nan), MASK, {}, "NaN"),
        (with_centre(-np.inf), MASK, {"intensity_range": (0, None)}, "infinite"),
        (with_centre(1e300), MASK, {"bin_count": 8}, "beyond"),
        (with_centre(1e9), MASK, {}, "over 2048 grey levels"),
        (IMAGE, MASK, {"bin_width": 1e-300}, "over 2048 grey levels"),
        (IMAGE, MASK, {"intensity_range": (5000, 6000)}, "keeps 0 of"),
        (IMAGE, MASK, {"spacing_mm": (0.001, 0.001, 0.001)}, "coarser spacing"),
        (IMAGE, MASK, {"spacing_mm": (500, 500, 500)}, "finer spacing"),
        (IMAGE, MASK, {"log_sigmas_mm": (50,)}, "too thin"),
        (IMAGE, MASK, {"log_sigmas_mm": (500,), "convention": "ibsi"}, "spans over"),
        (IMAGE * 0, MASK, {"normalised_sd": 100}, "NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, mask, choices, message):
    with pytest.raises(FeatureError, match=message):
        extract(image, mask, Settings(**choices))


def test_nan_outside_the_lesion_does_no_harm():
    assert extract(as_image(np.where(INSIDE, VALUES, np.nan)), MASK) == extract(IMAGE, MASK)


def test_a_2d_image_is_one_slice_of_1_mm():
    flat = extract(as_image(VALUES[4]), as_image(INSIDE[4]))
    spacing = (*SPACING_MM[:2], 1)
    assert flat == extract(as_image(VALUES[4:5], spacing), as_image(INSIDE[4:5], spacing))


def test_new_voxels_that_fall_on_old_ones_keep_their_values():
    thick = Settings(spacing_mm=(None, None, 3 * SPACING_MM[2]))
    every_third = (as_image(a[1::3], (*SPACING_MM[:2], 6.9)) for a in (VALUES, INSIDE))
    assert extract(IMAGE, MASK, thick) == pytest.approx(extract(*every_third))


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
@pytest.mark.parametrize("shape", [(2, 5, 5), (5, 2, 2), (4, 5, 6)])
def test_a_constant_stays_constant_when_resampled_even_from_two_slices(shape, dtype):
    images = as_image(np.full(shape, 100, dtype)), as_image(np.ones(shape, bool))
    features = extract(*images, Settings(spacing_mm=(0.3, 0.3, 0.3)))
    assert (features["original_firstorder_Mean"], features["original_firstorder_Range"]) == (100, 0)


def test_a_flat_region_leaves_the_ibsis_correlations_undefined():
    features = extract(as_image(np.full(SHAPE, 0.1)), MASK, Settings(convention="ibsi"))
    undefined = [name for name, value in features.items() if math.isnan(value)]
    assert undefined == ["original_glcm_Correlation", "original_glcm_Imc1"]
    assert features["original_firstorder_Variance"] == 0


def test_a_box_has_the_volume_of_its_closed_form():
    """The mesh takes 1/8 of a voxel for each step of an edge, and leaves 1/48 at each corner."""
    inside = np.ones((4, 5, 6), bool)
    features = extract(as_image(np.zeros(inside.shape)), as_image(inside))
    voxels = 3 * 4 * 5 + (3 * 4 + 4 * 5 + 3 * 5) + (3 + 4 + 5) / 2 + 8 / 48
    assert features["original_shape_MeshVolume"] == pytest.approx(voxels * math.prod(SPACING_MM))


@settings(max_examples=60)
@given(
    masks, st.permutations(range(3)), st.integers(0, 2), st.sampled_from(["pyradiomics", "ibsi"])
)
def test_no_feature_moves_when_a_ragged_lesion_is_flipped_and_turned(inside, order, axis, whose):
    values = np.random.default_rng(0).integers(0, 100, inside.shape)
    spacing = tuple(np.array(SPACING_MM[::-1])[order][::-1])
    turned = (as_image(np.flip(a, axis).transpose(order), spacing) for a in (values, inside))
    before = extract(as_image(values), as_image(inside), Settings(convention=whose))
    after = extract(*turned, Settings(convention=whose))
    for name in (name for name in before if "2DDiameter" not in name):
        assert after[name] == pytest.approx(before[name], abs=1e-6, nan_ok=True), name


@settings(max_examples=60)
@given(masks)
def test_the_diameter_and_zones_are_those_found_by_brute_force(inside):
    values = np.random.default_rng(0).integers(0, 2, inside.shape) * 25
    features = extract(as_image(values), as_image(inside))
    padded = np.pad(inside, 1)
    vertices = [np.argwhere(np.diff(padded, axis=k)) + np.eye(3)[k] / 2 for k in range(3)]
    diameter_mm = pdist(np.concatenate(vertices) * SPACING_MM[::-1]).max()
    zones = sum(ndimage.label(inside & (values == v), np.ones((3, 3, 3)))[1] for v in (0, 25))
    assert features["original_shape_Maximum3DDiameter"] == pytest.approx(diameter_mm)
    assert features["original_glszm_ZonePercentage"] == pytest.approx(zones / inside.sum())


def test_settings_survive_json_and_equal_ones_list_equally():
    chosen = Settings(convention="IBSI", bin_count=32.0, spacing_mm=["keep", None, 5])
    again = Settings(**json.loads(json.dumps(dataclasses.asdict(chosen))))
    assert {chosen: chosen.pairs()} == {again: again.pairs()}
    assert chosen.pairs()[:3] == (
        ("convention", "ibsi"),
        ("bin_count", "32"),
        ("spacing_mm", "keep keep 5"),
    )
    assert Settings(interpolator="linear") == Settings()
    assert Settings(bin_width=25.000001).pairs() != Settings().pairs()


@pytest.mark.parametrize(
    "choices",
    [
        {"bin_width": 0},
        {"bin_width": math.nan},
        {"bin_width": "25"},
        {"bin_width": 10, "bin_count": 8},
        {"bin_count": 2.5},
        {"bin_count": 10**6},
        {"spacing_mm": 1},
        {"spacing_mm": (1, 1, -1)},
        {"intensity_range": (400, -1000)},
        {"outlier_sd": True},
        {"aggregation": "4d"},
        {"log_sigmas_mm": "12"},
        {"shape": "no"},
    ],
)
def test_a_bad_setting_is_refused_by_name(choices):
    with pytest.raises(FeatureError, match=next(iter(choices))):
        Settings(**choices)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_importing_loads_no_heavy_library():
    loaded = python("import sys, dicomnode.radiomics; print(*sys.modules)").split()
    assert not {"numpy", "numba", "SimpleITK", "sklearn"} & set(loaded)


def test_a_second_process_does_not_compile_again():
    extract(IMAGE, MASK)
    code = (
        "import numpy, SimpleITK as sitk, dicomnode.radiomics as r\n"
        "image = sitk.GetImageFromArray(numpy.arange(512, dtype='f4').reshape(8, 8, 8))\n"
        "r.extract(image, image > 99, r.Settings(convention='ibsi', aggregation='2d-merged'))"
    )
    log = python(code, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "saved" not in log


def test_kernels_are_kept_in_the_users_cache_where_the_source_is_read_only(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from dicomnode.radiomics.engine.compiled import compiled\n"
        "@compiled\ndef twice(x):\n    return 2 * x\n"
    )
    (tmp_path / "__pycache__").touch()  # unlike a permission, a file in the way also stops root
    code = "from kernel import twice; print(twice(4), len(twice.stats.cache_hits))"
    where = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    homes = [tmp_path / "home", tmp_path / "home", tmp_path / "__pycache__"]
    found = [python(code, HOME=str(home), XDG_CACHE_HOME=str(home), **where) for home in homes]
    assert found == ["8 0\n", "8 1\n", "8 0\n"]
