"""What every rail driver must do. Under ``-m hardware`` this moves the rail of STENOPE_RIG."""

import os
import threading
from contextlib import ExitStack

import pytest

from stenope.capture.assembly import assemble_rig
from stenope.capture.rail import RailStoppedError
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import DeviceError
from tests.devices.rail_stand_ins import GrblBoard, ZaberStage
from tests.devices.rigs import grbl, needs_pty, zaber

RAILS = [
    "zaber",
    pytest.param("zaber-serial", marks=needs_pty),
    "grbl",
    pytest.param("grbl-serial", marks=needs_pty),
    "manual",
    "simulated",
    pytest.param("own", marks=pytest.mark.hardware),
]


def make_rail(name, bench, stack):
    plain = {"driver": name, "stops_mm": [10, 20], "limits_mm": [0, 100], "settle_s": 0}
    if name == "manual":
        return bench.rail(plain, ask=lambda question: "")
    if name == "simulated":
        return bench.rig({"kind": "rail", "driver": name, "cameras": ["a"], "rail": plain}).rail
    serial = name.endswith("serial")
    if name.startswith("zaber"):
        pytest.importorskip("zaber_motion")
        return bench.rail(zaber(stack.enter_context(ZaberStage(serial))))
    pytest.importorskip("serial")
    bench.monkeypatch.setattr("stenope.capture.drivers.grbl.BOOT_TIMEOUT_S", 0.1)
    return bench.rail(grbl(stack.enter_context(GrblBoard(serial))))


def own_rail():
    config = read_rig_file(os.environ["STENOPE_RIG"]) if "STENOPE_RIG" in os.environ else None
    if config is None or config.rail is None or config.rail.driver == "manual":
        pytest.skip("set STENOPE_RIG to a rig file with a motorised rail")
    return assemble_rig(config).rail


@pytest.fixture(params=RAILS)
def rail(request, bench):
    with ExitStack() as stack:
        rail = own_rail() if request.param == "own" else make_rail(request.param, bench, stack)
        stack.callback(rail.close)
        rail.open()
        rail.home()
        yield rail


def test_reaches_stops_from_either_side_and_reads_them_back(rail):
    assert rail.homed()
    first, *_, last = rail.config.positions_mm
    for stop in (first, last, first):
        assert rail.move_to(stop) == pytest.approx(stop, abs=rail.config.tolerance_mm)
        assert rail.position_mm() == pytest.approx(stop, abs=rail.config.tolerance_mm)


def test_refuses_to_leave_its_limits(rail):
    low, high = rail.limits_mm()
    before = rail.position_mm()
    for target in (low - 1, high + 1, float("nan")):
        with pytest.raises(DeviceError, match="may travel from"):
            rail.move_to(target)
    assert rail.position_mm() == pytest.approx(before, abs=rail.config.tolerance_mm)


def test_another_thread_stops_it_and_it_carries_on_afterwards(rail):
    usual, stop = rail.config, rail.config.positions_mm[-1]
    rail.config = usual.model_copy(update={"settle_s": 60})
    threading.Timer(0.1, rail.stop).start()
    with pytest.raises(RailStoppedError):
        rail.move_to(stop)
    rail.config = usual
    rail.stop()
    assert rail.move_to(stop) == pytest.approx(stop, abs=usual.tolerance_mm)


def test_closes_twice_and_opens_again(rail):
    rail.close()
    rail.close()
    rail.open()
    rail.home()
    assert rail.homed()
