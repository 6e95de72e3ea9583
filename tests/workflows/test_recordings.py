"""Videos and stacks through the commands."""

import cv2
import numpy as np
import pytest
import tifffile

from stenope.formats.cameras import read_cameras
from stenope.formats.images import write_png
from stenope.model.board import Board
from stenope.simulation.cameras import pinhole
from tests.calibration.boards import picture_of, poses_of, worst_baseline_error
from tests.formats.recordings import save_video
from tests.workflows.scenes import QUICK, noisy_views, results


@pytest.fixture(scope="module")
def frames():
    """Each camera's (instant, row, column, channel) counts."""
    instants = [noisy_views(1, 3, seed=seed) for seed in range(2)]
    return {
        name: np.array([views[name] for views in instants]).clip(0, 255).astype(np.uint8)
        for name in instants[0]
    }


def test_video_a_stack_and_folders_give_the_same_pixels(stenope, frames, tmp_path):
    with tifffile.TiffWriter(tmp_path / "take.ome.tif") as tiff:
        for name, own in frames.items():
            tiff.write(own, metadata={"axes": "TYXS", "Name": name})
            save_video(tmp_path / "videos" / f"{name}.mkv", own)
            for number, frame in enumerate(own):
                write_png(tmp_path / "folders" / name / f"{number:06d}.png", frame)
    found = []
    for source in ("folders", "videos", "take.ome.tif"):
        out = tmp_path / f"{source} out"
        assert (
            stenope("denoise", tmp_path / source, "-o", out, *QUICK, "--tile-size", 64).status == 0
        )
        found.append(results(out))
    assert len(found[0]) == 6
    np.testing.assert_equal(found[1], found[0])
    np.testing.assert_equal(found[2], found[0])


def test_a_stack_is_asked_about_unless_the_command_settles_it(stenope, frames, tmp_path):
    pages = np.array([own[0] for own in frames.values()])
    np.save(path := tmp_path / "a.npy", pages)
    assert "The option is --pages" in stenope("denoise", path, "-o", tmp_path / "out").err
    assert stenope("denoise", path, "-o", tmp_path / "out", *QUICK, "--pages", "views").status == 0
    assert list(results(tmp_path / "out")) == ["a_00", "a_01", "a_02"]
    assert stenope("average", path, "-o", tmp_path / "mean").status == 0
    np.testing.assert_allclose(results(tmp_path / "mean")["a"], pages.mean(axis=0), atol=1e-4)


def test_a_microscopes_channels_are_denoised_one_at_a_time(stenope, frames, tmp_path):
    planes = np.moveaxis(next(iter(frames.values()))[..., :2], -1, 1)
    tifffile.imwrite(path := tmp_path / "a.tif", planes, imagej=True, metadata={"axes": "TCYX"})
    assert "as with '*_c1'" in stenope("denoise", path, "-o", tmp_path / "out").err
    assert stenope("denoise", path, "-o", tmp_path / "out", *QUICK, "--views", "*_c1").status == 0
    assert list(results(tmp_path / "out")) == ["a_c1/000000", "a_c1/000001"]


def test_noise_is_calibrated_from_a_stack_or_headerless_frames(stenope, tmp_path):
    light = np.tile(np.linspace(20, 900, 64), (24, 48, 1))
    counts = (100 + 2 * np.random.default_rng(0).poisson(light)).astype("<u2")
    tifffile.imwrite(tmp_path / "still.tif", counts)
    (tmp_path / "raw").mkdir()
    for number, frame in enumerate(counts):
        frame.tofile(tmp_path / "raw" / f"{number}.raw")
    for source, options in {"still.tif": [], "raw": ["--raw", "64x48:Mono12"]}.items():
        arguments = (tmp_path / source, "-o", tmp_path / f"{source}.yaml", "--json", *options)
        [profile] = stenope("calibrate", "noise", *arguments).json["profiles"]
        assert profile["kappa"] == pytest.approx(2, rel=0.03)


def test_four_compressed_videos_of_a_moving_board_calibrate(stenope, tmp_path):
    board = Board.parse(text := "chessboard:9x6:25mm")
    places = [(-0.02, -0.02, 0), (0.02, -0.02, 0), (-0.02, 0.02, 0), (0.02, 0.02, 0)]
    cameras = {f"cam_{n}": pinhole((320, 240), place) for n, place in enumerate(places)}
    for name, camera in cameras.items():
        pictures = (250 * picture_of(camera, board, pose) for pose in poses_of(board, 8))
        coloured = (cv2.cvtColor(one.astype(np.uint8), cv2.COLOR_GRAY2RGB) for one in pictures)
        save_video(tmp_path / "videos" / f"{name}.mp4", coloured, "mp4v")
    out = tmp_path / "cameras.yaml"
    assert (
        stenope("calibrate", "poses", tmp_path / "videos", "--board", text, "-o", out).status == 0
    )
    assert worst_baseline_error(read_cameras(out), cameras) < 0.01
