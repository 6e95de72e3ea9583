import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import LensTrial
from stenope.calibration.poses.from_board import as_moving_camera, solve_board
from stenope.calibration.poses.solution import Station
from stenope.model.board import Board
from stenope.model.errors import InputError
from stenope.simulation.cameras import pinhole
from stenope.simulation.scene import placement
from tests.calibration.boards import poses_of, sightings_of, worst_baseline_error

SIZE_PX = (640, 480)
BOARD = Board.parse("chessboard:9x6:25mm")
POSES = poses_of(BOARD, 15)
CAMERAS = {
    name: pinhole(SIZE_PX, (x, 0.01, 0), (0, 0, 0.7), 700 + 400 * x, (-0.2, 0.08, 0, 0, 0))
    for name, x in zip("abc", (-0.1, 0.0, 0.12), strict=True)
}


def solve(sightings, board=BOARD, **options):
    names = dict.fromkeys(view for view, _ in sightings)
    return solve_board(
        [Station(name, name, SIZE_PX) for name in names], sightings, board, **options
    )


def test_lenses_and_baselines_are_recovered():
    solution = solve(sightings_of(CAMERAS, BOARD, POSES))
    assert worst_baseline_error(solution.cameras, CAMERAS) < 0.002
    assert solution.rms_px == pytest.approx(0.1 * 2**0.5, rel=0.05)
    assert solution.rms_px < solution.held_out_rms_px < 1.1 * solution.rms_px
    assert solution.cameras["a"].cam_from_world == pytest.approx(np.eye(4))
    for name, camera in solution.cameras.items():
        assert camera.intrinsics == pytest.approx(CAMERAS[name].intrinsics, abs=3)
        assert camera.distortion[0] == pytest.approx(-0.2, abs=0.02)


def test_cameras_are_chained_when_the_ends_share_no_view():
    sightings = sightings_of(CAMERAS, BOARD, poses_of(BOARD, 24))
    kept = {
        (name, instant): corners
        for (name, instant), corners in sightings.items()
        if name != "ac"[int(instant) % 2]
    }
    assert worst_baseline_error(solve(kept).cameras, CAMERAS) < 0.003


def test_cameras_that_share_no_instant_are_named():
    sightings = sightings_of(CAMERAS, BOARD, POSES)
    apart = {(name, at + "x" * (name == "c")): one for (name, at), one in sightings.items()}
    with pytest.raises(InputError, match="c never saw the board at the same instant as a, b"):
        solve(apart)


@pytest.mark.parametrize("size", ["8x6", "7x7", "9x6"])
@pytest.mark.parametrize("roll_deg", [0, 180])
def test_a_symmetric_boards_flips_are_resolved(size, roll_deg):
    board, rng = Board.parse(f"chessboard:{size}:25mm"), np.random.default_rng(1)
    rolled = placement((0, 0, 0), (0, 0, roll_deg)) @ CAMERAS["b"].cam_from_world
    cameras = CAMERAS | {"b": replace(CAMERAS["b"], cam_from_world=rolled)}
    flipped = {
        key: replace(one, ids=board.symmetries[rng.integers(len(board.symmetries))])
        for key, one in sightings_of(cameras, board, POSES).items()
    }
    solution = solve(flipped, board)
    assert not solution.set_aside
    assert worst_baseline_error(solution.cameras, cameras) < 0.003


def test_a_hand_held_cameras_poses_do_not_flip_with_a_symmetric_board():
    board = Board.parse("chessboard:7x7:25mm")
    flipped = {
        key: replace(one, ids=board.symmetries[int(key[1]) % 4])
        for key, one in sightings_of({"a": pinhole(SIZE_PX)}, board, POSES).items()
    }
    cameras = as_moving_camera(solve(flipped, board), board).cameras.values()
    assert np.array([one.cam_from_world for one in cameras]) == pytest.approx(
        np.array(POSES), abs=0.01
    )


def test_bad_detections_are_set_aside():
    sightings = sightings_of(CAMERAS, BOARD, POSES)
    sightings["b", "3"] = sightings["b", "4"]
    sightings["a", "7"] = replace(sightings["a", "7"], pixels=sightings["a", "7"].pixels + 9)
    sightings["c", "0"].pixels[20] += 5
    solution = solve(sightings)
    assert ("b", "3") in solution.set_aside and ("a", "7") in solution.set_aside
    assert len(solution.set_aside) == 2 and solution.rms_px < 0.15
    assert worst_baseline_error(solution.cameras, CAMERAS) < 0.003


def test_a_camera_out_of_step_is_named():
    sightings = sightings_of(CAMERAS, BOARD, POSES[:7])
    late = {("c", str(index)): sightings["c", str(index + 1)] for index in range(6)}
    with pytest.raises(InputError, match=r"^c.*together"):
        solve(sightings | late)


@pytest.mark.parametrize("moved_mm", [0.5, 8])
def test_untriggered_cameras_keep_their_lenses_and_say_so(moved_mm):
    solution = LensTrial("", camera_count=3, moved_mm=moved_mm).solve(seed=0)
    assert "share no trigger" in solution.warnings[0]
    for name, camera in solution.cameras.items():
        assert abs(camera.intrinsics[0, 0] - 700) < 1.5 * solution.focal_uncertainty_px[name] < 5
    stated_mm = float(re.search(r"±([0-9.]+) mm", solution.warnings[0])[1])
    assert abs(1000 * solution.baselines()[0][2] - 80) < stated_mm < 2 + 4 * moved_mm


@pytest.mark.parametrize(("shared_px", "widest"), [(0, 0.01), (0.2, 0.03)])
def test_the_focal_lengths_interval_holds_the_truth(shared_px, widest):
    held, width, _ = LensTrial("", shared_px=shared_px).score(8)
    assert held >= 7 / 8 and width < widest


@pytest.mark.parametrize("text", ["circles:5x5:30mm", "acircles:4x8:20mm", "aprilgrid:4x4:4cm:0.3"])
def test_other_patterns_give_the_same_cameras(text):
    board, rng = Board.parse(text), np.random.default_rng(0)
    flipped = {
        key: replace(one, ids=board.symmetries[rng.integers(len(board.symmetries))])
        for key, one in sightings_of(CAMERAS, board, poses_of(board, 10)).items()
    }
    assert worst_baseline_error(solve(flipped, board).cameras, CAMERAS) < 0.008


def test_a_board_that_never_tilts_is_refused_unless_the_lenses_are_known():
    slides = [placement((0.02 * x, 0.03 * y, 0.6 + 0.02 * x)) for x in range(4) for y in (-1, 1)]
    sightings = sightings_of(CAMERAS, BOARD, slides)
    with pytest.raises(InputError, match=r"focal length.*tilted"):
        solve(sightings)
    stations = [Station(name, name, SIZE_PX, lens=lens) for name, lens in CAMERAS.items()]
    assert worst_baseline_error(solve_board(stations, sightings, BOARD).cameras, CAMERAS) < 0.01


def test_every_camera_with_too_few_boards_is_named():
    with pytest.raises(InputError, match=r"a: the board was found in 2 .*\nb: .*\nc: "):
        solve(sightings_of(CAMERAS, BOARD, POSES[:2]))


def test_a_fisheye_is_recovered():
    lens = replace(pinhole(SIZE_PX, focal_px=220, distortion=(0.03, -0.01, 0, 0)), fisheye=True)
    turns = [placement((0, 0, 0), (25 * np.sin(i), 42 * np.cos(i), 0)) for i in range(15)]
    poses = [turn @ pose for turn, pose in zip(turns, poses_of(BOARD, 15, 2.5), strict=True)]
    (found,) = solve(sightings_of({"a": lens}, BOARD, poses), fisheye=True).cameras.values()
    assert found.fisheye and found.intrinsics == pytest.approx(lens.intrinsics, abs=1)
    assert found.distortion[:2] == pytest.approx((0.03, -0.01), abs=0.005)


@pytest.mark.parametrize("square_error", [1.0, 1.04])
def test_a_rail_places_stops_that_were_never_calibrated(square_error):
    direction = np.array([0.995, 0.06, 0.08]) / np.linalg.norm([0.995, 0.06, 0.08])
    readings_m = {f"stop{index}": 0.2 + 0.03 * index for index in range(5)}
    cameras = {name: pinhole(SIZE_PX, (at - 0.26) * direction) for name, at in readings_m.items()}
    stations = [Station(name, "cam", SIZE_PX, at) for name, at in readings_m.items()]
    stated = replace(BOARD, square_m=square_error * BOARD.square_m)
    solution = solve_board(stations, sightings_of(cameras, BOARD, POSES[:8]), stated)
    beyond, first = solution.rail.camera_at("cam", 0.5), solution.cameras["stop0"]
    travel = first.cam_from_world[:3, :3] @ (beyond.centre_world - first.centre_world)
    assert travel == pytest.approx(0.3 * square_error * direction, abs=5e-4)
    assert any("measure its squares" in one for one in solution.warnings) == (square_error != 1)
