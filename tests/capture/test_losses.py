"""Whatever a session loses is named, is never passed over, and has a remedy that works."""

import json
import os
import random
import shutil

import pytest

from stenope.capture.takes import TakeMonitor
from stenope.formats.session import Session
from stenope.workflows.capture import capture
from stenope.workflows.inspection import inspect_session
from stenope.workflows.repair import repair_session
from stenope.workflows.replay import replay
from tests.capture.rigs import all_files, follow, frame_files, last_take, rig_file


def remove(*patterns):
    def spoil(session):
        for path in (next(session.glob(pattern)) for pattern in patterns):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return spoil


def cut(pattern, size=0):
    return lambda session: os.truncate(next(session.glob(pattern)), size)


def killed(take, lines):
    """Leave a take as a kill after some lines would."""
    about, log = take / "take.yaml", take / "frames.jsonl"
    about.write_bytes(about.read_bytes().replace(b"ending: finished", b"ending: null"))
    kept = log.read_bytes().splitlines(keepends=True)[:lines]
    log.write_bytes(b"".join(kept))
    logged = {(line["device"], line["trigger"]) for line in map(json.loads, kept)}
    for path in take.glob("*/*.tiff"):
        if (path.parent.name, int(path.stem)) not in logged:
            path.unlink()


LOSSES = {
    "records": (remove("takes/still/take.yaml", "takes/still/frames.jsonl"), "take.yaml is gone"),
    "log": (remove("takes/still/frames.jsonl"), "frames.jsonl is gone"),
    "take": (remove("takes/still"), "still is gone|number 2"),
    "takes": (remove("takes"), "scene-2 is gone|takes is gone"),
    "camera": (remove("takes/dark/left"), "000003.tiff is gone"),
    "map": (remove("calibrations/noise-1/noise.maps/dark-*"), ".tiff is gone"),
    "half a map": (cut("calibrations/noise-1/noise.maps/dark-*", 500), ".tiff has changed"),
    "noise": (cut("calibrations/noise-1/noise.yaml"), "noise.yaml is empty"),
    "cameras": (cut("calibrations/cameras-1/cameras.yaml"), "cameras.yaml is empty"),
    "half the cameras": (cut("calibrations/cameras-1/cameras.yaml", 60), "cameras.yaml"),
    "calibrations": (remove("calibrations"), "cameras.yaml is gone"),
    "session.yaml": (remove("session.yaml"), "session.yaml is gone"),
    "empty session.yaml": (cut("session.yaml"), "session.yaml is empty"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_inspect_names_each_loss_and_its_remedy_works(stenope, session, tmp_path, loss):
    spoil, names = LOSSES[loss]
    spoil(session)
    frames = frame_files(session)
    outcome = stenope("inspect", session)
    assert outcome.status == 1
    assert any(name in outcome.out for name in names.split("|")), outcome.out
    assert "matches" not in outcome.out
    follow(stenope, outcome)
    assert stenope("inspect", session).status == 0
    assert frame_files(session) == frames
    capture(rig_file(tmp_path), session)
    assert stenope("inspect", session).status == 0


def test_a_later_take_hides_no_loss(stenope, session, tmp_path):
    shutil.rmtree(session / "takes/scene-1")
    assert capture(rig_file(tmp_path), session, take="vase").tally.complete_sets == 1
    assert stenope("inspect", session).status == 1
    assert stenope("repair", session).status == 1
    shutil.rmtree(session / "takes/vase")
    assert "vase is gone" in stenope("inspect", session).out
    assert (
        "already has" in stenope("capture", rig_file(tmp_path), "-o", session, "--take", "vase").err
    )


def test_a_renamed_take_and_other_programs_folders_are_no_damage(session):
    (session / "takes/scene-1").rename(session / "takes/vase")
    (session / "takes/@eaDir").mkdir()
    assert not inspect_session(session).damage
    assert [take.name for take in Session(str(session)).takes()][2:] == ["vase", "scene-2"]


def test_a_stopped_take_knows_how_long_its_log_is(tmp_path):
    watch = TakeMonitor(lambda step, share: share and watch.stop.set())
    take = capture(rig_file(tmp_path), tmp_path / "s", frames=99999, watch=watch).folder
    lines = (take / "frames.jsonl").read_bytes().splitlines(keepends=True)
    (take / "frames.jsonl").write_bytes(b"".join(lines[:-1]))
    assert "lacks 1 of" in inspect_session(tmp_path / "s").damage[0].cause


@pytest.mark.parametrize("seed", range(6))
def test_a_torn_log_is_rebuilt_from_the_frames_that_are_whole(released, seed):
    rng, take = random.Random(seed), released / "takes/still"
    before = Session(released).take("still").log.frames
    log = (take / "frames.jsonl").read_bytes()
    (take / "frames.jsonl").write_bytes(log[: rng.randrange(len(log))] + bytes(rng.choice([0, 99])))
    torn = rng.sample(before, 3)
    for frame, size in zip(torn, (0, 2000, 2000), strict=True):
        os.truncate(take / frame.file_name(), size)
    os.truncate(take / torn[2].file_name(), 3712)  # Its end reads as zeros.
    repair_session(released)
    assert not inspect_session(released).damage
    after = Session(released).take("still").log.frames
    assert [one.checksums for one in after] == [{} if f in torn else f.checksums for f in before]
    assert not repair_session(released).changes


@pytest.mark.parametrize("kind", ["rail", "tof"])
def test_a_lost_log_is_rebuilt_with_its_stops_and_parts(tmp_path, kind):
    capture(rig_file(tmp_path, kind=kind), tmp_path / "s", frames=2)
    before = last_take(tmp_path / "s")
    checksums, views = [frame.checksums for frame in before.log.frames], before.views
    (before.folder / "frames.jsonl").unlink()
    repair_session(tmp_path / "s")
    after = last_take(tmp_path / "s")
    assert [frame.checksums for frame in after.log.frames] == checksums
    assert after.views == views


def test_a_repair_blesses_no_changed_frame_and_takes_back_a_restored_one(session):
    path = session / "takes/scene-1/left/000001.tiff"
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + b"\x55")
    for _ in range(2):
        repair_session(session)
        assert list(Session(session).take("scene-1").instants["000001"]) == ["right"]
    path.write_bytes(whole)
    repair_session(session)
    assert len(Session(session).take("scene-1").instants["000001"]) == 2


SPOILED_NEWEST = {
    "no record": remove("takes/scene-2/take.yaml", "takes/scene-2/frames.jsonl"),
    "no log": remove("takes/scene-2/frames.jsonl"),
    "half a log": cut("takes/scene-2/frames.jsonl", 700),
    "one camera": remove("takes/scene-2/right"),
    "empty frame": cut("takes/scene-2/left/000001.tiff"),
    "killed at once": lambda session: killed(session / "takes/scene-2", 0),
    "killed at its first frame": lambda session: killed(session / "takes/scene-2", 1),
}


@pytest.mark.parametrize("fault", SPOILED_NEWEST)
def test_a_spoiled_newest_take_stops_the_job(stenope, session, tmp_path, fault):
    SPOILED_NEWEST[fault](session)
    for command in ("denoise", "add-noise"):
        outcome = stenope(command, session, "-o", tmp_path / "out")
        assert outcome.status == 2
        assert "scene-2, cannot be used" in outcome.err
        assert "still (array, still), scene-1 (array, scene)." in outcome.err
    assert not (tmp_path / "out").exists()
    for _ in range(2):  # A repair may leave no complete set, and then the take is set aside.
        if outcome.status:
            follow(stenope, outcome)
            outcome = stenope("add-noise", session, "-o", tmp_path / "out")
    assert outcome.status == 0
    assert "Using the take scene-" in outcome.err


def test_a_rail_that_was_killed_at_its_first_stop_is_not_used_unasked(stenope, tmp_path):
    killed(capture(rig_file(tmp_path, kind="rail"), tmp_path / "s").folder, 1)
    assert "only 1 of its 4 stops" in stenope("denoise", tmp_path / "s", "-o", tmp_path / "o").err


def test_a_tof_take_is_chosen_in_the_same_way(stenope, tmp_path):
    for _ in range(2):
        take = capture(rig_file(tmp_path, kind="tof"), tmp_path / "s", frames=2).folder
    shutil.rmtree(take)
    for command in ("truth", "denoise"):
        outcome = stenope("tof", command, tmp_path / "s", "-o", tmp_path / "out")
        assert (outcome.status, "scene-2 is gone" in outcome.err) == (2, True)


def test_a_take_that_is_set_aside_keeps_its_files_and_comes_back(stenope, session):
    frames = frame_files(session)
    assert stenope("forget", session, "scene-2").status == 0
    assert Session(session).take().name == "scene-1"
    assert Session(session).take("scene-2").finished
    assert stenope("inspect", session, "--json").json["set_aside"] == ["scene-2"]
    assert stenope("forget", session, "scene").status == 2
    stenope("forget", session, "scene-2", "--undo")
    assert Session(session).take().name == "scene-2"
    assert frame_files(session) == frames


@pytest.mark.parametrize("stop_at", [0.21, 0.5, 0.85])
def test_an_interrupted_replay_goes_on(stenope, released, tmp_path, stop_at, monkeypatch):
    monkeypatch.setattr("stenope.capture.takes._PROGRESS_EVERY_S", 0)
    watch = TakeMonitor(lambda step, share: share >= stop_at and watch.stop.set())
    assert replay(released, tmp_path / "t", recorded_speed=True, watch=watch)[-1].stopped
    assert stenope("replay", released, "-o", tmp_path / "t").status == 0
    assert frame_files(tmp_path / "t") == frame_files(released)
    assert not inspect_session(tmp_path / "t").damage
    for ours, theirs in zip(
        *(Session(one).takes() for one in (tmp_path / "t", released)), strict=True
    ):
        assert (ours.name, ours.finished, ours.log) == (theirs.name, True, theirs.log)


def test_a_killed_replay_keeps_its_frames_and_replaces_no_other_take(
    stenope, current, replayed, tmp_path
):
    killed(current / "takes/still", 5)
    kept = {path: path.stat().st_mtime_ns for path in current.glob("takes/*/*/*.tiff")}
    assert "Resuming: 3 of 4" in stenope("replay", replayed, "-o", current).err
    assert frame_files(current) == frame_files(replayed)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    capture(rig_file(tmp_path), tmp_path / "other", take="still")
    before = all_files(tmp_path / "other")
    assert "Choose another output" in stenope("replay", replayed, "-o", tmp_path / "other").err
    assert all_files(tmp_path / "other") == before


def test_a_released_session_opens_whole_and_takes_a_new_take(stenope, released, tmp_path):
    before = all_files(released)
    assert stenope("inspect", released, "--json").json["complete_sets"] == 16
    assert stenope("average", released, "-o", tmp_path / "mean").status == 0
    assert all_files(released) == before
    capture(rig_file(tmp_path), released)
    found = stenope("inspect", released, "--json").json
    assert (found["complete_sets"], list(found["calibrations"])) == (17, ["noise", "cameras"])
    del before["session.yaml"]
    assert before.items() <= all_files(released).items()


@pytest.mark.parametrize("loss", ["noise", "map", "calibrations"])
def test_a_lost_calibration_is_replaced_by_calibrating_again(stenope, session, tmp_path, loss):
    LOSSES[loss][0](session)
    assert "calibrate again" in stenope("denoise", session, "-o", tmp_path / "o").err.replace(
        "noise again", "again"
    )
    outcome = stenope("calibrate", "noise", session, "-o", tmp_path / "noise.yaml")
    assert outcome.status == 0, outcome.err
    assert not [one for one in inspect_session(session).damage if "noise" in one.file]


@pytest.mark.parametrize("take", ["dark", "still"])
def test_calibrating_names_its_takes_and_stops_at_a_spoiled_one(stenope, session, tmp_path, take):
    command = ["calibrate", "noise", session, "-o", tmp_path / "noise.yaml", "--overwrite"]
    assert f"Using the take {take}" in stenope(*command).err
    killed(capture(rig_file(tmp_path), session, purpose=take).folder, 1)
    outcome = stenope(*command)
    assert (outcome.status, f"{take}-1, cannot be used" in outcome.err) == (2, True)


@pytest.mark.parametrize("size", [0, 3000])
def test_the_advice_on_a_bad_frame_of_a_named_take_works(stenope, session, tmp_path, size):
    cut("takes/scene-1/left/000001.tiff", size)(session)
    command = ["denoise", session, "-o", tmp_path / "out", "--take", "scene-1", "--fast"]
    outcome = stenope(*command)
    assert (outcome.status, "out of the folder" in outcome.err) == (2, False)
    follow(stenope, outcome)
    assert stenope(*command).status == 0
