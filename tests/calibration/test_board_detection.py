from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.calibration.poses.detection import detect, glance, settle_layout
from stenope.model.board import Board
from stenope.model.errors import InputError
from stenope.simulation.cameras import pinhole
from stenope.simulation.scene import placement
from stenope.simulation.sensor import Sensor
from tests.calibration.boards import corners_of, picture_of, poses_of

CAMERA = pinhole((400, 300), distortion=(-0.2, 0.05, 0, 0, 0))
CHESSBOARD = Board.parse("chessboard:9x6:25mm")


def error_px(corners, board, pose, camera=CAMERA):
    return np.sqrt(
        2 * np.mean((corners.pixels - corners_of(camera, board, pose)[corners.ids]) ** 2)
    )


@given(st.integers(3, 50), st.integers(3, 50), st.integers(2, 500), st.booleans(), st.booleans())
def test_a_board_reads_back_from_its_own_description(across, down, square_mm, charuco, legacy):
    text = f"chessboard:{across}x{down}:{square_mm}mm"
    if charuco:
        text = f"charuco:{across}x{down}:{square_mm}mm:1.5mm:DICT_5X5_100" + ":legacy" * legacy
    assert str(Board.parse(text)) == text


def test_boards_as_people_type_them():
    assert Board.parse(" Chessboard : 9×6 : 2,5 cm") == CHESSBOARD


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chessboard:9x6", "describes no board"),
        ("chessboard:9x6:25", "no length with a unit"),
        ("chessboard:9x6:0mm", "no length"),
        ("chessboard:2x6:25mm", "from 3"),
        ("charuco:5x4:25mm:30mm", "smaller"),
        ("charuco:5x4:25mm:DICT_9X9", "no dictionary"),
        ("aprilgrid:6x6:88mm", "gap between"),
        ("aprilgrid:6x6:88mm:26", "gap between"),
        ("circles:7x5:20mm:10mm", "has no"),
    ],
)
def test_a_bad_description_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        Board.parse(text)


@pytest.mark.parametrize("turn_deg", [0, 90, 180])
@pytest.mark.parametrize(
    ("layout", "electrons", "within_px"),
    [("mono", 5000, 0.04), ("RGGB", 5000, 0.05), ("mono", 25, 0.25)],
)
def test_chessboard_corners_lie_true_and_keep_their_numbers(turn_deg, layout, electrons, within_px):
    pose = poses_of(CHESSBOARD, 1, nearer=0.9)[0] @ placement((0, 0, 0), (0, 0, turn_deg))
    sensor = Sensor(layout=layout, response=(0.5, 1, 0.4), hot_pixel_share=0.001)
    corners = detect(sensor.expose(electrons * picture_of(CAMERA, CHESSBOARD, pose)), CHESSBOARD)
    assert len(corners.ids) >= 52
    assert error_px(corners, CHESSBOARD, pose) < within_px


@pytest.mark.parametrize(
    "printed", ["30mm:DICT_4X4_50:legacy", "34mm:DICT_6X6_250:legacy", "20mm:DICT_5X5_100"]
)
def test_a_charuco_board_is_found_whatever_its_layout_and_dictionary(printed):
    board, camera = Board.parse(f"charuco:5x4:40mm:{printed}"), pinhole((640, 480))
    pose = poses_of(board, 1, nearer=1.3)[0]
    picture = picture_of(camera, board, pose)
    settled = settle_layout([picture], Board.parse("charuco:4x5:40mm"))
    assert settled.marker_m == pytest.approx(board.marker_m, abs=0.002)
    assert replace(settled, marker_m=board.marker_m, dictionary=board.dictionary) == board
    corners = detect(picture, settled)
    assert len(corners.ids) == 12
    assert error_px(corners, board, pose, camera) < 0.06


def test_a_charuco_board_may_be_partly_out_of_view():
    board, camera = Board.parse("charuco:8x6:40mm:30mm"), pinhole((640, 480))
    pose = placement((0.2, 0, 0.6), (10, 20, 5))
    corners = detect(picture_of(camera, board, pose), board)
    assert 10 <= len(corners.ids) < 35
    assert error_px(corners, board, pose, camera) < 0.06


def test_a_glance_finds_the_board_and_nothing_in_noise():
    pose = poses_of(CHESSBOARD, 1)[0]
    pixels = glance(picture_of(CAMERA, CHESSBOARD, pose), CHESSBOARD)
    assert pixels == pytest.approx(corners_of(CAMERA, CHESSBOARD, pose), abs=1)
    for blank in (np.random.default_rng(0).random((120, 160, 1)), np.zeros((120, 160, 3))):
        assert glance(blank, CHESSBOARD) is None and detect(blank, CHESSBOARD) is None


@pytest.mark.parametrize(
    ("text", "inverted"),
    [
        ("chessboard:9x6:25mm", True),
        ("charuco:4x5:54mm:40.5mm", True),
        ("circles:7x5:20mm", False),
        ("circles:5x5:20mm", True),
        ("acircles:4x11:20mm", False),
        ("acircles:5x6:20mm", True),
        ("aprilgrid:6x6:88mm:0.3", False),
        ("aprilgrid:5x3:40mm:10mm", True),
    ],
)
def test_every_pattern_is_found_either_way_round(text, inverted):
    board, camera = Board.parse(text), pinhole((560, 420), distortion=(-0.2, 0.05, 0, 0, 0))
    assert Board.parse(str(board)) == board
    pose = poses_of(board, 1, nearer=1.3)[0] @ placement((0, 0, 0), (0, 0, 150))
    picture = np.random.default_rng(0).normal(picture_of(camera, board, pose), 0.01)
    picture = 1 - picture if inverted else picture
    settled = settle_layout([picture], replace(board, corners=board.corners[::-1]))
    found = detect(picture, settled if board.pattern in ("acircles", "aprilgrid") else board)
    assert len(found.ids) > 0.8 * len(board.points_m)
    turned = (replace(found, ids=numbers[found.ids]) for numbers in board.symmetries)
    assert min(error_px(one, board, pose, camera) for one in turned) < 0.06


def test_opencvs_own_grid_of_apriltags_is_found():
    """It has thin borders and no squares between the tags, and is numbered from the top."""
    family = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    printed = cv2.aruco.GridBoard((4, 3), 80, 24, family).generateImage((472, 368), marginSize=40)
    board = Board.parse("aprilgrid:4x3:80mm:24mm")
    found = detect(cv2.GaussianBlur(printed, (0, 0), 1), board)
    expected = 1000 * board.points_m[found.ids, :2] * (1, -1) + (235.5, 183.5)
    assert len(found.ids) == 48 and found.pixels == pytest.approx(expected, abs=0.4)
