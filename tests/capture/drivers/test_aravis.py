"""The Aravis driver, on a real GigE Vision wire, against the fake camera that comes with Aravis."""

import json
import re
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from stenope.capture.rig_file import read_rig_file
from stenope.formats.session import Session, Status
from stenope.model.errors import MissingExtraError
from tests.capture.drivers.gige import Network
from tests.capture.drivers.rigs import CONFIGS

ONE = CONFIGS / "aravis-fake.yaml"
TWO = {
    "kind": "array",
    "driver": "aravis",
    "cameras": ["GV01", "GV02"],
    "settings": {"exposure_us": 10000, "region": {"width": 256, "height": 128}},
}


@pytest.fixture
def network():
    with closing(Network()) as network:
        yield network


def assert_rightly_paired(take):
    """The fake answers every trigger, counts its frames, and draws that count into the picture."""
    first_ids = {name: set() for name in take.devices}
    for frame in take.log.frames:
        if frame.status.kept:
            first_ids[frame.device].add((frame.frame_id - frame.trigger) % 65535)
            picture = take.read(frame)
            ramp = np.add.outer(*map(np.arange, picture.shape[:2])) + frame.frame_id
            np.testing.assert_array_equal(picture.reshape(ramp.shape), ramp % 255)
    assert all(len(ids) == 1 for ids in first_ids.values()), first_ids


@pytest.mark.parametrize("serials", [["GV01"], ["GV01", "GV02"]], ids=["one", "two"])
def test_the_check_passes_and_fifty_triggers_give_fifty_sets(network, bench, serials):
    for serial in serials:
        network.plug_in(serial)
    rig = ONE if len(serials) == 1 else bench.file(TWO)
    report, session = bench.folder / "report.json", bench.folder / "session"
    checked = network.stenope("rig", "check", rig, "--disk", bench.folder, "--report", report)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    nodes = json.loads(report.read_text())["cameras"][0]["nodes"]
    assert nodes["TriggerSource"]["choices"] == ["Line0", "Software"]
    recorded = network.stenope("capture", rig, "-o", session, "--frames", 50, "--json")
    assert json.loads(recorded.stdout)["complete_sets"] == 50, recorded.stderr
    assert_rightly_paired(Session(session).take())


def test_lost_packets_spoil_frames_and_mispair_none(network, bench):
    network.plug_in("GV01")
    network.plug_in("GV02", lost_per_thousand=20)
    session = bench.folder / "session"
    recorded = network.stenope("capture", bench.file(TWO), "-o", session, "--frames", 50, "--json")
    cameras = json.loads(recorded.stdout)["cameras"]
    assert cameras["GV01"]["ok"] == 50, cameras
    assert 5 < (spoilt := cameras["GV02"]["incomplete"]) < 45
    # The fake chooses its losses afresh in each run, and some leave other kinds of gap as well.
    assert re.search(f"Camera GV02: of 50 frames,.* {spoilt} incomplete.* cable", recorded.stderr)
    assert_rightly_paired(Session(session).take())


def test_a_camera_that_dies_is_named_and_the_frames_so_far_are_kept(network, bench):
    network.plug_in("GV01")
    network.plug_in("GV02")
    session = bench.folder / "session"
    capture = ("-m", "stenope", "capture", bench.file(TWO), "-o", session, "--frames", 10_000)
    recording = network.start(*capture)
    while len(list(session.glob("takes/*/GV02/*.tiff"))) < 10:
        assert recording.poll() is None, recording.stderr.read()
        time.sleep(0.02)
    network.cameras["GV02"].kill()
    _, said = recording.communicate(timeout=120)
    assert recording.returncode == 2
    assert "Error: Camera GV02" in said
    assert "Check its cable and power" in said
    take = Session(session).take()
    assert sum(frame.status is Status.OK for frame in take.log.frames) >= 20
    assert_rightly_paired(take)


def test_it_keeps_the_contract_and_rig_init_finds_it(network, bench):
    network.plug_in("GV01")
    suite = Path(__file__).with_name("test_camera_contract.py")
    options = ("-m", "pytest", suite, "-m", "hardware", "-p", "no:cacheprovider")
    kept = network.run(*options, variables=[f"STENOPE_RIG={ONE}"])
    assert "9 passed" in kept.stdout, kept.stdout
    network.stenope("rig", "init", "array", "-o", bench.folder / "found.yaml")
    found = read_rig_file(bench.folder / "found.yaml")
    assert (found.driver, found.cameras[0].serial) == ("aravis", "GV01")


def test_a_raw_gain_is_set_in_decibels_and_a_second_program_is_refused(network, bench):
    network.plug_in("GV01")
    settings = {"gain_db": 6, "raw_gain": {"db_per_step": 2}, "pixel_format": "Mono16"}
    rig = bench.file(TWO | {"cameras": ["GV01"], "settings": settings})
    script = """
import sys, stenope
with stenope.open_rig(sys.argv[1]) as rig:
    state = rig.cameras["GV01"]
    print(state.gain_db, state.details["GainRaw"], rig.grab()["GV01"].dtype)
    stenope.open_rig(sys.argv[1]).__enter__()
"""
    ended = network.run("-c", script, rig)
    assert ended.stdout.split() == ["6.0", "3", "uint16"], ended.stderr
    assert "is held by another program" in ended.stderr


def test_without_the_extra_the_message_says_how_to_install_it(bench):
    rig = bench.rig(TWO)
    with closing(rig), pytest.raises(MissingExtraError, match=r'pip install "\.\[aravis\]"'):
        rig.cameras["GV01"].open()
