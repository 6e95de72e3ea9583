import json
import pickle
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.survey.geometry import find_geometry
from stenope.denoise.survey.geometry.equations import MOST_DIRECT_VIEWS
from stenope.model.views import View
from stenope.simulation.cameras import mounted, pinhole
from tests.denoise.survey.geometry.planted import (
    FOCAL_PX,
    SIZE_PX,
    grid_cameras,
    grid_positions,
    shoot,
    shoot_grid,
    with_speck,
)

THREE_BY_THREE = grid_positions(3, 3)


@cache
def upright():
    return shoot_grid(THREE_BY_THREE)


@cache
def row():
    return shoot_grid(grid_positions(1, 5))


def test_a_regular_grid_stays_regular_and_gives_true_disparities():
    survey = upright().survey()
    errors_px, disparities = upright().fit(survey.geometry)
    assert errors_px.max() < 0.03
    assert disparities == pytest.approx(FOCAL_PX * 0.02 / upright().depths_m, abs=0.05)
    assert max(view.correction_px for view in survey.views) < 0.05
    assert survey.named("agrees") == [view.name for view in upright().views]


@pytest.mark.parametrize(
    ("place", "column_step", "row_step", "flipped", "swapped"),
    [
        (lambda r, c: (r, c), (-1, 0), (0, -1), False, False),
        (lambda r, c: (2 - r, c), (-1, 0), (0, 1), True, False),
        (lambda r, c: (r, 2 - c), (-1, 0), (0, 1), True, False),
        (lambda r, c: (c, r), (0, -1), (-1, 0), False, True),
        (lambda r, c: (-c, r), (0, -1), (1, 0), True, True),
        (lambda r, c: (7 + 4 * r, 3 + c), (-1, 0), (0, -0.25), False, False),
    ],
)
def test_axes_are_found_however_the_views_are_numbered(
    place, column_step, row_step, flipped, swapped
):
    shot = upright().placed([place(*position) for position in THREE_BY_THREE])
    survey = shot.survey()
    assert survey.grid.column_step == pytest.approx(column_step, abs=0.02)
    assert survey.grid.row_step == pytest.approx(row_step, abs=0.02)
    assert (survey.grid.row_flipped, survey.grid.swapped) == (flipped, swapped)
    assert shot.error_px(survey.geometry) < 0.03


def test_numbering_the_columns_backwards_turns_the_sign_of_disparity():
    forwards = row().survey().geometry.disparity_range[0]
    backwards = row().placed([(0, -i) for i in range(5)]).survey().geometry.disparity_range[0]
    assert forwards[0] > 0
    assert -backwards[::-1] == pytest.approx(forwards, abs=0.6)


@pytest.mark.parametrize(
    ("positions", "column_m", "row_m"),
    [
        (grid_positions(1, 2), (0.2, 0), (0, 0)),
        (grid_positions(1, 4), (0.02, -0.015), (0, 0)),
        (grid_positions(3, 3), (0.003, 0), (0, -0.003)),
        (grid_positions(2, 3), (0.005, 0), (0, 0.05)),
        ([(0, 0), (0, 4), (2, 1), (4, 4), (7, 2), (8, 8)], (0.01, 0), (0, -0.01)),
        (grid_positions(1, 14), (0.1, 0), (0, 0)),
    ],
    ids=["dozens of pixels", "diagonal", "under a pixel", "tall", "sparse", "ends do not overlap"],
)
def test_layouts(positions, column_m, row_m):
    shot = shoot_grid(positions, column_m=column_m, row_m=row_m)
    survey, unit_m = shot.survey(), np.hypot(*column_m)
    assert survey.grid.column_step == pytest.approx(np.divide(column_m, -unit_m), abs=0.1)
    if any(row_m):
        assert survey.grid.row_step == pytest.approx(np.divide(row_m, -unit_m), abs=0.1)
    assert shot.error_px(survey.geometry) < 0.06
    shot.assert_range_holds(survey.geometry, FOCAL_PX * unit_m / shot.depths_m)


def test_one_column_counts_disparity_upwards():
    shot = shoot_grid(grid_positions(3, 1))
    survey = shot.survey()
    assert survey.grid.column_step is None
    assert survey.grid.row_step == pytest.approx((0, -1), abs=0.02)
    shot.assert_range_holds(survey.geometry, FOCAL_PX * 0.02 / shot.depths_m)


def test_the_range_is_tight():
    true = FOCAL_PX * 0.02 / upright().depths_m
    assert np.ptp(upright().survey().geometry.disparity_range[0]) < 1.4 * np.ptp(true)


def test_the_range_covers_a_small_thing_far_in_front():
    shot = shoot_grid(THREE_BY_THREE, with_speck(depth_m=0.4))
    assert shot.survey().geometry.disparity_range[0, 1] == pytest.approx(16 + 1, abs=1)


@pytest.mark.parametrize("rotation_deg", [1, 3])
def test_crooked_mounts_are_mended(rotation_deg):
    rng = np.random.default_rng(1)
    cameras = [mounted(c, rng, rotation_deg, 0.002) for c in grid_cameras(THREE_BY_THREE)]
    shot = shoot(cameras).placed(THREE_BY_THREE)
    assert shot.error_px(shot.survey().geometry) < 0.06


@pytest.mark.parametrize(("rows", "columns", "most_px"), [(6, 7, 0.06), (1, 40, 0.08)])
def test_a_rig_too_large_to_solve_directly_is_mended_as_well(rows, columns, most_px):
    assert rows * columns > MOST_DIRECT_VIEWS
    rng, positions = np.random.default_rng(0), grid_positions(rows, columns)
    cameras = grid_cameras(positions, column_m=(0.008, 0), row_m=(0, 0.008))
    shot = shoot([mounted(camera, rng, 0.4, 0.0006) for camera in cameras]).placed(positions)
    assert shot.error_px(shot.survey().geometry) < most_px


def test_one_view_s_correction_is_reported():
    motion = cv2.getRotationMatrix2D((127.5, 95.5), -0.5, 1.004)
    motion[:, 2] += (6, -4)
    moved = cv2.warpAffine(upright().pictures[2], motion, SIZE_PX, flags=cv2.INTER_LANCZOS4)
    findings = upright().showing(2, moved).survey().views
    assert findings[2].shift_px == pytest.approx((6, -4), abs=0.4)
    assert findings[2].rotation_deg == pytest.approx(0.5, abs=0.05)
    assert findings[2].scale == pytest.approx(1.004, abs=0.001)
    assert max(finding.correction_px for finding in findings[3:]) < 0.3


def test_a_grid_named_as_a_plain_sequence_is_placed_from_the_pictures():
    shot = upright().placed([None] * 9)
    survey = shot.survey()
    assert (survey.grid.column_step, survey.grid.row_step) == (None, None)
    assert shot.error_px(survey.geometry) < 0.05


def test_a_hand_held_burst_is_placed_from_the_pictures():
    rng = np.random.default_rng(1)
    shot = shoot([mounted(pinhole(SIZE_PX), rng, 0.5, 0.02) for _ in range(8)]).placed([None] * 8)
    assert shot.error_px(shot.survey().geometry) < 0.07


@pytest.mark.parametrize("resized", [False, True])
def test_a_smaller_view_may_be_cropped_or_resized(resized):
    cameras = grid_cameras(grid_positions(2, 2))
    smaller = pinhole((192, 144), cameras[1].centre_world)
    cameras[1] = smaller if resized else replace(cameras[1], size_px=(192, 144))
    shot = shoot(cameras).placed(grid_positions(2, 2))
    assert shot.error_px(shot.survey().geometry) < 0.06


def test_a_photon_or_two_a_pixel_is_enough():
    rng = np.random.default_rng(0)
    photons = [rng.poisson(2 * picture / picture.mean()) for picture in upright().pictures]
    survey = find_geometry(upright().views, [np.float32(2 * np.sqrt(x + 0.375)) for x in photons])
    assert survey.grid.row_step == pytest.approx((0, -1), abs=0.05)
    assert upright().error_px(survey.geometry) < 0.1
    assert not survey.named("disagrees")


@pytest.mark.parametrize("gain", [2, 0.25])
def test_a_view_of_another_brightness_agrees(gain):
    pictures = [p * (gain if i == 1 else 1) for i, p in enumerate(upright().pictures)]
    survey = replace(upright(), pictures=pictures).survey()
    assert not survey.named("disagrees")
    assert upright().fit(survey.geometry)[0].max() < 0.06


@pytest.mark.parametrize("view", [0, 1])
@pytest.mark.parametrize("spoil", [np.zeros_like, np.flip], ids=["covered", "foreign"])
def test_a_bad_view_is_named_and_does_no_harm(view, spoil):
    shot = row().showing(view, spoil(row().pictures[view]))
    survey = shot.survey()
    assert survey.named("disagrees") == [f"v{view}"]
    assert np.delete(shot.fit(survey.geometry)[0], view).max() < 0.04


def test_black_borders_do_not_mislead():
    pictures = [picture.copy() for picture in row().pictures]
    for index, picture in enumerate(pictures):
        picture[:, : 6 * index] = picture[:5] = 0
    assert row().error_px(replace(row(), pictures=pictures).survey().geometry) < 0.04


@pytest.mark.parametrize(
    ("pictures", "verdict"),
    [
        (lambda p: [p] * 4, "agrees"),
        (lambda p: [np.ones_like(p)] * 4, "unknown"),
        (lambda p: [p, p[::-1], p[:, ::-1], p[::-1, ::-1]], "disagrees"),
        (lambda p: [p, p[::-1, ::-1]], "disagrees"),
        (lambda p: [p[:12, :12]] * 2, "unknown"),
    ],
    ids=["still", "featureless", "unrelated", "unrelated pair", "tiny"],
)
def test_views_without_parallax_give_a_harmless_geometry(pictures, verdict):
    shown = pictures(row().pictures[0])
    views = [View(f"v{i}", picture[..., None]) for i, picture in enumerate(shown)]
    survey = replace(row(), views=views, pictures=shown).survey()
    assert not survey.grid.parallax
    assert not survey.geometry.disparity_range.any()
    assert {view.verdict for view in survey.views} == {verdict}
    assert max(view.correction_px for view in survey.views) < 0.05


def test_one_view_alone_maps_to_itself():
    survey = find_geometry(row().views[:1], row().greys()[:1])
    assert survey.grid is None
    assert survey.geometry.pixel_from_pixel(0, 0) == pytest.approx(np.eye(4))
    assert not survey.geometry.disparity_range.any()


def test_tie_points_show_the_same_thing_in_every_view():
    ties_px = row().survey().ties_px
    ties_px = ties_px[np.isfinite(ties_px).all(axis=(1, 2))]
    shades = [
        cv2.remap(picture, ties_px[None, :, view], None, cv2.INTER_LINEAR)[0]
        for view, picture in enumerate(row().pictures)
    ]
    assert len(ties_px) > 300
    assert np.median(np.std(shades, axis=0)) < 0.1 * np.std(shades)


def test_the_survey_is_repeatable_and_can_be_stored(monkeypatch):
    surveys = []
    for threads in "13":
        monkeypatch.setenv("STENOPE_THREADS", threads)
        surveys.append(pickle.loads(pickle.dumps(upright().survey())))
    assert np.array_equal(*(survey.geometry.pixel_from_world for survey in surveys))
    summary = json.loads(json.dumps(surveys[0].summary(), allow_nan=False))
    assert summary["grid"]["spacing_ratio"] == pytest.approx(1, abs=0.01)
    assert "moves left in the next column, and up in the next row" in summary["grid"]["description"]


@given(
    shapes=st.lists(st.tuples(st.integers(1, 100), st.integers(1, 100)), min_size=1, max_size=4),
    places=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=4, max_size=4),
    white=st.sampled_from([0, 3, 30, 1e5]),
    shift_px=st.integers(0, 9),
)
def test_any_small_views_give_a_usable_geometry(shapes, places, white, shift_px):
    picture = row().pictures[0]
    greys = [
        np.float32(white * picture[60 : 60 + 24 + rows, i * shift_px :][:, : 22 + columns])
        for i, (rows, columns) in enumerate(shapes)
    ]
    views = [View(f"v{i}", g[..., None], grid_position=places[i]) for i, g in enumerate(greys)]
    survey = find_geometry(views, greys)
    json.dumps(survey.summary(), allow_nan=False)
    assert np.linalg.cond(survey.geometry.pixel_from_world).max() < 1e8
    assert (np.diff(survey.geometry.disparity_range) >= 0).all()
