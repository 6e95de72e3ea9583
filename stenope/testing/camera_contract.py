"""What every camera driver must do."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import IMAGE, RANGE, Frame
from stenope.capture.rig import Rig
from stenope.capture.rig_file import read_rig_file
from stenope.model.errors import DeviceError


def shoot(rig: Rig) -> list[Frame]:
    """Trigger a started rig once, and return each camera's frame."""
    rig.fire()
    frames = [camera.grab(_patience_s(rig)) for camera in rig.cameras.values()]
    assert all(frames), "a camera did not answer its trigger"
    return [frame for frame in frames if frame]


def _patience_s(rig: Rig) -> float:
    return rig.config.trigger.timeout_s + 10


class CameraContract:
    """Subclass this as ``Test…``, with a fixture ``rig_file`` that gives a rig of your cameras."""

    @pytest.fixture
    def closed_rig(self, rig_file: Path | str) -> Rig:
        config = read_rig_file(rig_file)
        if config.trigger.mode == "external":
            pytest.skip("the contract sends its own triggers: try the rig in software mode")
        return assemble_rig(config)

    @pytest.fixture
    def rig(self, closed_rig: Rig) -> Iterator[Rig]:
        with closed_rig:
            yield closed_rig

    def test_state_is_what_was_asked(self, rig: Rig) -> None:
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

    def test_each_trigger_gives_one_frame_as_the_state_describes(self, rig: Rig) -> None:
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

    def test_counters_and_clocks_move_on(self, rig: Rig) -> None:
        with rig.streaming():
            pairs = list(zip(shoot(rig), shoot(rig), strict=True))
        for first, second in pairs:
            triggered = rig.config.trigger.mode != "free"
            if first.frame_id is not None and second.frame_id is not None:
                step = second.frame_id - first.frame_id
                assert step < 0 or step == 1 or (step > 0 and not triggered)  # Below 0, it wrapped.
            if triggered and first.timestamp_ns is not None and second.timestamp_ns is not None:
                assert second.timestamp_ns > first.timestamp_ns

    def test_pixels_outlive_the_buffers_they_came_in(self, rig: Rig) -> None:
        with rig.streaming():
            kept = next(iter(shoot(rig)[0].parts.values()))
            original = kept.copy()
            for _ in range(11):
                shoot(rig)
        rig.close()
        np.testing.assert_array_equal(kept, original)

    def test_a_new_start_delivers_nothing_from_before(self, rig: Rig) -> None:
        with rig.streaming():
            rig.fire()
        with rig.streaming():
            assert all(camera.grab(0.03) is None for camera in rig.cameras.values())
            assert all(frame.complete for frame in shoot(rig))

    def test_one_thread_waits_while_another_triggers(self, rig: Rig) -> None:
        with rig.streaming(), ThreadPoolExecutor(len(rig.cameras)) as pool:
            waiting = [
                pool.submit(camera.grab, _patience_s(rig)) for camera in rig.cameras.values()
            ]
            rig.fire()
            frames = [future.result() for future in waiting]
        assert all(frame is not None and frame.complete for frame in frames)

    def test_exposure_changes_while_streaming_or_is_refused_by_name(self, rig: Rig) -> None:
        name, before = next(iter(rig.states.items()))
        with rig.streaming():
            try:
                rig.adjust(exposure_us=250)
            except DeviceError as refusal:
                assert re.search(f"(?i){re.escape(name)}.*exposure", str(refusal))
                assert rig.states[name].exposure_us == before.exposure_us
            else:
                assert rig.states[name].exposure_us == pytest.approx(250, abs=20)
                assert shoot(rig)[0].exposure_us in (None, pytest.approx(250, abs=20))
        assert rig.setting_faults() == []

    def test_an_impossible_gain_is_refused_and_changes_nothing(self, rig: Rig) -> None:
        before = {name: state.gain_db for name, state in rig.states.items()}
        with pytest.raises(DeviceError, match=r"(?i)gain"):
            rig.adjust(gain_db=900)
        assert {name: state.gain_db for name, state in rig.states.items()} == before
        assert rig.setting_faults() == []

    def test_closes_from_any_state_and_opens_again(self, closed_rig: Rig) -> None:
        closed_rig.close()
        with closed_rig:
            for camera in closed_rig.cameras.values():
                camera.stop()
                camera.start()
        closed_rig.close()
        with closed_rig, closed_rig.streaming():
            assert all(frame.complete for frame in shoot(closed_rig))
