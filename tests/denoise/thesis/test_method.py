"""The whole method recovers planted pictures and depths, from whatever views it is given."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.thesis import SubspaceOptions, denoise_by_subspace, depth
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import THREADS_VARIABLE
from stenope.model.errors import CancelledError, InputError
from stenope.model.geometry import RADIAL_LENS, Geometry
from stenope.model.noise import NoiseModel
from stenope.model.views import View
from tests.denoise.thesis.scenes import error, grid_geometry, noisy, texture, wall

GEOMETRY = grid_geometry(3, 3, (-1, 4))
CLEAN = wall()
VIEWS = noisy(CLEAN)
METHODS = pytest.mark.parametrize("method", ["pca", "tensor"])


def denoise(views=VIEWS, geometry=GEOMETRY, **options):
    return denoise_by_subspace(views, geometry, SubspaceOptions(**options))


@METHODS
@pytest.mark.parametrize("depth_samples", [0, 2])
def test_every_view_loses_most_of_its_noise(method, depth_samples):
    results = denoise(method=method, depth_samples=depth_samples)
    for result, view, clean in zip(results, VIEWS, CLEAN, strict=True):
        assert result.image.shape == view.image.shape
        assert result.image.dtype == result.disparity.dtype == np.float32
        assert error([result], [clean]) < 8.5
        assert np.mean(np.abs(result.disparity - 2) <= 0.5) > 0.95


def test_one_view_is_denoised_alone_and_has_no_depth():
    (result,) = denoise(VIEWS[:1], GEOMETRY.select([0]))
    assert error([result], CLEAN[:1]) < 15
    assert np.isnan(result.disparity).all()


def test_calibrated_cameras_with_lenses_give_z():
    intrinsics = np.array([[90.0, 0, 39.5], [0, 90, 31.5], [0, 0, 1]])
    matrices = np.tile(np.eye(4), (5, 1, 1))
    for matrix, x in zip(matrices, np.linspace(-0.3, 0.3, 5), strict=True):
        rotation = cv2.Rodrigues(np.array([0, x / 4, x / 20]))[0]
        matrix[:3] = intrinsics @ np.column_stack([rotation, rotation @ [-x, 0, 0]])
    lenses = np.zeros((5, 13))
    lenses[:, :6] = RADIAL_LENS, 90, 90, 39.5, 31.5, -0.2
    geometry = Geometry(matrices, np.tile([0.25, 1.0], (5, 1)), lenses, True)
    poster, (y, x) = texture(160, 200), np.mgrid[:64, :80]
    clean = []
    for view in range(5):
        # Disparity on the wall at z = 2 is that at which the middle view finds it there too.
        points = np.dstack([x, y, np.full(x.shape, 0.5)])
        for _ in range(4):
            points[..., 2] *= 0.5 / transfer(geometry, 2, view, points)[..., 2]
        seen = transfer(geometry, 2, view, points)[..., :2].astype(np.float32) + np.float32(50)
        clean.append(cv2.remap(poster, seen, None, cv2.INTER_CUBIC))
    results = denoise(noisy(clean), geometry)
    assert error(results, clean) < 9.5
    # One pixel of parallax in the outer views is 0.15 in z.
    assert np.mean(np.abs(1 / results[2].disparity - 2) < 0.15) > 0.9


def test_views_may_differ_in_size():
    crops = [np.s_[:, :], np.s_[:33, :], np.s_[:, :27]] * 3
    clean = [image[crop] for image, crop in zip(CLEAN, crops, strict=True)]
    assert error(denoise(noisy(clean)), clean) < 8.5


def test_a_noisy_camera_gains_from_quiet_ones_and_spoils_none():
    noises = [NoiseModel(100.0)] * 8 + [NoiseModel(3600.0)]
    results = denoise(noisy(CLEAN, noises))
    assert error(results[:8], CLEAN[:8]) < 1.05 * error(denoise(noisy(CLEAN, noises[0])), CLEAN)
    assert error(results[8:], CLEAN[8:]) < 22


@pytest.mark.parametrize("garbage", [1e9, np.nan])
def test_missing_samples_are_filled_from_other_views(garbage):
    weights = (np.random.default_rng(0).random((40, 48)) > 0.02).astype(np.float32)
    weights[15:21, 20:26] = 0
    image = np.where(weights[..., None] > 0, VIEWS[3].image, np.float32(garbage))
    results = denoise([*VIEWS[:3], replace(VIEWS[3], image=image, weights=weights), *VIEWS[4:]])
    assert error(results, CLEAN) < 8.5
    assert np.sqrt(np.mean((results[3].image - CLEAN[3])[weights == 0] ** 2)) < 25


def test_half_the_weight_is_twice_the_variance():
    halved = np.full((40, 48), 0.5, np.float32)
    weighted = [replace(view, noise=NoiseModel(200.0), weights=halved) for view in VIEWS]
    assert error(denoise(weighted), [result.image for result in denoise()]) < 0.5


@pytest.mark.parametrize(("gain", "black_level"), [(2.0**-60, 0), (2.0**40, 0), (16.0, 4096.0)])
def test_results_do_not_depend_on_the_units(gain, black_level):
    views = noisy(CLEAN, NoiseModel(100.0, 2.0))
    noise = NoiseModel(100 * gain**2, 2 * gain, black_level)
    scaled = [View(view.name, view.image * gain + black_level, noise) for view in views]
    restored = [(result.image - black_level) / gain for result in denoise(scaled)]
    assert error(denoise(views), restored) < 0.05


@METHODS
def test_views_without_noise_come_back_unchanged(method):
    views = [replace(view, noise=NoiseModel(0.0)) for view in VIEWS[:2]]
    results = denoise(views, GEOMETRY.select([0, 1]), method=method)
    assert error(results, [view.image for view in views]) < 0.2


@METHODS
@pytest.mark.parametrize("level", [0, 200])
def test_flat_views_stay_flat(method, level):
    views = [View("flat", np.full((12, 20, 1), level, np.uint8), NoiseModel(0.0, 1.0))] * 9
    assert all(result.image == pytest.approx(level) for result in denoise(views, method=method))


@given(
    shapes=st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=1, max_size=3),
    channels=st.sampled_from([1, 3]),
    patch_px=st.integers(2, 12),
    group_size=st.integers(1, 40),
    radius=st.integers(0, 6),
    method=st.sampled_from(["pca", "tensor"]),
)
def test_tiny_views_and_any_options_give_every_pixel(
    shapes, channels, patch_px, group_size, radius, method
):
    views = noisy([np.full((*shape, channels), 500, np.float32) for shape in shapes])
    options = SubspaceOptions(method, patch_px, patch_px, group_size, radius)
    results = denoise_by_subspace(views, grid_geometry(1, len(views), (-3, 30)), options)
    for result, view in zip(results, views, strict=True):
        assert result.image.shape == view.image.shape
        assert result.disparity.shape == view.image.shape[:2]
        assert np.abs(result.image - 500).max() < 120


@METHODS
def test_the_thread_count_changes_nothing(method, monkeypatch):
    views, runs = noisy(wall(1, 3, (50, 130))), []
    for threads in ("1", "5"):
        monkeypatch.setenv(THREADS_VARIABLE, threads)
        results = denoise(views, grid_geometry(1, 3, (0, 4)), method=method, depth_samples=1)
        runs.append([result.image for result in results])
    assert np.array_equal(*runs)


def test_a_huge_range_is_searched_at_a_bounded_cost(monkeypatch):
    tried, costs = [], depth.Matcher.costs

    def counting(matcher, rows, columns, disparities):
        tried.append(len(disparities))
        return costs(matcher, rows, columns, disparities)

    monkeypatch.setattr(depth.Matcher, "costs", counting)
    views = noisy(wall(1, 2, (128, 200), disparity=37, channels=1), NoiseModel(25.0))
    first, _ = denoise(views, grid_geometry(1, 2, (-250, 250)), group_size=4, stride_px=8)
    assert np.mean(np.abs(first.disparity[:, 45:] - 37) <= 1) > 0.95
    assert max(tried) == depth.MOST_TRIED


def test_progress_rises_and_can_cancel():
    shares = []
    options = SubspaceOptions(depth_samples=2, stride_px=8)
    denoise_by_subspace(VIEWS, GEOMETRY, options, lambda step, share: shares.append(share))
    assert shares == sorted(shares)
    assert shares[0] == 0 and 0.8 < shares[-1] <= 1

    def cancel(step, share):
        if step == "Denoising groups":
            raise CancelledError

    with pytest.raises(CancelledError):
        denoise_by_subspace(VIEWS, GEOMETRY, options, cancel)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"patch_px": 17}, "patch size is 17"),
        ({"stride_px": 9}, "1 to 8, the patch size"),
        ({"group_size": 0}, "group size is 0"),
        ({"search_radius_px": -1}, "search radius is -1"),
        ({"method": "svd"}, "'pca' or 'tensor'"),
        ({"fixed_variance": 0.0}, "above 0"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        SubspaceOptions(**options)
