import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.simulation.cameras import pinhole
from stenope.simulation.scene import as_texture, card, placement
from stenope.simulation.sensor import Sensor
from stenope.simulation.tof import TofSensor


def flat(electrons, size=128):
    return np.full((size, size, 3), electrons, np.float32)


@given(st.floats(0, 300), st.floats(0, 24), st.integers(0, 1000))
def test_noise_follows_the_stated_model(electrons, gain_db, seed):
    sensor = Sensor(seed=seed, counts_per_electron=0.5)
    counts, truth = (
        sensor.expose(flat(electrons), gain_db),
        sensor.expected(flat(electrons), gain_db),
    )
    variance = float(sensor.noise_model(gain_db).variance(truth).mean())
    assert counts.mean() == pytest.approx(truth.mean(), abs=5 * np.sqrt(variance / counts.size))
    assert counts.var() == pytest.approx(variance, rel=0.04)


@pytest.mark.parametrize(("electrons", "read_e"), [(1.0, 0), (4.5, 0), (20.0, 0), (2.0, 2)])
def test_shot_noise_has_the_skew_of_poisson(electrons, read_e):
    sensor = Sensor(read_noise_e=read_e, counts_per_electron=16)
    signal_e = (sensor.expose(flat(electrons, 256)) - sensor.black_level) / 16
    assert np.mean((signal_e - electrons) ** 3) == pytest.approx(electrons, rel=0.12)


def test_frames_repeat_by_seed_and_number():
    first = Sensor(seed=1).expose(flat(50), frame=3)
    assert np.array_equal(first, Sensor(seed=1).expose(flat(50), frame=3))
    assert not np.array_equal(first, Sensor(seed=1).expose(flat(50), frame=4))
    assert not np.array_equal(first, Sensor(seed=2).expose(flat(50), frame=3))


def test_counts_clip_at_both_ends():
    sensor = Sensor(bit_depth=8, black_level=0, counts_per_electron=1)
    assert (sensor.expose(flat(1000)) == np.uint8(255)).all()
    assert np.mean(sensor.expose(flat(0)) == 0) > 0.5


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_a_mosaic_samples_its_colours(pattern):
    electrons = {"R": 400, "G": 800, "B": 1600}
    counts = Sensor(layout=pattern, black_level=0).expose(flat(list(electrons.values())))
    means = counts.reshape(64, 2, 64, 2).mean(axis=(0, 2)).ravel()
    assert means == pytest.approx([electrons[colour] / 4 for colour in pattern], rel=0.01)


def mean_frame(sensor, electrons):
    return np.mean([sensor.expose(flat(electrons, 64), frame=n)[..., 0] for n in range(40)], axis=0)


def test_fixed_patterns_outlast_averaging_and_are_no_part_of_the_truth():
    mono = {"layout": "mono", "counts_per_electron": 1}
    assert mean_frame(Sensor(offset_pattern_e=5, **mono), 0).std() == pytest.approx(5, rel=0.05)
    uneven = Sensor(response_pattern=0.03, **mono)
    assert mean_frame(uneven, 2000).std() == pytest.approx(60, rel=0.05)
    assert np.ptp(uneven.expected(flat(2000))) == 0
    hot = Sensor(hot_pixel_share=0.01, **mono)
    assert np.array_equal(mean_frame(hot, 0) > hot.black_level + 15, hot.hot_pixels((64, 64)))
    assert hot.hot_pixels((64, 64)).mean() == pytest.approx(0.01, rel=0.4)


def test_vignetting_gamma_and_response_shape_the_truth():
    dimmed = Sensor(vignetting=0.4, black_level=0, response=(1, 0.5, 1)).expected(flat(400, 65))
    assert dimmed[32, 32] == pytest.approx([100, 50, 100])
    assert dimmed[0, 0] == pytest.approx([60, 30, 60])
    bent = Sensor(gamma=2, black_level=0, counts_per_electron=1).expected(flat(4095 / 4))
    assert bent == pytest.approx(4095 / 2)


def test_row_noise_moves_rows_and_flicker_moves_frames():
    rows = Sensor(row_noise_e=6, counts_per_electron=1).expose(flat(0, 400))
    assert rows.mean(axis=(1, 2)).std() == pytest.approx(6, rel=0.12)
    lamp = Sensor(flicker=0.02, counts_per_electron=1)
    means = [lamp.expose(flat(2000, 16), frame=n).mean() for n in range(200)]
    assert np.std(means) == pytest.approx(40, rel=0.15)


def wall(distance_m, reflectance=1.0, left_m=-50.0):
    texture = as_texture(np.full((2, 2, 3), reflectance))
    return card(texture, (100, 100), placement((left_m + 50, 0, distance_m)))


CAMERA = pinhole((65, 49))


def test_tof_measures_radial_range_and_wraps():
    sensor = TofSensor(wrap_m=2.0)
    range_m, _ = sensor.expected(sensor.signal([wall(1.5)], CAMERA))
    assert range_m[24, 32] == pytest.approx(1.5, abs=1e-3)
    assert range_m[24, 2] == pytest.approx(1.5 * np.hypot(1, 30 / (1.25 * 65)), abs=1e-3)
    beyond_m, _ = sensor.expected(sensor.signal([wall(2.3)], CAMERA))
    assert beyond_m[24, 32] == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize("reflectance", [1.0, 0.05])
def test_tof_noise_grows_as_the_amplitude_falls(reflectance):
    sensor = TofSensor()
    signal = sensor.signal([wall(1.5, reflectance)], CAMERA)
    truth_m, amplitude = sensor.expected(signal)
    deviation = np.sqrt(sensor.read_noise**2 + sensor.shot_variance * amplitude)
    deviation_m = sensor.wrap_m / (2 * np.pi) * deviation / amplitude
    assert np.std((sensor.expose(signal)[0] - truth_m) / deviation_m) == pytest.approx(1, rel=0.05)


def test_tof_has_flying_pixels_on_edges_and_holes_where_too_dark_or_bright():
    sensor = TofSensor()
    range_m, _ = sensor.expected(sensor.signal([wall(1.0, left_m=0.002), wall(1.5)], CAMERA))
    assert np.flatnonzero((range_m[24, 25:40] > 1.05) & (range_m[24, 25:40] < 1.45)).size in (1, 2)
    for surface in (wall(1.5, reflectance=0), wall(0.3)):
        assert np.isnan(sensor.expose(sensor.signal([surface], CAMERA))[0]).all()
