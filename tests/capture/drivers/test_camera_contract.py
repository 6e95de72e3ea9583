"""The camera contract, on every built-in driver. A lab runs it on its own rig with:

STENOPE_RIG=rig.yaml pytest -m hardware
"""

import os

import pytest

from stenope.testing import CameraContract
from tests.capture.drivers.camera_models import FlirCamera
from tests.capture.drivers.rigs import by_command, flir, free_genicam, shoot, triggered_genicam


def simulated(kind, names, **settings):
    settings |= {"exposure_us": 1000, "region": {"width": 64, "height": 48}}
    return {"kind": kind, "driver": "simulated", "cameras": names, "settings": settings}


def software(bench):
    bench.plug_in(FlirCamera("101"), FlirCamera("102", older=True))
    return flir()


def wired(bench):
    primary, secondary = bench.plug_in(FlirCamera("101"), FlirCamera("102", older=True))
    primary.secondaries = [("Line2", secondary, "Line3")]
    return flir(trigger={"mode": "wired"})


def action(bench):
    bench.plug_in(FlirCamera("101", gige=True), FlirCamera("102", gige=True))
    return flir(trigger={"mode": "action"})


RIGS = {
    "spinnaker": software,
    "spinnaker-wired": wired,
    "spinnaker-action": action,
    "genicam-triggered": lambda _: triggered_genicam(),
    "genicam-free": lambda _: free_genicam("array"),
    "genicam-tof": lambda _: free_genicam("tof"),
    "command": lambda _: by_command(),
    "simulated": lambda _: simulated("array", ["left", "right"], gain_db=6),
    "simulated-tof": lambda _: simulated("tof", ["tof"]),
}


class TestBuiltInCameras(CameraContract):
    @pytest.fixture(params=RIGS)
    def rig_file(self, request, bench):
        return bench.file(RIGS[request.param](bench))

    def test_it_uses_what_the_contract_leaves_optional(self, rig):
        adjustable = all(state.exposure_us for state in rig.states.values())
        with rig.streaming():
            if adjustable:
                rig.adjust(exposure_us=250)
            frame = shoot(rig)[0]
        assert frame.frame_id is not None
        assert not adjustable or frame.exposure_us == pytest.approx(250, abs=20)
        if rig.config.driver != "command" and rig.config.trigger.mode != "free":
            assert frame.timestamp_ns is not None


@pytest.mark.hardware
class TestYourCameras(CameraContract):
    @pytest.fixture
    def rig_file(self):
        return os.environ.get("STENOPE_RIG") or pytest.skip("set STENOPE_RIG to your rig file")
