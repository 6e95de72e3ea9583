"""Noise as cameras leave it, and scenes that mislead a blind denoiser."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from stenope import DenoiseOptions, NoiseModel, View, denoise_views, survey_views
from stenope.imaging.blocks import Blocks, cut_blocks, spread_corners
from stenope.imaging.noise_spectrum import BLOCK_COUNTS, is_white, measure_spectrum
from stenope.simulation.development import Development
from stenope.simulation.sensor import Sensor
from stenope.workflows.denoising.checks import result_warnings
from tests.denoise.rig import as_views, clean_stack, error_db, images_of, noisy

FAST = DenoiseOptions(fast=True)
CAMERAS = {
    "demosaiced": Development(),
    "sharpened and compressed": Development(sharpening=0.6, jpeg_quality=92),
}


def in_a_row(images, noise=None):
    return as_views(images, noise, columns=len(images))


def developed(development, frames=12):
    """One frame of each view, and the mean of further ones."""
    camera = Sensor(8, "RGGB", 1.5, black_level=16, gamma=1.8, development=development)
    shots = np.array(
        [
            [camera.expose(10 + scene / 2, frame=100 * view + n) for n in range(frames + 1)]
            for view, scene in enumerate(clean_stack())
        ]
    )
    return shots[:, 0], shots[:, 1:].mean(axis=1)


def slid(wall, count, step_px, width=160):
    return np.stack([wall[:, step_px * n :][:, :width] for n in range(count)])[..., None]


def spectrum_of(*pictures):
    scales = [
        Blocks(*(cut_blocks(each, spread_corners(each.shape, count, n), n) for each in pictures))
        for n, count in enumerate(BLOCK_COUNTS)
    ]
    return measure_spectrum(scales, np.ones_like)


@pytest.mark.parametrize("seed", range(12))
def test_a_planted_spectrum_and_colour_covariance_are_recovered(seed):
    blur_px, correlation = np.random.default_rng(seed).uniform((0.6, -0.3), (1.5, 0.6))
    covariance = correlation + (1 - correlation) * np.eye(3)
    covariance[0, 1] = covariance[1, 0] = covariance[0, 1] / 2
    white = np.random.default_rng(seed).multivariate_normal(np.zeros(3), covariance, (2, 200, 200))
    noise = np.stack([cv2.GaussianBlur(each, (0, 0), blur_px) for each in white])
    noise /= noise.std()
    scene = cv2.resize(clean_stack()[0], (200, 200)) / 10
    spectrum = spectrum_of(*(scene + noise))
    np.testing.assert_allclose(spectrum.colour_covariance, covariance, atol=0.3)
    coarse = cv2.resize(noise[0], (50, 50), interpolation=cv2.INTER_AREA).var()
    assert spectrum.reduced(4).variance == pytest.approx(coarse, rel=0.4)
    assert not is_white(spectrum)


@pytest.mark.parametrize("count", [1, 2])
def test_white_noise_on_a_scene_is_found_white(count):
    pictures = noisy(np.stack([clean_stack()[0] / 15] * count), tau=1)
    assert is_white(spectrum_of(*pictures))


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_cameras_processed_noise_is_removed_together_and_alone(camera):
    shots, truth = developed(CAMERAS[camera])
    views = as_views(shots)
    survey = survey_views(views)
    results = denoise_views(views, survey)
    alone = denoise_views(views[1:2])[0].image
    before = error_db(shots[1], truth[1])
    assert error_db(alone, truth[1]) < before - (2 if camera == "demosaiced" else 0.3)
    assert error_db(results[1].image, truth[1]) < min(before - 4, error_db(alone, truth[1]) - 1)
    assert results[1].helping_views.mean() > 4
    assert survey.warnings == ()
    assert not any(len(sensor.hot_pixels) for sensor in survey.sensors)


def test_a_told_variance_that_is_too_low_leaves_the_other_views_helping():
    views = as_views(noisy(clean_stack(), tau=20), NoiseModel(400 / 6))
    results = denoise_views(views, options=FAST)
    assert results[1].helping_views.mean() > 4
    assert error_db(images_of(results), clean_stack()) < 10 * np.log10(400) - 6


@pytest.mark.parametrize("seed", range(6))
def test_grain_that_looks_like_noise_in_one_view_is_kept(seed):
    wall = np.random.default_rng(seed).uniform(0, 255, (480, 700)).astype(np.float32)
    fine = slid(wall, 5, 9 - 4 * (seed % 2), 640)
    clean = np.stack([cv2.resize(x, (320, 240), interpolation=cv2.INTER_AREA) for x in fine])
    views = in_a_row(noisy(clean, tau=3))
    survey = survey_views(views)
    assert survey.sensors[2].noise.variance(np.array(128.0)) == pytest.approx(9, rel=0.15)
    assert error_db(images_of(denoise_views(views, survey))[..., 0], clean) < 10 * np.log10(9.1)


@pytest.mark.parametrize("ink", [40, 250])
def test_small_print_in_one_view_is_not_taken_for_noise(ink):
    rng = np.random.default_rng(0)
    page = np.full((640, 800), 200 if ink < 128 else 30, np.uint8)
    for row in range(18):
        line = "".join(rng.choice(list("stenope rig "), 60))
        cv2.putText(page, line, (0, 28 + 35 * row), 0, 1.1, ink, 3, cv2.LINE_AA)
    clean = cv2.resize(page.astype(np.float32), (200, 160), interpolation=cv2.INTER_AREA)
    (result,) = denoise_views([View("page", noisy(clean, tau=5))])
    assert error_db(result.image[..., 0], clean) < 10 * np.log10(25)


AMBIGUOUS = pytest.mark.xfail(reason="the coarsest level shows the pattern, and matches it askew")


@pytest.mark.parametrize(
    ("width", "seed"), [(320, 0), (320, 1), (320, 2), pytest.param(160, 0, marks=AMBIGUOUS)]
)
def test_a_repeating_pattern_gets_help_and_no_false_gains(width, seed):
    y, x = np.mgrid[: 3 * width // 4, : width + 20] // 4
    clean = slid(60.0 + 120 * ((x + y) % 2), 5, 3, width)
    views = in_a_row(noisy(clean, tau=15, seed=seed))
    survey = survey_views(views)
    assert {(sensor.gain, sensor.fault) for sensor in survey.sensors} == {(1.0, None)}
    assert denoise_views(views, survey)[2].helping_views.mean() > 2


def test_the_fixed_pattern_of_one_camera_on_a_rail_is_taken_out_of_every_crop():
    clean = 100 + 0.15 * clean_stack(1, 7)[..., 1:2]
    pattern = np.random.default_rng(1).normal(0, 10, clean.shape[1:])
    views = in_a_row(noisy(clean + pattern, tau=4))
    survey = survey_views(views)
    assert np.std(survey.sensors[0].pattern - pattern) < 2.5
    assert error_db(images_of(denoise_views(views, survey, FAST)), clean) < 10 * np.log10(4)
    crops = [view.cropped(32, 16, 96, 80) for view in views]
    cropped = denoise_views(crops, survey.cropped(np.tile([32, 16], (7, 1))), FAST)
    assert error_db(images_of(cropped), clean[:, 16:96, 32:128]) < 10 * np.log10(5)


@pytest.mark.parametrize("card_px", [0, 50])
def test_a_still_grainy_wall_is_no_fixed_pattern(card_px):
    wall = np.random.default_rng(1).normal(100, 10, (5, 120, 160, 1))[[0] * 5]
    for view, picture in enumerate(wall):
        left = 30 + 6 * view
        picture[30 : 30 + card_px, left : left + card_px] = clean_stack()[0, :card_px, :card_px, :1]
    assert survey_views(in_a_row(noisy(wall, tau=4))).sensors[0].pattern is None


def test_where_the_geometry_is_wrong_each_view_is_as_good_as_alone():
    clean = clean_stack(1, 4)
    views = in_a_row(noisy(clean, tau=12), NoiseModel(144))
    survey = survey_views(views)
    maps = survey.geometry.pixel_from_world.copy()
    maps[:, 1, 2] += 9 * np.arange(4)
    wrong = replace(survey, geometry=replace(survey.geometry, pixel_from_world=maps))
    alone = [denoise_views([view])[0] for view in views]
    together = denoise_views(views, wrong)
    assert error_db(images_of(together), clean) < error_db(images_of(alone), clean) + 0.1


@pytest.mark.parametrize(
    ("helping_views", "residual_ratio", "words"),
    [(5.0, 0.9, None), (1.02, 0.9, "hardly helped"), (5, 0.05, "Little of"), (5, 4, "Much more")],
)
def test_a_poor_result_is_named_and_a_good_one_is_not(helping_views, residual_ratio, words):
    survey = survey_views(as_views(noisy(clean_stack(), tau=15)))
    figures = [{"helping_views": helping_views, "residual_ratio": residual_ratio}] * 6
    assert [words in line for line in result_warnings(survey, figures)] == [True] * bool(words)


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.7, 0.4), (1, 0, 0)])
def test_grey_saved_in_colour_is_denoised_about_as_well_as_grey(tint):
    clean = clean_stack(1, 3)[..., 1:2]
    grey = noisy(clean, tau=10)
    views = in_a_row(grey * np.float32(tint))
    survey = survey_views(views)
    assert np.max(survey.sensors[1].variance(np.float32([tint]) * 90)) == pytest.approx(
        100, rel=0.2
    )
    assert not any(len(sensor.hot_pixels) for sensor in survey.sensors)
    as_grey = error_db(images_of(denoise_views(in_a_row(grey))), clean)
    assert error_db(images_of(denoise_views(views, survey))[..., :1], clean) < as_grey + 1


def test_noise_is_measured_where_no_block_is_whole():
    images = noisy(clean_stack(1, 3), tau=10)
    images[:, :, ::8] = np.nan
    variance = survey_views(in_a_row(images)).sensors[1].variance(np.full((1, 3), 90.0))
    assert variance.mean() == pytest.approx(100, rel=0.3)


def test_copies_of_one_view_are_named_and_denoised_alone():
    image = noisy(clean_stack()[0], tau=10)
    views = in_a_row([image] * 3)
    survey = survey_views(views)
    assert ["copy" in warning for warning in survey.warnings] == [True, True]
    alone = error_db(denoise_views(views[:1])[0].image, clean_stack()[0])
    assert error_db(images_of(denoise_views(views, survey)), clean_stack()[0]) < alone + 0.1
