from dataclasses import replace

import cv2
import numpy as np
import pytest

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_range, planted_views
from stenope.model.errors import InputError
from stenope.simulation.motion import Motion, true_flow
from stenope.simulation.render import render
from stenope.simulation.rigs import render_grid
from stenope.workflows.capture import capture
from tests.capture.rigs import last_take, rig_file

SIZE_PX = (160, 120)
MOVING = {"motion": {"objects_mm": 30, "rig_mm": [10, 0, 0]}}


def views(motion, instant):
    return render_grid(1, 2, SIZE_PX, motion=motion, instant=instant)


def through_lens(view, distortion):
    camera = replace(view.camera, distortion=np.array(distortion))
    return replace(view, camera=camera, image=render(view.scene, camera).image)


@pytest.mark.parametrize("distortion", [(0, 0, 0, 0), (-0.3, 0.1, 0.003, 0)])
def test_the_flow_carries_another_camera_and_instant_onto_a_view(distortion):
    motion = Motion(25, (8, -4, 10), (0.2, -0.3, 0.5))
    view, other = (through_lens(views(motion, n)[n // 3], distortion) for n in (1, 3))
    shift_px, visible = true_flow(view, other)
    places = shift_px + np.dstack(np.indices(visible.shape, np.float32)[::-1])
    nudges_px = np.float32([(0, 0), (0.25, 0), (-0.25, 0), (0, 0.25), (0, -0.25)])
    warps = [cv2.remap(other.image, places + nudge, None, cv2.INTER_CUBIC) for nudge in nudges_px]
    errors = np.abs(np.array(warps) - view.image).mean(axis=3)
    assert 0.7 < visible.mean() < 0.95
    for part in (view.depth_m < 1.085, view.depth_m > 1.1):  # The moving objects, and the rest.
        assert errors[:, visible & part].mean(axis=1).argmin() == 0
    assert np.median(errors[0, ~visible]) > 10 * np.median(errors[0, visible])


def test_a_sliding_rig_gives_the_flow_of_its_parallax():
    view, other = (views(Motion(rig_mm=(10, 0, 0)), n)[0] for n in (0, 2))
    shift_px, _ = true_flow(view, other)
    assert shift_px[..., 0] == pytest.approx(-1.25 * SIZE_PX[0] * 0.02 / view.depth_m, abs=0.01)
    assert np.abs(shift_px[..., 1]).max() < 0.01


def test_only_the_objects_move_before_a_standing_rig_and_as_far_as_asked():
    view, other = (views(Motion(objects_mm=10), n)[0] for n in (0, 1))
    moved_mm = 1000 * np.hypot(*true_flow(view, other)[0].T).T * view.depth_m / (1.25 * SIZE_PX[0])
    movers = view.depth_m < 1.085
    assert movers.mean() > 0.05
    assert np.median(moved_mm[movers]) == pytest.approx(10, rel=0.1)
    assert moved_mm[view.depth_m > 1.1].max() < 0.1


def test_each_take_of_a_rig_file_records_the_planted_motion(tmp_path):
    path = rig_file(tmp_path, settings={"gain_db": 30}, simulation=MOVING)
    planted = [planted_views(read_rig_file(path), instant)["right"] for instant in range(3)]
    for _ in range(2):
        capture(path, tmp_path / "s", frames=3)
    take = last_take(tmp_path / "s")
    for instant, frames in enumerate(take.instants.values()):
        image = take.read_view(frames["right"]).image
        spreads = [
            np.std((image - one.image) / np.sqrt(one.noise.variance(one.image))) for one in planted
        ]
        assert spreads.pop(instant) == pytest.approx(1, abs=0.08)
        assert min(spreads) > 1.15


def test_a_tof_rig_moves_too(tmp_path):
    path = rig_file(tmp_path, kind="tof", simulation=MOVING)
    capture(path, tmp_path / "s", frames=3)
    take = last_take(tmp_path / "s")
    range_m = take.read_tof(take.log.frames[2]).range_m
    errors_m = [range_m - planted_range(read_rig_file(path), instant)[0] for instant in (2, 0)]
    assert np.nanmean(np.abs(errors_m[0])) < 0.015 < 0.03 < np.nanmean(np.abs(errors_m[1]))


def test_a_folder_of_views_cannot_move(tmp_path):
    with pytest.raises(InputError, match="cannot move"):
        read_rig_file(rig_file(tmp_path, simulation=MOVING | {"views": "pictures"}))
