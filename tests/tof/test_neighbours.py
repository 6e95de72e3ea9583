"""Neighbouring frames help a frame whatever moves, and never pull it towards their own moment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.model.depth import DepthFrame
from stenope.simulation.cameras import pinhole
from stenope.simulation.motion import Motion
from stenope.simulation.tof import TofSensor
from stenope.tof.denoise import denoise_depth
from tests.tof.planted import COLUMN, ROOM_M, ROW, SHAPE, around, exposure, rms


def errors_m(frames, true_m, at):
    """Return the errors of one frame filtered alone, and with all the others."""
    helpers = ((), frames[:at] + frames[at + 1 :])
    return [denoise_depth(frames[at], neighbours=one).frame.depth_m - true_m for one in helpers]


@pytest.mark.parametrize(
    "motion",
    [Motion(objects_mm=20), Motion(rig_mm=(0, 0, 20)), Motion(20, (12, 0, 8), (0.2, 0.8, 0.3))],
    ids=["objects", "ahead", "everything"],
)
@pytest.mark.parametrize("at", [0, 2], ids=["first", "middle"])
def test_they_help_on_a_moving_scene_and_leave_its_distance_alone(motion, at):
    sensor, camera = TofSensor(), pinhole((160, 120))
    signals = [sensor.signal(motion.scene(n), motion.camera(camera, n)) for n in range(5)]
    frames = [DepthFrame(*sensor.expose(signal, n)) for n, signal in enumerate(signals)]
    alone, helped = errors_m(frames, sensor.expected(signals[at])[0], at)
    assert np.nanmedian(np.abs(helped)) < 0.88 * np.nanmedian(np.abs(alone))
    assert rms(helped) < 0.95 * rms(alone)
    assert abs(np.nanmedian(helped)) < 0.0003


def test_they_help_where_nothing_moved_and_leave_no_ghost():
    texture_m = ROOM_M + 0.01 * np.random.default_rng(9).standard_normal(SHAPE) * (ROW > 50)
    scenes = [np.where((abs(COLUMN - 10 * t) < 5) & (ROW < 12), 1.9, texture_m) for t in range(5)]
    frames = [exposure(scene, seed=seed) for seed, scene in enumerate(scenes)]
    alone, helped = errors_m(frames, scenes[2], 2)
    assert rms(helped[ROW > 50]) < 0.75 * rms(alone[ROW > 50])
    assert rms(helped[ROW < 12]) < 1.1 * rms(alone[ROW < 12])


def test_frames_of_another_scene_or_of_nothing_do_no_harm():
    other_m = 1.8 + 0.3 * np.sin(COLUMN / 4) * np.cos(ROW / 5)
    frames = [exposure(), exposure(other_m, seed=1), DepthFrame(np.full(SHAPE, np.nan))]
    alone, helped = errors_m(frames, ROOM_M, 0)
    assert rms(helped) < 1.05 * rms(alone)


@given(st.integers(16, 300), st.integers(16, 40), st.booleans(), st.floats(0, 0.9))
def test_any_shape_with_any_holes_keeps_its_holes_and_its_range(long, short, upright, holes):
    rng, shape = np.random.default_rng(long), (long, short) if upright else (short, long)
    ranges_m = np.where(rng.random((2, *shape)) < holes, np.nan, rng.normal(2, 0.01, (2, *shape)))
    _, helped = errors_m([DepthFrame(one) for one in ranges_m], 2, 0)
    assert np.array_equal(np.isnan(helped), np.isnan(ranges_m[0]))
    assert rms(helped) < 0.012


def test_real_frames_gain_while_the_camera_pans_and_backs_away(real_data):
    ranges_m, amplitudes = (
        np.load(real_data / f"tof/floor/{part}.npy") for part in ("range", "amplitude")
    )
    windows = [np.s_[10 + n : n - 10, 10 + 3 * n : 3 * n - 10] for n in (-1, 0, 1)]
    frames = [
        DepthFrame((ranges_m[n][window] + 0.02 * (n - 3)) % 5, amplitudes[n][window], 5.0)
        for n, window in zip((2, 3, 4), windows, strict=True)
    ]
    others_m = ranges_m[[0, 1, 5, 6]].mean(axis=0)[windows[1]]
    steady = np.ptp(ranges_m, axis=0)[windows[1]] < 0.3
    others_variance = np.mean(ranges_m.var(axis=0, ddof=1)[windows[1]][steady]) / 4
    alone, helped = (rms(around(one, 5)[steady]) ** 2 for one in errors_m(frames, others_m, 1))
    assert 0 < helped - others_variance < 0.8 * (alone - others_variance)
