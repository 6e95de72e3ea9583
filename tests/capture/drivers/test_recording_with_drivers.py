"""From a rig file to a session, through the real drivers."""

import _thread
import io
import threading
import time

import numpy as np
import pytest

from stenope.formats.session import Session
from tests.capture.drivers.camera_models import FlirCamera
from tests.capture.drivers.rail_stand_ins import ZaberStage
from tests.capture.drivers.rigs import flir, free_genicam, triggered_genicam, zaber


@pytest.fixture
def capture(stenope, bench):
    def capture(values, frames):
        session = bench.folder / "session"
        outcome = stenope("capture", bench.file(values), "-o", session, "--frames", frames)
        assert (session / "takes").exists(), outcome.err
        return Session(session).take("scene-1")

    return capture


def pixels(take, view):
    return [take.read(frames[view]) for frames in take.instants.values() if view in frames]


def test_a_wired_array_stores_what_each_sensor_sent_but_for_a_spoilt_frame(bench, capture):
    primary, secondary = bench.plug_in(FlirCamera("101"), FlirCamera("102", first_id=500))
    primary.secondaries, secondary.spoil = [("Line2", secondary, "Line3")], 1
    take = capture(flir(trigger={"mode": "wired"}), 4)
    np.testing.assert_array_equal(pixels(take, "101"), primary.sent)
    np.testing.assert_array_equal(pixels(take, "102"), secondary.sent[1:])
    assert list(next(iter(take.instants.values()))) == ["101"]
    assert (take.devices["101"].bayer, take.devices["101"].white_level) == ("RGGB", 65520)


def test_external_pulses_are_recorded_in_sets(bench, capture):
    cameras = bench.plug_in(FlirCamera("101"), FlirCamera("102"))
    done, pulses = threading.Event(), []

    def generate():
        while not done.wait(0.1):
            if all(camera.streaming for camera in cameras):
                pulses.append(time.perf_counter_ns())
                for camera in cameras:
                    camera.triggered("Line3", camera.clock_ns + pulses[-1])

    threading.Thread(target=generate, daemon=True).start()
    try:
        take = capture(flir(trigger={"mode": "external", "rate_hz": 10}), 3)
    finally:
        done.set()
    sets = [frames for frames in take.instants.values() if len(frames) == 2]
    assert sets
    assert all(frames["101"].frame_id == frames["102"].frame_id for frames in sets)


def test_a_zaber_rail_records_the_positions_read_back(bench, capture):
    pytest.importorskip("zaber_motion")
    bench.plug_in(FlirCamera("101"))
    with ZaberStage() as stage:
        take = capture(flir(["101"], kind="rail", rail=zaber(stage, stops_mm=[10.0002, 15])), 2)
    assert [view.rail_position_m for view in take.views.values()] == [0.010, 0.015]
    assert [len(frames) for frames in take.instants.values()] == [2, 2]


def test_ctrl_c_halts_the_carriage_and_keeps_the_finished_views(capture):
    pytest.importorskip("zaber_motion")
    with ZaberStage() as stage:

        def interrupt_the_second_move():
            while 140 not in stage.targets_mm:
                time.sleep(0.005)
            _thread.interrupt_main()

        values = free_genicam("rail", rail=zaber(stage, stops_mm=[0, 140], speed_mm_s=0.01))
        stage.carriage.go(0, 1e9)
        threading.Thread(target=interrupt_the_second_move, daemon=True).start()
        take = capture(values, 1)
        assert not stage.carriage.moving
        assert stage.carriage.position < stage.carriage.targets[-1] / 2
    assert [len(frames) for frames in take.instants.values()] == [1]


def test_a_manual_rail_asks_in_the_terminal(bench, capture, monkeypatch):
    bench.plug_in(FlirCamera("101"))
    monkeypatch.setattr("sys.stdin", io.StringIO("\n19.5\n"))
    rail = {"driver": "manual", "stops_mm": [10, 20], "settle_s": 0}
    take = capture(flir(["101"], kind="rail", rail=rail), 1)
    assert [view.rail_position_m for view in take.views.values()] == [0.010, 0.0195]


def test_triggered_genicam_cameras_give_complete_sets(capture):
    take = capture(triggered_genicam(), 3)
    assert [len(frames) for frames in take.instants.values()] == [2, 2, 2]


def test_a_free_running_tof_camera_is_read_back_in_metres(capture):
    take = capture(free_genicam("tof"), 3)
    assert len(take.instants) == 3
    frame = next(iter(take.instants.values()))["0"]
    assert np.nanmax(take.read_tof(frame).range_m) == pytest.approx(
        take.read(frame, "range").max() / 1000
    )
