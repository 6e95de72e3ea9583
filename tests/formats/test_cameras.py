"""Every format must put a point on the same pixel."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from stenope.formats.cameras import (
    export_colmap_text,
    export_opencv_yaml,
    read_camera_extra,
    read_cameras,
    write_cameras,
)
from stenope.model.camera import Camera
from stenope.model.errors import InputError

POINTS = np.array([[0.3, -0.2, 2.0], [-0.5, 0.4, 3.0], [0.0, 0.1, 1.5]])


def camera(index, distortion=(-0.2, 0.05, 0.001, -0.002, 0.0), fisheye=False):
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(index * np.array([0.02, -0.1, 0.3 * index]))[0]
    pose[:3, 3] = index * np.array([-0.1, 0.01, 0.02])
    intrinsics = np.array([[500.0 + index, 0, 321.5], [0, 510, 238.25], [0, 0, 1]])
    return Camera(intrinsics, pose, np.array(distortion), fisheye, (640, 480))


RIG = {f"cam{index}": camera(index) for index in range(3)}
LENSES = {
    "plain view": camera(0, (0, 0, 0, 0, 0)),
    "007": camera(1),
    "v_1.5": camera(2, (-0.2, 0.05, 0.001, 0.002, 0.01, 0.02, 0.03, 0.04)),
    "wide": camera(3, (0.1, -0.02, 0.003, 0.001), fisheye=True),
}


def pixels(one):
    project = cv2.fisheye.projectPoints if one.fisheye else cv2.projectPoints
    rotation, shift = cv2.Rodrigues(one.cam_from_world[:3, :3])[0], one.cam_from_world[:3, 3].copy()
    return project(POINTS[:, None], rotation, shift, one.intrinsics, one.distortion)[0][:, 0]


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, one in expected.items():
        np.testing.assert_allclose(pixels(found[name]), pixels(one), atol=1e-6)


@pytest.mark.parametrize(
    ("write", "name"),
    [(write_cameras, "cameras.yaml"), (export_colmap_text, "model"), (export_opencv_yaml, "a.yml")],
)
def test_what_we_write_reads_back(tmp_path, write, name):
    write(tmp_path / name, LENSES)
    found = read_cameras(tmp_path / name)
    assert_same(found, LENSES)
    assert {one.size_px for one in found.values()} == {(640, 480)}


def test_our_file_keeps_other_keys(tmp_path):
    write_cameras(tmp_path / "cameras.yaml", RIG, {"solve": {"rms_px": 0.2}})
    assert read_camera_extra(tmp_path / "cameras.yaml").data["solve"] == {"rms_px": 0.2}


def test_colmap_agrees_with_our_text_and_we_with_its_binary(tmp_path):
    export_colmap_text(tmp_path / "text", {f"{name}.png": one for name, one in RIG.items()})
    (tmp_path / "sparse/0").mkdir(parents=True)
    # In a process of its own, as its libraries clash with OpenCV's.
    script = f"""
import sys
try: import pycolmap
except ImportError: sys.exit(5)
model = pycolmap.Reconstruction("text")
model.write_binary("sparse/0")
print(*model.find_image_with_name("cam2.png").project_point({POINTS[0].tolist()}))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    if run.returncode == 5:
        pytest.skip("no pycolmap")
    theirs = np.array(run.stdout.split(), float)
    np.testing.assert_allclose(theirs - 0.5, pixels(RIG["cam2"])[0], atol=1e-6)
    assert_same(read_cameras(tmp_path), RIG)
    images = tmp_path / "sparse/0/images.bin"
    images.write_bytes(images.read_bytes()[:100])
    with pytest.raises(InputError, match=r"images\.bin: the file is truncated"):
        read_cameras(images)


def test_colmap_text_with_gaps_points_and_a_folder_per_camera(tmp_path):
    (tmp_path / "cameras.txt").write_text("# lenses\n7 SIMPLE_RADIAL 640 480 500 320 240 -0.1\n")
    (tmp_path / "images.txt").write_text(
        "9 1 0 0 0 5 0 0 7 left/2.png\n1.5 2.5 -1 3.5 4.5 12 5 6 7 8 9 10\n"
        "4 1 0 0 0 1 0 0 7 left/1.png\n2 1 0 0 0 2 0 0 7 right/1.png\n"
    )
    found = read_cameras(tmp_path / "images.txt")
    assert {name: one.cam_from_world[0, 3] for name, one in found.items()} == {
        "left": 1,
        "right": 2,
    }
    assert found["left"].intrinsics[:2, 2].tolist() == [319.5, 239.5]
    assert found["left"].distortion.tolist() == [-0.1, 0, 0, 0, 0]


def middlebury_text():
    lines = [str(len(RIG))]
    for name, one in RIG.items():
        parts = (one.intrinsics, one.cam_from_world[:3, :3], one.cam_from_world[:3, 3])
        lines.append(" ".join([f"{name}.png", *(str(x) for part in parts for x in part.ravel())]))
    return "\n".join(lines)


def test_middlebury_as_windows_saves_it(tmp_path):
    text = "\ufeff" + middlebury_text().replace("\n", " \r\n\r\n").replace(" ", "\t")
    (tmp_path / "a_par.txt").write_bytes(text.encode())
    expected = {name: replace(one, distortion=np.zeros(5)) for name, one in RIG.items()}
    assert_same(read_cameras(tmp_path / "a_par.txt"), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("501.0", "501,0", "line 3.*decimal points"),
        ("502.0 0.0", "502.0", "line 4.*21 numbers"),
        ("502.0 0.0", "502.0 502.0 0.0", "line 4.*21 numbers"),
        ("cam2", "cam1", "'cam1' is listed twice"),
        ("1.0 1.0 0.0", "1.0 2.0 0.0", "line 2.*scaled"),
    ],
)
def test_middlebury_faults_name_their_line(tmp_path, old, new, message):
    (tmp_path / "a_par.txt").write_text(middlebury_text().replace(old, new))
    with pytest.raises(InputError, match=rf"a_par\.txt.*{message}"):
        read_cameras(tmp_path / "a_par.txt")


def test_kalibr_chains_each_pose_to_the_one_before(tmp_path):
    chain, previous = {}, None
    for name, one in RIG.items():
        chain[name] = {
            "camera_model": "pinhole",
            "intrinsics": one.intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "distortion_model": "radtan",
            "distortion_coeffs": one.distortion[:4].tolist(),
            "resolution": [640, 480],
        }
        if previous is not None:
            chain[name]["T_cn_cnm1"] = (one.cam_from_world @ np.linalg.inv(previous)).tolist()
        previous = one.cam_from_world
    path = tmp_path / "camchain.yaml"
    path.write_text(yaml.safe_dump(chain))
    assert_same(read_cameras(path), RIG)
    assert list(read_cameras(path, ["a", "b", "c"])) == ["a", "b", "c"]
    assert list(read_cameras(path, ["cam1", "cam2", "cam3"])) == list(RIG)
    path.write_text(yaml.safe_dump(chain).replace("pinhole", "omni"))
    with pytest.raises(InputError, match="cam0: the model is omni-radtan"):
        read_cameras(path)


def store(path, values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    return path


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_opencv_stereo_pair(tmp_path, suffix):
    first, second = RIG["cam0"], RIG["cam1"]
    values = {"M1": first.intrinsics, "D1": first.distortion, "R1": np.eye(3)}
    values |= {"M2": second.intrinsics, "D2": second.distortion, "R2": np.eye(3)}
    values |= {"R": second.cam_from_world[:3, :3].copy(), "T": second.cam_from_world[:3, 3].copy()}
    found = read_cameras(store(tmp_path / f"stereo{suffix}", values), ["left", "right"])
    assert_same(found, {"left": first, "right": second})


@pytest.mark.parametrize("keys", ["K_{} dist_{} rvec_{} T_{}", "{}_K {}_distCoeffs {}_R {}_t"])
def test_opencv_keys_that_name_their_camera(tmp_path, keys):
    values = {}
    for name, one in RIG.items():
        pose = cv2.Rodrigues(one.cam_from_world[:3, :3])[0], one.cam_from_world[:3, 3].copy()
        own = keys.replace("{}", name).split()
        values.update(zip(own, (one.intrinsics, one.distortion, *pose), strict=True))
    assert_same(read_cameras(store(tmp_path / "rig.yaml", values)), RIG)


def test_ros_file_of_one_camera(tmp_path):
    one = RIG["cam0"]
    data = {
        "camera_name": "front",
        "camera_matrix": {"rows": 3, "cols": 3, "data": one.intrinsics.ravel().tolist()},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": one.distortion.tolist()},
        "rectification_matrix": {"rows": 3, "cols": 3, "data": np.eye(3).ravel().tolist()},
    }
    (tmp_path / "ost.yaml").write_text(yaml.safe_dump(data))
    assert_same(read_cameras(tmp_path / "ost.yaml"), {"front": one})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"K": RIG["cam0"].intrinsics.T.copy()}, "transposed"),
        ({"K": RIG["cam0"].intrinsics, "D": np.full(14, 0.1)}, "more than the 8 distortion terms"),
        ({"Q": np.eye(4)}, "no camera matrix"),
    ],
)
def test_opencv_faults(tmp_path, values, message):
    with pytest.raises(InputError, match=rf"a\.yml.*{message}"):
        read_cameras(store(tmp_path / "a.yml", values), ["left", "right"])


def test_a_misspelt_key_does_not_drop_the_lens(tmp_path):
    path = tmp_path / "cameras.yaml"
    write_cameras(path, RIG)
    path.write_text(path.read_text().replace("distortion", "distorsion"))
    with pytest.raises(InputError, match=r"line 5: 'distorsion'.*'distortion'"):
        read_cameras(path)


K = "[500, 0, 320, 0, 500, 240, 0, 0, 1]"
TERMS = "[-0.2, 0.05, 0, 0]"
POSE = "[1, 0, 0, -0.1, 0, 1, 0, 0, 0, 0, 1, 0]"
PAIR = "R: [0, 0, 0]\nT: [-0.1, 0, 0]"


def typed(folder, text):
    (folder / "a.yaml").write_text(text, encoding="utf-8")
    return folder / "a.yaml"


def ours(*entries):
    listed = (f"- {{name: v{index}, K: {K}, {entry}}}" for index, entry in enumerate(entries))
    return "\n".join(["format_version: 1", "cameras:", *listed])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ours(f"dist: {TERMS}"), "'dist' is not read"),
        (f"K: {K}\nlens_distortion: {TERMS}", "'lens_distortion' is not read"),
        (f"K: {K}\nk1: -0.2\nk2: 0.05", "'k1' is not read"),
        (f"mtxL: {K}\nmtxR: {K}\ndist_left: {TERMS}\n{PAIR}", "'dist_left' is not read"),
        (f"K: {K}\nD: {TERMS}\ndistortion_model: double_sphere", "model is 'double_sphere'"),
        (ours(f"cam_from_world: {POSE}", ""), "camera v1 has no pose"),
        (f"a: {{K: {K}, extrinsics: {POSE}}}\nb: {{K: {K}, R: [0, 0, 0]}}", "camera b has no pose"),
        (f"K_rgb: {K}\nK_ir: {K}\n{PAIR}", "may place 'ir' or 'rgb'"),
    ],
)
def test_no_lens_or_pose_is_dropped_or_guessed(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.yaml.*{message}"):
        read_cameras(typed(tmp_path, text))


def test_the_first_camera_may_leave_its_pose_out(tmp_path):
    for text in (
        ours("", f"cam_from_world: {POSE}"),
        f"K_right: {K}\nK_left: {K}\ndist_right: {TERMS}\nmodel: plumb_bob\n{PAIR}",
    ):
        found = read_cameras(typed(tmp_path, text))
        assert [one.cam_from_world[0, 3] for one in found.values()] == [0, -0.1]


@pytest.mark.parametrize("line", ["fisheye: yes", "distortion_model: Kannala_Brandt"])
def test_spellings_of_a_fisheye(tmp_path, line):
    assert read_cameras(typed(tmp_path, f"K: {K}\nD: {TERMS}\n{line}"))["a"].fisheye


def test_accents_match_however_they_are_composed(tmp_path):
    path = typed(tmp_path, ours("").replace("v0", "cam\u00e9ra"))
    assert list(read_cameras(path, ["came\u0301ra"])) == ["came\u0301ra"]


def test_half_a_colmap_model_is_named(tmp_path):
    export_colmap_text(tmp_path, RIG)
    (tmp_path / "images.txt").unlink()
    with pytest.raises(InputError, match="not a whole COLMAP model"):
        read_cameras(tmp_path / "cameras.txt")
