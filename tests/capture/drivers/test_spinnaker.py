import sys
import types

import numpy as np
import pytest

from stenope.capture import usb_memory
from stenope.capture.devices import IMAGE
from stenope.capture.drivers import ptp
from stenope.model.errors import DeviceError
from tests.capture.drivers.camera_models import FlirCamera
from tests.capture.drivers.rigs import flir, shoot

generations = pytest.mark.parametrize("older", [False, True], ids=["blackfly-s", "older"])


@pytest.mark.parametrize(
    ("pixel_format", "bit_depth", "bayer"),
    [
        ("Mono8", 8, None),
        ("Mono12p", 12, None),
        ("Mono12Packed", 12, None),
        ("Mono16", 16, None),
        ("BayerRG8", 8, "RGGB"),
        ("BayerRG12p", 12, "RGGB"),
        ("BayerRG12Packed", 12, "RGGB"),
        ("BayerRG16", 16, "RGGB"),
    ],
)
def test_frames_hold_the_counts_that_the_sensor_sent(bench, pixel_format, bit_depth, bayer):
    (camera,) = bench.plug_in(FlirCamera("101", older=pixel_format.endswith("Packed")))
    region = {"x": 8, "y": 4, "width": 40, "height": 32}
    values = flir(["101"], settings={"pixel_format": pixel_format, "region": region})
    with bench.rig(values) as rig, rig.streaming():
        (frame,) = shoot(rig)
    state = rig.states["101"]
    np.testing.assert_array_equal(frame.parts[IMAGE], camera.sent[0])
    assert (state.bit_depth, state.bayer, state.region.model_dump()) == (bit_depth, bayer, region)
    assert any("raw mosaic" in text for text in state.warnings) == (bayer is None)
    assert state.white_level == (65520 if bit_depth == 16 else None)


# https://github.com/ros-drivers/flir_camera_driver/issues/210
@generations
def test_processing_is_off_under_both_generations_of_names(bench, older):
    (camera,) = bench.plug_in(FlirCamera("101", older))
    with bench.rig(flir(["101"], settings={"exposure_us": 50_000})) as rig:
        assert rig.states["101"].warnings == ()
    for name in camera._processing():
        assert camera.nodes[name] in (False, "Off"), name
    assert (camera.nodes["ExposureTime"], camera.nodes["Gain"]) == (50_000, 18)
    assert camera.nodes["BlackLevel"] > 0
    assert older or camera.nodes["AdcBitDepth"] == "Bit12"


# https://github.com/ros-drivers/flir_camera_driver/issues/210
def test_gamma_that_stays_on_is_refused_and_gamma_unseen_is_recorded(bench):
    stuck, bare = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    stuck.nodes.features["GammaEnable"].writable = False
    for name in ("GammaEnable", "IspEnable", "SharpeningEnable"):
        del bare.nodes.features[name]
    with pytest.raises(DeviceError, match="Camera 101: GammaEnable is still True"):
        bench.rig(flir()).__enter__()
    with bench.rig(flir(["102"])) as rig:
        assert "linear output is not confirmed" in rig.states["102"].warnings[0]
    with bench.rig(flir(["101"], settings={"features": {"GammaEnable": True}})) as rig:
        assert "'features' sets GammaEnable" in rig.states["101"].warnings[0]


def test_settings_left_by_another_program_do_not_survive(bench):
    (camera,) = bench.plug_in(FlirCamera("101"))
    for name, value in {"Width": 16, "OffsetX": 20, "BlackLevel": 9.0, "TriggerMode": "On"}.items():
        camera.nodes[name] = value
    with bench.rig(flir(["101"])) as rig:
        assert rig.states["101"].region.model_dump() == {"x": 0, "y": 0, "width": 64, "height": 48}
        assert rig.states["101"].details["BlackLevel"] == 2


def test_every_fault_of_every_camera_is_named_at_once(bench):
    _, busy = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    busy.busy = True
    settings = {
        "gain_db": 60,
        "pixel_format": "Mono12Packed",
        "region": {"width": 30, "height": 32},
        "features": {"BlackLevel": "dark", "Sparkle": 1},
    }
    with pytest.raises(DeviceError) as refusal:
        bench.rig(flir(["101", "102", "103"], settings=settings)).__enter__()
    for part in (
        "7 faults",
        "Camera 102 could not be opened (Spinnaker: Access is denied [-1005]). Close any program",
        "Camera 103 was not found; connected: 101, 102",
        "Gain cannot be 60: the camera takes 0 to 47.99. Change 'gain_db'",
        "PixelFormat cannot be Mono12Packed: the camera offers Mono8, Mono12p",
        "Width cannot be 30: the camera takes 8 to 64 in steps of 4",
        "BlackLevel takes a value like",
        "Sparkle cannot be 1: the camera does not offer",
    ):
        assert part in str(refusal.value)


def test_the_highest_gain_may_be_asked_for_in_round_figures(bench):
    bench.plug_in(FlirCamera("101"))
    with bench.rig(flir(["101"], settings={"gain_db": 48})) as rig:
        assert rig.states["101"].gain_db == 47.99


@generations
def test_a_wired_primary_powers_its_line_and_starts_last(bench, older):
    primary, secondary = bench.plug_in(FlirCamera("101"), FlirCamera("102", older))
    primary.secondaries = [("Line1", secondary, "Line3")]
    trigger = {"mode": "wired", "primary": "101", "output_line": "Line1", "power_line": "Line2"}
    with bench.rig(flir(trigger=trigger)) as rig, rig.streaming():
        assert all(frame.complete for frame in shoot(rig))
    assert bench.pyspin.started == ["102", "101"]
    assert primary.nodes.selected("V3_3Enable", "Line2")
    assert secondary.nodes["TriggerOverlap"] == "ReadOut"
    assert secondary.nodes["TriggerActivation"] == "RisingEdge"


# https://github.com/ros-drivers/flir_camera_driver/issues/102
def test_a_trigger_overlap_that_did_not_take_effect_is_a_fault(bench):
    _, secondary = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    secondary.nodes.features["TriggerOverlap"].ignores_writes = True
    with pytest.raises(DeviceError, match="102: TriggerOverlap cannot be ReadOut: it reads Off"):
        bench.rig(flir(trigger={"mode": "wired"})).__enter__()


def test_external_pulses_trigger_each_camera_on_its_own_line(bench):
    first, second = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    cameras = ["101", {"serial": "102", "input_line": "Line0"}]
    with bench.rig(flir(cameras, trigger={"mode": "external"})) as rig, rig.streaming():
        rig.fire()
        assert first.sent == second.sent == []
        first.triggered("Line3")
        second.triggered("Line0")
        assert all(camera.grab(0).complete for camera in rig.cameras.values())


def test_an_action_exposes_all_at_one_time_once_their_clocks_are_locked(bench):
    _, follower = bench.plug_in(FlirCamera("101", gige=True), FlirCamera("102", gige=True))
    follower.ptp_states = ["Listening", "Slave"]
    with bench.rig(flir(trigger={"mode": "action"})) as rig, rig.streaming():
        assert follower.nodes["GevIEEE1588StatusLatched"] == "Slave"
        first, second = shoot(rig)
    assert first.timestamp_ns == second.timestamp_ns


@pytest.mark.parametrize(
    ("state", "cause"), [("Listening", "102 did not lock"), ("Master", "101 and 102 each lead")]
)
def test_cameras_without_a_common_clock_are_not_triggered(bench, monkeypatch, state, cause):
    monkeypatch.setattr(ptp, "LOCK_TIMEOUT_S", 0)
    _, follower = bench.plug_in(FlirCamera("101", gige=True), FlirCamera("102", gige=True))
    follower.ptp_states = [state]
    rig = bench.rig(flir(trigger={"mode": "action"}))
    with pytest.raises(DeviceError, match=cause), rig, rig.streaming():
        rig.fire()


def test_metadata_comes_with_the_frame_where_the_camera_sends_it(bench):
    _, plain = bench.plug_in(FlirCamera("101", first_id=70_000), FlirCamera("102"))
    del plain.nodes.features["ChunkModeActive"]
    with bench.rig(flir()) as rig, rig.streaming():
        rig.fire()
        rig.adjust(gain_db=6)
        first, second = (camera.grab(0) for camera in rig.cameras.values())
    assert (first.frame_id, first.gain_db, first.temperature_c) == (70_000, 18, 41.5)
    assert (first.metadata_from_frame, second.metadata_from_frame) == (True, False)


# https://github.com/neufieldrobotics/spinnaker_sdk_camera_driver/issues/75
def test_cameras_on_one_hub_share_its_bandwidth(bench):
    cameras = bench.plug_in(*(FlirCamera(serial) for serial in ("101", "102", "103")))
    entries = [{"serial": camera.serial, "link": "hub"} for camera in cameras]
    with bench.rig(flir(entries, links_mb_s={"hub": 350})):
        total = sum(camera.nodes["DeviceLinkThroughputLimit"] for camera in cameras)
    assert 349e6 < total <= 350e6


# https://github.com/neufieldrobotics/spinnaker_sdk_camera_driver/issues/139
def test_incomplete_absent_and_lost_are_told_apart_and_teardown_survives(bench):
    camera, _ = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    camera.spoil = 1
    with bench.rig(flir()) as rig, rig.streaming():
        assert [frame.complete for frame in shoot(rig)] == [False, True]
        assert rig.cameras["101"].grab(0.01) is None
        camera.unplugged = True
        with pytest.raises(DeviceError, match=r"Camera 101 could not deliver a frame.*cable"):
            rig.cameras["101"].grab(0.01)


# https://github.com/ros-drivers/flir_camera_driver/issues/12
def test_too_little_usb_memory_is_refused_before_anything_starts(bench):
    bench.plug_in(*(FlirCamera(serial, size=(1440, 1080)) for serial in ("101", "102")))
    usb_memory.LIMIT_FILE.write_text("16\n")
    with pytest.raises(DeviceError, match="need 60 MB of buffers, but usbfs_memory_mb is 16"):
        bench.rig(flir()).__enter__()
    assert bench.pyspin.started == []
    assert usb_memory.LIMIT_FILE.read_text() == "16\n"
    for enough in ("1000", "0"):
        usb_memory.LIMIT_FILE.write_text(enough)
        with bench.rig(flir()) as rig:
            assert len(rig.states) == 2


# https://github.com/jbhunt/parallel-pyspin/issues/3
@pytest.mark.parametrize("ending", [KeyboardInterrupt, DeviceError])
def test_no_handle_is_left_in_a_traceback_when_the_system_is_released(bench, ending):
    (camera,) = bench.plug_in(FlirCamera("101"))

    def fail(camera):
        raise bench.pyspin.SpinnakerException("lost", -1010) if ending is DeviceError else ending

    with pytest.raises(ending), bench.rig(flir(["101"])) as rig, rig.streaming():
        bench.pyspin.check_cable = fail
        try:
            rig.cameras["101"].grab(1)
        finally:
            del bench.pyspin.check_cable
    assert (bench.pyspin.instances, camera.streaming) == (0, False)


def test_the_stand_in_refuses_to_release_a_referenced_camera(bench):
    bench.plug_in(FlirCamera("101"))
    system = bench.pyspin.System.GetInstance()
    cameras = system.GetCameras()
    handle = cameras.GetBySerial("101")
    cameras.Clear()
    with pytest.raises(bench.pyspin.SpinnakerException, match="-1004"):
        system.ReleaseInstance()
    del handle
    system.ReleaseInstance()
    bench.pyspin.abuses.clear()


# https://github.com/labscript-suite/labscript-devices/pull/116
def test_buffers_are_counted_manually_and_the_sdk_version_is_recorded(bench):
    (camera,) = bench.plug_in(FlirCamera("101"))
    with bench.rig(flir(["101"])) as rig:
        state = rig.states["101"]
    assert camera.stream["StreamBufferHandlingMode"] == "OldestFirst"
    assert camera.stream["StreamBufferCountManual"] == state.buffer_count > 3
    assert state.details["Spinnaker"] == "4.2.0.88"


# https://github.com/Teledyne-MV/Spinnaker-Examples/issues/4
def test_a_pyspin_built_for_another_numpy_is_explained(bench, monkeypatch):
    failing = "raise ImportError('numpy.core.multiarray failed to import')"
    (bench.folder / "PySpin.py").write_text(failing)
    monkeypatch.syspath_prepend(bench.folder)
    monkeypatch.delitem(sys.modules, "PySpin", raising=False)
    with pytest.raises(DeviceError, match=r"pip install numpy==1\.26\.4"):
        bench.rig(flir()).__enter__()


@pytest.mark.parametrize("module", [None, types.ModuleType("PySpin")], ids=["absent", "spinner"])
def test_without_the_sdk_one_message_says_where_to_get_it(bench, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "PySpin", module)
    with pytest.raises(DeviceError) as refusal:
        bench.rig(flir()).__enter__()
    assert str(refusal.value).count("Install Teledyne's Spinnaker SDK") == 1
