"""Where real cameras differ from what one would assume. Each fact is from the vendor's material."""

import csv
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stenope.capture.devices import IMAGE
from stenope.capture.drivers import ptp
from stenope.capture.takes import collect
from stenope.model.errors import DeviceError
from tests.capture.drivers.camera_models import Feature, FlirCamera, choice
from tests.capture.drivers.rigs import flir, shoot

ELECTION = Path(__file__).with_name("ptp_election.csv")


def test_actions_leave_by_the_ports_of_the_rigs_cameras_alone(bench):
    cameras = bench.plug_in(*(FlirCamera(serial, gige=True) for serial in ("101", "102", "103")))
    cameras[1].port, cameras[2].port = 2, 0
    with bench.rig(flir(trigger={"mode": "action"})) as rig, rig.streaming():
        first, second = shoot(rig)
    assert first.timestamp_ns == second.timestamp_ns
    assert bench.pyspin.action_ports == {1, 2}


def test_a_failed_start_is_reported_and_the_camera_is_not_told_to_stop(bench):
    _, camera = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    camera.cannot_start = True
    with bench.rig(flir()) as rig:
        with pytest.raises(DeviceError, match=r"Camera 102 could not start.*-1003"):
            collect(rig, 1)
        assert rig.cameras["102"].grab(0) is None
        camera.cannot_start = False
        assert collect(rig, 2).complete_sets == 2


@pytest.mark.parametrize("order", [("first", "second"), ("second", "first")])
def test_the_recorded_election_of_two_real_clocks_ends_in_a_working_rig(bench, monkeypatch, order):
    """``record_election.py`` recorded it from linuxptp 3.1.1. Both are master for four seconds."""
    rows = list(csv.DictReader(ELECTION.read_text().splitlines()))
    cameras = bench.plug_in(FlirCamera("101", gige=True), FlirCamera("102", gige=True))
    clock, seen = SimpleNamespace(now_s=0.0), []

    def sleep(seconds):
        clock.now_s += seconds
        row = [row for row in rows if float(row["time_s"]) <= clock.now_s][-1]
        for camera, name in zip(cameras, order, strict=True):
            camera.ptp_states = [row[f"{name}_state"]]
            camera.ptp_offset_ns = int(row[f"{name}_offset_ns"])
        seen.append(sorted(camera.ptp_states[0] for camera in cameras))

    sleep(0)
    monkeypatch.setattr(ptp, "time", SimpleNamespace(monotonic=lambda: clock.now_s, sleep=sleep))
    with bench.rig(flir(trigger={"mode": "action"})) as rig:
        assert collect(rig, 3).complete_sets == 3
    assert ["Master", "Master"] in seen
    assert seen[-1] == ["Master", "Slave"]


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("LightSourcePreset", ("Daylight5000K", "Off")),
        ("BslLightSourcePreset", ("Daylight5000K", "Off")),
        ("LightSourceSelector", ("Daylight", "Off")),
        ("BslColorSpace", ("sRgb", "Off")),
        ("BslColorSpaceMode", ("sRGB", "RGB")),
    ],
)
def test_baslers_hidden_gamma_is_turned_off(bench, name, entries):
    (camera,) = bench.plug_in(FlirCamera("101"))
    camera.nodes.features[name] = choice(*entries)
    with bench.rig(flir(["101"])):
        assert camera.nodes[name] == entries[1]
    camera.nodes.features[name].writable = False
    with pytest.raises(DeviceError, match=f"{name} is still {entries[0]}"):
        bench.rig(flir(["101"])).__enter__()


SCENES = {
    "lit": lambda rng, shape: rng.integers(0, 4096, shape),
    "dark": lambda rng, shape: rng.poisson(3, shape),
    "flat": lambda rng, shape: rng.poisson(2000, shape),
    "clipped": lambda rng, shape: np.full(shape, 4095),
}


# https://github.com/AravisProject/aravis/issues/921
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("byte_order", "<>")
def test_sixteen_bits_are_read_in_the_order_that_they_came(bench, byte_order, scene):
    (camera,) = bench.plug_in(FlirCamera("101", older=True))
    camera.byte_order, camera.scene = byte_order, SCENES[scene]
    with bench.rig(flir(["101"], settings={"pixel_format": "Mono16"})) as rig, rig.streaming():
        pictures = [shoot(rig)[0].parts[IMAGE] for _ in range(2)]
    np.testing.assert_array_equal(pictures, camera.sent)


# https://github.com/AravisProject/aravis/issues/771
def test_no_trigger_is_sent_before_the_camera_is_armed(bench):
    (camera,) = bench.plug_in(FlirCamera("101"))
    camera.needs_arming(looks=3)
    with bench.rig(flir(["101"])) as rig:
        assert collect(rig, 3).complete_sets == 3


def test_an_original_blackfly_is_given_a_second_after_its_trigger_is_turned_on(bench):
    (camera,) = bench.plug_in(FlirCamera("101", True, True, model="Blackfly BFLY-PGE-31S4M"))
    camera.deaf_s = 1.0
    with bench.rig(flir(["101"])) as rig, rig.streaming():
        rig.fire()
    assert len(camera.sent) == 1
    assert time.monotonic() > camera.nodes.written_s["TriggerMode"] + 1


@pytest.mark.parametrize("ceiling", [4095, 4092], ids=["12 bits", "10 bits"])
def test_a_model_that_does_not_state_its_converter_shows_as_clipped(bench, ceiling):
    (camera,) = bench.plug_in(FlirCamera("101", older=True))
    camera.scene = lambda rng, shape: np.resize([ceiling, ceiling - 4 - ceiling % 4], shape)
    with bench.rig(flir(["101"])) as rig, rig.streaming():
        picture = shoot(rig)[0].parts[IMAGE]
    assert np.mean(picture >= (rig.states["101"].white_level or 65535)) == 0.5


def with_raw_gain(bench, model):
    (camera,) = bench.plug_in(FlirCamera("101", model=model))
    del camera.nodes.features["Gain"], camera.nodes.features["ChunkModeActive"]
    camera.nodes.features["GainRaw"] = Feature(36, low=36, high=512)
    return camera


@pytest.mark.parametrize(
    ("model", "settings", "raw"),
    [
        ("acA2040-25gm", {}, 127),  # The example in Basler's manual is 128 for 12.04 dB.
        ("acA1300-30gc", {}, 334),
        ("other", {"raw_gain": {"db_per_step": 0.1}}, 120),
        ("other", {"raw_gain": {"unity": 100}}, 398),
    ],
)
def test_a_raw_gain_is_set_and_recorded_in_decibels(bench, model, settings, raw):
    camera = with_raw_gain(bench, model)
    with bench.rig(flir(["101"], settings={"gain_db": 12} | settings)) as rig, rig.streaming():
        assert camera.nodes["GainRaw"] == rig.states["101"].details["GainRaw"] == raw
        assert shoot(rig)[0].gain_db == pytest.approx(12, abs=0.05)
        with pytest.raises(DeviceError, match="GainRaw cannot be"):
            rig.adjust(gain_db=900)
        assert camera.nodes["GainRaw"] == raw


def test_a_raw_gain_of_unknown_steps_is_not_guessed(bench):
    with_raw_gain(bench, "other")
    with pytest.raises(DeviceError, match="raw_gain: "):
        bench.rig(flir(["101"])).__enter__()


def test_white_balance_is_levelled_or_else_recorded_with_a_warning(bench):
    free, locked = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    locked.nodes.features["BalanceRatio"].writable = False
    with bench.rig(flir()) as rig:
        levelled, stuck = rig.states.values()
    assert [free.nodes.selected("BalanceRatio", colour) for colour in ("Red", "Blue")] == [1, 1]
    assert (levelled.details["BalanceRatioRed"], levelled.warnings) == (1, ())
    assert stuck.details["BalanceRatioBlue"] == 1.12
    assert "multiplies red by 1.12" in stuck.warnings[0]


def test_a_format_may_be_delivered_under_its_other_name(bench):
    (camera,) = bench.plug_in(FlirCamera("101"))
    camera.nodes.features["PixelFormat"] = choice("RGB8Packed")
    camera.scene = lambda rng, shape: rng.integers(0, 4096, (*shape, 3))
    with bench.rig(flir(["101"], settings={"pixel_format": "RGB8Packed"})) as rig, rig.streaming():
        np.testing.assert_array_equal(shoot(rig)[0].parts[IMAGE], camera.sent[0])
