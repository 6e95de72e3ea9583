import importlib.util
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from stenope.calibration.poses import colmap
from stenope.calibration.poses.from_rail import solve_rail
from stenope.calibration.poses.from_scene import solve_scene
from stenope.calibration.poses.pictures import averaged_grey, grey_of
from stenope.calibration.poses.solution import Station
from stenope.formats.cameras import read_cameras
from stenope.formats.images import write_tiff
from stenope.model.errors import InputError
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import render
from stenope.simulation.sensor import Sensor
from stenope.simulation.still_life import still_life
from tests.calibration.boards import pixels_of

SIZE_PX = (280, 210)
needs_colmap = pytest.mark.skipif(not importlib.util.find_spec("pycolmap"), reason="no pycolmap")


def shot(camera, electrons, frame):
    sensor = Sensor(layout="mono", hot_pixel_share=0.002)
    return sensor.expose(electrons * render(still_life(), camera).image, 24 - electrons / 50, frame)


@pytest.mark.parametrize("direction", [(1, 0, 0), (-0.8, 0.48, 0.36)])
def test_a_dark_rails_readings_and_pictures_give_its_direction(direction):
    lens, readings_m = pinhole(SIZE_PX), 0.3 + 0.012 * np.arange(9)
    stations = [Station(str(i), "cam", SIZE_PX, at, lens) for i, at in enumerate(readings_m)]
    greys = {
        str(i): grey_of(shot(pinhole(SIZE_PX, (at - 0.35) * np.array(direction)), 40, i))
        for i, at in enumerate(readings_m)
    }
    solution = solve_rail(stations, greys.get)
    assert np.degrees(np.arccos(solution.rail.direction_world @ direction)) < 1
    assert solution.metric and solution.baselines()[0][2] == pytest.approx(0.012)
    assert 1.1 < np.median(solution.points_world[:, 2] - 0.35 * direction[2]) < 2.1

    (warning,) = solve_rail([replace(one, lens=None) for one in stations], greys.get).warnings
    assert "cannot show the focal length" in warning


@pytest.mark.parametrize("electrons", [0, 40])
def test_a_rail_that_shows_no_motion_is_refused(electrons):
    stations = [Station(str(stop), "cam", SIZE_PX, 0.01 * stop) for stop in range(5)]
    with pytest.raises(InputError, match="cam: too little of the scene"):
        solve_rail(stations, lambda name: grey_of(shot(pinhole(SIZE_PX), electrons, int(name))))


@needs_colmap
def test_a_hand_held_walk_gives_poses_and_a_focal_length(stenope, tmp_path):
    rng, planted = np.random.default_rng(0), {}
    for index, x in enumerate(np.linspace(-0.3, 0.3, 5)):
        centre, target = rng.normal((x, 0, 0), 0.05), rng.normal((0, 0, 1.5), 0.08)
        planted[f"walk{index}"] = camera = pinhole(SIZE_PX, centre, target, focal_px=270)
        write_tiff(tmp_path / "in" / f"walk{index}.tiff", shot(camera, 500, index))
    write_tiff(tmp_path / "in" / "walk9.tiff", shot(camera, 0, 9))

    outcome = stenope("calibrate", "poses", tmp_path / "in", "-o", tmp_path / "c.yaml", "--json")
    found = outcome.json
    assert [camera["name"] for camera in found["cameras"]] == list(planted)
    assert found["unplaced"] == ["walk9"] and "walk9 could not be placed" in outcome.err
    assert found["scale"] == "arbitrary" and "scale is arbitrary" in outcome.err
    cameras = read_cameras(tmp_path / "c.yaml")
    assert cameras["walk0"].intrinsics[0, 0] == pytest.approx(270, rel=0.02)
    offsets = [
        Rotation.from_matrix(cameras[name].cam_from_world[:3, :3].T @ one.cam_from_world[:3, :3])
        for name, one in planted.items()
    ]
    assert max(np.degrees((a.inv() * b).magnitude()) for a, b in pairwise(offsets)) < 0.2
    assert "walk0.tiff" in (tmp_path / "c.colmap" / "images.txt").read_text()


@needs_colmap
def test_a_rails_readings_give_metres_to_two_cameras_on_it():
    stations, greys = [], {}
    for (device, y), stop in product({"top": -0.02, "bottom": 0.02}.items(), range(3)):
        stations.append(Station(f"{device}{stop}", device, SIZE_PX, 0.06 * stop, pinhole(SIZE_PX)))
        picture = shot(pinhole(SIZE_PX, (0.06 * stop - 0.06, y, 0)), 200, len(greys))
        greys[stations[-1].name] = grey_of(picture)
    solution = solve_scene(stations, greys.get)
    assert solution.metric
    found = solution.rail.camera_at("bottom", 0.1).centre_world
    assert found == pytest.approx((0.1, 0.04, 0), abs=0.002)


@needs_colmap
def test_views_with_nothing_in_common_are_refused(stenope, tmp_path):
    for index in range(2):
        write_tiff(tmp_path / "in" / f"v{index}.tiff", shot(pinhole((64, 64)), 0, index))
    outcome = stenope("calibrate", "poses", tmp_path / "in", "-o", tmp_path / "c.yaml")
    assert outcome.status == 2 and "No two of v0, v1" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_without_pycolmap_the_install_command_is_given(stenope, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for index in range(2):
        write_tiff(tmp_path / "in" / f"v{index}.tiff", np.zeros((64, 64), np.uint8))
    outcome = stenope("calibrate", "poses", tmp_path / "in", "-o", tmp_path / "c.yaml")
    assert outcome.status == 2 and 'pip install ".[colmap]"' in outcome.err


def test_a_reconstruction_of_too_few_points_is_refused(monkeypatch):
    stations = [Station(name, name, SIZE_PX) for name in "ab"]
    cameras = [pinhole(SIZE_PX, (x, 0, 0)) for x in (0, 0.1)]
    points = np.random.default_rng(0).normal((0, 0, 1.5), 0.2, (9, 3))
    found = colmap.Reconstruction(
        stations,
        np.array([camera.cam_from_world for camera in cameras]),
        np.full(2, cameras[0].intrinsics[0, 0]),
        points,
        *np.indices((2, 9)).reshape(2, -1),
        np.concatenate([pixels_of(camera, points) for camera in cameras]),
    )
    monkeypatch.setattr(colmap, "reconstruct", lambda *_: found)
    with pytest.raises(InputError, match="No two of a, b"):
        solve_scene(stations, lambda name: np.zeros(SIZE_PX[::-1], np.float32))


def test_frames_are_averaged_only_until_the_scene_changes():
    frames = [shot(pinhole(SIZE_PX), 40, frame) for frame in range(4)]
    moved = shot(pinhole(SIZE_PX, (0.02, 0, 0)), 40, 4)
    expected = grey_of(np.sum(frames, axis=0, dtype=np.float32))
    assert averaged_grey([*frames, moved, frames[0]], still=False) == pytest.approx(expected)
