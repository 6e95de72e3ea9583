"""Whatever ends a take, the finished frames stay and the session can be added to."""

import errno
import itertools
import json
import signal
import subprocess
import sys
import threading
import time
import unicodedata

import pytest

from stenope.capture.rig import Rig
from stenope.capture.takes import TakeMonitor, collect
from stenope.formats.session import Session, writer
from stenope.model.errors import DeviceError, InputError
from stenope.workflows.capture import capture, record_take
from stenope.workflows.inspection import inspect_session
from tests.capture.rigs import RAIL, frame_files, last_take, opened, rig_file, statuses


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def test_after_a_kill_the_finished_sets_are_there_and_more_can_be_recorded(stenope, tmp_path):
    path, session = rig_file(tmp_path), tmp_path / "s"
    command = [sys.executable, "-m", "stenope", "capture", path, "-o", session]
    command += ["--take", "dark", "--frames", "99999"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((session / "takes/dark/right/000040.tiff").exists)
            assert "Another run is recording" in stenope("capture", path, "-o", session).err
        finally:
            process.kill()
    found = stenope("inspect", session, "--json").json
    on_disk = min(
        len(list(session.glob(f"takes/dark/{name}/*.tiff"))) for name in ("left", "right")
    )
    assert found["damaged_frames"] == 0
    assert found["complete_sets"] >= max(on_disk - 2, 38)
    assert found["takes"][0]["ending"] == "cut short"
    assert stenope("capture", path, "-o", session).status == 0
    assert stenope("inspect", session, "--json").json["complete_sets"] == found["complete_sets"] + 1


@pytest.mark.parametrize("offset", [2, 100, -1])
def test_one_flipped_byte_gives_status_1_and_the_frames_name(stenope, tmp_path, offset):
    session = tmp_path / "s"
    capture(rig_file(tmp_path), session, frames=3)
    path = session / "takes/scene-1/right/000001.tiff"
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    outcome = stenope("inspect", session)
    assert outcome.status == 1
    assert str(path) in outcome.out
    summary = inspect_session(session).summary()
    assert (summary["complete_sets"], summary["incomplete_sets"], summary["damaged_frames"]) == (
        2,
        1,
        1,
    )
    assert str(path) in stenope("replay", session, "-o", tmp_path / "again").err
    assert not (tmp_path / "again").exists()
    take = last_take(session)
    with pytest.raises(InputError, match="has changed"):
        take.read(take.instants["000001"]["right"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: lines[:2], "lacks 2 of its 4 lines"),
        (lambda lines: [*lines[:3], lines[3][:-30]], "lacks 1 of its 4 lines"),
        (lambda lines: [one.replace(b'"repeat": 1', b'"repeat": 0') for one in lines], "line"),
        (lambda lines: [one.replace(b'"ok"', b'"missing"') for one in lines], "line 1"),
        (lambda lines: [], "lacks 4 of its 4 lines"),
        (lambda lines: [b"[" * 100_000 + b"\n", *lines[1:]], "line 1"),
        (lambda lines: [b"{oops\n", *lines[1:]], "line 1"),
        (lambda lines: [*lines[:3], lines[3].replace(b'"image"', b'"../x"')], "line 4"),
    ],
)
def test_a_damaged_log_is_found(stenope, tmp_path, spoil, cause):
    capture(rig_file(tmp_path), tmp_path / "s", frames=2)
    log = tmp_path / "s/takes/scene-1/frames.jsonl"
    log.write_bytes(b"".join(spoil(log.read_bytes().splitlines(keepends=True))))
    outcome = stenope("inspect", tmp_path / "s")
    assert outcome.status == 1
    assert cause in outcome.out
    summary = inspect_session(tmp_path / "s").summary()
    assert summary["complete_sets"] + summary["incomplete_sets"] == 2
    assert summary["incomplete_sets"] > 0


def test_a_frame_counts_once_however_many_of_its_parts_are_gone_or_short(stenope, tmp_path):
    capture(rig_file(tmp_path, kind="tof"), tmp_path / "s", frames=3)
    frames = tmp_path / "s/takes/scene-1/cam"
    (frames / "000001.range.tiff").unlink()
    (frames / "000001.amplitude.tiff").write_bytes(b"II")
    outcome = stenope("inspect", tmp_path / "s", "--json")
    found = json.loads(outcome.out)
    assert (outcome.status, found["complete_sets"], found["damaged_frames"]) == (1, 2, 1)
    assert "000001.range.tiff is gone" in outcome.err
    assert "000001.amplitude.tiff has changed" in outcome.err


def test_reading_a_take_warns_of_lines_that_its_log_has_lost(tmp_path, caplog):
    capture(rig_file(tmp_path), tmp_path / "s", frames=2)
    log = tmp_path / "s/takes/scene-1/frames.jsonl"
    log.write_bytes(log.read_bytes().splitlines(keepends=True)[0])
    assert len(last_take(tmp_path / "s").instants) == 1
    assert "lacks 3 of its 4 lines" in caplog.text


def test_half_a_line_after_a_whole_log_costs_nothing(tmp_path):
    capture(rig_file(tmp_path), tmp_path / "s", frames=2)
    before = inspect_session(tmp_path / "s").summary()
    with (tmp_path / "s/takes/scene-1/frames.jsonl").open("ab") as log:
        log.write(b'{"device": "left", "trig')
    assert inspect_session(tmp_path / "s").summary() == before


def test_a_take_file_that_a_power_cut_emptied_blocks_no_other_take(stenope, tmp_path):
    path, session = rig_file(tmp_path), tmp_path / "s"
    capture(path, session, take="first")
    capture(path, session, take="second")
    (session / "takes/second/take.yaml").write_bytes(b"")
    capture(path, session, take="third")
    assert Session(session).take("third").record.number == 3
    assert stenope("inspect", session, "--take", "first").status == 0
    assert "take.yaml is empty" in stenope("inspect", session).out


@pytest.mark.parametrize("name", ["gain 1.5", "dark+6dB (again)", "séance", "暗室", "12.5%"])
def test_a_take_may_have_any_name_that_every_system_can_store(stenope, tmp_path, name):
    session = tmp_path / "the day's takes"
    capture(rig_file(tmp_path), session, take=name)
    assert stenope("replay", session, "-o", tmp_path / "t", "--take", name).status == 0
    assert frame_files(tmp_path / "t") == frame_files(session)
    assert Session(session).take(unicodedata.normalize("NFD", name)).name == name


@pytest.mark.parametrize("name", ["", "dark ", "dark.", ".dark", "a:b", "a\\b", "a\n", "NUL.1"])
def test_a_takes_name_that_windows_would_change_or_refuse_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="folder"):
        capture(rig_file(tmp_path), tmp_path / "s", take=name)
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version: 1", "format_version: 2", "Update Stenope"),
        ("name: left", "name: ../left", "cannot be a file's name"),
        ("repeats:", "repeat:", "is damaged"),
        ("region: [0, 0,", "region: [0,", "is damaged"),
    ],
)
def test_an_unusable_take_file_is_named(stenope, tmp_path, old, new, cause):
    capture(rig_file(tmp_path), tmp_path / "s")
    path = tmp_path / "s/takes/scene-1/take.yaml"
    path.write_text(path.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")
    outcome = stenope("inspect", tmp_path / "s")
    assert outcome.status == (2 if "Update" in cause else 1)
    assert cause in outcome.out + outcome.err
    assert str(path) in outcome.out + outcome.err


@pytest.mark.parametrize("fills_at", [".tiff", ".jsonl"])
def test_a_full_disk_loses_no_finished_frame(stenope, tmp_path, monkeypatch, fills_at):
    path, session, write_all = rig_file(tmp_path), tmp_path / "s", writer._write_all

    def write_until_full(file, content):
        if fills_at in file.name and len(list(session.rglob("*.tiff"))) > 8:
            file.write(content[: len(content) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        write_all(file, content)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_write_all", write_until_full)
        outcome = stenope("capture", path, "-o", session, "--frames", 500)
    assert outcome.status == 2
    assert "No space left on device. Make room" in outcome.err
    found = stenope("inspect", session, "--json").json
    assert found["complete_sets"] >= 3
    assert not list(session.rglob("*partial"))
    assert stenope("capture", path, "-o", session).status == 0


def test_half_a_last_line_is_no_damage_in_a_take_that_was_cut_short(stenope, tmp_path):
    capture(rig_file(tmp_path), tmp_path / "s", frames=3)
    about, log = (tmp_path / "s/takes/scene-1" / name for name in ("take.yaml", "frames.jsonl"))
    about.write_bytes(about.read_bytes().replace(b"ending: finished", b"ending: null"))
    log.write_bytes(log.read_bytes()[:-30])
    found = stenope("inspect", tmp_path / "s", "--json").json
    assert (found["complete_sets"], found["incomplete_sets"]) == (2, 1)
    assert "cable" not in stenope("inspect", tmp_path / "s").out
    assert stenope("replay", tmp_path / "s", "-o", tmp_path / "t").status == 0
    assert len(frame_files(tmp_path / "t")) == 5


def test_a_slow_disk_slows_the_take_and_loses_nothing(tmp_path, monkeypatch):
    write, backlogs = writer.TakeWriter.write, []
    with opened(rig_file(tmp_path)) as rig:

        def slowly(self, frame, parts):
            time.sleep(0.01)
            backlogs.append(rig.cameras["left"]._link.triggers - frame.trigger)
            write(self, frame, parts)

        monkeypatch.setattr(writer.TakeWriter, "write", slowly)
        recording = record_take(rig, tmp_path / "s", take="dark", frames=60)
    assert recording.tally.complete_sets == 60
    assert max(backlogs) < 20


def test_ctrl_c_halts_the_carriage_and_keeps_the_finished_views(stenope, tmp_path, monkeypatch):
    slow = {**RAIL, "stops": None, "stops_mm": [1, 2, 250], "speed_mm_s": 100}
    with opened(rig_file(tmp_path, kind="rail", rail=slow)) as rig:
        moving = rig.rail._moving

        def interrupted():
            if rig.rail.homed() and rig.rail.position_mm() > 3:
                raise KeyboardInterrupt
            return moving()

        monkeypatch.setattr(rig.rail, "_moving", interrupted)
        recording = record_take(rig, tmp_path / "s")
        assert not moving()
        assert rig.rail.position_mm() < 250
    assert recording.stopped
    assert list(last_take(tmp_path / "s").views) == ["cam_stop00", "cam_stop01"]
    assert stenope("replay", tmp_path / "s", "-o", tmp_path / "t").status == 0
    assert frame_files(tmp_path / "t") == frame_files(tmp_path / "s")
    assert last_take(tmp_path / "t").record.ending == "stopped"


def test_ctrl_c_among_the_triggers_lets_the_last_set_finish(stenope, tmp_path, monkeypatch):
    fire, triggers = Rig.fire, itertools.count(1)

    def fire_and_interrupt(rig):
        fire(rig)
        if next(triggers) == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Rig, "fire", fire_and_interrupt)
    outcome = stenope("capture", rig_file(tmp_path), "-o", tmp_path / "s", "--frames", 50)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert outcome.status == 130
    assert "3 of 3 sets complete" in outcome.out


def test_an_external_source_that_sends_nothing_is_named(tmp_path):
    external = {"mode": "external", "timeout_s": 0.1}
    path = rig_file(tmp_path, kind="tof", faults={"ignored": 1}, trigger=external)
    with pytest.raises(DeviceError, match="Only 0 of 20 trigger pulses"):
        capture(path, tmp_path / "s")


def test_a_source_may_be_awaited_for_longer_than_the_timeout(tmp_path):
    external = {"mode": "external", "timeout_s": 0.01, "rate_hz": 20}
    path = rig_file(tmp_path, kind="tof", trigger=external, simulation={"first_pulse_s": 0.4})
    with opened(path) as rig:
        assert collect(rig, 1, TakeMonitor(awaits_source=True)).complete_sets == 1


def test_a_preview_runs_until_stopped_and_a_take_can_follow_on_the_same_rig(tmp_path):
    watch = TakeMonitor()
    with opened(rig_file(tmp_path)) as rig:
        preview = threading.Thread(target=collect, args=(rig, None, watch))
        preview.start()
        wait_until(lambda: len(watch.latest) == 2)
        watch.stop.set()
        preview.join()
        stopping = TakeMonitor(lambda step, share: share and stopping.stop.set())
        recording = record_take(rig, tmp_path / "s", frames=99999, watch=stopping)
    assert watch.latest["left"].parts["image"].shape == (36, 48)
    assert recording.stopped
    assert recording.tally.complete_sets == recording.tally.triggers > 0


def test_a_take_that_fails_before_its_first_frame_leaves_its_name_free(tmp_path):
    too_far = {**RAIL, "stops": None, "stops_mm": [10, 900]}
    with pytest.raises(DeviceError, match="not to 900 mm"):
        capture(rig_file(tmp_path, kind="rail", rail=too_far), tmp_path / "s", take="vase")
    assert Session(tmp_path / "s").takes() == []
    capture(rig_file(tmp_path, kind="rail"), tmp_path / "s", take="vase")
    assert statuses(last_take(tmp_path / "s"), "cam") == ["ok"] * 4


def test_a_session_survives_a_checkout_on_windows(tmp_path):
    session = tmp_path / "s"
    capture(rig_file(tmp_path), session, frames=2)
    before = inspect_session(session).summary()
    for path in [*session.rglob("*.yaml"), *session.rglob("*.jsonl")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for stray in ("takes/.DS_Store", "takes/Thumbs.db", "takes/scene-1/left/._000000.tiff"):
        (session / stray).write_bytes(b"\0")
    assert inspect_session(session).summary() == before
