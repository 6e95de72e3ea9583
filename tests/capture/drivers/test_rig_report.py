import getpass
import json
from pathlib import Path

import pytest

from stenope import __version__
from stenope.capture.drivers.spinnaker import SpinnakerCamera
from tests.capture.drivers.camera_models import Feature, FlirCamera
from tests.capture.drivers.rail_stand_ins import GrblBoard
from tests.capture.drivers.rigs import by_command, flir, free_genicam, grbl


@pytest.fixture
def report(stenope, bench, monkeypatch):
    """Return the status and the report of a check by Ada Lovelace, whose account is ada."""
    home = bench.folder = bench.folder / "Ada Lovelace"
    (home / "lovelace-data").mkdir(parents=True)
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(Path, "home", lambda: home)

    def report(values):
        file, disk = home / "report.json", home / "lovelace-data" / "new"
        outcome = stenope("rig", "check", bench.file(values), "--disk", disk, "--report", file)
        text = file.read_text(encoding="utf-8")
        assert "lovelace" not in text.lower()
        assert "ada" not in text.lower().replace("metadata", "")
        return outcome.status, json.loads(text)

    return report


def test_it_holds_versions_nodes_settings_and_timings_also_of_a_faulty_rig(report, bench):
    (camera,) = bench.plug_in(FlirCamera("101"))
    camera.nodes.features["DeviceUserID"] = Feature("Lovelace's")
    with GrblBoard() as board:
        rail = grbl(board)
        status, found = report(
            flir(["101"], name="Lovelace", kind="rail", rail=rail, settings={"gain_db": 90})
        )
    (described,) = found["cameras"]
    assert (status, found["versions"]["stenope"]) == (1, __version__)
    assert (described["asked"]["gain_db"], described["read_back"]["gain_db"]) == (90, 3)
    assert described["read_back"]["details"]["Spinnaker"] == "4.2.0.88"
    assert described["nodes"]["Gain"]["high"] == 47.99
    assert "Software" in described["nodes"]["TriggerSource"]["choices"]
    assert found["rail"]["$130"] == 200
    assert found["rig"]["rail"]["port"] == rail["port"]
    assert found["burst"]["complete_sets"] == 10
    assert all(found["timings_s"][check] > 0 for check in ("cameras", "rail", "sync"))


def test_a_genicam_cameras_nodes_are_listed(report):
    _, found = report(free_genicam("tof"))
    assert found["cameras"][0]["nodes"]["Width"]["value"] == 120
    assert found["rig"]["producers"] == ["<folder>/viky.cti"]


def test_names_in_a_command_and_in_what_it_said_are_left_out(report):
    words = ("lovelace@pi.local", "/data/lovelace/x.cfg", r"D:\lovelace\x.cfg", "--user=Ada")
    status, found = report(by_command("sys.exit(' '.join(rest[1:]))", *words))
    assert status == 1
    assert "It said: <account> <folder>/x.cfg <folder>/x.cfg --user=<user>" in found["faults"][0]


def test_a_bug_in_a_driver_is_a_fault_with_its_traceback(report, bench, monkeypatch):
    bench.plug_in(FlirCamera("101"))
    monkeypatch.setattr(SpinnakerCamera, "_begin", lambda self: self.no_such_call())
    status, found = report(flir(["101"]))
    assert status == 1
    assert "no_such_call" in found["faults"][0]
    assert "node_camera.py" in found["crash"]
    assert "Gain" in found["cameras"][0]["nodes"]


def test_no_file_is_replaced_unasked(stenope, bench):
    bench.plug_in(FlirCamera("101"))
    rig, file = bench.file(flir(["101"])), bench.folder / "report.json"
    file.write_text("mine")
    check = ("rig", "check", rig, "--disk", bench.folder, "--report")
    assert (stenope(*check, file).status, file.read_text()) == (2, "mine")
    assert stenope(*check, rig, "--overwrite").status == 2
    assert stenope(*check, file, "--overwrite").status == 0
