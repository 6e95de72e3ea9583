from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.model.board import Board
from stenope.simulation import targets
from stenope.simulation.cameras import mounted, pinhole
from stenope.simulation.render import render
from stenope.simulation.rigs import render_grid
from stenope.simulation.scene import as_texture, ball, card, placement
from stenope.simulation.still_life import still_life

WHITE = as_texture(np.ones((4, 4, 3)))


def projected(camera, points_m):
    turn, shift = cv2.Rodrigues(camera.cam_from_world[:3, :3])[0], camera.cam_from_world[:3, 3]
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    pixels, _ = project(points_m[:, None], turn, shift.copy(), camera.intrinsics, camera.distortion)
    return pixels.reshape(-1, 2)


def board_picture(board, camera, index):
    pose = targets.board_pose(index, targets.board_distance_m(board))
    grey = render(targets.board_scene(board, pose), camera).image[..., 1]
    return grey, projected(camera, board.points_m @ pose[:3, :3].T + pose[:3, 3])


@pytest.mark.parametrize(
    ("distortion", "fisheye"),
    [((0, 0, 0, 0, 0), False), ((-0.3, 0.12, 0.003, -0.002, 0), False), ((0.1, 0.02, 0, 0), True)],
)
def test_board_corners_lie_where_opencv_projects_them(distortion, fisheye):
    camera = mounted(pinhole((480, 360), distortion=distortion), np.random.default_rng(1), 1, 0.01)
    grey, truth = board_picture(
        Board.parse("chessboard:9x6:25mm"), replace(camera, fisheye=fisheye), 2
    )
    start = np.ascontiguousarray(truth[:, None] + 0.6, np.float32)
    found = cv2.cornerSubPix(grey, start, (5, 5), (-1, -1), (3, 50, 1e-4)).reshape(-1, 2)
    assert np.sqrt(np.mean((found - truth) ** 2)) < 0.06
    assert np.abs(np.mean(found - truth, axis=0)).max() < 0.02


@pytest.mark.parametrize("legacy", [False, True])
def test_opencv_reads_the_charuco_board(legacy):
    board = Board.parse("charuco:5x4:40mm:30mm:DICT_4X4_50" + ":legacy" * legacy)
    grey, truth = board_picture(board, pinhole((480, 360)), 0)
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    layout = cv2.aruco.CharucoBoard((5, 4), 0.04, 0.03, markers)
    layout.setLegacyPattern(legacy)
    corners, ids, *_ = cv2.aruco.CharucoDetector(layout).detectBoard(np.uint8(grey * 255))
    assert len(ids) == 12
    assert np.abs(corners.reshape(-1, 2) - truth[ids.ravel()]).max() < 1


def test_board_poses_stay_in_the_picture_and_tilt_every_way():
    board, camera = Board.parse("chessboard:9x6:25mm"), pinhole((320, 240))
    poses = np.array([targets.board_pose(i, targets.board_distance_m(board)) for i in range(12)])
    pixels = np.vstack([projected(camera, board.points_m @ p[:3, :3].T + p[:3, 3]) for p in poses])
    assert (pixels > 0).all()
    assert (pixels < (320, 240)).all()
    assert (poses[:, :2, 2].max(axis=0) > 0.25).all()
    assert (poses[:, :2, 2].min(axis=0) < -0.25).all()


@given(st.floats(-50, 50), st.floats(-50, 50), st.floats(0.5, 5))
def test_depth_of_a_slanted_card_is_exact(pitch_deg, yaw_deg, distance_m):
    place, camera = placement((0, 0, distance_m), (pitch_deg, yaw_deg, 0)), pinhole((32, 24))
    depth_m = render([card(WHITE, (100, 100), place)], camera).depth_m
    y, x = np.indices(depth_m.shape)
    rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(camera.intrinsics).T
    assert depth_m == pytest.approx(place[:3, 2] @ place[:3, 3] / (rays @ place[:3, 2]), rel=1e-4)


def test_a_ball_hides_what_is_behind_it_and_has_its_true_area():
    wall = card(as_texture(np.zeros((4, 4, 3))), (9, 9), placement((0, 0, 3)))
    seen = render([ball(WHITE, (0.2,) * 3, placement((0, 0, 2))), wall], pinhole((81, 61)))
    assert seen.depth_m[30, 40] == pytest.approx(1.8)
    assert seen.depth_m[0, 0] == pytest.approx(3)
    radius_px = 1.25 * 81 * 0.2 / np.sqrt(2**2 - 0.2**2)
    assert seen.image[..., 0].sum() == pytest.approx(np.pi * radius_px**2, rel=0.01)


def test_stripes_finer_than_a_pixel_come_out_grey():
    stripes = as_texture(np.broadcast_to(np.arange(900)[:, None] % 2, (900, 900, 3)))
    image = render(
        [card(stripes, (1, 1), placement((0, 0, 1), (0, 0, 7)))], pinhole((64, 48))
    ).image
    assert np.abs(image - 0.5).max() < 0.03


def test_lens_cap_is_black_and_flat_field_is_even():
    dark = render(targets.lens_cap(), pinhole((16, 12)))
    assert not dark.image.any()
    assert np.isnan(dark.depth_m).all()
    assert render(targets.flat_field(0.5), pinhole((16, 12))).image == pytest.approx(0.5, abs=1e-3)


def test_grid_views_agree_through_their_depth_but_where_occluded():
    left, right = render_grid(1, 2, spacing_m=0.04)
    y, x = np.indices(left.depth_m.shape, np.float32)
    x_right = x - np.float32(left.camera.intrinsics[0, 0] * 0.04) / left.depth_m
    depth_m = cv2.remap(right.depth_m, x_right, y, cv2.INTER_NEAREST)[:, 20:]
    warped = cv2.remap(right.image, x_right, y, cv2.INTER_CUBIC)[:, 20:]
    shared = np.abs(depth_m - left.depth_m[:, 20:]) < 0.02
    assert 0.01 < 1 - shared.mean() < 0.1
    assert np.median(np.abs(warped - left.image[:, 20:])[shared]) < 0.002


def test_still_life_is_seeded_scaled_and_rich_in_features():
    camera = pinhole((320, 240))
    near, far = render(still_life(), camera), render(still_life(0, 3.0), camera)
    assert np.median(np.abs(far.image - near.image)) < 1e-4
    assert np.median(far.depth_m / near.depth_m) == pytest.approx(2)
    assert 1.05 < near.depth_m.min() < near.depth_m.max() < 2.1
    assert len(cv2.SIFT_create().detect(np.uint8(255 * near.image[..., 1] ** 0.45))) > 300
