"""What every camera driver must do. A lab runs it on its own rig with:

STENOPE_RIG=rig.yaml pytest -m hardware
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import IMAGE, RANGE
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import DeviceError
from tests.devices.camera_models import FlirCamera
from tests.devices.rigs import flir, free_genicam, shoot, triggered_genicam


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
    "simulated": lambda _: simulated("array", ["left", "right"], gain_db=6),
    "simulated-tof": lambda _: simulated("tof", ["tof"]),
}


@pytest.fixture(params=[*RIGS, pytest.param("own", marks=pytest.mark.hardware)])
def closed_rig(request):
    if request.param != "own":
        bench = request.getfixturevalue("bench")
        return bench.rig(RIGS[request.param](bench))
    if "STENOPE_RIG" not in os.environ:
        pytest.skip("set STENOPE_RIG to your rig file")
    config = read_rig_file(os.environ["STENOPE_RIG"])
    if config.trigger.mode == "external":
        pytest.skip("the contract sends its own triggers: try the rig in software mode")
    return assemble_rig(config)


@pytest.fixture
def rig(closed_rig):
    with closed_rig:
        yield closed_rig


def test_state_is_what_was_asked(rig):
    for name, state in rig.states.items():
        asked = rig.asked[name]
        assert state.serial == rig.cameras[name].serial
        assert state.faults == ()
        assert state.frame_bytes >= state.region.width * state.region.height
        assert (state.range_encoding is not None) == (rig.config.kind == "tof")
        assert asked.pixel_format in (None, state.pixel_format)
        assert asked.region in (None, state.region)
        if asked.exposure_us is not None:
            assert state.exposure_us == pytest.approx(asked.exposure_us, rel=0.02, abs=20)
        if asked.gain_db is not None:
            assert state.gain_db == pytest.approx(asked.gain_db, abs=0.15)


def test_each_trigger_gives_one_frame_as_the_state_describes(rig):
    with rig.streaming():
        assert all(camera.grab(0.03) is None for camera in rig.cameras.values())
        frames = shoot(rig)
        assert all(camera.grab(0.03) is None for camera in rig.cameras.values())
    for frame, state in zip(frames, rig.states.values(), strict=True):
        assert (RANGE if state.range_encoding else IMAGE) in frame.parts
        for part in frame.parts.values():
            assert part.shape[:2] == (state.region.height, state.region.width)
        if IMAGE in frame.parts:
            assert frame.parts[IMAGE].dtype == (np.uint8 if state.bit_depth == 8 else np.uint16)
            assert frame.parts[IMAGE].max() < 2**state.bit_depth


def test_counters_and_clocks_move_on(rig):
    with rig.streaming():
        pairs = list(zip(shoot(rig), shoot(rig), strict=True))
    for first, second in pairs:
        assert second.frame_id != first.frame_id
        if rig.config.trigger.mode != "free":
            assert (second.frame_id - first.frame_id) % 256 == 1
            assert second.timestamp_ns > first.timestamp_ns


def test_pixels_outlive_the_buffers_they_came_in(rig):
    with rig.streaming():
        kept = next(iter(shoot(rig)[0].parts.values()))
        original = kept.copy()
        for _ in range(11):
            shoot(rig)
    rig.close()
    np.testing.assert_array_equal(kept, original)


def test_a_new_start_delivers_nothing_from_before(rig):
    with rig.streaming():
        rig.fire()
    with rig.streaming():
        assert all(camera.grab(0.03) is None for camera in rig.cameras.values())
        assert all(frame.complete for frame in shoot(rig))


def test_one_thread_waits_while_another_triggers(rig):
    with rig.streaming(), ThreadPoolExecutor(len(rig.cameras)) as pool:
        waiting = [pool.submit(camera.grab, 10) for camera in rig.cameras.values()]
        rig.fire()
        assert all(frame.result().complete for frame in waiting)


def test_exposure_changes_while_streaming_or_is_refused_by_name(rig):
    name, before = next(iter(rig.states.items()))
    with rig.streaming():
        if before.exposure_us is None:
            with pytest.raises(DeviceError, match=f"Camera {name}.*ExposureTime"):
                rig.adjust(exposure_us=250)
        else:
            rig.adjust(exposure_us=250)
            assert shoot(rig)[0].exposure_us == pytest.approx(250, abs=20)
    assert rig.setting_faults() == []


def test_an_impossible_gain_is_refused_and_changes_nothing(rig):
    before = {name: state.gain_db for name, state in rig.states.items()}
    with pytest.raises(DeviceError, match=r"(?i)gain"):
        rig.adjust(gain_db=900)
    assert {name: state.gain_db for name, state in rig.states.items()} == before
    assert rig.setting_faults() == []


def test_closes_from_any_state_and_opens_again(closed_rig):
    closed_rig.close()
    with closed_rig:
        for camera in closed_rig.cameras.values():
            camera.stop()
            camera.start()
    closed_rig.close()
    with closed_rig, closed_rig.streaming():
        assert all(frame.complete for frame in shoot(closed_rig))
