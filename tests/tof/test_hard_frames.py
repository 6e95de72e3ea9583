"""Fine structure, specks, surfaces past the wrap, and files that leave things unsaid."""

import json

import cv2
import numpy as np
import pytest
import tifffile

from stenope.formats.depth_rays import camera_rays
from stenope.formats.depth_series import DepthInput, open_depth
from stenope.model.camera import Camera
from stenope.model.depth import DepthFrame, Pixel
from stenope.model.errors import InputError
from stenope.tof.denoise import denoise_depth
from stenope.tof.options import TofOptions
from stenope.tof.truth import average_depth
from tests.tof.planted import COLUMN, DISC, PAINT, ROOM_M, ROW, SHAPE, exposure, exposures, rms
from tests.tof.test_commands import read_cloud

LENS = np.array([[60, 0, 39.5], [0, 60, 31.5], [0, 0, 1]])
RAYS = np.dstack([(COLUMN - 39.5) / 60, (ROW - 31.5) / 60, np.ones(SHAPE)])
CHANCE = np.random.default_rng(5).random(SHAPE)
PATTERNS = {
    "jumble": CHANCE < 0.5,
    "sparse jumble": CHANCE < 0.2,
    **{f"squares {side}": (ROW // side + COLUMN // side) % 2 for side in (2, 3, 6)},
    **{f"wires {pitch}": (ROW % pitch == 0) | (COLUMN % pitch == 0) for pitch in (2, 3, 4, 6)},
    "turned wires": ((0.9 * ROW + 0.4 * COLUMN) % 5 < 1.3) | ((0.9 * COLUMN - 0.4 * ROW) % 5 < 1.3),
}


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("paint", [None, np.full(SHAPE, 1000.0)], ids=["alone", "lit"])
def test_fine_structure_comes_out_no_worse(name, paint):
    for sigmas in (3, 4, 6, 10, 30):
        true_m = 2 + 0.002 * COLUMN + 0.01 * sigmas * PATTERNS[name]
        frame = exposure(true_m, seed=sigmas, paint=paint)
        result_m = denoise_depth(frame).frame.depth_m
        assert rms(result_m - true_m) < 1.03 * rms(frame.depth_m - true_m)


def test_plain_noise_is_not_taken_for_mixed_surfaces():
    depth_m = 2 + 0.01 * np.random.default_rng(0).standard_normal((240, 320))
    assert rms(denoise_depth(DepthFrame(depth_m)).frame.depth_m - 2) < 0.0012


@pytest.mark.parametrize("method", ["nonlocal", "activity"])
def test_specks_fly_but_small_things_and_wires_do_not(method):
    true_m, specks = np.where(COLUMN < 40, 1.0, 2.0), np.zeros(SHAPE, bool)
    for row, height, width, depth_m in [(5, 2, 1, 6.3), (15, 2, 2, 0.3), (25, 1, 3, 1.5)]:
        for column in (10, 39):
            place = np.s_[row : row + height, column : column + width]
            true_m[place], specks[place] = depth_m, True
    true_m[40:43, 10:13] = true_m[50, 50:70] = 0.5
    true_m[(COLUMN == 25) & (ROW % 4 > 0) & (ROW > 35)] = 0.5
    mask = denoise_depth(exposure(true_m), TofOptions(method)).mask
    assert np.all(mask[specks] == Pixel.FLYING)
    assert np.all(mask[true_m == 0.5] == Pixel.VALID)
    assert np.count_nonzero(mask == Pixel.FLYING) == np.count_nonzero(specks)


def wall_past_the_wrap(box_m, seed=0, lit=True):
    true_m = np.where((abs(COLUMN - 55) < 12) & (ROW > 35), box_m, 4.5 + 0.02 * COLUMN)
    paint = 20_000 / true_m**2 if lit else None
    return true_m, exposure(true_m, 0.015, seed, paint, wrap_m=5.0)


@pytest.mark.parametrize("method", ["nonlocal", "activity"])
@pytest.mark.parametrize(("box_m", "lit"), [(2.5, True), (2.5, False), (0.6, True), (0.6, False)])
def test_a_surface_past_the_wrap_is_marked_and_a_near_one_is_not(method, box_m, lit):
    true_m, frame = wall_past_the_wrap(box_m, lit=lit)
    result = denoise_depth(frame, TofOptions(method))
    assert np.mean(result.mask[true_m > 5.05] == Pixel.WRAPPED) > 0.99
    assert np.mean(result.mask[true_m < 4.95] == Pixel.WRAPPED) < 0.01


@pytest.fixture
def lens(tmp_path):
    (tmp_path / "lens.yaml").write_text(f"K: {LENS.tolist()}")
    return "--intrinsics", tmp_path / "lens.yaml", "--depth-kind", "radial"


@pytest.mark.parametrize("command", ["denoise", "truth"])
def test_clouds_leave_out_what_is_past_the_wrap(stenope, tmp_path, lens, command):
    stack = [wall_past_the_wrap(2.5, seed)[1].depth_m for seed in range(4)]
    np.save(tmp_path / "a.npy", stack if command == "truth" else stack[0])
    record = stenope("tof", command, tmp_path / "a.npy", "-o", tmp_path / "o", *lens, "--json").json
    assert record["wrapped_share"] == pytest.approx(0.55, abs=0.02)
    assert any("past the wrap" in warning for warning in record["warnings"])
    cloud = read_cloud(next((tmp_path / "o").rglob("*.ply")))
    assert np.linalg.norm(cloud[:, :3], axis=1).min() > 2.4


@pytest.mark.parametrize("command", ["denoise", "truth"])
def test_an_assumed_unit_is_stated_with_the_depth_that_it_gives(stenope, tmp_path, command):
    cv2.imwrite(str(tmp_path / "a.png"), (exposure(0.75).depth_m / 0.00025).astype(np.uint16))
    run = stenope("tof", command, tmp_path / "a.png", "-o", tmp_path / "o")
    for text in (run.out, (tmp_path / "o/report.html").read_text(encoding="utf-8")):
        assert "millimetres were assumed" in text and "3.00 m" in text
    run = stenope("tof", command, tmp_path / "a.png", "-o", tmp_path / "p", "--unit-m", 0.00025)
    assert "were assumed" not in run.out and "0.75 m" in run.out


def test_a_truth_states_its_coverage_and_is_not_nearly_empty(stenope, tmp_path):
    np.save(tmp_path / "a.npy", [np.where(DISC, one.depth_m, 0) for one in exposures(4)])
    run = stenope("tof", "truth", tmp_path / "a.npy", "-o", tmp_path / "o")
    assert f"covers {DISC.mean():.1%}" in run.out
    assert "covers only" in json.loads((tmp_path / "o/run.json").read_bytes())["warnings"][0]
    few = (ROW == 5) & (COLUMN < 6)
    with pytest.raises(InputError, match="Only 6 of 5,120 pixels"):
        average_depth([DepthFrame(np.where(few, one.depth_m, 0)) for one in exposures(4)])


def read(path, values, **given):
    (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, values)
    series = open_depth(path, DepthInput(**given))
    return [series.reader.read(stored) for stored in series.frames]


@pytest.mark.parametrize("suffix", [".npy", ".tiff"])
@pytest.mark.parametrize(("axis", "parts"), [(0, 3), (2, 3), (0, 4), (2, 4)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_points_are_one_frame_of_z(tmp_path, suffix, axis, parts):
    z_m = np.where(CHANCE < 0.1, 0, exposure().depth_m)
    planes = np.dstack([RAYS * z_m[..., None], PAINT])[..., :parts].astype(np.float32)
    (frame,) = read(tmp_path / f"a{suffix}", np.ascontiguousarray(np.moveaxis(planes, 2, axis)))
    np.testing.assert_allclose(np.nan_to_num(frame.depth_m), z_m, rtol=1e-6)
    np.testing.assert_allclose(frame.rays, RAYS, atol=1e-5)
    assert frame.amplitude is None if parts == 3 else np.allclose(frame.amplitude, PAINT)


@pytest.mark.parametrize("count", [2, 3, 4, 20])
@pytest.mark.parametrize("axis", [0, 2])
def test_frames_may_stand_first_or_last(tmp_path, count, axis):
    depths_m = [one.depth_m for one in exposures(count)]
    np.save(tmp_path / "b.npy", np.stack([PAINT + index for index in range(count)], axis))
    frames = read(tmp_path / "a.npy", np.stack(depths_m, axis), amplitude=tmp_path / "b.npy")
    assert np.array_equal([one.depth_m for one in frames], depths_m)
    assert np.allclose(frames[-1].amplitude, PAINT + count - 1)


@pytest.mark.parametrize(
    "values",
    [
        np.stack([ROOM_M, PAINT]),
        np.dstack([ROOM_M, PAINT]),
        np.dstack([ROOM_M] * 40),
        np.dstack([ROOM_M] * 70),
    ],
    ids=["parts first", "parts last", "upright or last", "many last"],
)
def test_a_layout_that_is_in_doubt_is_asked_for(tmp_path, values):
    with pytest.raises(InputError, match="State its layout"):
        read(tmp_path / "a.npy", values)
    assert len(read(tmp_path / "a.npy", values, layout="frames-last")) == values.shape[2]


def test_a_lens_is_scaled_to_binned_frames_or_refused(tmp_path):
    path, given = tmp_path / "lens.yaml", {"intrinsics": tmp_path / "lens.yaml", "kind": "z"}
    path.write_text("K: [120, 0, 79.5, 0, 120, 63.5, 0, 0, 1]\nimg_size: [160, 128]")
    np.testing.assert_allclose(read(tmp_path / "a.npy", ROOM_M, **given)[0].rays, RAYS, atol=1e-6)
    with pytest.raises(InputError, match="another shape"):
        read(tmp_path / "a.npy", ROOM_M[:40], **given)
    path.write_text(path.read_text().split("\n")[0])
    with pytest.raises(InputError, match="state no picture size"):
        read(tmp_path / "a.npy", ROOM_M, **given)


@pytest.mark.parametrize("fisheye", [False, True])
def test_rays_project_back_onto_their_pixels(fisheye):
    terms = np.array([-0.1, 0.02, -0.005, 0.003])
    rays = camera_rays(Camera(LENS, distortion=terms, fisheye=fisheye), SHAPE, True)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    pixels = project(rays.reshape(-1, 1, 3).astype(float), np.zeros(3), np.zeros(3), LENS, terms)[0]
    np.testing.assert_allclose(pixels.reshape(*SHAPE, 2), np.dstack([COLUMN, ROW]), atol=1e-3)


def test_a_fisheye_may_see_past_a_right_angle():
    wide = Camera(LENS * [[0.4, 1, 1], [1, 0.4, 1], [1, 1, 1]], distortion=[0] * 4, fisheye=True)
    angle = np.arccos(camera_rays(wide, SHAPE, True)[0, 0, 2])
    assert angle == pytest.approx(np.hypot(39.5, 31.5) / 24, abs=1e-4)
