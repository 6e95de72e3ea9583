"""Failures that users of other capture tools have reported, acted out on simulated cameras."""

import pytest

from stenope.capture.simulated.camera import SimulatedCamera
from stenope.capture.takes import TakeMonitor
from stenope.model.errors import DeviceError
from stenope.workflows.capture import capture
from stenope.workflows.inspection import inspect_session
from tests.capture.rigs import frame_files, last_take, rig_file, statuses


def test_half_the_frames_lack_a_partner_and_the_clocks_differ(tmp_path):
    """ros-drivers/flir_camera_driver#196: gaps are reported, and no frame moves into one."""
    wired, steps = {"mode": "wired", "timeout_s": 0.1}, []
    path = rig_file(tmp_path, faults={"ignore_every": 2}, trigger=wired)
    watch = TakeMonitor(lambda step, share: steps.append(step))
    tally = capture(path, tmp_path / "faulty", frames=8, watch=watch).tally
    assert (tally.complete_sets, tally.incomplete_sets) == (4, 4)
    assert steps[-1].endswith("3 dropped")
    left, right = last_take(tmp_path / "faulty").instants["000002"].values()
    assert abs(left.timestamp_ns - right.timestamp_ns) > 1e9
    # Noise is seeded by the trigger, so a faultless rig shows which frame belongs where.
    capture(rig_file(tmp_path), tmp_path / "sound", frames=8)
    assert frame_files(tmp_path / "faulty").items() < frame_files(tmp_path / "sound").items()


def test_a_camera_answers_every_other_trigger(stenope, tmp_path):
    """ros-drivers/flir_camera_driver#102: frames are counted against the triggers sent."""
    path = rig_file(tmp_path, faults={"ignore_every": 2})
    outcome = stenope("capture", path, "-o", tmp_path / "s", "--frames", 5)
    assert "Camera right: of 5 frames, 2 untriggered" in outcome.err
    assert statuses(last_take(tmp_path / "s"), "right")[1::2] == ["untriggered"] * 2


@pytest.mark.parametrize("frames", [1, 500])
def test_a_camera_times_out(tmp_path, frames):
    """neufieldrobotics/spinnaker_sdk_camera_driver#75: it is named, and the rest is kept."""
    with pytest.raises(DeviceError, match=r"^Camera right sent no frame within 0.1 s.*bandwidth"):
        capture(rig_file(tmp_path, faults={"dropped": 1}), tmp_path / "s", frames=frames)
    assert len(last_take(tmp_path / "s").instants) == min(frames, 10)
    assert not inspect_session(tmp_path / "s").damage


def test_skipped_incomplete_untriggered_and_late_frames_are_told_apart(tmp_path):
    """neufieldrobotics/spinnaker_sdk_camera_driver#139: one message blamed the cables for all."""
    for number, (fault, status) in enumerate(
        [("dropped", "missing"), ("incomplete",) * 2, ("ignored", "untriggered"), ("late",) * 2]
    ):
        path = rig_file(tmp_path, faults={fault: 0.25, "late_s": 0.13})
        tally = capture(path, tmp_path / "s", take=f"dark-{number}", frames=12).tally
        counts = tally.cameras["right"]
        assert counts[status] > 0
        assert sum(counts[kind] for kind in {status, "ok", "missing"}) == 12
        assert f"{counts[status]} {status}" in tally.faults()[-1]


def test_teardown_raises_after_a_good_recording(tmp_path, monkeypatch):
    """jbhunt/parallel-pyspin#3: every file is finished before a camera is let go of."""
    found = []

    def abort(camera):
        found.append(inspect_session(tmp_path / "s").summary()["complete_sets"])
        raise RuntimeError("-1004")

    monkeypatch.setattr(SimulatedCamera, "close", abort)
    with pytest.raises(RuntimeError):
        capture(rig_file(tmp_path), tmp_path / "s", frames=30)
    assert found == [30, 30]
    assert last_take(tmp_path / "s").record.ending == "finished"


def test_a_cable_is_pulled(stenope, tmp_path):
    """genicam/harvesters#246: the session is sound, and a new run adds to it."""
    path, session = rig_file(tmp_path, faults={"unplugged_after": 4}), tmp_path / "s"
    outcome = stenope("capture", path, "-o", session, "--frames", 10)
    assert outcome.status == 2
    assert "Camera right is gone" in outcome.err
    assert statuses(last_take(session), "left") == ["ok"] * 5
    assert "Camera right is gone" in stenope("inspect", session).out
    assert stenope("capture", rig_file(tmp_path), "-o", session).status == 0
    found = stenope("inspect", session, "--json").json
    assert (found["complete_sets"], found["incomplete_sets"]) == (5, 1)


def test_a_camera_is_opened_once_for_a_whole_take(tmp_path, monkeypatch):
    """genicam/harvesters#248: opening for each shot leaked memory."""
    openings = []
    monkeypatch.setattr(SimulatedCamera, "open", lambda camera: openings.append(camera.name))
    capture(rig_file(tmp_path, kind="rail"), tmp_path / "s", frames=3)
    assert openings == ["cam"]
    assert len(last_take(tmp_path / "s").log.frames) == 12
