import shutil

import numpy as np
import pytest

from stenope.formats.cameras import read_cameras, write_cameras
from stenope.model.board import Board
from stenope.simulation.cameras import pinhole
from tests.calibration.boards import poses_of, save_pictures

TEXT = "chessboard:9x6:25mm"
BOARD = Board.parse(TEXT)
POSES = poses_of(BOARD, 6)
CAMERAS = {"left": pinhole((320, 240), (-0.02, 0, 0)), "right": pinhole((320, 240), (0.02, 0, 0))}


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stereo")
    for name, camera in CAMERAS.items():
        save_pictures(folder / name, camera, BOARD, POSES)
    return folder


@pytest.fixture
def calibrate(stenope, tmp_path):
    def run(source, *options, output="cameras.yaml"):
        return stenope("calibrate", "poses", source, "-o", tmp_path / output, "--json", *options)

    return run


def renamed(stereo, folder, name_of):
    for path in stereo.glob("*/*.png"):
        target = folder / f"{name_of(path.parent.name, int(path.stem))}.png"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    return folder


def baseline_mm(found):
    return found["baselines"][0]["baseline_mm"]


def test_the_real_stereo_pair(calibrate, real_data):
    found = calibrate(real_data / "boards" / "stereo", "--board", TEXT).json
    assert found["rms_px"] <= 0.22
    assert baseline_mm(found) == pytest.approx(83.2, abs=0.4)


def test_the_file_and_both_exports_hold_the_same_cameras(calibrate, stereo, tmp_path):
    found = calibrate(stereo, "--board", TEXT).json
    assert baseline_mm(found) == pytest.approx(40, rel=0.003)
    for name in ("cameras.yaml", "cameras.colmap", "cameras.opencv.yaml"):
        cameras = read_cameras(tmp_path / name)
        for entry in found["cameras"]:
            camera = cameras[entry["name"]]
            assert camera.intrinsics == pytest.approx(np.array(entry["K"]))
            assert camera.cam_from_world == pytest.approx(np.array(entry["cam_from_world"]))
    assert "right: coverage" in (tmp_path / "cameras.html").read_text(encoding="utf-8")
    assert "already exists" in calibrate(stereo, "--board", TEXT).err


def test_a_file_is_solved_again_without_its_pictures(calibrate, stereo, tmp_path):
    first = calibrate(shutil.copytree(stereo, tmp_path / "in"), "--board", TEXT).json
    shutil.rmtree(tmp_path / "in")
    again = calibrate(tmp_path / "cameras.yaml", output="again.yaml").json
    assert baseline_mm(again) == pytest.approx(baseline_mm(first), rel=1e-4)
    larger = calibrate(tmp_path / "again.yaml", "--board", "chessboard:9x6:50mm", output="l.yaml")
    assert baseline_mm(larger.json) == pytest.approx(2 * baseline_mm(first), rel=1e-4)


def test_a_flat_folder_is_one_camera_with_a_pose_for_each_picture(calibrate, stereo):
    cameras = calibrate(stereo / "left", "--board", TEXT).json["cameras"]
    assert [camera["name"] for camera in cameras] == list("012345")
    for camera, pose in zip(cameras, POSES, strict=True):
        assert camera["K"] == cameras[0]["K"] and camera["K"][0][0] == pytest.approx(400, rel=0.003)
        expected = CAMERAS["left"].cam_from_world @ pose
        assert np.array(camera["cam_from_world"]) == pytest.approx(expected, abs=0.004)


def test_given_lenses_are_kept_and_their_poses_ignored(calibrate, stereo, tmp_path):
    write_cameras(tmp_path / "lens.yaml", {"any": pinhole((320, 240), (5, 5, 5))})
    found = calibrate(stereo, "--board", TEXT, "--intrinsics", tmp_path / "lens.yaml").json
    assert found["cameras"][1]["K"] == CAMERAS["right"].intrinsics.tolist()
    assert baseline_mm(found) == pytest.approx(40, rel=0.003)

    write_cameras(tmp_path / "large.yaml", {"any": pinhole((640, 480))})
    options = "--board", TEXT, "--intrinsics", tmp_path / "large.yaml"
    assert "another picture size" in calibrate(stereo, *options, output="b.yaml").err


@pytest.mark.parametrize(
    "name_of",
    [
        lambda camera, index: f"{camera}{index:02d}",
        lambda camera, index: f"{camera}/{camera}_{index}",
        lambda camera, index: f"{camera}/{1700000000 * 10**9 + index * 10**8 + 9000 * len(camera)}",
    ],
)
def test_pictures_are_paired_as_people_name_them(calibrate, stereo, tmp_path, name_of):
    found = calibrate(renamed(stereo, tmp_path / "in", name_of), "--board", TEXT).json
    assert baseline_mm(found) == pytest.approx(40, rel=0.003)


@pytest.mark.parametrize(
    "stamp",
    [
        lambda ms: 1700000000 * 10**9 + ms * 10**6,
        lambda ms: 1700000000 * 10**3 + ms,
        lambda ms: f"{12 + ms / 1000:.6f}",
        lambda ms: ms * 10**6,
    ],
)
def test_sequences_50_ms_apart_name_both_cameras_and_the_offset(calibrate, stereo, tmp_path, stamp):
    def name_of(camera, index):
        return f"{camera}/{stamp(500 * index + 50 * (camera == 'right'))}"

    outcome = calibrate(renamed(stereo, tmp_path / "in", name_of), "--board", TEXT)
    assert outcome.status == 2 and "right's frames are 50 ms away from left's" in outcome.err


def test_a_legacy_five_by_four_charuco_board_is_found_unasked(calibrate, tmp_path):
    board = Board.parse("charuco:5x4:40mm:30mm:DICT_4X4_50:legacy")
    save_pictures(tmp_path / "in", pinhole((400, 300)), board, poses_of(board, 6, nearer=1.2))
    outcome = calibrate(tmp_path / "in", "--board", "charuco:5x4:40mm")
    assert outcome.json["cameras"][0]["K"][0][0] == pytest.approx(500, rel=0.01)
    assert "legacy" in outcome.err


@pytest.mark.parametrize("size", ["10x7", "7x5"])
def test_a_wrong_board_size_is_answered_with_the_right_one(calibrate, stereo, size):
    outcome = calibrate(stereo, "--board", f"chessboard:{size}:25mm")
    assert outcome.status == 2 and f"Give the board as {TEXT}" in outcome.err
