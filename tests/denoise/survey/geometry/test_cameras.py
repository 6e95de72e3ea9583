from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from stenope.denoise.survey.geometry import find_geometry
from stenope.denoise.survey.geometry.places import centres_of
from stenope.model.errors import InputError
from stenope.simulation.cameras import mounted, pinhole
from stenope.simulation.scene import placement
from tests.denoise.survey.geometry.planted import SCENE_CENTRE_M, SIZE_PX, shoot, with_speck


def arc(count, step_deg, **lens):
    angles = np.radians(step_deg) * (np.arange(count) - count // 2)
    centres_m = 1.5 * np.column_stack([np.sin(angles), 0 * angles, 1 - np.cos(angles)])
    return [pinhole(SIZE_PX, centre_m, SCENE_CENTRE_M, **lens) for centre_m in centres_m]


def turned(camera, turn_deg):
    return replace(camera, cam_from_world=placement(turn_deg=turn_deg) @ camera.cam_from_world)


def walk():
    rng = np.random.default_rng(1)
    stops = [pinhole(SIZE_PX, (0.11 * i - 0.8, 0, 0.5), focal_px=400) for i in range(15)]
    return [mounted(camera, rng, 2, 0.01) for camera in stops]


@cache
def plain():
    return shoot(arc(5, 4))


RIGS = {
    "pair": lambda: arc(2, 5),
    "wide baselines": lambda: arc(5, 15),
    "barrel lens": lambda: arc(4, 4, distortion=(-0.3, 0.1, 0.002, -0.001, 0)),
    "fisheye": lambda: [
        replace(camera, fisheye=True) for camera in arc(4, 4, distortion=(-0.03, 0.01, 0, 0))
    ],
    "rolled": lambda: [turned(camera, (0, 0, 90 * i)) for i, camera in enumerate(arc(4, 4))],
    "forwards": lambda: [pinhole(SIZE_PX, (0, 0, 0.1 * i - 0.2)) for i in range(5)],
    "unequal sizes": lambda: [*arc(3, 4), pinhole((160, 140), (0, -0.1, 0), SCENE_CENTRE_M)],
    "walk": walk,
}


@pytest.mark.parametrize("rig", RIGS)
def test_true_cameras_are_kept_and_the_range_of_depth_is_found(rig):
    shot = shoot(RIGS[rig]())
    survey = shot.survey()
    assert {view.verdict for view in survey.views} == {"agrees"}
    assert shot.error_px(survey.geometry) < 0.06
    shot.assert_range_holds(survey.geometry, 1 / shot.depths_m)
    assert np.ptp(survey.geometry.disparity_range[shot.source]) < 2 * np.ptp(1 / shot.depths_m)


def test_the_length_unit_and_the_origin_do_not_matter():
    in_mm = np.diag([1e3, 1e3, 1e3, 1])
    elsewhere = placement((4e5, -2e5, 1e4), (30, 100, -50))
    poses = [
        in_mm @ v.camera.cam_from_world @ np.linalg.inv(in_mm) @ elsewhere for v in plain().views
    ]
    cameras = [
        replace(v.camera, cam_from_world=p) for v, p in zip(plain().views, poses, strict=True)
    ]
    geometry = plain().told(cameras).survey().geometry
    assert plain().error_px(geometry) < 0.03
    plain().assert_range_holds(geometry, 1e-3 / plain().depths_m)


def test_the_range_covers_a_small_thing_far_in_front():
    shot = shoot([pinhole(SIZE_PX, (0.02 * i - 0.04, 0, 0)) for i in range(5)], with_speck(0.4))
    assert shot.survey().geometry.disparity_range[2, 1] == pytest.approx(1 / 0.4 + 0.2, abs=0.2)


@pytest.mark.parametrize("view", [0, 2])
def test_a_knocked_camera_is_mended_and_named(view):
    cameras = [each.camera for each in plain().views]
    cameras[view] = turned(cameras[view], (2, 1, 0.5))
    survey = plain().told(cameras).survey()
    assert survey.named("corrected") == [f"v{view}"]
    assert plain().error_px(survey.geometry) < 0.06


def test_of_three_cameras_only_the_knocked_one_is_named():
    cameras = arc(3, 4)
    shot = shoot(cameras).told([cameras[0], turned(cameras[1], (3.4, 0, 0)), cameras[2]])
    assert [view.verdict for view in shot.survey().views] == ["agrees", "corrected", "agrees"]


def test_poses_that_are_all_a_little_off_are_mended():
    rng = np.random.default_rng(1)
    shot = plain().told([mounted(view.camera, rng, 0.5, 0.001) for view in plain().views])
    assert shot.error_px(shot.survey().geometry) < 0.06


def test_a_pose_past_mending_disagrees_and_is_left_as_stated():
    cameras = [view.camera for view in plain().views]
    cameras[1] = turned(cameras[1], (0, 0, 60))
    survey = plain().told(cameras).survey()
    assert [view.verdict for view in survey.views] == ["agrees", "disagrees", *["agrees"] * 3]
    assert survey.views[1].correction_px == pytest.approx(0, abs=1e-6)


def test_cameras_that_only_turn_need_no_depth():
    shot = shoot([turned(pinhole(SIZE_PX), (0, 2 * i, 0)) for i in range(3)])
    survey = shot.survey()
    assert not survey.named("disagrees")
    assert shot.error_px(survey.geometry) < 0.03


def test_a_lens_that_folds_inside_the_picture_gives_a_finite_geometry():
    folded = np.array([-4.0, 0, 0, 0, 0])
    survey = plain().told([replace(v.camera, distortion=folded) for v in plain().views]).survey()
    assert np.isfinite(survey.geometry.pixel_from_world).all()
    assert np.isfinite(survey.geometry.disparity_range).all()


def test_cameras_back_to_back_cannot_be_judged():
    front = plain().views[0]
    back = replace(front, name="back", camera=turned(front.camera, (0, 180, 0)))
    assert len(find_geometry([front, back], plain().greys()[:2]).named("unknown")) == 2


def test_a_calibration_at_twice_the_size_serves():
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    cameras = [
        replace(view.camera, intrinsics=doubled @ view.camera.intrinsics, size_px=(512, 384))
        for view in plain().views
    ]
    found = plain().told(cameras).survey().geometry.pixel_from_world
    assert found == pytest.approx(plain().survey().geometry.pixel_from_world, abs=1e-3)


@pytest.mark.parametrize("size_px", [(192, 256), (256, 200), (257, 192), (512, 288)])
def test_a_calibration_of_another_shape_is_refused(size_px):
    cameras = [replace(view.camera, size_px=size_px) for view in plain().views]
    with pytest.raises(InputError, match=rf"v0 is 256×192.*{size_px[0]}×{size_px[1]}"):
        plain().told(cameras).survey()


def test_a_view_without_a_camera_among_others_is_refused():
    with pytest.raises(InputError, match="No camera is given for v4"):
        plain().told([*(view.camera for view in plain().views[:4]), None]).survey()


LINE_M = 0.02 * np.arange(-2, 3)


@cache
def line():
    return shoot([pinhole(SIZE_PX, (x, 0, 0)) for x in LINE_M])


def misplaced(count, odd, error_m):
    """The survey of a line's first views, whose camera file has one entry off along the line."""
    stated_m = LINE_M + error_m * (np.arange(5) == odd)
    views = line().told([pinhole(SIZE_PX, (x, 0, 0)) for x in stated_m]).views
    return find_geometry(views[:count], line().greys()[:count])


@pytest.mark.parametrize(
    ("count", "odd", "error_m"),
    [
        (5, 0, 0.04),
        (5, 1, 0.3),
        (5, 4, 0.3),
        (5, 4, -0.04),
        (4, 3, 0.04),
        (4, 1, 0.005),
        (3, 0, 0.3),
    ],
)
def test_a_camera_misplaced_along_the_line_is_found_and_depth_is_right(count, odd, error_m):
    survey = misplaced(count, odd, error_m)
    assert survey.named("corrected") == [f"v{odd}"] and len(survey.named("agrees")) == count - 1
    assert centres_of(survey.geometry)[:, 0] == pytest.approx(LINE_M[:count], abs=0.002)
    line().assert_range_holds(survey.geometry, 1 / line().depths_m)
    assert survey.summary()["scale_verified"] == (count > 3)


@pytest.mark.parametrize(("odd", "error_m"), [(2, 0.04), (0, -0.04), (1, 0.005), (2, 0.3)])
def test_three_cameras_that_contradict_each_other_leave_the_scale_unverified(odd, error_m):
    survey = misplaced(3, odd, error_m)
    assert len(survey.named("unverified")) == 3
    assert "scale of the depth could not be verified" in survey.warnings()[0]
    least, most = survey.scale.depth_factors
    true_factor = 0.04 / np.ptp(centres_of(survey.geometry)[:, 0])
    assert 0.95 * least < true_factor < 1.05 * most


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_true_line_is_verified_from_three_cameras_on(count):
    survey = misplaced(count, 0, 0)
    assert len(survey.named("agrees")) == count and not survey.warnings()
    assert survey.scale.verified == (count > 2) != bool(survey.notes())


def test_a_turn_along_the_line_is_not_taken_for_a_shift():
    cameras = [view.camera for view in line().views]
    cameras[4] = turned(cameras[4], (0, 1.5, 0))
    geometry = line().told(cameras).survey().geometry
    assert centres_of(geometry)[:, 0] == pytest.approx(LINE_M, abs=0.002)
