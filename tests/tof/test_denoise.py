import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.model.depth import DepthFrame, Pixel
from stenope.model.errors import InputError
from stenope.tof.denoise import denoise_depth
from stenope.tof.options import METHODS, TofOptions
from tests.tof.planted import COLUMN, DISC, PAINT, ROOM_M, ROW, SHAPE, around, exposure, rms

every_method = pytest.mark.parametrize("method", METHODS)
WALL_M = np.full(SHAPE, 2.0)


def filtered(frame, method="nonlocal", **options):
    return denoise_depth(frame, TofOptions(method, **options)).frame.depth_m


@pytest.mark.parametrize(
    ("method", "wavelet", "most_m"),
    [
        ("nonlocal", "db4", 0.002),
        ("kmeans", "db4", 0.006),
        ("kmeans-luminance", "db4", 0.006),
        ("activity", "db4", 0.005),
        ("activity", "db8", 0.005),
    ],
)
def test_depth_and_amplitude_come_closer_to_the_truth(method, wavelet, most_m):
    result = denoise_depth(exposure(), TofOptions(method, wavelet)).frame
    assert rms(result.depth_m - ROOM_M) < most_m
    assert rms(result.amplitude - PAINT) < 27
    assert np.mean(result.amplitude / PAINT) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("method", ["nonlocal", "kmeans", "activity"])
def test_works_without_amplitude(method):
    result = denoise_depth(exposure(paint=None), TofOptions(method)).frame
    assert result.amplitude is None
    assert rms(result.depth_m - ROOM_M) < 0.006


@pytest.mark.parametrize(
    "noise_m",
    [15 / PAINT, PAINT / 1e5, np.where(COLUMN < 40, 0.003, 0.02)],
    ids=["falls", "rises", "by place"],
)
def test_noise_is_learnt_whatever_law_it_follows(noise_m):
    ratio = denoise_depth(exposure(noise_m=noise_m)).noise_m / noise_m
    assert np.median(ratio) == pytest.approx(1, abs=0.15)
    assert np.median(np.abs(np.log(ratio))) < 0.2


def test_scattered_holes_do_not_inflate_the_noise():
    holes = np.random.default_rng(1).random(SHAPE) < 0.25
    result = denoise_depth(DepthFrame(np.where(holes, 0, exposure().depth_m)))
    assert np.nanmedian(result.noise_m) == pytest.approx(0.01, rel=0.25)


def test_thin_things_are_not_taken_for_noise():
    bars = (COLUMN + 0.37 * ROW) % 30 < 2.5
    true_m = np.where(bars, 1.2, 2.0)
    frame = exposure(true_m, 0.002, paint=np.where(bars, 4000.0, 1000.0))
    assert rms((filtered(frame) - true_m)[bars]) < 0.002


@pytest.mark.parametrize("method", ["nonlocal", "activity"])
@pytest.mark.parametrize("side_px", [3, 4, 6])
@pytest.mark.parametrize("sigmas", [10, 30, 100])
def test_dense_steps_are_not_taken_for_noise(method, side_px, sigmas):
    true_m = 2 + 0.005 * sigmas * ((ROW // side_px + COLUMN // side_px) % 2)
    error_m = filtered(exposure(true_m, 0.005, paint=None), method) - true_m
    assert rms(error_m) < 0.005 * (0.6 if method == "nonlocal" else 0.95)


@pytest.mark.parametrize(
    "pattern",
    [
        (ROW + COLUMN) // 2 % 2,
        (0.6 * ROW + 0.8 * COLUMN) // 1.5 % 2,
        (ROW + COLUMN) % 2,
        np.sin(1.3 * ROW + 1.7 * COLUMN) / 2,
        np.random.default_rng(3).integers(0, 2, SHAPE),
    ],
    ids=["diagonal", "slanted", "chequered", "waves", "jumbled"],
)
@pytest.mark.parametrize("sigmas", [30, 100])
def test_the_finest_structure_is_not_wiped_out(pattern, sigmas):
    true_m = 2 + 0.002 * COLUMN + 0.005 * sigmas * pattern
    assert rms(filtered(exposure(true_m, 0.005, paint=None)) - true_m) < 0.0055


@pytest.mark.parametrize("noise_m", [0.0005, 0.0007, 0.002])
def test_noise_that_is_rounded_to_millimetres_is_no_structure(noise_m):
    result = denoise_depth(DepthFrame(exposure(WALL_M, noise_m).depth_m.round(3)))
    assert np.quantile(result.noise_m, 0.01) > 0.7 * noise_m


def test_noise_that_the_camera_has_smoothed_is_filtered_too():
    noise_m = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(SHAPE), (0, 0), 0.55)
    noise_m *= 0.01 / noise_m.std()
    result = denoise_depth(DepthFrame(WALL_M + noise_m))
    assert rms(result.frame.depth_m - WALL_M) < 0.003


def test_amplitude_multiplied_by_squared_range_does_not_keep_the_noise_in():
    frame = exposure(noise_m=0.03)
    result = denoise_depth(DepthFrame(frame.depth_m, frame.amplitude * frame.depth_m**2)).frame
    assert rms(result.depth_m - ROOM_M) < 1.1 * rms(filtered(frame) - ROOM_M)
    assert rms(result.amplitude / (PAINT * ROOM_M**2) - 1) < 0.025  # from 0.04


@every_method
@pytest.mark.parametrize("sigmas", [10, 30, 1000])
@pytest.mark.parametrize("side", [DISC, COLUMN + 0.4 * ROW > 50], ids=["disc", "slant"])
def test_steps_gain_no_points_in_mid_gap(method, sigmas, side):
    step_m = 0.002 * sigmas
    frame = exposure(2.5 + step_m * side, 0.002, paint=np.full(SHAPE, 1000.0))
    result_m = filtered(frame, method)
    for half in (0.1, 0.25):
        before, after = (
            np.sum(np.abs((depth_m - 2.5) / step_m - 0.5) < half)
            for depth_m in (frame.depth_m, result_m)
        )
        assert after <= before


def test_wavelets_put_no_stray_point_in_the_gap_of_the_smallest_step():
    for seed in range(25):
        frame = exposure(2.5 + 0.02 * DISC, 0.002, seed, paint=np.full(SHAPE, 1000.0))
        depths_m = np.stack([frame.depth_m, filtered(frame, "activity")])
        for half_m in (0.002, 0.0033):
            before, after = np.sum(np.abs(depths_m - 2.51) < half_m, axis=(1, 2))
            assert after <= before


@every_method
@pytest.mark.parametrize("true_m", [WALL_M + 2.98, 4.7 + 0.008 * COLUMN], ids=["wall", "ramp"])
def test_a_surface_that_flips_across_the_wrap_comes_out_clean(method, true_m):
    result = denoise_depth(exposure(true_m, 0.05, wrap_m=5.0), TofOptions(method)).frame
    assert result.wrap_m == pytest.approx(5, abs=0.005)
    assert result.depth_m.min() > 0 and result.depth_m.max() <= result.wrap_m
    assert rms(around(result.depth_m - true_m, 5)) < (0.008 if method == "nonlocal" else 0.03)
    if method == "nonlocal":
        assert np.mean(np.abs(result.depth_m - true_m % 5) > 1) < 0.015


def test_z_wraps_where_its_range_does():
    rays = np.dstack([(COLUMN - 40) / 60, (ROW - 32) / 60, np.ones(SHAPE)])
    stretch = np.linalg.norm(rays, axis=2)
    z_m = exposure(4.5 * stretch, 0.03, wrap_m=5.0).depth_m / stretch
    result_m = filtered(DepthFrame(z_m, wrap_m=5.0, rays=rays))
    assert rms(around((result_m - 4.5) * stretch, 5)) < 0.007


@pytest.mark.parametrize("true_m", [WALL_M, ROOM_M], ids=["wall", "room"])
@pytest.mark.parametrize("share", [0.002, 0.1])
@pytest.mark.parametrize("junk_m", [0.001, 0.03])
def test_junk_near_zero_is_no_wrap(true_m, share, junk_m):
    rng, frame = np.random.default_rng(1), exposure(true_m)
    junk = rng.random(SHAPE) < share
    frame.depth_m[junk] = junk_m * rng.uniform(0.1, 1, junk.sum())
    result = denoise_depth(frame).frame
    assert result.wrap_m is None
    assert rms((result.depth_m - true_m)[~junk]) < (0.003 if share < 0.01 else 0.007)


@pytest.mark.parametrize("sigmas_off", [-2, 0, 1, 2])
def test_a_wall_within_its_noise_of_the_wrap_shows_it(sigmas_off):
    frame = exposure(np.full(SHAPE, 5 + 0.02 * sigmas_off), 0.02, wrap_m=5.0)
    assert denoise_depth(frame).frame.wrap_m == pytest.approx(5, abs=0.002)


def test_a_near_thing_before_a_far_wall_is_no_wrap():
    assert denoise_depth(exposure(np.where(DISC, 0.3, 6.0))).frame.wrap_m is None


@every_method
def test_holes_stay_holes_with_no_halo_whatever_marks_them(method):
    frame = exposure()
    holes = np.zeros(SHAPE, bool)
    holes[8:20, 60:72] = holes[28:31, 38:41] = holes[50, ::7] = True
    first, *others = (
        filtered(DepthFrame(np.where(holes, mark, frame.depth_m), frame.amplitude), method)
        for mark in (0.0, -1.0, np.nan, np.inf, 3.4e38)
    )
    assert all(np.array_equal(first, other, equal_nan=True) for other in others)
    assert np.array_equal(np.isnan(first), holes)
    rim = cv2.dilate(holes.view(np.uint8), np.ones((5, 5))).view(bool) & ~holes
    assert abs(np.mean((first - ROOM_M)[rim])) < 0.0015
    assert rms((first - ROOM_M)[rim]) < 0.008


def test_small_holes_are_filled_on_a_surface_and_marked():
    depth_m = exposure().depth_m
    depth_m[28:32, 23:27] = depth_m[5:20, 60:75] = np.nan
    result = denoise_depth(DepthFrame(depth_m), TofOptions(fill_holes_px=2))
    assert np.all(result.mask[28:32, 23:27] == Pixel.FILLED)
    assert np.all(result.mask[5:20, 60:75] == Pixel.HOLE)
    filled_m = result.frame.depth_m[28:32, 23:27]
    assert np.all((np.abs(filled_m - 1.5) < 0.02) | (np.abs(filled_m - 2.09) < 0.03))


@every_method
def test_flying_pixels_and_outliers_are_flagged_but_steep_slopes_are_not(method):
    true_m = np.where(COLUMN < 30, 1.0, 2.0 + 0.1 * (COLUMN - 50).clip(0))
    flying = COLUMN == 30
    true_m[flying] = 1.45
    flying[10, 10], true_m[10, 10] = True, 1.6
    result = denoise_depth(exposure(true_m), TofOptions(method))
    assert np.array_equal(result.mask == Pixel.FLYING, flying)
    assert np.abs(result.frame.depth_m - true_m)[8:13, 8:13].max() < 0.035


def test_a_curved_surface_without_noise_does_not_fly():
    result = denoise_depth(DepthFrame(2 + 0.1 * np.sin(COLUMN / 3) * np.sin(ROW / 4)))
    assert np.mean(result.mask == Pixel.FLYING) < 0.01


@every_method
def test_the_thread_count_does_not_change_the_result(method, monkeypatch):
    frame = exposure()
    frame = DepthFrame(np.tile(frame.depth_m, (5, 1)), np.tile(frame.amplitude, (5, 1)))
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("STENOPE_THREADS", threads)
        results.append(filtered(frame, method))
    assert np.array_equal(*results)


def test_tiles_leave_no_seam(monkeypatch):
    whole = filtered(exposure())
    monkeypatch.setattr("stenope.tof.planes._TILE_PX", 32)
    assert np.abs(filtered(exposure()) - whole).max() < 1e-4


@every_method
@pytest.mark.parametrize("true_m", [ROOM_M, 1000 * ROOM_M.round(1)], ids=["slope", "terraces"])
def test_a_frame_without_noise_is_left_alone(method, true_m):
    assert np.abs(filtered(DepthFrame(true_m, PAINT), method) / true_m - 1).max() < 5e-5


@given(
    rows=st.integers(28, 45),
    columns=st.integers(28, 45),
    scale=st.sampled_from([1e-3, 1.0, 1e4]),
    hole_share=st.sampled_from([0.0, 0.3, 0.9, 1.0]),
    wild=st.booleans(),
    light=st.sampled_from([0.0, 1e-3, 65535.0, np.nan]),
    method=st.sampled_from(["nonlocal", "activity"]),
)
def test_any_frame_keeps_its_holes_and_stays_positive(
    rows, columns, scale, hole_share, wild, light, method
):
    rng = np.random.default_rng(rows * columns)
    depth_m = rng.uniform(0, 5, SHAPE) if wild else exposure().depth_m
    depth_m = np.where(rng.random(SHAPE) < hole_share, 0, scale * depth_m)[:rows, :columns]
    depth_m[3, 4] = scale
    frame = DepthFrame(depth_m, light * rng.integers(0, 3, depth_m.shape))
    result = denoise_depth(frame, TofOptions(method))
    assert np.array_equal(result.frame.depth_m > 0, depth_m > 0)
    assert np.array_equal(result.mask > 0, depth_m > 0)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (DepthFrame(np.zeros(SHAPE)), TofOptions(), "no valid pixel"),
        (DepthFrame(np.ones((15, 80))), TofOptions(), "too small.*16×16"),
        (DepthFrame(np.ones((40, 80))), TofOptions("kmeans", "db8"), "too small.*60×60"),
        (DepthFrame(WALL_M), TofOptions("kmeans-luminance"), "amplitude"),
        (DepthFrame(WALL_M, wrap_m=1.0), TofOptions(), "past the wrap"),
    ],
)
def test_frames_that_cannot_be_filtered_are_refused(frame, options, words):
    with pytest.raises(InputError, match=words):
        denoise_depth(frame, options)


@pytest.mark.parametrize(("method", "side"), [("nonlocal", 16), ("kmeans", 28)])
def test_the_smallest_frame_that_is_accepted_is_filtered(method, side):
    depth_m = exposure(WALL_M).depth_m[:side, :side]
    assert rms(filtered(DepthFrame(depth_m), method) - 2) < 0.009
