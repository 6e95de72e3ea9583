"""What is measured of noise, limits, tone curves and mosaics."""

import cv2
import numpy as np
import pytest

from stenope.denoise.checks import checked_views
from stenope.denoise.survey.alignment import align_views
from stenope.denoise.survey.limits import find_limits
from stenope.denoise.survey.mosaics import recognise_mosaics
from stenope.denoise.survey.noise.sensors import NoiseEvidence
from stenope.model.noise import NoiseModel
from stenope.model.views import BAYER_PATTERNS
from tests.denoise.rig import as_views, clean_stack, clipped, mosaic, noisy


def surveyed(images, noise=None, black_level=None, white_level=None, **fields):
    views = checked_views(as_views(images, noise, **fields))
    found, evidence = align_views(NoiseEvidence.of(views, black_level, white_level))
    return evidence.measured(found)


def assert_same_variance(found, truth, levels, rel):
    levels = np.array(levels, float)[:, None] * np.ones(3)
    np.testing.assert_allclose(found.variance(levels), truth.variance(levels), rtol=rel)


@pytest.mark.parametrize(("tau", "kappa"), [(50, 0), (3, 0), (0, 100), (0, 18), (4, 1)])
@pytest.mark.parametrize("clip", [False, True])
def test_blind_estimate_recovers_the_planted_noise(tau, kappa, clip):
    images = noisy(clean_stack(), tau, kappa)
    found = surveyed(clipped(images) if clip else images)
    assert len({sensor.noise.tau2 for sensor in found.sensors}) == 1
    assert found.sensors[0].tone is None and found.spectrum is None
    assert_same_variance(found.sensors[0].noise, NoiseModel(tau**2, kappa), [25, 70, 150], 0.12)


def test_texture_on_every_pixel_is_not_taken_for_noise():
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (128, 200)), (0, 0), 0.6)
    found = surveyed(noisy(np.stack([texture[:, 3 * i : 3 * i + 160] for i in range(3)]), tau=4))
    assert found.sensors[0].noise.tau2 == pytest.approx(16, rel=0.1)
    assert found.spectrum is None


def test_a_told_black_level_gives_the_variance_in_the_dark():
    noise = surveyed(noisy(clean_stack(), 8, 2) + 200, black_level=200).sensors[0].noise
    assert noise.black_level == 200
    assert (noise.tau2, noise.kappa) == (pytest.approx(64, rel=0.15), pytest.approx(2, rel=0.1))


def test_an_untold_black_level_still_gives_the_line():
    noise = surveyed(noisy(clean_stack(), 3, 2) + 200).sensors[0].noise
    assert_same_variance(noise, NoiseModel(9, 2, 200), [225, 270, 350], 0.1)


def test_only_the_camera_that_differs_gets_a_model_of_its_own():
    images = noisy(clean_stack(), tau=10)
    images[4] = noisy(clean_stack()[4], tau=20)
    variances = [sensor.noise.variance(np.array(70.0)) for sensor in surveyed(images).sensors]
    assert variances == pytest.approx([100, 100, 100, 100, 400, 100], rel=0.12)
    assert len(set(map(float, variances))) == 2


def test_a_camera_that_is_only_exposed_more_shares_the_others_model():
    exposed = clean_stack()[..., 1] * np.array([1, 3, 1, 1, 1, 1])[:, None, None]
    assert len({sensor.noise.kappa for sensor in surveyed(noisy(exposed, kappa=5)).sensors}) == 1


@pytest.mark.parametrize("background", [0, 0.3, 1])
def test_a_background_with_hardly_a_photon_is_not_taken_for_a_lack_of_noise(background):
    clean = np.full(clean_stack().shape, float(background))
    clean[:, 35:85, 50:110] = clean_stack()[:, 35:85, 50:110]
    sensor = surveyed(noisy(clean, kappa=100)).sensors[0]
    assert not sensor.noiseless
    assert_same_variance(sensor.noise, NoiseModel(0, 100), [70, 150], 0.15)


def test_texture_that_does_not_quite_cancel_hardly_counts_as_noise():
    rng = np.random.default_rng(0)
    grain = cv2.GaussianBlur(rng.normal(0, 1, (120, 160)), (0, 0), 1)
    # Most of the frame has a grain that changes with the view, as through glass.
    own = [cv2.GaussianBlur(rng.normal(0, 1, (120, 160)), (0, 0), 1) for _ in range(3)]
    x = np.arange(160)
    scene = 128 + 100 * np.sin(x / 40) + grain * np.where(x > 130, 150, 8) * (x > 32)
    found = surveyed(noisy(np.stack([scene + 25 * each * (x > 32) for each in own]), tau=3))
    # Taken for noise, that grain would give a variance of 60.
    assert np.mean(found.sensors[0].variance(np.full((1, 1), 160.0))) == pytest.approx(9, rel=0.5)


def test_white_balanced_colours_get_a_model_each():
    noise = surveyed(noisy(clean_stack(), kappa=4) * np.float32([2, 1, 1.5])).sensors[0].noise
    assert_same_variance(noise, NoiseModel(0, (8, 4, 6)), [50, 120], 0.12)


def test_copies_of_one_picture_do_not_cancel_its_noise():
    image = noisy(clean_stack()[0], tau=15)
    assert surveyed([image] * 3).sensors[0].noise.tau2 == pytest.approx(225, rel=0.1)


@pytest.mark.parametrize(
    ("bits", "shift", "white"),
    [(8, 0, 255), (10, 0, 1023), (12, 0, 4095), (12, 4, 65520), (10, 6, 65472)],
)
def test_limits_of_data_inside_a_16_bit_file(bits, shift, white):
    counts = clipped(noisy(clean_stack()[:1], tau=15) * 2**bits / 200, 2**bits - 1, np.uint16)
    (limits,) = find_limits(as_views(counts << shift))
    assert (limits.floor_level, limits.white_level, limits.bits) == (0, white, bits)


def test_a_sensor_that_saturates_early_shows_its_white_and_unclipped_floats_have_none():
    images = noisy(clean_stack()[:1], tau=15)
    assert find_limits(as_views(clipped(images * 20, 3700, np.uint16)))[0].white_level == 3700
    (limits,) = find_limits(as_views(images))
    assert (limits.floor_level, limits.white_level) == (None, None)


def test_a_dim_picture_whose_brightest_sample_is_255_has_no_white():
    counts = clipped(noisy(clean_stack()[:1] / 2, tau=5), 254, np.uint16)
    counts[0, 9, 9, 0] = 255
    assert find_limits(as_views(counts))[0].white_level is None


def test_a_view_that_stays_under_white_gets_the_others():
    counts = clipped(noisy(clean_stack()[:2], tau=5) * [[[[8]]], [[[2]]]], 1023, np.uint16)
    assert [limits.white_level for limits in find_limits(as_views(counts))] == [1023, 1023]


def test_a_frame_counter_in_the_first_row_does_not_hide_the_white_level():
    counts = np.random.default_rng(0).normal(3000, 500, (2, 64, 64, 1)).clip(0, 3700).astype("u2")
    counts[:, 0, :2, 0] = 40_000, 65_535
    assert [limits.white_level for limits in find_limits(as_views(counts))] == [3700, 3700]


def test_a_told_white_level_is_kept():
    found = surveyed(noisy(clean_stack(), tau=5), white_level=1000)
    assert found.sensors[0].noise.white_level == 1000


@pytest.mark.parametrize("told", [None, NoiseModel(300**2, white_level=4095)])
def test_a_sensor_that_saturates_under_its_stated_white_is_believed(told):
    counts = clipped(noisy(clean_stack(), tau=15) * 20, 3700, np.uint16)
    assert surveyed(counts, told, white_level=4095).sensors[0].noise.white_level == 3700


@pytest.mark.parametrize("pedestal", [0, 16])
def test_gamma_is_recognised_and_the_linear_noise_measured(pedestal):
    span = 255 - pedestal
    linear = np.maximum(noisy(clean_stack() * 0.8, 2, 2), 0)
    sensor = surveyed(clipped(pedestal + span * (linear / span) ** (1 / 2.2))).sensors[0]
    stored = np.array([90.0, 150.0, 200.0])
    planted = pedestal + span * ((stored - pedestal) / span) ** 2.2
    np.testing.assert_allclose(sensor.tone.decode(stored), planted, atol=4)
    assert sensor.noise.kappa == pytest.approx(2, rel=0.15)


def test_any_other_bend_is_followed():
    def contrast_curve(linear):
        return 255 / (1 + np.exp((90 - linear) / 30))

    soft = np.stack([cv2.GaussianBlur(image, (0, 0), 4) for image in clean_stack()])
    sensor = surveyed(contrast_curve(noisy(soft, tau=5))).sensors[0]
    linear = np.array([[20.0], [50.0], [90.0], [150.0]])
    planted = (contrast_curve(linear + 5) - contrast_curve(linear - 5)) / 2
    np.testing.assert_allclose(sensor.variance(contrast_curve(linear)) ** 0.5, planted, rtol=0.15)


@pytest.mark.parametrize("told", [None, NoiseModel(400)])
def test_the_spectrum_of_demosaiced_noise_is_measured(told):
    def demosaiced(images):
        raw = (mosaic(image, "RGGB") for image in clipped(images + 60, 400, np.uint16))
        return np.stack([cv2.cvtColor(each, cv2.COLOR_BayerRGGB2RGB) for each in raw])

    found = surveyed(demosaiced(noisy(clean_stack(), tau=20)), told)
    spectrum = found.spectrum
    assert spectrum.fine[0, 1, 1] > 5 * spectrum.fine[0, 6, 6]
    assert spectrum.variance == pytest.approx(1)
    # Bilinear interpolation leaves 7/12 of a raw sample's variance.
    variance = np.mean(found.sensors[0].variance(np.full((1, 3), 130.0)))
    assert variance == pytest.approx(400 * (7 / 12 if told is None else 1), rel=0.2)


def test_grey_saved_as_rgb_has_all_its_noise_in_brightness():
    grey = noisy(clean_stack()[..., 1:2], tau=15).repeat(3, axis=3)
    spectrum = surveyed(grey, NoiseModel(225)).spectrum
    np.testing.assert_allclose(spectrum.colour_covariance, np.ones((3, 3)), atol=0.05)


def test_a_told_noise_that_the_pictures_contradict_is_noticed_and_kept():
    found = surveyed(noisy(clean_stack(), tau=20), NoiseModel(20))
    assert found.found_over_told == pytest.approx(20, rel=0.15)
    assert found.sensors[0].noise.tau2 == 20
    assert surveyed(noisy(clean_stack(), tau=20), NoiseModel(400)).found_over_told == pytest.approx(
        1, abs=0.15
    )


def test_a_told_noise_that_clipping_has_cut_down_is_not_contradicted():
    found = surveyed(clipped(noisy(clean_stack(), tau=100)), NoiseModel(100**2))
    assert found.found_over_told == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("told_tau", "contradicted"), [(3, False), (1, True)])
def test_a_mosaics_aliased_texture_does_not_contradict_its_told_noise(told_tau, contradicted):
    scene = 120 + cv2.GaussianBlur(np.random.default_rng(0).normal(0, 30, (120, 170)), (0, 0), 0.6)
    scene[:24] = 20
    images = noisy(np.stack([scene[:, i : i + 160] for i in range(3)]), tau=3)
    found = surveyed(images, NoiseModel(told_tau**2), bayer="RGGB")
    assert (found.found_over_told > 1.7) == contradicted


def textured_mosaics(contrast):
    """Noise of 4 on texture of every fineness, which is strongest in the middle tones."""
    rng = np.random.default_rng(0)
    octaves = (n * cv2.GaussianBlur(rng.normal(0, 1, (240, 330)), (0, 0), n) for n in (0.6, 1.5, 4))
    levels = np.linspace(10, 240, 240)[:, None]
    scene = levels + contrast * np.sin(levels / 80) ** 2 * sum(octaves)
    return noisy(np.stack([scene[:, i : i + 320] for i in range(3)]), tau=4)


@pytest.mark.parametrize("contrast", [15, 45])
def test_a_mosaics_aliased_texture_is_not_taken_for_a_tone_curve(contrast):
    assert surveyed(textured_mosaics(contrast), bayer="RGGB").sensors[1].tone is None


def test_a_mosaics_noise_is_measured_under_texture_as_strong_as_itself():
    noise = surveyed(textured_mosaics(15), bayer="RGGB").sensors[1].noise
    assert_same_variance(noise, NoiseModel(16), [30, 120, 220], 0.15)


def test_a_told_line_with_a_negative_intercept_keeps_its_variance():
    noise = surveyed(noisy(clean_stack(), 3, 2) + 64, NoiseModel(9 - 128, 2)).sensors[0].noise
    assert_same_variance(noise, NoiseModel(9, 2, 64), [64, 200], 1e-6)


def test_mosaics_are_recognised_with_their_greens_and_one_order_of_the_rest():
    images = noisy(clean_stack()[:4], kappa=10)
    views = as_views([mosaic(*pair) for pair in zip(images, BAYER_PATTERNS, strict=True)])
    swapped = [pattern.translate(str.maketrans("RB", "BR")) for pattern in BAYER_PATTERNS]
    assert recognise_mosaics(checked_views(views)) in (list(BAYER_PATTERNS), swapped)


@pytest.mark.parametrize("fault", ["none", "no noise", "rows", "odd columns"])
def test_grey_views_are_not_taken_for_mosaics(fault):
    grey = noisy(clean_stack()[..., 1], tau=0 if fault == "no noise" else 10)
    if fault == "rows":
        grey += noisy(np.zeros((6, 120, 1)), tau=10)
    if fault == "odd columns":
        grey[..., ::2] += 5
    views = checked_views(as_views(grey))
    assert recognise_mosaics(views) == [None] * 6
