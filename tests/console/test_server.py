import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import pytest
import yaml

from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rail import SimulatedRail
from stenope.capture.simulated.rig import planted_views
from stenope.console import processing
from stenope.formats.images import read_image
from stenope.formats.pose_files import write_poses
from stenope.formats.session import Session
from stenope.model.poses import RigPoses
from stenope.workflows.inspection import inspect_session
from tests.capture.rigs import RAIL, all_files, frame_files, last_take, rig_file
from tests.console.client import Console, until

SLOW_RAIL = RAIL | {"speed_mm_s": 50, "stops": {"first_mm": 0, "step_mm": 100, "count": 3}}


def test_settings_are_read_back_and_survive_a_reconnection(serve, tmp_path):
    console = serve(rig_file(tmp_path))
    console.post("settings", exposure_us=5000, gain_db=12).raise_for_status()
    refusal = console.post("settings", gain_db=99)
    assert "refused a gain of 99 dB, and read back 36 dB" in refusal.json()["detail"]
    assert console.post("settings", gain_db="nan").status_code == 422
    assert console.do("check")["outcome"] == "done"
    for camera in console.get("state")["cameras"]:
        assert camera["exposure_us"] == {"asked": 5000, "read": 5000}
        assert camera["gain_db"] == {"asked": 12, "read": 12}


def test_a_watched_take_has_the_frames_of_an_unwatched_one(serve, stenope, tmp_path, disk_is_free):
    rig = rig_file(tmp_path, trigger={"rate_hz": 40})
    console = serve(rig)
    serial = console.preview()["serial"]
    console.post("record", purpose="scene", frames=60).raise_for_status()
    until(lambda: console.server.console.live.recording)
    assert "during a take" in console.post("settings", gain_db=6).json()["detail"]
    assert "still under way" in console.post("record", purpose="dark", frames=1).json()["detail"]
    console.post("subject", purpose="dark").raise_for_status()
    assert console.preview(after=serial)["sheet"]
    disk_is_free.set()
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
    assert console.get("state")["fault"].startswith(
        "Each of the cameras left, right: the rig file's gain in dB was set to 99 but reads 36."
    )
    assert "not open" in console.do("record", purpose="scene", frames=1)["message"]
    job = console.do("check")
    assert job["outcome"] == "failed"
    findings = job["findings"]
    assert {one["check"] for one in findings if one["status"] == "fault"} == {"settings"}
    console.post("stop/rig").raise_for_status()


def test_dropped_frames_are_counted_by_camera(serve, tmp_path):
    console = serve(rig_file(tmp_path, faults={"ignore_every": 2}))
    assert "Camera right" in console.record(frames=8)["faults"][0]
    state = console.get("state")
    assert [camera["dropped"] for camera in state["cameras"]] == [0, 4]
    assert state["sync"]["dropped"] == console.get("session")["takes"][0]["dropped"] == 4


def test_a_failed_job_gives_its_cause_and_frees_its_lane(serve, tmp_path, monkeypatch):
    console = serve(rig_file(tmp_path))
    assert "Record a take first" in console.do("noise")["message"]
    console.do("record", purpose="scene", frames=1)
    assert "no still take yet" in console.do("noise")["message"]
    monkeypatch.setattr(processing, "verify_session", lambda *a, **k: 1 / 0)
    assert "ZeroDivisionError" in console.do("verify")["message"]
    monkeypatch.undo()
    assert console.do("verify")["outcome"] == "done"
    next(console.session.rglob("*.tiff")).write_bytes(b"")
    assert console.take("scene-1")["verification"] == "changed since verified"
    console.do("verify")
    take = console.take("scene-1")
    assert (take["verification"], take["verdict"]) == ("damaged", "unusable")
    assert take["faults"][0].endswith("after pressing Repair, under Hand over.")
    assert "Lost frames: 1" in console.do("repair")["message"]


def test_a_trigger_source_that_is_off_is_no_fault(serve, tmp_path):
    trigger = {"mode": "external", "timeout_s": 0.2, "rate_hz": 20}
    rig = rig_file(tmp_path, trigger=trigger, simulation={"faults": {"ignore_every": 1}})
    console = serve(rig)
    until(lambda: console.get("preview") and console.get("state")["awaiting_pulses"])
    assert console.get("state")["fault"] is None

    unplugged = {"faults": {"unplugged_after": 2}}
    rig_file(tmp_path, trigger=trigger | {"timeout_s": 60}, simulation=unplugged)
    console.do("connect")
    until(lambda: console.get("preview") and console.get("state")["fault"])
    assert not console.get("state")["awaiting_pulses"]


def test_a_bad_take_is_told_at_once(serve, tmp_path):
    console = serve(rig_file(tmp_path, settings={"gain_db": 24}))
    for purpose in ("dark", "still", "flat", "scene"):
        assert console.record(purpose, 10)["verdict"] == "good", purpose
    assert console.do("noise")["outcome"] == "done"
    assert console.record()["verdict"] == "good"

    console.post("settings", gain_db=30, exposure_us=400_000).raise_for_status()
    take = console.record()
    assert "clipped in left, right" in take["faults"][0]
    assert take["misfits"]["noise"].startswith("noise-1 has no profile at 30 dB.")
    take = console.record("board", board="chessboard:10x7:25mm")
    assert "not found in left, right" in take["faults"][-1]
    assert take["board"] == "chessboard:10x7:25mm"


def test_a_tof_take_without_depth_is_doubtful(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="tof", faults={"covered": True}))
    take = console.record()
    assert take["verdict"] == "doubtful"
    assert take["faults"][0].startswith("None of the pixels of cam have a depth.")


def test_errors_against_the_truth_of_another_scene_are_doubted(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="tof"))
    console.record("still", 5)
    console.do("truth")
    for distance_m, doubted in ((1.5, False), (1.9, True)):
        rig_file(tmp_path, kind="tof", simulation={"distance_m": distance_m})
        console.do("connect")
        console.do("run", take=console.record()["name"])
        warnings = console.get("session")["results"][-1]["warnings"]
        assert any("from the truth, far more" in warning for warning in warnings) == doubted


def test_a_session_of_release_0_1_0_is_judged_and_not_changed(serve, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "capture" / "session-0.1.0", tmp_path / "session")
    before, console = all_files(tmp_path / "session"), serve(rig_file(tmp_path))
    session = console.get("session")
    assert [(take["verdict"], take["verification"]) for take in session["takes"]] == [
        ("good", "not verified")
    ] * 4
    assert (len(session["noise"]), session["poses"]["views"]) == (1, 2)
    assert all_files(tmp_path / "session") == before
    console.do("verify")
    assert {take["verification"] for take in console.get("session")["takes"]} == {"verified"}


def test_the_noise_of_a_rail_is_calibrated_without_a_move(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="rail", settings={"gain_db": 24}))
    for purpose in ("dark", "still", "flat"):
        assert "10 of 10 sets" in console.do("record", purpose=purpose, frames=10)["message"]
    assert console.do("noise")["outcome"] == "done"
    assert not console.server.console.live.rail.homed()


def test_board_pictures_are_not_taken_for_a_scene_when_the_board_is_left_blank(serve, tmp_path):
    console = serve(rig_file(tmp_path))
    console.do("record", purpose="scene", frames=1)
    assert "no board take yet" in console.do("poses", board="chessboard:9x6:25mm")["message"]
    console.do("record", purpose="board", frames=1)
    # A real rig's take does not say which board it shows, unless it was told.
    about = console.session / "takes" / "board-1" / "take.yaml"
    about.write_text(yaml.safe_dump(yaml.safe_load(about.read_bytes()) | {"board": None}))
    assert "Type the board that board-1 shows" in console.do("poses", board="")["message"]


@pytest.mark.parametrize("pixel_format", ["Mono12", "BayerGR12"])
def test_shots_and_runs_show_their_results_with_the_true_unit(serve, tmp_path, pixel_format):
    rig = rig_file(tmp_path, settings={"pixel_format": pixel_format})
    console = serve(rig)
    console.do("record", purpose="scene", frames=1)
    cameras = {name: view.camera for name, view in planted_views(read_rig_file(rig)).items()}
    for unit in ("px", "m", "units"):
        if unit != "px":
            write_poses(tmp_path / "cameras.yaml", RigPoses(cameras, metric=unit == "m"), {})
            Session(console.session).add_calibration("cameras", tmp_path / "cameras.yaml")
        job = console.do("shot", take="scene-1", view="left", crop_px=(3, 5, 31, 27))
        assert job["outcome"] == "done", job["message"]
        values = console.get("viewer/values", shot=job["number"], view="left", instant="", x=1, y=1)
        assert {one["name"]: one["unit"] for one in values}["Depth"] == unit
    assert console.do("run", take="scene-1")["outcome"] == "done"
    where = {"result": "denoised-scene-1", "view": "left", "instant": "000000"}
    take, layers = last_take(console.session), console.get("viewer/values", x=7, y=4, **where)
    values = {one["name"]: one["values"] for one in layers}
    assert values["Recorded"] == [take.read(take.instants["000000"]["left"])[4, 7]]
    denoised = read_image(console.session / "results/denoised-scene-1/views/left/000000.tiff")
    assert values["Denoised"] == pytest.approx(denoised[4, 7])
    for layer in ("Denoised", "Removed", "Depth", "Confidence"):
        assert (
            layer
            in console.get("viewer/pictures", layer=layer, box=[3, 5, 9, 9], **where)["pictures"]
        )
    assert (
        console.http.get("api/viewer/values", params=where | {"x": 48, "y": 0}).status_code == 409
    )


def test_a_cancelled_run_goes_on_in_its_folder_and_a_finished_one_is_kept(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="tof"))
    console.do("record", purpose="scene", frames=30)
    console.post("run", take="scene-1").raise_for_status()
    console.post("stop/computer").raise_for_status()
    assert console.finished("run")["outcome"] == "stopped"
    assert not any(result["finished"] for result in console.get("session")["results"])
    assert [console.do("run", take="scene-1")["outcome"] for _ in range(2)] == ["done", "done"]
    names = [report["name"] for report in console.get("session")["results"]]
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
    assert (
        console.take("scene-1")["faults"][0] == f"It was stopped after {len(take.views)} of 3 sets."
    )


def test_stop_halts_the_homing_that_begins_a_take(serve, tmp_path):
    console = serve(rig_file(tmp_path, kind="rail", rail=RAIL | {"speed_mm_s": 0.1}))
    console.post("record", purpose="scene", frames=1).raise_for_status()
    rail = console.server.console.live.rail
    until(lambda: rail.position_mm() < 20)
    console.post("stop/rig").raise_for_status()
    assert console.finished("scene")["message"] == "Stopped before the first frame."
    assert rail.position_mm() == rail.position_mm() > 0
    assert not rail.homed()


def test_nothing_is_made_from_a_take_that_is_still_being_recorded(serve, tmp_path):
    console = serve(rig_file(tmp_path, trigger={"rate_hz": 5}))
    for purpose, path, form in (
        ("still", "noise", {}),
        ("board", "poses", {}),
        ("scene", "run", {"take": "scene-1"}),
    ):
        console.post("record", purpose=purpose, frames=10_000).raise_for_status()
        until(lambda purpose=purpose: list(console.session.glob(f"takes/{purpose}-1/*/*.tiff")))
        assert "still being recorded" in console.do(path, **form)["message"]
        console.post("stop/rig").raise_for_status()
        console.finished(purpose)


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


def test_the_boards_coverage_is_that_of_the_take_in_use(serve, tmp_path):
    rig = rig_file(tmp_path, settings={"region": {"width": 320, "height": 240}})
    console = serve(rig)
    console.record("board", 3)
    console = serve(rig, instead_of=console)

    def covered_cells():
        shown = console.preview(board="chessboard:9x6:25mm")
        return sum(map(sum, shown["board"]["left"]["covered"]))

    until(lambda: covered_cells() > 4, within_s=30)
    console.post("aside", take="board-1").raise_for_status()
    assert covered_cells() == 0


def test_inspect_shows_what_the_console_has_stored(serve, stenope, tmp_path):
    console = serve(rig_file(tmp_path))
    console.post("settings", exposure_us=400_000, gain_db=24).raise_for_status()
    console.do("run", take=console.record()["name"])
    console.do("verify")
    shown = stenope("inspect", console.session).out
    assert "Doubtful: scene-1" in shown
    assert "Verified in the console, and unchanged since: scene-1" in shown
    assert "scene-1: Up to" in shown
    assert "Result denoised-scene-1: scene-1 by the refined method: 1 of 1 done." in shown

    frame = next(console.session.glob("takes/*/*/*.tiff"))
    frame.write_bytes(frame.read_bytes()[::-1])
    [take] = json.loads(stenope("inspect", console.session, "--json").out)["takes"]
    assert (take["verdict"], take["verification"]) == ("unusable", "changed since verified")


def test_a_board_that_only_a_thorough_search_finds_is_no_fault(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("stenope.calibration.poses.detection.glance", lambda image, board: None)
    console = serve(rig_file(tmp_path, settings={"region": {"width": 192, "height": 144}}))
    assert console.record("board", 3)["verdict"] == "good"
