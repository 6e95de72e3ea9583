"""From raw views to results, on sensors and rigs with faults."""

import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.options import DenoiseOptions
from stenope.denoise.pipeline import denoise_views
from stenope.denoise.survey import survey_views
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.model.views import BAYER_PATTERNS, View
from tests.denoise.rig import as_views, clean_stack, clipped, error_db, images_of, mosaic, noisy

TAU = 20
NOISE = NoiseModel(TAU**2)
FAST = DenoiseOptions(fast=True)
PCA = DenoiseOptions("pca")


def denoised(images, noise=NOISE, options=FAST, **fields):
    return images_of(denoise_views(as_views(images, noise, **fields), None, options))


@cache
def plain():
    return denoised(noisy(clean_stack(), TAU))


def loss_db(images, truth=None, views=slice(None)):
    truth = clean_stack()[views] if truth is None else truth
    return error_db(images, truth) - error_db(plain()[views], clean_stack()[views])


def test_not_telling_the_noise_costs_next_to_nothing():
    assert error_db(plain(), clean_stack()) < 20 * np.log10(TAU) - 9
    assert loss_db(denoised(noisy(clean_stack(), TAU), None)) < 0.1


@pytest.mark.parametrize("options", [FAST, PCA])
def test_noise_cut_at_zero_does_not_lift_the_shadows(options):
    clean = clean_stack()[:3] / 4
    result = denoised(clipped(noisy(clean, TAU)), None, options)
    shadows = cv2.blur(clean[0], (9, 9)) < 8
    assert clipped(noisy(clean, TAU))[0][shadows].mean() > clean[0][shadows].mean() + 4
    assert result[0][shadows].mean() == pytest.approx(clean[0][shadows].mean(), abs=1.5)


def test_brightness_is_kept_at_under_one_photon_a_pixel():
    result = denoised(noisy(clean_stack(), kappa=100), NoiseModel(0, 100))
    assert result.mean() == pytest.approx(clean_stack().mean(), rel=0.01)


@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
def test_a_grey_mosaic_with_black_and_white_levels_stays_grey(pattern):
    grey = 64 + 5 * clean_stack()[:3].mean(axis=3)
    counts = clipped(noisy(grey - 64, 6, 2) + 64, 1023, np.uint16)
    views = as_views(counts, bayer=pattern)
    result = images_of(
        denoise_views(views, survey_views(views, black_level=64, white_level=1023), FAST)
    )
    truth = np.minimum(grey, 1023)
    around = np.stack([cv2.blur(image, (9, 9)) for image in truth])
    for part in (around < 250, around > 700):
        np.testing.assert_allclose(result[part].mean(axis=0), truth[part].mean(), rtol=0.02)
        assert np.ptp(result[part].mean(axis=0)) < 0.01 * truth[part].mean()


@pytest.mark.parametrize("options", [FAST, PCA])
def test_a_view_at_twice_the_exposure_keeps_its_brightness_and_harms_none(options):
    gains = np.array([1, 2, 1, 0.9, 1.1, 1])[:, None, None, None]
    result = denoised(noisy(clean_stack() * gains, TAU), options=options) / gains
    even = plain() if options is FAST else denoised(noisy(clean_stack(), TAU), options=options)
    np.testing.assert_allclose(
        result.mean(axis=(1, 2, 3)), clean_stack().mean(axis=(1, 2, 3)), rtol=0.01
    )
    assert error_db(result, clean_stack()) < error_db(even, clean_stack()) + 0.1


def test_a_highlight_whose_green_clips_in_some_views_has_no_cast():
    clean = clean_stack() * 2
    for view, image in enumerate(clean):
        row, column = divmod(view, 3)
        image[40 - 2 * row : 80 - 2 * row, 60 - 2 * column : 110 - 2 * column] = (560, 900, 620)
    gains = np.array([1, 1.5, 1, 1.4, 1, 1.5])[:, None, None, None]
    counts = clipped(noisy(clean * gains, 4, 1), 1023, np.uint16)
    assert (counts[1, 50:70, 70:95, 1] == 1023).all()
    colours = denoised(counts, NoiseModel(16, 1))[:, 50:70, 70:95].mean(axis=(1, 2))
    np.testing.assert_allclose(colours / colours[:, :1], [[1, 900 / 560, 620 / 560]] * 6, rtol=0.03)


def test_a_covered_view_harms_no_other_and_comes_back_dark():
    clean = clean_stack().copy()
    clean[1] = 0
    images, others = noisy(clean, TAU), [0, 2, 3, 4, 5]
    result = denoised(images)
    without = denoise_views([as_views(images, NOISE)[view] for view in others], None, FAST)
    assert (
        error_db(result[others], clean[others]) < error_db(images_of(without), clean[others]) + 0.1
    )
    assert np.abs(result[1]).mean() < 0.15 * TAU


def test_hot_pixels_and_row_noise_cost_little():
    rng = np.random.default_rng(1)
    images = noisy(clean_stack(), TAU) + 500 * (rng.random((6, 120, 160, 1)) < 0.002)
    assert loss_db(denoised(images + rng.normal(0, TAU / 8, (6, 120, 1, 1)))) < 0.5


def test_gamma_costs_little():
    def encoded(linear):
        return 4095 * (np.maximum(linear, 0) / 400) ** (1 / 2.2)

    images = noisy(clean_stack(), 2, 4)
    result = 400 * (denoised(clipped(encoded(images), 4095, np.uint16), None) / 4095) ** 2.2
    linear_db = error_db(denoised(images, NoiseModel(4, 4)), clean_stack())
    assert error_db(result, clean_stack()) < linear_db + 0.3


def test_a_mosaic_passed_as_grey_comes_back_as_a_clean_mosaic():
    clean = np.stack([mosaic(image, "GBRG") for image in clean_stack()])[..., None]
    views = as_views(noisy(clean, TAU), NOISE)
    survey = survey_views(views)
    assert "`bayer`" in survey.warnings[0]
    assert error_db(images_of(denoise_views(views, survey, FAST)), clean) < 20 * np.log10(TAU) - 6
    with pytest.raises(InputError, match=r"v0 is a colour mosaic.*default method"):
        denoise_views(views, survey, PCA)


@pytest.mark.parametrize("noise", [None, NOISE])
def test_samples_that_are_not_finite_are_filled_in(noise):
    images = noisy(clean_stack(), TAU)
    images[0, 50:56, 70:76], images[2, 5, 5, 1], images[3, ::17, ::13] = np.nan, np.inf, -np.inf
    before = images.copy()
    assert loss_db(denoised(images, noise)) < 0.2
    np.testing.assert_array_equal(images, before)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
@pytest.mark.parametrize("options", [FAST, PCA])
def test_the_unit_does_not_matter(unit, options):
    images = noisy(clean_stack()[:3, :64, :96], TAU) - 50
    result = denoised(images * np.float32(unit), None, options) / unit
    assert error_db(result, denoised(images, None, options)) < 20 * np.log10(TAU) - 20


def test_a_large_pedestal_does_not_matter():
    assert loss_db(denoised(noisy(clean_stack(), TAU) + 1e6) - 1e6) < 0.1


@pytest.mark.parametrize("noise", [None, NoiseModel(0)])
@pytest.mark.parametrize("kind", ["constant", "ramp", "shapes"])
def test_views_with_no_noise_come_back_unchanged(kind, noise):
    y, x = np.mgrid[:48, :70].astype(np.float32)
    scene = {"constant": 0 * x + 7, "ramp": 2 * x + y / 3, "shapes": x // 24 * 50 + y // 24 * 20}[
        kind
    ]
    images = np.stack([scene[:, shift : shift + 64, None] for shift in (0, 2, 4)])
    np.testing.assert_array_equal(denoised(images, noise), images)


def test_a_rendered_scene_with_no_noise_is_left_nearly_alone():
    assert error_db(denoised(clean_stack(), None), clean_stack()) < -5


@pytest.mark.parametrize("bayer", [None, "RGGB"])
def test_a_crop_is_conditioned_exactly_as_the_whole(bayer):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-59.5:60, -79.5:80] / 100
    shading = 1 - rng.uniform(0, 0.5, (6, 1, 1)) * (x**2 + y**2)
    exposed = clean_stack() * shading[..., None] * rng.uniform(0.8, 1.2, (6, 1, 1, 3))
    exposed += rng.normal(0, 8, (6, 120, 1, 1)) + 500 * (rng.random((6, 120, 160, 1)) < 0.002)
    images = [mosaic(each, bayer)[..., None] if bayer else each for each in noisy(exposed, 10)]
    views = as_views(images, NoiseModel(100), bayer=bayer)
    survey = survey_views(views)
    whole = survey.sensors[2]
    assert whole.shading is not None and whole.row_noise and len(whole.hot_pixels)

    tile = survey.select([2]).cropped(np.array([[31, 17]]))
    crop = views[2].cropped(31, 17, 80, 60)
    expected = survey.scale.stabilise(whole.light(views[2]), whole)
    found = tile.scale.stabilise(tile.sensors[0].light(crop), tile.sensors[0])
    assert found.bayer == crop.bayer == (bayer and "BGGR")
    np.testing.assert_allclose(found.image[2:-2, 2:-2], expected.image[19:75, 33:109], atol=1e-4)
    np.testing.assert_allclose(found.precision, expected.precision[17:77, 31:111], rtol=1e-5)


@given(
    sizes=st.lists(st.tuples(st.integers(8, 45), st.integers(8, 45)), min_size=1, max_size=4),
    layout=st.sampled_from(["grey", "rgb", "GRBG"]),
    dtype=st.sampled_from([np.uint8, np.uint16, np.int32, np.float16, np.float64]),
    noise=st.sampled_from([None, NOISE, NoiseModel(0, 30), NoiseModel(4, 1, 16, 0, 200)]),
    exposure=st.sampled_from([0, 0.02, 1, 30]),
    missing_share=st.sampled_from([0, 0, 0.3, 1]),
)
def test_any_small_rig_gives_finite_results(sizes, layout, dtype, noise, exposure, missing_share):
    rng, views = np.random.default_rng(0), []
    for index, (height, width) in enumerate(sizes):
        image = clipped(
            noisy(exposure * clean_stack()[index, :height, :width], kappa=5), 255, dtype
        )
        weights = (
            np.float32(rng.random((height, width)) >= missing_share) if missing_share else None
        )
        image, bayer = (
            image if layout == "rgb" else image[..., 1],
            layout if layout == "GRBG" else None,
        )
        views.append(View(f"v{index}", image, noise, weights=weights, bayer=bayer))
    survey = survey_views(views)
    json.dumps(survey.summary(), allow_nan=False)
    for result, size in zip(denoise_views(views, survey, FAST), sizes, strict=True):
        assert result.image.shape == (*size, 1 if layout == "grey" else 3)
        assert result.image.dtype == np.float32 and np.isfinite(result.image).all()


GREY = np.zeros((16, 16), np.float32)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"image": np.zeros((16, 16, 4))}, "shape"),
        ({"image": np.zeros((16, 16), bool)}, "bool"),
        ({"image": np.zeros((4, 16))}, "smaller than a patch"),
        ({"image": np.zeros((16, 16, 3))}, "separately"),
        ({"image": np.full((16, 16), 1e300)}, "too large"),
        ({"bayer": "RGBG"}, "RGGB"),
        ({"weights": np.ones((8, 8))}, "weights"),
        ({"weights": GREY + np.nan}, "weights"),
        ({"noise": NoiseModel(np.nan)}, "finite"),
        ({"noise": NoiseModel(1, -1)}, "negative"),
        ({"noise": NoiseModel(-1)}, "negative"),
        ({"noise": NoiseModel((1, 2, 3))}, "colours"),
        ({"noise": NoiseModel(1, 1, 100, white_level=50)}, "white level"),
    ],
)
def test_a_bad_array_is_refused_by_name(fields, message):
    good = View("good", GREY)
    with pytest.raises(InputError, match=message) as refusal:
        denoise_views([good, replace(good, name="odd", **fields)])
    assert "odd" in str(refusal.value)


def test_no_views_an_unknown_method_and_another_rigs_survey_are_refused():
    with pytest.raises(InputError, match="no views"):
        denoise_views([])
    with pytest.raises(InputError, match="refined, pca, tensor"):
        DenoiseOptions("bm3d")
    with pytest.raises(InputError, match="survey"):
        denoise_views(as_views([GREY] * 2), survey_views(as_views([GREY] * 3)))


def test_a_target_is_the_same_whether_or_not_its_helpers_are_filtered_too():
    views = as_views(noisy(clean_stack(), tau=20))
    survey = survey_views(views)
    every = denoise_views(views, survey, FAST)
    chosen = denoise_views(views, survey, FAST, targets=[4, 1])
    assert [one.name for one in chosen] == ["v4", "v1"]
    np.testing.assert_array_equal(images_of(chosen), images_of([every[4], every[1]]))
