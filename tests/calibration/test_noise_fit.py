import tracemalloc
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.coverage import NoiseTrial, emva_kappa, emva_series
from stenope.calibration.noise.correction import remove_pattern
from stenope.calibration.noise.sensor import calibrate_sensor
from stenope.calibration.noise.series import Series
from stenope.model.errors import InputError
from stenope.model.profile import NoiseProfile, Readout
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import render
from stenope.simulation.sensor import Sensor
from stenope.simulation.still_life import still_life
from stenope.workflows.add_noise import with_noise
from tests.calibration.stills import SHAPE, darks, ramp, record, series

SENSOR = Sensor(layout="mono", counts_per_electron=0.5, read_noise_e=6)


def assert_planted(noise, sensor, kappa_within=0.02, tau_within=0.05):
    planted = sensor.noise_model()
    assert noise.kappa == pytest.approx(planted.kappa, rel=kappa_within)
    assert noise.tau2**0.5 == pytest.approx(planted.tau2**0.5, rel=tau_within)


def fit(frames, sensor=SENSOR, **options):
    found = calibrate_sensor([series(frames)], black_level=sensor.black_level, **options)
    return found.fits[0].noise


@pytest.mark.parametrize(("patch_e", "speed_px"), [(0, 2), (1500, 0.3), (6000, 2), (20_000, 2)])
def test_flicker_a_moving_patch_and_clipping_leave_the_fit_alone(patch_e, speed_px):
    sensor, frames = replace(SENSOR, flicker=0.02), []
    for frame in range(50):
        light, left = ramp(10_000), int(frame * speed_px)
        light[30:55, left : left + 25] = patch_e
        frames.append(sensor.expose(light, frame=frame))
    noise = fit(frames)
    assert_planted(noise, sensor, kappa_within=0.01)
    assert noise.linear_range[0] < 140 and noise.linear_range[1] > 3200


def test_drift_shake_and_rolling_flicker_are_taken_out():
    rng = np.random.default_rng(0)
    detail = cv2.GaussianBlur(rng.normal(size=SHAPE), (0, 0), 2)
    scene, frames = (ramp(4000)[..., 0] * (1 + detail)).astype(np.float32), []
    for frame in range(40):
        shift = np.column_stack([np.eye(2), rng.normal(0, 0.1, 2)])
        shaken = cv2.warpAffine(scene, shift, SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
        bands = 1 + 0.02 * np.sin(np.arange(SHAPE[0]) / 25 + rng.uniform(0, 7))[:, None]
        warming = replace(SENSOR, black_level=125 + 6 * frame / 39)
        frames.append(warming.expose((shaken * bands * (1 + frame / 800))[..., None], frame=frame))
    assert_planted(fit(frames), SENSOR)


@settings(max_examples=12)
@given(
    kappa=st.floats(0.3, 8), read_e=st.floats(3, 15), count=st.integers(6, 20), rough=st.booleans()
)
def test_any_linear_sensor_is_recovered(kappa, read_e, count, rough):
    sensor = Sensor(layout="mono", counts_per_electron=kappa, read_noise_e=read_e, black_level=500)
    light = ramp(4000 / kappa)
    if rough:
        light = np.random.default_rng(1).permutation(light.ravel()).reshape(light.shape)
    found = calibrate_sensor([series(record(sensor, light, count)), darks(sensor)])
    assert_planted(found.fits[0].noise, sensor, kappa_within=0.03)
    assert found.fits[0].noise.black_level == pytest.approx(500, abs=0.1 + 0.02 * kappa * read_e)


def test_a_fixed_pattern_is_not_taken_for_signal():
    sensor = replace(SENSOR, counts_per_electron=8, read_noise_e=2, offset_pattern_e=1.5)
    assert_planted(fit(record(sensor, ramp(60), 40)), sensor, tau_within=0.03)


@pytest.mark.parametrize(("top_e", "with_darks"), [(1000, False), (4000, True)])
def test_hot_pixels_above_a_rough_scene_are_kept_out(top_e, with_darks):
    rng, sensor = np.random.default_rng(0), replace(SENSOR, flicker=0.02)
    light = rng.permutation(ramp(top_e).ravel()).reshape(*SHAPE, 1)
    hot = (rng.random(light.shape) < 0.005) * rng.integers(1200, 1900, light.shape, np.uint16)
    lit = series([one + hot for one in record(sensor, light, 40)])
    dark = series([one + hot for one in record(sensor, 0 * light, 10, first=100)], "dark")
    found = calibrate_sensor([lit] + with_darks * [dark], black_level=128)
    assert found.left_out["hot"][hot[..., 0] > 0].mean() > (0.95 if with_darks else 0.5)
    assert_planted(found.fits[0].noise, SENSOR, kappa_within=0.015, tau_within=0.02)
    assert not found.warnings


@pytest.mark.parametrize("offset", [False, True], ids=["dark current", "offset"])
def test_hot_pixels_that_detail_hides_do_not_bend_the_top(offset):
    rng = np.random.default_rng(0)
    light = 6000 * rng.random((*SHAPE, 1))
    hot = (rng.random(light.shape) < 0.02) * rng.integers(200, 3900, light.shape)
    frames = [
        SENSOR.expose(light * lamp + (0 if offset else 2 * hot), frame=frame) + offset * hot
        for frame, lamp in enumerate(rng.normal(1, 0.02, 20))
    ]
    assert_planted(fit(np.minimum(frames, 4095)), SENSOR, tau_within=0.1)


@pytest.mark.parametrize("with_darks", [False, True])
def test_lines_and_corners_are_not_taken_for_hot_pixels(with_darks):
    y, x = np.indices((*SHAPE, 1))[:2]
    light = ramp(3000) + 1500 * (((x + y) % 20 == 0) | ((x % 20 > 11) & (y % 20 > 11)))
    hot = (y % 40 == 5) & (x % 40 == 5)
    lit = series(record(SENSOR, light + 2500 * hot, 20))
    dark = series(record(SENSOR, 2500.0 * hot, 10, first=100), "dark")
    found = calibrate_sensor([lit] + with_darks * [dark], black_level=128)
    assert found.left_out["hot"][hot[..., 0]].all()
    assert found.left_out["hot"][~hot[..., 0]].mean() < 0.002
    assert not with_darks or np.array_equal(found.pattern.defects, hot[..., 0])


def test_hot_pixels_are_not_taken_for_a_mosaic():
    hot = np.zeros((*SHAPE, 1), np.uint16)
    hot[::10, ::8] = 3000
    frames = [one + hot for one in record(SENSOR, ramp(100), 20)]
    assert not any("mosaic" in one for one in calibrate_sensor([series(frames)]).warnings)


def added(clean, **noise):
    rng = np.random.default_rng(0)
    return [with_noise(np.rint(clean), rng, **noise) for _ in range(20)]


@pytest.mark.parametrize(("tau2", "eight_bits"), [(4, False), (625, False), (100, True)])
def test_gaussian_noise_has_no_kappa(tau2, eight_bits):
    frames = added(ramp(255), tau2=tau2)
    frames = np.rint(frames).clip(0, 255).astype(np.uint8) if eight_bits else frames
    found = calibrate_sensor([series(frames)])
    assert found.fits[0].noise.kappa == 0
    assert found.fits[0].noise.tau2 == pytest.approx(tau2, rel=0.015)
    assert "kappa is 0" in found.warnings[0]


def test_a_faint_kappa_beside_gaussian_noise_is_found():
    (line,) = calibrate_sensor([series(added(ramp(255), tau2=625, kappa=0.3))]).fits
    assert line.noise.kappa == pytest.approx(0.3, abs=0.04)
    assert line.noise.tau2 == pytest.approx(625, rel=0.015)


@pytest.mark.parametrize(
    ("clean", "kappa"),
    [
        (ramp(255), 38),
        (ramp(255), 2.5),
        (ramp(200, 60), 38),
        (255 * np.random.default_rng(1).random((*SHAPE, 1)) ** 4, 38),
    ],
    ids=["full", "many photons", "no black", "mostly black"],
)
def test_whole_photons_are_neither_clipped_nor_rounded(clean, kappa):
    found = calibrate_sensor([series(added(clean, kappa=kappa))], black_level=0)
    assert found.fits[0].noise.kappa == pytest.approx(kappa, rel=0.03)
    assert found.fits[0].noise.tau2 < 0.1 * kappa**2
    assert found.levels.floor is None


def test_whole_photons_saved_in_eight_bits_are_fitted_below_the_clipping():
    frames = np.rint(added(ramp(255), kappa=38)).clip(0, 255).astype(np.uint8)
    (line,) = calibrate_sensor([series(frames)]).fits
    assert line.noise.kappa == pytest.approx(38, rel=0.03)


def test_a_count_for_each_electron_is_not_taken_for_whole_photons():
    sensor = Sensor(12, "mono", 1, read_noise_e=1.5, black_level=0)
    assert calibrate_sensor([series(record(sensor, ramp(300), 20))]).levels.floor == 0


def test_blinking_pixels_are_not_taken_for_a_moving_camera():
    blinking = np.random.default_rng(0).random((*SHAPE, 1)) < 0.002
    frames = np.array(record(SENSOR, ramp(1000), 20))
    frames[8:12] += blinking * np.uint16(900)
    assert_planted(fit(frames), SENSOR)


def test_intervals_hold_the_truth_and_are_no_wider_than_need_be():
    planted, hits = SENSOR.noise_model(), 0
    for seed in range(12):
        noise = fit(record(replace(SENSOR, seed=seed), ramp(6000), 8))
        hits += noise.kappa_interval[0] < planted.kappa < noise.kappa_interval[1]
        hits += noise.tau2_interval[0] < planted.tau2 < noise.tau2_interval[1]
        assert np.ptp(noise.kappa_interval) < 0.05 * planted.kappa
    assert hits >= 20


def test_without_a_black_level_tau2_is_the_intercept():
    (line,) = calibrate_sensor([series(record(SENSOR, ramp(6000), 30))]).fits
    planted = SENSOR.noise_model()
    assert line.noise.black_level is None
    assert line.noise.tau2 == pytest.approx(planted.tau2 - planted.kappa * 128, abs=1.5)
    black, variance = line.noise.dark_point()
    assert variance > 0 and variance + line.noise.kappa * (1128 - black) == pytest.approx(509, 0.02)


@pytest.mark.parametrize("layout", ["rgb", "GRBG"])
def test_each_colour_has_its_own_line(layout):
    sensor, balance = replace(SENSOR, layout=layout), np.array([2.0, 1.0, 1.5])
    gains = balance if layout == "rgb" else np.tile([[1, 2], [1.5, 1]], (48, 64))[..., None]
    frames = [(frame - 128.0) * gains + 128 for frame in record(sensor, ramp(3000), 30)]
    bayer = None if layout == "rgb" else layout
    found = calibrate_sensor([series(frames)], bayer=bayer, black_level=128)
    assert [line.noise.channel for line in found.fits] == ["R", "G", "B"]
    assert [line.noise.kappa for line in found.fits] == pytest.approx(0.5 * balance, rel=0.025)


@pytest.mark.parametrize("black_level", [0, 1, 4.0, 4.5])
def test_eight_bits_with_noise_under_a_count(black_level):
    sensor = Sensor(8, "mono", 0.02, read_noise_e=7, black_level=black_level)
    found = calibrate_sensor([series(record(sensor, ramp(14_000), 30)), darks(sensor)])
    noise = found.fits[0].noise
    assert_planted(noise, sensor, kappa_within=0.03, tau_within=0.2)
    assert noise.black_level == pytest.approx(black_level, abs=0.1)


def test_darks_cut_off_at_zero_still_give_the_black_level():
    sensor = replace(SENSOR, black_level=2)
    found = calibrate_sensor([series(record(sensor, ramp(6000), 30)), darks(sensor)])
    assert found.fits[0].noise.black_level == pytest.approx(2, abs=0.15)
    assert_planted(found.fits[0].noise, sensor, tau_within=0.08)
    assert "cut off at 0" in found.warnings[0]


def test_twelve_bits_in_sixteen_keep_their_own_counts():
    found = calibrate_sensor([series([16 * one for one in record(SENSOR, ramp(10_000), 20)])])
    assert found.fits[0].noise.kappa == pytest.approx(8, rel=0.02)
    assert found.levels.white == 65520


def test_a_timestamp_in_the_first_pixels_hides_neither_white_nor_the_step():
    frames = 16 * np.array(record(SENSOR, ramp(10_000), 20))
    frames[:, 0, :8] = np.random.default_rng(0).integers(65_000, 65_536, (20, 8, 1))
    found = calibrate_sensor([series(frames)])
    assert (found.levels.white, found.levels.step) == (65520, 16)
    assert found.fits[0].noise.kappa == pytest.approx(8, rel=0.02)


def test_clipping_that_only_the_flicker_reaches_is_noticed():
    lamp = 1 + 0.03 * np.sin(np.arange(40) - 1.5)
    frames = [SENSOR.expose(ramp(7900) * one, frame=frame) for frame, one in enumerate(lamp)]
    assert np.sum(frames[0] == 4095) < 4
    found = calibrate_sensor([series(frames)], black_level=128)
    assert found.levels.white == 4095
    assert_planted(found.fits[0].noise, SENSOR, kappa_within=0.01)


def test_wells_that_fill_before_the_converter_are_left_out():
    wells = np.random.default_rng(0).normal(3000, 30, (*SHAPE, 1)).round()
    assert_planted(fit([np.minimum(one, wells) for one in record(SENSOR, ramp(8000), 30)]), SENSOR)


def test_a_mild_bend_is_fitted_below_its_knee_and_reported():
    def shoulder(frame):
        return frame - 3e-5 * np.maximum(frame - 2200.0, 0) ** 2

    frames = [shoulder(one) for one in record(SENSOR, ramp(7500), 40)]
    found = calibrate_sensor([series(frames)], black_level=128)
    assert_planted(found.fits[0].noise, SENSOR)
    assert -0.2 < found.fits[0].noise.bend < -0.1
    assert "bends by" in found.warnings[0]


@pytest.mark.parametrize("gamma", [2.2, 1.8, 0.45])
@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("with_darks", [False, True])
def test_gamma_is_refused(gamma, bits, with_darks):
    sensor = Sensor(bits, "mono", 2**bits / 3000, black_level=2 ** (bits - 5), gamma=gamma)
    with pytest.raises(InputError, match="gamma"):
        calibrate_sensor([series(record(sensor, ramp(2700), 20))] + with_darks * [darks(sensor)])


@pytest.mark.parametrize(("gamma", "darkest_e"), [(0.8, 500), (1.2, 300), (1.4, 100), (1.6, 500)])
@pytest.mark.parametrize("black_level", [None, 64])
def test_gamma_that_nothing_black_gives_away_leaves_a_true_model_and_a_warning(
    gamma, darkest_e, black_level
):
    sensor = Sensor(12, "mono", 1.3, read_noise_e=4, black_level=64, gamma=gamma)
    frames = record(sensor, ramp(2700, darkest_e), 20)
    found = calibrate_sensor([series(frames)], black_level=black_level)
    model = NoiseProfile(Readout(), (found.fits[0].noise,)).noise_model()
    order = np.argsort(ramp(1), axis=None)
    for part in np.array_split(np.reshape(frames, (20, -1))[:, order], 8, axis=1):
        measured = part.var(axis=0, ddof=1).mean()
        assert model.variance(part.mean(axis=0)).mean() == pytest.approx(measured, rel=0.08)
    assert "gamma" in str(found.warnings) and "dark take" in str(found.warnings)


@pytest.mark.parametrize("darkest_e", [100, 500])
def test_a_variance_that_falls_is_refused_though_nothing_is_black(darkest_e):
    sensor = Sensor(12, "mono", 1.3, read_noise_e=4, black_level=64, gamma=2)
    with pytest.raises(InputError, match="gamma"):
        fit(record(sensor, ramp(2700, darkest_e), 20), sensor)


@pytest.mark.parametrize("response", ["straight", "gamma 1.2"])
def test_tau2_is_called_unknown_when_nothing_is_black(response):
    noise, warnings = NoiseTrial(response, darks=False, darkest=0.3).fit(seed=0)
    assert noise.tau2_interval[0] < 9 < noise.tau2_interval[1] and noise.tau2 > 1
    assert noise.kappa_interval[0] < 0.5 < noise.kappa_interval[1]
    assert any("tau2 is unknown" in one and "dark take" in one for one in warnings)


@pytest.mark.parametrize("seed", range(4))
def test_a_dim_linear_scene_without_darks_is_not_taken_for_gamma(seed):
    sensor = Sensor(layout="mono", offset_pattern_e=1, hot_pixel_share=0.001, seed=seed)
    light, planted = 40 * dim_scene(), sensor.noise_model(30)
    found = calibrate_sensor([series(record(sensor, light, 8, gain_db=30))], black_level=128)
    noise = found.fits[0].noise
    assert (noise.tau2, noise.kappa) == pytest.approx((planted.tau2, planted.kappa), rel=0.05)
    assert noise.tau2_interval[0] < planted.tau2 < noise.tau2_interval[1]


@cache
def dim_scene():
    return render(still_life(), pinhole((192, 144))).image


def test_a_black_level_that_the_noise_rules_out_is_replaced():
    found = calibrate_sensor([series(record(SENSOR, ramp(6000), 20))], black_level=0)
    noise = found.fits[0].noise
    at_1128 = noise.tau2 + noise.kappa * (1128 - noise.black_level)
    assert at_1128 == pytest.approx(509, rel=0.02) and 100 < noise.black_level < 130
    assert "black level of 0" in found.warnings[0]


def test_intervals_hold_a_bent_sensors_truth():
    trials = [NoiseTrial("4% low at white", darks) for darks in (True, False)]
    scores = np.array([trial.score(6) for trial in trials])
    assert scores[:, :2].mean() >= 0.9


@pytest.mark.parametrize("response", ["4% low at white", "10% low at white"])
def test_kappa_is_the_standards_on_a_bent_eight_bit_sensor(response):
    bright, dark = emva_series(1, response, side_px=48)
    signal = bright.mean(axis=(1, 2, 3, 4)) - dark.mean(axis=(1, 2, 3, 4))
    lit, unlit = (
        np.diff(one.astype(float), axis=1).var(axis=(1, 2, 3, 4)) / 2 for one in (bright, dark)
    )
    used = signal <= 0.7 * signal[lit.argmax()]
    standard = signal[used] @ (lit - unlit)[used] / (signal[used] @ signal[used])
    assert emva_kappa(bright, dark) == pytest.approx(standard, rel=0.02)


def test_dark_noise_that_grows_with_the_exposure_is_not_taken_for_gain():
    all_series = []
    for step in range(1, 9):
        warm = replace(SENSOR, read_noise_e=np.sqrt(36 + 60 * (step - 1)), seed=step)
        lit = record(warm, ramp(600 * step, 600 * step), 2)
        unlit = record(warm, ramp(0), 2, first=9)
        all_series += [series(lit, "flat", step), series(unlit, "dark", step)]
    assert_planted(calibrate_sensor(all_series).fits[0].noise, SENSOR)


@pytest.mark.parametrize(
    ("read_e", "darkest_e", "with_darks"), [(25, 2000, False), (80, 0, False), (80, 3000, True)]
)
def test_a_great_read_noise_is_not_taken_for_gamma(read_e, darkest_e, with_darks):
    sensor = replace(SENSOR, counts_per_electron=0.25, read_noise_e=read_e)
    lit = series(record(sensor, ramp(14_000, darkest_e), 20))
    found = calibrate_sensor([lit] + with_darks * [darks(sensor)], black_level=128)
    assert_planted(found.fits[0].noise, sensor)


@pytest.mark.parametrize("light", [ramp(3000, 3000), ramp(3000, 2700), ramp(0), ramp(9e4, 9e4)])
def test_too_little_range_is_refused(light):
    with pytest.raises(InputError, match="too little range"):
        calibrate_sensor([series(record(SENSOR, light, 20))])


def test_a_flat_field_and_darks_are_range_enough():
    found = calibrate_sensor([series(record(SENSOR, ramp(3000, 3000), 20)), darks(SENSOR)])
    assert_planted(found.fits[0].noise, SENSOR)


def test_duplicates_are_refused_by_name():
    frames = record(SENSOR, ramp(3000), 8)
    with pytest.raises(InputError, match="frame8 is a duplicate of frame3"):
        fit([*frames, frames[3]])


@pytest.mark.parametrize("blur_px", [1.5, 4])
def test_a_moving_camera_is_refused(blur_px):
    detail = cv2.GaussianBlur(np.random.default_rng(0).random(SHAPE), (0, 0), blur_px)
    light = cv2.normalize(detail, None, 0, 6000, cv2.NORM_MINMAX)[..., None]
    with pytest.raises(InputError, match="moves"):
        fit([SENSOR.expose(np.roll(light, 3 * frame, 1), frame=frame) for frame in range(9)])


def test_darks_with_the_cap_off_are_refused():
    lit = series(record(SENSOR, ramp(900, 900), 5), "dark")
    with pytest.raises(InputError, match="lens capped"):
        calibrate_sensor([series(record(SENSOR, ramp(3000), 10)), lit])


def test_maps_take_the_fixed_pattern_out_and_leave_the_vignetting():
    flaws = {"offset_pattern_e": 8, "response_pattern": 0.02, "hot_pixel_share": 0.005}
    sensor = replace(SENSOR, vignetting=0.3, **flaws)
    flats = series(record(sensor, ramp(5000, 5000), 20, first=500), "flat")
    found = calibrate_sensor([series(record(sensor, ramp(6000), 20)), darks(sensor, 20), flats])
    assert_planted(found.fits[0].noise, sensor)
    pattern, hot = found.pattern, sensor.hot_pixels(SHAPE)
    assert pattern.defects[~hot].sum() <= 2 and pattern.defects[hot].mean() > 0.7

    mean = np.mean(record(sensor, ramp(2000), 200, first=2000), axis=0)
    maps = pattern.darks[None], pattern.response, pattern.defects
    corrected = remove_pattern(mean, sensor.noise_model(), *maps)
    before, after = (np.std(one - sensor.expected(ramp(2000))) for one in (mean, corrected))
    assert after < 0.25 * before


@pytest.mark.parametrize("row_noise_e", [0, 3])
def test_a_sensor_with_no_pattern_gets_maps_that_add_no_noise(row_noise_e):
    sensor = replace(SENSOR, row_noise_e=row_noise_e)
    found = calibrate_sensor([series(record(sensor, ramp(6000), 10)), darks(sensor, 4)])
    assert found.pattern.darks[None].std() < 0.1 * SENSOR.noise_model().tau2 ** 0.5
    assert not found.pattern.defects.any()


def test_a_scene_given_as_a_flat_makes_no_response_map():
    light = ramp(5000, 3000) * np.random.default_rng(0).uniform(0.5, 1, (*SHAPE, 1))
    found = calibrate_sensor([series(record(SENSOR, light, 5), "flat"), darks(SENSOR)])
    assert found.pattern.response is None and "not flat" in found.warnings[0]


@pytest.mark.parametrize("light_e", [0, 1])
def test_unlit_flats_make_no_response_map(light_e):
    flats = series(record(SENSOR, ramp(light_e, light_e), 12, first=500), "flat")
    found = calibrate_sensor([series(record(SENSOR, ramp(6000), 12)), darks(SENSOR), flats])
    assert found.pattern.response is None and "no response map" in found.warnings[0]


def test_a_flats_unlit_corner_is_left_as_it_is():
    light, sensor = ramp(3000, 3000), replace(SENSOR, response_pattern=0.02)
    light *= np.clip(np.indices(SHAPE).sum(axis=0) / 60 - 0.5, 0, 1)[..., None] ** 2
    flats = series(record(sensor, light, 12, first=500), "flat")
    found = calibrate_sensor([series(record(sensor, ramp(6000), 12)), darks(sensor), flats])
    assert found.pattern.response[:8, :8] == pytest.approx(1, abs=0.02)
    assert found.pattern.response[50:, 50:].std() == pytest.approx(0.02, rel=0.1)


def test_two_frames_and_one_dark_are_enough():
    found = calibrate_sensor([series(record(SENSOR, ramp(6000), 2)), darks(SENSOR, 1)])
    assert_planted(found.fits[0].noise, SENSOR, kappa_within=0.05, tau_within=0.1)


def test_memory_does_not_grow_with_the_frames():
    def peak_bytes(count):
        def read(name):
            return SENSOR.expose(ramp(6000), frame=int(name))

        tracemalloc.start()
        calibrate_sensor([Series("still", [str(frame) for frame in range(count)], read)])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(100) < 1.1 * peak_bytes(10)
