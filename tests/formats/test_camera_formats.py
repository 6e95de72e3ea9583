"""Other projects' camera files, written here as their own documents define them."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stenope.formats.cameras import camera_files, has_arbitrary_scale, read_cameras
from stenope.model.camera import Camera
from stenope.model.errors import CalibrationMismatchError, InputError
from stenope.workflows.calibrations import choose_calibrations
from tests.formats.test_cameras import (
    PAIR,
    POSE,
    RIG,
    TERMS,
    K,
    assert_same,
    camera,
    ours,
    store,
    typed,
)

LEFT, RIGHT = RIG["cam0"], RIG["cam1"]
PLAIN = {name: replace(one, distortion=np.zeros(5)) for name, one in RIG.items()}


def relative(cameras):
    """The cameras in the first one's frame."""
    world_from_first = np.linalg.inv(next(iter(cameras.values())).cam_from_world)
    return {
        name: replace(one, cam_from_world=one.cam_from_world @ world_from_first)
        for name, one in cameras.items()
    }


def toml_table(heading, one, matrix=False, **more):
    rotation = one.cam_from_world[:3, :3]
    values = {
        "size": [640, 480],
        "matrix": one.intrinsics.tolist(),
        "distortions": one.distortion.tolist(),
        "rotation": (rotation if matrix else cv2.Rodrigues(rotation)[0].ravel()).tolist(),
        "translation": one.cam_from_world[:3, 3].tolist(),
    }
    lines = (f"{key} = {json.dumps(value)}" for key, value in (values | more).items())
    return "\n".join([f"[{heading}]", *lines, ""])


def test_anipose(tmp_path):
    wide = camera(2, (0.1, -0.02, 0.003, 0.001), fisheye=True)
    text = toml_table("cam_0", RIGHT, name="A") + toml_table("cam_1", wide, name="B", fisheye=True)
    (tmp_path / "a.toml").write_text(text + "[metadata]\nadjusted = true\nerror = 0.3\n")
    assert_same(read_cameras(tmp_path / "a.toml"), {"A": RIGHT, "B": wide})


def test_caliscope_goes_by_number_and_leaves_ignored_cameras_out(tmp_path):
    path = tmp_path / "camera_array.toml"
    tables = [
        toml_table(f"cameras.{index}", one, matrix=True, rotation_count=1, ignore=index == 0)
        for index, one in enumerate(RIG.values())
    ]
    path.write_text("".join(tables))
    assert_same(read_cameras(path, ["cam_2", "cam_1"]), {"cam_1": RIGHT, "cam_2": RIG["cam2"]})
    unplaced = toml_table("cameras.0", LEFT, rotation="null", translation="null")
    path.write_text(unplaced + tables[1])
    with pytest.raises(InputError, match="camera 0 has no pose"):
        read_cameras(path)


@pytest.mark.parametrize(
    ("key", "others"),
    [
        ("P{}:", "Tr: " + "0.5 " * 12),
        ("P{}:", "R0_rect: 1 0.01 0 -0.01 1 0 0 0 1\nTr_velo_to_cam: " + "0.5 " * 12),
        ("P{}:", "R_rect 1 0.01 0 -0.01 1 0 0 0 1\nTr_imu_velo " + "0.5 " * 12),
        ("P_rect_0{}:", "calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 6.4e+02 4.8e+02"),
    ],
)
def test_kitti_projects_as_its_matrices_do(tmp_path, key, others):
    shifts = [[0, 0, 0], [-0.54, 0, 0], [0.06, -0.001, 0.003], [-0.47, 0.002, 0.003]]
    matrices = [LEFT.intrinsics @ np.column_stack([np.eye(3), shift]) for shift in shifts]
    lines = [" ".join([key.format(i), *map(str, one.ravel())]) for i, one in enumerate(matrices)]
    (tmp_path / "calib.txt").write_text("\n".join([*lines, others]))
    found = read_cameras(tmp_path / "calib.txt", ["image_02", "image_03"])
    for one, matrix in zip(found.values(), matrices[2:], strict=True):
        np.testing.assert_allclose(one.intrinsics @ one.cam_from_world[:3], matrix, atol=1e-9)
    assert found["image_02"].size_px == ((640, 480) if "S_rect" in others else None)


def test_middlebury_stereo_is_in_metres(tmp_path):
    (tmp_path / "calib.txt").write_text(
        "cam0=[400 0 120; 0 400 98; 0 0 1]\ncam1=[400 0 133; 0 400 98; 0 0 1]\n"
        "doffs=13\nbaseline=193\nwidth=296\nheight=198\nndisp=28\n"
    )
    second = read_cameras(tmp_path / "calib.txt")["im1"]
    assert (second.centre_world.tolist(), second.intrinsics[0, 2]) == ([0.193, 0, 0], 133)


BODY_FROM_WORLD = camera(3).cam_from_world


def kalibr_lens(one):
    return {
        "camera_model": "pinhole",
        "intrinsics": one.intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "resolution": [640, 480],
    }


def test_euroc_passes_over_other_sensors(tmp_path):
    sensors = {"imu0": {"sensor_type": "imu", "T_BS": {"data": np.eye(4).ravel().tolist()}}}
    for name, one in RIG.items():
        body_from_sensor = BODY_FROM_WORLD @ np.linalg.inv(one.cam_from_world)
        sensors[name] = kalibr_lens(one) | {
            "sensor_type": "camera",
            "T_BS": {"cols": 4, "rows": 4, "data": body_from_sensor.ravel().tolist()},
            "distortion_model": "radial-tangential",
            "distortion_coefficients": one.distortion[:4].tolist(),
        }
    for name, sensor in sensors.items():
        (tmp_path / "mav0" / name).mkdir(parents=True)
        (tmp_path / "mav0" / name / "sensor.yaml").write_text(yaml.safe_dump(sensor))
    for folder in (tmp_path, tmp_path / "mav0"):
        assert_same(relative(read_cameras(folder)), RIG)
    assert list(read_cameras(tmp_path / "mav0/cam1/sensor.yaml")) == ["cam1"]
    assert tmp_path / "mav0/cam2/sensor.yaml" in camera_files(tmp_path)
    with pytest.raises(InputError, match=r"describes no camera.*'imu'"):
        read_cameras(tmp_path / "mav0/imu0/sensor.yaml")


@pytest.mark.parametrize("key", ["T_cam_imu", "T_imu_cam"])
def test_kalibr_with_a_header_and_poses_on_the_imu(tmp_path, key):
    chain = {}
    for name, one in RIG.items():
        cam_from_imu = one.cam_from_world @ np.linalg.inv(BODY_FROM_WORLD)
        chain[name] = kalibr_lens(one) | {
            key: (cam_from_imu if key == "T_cam_imu" else np.linalg.inv(cam_from_imu)).tolist(),
            "distortion_model": "radtan",
            "distortion_coeffs": one.distortion[:4].tolist(),
        }
    assert_same(read_cameras(typed(tmp_path, "%YAML:1.0\n\n" + yaml.safe_dump(chain))), RIG)
    chain["cam1"]["T_cn_cnm1"] = np.linalg.inv(RIGHT.cam_from_world).tolist()
    with pytest.raises(InputError, match=r"cam1: .*different places"):
        read_cameras(typed(tmp_path, yaml.safe_dump(chain)))


def opengl_to_world(one):
    right, down, ahead = one.cam_from_world[:3, :3]
    return np.vstack([np.column_stack([right, -down, -ahead, one.centre_world]), [0, 0, 0, 1]])


def transforms(folder, frames, **values):
    (folder / "transforms.json").write_text(json.dumps(values | {"frames": frames}, indent="\t"))
    return folder / "transforms.json"


def test_nerf_with_a_lens_for_the_file_and_for_each_frame(tmp_path):
    frames = [
        {
            "file_path": f"./images/{name}.jpg",
            "fl_x": one.intrinsics[0, 0],
            "transform_matrix": opengl_to_world(one).tolist(),
        }
        for name, one in RIG.items()
    ]
    lens = {"fl_y": 510, "cx": 322, "cy": 238.75, "w": 640.0, "h": 480.0, "aabb_scale": 16}
    lens |= {"k1": -0.2, "k2": 0.05, "k3": 0, "k4": 0, "p1": 0.001, "p2": -0.002}
    assert_same(read_cameras(transforms(tmp_path, frames, **lens)), RIG)
    assert has_arbitrary_scale(tmp_path / "transforms.json")
    for change, message in [
        ({"k4": 0.1}, "k4"),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "p1, p2"),
    ]:
        with pytest.raises(InputError, match=f"cannot express.*{message}"):
            read_cameras(transforms(tmp_path, frames, **lens | change))


def test_nerf_with_only_an_angle_takes_the_size_of_its_pictures(tmp_path):
    frames = [{"file_path": "./r_0", "transform_matrix": np.eye(4).tolist()}]
    path = transforms(tmp_path, frames, camera_angle_x=math.pi / 2)
    with pytest.raises(InputError, match="add w and h"):
        read_cameras(path)
    cv2.imwrite(str(tmp_path / "r_0.png"), np.zeros((6, 8), np.uint8))
    expected = [[4, 0, 3.5], [0, 4, 2.5], [0, 0, 1]]
    np.testing.assert_allclose(read_cameras(path)["r_0"].intrinsics, expected)


def test_llff_follows_the_plain_order_of_names(tmp_path):
    lens = np.array([[500, 0, 319.5], [0, 500, 239.5], [0, 0, 1]])
    names = ["img1", "img10", "img2"]
    rig = {n: replace(one, intrinsics=lens) for n, one in zip(names, PLAIN.values(), strict=True)}
    rows = []
    for one in rig.values():
        right, down, ahead = one.cam_from_world[:3, :3]
        columns = [down, right, -ahead, one.centre_world, [480, 640, 500]]
        rows.append([*np.column_stack(columns).ravel(), 1, 9])
    np.save(path := tmp_path / "poses_bounds.npy", rows)
    assert_same(read_cameras(path, ["img1", "img2", "img10"]), rig)
    with pytest.raises(InputError, match="3 cameras without names"):
        read_cameras(path, ["img2"])
    (tmp_path / "images").mkdir()
    for name in names:
        (tmp_path / f"images/{name}.png").touch()
    assert_same(read_cameras(path, ["img2"]), rig)
    assert has_arbitrary_scale(path)


def test_open3d_runs_column_by_column(tmp_path):
    lens = {"width": 640, "height": 480, "intrinsic_matrix": RIGHT.intrinsics.T.ravel().tolist()}
    placed = {"intrinsic": lens, "extrinsic": RIGHT.cam_from_world.T.ravel().tolist()}
    at_origin = replace(PLAIN["cam1"], cam_from_world=np.eye(4))
    for data, expected in [(lens, at_origin), (placed, PLAIN["cam1"])]:
        (tmp_path / "a.json").write_text(json.dumps(data))
        assert_same(read_cameras(tmp_path / "a.json"), {"a": expected})


def rectified():
    """R1, R2, P1 and P2, from OpenCV."""
    pose = RIGHT.cam_from_world[:3, :3].copy(), RIGHT.cam_from_world[:3, 3:].copy()
    lenses = LEFT.intrinsics, LEFT.distortion, RIGHT.intrinsics, RIGHT.distortion
    return dict(
        zip(
            ("R1", "R2", "P1", "P2"), cv2.stereoRectify(*lenses, (640, 480), *pose)[:4], strict=True
        )
    )


def test_opencv_stereo_in_two_files(tmp_path):
    lenses = {"M1": LEFT.intrinsics, "D1": LEFT.distortion}
    lenses |= {"M2": RIGHT.intrinsics, "D2": RIGHT.distortion}
    pose = {"R": RIGHT.cam_from_world[:3, :3].copy(), "T": RIGHT.cam_from_world[:3, 3:].copy()}
    store(tmp_path / "intrinsics.yml", lenses)
    store(tmp_path / "extrinsics.yml", pose | rectified() | {"Q": np.ones((4, 4))})
    assert_same(read_cameras(tmp_path, ["left", "right"]), {"left": LEFT, "right": RIGHT})
    assert len(camera_files(tmp_path)) == 2
    with pytest.raises(InputError, match=r"not where they stand.*folder"):
        read_cameras(tmp_path / "intrinsics.yml")
    assert len(read_cameras(tmp_path / "intrinsics.yml", lenses_only=True)) == 2


def test_ros_stereo_holds_the_baseline_in_p(tmp_path):
    def write(matrices):
        for index, (name, one) in enumerate({"left": LEFT, "right": RIGHT}.items(), 1):
            values = {
                "camera_matrix": one.intrinsics,
                "distortion_coefficients": one.distortion,
                "rectification_matrix": matrices[f"R{index}"],
                "projection_matrix": matrices[f"P{index}"],
            }
            data = {key: {"data": value.ravel().tolist()} for key, value in values.items()}
            (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(data | {"camera_name": "usb"}))

    write(rectified())
    assert_same(relative(read_cameras(tmp_path)), {"left": LEFT, "right": RIGHT})
    write(rectified() | {"P2": rectified()["P1"]})
    with pytest.raises(InputError, match="not where they stand"):
        read_cameras(tmp_path)


def test_a_saved_ros_message_with_binning_and_a_region(tmp_path):
    message = (
        "header: {{seq: {}}}\nheight: 480\nwidth: 640\ndistortion_model: equidistant\n"
        f"d: {TERMS}\nk: {K}\nr: {[0] * 9}\np: {[0] * 12}\nbinning_x: 2\nbinning_y: 2\n"
        "roi: {{x_offset: 100, y_offset: 40, height: 400, width: 400, do_rectify: false}}\n---\n"
    )
    one = read_cameras(typed(tmp_path, message.format(1) + message.format(2)))["a"]
    assert (one.fisheye, one.size_px) == (True, (200, 200))
    assert one.intrinsics[:2].tolist() == [[250, 0, 109.75], [0, 250, 99.75]]
    with pytest.raises(InputError, match="differs"):
        read_cameras(typed(tmp_path, message.format(1) + message.format(2).replace("500", "9")))


@pytest.mark.parametrize(
    "line",
    [
        "img_size: [640, 480]",
        "DIM: [640, 480]",
        "frameSize: 640x480",
        "image_shape: [480, 640, 3]",
        "shape: [640, 480]",
        "image: {width: 640, height: 480}",
        "Camera.cols: 640\nCamera.rows: 480",
    ],
)
def test_spellings_of_the_size(tmp_path, line):
    for text in (f"K: {K}\n{line}", f"{line}\nfront: {{K: {K}}}"):
        assert [one.size_px for one in read_cameras(typed(tmp_path, text)).values()] == [(640, 480)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"K: {K}\nD: {TERMS}", "both a fisheye and a pinhole.*distortion_model: fisheye"),
        (f"K: {K}\nD: {TERMS}\ncamera_model: omni", "model is 'omni'"),
        (f"K: {K}\nfisheye: true\ndistortion_model: plumb_bob", "says fisheye"),
        (f"K: {K}\nxi: 1.2", "'xi' is not read"),
        (f"K: {K}\noriginal_resolution: [1280, 960]", "'original_resolution' is not read"),
        (f"K: {K}\nsize: [640, 480]\nwidth: 320\nheight: 240", "disagree"),
        (f"K: {K}\nbinning: 2", "'binning' is not read"),
        (f"K: {K}\nT_world_cam: {POSE}", "'T_world_cam' is not read"),
        (f"K: {K}\nposition: {{x: 1, y: 0, z: 0}}", "'position.x' is not read"),
        (f"K: {K}\nR: [0, 0.1, 0]", "no translation"),
        (f"K1: {K}\nK2: {K}\nbaseline: 0.1", "'baseline' is not read"),
        (f"K1: {K}\nK2: {K}\nK3: {K}\n{PAIR}", "'T' is not read"),
        (f"cameras: {{a: {{K: {K}}}}}\ncamera_poses: {{a: {{T: [1, 0, 0]}}}}", "camera_poses"),
        (ours("width: 640, height: 480"), "'width' is not read"),
        (ours("T: [1, 0, 0]"), "'T' is not read"),
        (ours("", ""), "not where they stand"),
    ],
)
def test_a_key_that_bears_on_the_camera_is_never_dropped(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.yaml.*{message}"):
        read_cameras(typed(tmp_path, text))


def test_keys_of_boards_and_other_sensors_are_passed_over(tmp_path):
    text = (
        f"K: {K}\nD: [0, 0, 0, 0]\nT_cam_lidar: {POSE}\nimu: {{rotation: [1, 0, 0]}}\n"
        "board_width: 90\nsquare_size: 50\nsensor_width: 36\nmodel: BFS-U3-16S2M\n"
        "extrinsic_parameters: [[1, 2, 3, 4, 5, 6]]\nrvecs: [[1, 2, 3]]\nroi: [2, 3, 600, 400]\n"
        "avg_reprojection_error: 0.3\ncalibration_time: 2024-01-02\nbinning: 1\ndistance: 3.0\n"
    )
    one = read_cameras(typed(tmp_path, text))["a"]
    assert (one.size_px, one.fisheye, one.centre_world.any()) == (None, False, False)


def test_a_stereo_pose_above_two_mappings_places_the_second(tmp_path):
    text = f"right: {{K: {K}}}\nleft: {{K: {K}}}\nextrinsics: {{R: [0, 0, 0], T: [-0.1, 0, 0]}}"
    found = read_cameras(typed(tmp_path, text))
    assert {name: one.centre_world[0] for name, one in found.items()} == {"left": 0, "right": 0.1}


@pytest.mark.parametrize(
    ("lens", "terms"),
    [
        ("SIMPLE_FISHEYE 64 48 50 32 24", [0, 0, 0, 0]),
        ("FISHEYE 64 48 50 50 32 24", [0, 0, 0, 0]),
        ("THIN_PRISM_FISHEYE 64 48 50 50 32 24 1 2 0 0 3 4 0 0", [1, 2, 3, 4]),
        ("RAD_TAN_THIN_PRISM_FISHEYE 64 48 50 50 32 24 1 2 3 4 0 0 0 0 0 0 0 0", [1, 2, 3, 4]),
        ("EUCM 64 48 50 50 32 24 0 1", [0, 0, 0, 0, 0]),
        ("THIN_PRISM_FISHEYE 64 48 50 50 32 24 1 2 0.1 0 3 4 0 0", None),
        ("FOV 64 48 50 50 32 24 0.9", None),
        ("EQUIRECTANGULAR 64 48 64 48", None),
    ],
)
def test_colmap_lenses_are_read_or_refused_by_name(tmp_path, lens, terms):
    (tmp_path / "cameras.txt").write_text(f"1 {lens}\n")
    (tmp_path / "images.txt").write_text("1 1 0 0 0 0 0 0 1 a.png\n")
    if terms is None:
        with pytest.raises(InputError, match=f"cannot express the lens model {lens.split()[0]}"):
            read_cameras(tmp_path)
    else:
        one = read_cameras(tmp_path)["a"]
        assert (one.distortion.tolist(), one.fisheye) == (terms, len(terms) == 4)


@settings(max_examples=30, derandomize=True)
@given(st.floats(0.1, 4))
def test_a_resized_camera_keeps_the_corners_of_its_picture(scale):
    size_px = round(640 * scale), round(480 * scale)
    if (size_px[0] == 640) == (size_px[1] == 480):
        corner = np.linalg.solve(LEFT.intrinsics, [639.5, 479.5, 1])
        found = LEFT.resized(size_px).intrinsics @ corner
        np.testing.assert_allclose(found[:2], np.subtract(size_px, 0.5))
    with pytest.raises(ValueError, match="another shape"):
        Camera(np.eye(3), size_px=(640, 480)).resized(size_px[::-1])


def test_views_of_half_the_size_get_a_scaled_lens(tmp_path):
    path = typed(tmp_path, ours("size_px: [640, 480]"))
    chosen = choose_calibrations({"v0": (240, 320, 1)}, cameras_path=path)
    assert chosen.cameras["v0"].intrinsics[:2].tolist() == [[250, 0, 159.75], [0, 250, 119.75]]
    with pytest.raises(CalibrationMismatchError, match="another shape"):
        choose_calibrations({"v0": (240, 400, 1)}, cameras_path=path)
