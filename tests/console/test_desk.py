import signal
import subprocess
import sys
import threading
import time

import httpx
import pytest

from stenope.capture.simulated.rail import SimulatedRail
from stenope.workflows.inspection import inspect_session
from stenope.workflows.live import desk as desk_module
from tests.console.client import Console, until
from tests.recording.rigs import RAIL, frame_files, last_take, rig_file

SLOW_RAIL = RAIL | {"speed_mm_s": 50, "stops": {"first_mm": 0, "step_mm": 100, "count": 3}}


def test_settings_are_read_back_and_survive_a_reconnection(serve, tmp_path):
    console = serve(rig_file(tmp_path))
    console.post("settings", exposure_us=5000, gain_db=12).raise_for_status()
    refusal = console.post("settings", gain_db=99)
    assert "Choose a value from 0 to 36" in refusal.json()["detail"]
    assert console.post("settings", gain_db="nan").status_code == 422
    assert console.do("check")["outcome"] == "done"
    for camera in console.get("state")["cameras"]:
        assert camera["exposure_us"] == {"asked": 5000, "read": 5000}
        assert camera["gain_db"] == {"asked": 12, "read": 12}


def test_a_watched_take_has_the_very_frames_of_an_unwatched_one(serve, stenope, tmp_path):
    rig = rig_file(tmp_path, trigger={"rate_hz": 40})
    console = serve(rig)
    serial = console.preview()["serial"]
    console.post("record", purpose="scene", frames=60).raise_for_status()
    until(lambda: console.server.desk.live.recording)
    assert "during a take" in console.post("settings", gain_db=6).json()["detail"]
    assert "still under way" in console.post("record", purpose="dark", frames=1).json()["detail"]
    console.post("subject", purpose="dark").raise_for_status()
    assert console.preview(after=serial)["sheet"]
    assert console.finished("scene")["message"] == "scene-1: 60 of 60 sets complete."

    stenope("capture", rig, "-o", tmp_path / "unwatched", "--frames", 60)
    assert frame_files(console.session) == frame_files(tmp_path / "unwatched")


def test_a_lost_camera_is_named_and_can_be_reconnected(serve, tmp_path):
    console = serve(rig_file(tmp_path, faults={"unplugged_after": 2}))
    until(lambda: console.get("preview") and console.get("state")["fault"])
    state = console.get("state")
    assert "Camera right is gone. Check its cable" in state["fault"]
    assert [camera["state"] for camera in state["cameras"]] == ["ok", "lost"]

    rig_file(tmp_path)
    assert console.do("connect")["outcome"] == "done"
    assert console.preview()["sheet"]
    assert console.get("state")["fault"] is None


def test_a_check_that_is_stopped_leaves_the_rig_open(serve, tmp_path):
    console = serve(rig_file(tmp_path, trigger={"rate_hz": 10}))
    console.post("check").raise_for_status()
    console.post("stop/rig").raise_for_status()
    console.finished("check")
    assert console.preview()["sheet"]


def test_a_rig_that_does_not_open_shows_why_and_can_be_checked(serve, tmp_path):
    console = serve(rig_file(tmp_path, settings={"gain_db": 99}))
    assert "gain_db was set to 99 but reads 36" in console.get("state")["fault"]
    assert "not open" in console.do("record", purpose="scene", frames=1)["message"]
    assert console.do("check")["outcome"] == "failed"
    findings = console.get("result/check")["findings"]
    assert {one["check"] for one in findings if one["status"] == "fault"} == {"settings"}
    console.post("stop/rig").raise_for_status()


def test_dropped_frames_are_counted_by_camera(serve, tmp_path):
    console = serve(rig_file(tmp_path, faults={"ignore_every": 2}))
    job = console.do("record", purpose="scene", frames=8)
    assert "Camera right" in job["warnings"][0]
    state = console.get("state")
    assert [camera["dropped"] for camera in state["cameras"]] == [0, 4]
    assert state["sync"]["dropped"] == console.get("session")["takes"][0]["dropped"] == 4


def test_a_failed_job_gives_its_cause_and_frees_its_lane(serve, tmp_path, monkeypatch):
    console = serve(rig_file(tmp_path))
    assert "Record a take first" in console.do("noise")["message"]
    console.do("record", purpose="scene", frames=1)
    assert "has no fitting still or flat take" in console.do("noise")["message"]
    monkeypatch.setattr(desk_module, "inspect_session", lambda *a, **k: 1 / 0)
    assert "ZeroDivisionError" in console.do("verify")["message"]
    monkeypatch.undo()
    assert console.do("verify")["outcome"] == "done"
    next(console.session.rglob("*.tiff")).write_bytes(b"")
    assert "has changed since it was recorded" in console.do("verify")["message"]


def test_a_cancelled_run_goes_on_in_its_folder_and_a_finished_one_is_kept(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="tof"))
    console.do("record", purpose="scene", frames=30)
    console.post("run", take="scene-1").raise_for_status()
    console.post("stop/computer").raise_for_status()
    assert console.finished("run")["outcome"] == "stopped"
    assert console.get("session")["reports"] == []
    assert [console.do("run", take="scene-1")["outcome"] for _ in range(2)] == ["done", "done"]
    names = [report["name"] for report in console.get("session")["reports"]]
    assert names == ["denoised-scene-1", "denoised-scene-1.2"]


def test_stop_halts_a_take_in_mid_move_and_keeps_its_frames(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="rail", rail=SLOW_RAIL))
    console.post("record", purpose="scene", frames=1).raise_for_status()
    until(lambda: (console.position_mm() or 0) > 5)
    console.post("stop/rig").raise_for_status()
    stopped_mm = console.position_mm()
    assert console.finished("scene")["outcome"] == "stopped"
    time.sleep(0.1)
    assert console.position_mm() == stopped_mm < 200
    take = last_take(console.session)
    assert take.record.ending == "stopped"
    assert 1 <= len(take.views) < 3


def test_stop_catches_a_move_that_is_only_about_to_begin(serve, tmp_path, monkeypatch):
    console = serve(rig_file(tmp_path, kind="rail", rail=SLOW_RAIL))
    console.do("rail/home")
    about_to_move, halted = threading.Event(), threading.Event()
    move_to, stop = SimulatedRail.move_to, SimulatedRail.stop

    def late_move(rail, target_mm):
        about_to_move.set()
        halted.wait()
        return move_to(rail, target_mm)

    monkeypatch.setattr(SimulatedRail, "move_to", late_move)
    monkeypatch.setattr(SimulatedRail, "stop", lambda rail: (stop(rail), halted.set()))
    console.post("rail/move", mm=300).raise_for_status()
    about_to_move.wait()
    console.post("stop/rig").raise_for_status()
    assert console.finished("rail")["outcome"] == "stopped"
    assert console.position_mm() < 300


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_ending_the_command_closes_the_take(tmp_path, ending):
    rig, session = rig_file(tmp_path, kind="rail", rail=SLOW_RAIL), tmp_path / "session"
    command = [sys.executable, "-m", "stenope", "console", rig, "-o", session, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                console = Console(None, client)
                console.finished("connect")
                console.post("record", purpose="scene", frames=1).raise_for_status()
                until(lambda: (console.position_mm() or 0) > 5)
        finally:
            process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    [take] = inspect_session(session).takes
    assert (take.ending, take.damage) == ("stopped", [])
