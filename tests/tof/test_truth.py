from functools import partial

import cv2
import numpy as np
import pytest

from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.tof.truth import average_depth, without_repeats
from tests.tof.planted import (
    COLUMN,
    DISC,
    PAINT,
    ROOM_M,
    ROW,
    SHAPE,
    around,
    exposure,
    exposures,
    rms,
)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 20])
def test_the_error_falls_with_the_root_of_the_count_and_is_stated(count):
    truth = average_depth(exposures(count))
    expected_m = 0.01 / np.sqrt(count)
    assert rms(truth.frame.depth_m - ROOM_M) == pytest.approx(expected_m, rel=0.05)
    assert rms(truth.frame.amplitude - PAINT) == pytest.approx(30 / np.sqrt(count), rel=0.05)
    assert rms(truth.uncertainty_m) == pytest.approx(expected_m, rel=0.1)
    assert rms(truth.deviation_m) == pytest.approx(0.01, rel=0.1)
    assert np.mean(truth.count == count) > 0.999
    assert truth.motion.faults == ()


def test_invalid_samples_are_neither_averaged_nor_counted():
    frames = exposures(20)
    for index, frame in enumerate(frames):
        frame.depth_m[5, 5] = np.nan
        frame.depth_m[9, : index + 1] = np.nan
    truth = average_depth(frames)
    assert truth.count[5, 5] == 0 and np.isnan(truth.frame.depth_m[5, 5])
    assert truth.count[9, :21].tolist() == list(range(21))
    assert np.abs(truth.frame.depth_m - ROOM_M)[9, 1:].max() < 0.03


@pytest.mark.parametrize("true_m", [np.full(SHAPE, 4.99), 4.8 + 0.005 * COLUMN])
def test_averages_across_a_wrap_that_it_infers(true_m):
    truth = average_depth(exposures(20, true_m=true_m, noise_m=0.04, wrap_m=5.0))
    assert truth.frame.wrap_m == pytest.approx(5, abs=0.001)
    assert rms(around(truth.frame.depth_m - true_m, 5)) == pytest.approx(0.04 / 20**0.5, rel=0.05)
    assert rms(truth.deviation_m) == pytest.approx(0.04, rel=0.05)
    assert truth.motion.faults == ()


@pytest.mark.parametrize("near_frames", [3, 10, 14])
@pytest.mark.parametrize("gap_m", [0.1, 1.0])
def test_an_edge_that_flickers_keeps_the_surface_that_it_saw_most(near_frames, gap_m):
    frames = [
        exposure(2 + gap_m * (39 + (seed < near_frames) < COLUMN), seed=seed, paint=None)
        for seed in range(20)
    ]
    truth = average_depth(frames)
    expected_m = 2 + gap_m * (near_frames < 10)
    assert np.abs(truth.frame.depth_m[:, 40] - expected_m).max() < 0.012
    assert np.all(truth.count[:, 40] == max(near_frames, 20 - near_frames))
    assert truth.motion.faults == ()


@pytest.mark.parametrize(
    ("others_m", "wrap_m"),
    [([3.0] * 5 + [2.0] * 3, None), ([3.0] * 5 + [1.4, 2.1, 2.7], None), ([3.5] * 6, 5.0)],
    ids=["three surfaces", "flying pixels", "half a wrap apart"],
)
def test_an_edge_keeps_one_surface_among_any_number(others_m, wrap_m):
    edges_m = [1.0] * (20 - len(others_m)) + others_m
    frames = [
        DepthFrame(exposure(np.where(COLUMN == 40, edge_m, 1), seed=seed).depth_m, wrap_m=wrap_m)
        for seed, edge_m in enumerate(edges_m)
    ]
    truth = average_depth(frames)
    assert np.abs(truth.frame.depth_m - 1).max() < 0.012
    assert np.all(truth.count[:, 40] == 20 - len(others_m))


def smoothed(noise, blur_px=0.8):
    noise = cv2.GaussianBlur(noise, (0, 0), blur_px)
    return noise / noise.std()


STILL_BUT_NOISY = {
    "amplitude noisier than range": lambda n: (ROOM_M + 0.001 * n(), 1000 + 100 * n()),
    "exact range": lambda n: (ROOM_M, 1000 + 50 * n()),
    "bare wall": lambda n: (2 + 0.3 * n(), np.abs(10 + 10 * n())),
    "faint step": lambda n: (2 + 0.06 * DISC + 0.01 * n(), None),
    "smoothed by the camera": lambda n: (ROOM_M + 0.01 * smoothed(n()), None),
    "dark patch": lambda n: (ROOM_M + np.where(DISC & (ROW < 20), 0.15, 0.005) * n(), None),
    "outliers": lambda n: (ROOM_M + 0.01 * n() + (n() > 1.3), None),
}


@pytest.mark.parametrize("scene", STILL_BUT_NOISY)
def test_noise_is_not_taken_for_motion(scene):
    noise = partial(np.random.default_rng(0).standard_normal, SHAPE)
    truth = average_depth([DepthFrame(*STILL_BUT_NOISY[scene](noise)) for _ in range(20)])
    assert truth.motion.faults == ()
    assert truth.motion.drift_px < 0.25
    assert np.mean(truth.count == 0) < 0.002


@pytest.mark.parametrize("count", [4, 20])
@pytest.mark.parametrize("blur_px", [0.8, 1.5, 3])
@pytest.mark.parametrize("true_m", [ROOM_M, 2.0], ids=["room", "bare wall"])
@pytest.mark.parametrize("paint", [None, 1000])
def test_noise_that_the_camera_has_smoothed_is_averaged_and_stated(count, blur_px, true_m, paint):
    rng = np.random.default_rng(0)

    def noise():
        return smoothed(rng.standard_normal(SHAPE), blur_px)

    truth = average_depth(
        [DepthFrame(true_m + 0.01 * noise(), paint and paint + 30 * noise()) for _ in range(count)]
    )
    assert truth.motion.faults == () and truth.motion.moved_share < 0.002
    assert np.mean(truth.count == count) > 0.995
    assert rms(truth.uncertainty_m) == pytest.approx(0.01 / count**0.5, rel=0.1)


@pytest.mark.parametrize("blur_px", [0.1, 1.5], ids=["white", "smoothed"])
@pytest.mark.parametrize(
    "shifts_px",
    [
        np.linspace(0, 1, 20),
        np.linspace(0, 40, 20),
        np.tile([0, 1, -1, 0.5], 5),
        np.random.default_rng(0).normal(0, 6, 20),
    ],
    ids=["creeps", "pans", "shakes", "is shaken hard"],
)
def test_motion_that_only_the_range_shows_is_found(shifts_px, blur_px):
    rng, frames = np.random.default_rng(0), []
    for seed, x_px in enumerate(shifts_px):
        true_m = 2 + 0.1 * np.sin((COLUMN - x_px) / 4) * np.sin(ROW / 5)
        noise_m = 0.01 * smoothed(rng.standard_normal(SHAPE), blur_px)
        frames.append(exposure(true_m + noise_m, 0, seed, paint=1000))
    assert average_depth(frames).motion.faults


@pytest.mark.parametrize("blur_px", [0.1, 1.5], ids=["white", "smoothed"])
@pytest.mark.parametrize(
    "swing",
    [
        lambda phase: np.sin(COLUMN / 9 + phase),
        lambda phase: np.sin(COLUMN / 11 + phase) * np.sin(ROW / 11 + 2 * phase),
        lambda phase: DISC * np.sin(phase),
    ],
    ids=["waves", "flutters", "a part bounces"],
)
def test_quick_motion_is_not_taken_for_smoothed_noise(swing, blur_px):
    rng = np.random.default_rng(0)
    noises_m = (0.01 * smoothed(rng.standard_normal(SHAPE), blur_px) for _ in range(20))
    frames = [DepthFrame(ROOM_M + 0.1 * swing(1.7 * t) + one) for t, one in enumerate(noises_m)]
    assert average_depth(frames).motion.moved_share > DISC.mean() / 2


def test_smoothed_noise_is_known_with_dropouts_and_a_blank_frame():
    rng, frames = np.random.default_rng(0), [DepthFrame(np.zeros(SHAPE))]
    for _ in range(19):
        depth_m = ROOM_M + 0.01 * smoothed(rng.standard_normal(SHAPE), 1.5)
        frames.append(DepthFrame(depth_m * (rng.random(SHAPE) > 0.2)))
    assert average_depth(frames).motion.moved_share < 0.002


def test_repeated_frames_count_once_unless_they_have_no_noise():
    frames = exposures(3)
    assert without_repeats([frames[index] for index in (0, 0, 1, 2, 2, 2)]) == frames
    assert len(without_repeats([DepthFrame(ROOM_M)] * 4)) == 4


def test_rounding_is_not_taken_for_two_surfaces():
    frames = [DepthFrame(frame.depth_m.round(3)) for frame in exposures(20, noise_m=0.0004)]
    assert np.mean(average_depth(frames).count == 20) > 0.999


def shifted(image, x_px):
    matrix = np.array([[1, 0, x_px], [0, 1, 0]], float)
    return cv2.warpAffine(image, matrix, SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("drift_px", [0.0, 0.2, 0.8, 3.0])
def test_drift_across_the_picture_is_measured(drift_px):
    frames = [
        exposure(shifted(ROOM_M, x_px), seed=seed, paint=shifted(PAINT, x_px))
        for seed, x_px in enumerate(np.linspace(0, drift_px, 10))
    ]
    motion = average_depth(frames).motion
    assert motion.shifts_px[-1] == pytest.approx([drift_px, 0], abs=0.05 + 0.1 * drift_px)
    assert bool(motion.faults) == (drift_px > 0.5)


@pytest.mark.parametrize("junk_m", [0.001, 0.04])
def test_junk_near_zero_is_no_wrap_and_stays_out_of_the_mean(junk_m):
    rng, frames = np.random.default_rng(0), exposures(20, true_m=np.full(SHAPE, 3.0))
    for frame in frames:
        junk = rng.random(SHAPE) < 0.01
        frame.depth_m[junk] = junk_m * rng.uniform(0.1, 1, junk.sum())
    truth = average_depth(frames)
    assert truth.frame.wrap_m is None
    assert np.abs(truth.frame.depth_m - 3).max() < 0.012


def test_a_wall_that_comes_closer_is_not_still():
    frames = [exposure(ROOM_M - 0.003 * seed, seed=seed) for seed in range(20)]
    motion = average_depth(frames).motion
    assert motion.drift_m == pytest.approx(0.057, abs=0.003)
    assert "range drifts" in motion.faults[0]


def test_something_that_passes_leaves_the_background_and_what_slides_leaves_a_hole():
    sliding = (ROW > 52) & (COLUMN > 66)
    frames = []
    for seed in range(20):
        passing = (ROW < 10) & (abs(COLUMN - 4 * seed) < 4)
        frames.append(exposure(np.where(passing, 1, ROOM_M + 0.01 * seed * sliding), seed=seed))
    truth = average_depth(frames)
    assert np.abs(truth.frame.depth_m - ROOM_M)[:10].max() < 0.012
    assert np.isnan(truth.frame.depth_m[sliding]).all()
    assert 0.12 < truth.motion.moved_share < 0.2


@pytest.mark.parametrize(
    ("shapes", "value", "words"),
    [([(8, 8), (8, 9)], 1, "shapes"), ([(8, 8)], 0, "valid pixel"), ([(2, 8)], 1, "too small")],
)
def test_frames_that_cannot_be_averaged_are_refused(shapes, value, words):
    with pytest.raises(InputError, match=words):
        average_depth([DepthFrame(np.full(shape, value)) for shape in shapes])


@pytest.mark.parametrize("side", [3, 4, 13])
def test_tiny_frames_are_averaged(side):
    frames = [DepthFrame(f.depth_m[:side, :side], f.amplitude[:side, :side]) for f in exposures(20)]
    assert np.abs(average_depth(frames).frame.depth_m - ROOM_M[:side, :side]).max() < 0.01
