import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from stenope.capture import rig_check, usb_memory
from stenope.capture.devices import FoundCamera
from stenope.capture.rig_file import read_rig_file
from stenope.capture.rig_template import Discovery, starting_rig_text
from tests.capture.drivers.camera_models import FlirCamera
from tests.capture.drivers.rail_stand_ins import GrblBoard
from tests.capture.drivers.rigs import CONFIGS, flir, free_genicam, grbl, triggered_genicam, viky


@pytest.fixture
def check(stenope, bench, monkeypatch):
    """Return the status, and the messages by check and status."""
    monkeypatch.setattr(rig_check, "_TRIAL_BYTES", 10**6)

    def check(rig, *options):
        path = rig if isinstance(rig, Path) else bench.file(rig)
        outcome = stenope("rig", "check", path, "--disk", bench.folder, "--json", *options)
        assert outcome.status in (0, 1), outcome.err
        document, found = json.loads(outcome.out), {}
        assert document["ok"] == (outcome.status == 0) == (document["faults"] == [])
        for finding in document["findings"]:
            key = finding["check"], finding["status"]
            found[key] = found.get(key, "") + finding["message"]
        return outcome.status, found

    return check


@pytest.mark.parametrize("kind", ["array", "rail", "tof"])
def test_init_with_nothing_connected_writes_a_valid_file_and_says_why(stenope, tmp_path, kind):
    outcome = stenope("rig", "init", kind, "-o", tmp_path / "rig.yaml")
    assert outcome.status == 0
    assert "No camera was found" in outcome.err
    assert read_rig_file(tmp_path / "rig.yaml").kind == kind


def test_init_keeps_a_file_that_is_there(stenope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rig.yaml").write_text("mine")
    assert stenope("rig", "init", "array").status == 2
    assert Path("rig.yaml").read_text() == "mine"
    assert stenope("rig", "init", "array", "--overwrite").status == 0


def test_init_lists_flir_cameras_and_its_file_passes_the_check(stenope, bench, check):
    bench.plug_in(FlirCamera("0101"), FlirCamera("102", older=True))
    path = bench.folder / "found.yaml"
    assert "Grasshopper3 GS3, serial 102" in stenope("rig", "init", "array", "-o", path).out
    assert [camera.serial for camera in read_rig_file(path).cameras] == ["0101", "102"]
    assert check(path)[0] == 0


def test_init_lists_the_cameras_of_installed_producers(stenope, tmp_path, monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(Path(viky()).parent))
    stenope("rig", "init", "tof", "-o", tmp_path / "rig.yaml")
    config = read_rig_file(tmp_path / "rig.yaml")
    assert [camera.serial for camera in config.cameras] == ["0", "1", "2"]


def test_what_a_camera_calls_itself_stays_text(tmp_path):
    camera = FoundCamera('1"}, {x: #', "Visionary-T\nframes: 0")
    (tmp_path / "rig.yaml").write_text(starting_rig_text("tof", Discovery("genicam", [camera])))
    config = read_rig_file(tmp_path / "rig.yaml")
    assert (config.cameras[0].serial, config.trigger.mode) == (camera.serial, "free")


@pytest.mark.parametrize("name", ["sim-rail", "sim-tof"])
def test_the_simulated_rigs_pass(check, name):
    status, found = check(CONFIGS / f"{name}.yaml")
    assert status == 0
    assert "10 of 10 triggers" in found["sync", "ok"]


@pytest.mark.parametrize("name", ["flir-array-wired", "flir-array-ptp", "rail-manual"])
def test_the_flir_examples_pass_on_the_stand_in(bench, check, name):
    config = read_rig_file(CONFIGS / f"{name}.yaml")
    first, *others = bench.plug_in(*(FlirCamera(one.serial, gige=True) for one in config.cameras))
    first.secondaries = [("Line1", camera, "Line3") for camera in others]
    status, found = check(CONFIGS / f"{name}.yaml")
    assert status == 0, found


@pytest.mark.parametrize("describe", [triggered_genicam, lambda: free_genicam("tof")])
def test_genicam_rigs_pass(check, describe):
    status, found = check(describe())
    assert status == 0, found


def test_every_fault_is_listed_at_once(bench, check, monkeypatch):
    stuck, busy = bench.plug_in(FlirCamera("101", size=(1440, 1080)), FlirCamera("102"))
    stuck.nodes.features["GammaEnable"].writable, busy.busy = False, True
    usb_memory.LIMIT_FILE.write_text("16")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    with GrblBoard() as board:
        board.switch_works = False
        values = flir(
            [{"serial": "101", "link": "hub"}, "102", "103"],
            kind="rail",
            rail=grbl(board),
            settings={"gain_db": 90},
            links_mb_s={"hub": 30},
            trigger={"rate_hz": 50},
        )
        status, found = check(values)
    assert status == 1
    for name, *causes in (
        ("cameras", "102 could not be opened", "103 was not found"),
        ("settings", "GammaEnable is still True", "Gain cannot be 90"),
        ("links", "sends 156 MB/s, but its link gives it 30"),
        ("usb memory", "usbfs_memory_mb is 16"),
        ("disk", "A take needs 9 MB"),
        ("rail", "homing failed"),
    ):
        assert all(cause in found[name, "fault"] for cause in causes), found
    assert ("sync", "skipped") in found
    assert bench.pyspin.started == []


def test_a_disk_too_slow_for_the_rate_is_a_fault(bench, check, monkeypatch):
    bench.plug_in(FlirCamera("101"))
    monkeypatch.setattr(rig_check, "_write_speed_mb_s", lambda folder: 0.1)
    assert "faster disk" in check(flir(["101"], trigger={"rate_hz": 100}))[1]["disk", "fault"]


def test_the_burst_finds_a_missing_trigger_cable(bench, check):
    bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    status, found = check(flir(trigger={"mode": "wired", "timeout_s": 0.05}))
    assert status == 1
    assert "102" in found["sync", "fault"]


def test_the_rail_is_homed_unless_it_must_not_move_or_its_stops_do_not_fit(bench, check):
    bench.plug_in(FlirCamera("101"))
    with GrblBoard() as board:
        rig = flir(["101"], kind="rail", rail=grbl(board, stops_mm=[10, 20]))
        assert "from -199 to -1 mm" in check(rig)[1]["rail", "fault"]
        rig["rail"] = grbl(board)
        assert check(rig, "--no-move")[0] == 0
        assert "$H" not in board.heard
        assert "reads -30.000 mm" in check(rig)[1]["rail", "ok"]


def test_the_terminal_shows_settings_as_asked_and_as_read_back(stenope, bench):
    bench.plug_in(FlirCamera("101"))
    outcome = stenope("rig", "check", bench.file(flir(["101"], settings={"gain_db": 90})))
    assert outcome.status == 1
    assert "(asked 90)" in outcome.out
    assert "1 fault to mend." in outcome.out


def test_a_bad_rig_file_is_bad_input(stenope, tmp_path):
    outcome = stenope("rig", "check", tmp_path / "none.yaml", "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "none.yaml" in outcome.err
