from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.matching.neighbours import find_neighbours, shared_sweeps
from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import StabilisedView
from stenope.jit.compiled import THREADS_VARIABLE
from stenope.model.geometry import Geometry
from tests.denoise.scenes import (
    card_before_wall,
    denoise,
    gain_db,
    grid_geometry,
    noisy,
    rolled_cameras_at_a_slanted_wall,
    texture,
)

GRID = grid_geometry(3, 3, (-2, 4))


def alone(pictures, view=0):
    return gain_db(denoise([pictures[view]], GRID.select([0])), [pictures[view]])


@pytest.mark.parametrize("channels", [1, 3])
def test_nine_views_recover_the_picture_and_its_depth(channels):
    pictures, disparities = card_before_wall(GRID, channels=channels)
    estimates = denoise(pictures, GRID)
    assert gain_db(estimates, pictures) > alone(pictures) + 4
    for estimate, truth in zip(estimates, disparities, strict=True):
        error = np.abs(estimate.disparity - truth)
        assert np.median(error) < 0.1
        assert np.mean(error < 0.5) > 0.83


def test_more_views_keep_gaining_and_fast_stays_near():
    gains, (x, y) = [], np.meshgrid(np.arange(64), np.arange(56))
    for side in (3, 5, 7):
        geometry = grid_geometry(side, side, (-1, 1.5))
        steps = geometry.pixel_from_world[:, :2, 3]
        pictures = [texture(x - 0.7 * dx, y - 0.7 * dy, 0) for dx, dy in steps]
        gains.append(gain_db(denoise(pictures, geometry), pictures))
    assert np.diff(gains).min() > 1
    assert gain_db(denoise(pictures, geometry, fast=True), pictures) > gains[-1] - 1


def test_occluded_views_do_not_count_as_helping():
    row = grid_geometry(1, 5, (-1, 7))
    pictures, _ = card_before_wall(row, (100, 64), card=6, wall=0)
    helping = denoise(pictures, row)[0].helping_views
    # The card spans columns 42 to 82 here, and sweeps over the wall to its left in the others.
    assert np.median(helping[2:12, 5:95]) > 4.5
    assert np.median(helping[24:40, 37:41]) < 2.5


def test_a_highlight_in_one_view_stays_there_and_only_there():
    pictures, _ = card_before_wall(GRID)
    without = [picture.copy() for picture in pictures]
    pictures[4][8:14, 8:14] += 8
    for view, estimate in enumerate(denoise(pictures, GRID)):
        added = (estimate.image - without[view])[9:13, 9:13].mean()
        assert added == pytest.approx(8 if view == 4 else 0, abs=0.6)


def test_a_wrong_geometry_costs_little_against_one_view_alone():
    x, y = np.meshgrid(np.arange(80), np.arange(64))
    pictures = [texture(x, y, seed) for seed in range(9)]
    assert gain_db(denoise(pictures, GRID)[:1], pictures[:1]) > alone(pictures) - 0.5


@pytest.mark.parametrize("rolls_deg", [(0, 0, 0, 0, 0), (0, 90, 12, 180, -35)])
def test_turned_cameras_with_distortion_help_each_other(rolls_deg):
    geometry, pictures = rolled_cameras_at_a_slanted_wall(rolls_deg, k1=-0.2)
    estimate = denoise(pictures, geometry)[2]
    assert gain_db([estimate], pictures[2:3]) > alone(pictures, 2) + 3
    assert np.median(estimate.disparity[44:52, 44:52]) == pytest.approx(1, abs=0.03)


def test_a_long_baseline_is_searched_coarse_to_fine():
    row = grid_geometry(1, 3, (-70, 70))
    pictures, disparities = card_before_wall(row, (240, 64), card=31.3, wall=12.6)
    estimate = denoise(pictures, row)[1]
    assert np.nanmedian(np.abs(estimate.disparity - disparities[1])) < 0.2


def test_missing_samples_are_taken_from_the_other_views():
    pictures, _ = card_before_wall(GRID)
    views = [StabilisedView(image) for image in noisy(pictures)]
    precision = np.ones((64, 80), np.float32)
    precision[4:16, 40:70] = views[4].image[4:16, 40:70] = 0
    views[4] = replace(views[4], precision=precision)
    error = refine_views(views, GRID)[4].image - pictures[4]
    assert error[5:15, 42:68].std() < 0.7  # the texture's deviation is 2.5


def test_a_noisier_view_is_trusted_less():
    pictures, _ = card_before_wall(GRID)
    views = [StabilisedView(image) for image in noisy(pictures)]
    before = gain_db(refine_views(views, GRID)[:4], pictures[:4])
    views[8] = StabilisedView(pictures[8] + 4 * (views[8].image - pictures[8]), precision=1 / 16)
    assert gain_db(refine_views(views, GRID)[:4], pictures[:4]) > before - 0.6


@pytest.mark.parametrize(("shape", "anchor"), [((2, 2), 0), ((4, 4), 5), ((1, 25), 12)])
def test_slight_irregularity_does_not_choose_the_sweeps_anchor(shape, anchor):
    for seed in range(5):
        geometry, count = grid_geometry(*shape, (-2, 4)), np.prod(shape)
        geometry.pixel_from_world[:, :2, 3] += np.random.default_rng(seed).normal(
            0, 2e-3, (count, 2)
        )
        neighbours = find_neighbours(geometry, np.tile([200, 150], (count, 1)))
        assert shared_sweeps(neighbours) == {anchor: list(range(count))}


def test_the_thread_count_changes_no_pixel(monkeypatch):
    pictures, _ = card_before_wall(GRID, (200, 140))
    results = []
    for threads in "15":
        monkeypatch.setenv(THREADS_VARIABLE, threads)
        results.append([estimate.image for estimate in denoise(pictures, GRID, fast=True)])
    np.testing.assert_array_equal(*results)


@given(
    st.lists(st.tuples(st.integers(1, 37), st.integers(1, 37)), min_size=1, max_size=4),
    st.sampled_from([1, 3]),
    st.floats(-1e3, 1e3),
    st.booleans(),
)
def test_plain_views_of_any_sizes_come_back_unchanged(shapes, channels, level, fast):
    views = [StabilisedView(np.full((*shape, channels), level, np.float32)) for shape in shapes]
    estimates = refine_views(views, grid_geometry(1, len(views), (-3, 9)), fast=fast)
    for view, estimate in zip(views, estimates, strict=True):
        np.testing.assert_allclose(estimate.image, view.image, rtol=1e-4, atol=1e-3)
        assert np.isnan(estimate.disparity).all()


@pytest.mark.parametrize("contrast", [30, 1e4])
def test_nearly_clean_views_are_not_made_worse(contrast):
    pictures = [picture * contrast for picture in card_before_wall(GRID)[0]]
    assert gain_db(denoise(pictures, GRID), pictures) > -0.1


def test_a_near_object_does_not_cut_off_a_pair_from_the_far_surfaces():
    intrinsics = np.array([[110, 0, 80], [0, 110, 60], [0, 0, 1.0]])
    maps = np.tile(np.eye(4), (2, 1, 1))
    maps[:, :3, :3], maps[1, 0, 3] = intrinsics, -110 * 0.11
    geometry = Geometry(maps, np.tile([0.0, 7.1], (2, 1)), np.zeros((2, 13)), calibrated=True)
    neighbours = find_neighbours(geometry, np.array([[160, 120]] * 2))
    assert neighbours.turn_deg[0, 1] > 20
    assert [members.tolist() for members in neighbours.members] == [[0, 1], [0, 1]]
