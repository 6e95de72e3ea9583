import json
import time

import numpy as np
import pytest
import tifffile
import yaml

from stenope.capture.rail import Rail
from stenope.capture.rig_file import read_rig_file
from stenope.capture.simulated.rig import planted_range, planted_views
from stenope.formats.images import write_tiff
from stenope.formats.session import Session
from stenope.workflows.calibrating.pose_inputs import gather_views
from stenope.workflows.capture import capture, record_take
from tests.capture.rigs import CONFIGS, RAIL, frame_files, last_take, opened, rig_file, statuses


@pytest.mark.parametrize(
    ("kind", "files", "sets"), [("array", 25, 1), ("rail", 25, 25), ("tof", 40, 20)]
)
def test_each_simulated_rig_records_and_replays_the_same_files(
    stenope, tmp_path, kind, files, sets
):
    first, second = tmp_path / "first", tmp_path / "second"
    recorded = stenope("capture", CONFIGS / f"sim-{kind}.yaml", "-o", first, "--json").json
    assert (recorded["complete_sets"], recorded["incomplete_sets"]) == (sets, 0)
    assert stenope("replay", first, "-o", second).status == 0
    assert len(frame_files(first)) == files
    assert frame_files(second) == frame_files(first)
    assert last_take(second).log == last_take(first).log
    assert last_take(second).record == last_take(first).record
    inspected = stenope("inspect", second, "--json").json
    assert (inspected["complete_sets"], inspected["damaged_frames"]) == (sets, 0)


def test_a_session_is_plain_files(tmp_path):
    capture(rig_file(tmp_path, settings={"f_number": 11, "gain_db": 12}), tmp_path / "s", frames=2)
    folder = tmp_path / "s/takes/scene-1"
    counts = tifffile.imread(folder / "right/000001.tiff")
    assert (counts.shape, counts.dtype) == ((36, 48), np.uint16)
    lines = [json.loads(line) for line in (folder / "frames.jsonl").read_bytes().splitlines()]
    assert sorted((line["device"], line["trigger"]) for line in lines) == [
        *(("left", 0), ("left", 1), ("right", 0), ("right", 1))
    ]
    assert {(line["exposure_us"], line["gain_db"], line["status"]) for line in lines} == {
        (2000, 12, "ok")
    }
    device = last_take(tmp_path / "s").devices["right"]
    assert (device.asked["f_number"], device.grid_position, device.region) == (
        11,
        (0, 1),
        (0, 0, 48, 36),
    )


@pytest.mark.parametrize("pixel_format", ["Mono8", "Mono12p", "Mono16", "RGB12", "BayerGB12"])
def test_frames_are_the_planted_truth_plus_the_planted_noise(tmp_path, pixel_format):
    path = rig_file(tmp_path, settings={"pixel_format": pixel_format, "gain_db": 30})
    capture(path, tmp_path / "s", frames=4)
    take, planted = last_take(tmp_path / "s"), planted_views(read_rig_file(path))["right"]
    views = [take.read_view(frames["right"]) for frames in take.instants.values()]
    images, truth = np.array([view.image for view in views], float), planted.image
    if views[0].bayer:
        assert views[0].bayer == "GBRG"
        images, truth = images[:, 1::2, ::2], truth[1::2, ::2, :1]
    residual = (images - truth) / np.sqrt(planted.noise.variance(truth))
    assert residual.mean() == pytest.approx(0, abs=0.08)
    assert residual.std() == pytest.approx(1, abs=0.06)
    assert take.devices["right"].black_level == planted.noise.black_level
    assert take.devices["right"].white_level == planted.noise.white_level


def test_tof_frames_come_back_in_metres_with_their_holes(tmp_path):
    path = rig_file(tmp_path, kind="tof", simulation={"tof": {"least_amplitude": 1000}})
    capture(path, tmp_path / "s")
    take, (truth_m, amplitude) = last_take(tmp_path / "s"), planted_range(read_rig_file(path))
    frames = [take.read_tof(instant["cam"]) for instant in take.instants.values()]
    ranges_m = np.array([frame.range_m for frame in frames])
    assert len(frames) == 20
    assert np.isnan(ranges_m[:, amplitude < 900]).all()
    assert (amplitude < 900).any()
    errors_m = (ranges_m.mean(axis=0) - truth_m)[amplitude > 1500]
    assert abs(errors_m.mean()) < 0.0002
    assert errors_m.std() < 0.002
    assert (take.devices["cam"].tof.radial, take.devices["cam"].tof.wrap_m) == (True, 5.0)


def test_a_rail_repeats_at_each_stop_and_records_where_it_stood(tmp_path):
    rail = {**RAIL, "stops": None, "stops_mm": [10, 15, 20, 30]}
    capture(rig_file(tmp_path, kind="rail", rail=rail), tmp_path / "s", frames=3)
    take = last_take(tmp_path / "s")
    assert [(f.trigger, f.stop, f.repeat) for f in take.log.frames] == [
        (n, *divmod(n, 3)) for n in range(12)
    ]
    assert list(take.views) == ["cam_stop00", "cam_stop01", "cam_stop02", "cam_stop03"]
    assert [view.rail_position_m for view in take.views.values()] == [0.01, 0.015, 0.02, 0.03]
    assert [view.grid_position for view in take.views.values()] == [(0, 0), (0, 1), (0, 2), (0, 4)]
    assert [len(frames) for frames in take.instants.values()] == [4, 4, 4]


def test_darks_flats_and_takes_in_place_ask_for_no_move(stenope, tmp_path, monkeypatch):
    monkeypatch.setattr(Rail, "move_to", lambda *_: pytest.fail("the rail moved"))
    rig, first, second = rig_file(tmp_path, kind="rail"), tmp_path / "first", tmp_path / "second"
    for options in (["dark"], ["flat"], ["still", "--in-place"]):
        recorded = stenope("capture", rig, "-o", first, "--frames", 3, "--json", "--take", *options)
        assert recorded.json["complete_sets"] == 3
    assert stenope("replay", first, "-o", second).status == 0
    assert frame_files(second) == frame_files(first)
    assert last_take(second).log == last_take(first).log
    (view,) = stenope("average", first, "-o", tmp_path / "mean", "--json").json["views"]
    assert (view["name"], view["frames"]) == ("cam", 3)


def test_a_take_keeps_its_board_and_only_passes_of_one_board_are_pooled(stenope, tmp_path):
    rig = rig_file(tmp_path, kind="rail", settings={"region": {"width": 64, "height": 48}})
    session = tmp_path / "s"
    for options in (["--board", "9x6"], ["--board", "chessboard:9x6:25mm", "--take", "dark"]):
        assert stenope("capture", rig, "-o", session, *options).status == 2
    assert not session.exists()
    for board in ("chessboard:9x6:30mm", "Chessboard:9×6:2.4cm", "chessboard:9x6:24mm", None):
        capture(rig, session, purpose=None if board else "board", board=board)
    # A real rig's take that was told of no board.
    about = session / "takes/board-4/take.yaml"
    about.write_text(yaml.safe_dump(yaml.safe_load(about.read_bytes()) | {"board": None}))
    inputs = gather_views(session, None, with_board=False)
    assert inputs.board == "chessboard:9x6:24mm"
    assert sorted(inputs.takes) == ["board-2", "board-3", "board-4"]


def test_the_board_moves_between_repeats_and_not_between_stops(tmp_path):
    rail = {**RAIL, "stops": {"first_mm": 60, "step_mm": 0.01, "count": 2}}
    capture(rig_file(tmp_path, kind="rail", rail=rail), tmp_path / "s", take="board", frames=2)
    take = last_take(tmp_path / "s")
    (first, moved), (beside, _) = np.reshape(
        [take.read(f) / 1 for f in take.log.frames], (2, 2, -1)
    )
    assert take.board == "chessboard:9x6:25mm"
    assert np.std(first - beside) < 0.1 * np.std(first - moved)


def test_a_takes_name_sets_its_purpose_and_what_simulated_cameras_see(tmp_path):
    session = tmp_path / "s"
    with opened(rig_file(tmp_path, settings={"gain_db": 30})) as rig:
        for name in ("dark", "Darks-2", "flat_a", "darkroom", "still", None, None):
            record_take(rig, session, take=name)
        record_take(rig, session, take="caps on", purpose="dark")
    takes = {take.name: take for take in Session(session).takes()}
    assert [take.purpose for take in takes.values()] == [
        *("dark", "dark", "flat", "scene", "still", "scene", "scene", "dark")
    ]
    images = {name: take.read(take.log.frames[0]) for name, take in takes.items()}
    assert images["dark"].mean() == pytest.approx(128, abs=2)
    assert images["flat_a"].mean() == pytest.approx(2111, rel=0.01)
    assert images["still"].mean() == pytest.approx(images["scene-2"].mean(), abs=4)
    assert abs(np.corrcoef(images["dark"].ravel(), images["Darks-2"].ravel())[0, 1]) < 0.1
    assert Session(session).take().name == "scene-2"
    assert Session(session).take(purposes=("board", "dark")).name == "caps on"


@pytest.mark.parametrize("mode", ["software", "wired", "action", "external"])
def test_every_trigger_mode_gives_whole_sets_and_the_same_seeded_pixels(tmp_path, mode):
    path = rig_file(tmp_path, trigger={"mode": mode, "rate_hz": 50, "timeout_s": 20})
    assert capture(path, tmp_path / "a", frames=3).tally.complete_sets == 3
    capture(rig_file(tmp_path), tmp_path / "b", frames=3)
    assert frame_files(tmp_path / "a") == frame_files(tmp_path / "b")
    assert last_take(tmp_path / "a").log.frames[-1].time_s > 0.039


def test_cameras_can_look_at_a_folder_of_clean_views(tmp_path):
    ramp = np.tile(np.linspace(0, 1000, 40, dtype=np.uint16), (30, 1))
    write_tiff(tmp_path / "clean/view2.tiff", ramp)
    write_tiff(tmp_path / "clean/view10.tiff", ramp[:, ::-1] // 2)
    settings = {"region": None, "exposure_us": 500_000}
    capture(rig_file(tmp_path, settings=settings, simulation={"views": "clean"}), tmp_path / "s")
    take = last_take(tmp_path / "s")
    left, right = (take.read(frame).mean(axis=0) - 128 for frame in take.log.frames)
    assert left == pytest.approx(2.5 * ramp[0], abs=20)
    assert right == pytest.approx(1.25 * ramp[0, ::-1], abs=20)


def test_replay_keeps_gaps_and_can_keep_the_pace(stenope, tmp_path):
    faults = {"dropped": 0.15, "incomplete": 0.15, "ignored": 0.15, "late": 0.1, "late_s": 0.15}
    first, second, paced = (tmp_path / name for name in "abc")
    capture(rig_file(tmp_path, faults=faults | {"repeated": 0.3}), first, frames=24)
    assert {"missing", "incomplete", "ok"} <= set(statuses(last_take(first), "right"))
    assert stenope("replay", first, "-o", second).status == 0
    assert frame_files(second) == frame_files(first)
    assert last_take(second).log == last_take(first).log
    started_s = time.perf_counter()
    assert stenope("replay", first, "-o", paced, "--recorded-speed").status == 0
    assert time.perf_counter() - started_s >= last_take(first).log.frames[-1].time_s > 0.5


def test_a_rig_files_calibration_is_copied_in_with_its_maps_and_replayed(stenope, tmp_path):
    write_tiff(tmp_path / "lab/noise.maps/dark.tiff", np.ones((2, 2), np.float32))
    (tmp_path / "secret.txt").write_text("not part of it", encoding="utf-8")
    noise = "maps: [{file: noise.maps/dark.tiff}, {file: ../secret.txt}]\n"
    (tmp_path / "lab/noise.yaml").write_text(noise, encoding="utf-8")
    capture(rig_file(tmp_path, calibrations={"noise": "lab/noise.yaml"}), tmp_path / "a")
    assert stenope("replay", tmp_path / "a", "-o", tmp_path / "b").status == 0
    copy = Session(tmp_path / "b").calibration("noise")
    assert copy.read_text(encoding="utf-8") == noise
    assert (copy.parent / "noise.maps/dark.tiff").is_file()
    assert not list((tmp_path / "a").rglob("secret.txt"))
    newer = Session(tmp_path / "b").add_calibration("noise", tmp_path / "lab/noise.yaml")
    assert Session(tmp_path / "b").calibration("noise") == newer != copy
    assert copy.is_file()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--take", "Scene-1"], "--take Scene-1-2"),
        (["--take", "../out"], "cannot be a folder's name"),
        (["--frames", "0"], "frames runs from 1"),
        (["--purpose", "fun"], "no purpose"),
        (["--gain-db", "90"], "cameras left, right: gain_db was set to 90 but reads 36"),
        (["--exposure-us", "nan"], "exposure must be"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(stenope, tmp_path, options, cause):
    capture(rig_file(tmp_path), tmp_path / "s")
    before = sorted(tmp_path.rglob("*"))
    outcome = stenope("capture", rig_file(tmp_path), "-o", tmp_path / "s", *options)
    assert outcome.status == 2
    assert cause in outcome.err
    assert sorted(tmp_path.rglob("*")) == before


def test_only_a_new_folder_or_a_session_is_recorded_to(stenope, tmp_path):
    path, session = rig_file(tmp_path), tmp_path / "s"
    assert "not a session" in stenope("capture", path, "-o", tmp_path).err
    assert "is a file" in stenope("capture", path, "-o", path).err
    assert "not a recorded session" in stenope("inspect", tmp_path).err
    capture(path, session)
    assert "inputs never change" in stenope("replay", session, "-o", session / "again").err
    assert stenope("replay", session, "-o", tmp_path / "t").status == 0
    assert "already has a take" in stenope("replay", session, "-o", tmp_path / "t").err
