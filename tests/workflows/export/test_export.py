import json
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from stenope import export_result
from stenope.formats.cameras import read_cameras, write_cameras
from stenope.formats.footage import open_footage
from stenope.formats.images import read_image, write_tiff
from tests.calibration.boards import pixels_of
from tests.workflows.export.conftest import BLACK

LENSES = {
    "pinhole": {},
    "radial": {"distortion": np.array([-0.2, 0.05, 0.001, -0.002, 0.01])},
    "fisheye": {"distortion": np.array([0.02, -0.01, 0.003, 0.001]), "fisheye": True},
}


@pytest.fixture
def export(stenope, scene, tmp_path):
    def run(kind, *options, result=scene.out):
        arguments = ("-o", tmp_path / kind, "--as", kind, "--json", "--overwrite")
        return stenope("export", result, *arguments, *options)

    return run


@pytest.fixture
def copy(scene, tmp_path):
    """A result to change."""
    return shutil.copytree(scene.out, tmp_path / "copy")


def edit_record(result, change):
    record = json.loads((result / "run.json").read_text("utf-8"))
    change(record)
    (result / "run.json").write_text(json.dumps(record), "utf-8")


def rescale(result, sample_type, peak):
    """Make a result one of pictures with another number type, no black level and this peak."""
    paths = list(result.glob("views/*/*.tiff"))
    scale = peak / max(read_image(path).max() - BLACK for path in paths)
    for path in paths:
        write_tiff(path, (read_image(path) - BLACK) * np.float32(scale))

    def change(record):
        record["inputs"]["sample_type"] = sample_type
        for view in record["views"]:
            view["black_level"] = 0

    edit_record(result, change)
    return read_image(result / "views/left/t0.tiff")


def read_cloud(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    vertices = np.frombuffer(body, [("position", "<f4", 3), ("colour", "u1", 3)])
    assert f"element vertex {len(vertices)}\n".encode() in header
    assert header.endswith(b"property uchar red\nproperty uchar green\nproperty uchar blue\n")
    return vertices


def test_png8_has_one_scale_a_white_balance_and_the_srgb_curve(export, scene, tmp_path):
    rendering = export("png8").json["rendering"]
    shares = []
    for name in ("left/t0", "right/t2"):
        shown = read_image(tmp_path / f"png8/{name}.png") / 255
        linear = np.where(shown < 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4)
        counts = read_image(scene.out / f"views/{name}.tiff") - BLACK
        expected = counts * rendering["white_balance"] / rendering["white"]
        np.testing.assert_allclose(linear, expected.clip(0, 1), atol=0.005)
        shares.append(linear.reshape(-1, 3))
    means = np.concatenate(shares).mean(axis=0)
    assert means == pytest.approx(means[1], rel=0.05)
    assert 0 < np.mean(np.concatenate(shares).max(axis=1) == 1) < 0.005
    assert export("png8", "--views", "right", "--instants", "t2").json["rendering"] == rendering


@pytest.mark.parametrize("sample_type", ["uint8", "float32"])
def test_pictures_that_are_made_for_display_stay_as_they_are(export, copy, tmp_path, sample_type):
    counts = rescale(copy, sample_type, 240)
    assert export("png8", result=copy).status == 0
    np.testing.assert_allclose(read_image(tmp_path / "png8/left/t0.png"), counts.clip(0), atol=0.51)


def test_python_writes_what_the_command_does(export, scene, tmp_path):
    record = export_result(str(scene.out), str(tmp_path / "own"), "png8", views="left")
    assert record["files"] == export("png8", "--views", "left").json["files"]
    for name in record["files"]:
        assert (tmp_path / "own" / name).read_bytes() == (tmp_path / "png8" / name).read_bytes()


def test_the_rendering_can_be_stated(export, scene, tmp_path):
    levels = ("--black-level", 100, "--white-level", 1120)
    assert export("png8", "--curve", "none", "--white-balance", "2,1,1", *levels).status == 0
    expected = (read_image(scene.out / "views/left/t0.tiff") - 100) * [2, 1, 1] / 4
    shown = read_image(tmp_path / "png8/left/t0.png")
    np.testing.assert_allclose(shown, expected.clip(0, 255), atol=0.51)


@pytest.mark.parametrize(
    ("sample_type", "peak", "scale"),
    [("uint16", 9, 1), ("float32", 4000, 1), ("float32", 0.9, 65536), ("float32", 2e5, 0.25)],
)
def test_png16_holds_the_counts_at_the_stated_scale(
    export, copy, tmp_path, sample_type, peak, scale
):
    counts = rescale(copy, sample_type, peak)
    assert export("png16", result=copy).json["scale"] == scale
    samples = read_image(tmp_path / "png16/left/t0.png")
    assert samples.dtype == np.uint16
    np.testing.assert_array_equal(samples, np.rint(counts * scale).clip(0))


def test_each_camera_gets_a_video_that_stays_in_step(export, tmp_path):
    assert export("video", "--frame-rate", 25).json["files"] == [
        "left.mp4",
        "mid dle.mp4",
        "right.mp4",
    ]
    export("png8")
    footage = open_footage(tmp_path / "video")
    assert (len(footage.instants), footage.frame_rate_hz) == (3, 25)
    for frame, name in zip(footage.frames_of("right"), ["t0", "t0", "t2"], strict=True):
        picture = read_image(tmp_path / f"png8/right/{name}.png").astype(int)
        # Colour is stored at half the resolution, so brightness is compared.
        assert np.abs((frame.read()[:, :161] - picture) @ [0.299, 0.587, 0.114]).mean() < 4


def test_one_instant_becomes_a_sweep_through_its_views(export, scene, tmp_path):
    export("png8")
    assert export("video", "--instants", "t0").json["files"] == ["sweep.mp4"]
    pictures = [read_image(tmp_path / f"png8/{view}/t0.png").astype(int) for view in scene.cameras]
    nearest = [
        np.argmin([np.abs(frame.read()[:, :161] - picture).mean() for picture in pictures])
        for frame in open_footage(tmp_path / "video").frames_of("sweep")
    ]
    assert nearest == [0, 1, 2]


def test_the_cloud_lies_on_the_scene_in_its_colours(export, scene, copy, tmp_path):
    for name, depth in scene.depths.items():
        write_tiff(copy / f"depth/{name}/t0.tiff", depth)
    export("png8")
    assert export("ply", result=copy).json["inputs"]["instants"] == ["t0"]
    cloud, camera = read_cloud(tmp_path / "ply/cloud.ply"), scene.cameras["mid dle"]
    pixels = np.rint(pixels_of(camera, cloud["position"].astype(float))).astype(int)
    inside = ((pixels >= 0) & (pixels < camera.size_px)).all(axis=1)
    (x, y), cloud = pixels[inside].T, cloud[inside]
    z = cloud["position"] @ camera.cam_from_world[2, :3] + camera.cam_from_world[2, 3]
    assert np.mean(np.abs(z / scene.depths["mid dle"][y, x] - 1) < 0.01) > 0.98
    assert 0.6 * 161 * 120 < len(cloud) < 1.2 * 161 * 120  # Each surface is there, and only once.
    picture = read_image(tmp_path / "png8/mid dle/t0.png").astype(int)
    assert np.abs(picture[y, x] - cloud["colour"]).mean() < 3


def test_depth_that_other_views_contradict_gives_no_points(export, copy):
    path = copy / "depth/left/t0.tiff"
    write_tiff(path, read_image(path) * 3)
    assert "agree on no point" in export("ply", "--views", "left,right", result=copy).err


OPEN_MODEL = """
import json, sys, pycolmap
model = pycolmap.Reconstruction(sys.argv[1])
model.update_point_3d_errors()
points = [point.xyz for point in model.points3D.values()][::50]
images = model.images.values()
pixels = {one.name: [one.project_point(point).tolist() for point in points] for one in images}
errors = model.compute_mean_reprojection_error(), model.compute_mean_track_length()
print(json.dumps([[point.tolist() for point in points], pixels, *errors]))
"""


def with_lens(scene, result, lens):
    cameras = {name: replace(camera, **LENSES[lens]) for name, camera in scene.cameras.items()}
    write_cameras(result / "cameras.yaml", cameras)
    return cameras


@pytest.mark.skipif(not find_spec("pycolmap"), reason="needs the colmap extra")
@pytest.mark.parametrize("lens", LENSES)
def test_colmap_opens_the_model_and_projects_as_we_do(export, scene, copy, tmp_path, lens):
    cameras = with_lens(scene, copy, lens)
    assert export("colmap", result=copy).status == 0
    command = [sys.executable, "-c", OPEN_MODEL, tmp_path / "colmap/sparse/0"]
    points, pixels, error_px, track_length = json.loads(subprocess.check_output(command))
    for name, camera in zip(
        ("left.png", "mid_dle.png", "right.png"), cameras.values(), strict=True
    ):
        ours = pixels_of(camera, np.array(points)) + 0.5
        np.testing.assert_allclose(pixels[name], ours, atol=1e-6)
        assert read_image(tmp_path / "colmap/images" / name).shape == (120, 161, 3)
    assert error_px < 0.2
    assert track_length == 3


@pytest.mark.parametrize("lens", LENSES)
def test_our_reader_gets_the_cameras_back_from_nerfstudio(export, scene, copy, tmp_path, lens):
    cameras = with_lens(scene, copy, lens)
    assert export("nerfstudio", result=copy).status == 0
    found = read_cameras(tmp_path / "nerfstudio/transforms.json")
    assert list(found) == list(cameras)
    for one, planted in zip(found.values(), cameras.values(), strict=True):
        assert (one.fisheye, one.size_px) == (planted.fisheye, planted.size_px)
        np.testing.assert_allclose(one.intrinsics, planted.intrinsics)
        np.testing.assert_allclose(one.cam_from_world, planted.cam_from_world, atol=1e-12)
        assert np.trim_zeros(list(one.distortion)) == np.trim_zeros(list(planted.distortion))


def test_nerfstudios_own_conventions_give_the_scene(export, scene, tmp_path):
    """By docs.nerf.studio/quickstart/data_conventions.html: the matrix takes the camera to the
    world, +x is right, +y is up, the camera looks along -z, rays pass through pixels' centres, and
    depth is z in millimetres, with 0 for unknown."""
    assert export("nerfstudio").status == 0
    document = json.loads((tmp_path / "nerfstudio/transforms.json").read_text("utf-8"))
    assert len(read_cloud(tmp_path / "nerfstudio" / document["ply_file_path"])) > 1000
    for frame, (name, camera) in zip(document["frames"], scene.cameras.items(), strict=True):
        depth_mm = cv2.imread(str(tmp_path / "nerfstudio" / frame["depth_file_path"]), -1)
        y, x = np.nonzero(depth_mm)
        z = depth_mm[y, x] / 1000
        right, up = (x + 0.5 - frame["cx"]) / frame["fl_x"], (frame["cy"] - y - 0.5) / frame["fl_y"]
        points = np.column_stack([right * z, up * z, -z, z / z]) @ np.transpose(
            frame["transform_matrix"]
        )
        np.testing.assert_allclose(
            pixels_of(camera, points[:, :3]), np.column_stack([x, y]), atol=1e-6
        )
        assert (points @ camera.cam_from_world[2] > 0).all()
        stored_m = read_image(scene.out / f"depth/{name}/t0.tiff")[y, x, 0]
        np.testing.assert_allclose(z, stored_m, atol=0.00051)
        assert len(z) > 0.8 * depth_mm.size


def test_depth_past_what_millimetres_hold_is_not_wrapped(export, copy, tmp_path):
    path = copy / "depth/left/t0.tiff"
    write_tiff(path, np.full((120, 161), 80, np.float32))
    assert "depths/left.npy" in export("nerfstudio", result=copy).json["files"]
    assert np.load(tmp_path / "nerfstudio/depths/left.npy").max() == 80_000


def test_a_released_result_says_which_cameras_to_give(export, copy, tmp_path):
    def as_released(record):
        del record["inputs"]["sample_type"], record["inputs"]["frame_rate_hz"]
        record["files"] = [name for name in record["files"] if name[:5] in ("views", "depth")]

    edit_record(copy, as_released)
    cameras = shutil.move(copy / "cameras.yaml", tmp_path)
    for path in copy.glob("confidence/*/*"):
        path.unlink()
    assert "cameras.yaml. The option is --cameras" in export("ply", result=copy).err
    assert export("ply", "--cameras", cameras, result=copy).json["points"] > 10_000
    assert export("video", result=copy).status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jpeg"], "Choose from png8"),
        (["ply", "--instants", ":"], "one instant, not 3"),
        (["png8", "--white-balance", "1,2"], "gains of red, green and blue"),
        (["png8", "--white-level", "100"], "above the black, 200"),
        (["png8", "--views", "right", "--instants", "t1"], "none of those views"),
        (["video", "--frame-rate", "0"], "--frame-rate"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(export, tmp_path, arguments, message):
    outcome = export(*arguments)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert message in outcome.err


def test_what_a_result_lacks_is_named(export, copy):
    assert "no result of 'stenope denoise'" in export("png8", result=copy / "views").err
    edit_record(copy, lambda record: record["geometry"].update(calibrated=False))
    assert "Denoise again with the camera file" in export("ply", result=copy).err
    edit_record(copy, lambda record: record["files"].remove("cameras.yaml"))
    assert "stenope calibrate poses" in export("colmap", result=copy).err
    edit_record(copy, lambda record: record.pop("views"))
    assert "run.json is damaged" in export("png8", result=copy).err
