"""The rail contract, on every built-in driver. Under ``-m hardware`` it moves STENOPE_RIG's."""

import os
from contextlib import ExitStack

import pytest

from stenope.testing import RailContract
from tests.capture.drivers.rail_stand_ins import GrblBoard, ZaberStage
from tests.capture.drivers.rigs import flir, grbl, needs_pty, zaber

RAILS = [
    "zaber",
    pytest.param("zaber-serial", marks=needs_pty),
    "grbl",
    pytest.param("grbl-serial", marks=needs_pty),
    "manual",
    "simulated",
]


def rail_section(name, bench, stack):
    serial = name.endswith("serial")
    if name.startswith("zaber"):
        pytest.importorskip("zaber_motion")
        return zaber(stack.enter_context(ZaberStage(serial)))
    if name.startswith("grbl"):
        pytest.importorskip("serial")
        bench.monkeypatch.setattr("stenope.capture.drivers.grbl.BOOT_TIMEOUT_S", 0.1)
        return grbl(stack.enter_context(GrblBoard(serial)))
    quick = {"settle_s": 0, "speed_mm_s": 500}
    return {"driver": name, "stops_mm": [10, 20], "limits_mm": [0, 100], **quick}


class TestBuiltInRails(RailContract):
    @pytest.fixture(params=RAILS)
    def rig_file(self, request, bench):
        cameras = "simulated" if request.param == "simulated" else "spinnaker"
        with ExitStack() as stack:
            rail = rail_section(request.param, bench, stack)
            yield bench.file(flir(kind="rail", driver=cameras, rail=rail))


@pytest.mark.hardware
class TestYourRail(RailContract):
    @pytest.fixture
    def rig_file(self):
        return os.environ.get("STENOPE_RIG") or pytest.skip("set STENOPE_RIG to your rig file")
