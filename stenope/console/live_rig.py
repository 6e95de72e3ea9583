"""An open rig that previews whenever nothing else needs its cameras."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import CameraState, Frame
from stenope.capture.rail import Rail
from stenope.capture.rig import RefusedSettingError, Rig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.takes import TakeMonitor, TakePlan, TakeRun
from stenope.console import health
from stenope.console.questions import Questions
from stenope.console.wording import explain, for_page, refusal_of
from stenope.model.errors import CancelledError, DeviceError, InputError
from stenope.model.progress import Progress

PREVIEW_RATE_HZ = 10.0
_UNWATCHED_S = 3.0


class LiveRig:
    """The rig of a rig file, shared between a preview and one other user at a time.

    The preview runs only while somebody asks for frames, and has ended before ``exclusive`` lets
    anyone else at the cameras.

    Attributes:
        latest: each camera's newest frame, from the preview or from a take.
        fault: why the rig is not open, or why its preview ended.
        questions: what a manual rail is waiting to be told.
        recording: the purpose of the take that has the cameras.
    """

    def __init__(self, rig_file: Path) -> None:
        self.config = read_rig_file(rig_file)
        self.latest: dict[str, Frame] = {}
        self.fault: str | None = None
        self.questions = Questions()
        self.recording: str | None = None
        self._file = rig_file
        self._rig: Rig | None = None
        self._adjusted: dict[str, float] = {}
        self._subject = "scene"
        self._watch = TakeMonitor()
        self._listening_since_ns: int | None = None
        self._cameras_in_use, self._adjusting = threading.Lock(), threading.Lock()
        self._preview_rate_hz = PREVIEW_RATE_HZ
        self._watched_s = 0.0
        self._wanted = threading.Event()

    @property
    def rig(self) -> Rig:
        """The open rig."""
        if (rig := self._rig) is None:
            raise DeviceError("The rig is not open. Mend its faults, and press Reconnect.")
        return rig

    @property
    def rail(self) -> Rail:
        """The open rig's rail."""
        if (rail := self.rig.rail) is None:
            raise InputError(f"{self._file} has no rail. Add one, and reconnect.")
        return rail

    @property
    def states(self) -> dict[str, CameraState]:
        """Each camera's settings as read back; none while the rig is not open."""
        return rig.states.copy() if (rig := self._rig) else {}

    @contextmanager
    def exclusive(self, recording: str | None = None) -> Iterator[None]:
        """End the preview and hold the cameras, whose settings stay as they are meanwhile."""
        with self._adjusting:
            self._wanted.set()
            self._cameras_in_use.acquire()
            self._wanted.clear()
            self.recording, self._listening_since_ns = recording, None
            try:
                yield
            finally:
                self.recording = self._listening_since_ns = None
                self._show(self._subject)
                self._cameras_in_use.release()

    @contextmanager
    def reopening(self) -> Iterator[Rig]:
        """Close the rig, yield it as its file now describes it, and then open it.

        Exposure and gain stay as the operator last set them.
        """
        with self.exclusive():
            self._release()
            try:
                self.config = read_rig_file(self._file)
                rig = assemble_rig(self.config, self.questions.ask)
                rig.asked = {k: v.model_copy(update=self._adjusted) for k, v in rig.asked.items()}
                try:
                    yield rig
                finally:
                    self._rig = rig.__enter__()
            except Exception as error:
                self.fault = None if self._rig else explain(error)
                raise

    def close(self) -> None:
        """Let go of every device."""
        with self.exclusive():
            self._release()

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> None:
        """Change every camera's exposure or gain, unless a take is being recorded."""
        if not self._adjusting.acquire(blocking=False):
            raise InputError("Exposure and gain stay as they are during a take. Wait for its end.")
        try:
            self.rig.adjust(exposure_us, gain_db)
            asked = {"exposure_us": exposure_us, "gain_db": gain_db}
            self._adjusted |= {key: value for key, value in asked.items() if value is not None}
        except RefusedSettingError as error:
            raise DeviceError(refusal_of(error, exposure_us, gain_db)) from error
        finally:
            self._adjusting.release()

    def set_up(self, purpose: str) -> None:
        """Say what stands before the rig between takes. Only a simulated rig needs telling."""
        self._subject = purpose
        if not self._adjusting.locked():
            self._show(purpose)

    def keep_previewing(self, rate_hz: float = PREVIEW_RATE_HZ) -> None:
        """Have the preview run for the next few seconds, if the cameras are free."""
        self._watched_s, self._preview_rate_hz = time.monotonic(), rate_hz
        if not self._wanted.is_set() and self._cameras_in_use.acquire(blocking=False):
            if self._rig is None or self.fault:
                self._cameras_in_use.release()
            else:
                threading.Thread(target=self._run_preview, name="Preview", daemon=True).start()

    def watch(self, progress: Progress, stop: threading.Event | None = None) -> TakeMonitor:
        """Begin the counts afresh, for a preview or a take. Stop ends its wait for a source."""
        self._listening_since_ns = self._listening_since_ns or time.perf_counter_ns()
        self._watch = TakeMonitor(
            progress, stop or threading.Event(), self.latest, awaits_source=True
        )
        return self._watch

    def halt(self) -> None:
        """Stop the rail, if there is one. It waits for nothing, and may be called at any moment."""
        self.questions.call_off()
        if (rig := self._rig) and rig.rail:
            rig.rail.stop()

    def summary(self) -> dict[str, Any]:
        """Return the state of every device, as plain values."""
        rig, counts, fault = self._rig, self._watch.counts, self.fault
        if self._listening_since_ns is None:  # Nothing is being lost while nothing is triggered.
            counts = replace(counts, causes={})
        cameras = [
            {"name": entry.label, "serial": entry.serial, "state": "closed"}
            for entry in self.config.cameras
        ]
        for camera in cameras:
            if rig and (name := camera["name"]) in rig.states:
                camera |= health.camera_summary(rig, name, self.latest.get(name), counts, fault)
        asking = {"question": self.questions.current}
        return {
            "open": rig is not None,
            "fault": fault and for_page(fault),
            "notices": health.loss_notices(counts),
            "awaiting_pulses": self._awaits_pulses() and not counts.causes,
            "recording": self.recording,
            "cameras": cameras,
            "sync": {
                "sets": counts.triggers,
                "dropped": counts.lost_frames,
                "skew_us": counts.skew_us,
            }
            if counts.lost
            else None,
            "rail": rig and rig.rail and health.rail_summary(rig.rail) | asking,
        }

    def _awaits_pulses(self) -> bool:
        trigger, since_ns = self.config.trigger, self._listening_since_ns
        # The cameras rest while a rail moves, so only the first pulse of its take is missed.
        moving = self.recording and self.config.rail and self._watch.counts.triggers
        if trigger.mode != "external" or since_ns is None or moving:
            return False
        return self._silent_s(since_ns) >= trigger.timeout_s + 1 / (trigger.rate_hz or math.inf)

    def _run_preview(self) -> None:
        rate_hz, started_ns = self._preview_rate_hz, time.perf_counter_ns()

        def end_when_unwanted(step: str, share: float) -> None:
            unwatched = time.monotonic() - self._watched_s > _UNWATCHED_S
            if unwatched or self._wanted.is_set() or rate_hz != self._preview_rate_hz:
                raise CancelledError("The preview gives way.")

        is_external, source_is_idle = self.config.trigger.mode == "external", False
        try:
            plan = TakePlan(None, interval_s=0 if is_external else 1 / rate_hz)
            TakeRun(self.rig, plan, lambda *frame: None, self.watch(end_when_unwanted)).run()
        except Exception as error:
            # A source that runs only for takes is no fault. A lost camera fails before the timeout.
            silent = self._silent_s(started_ns) >= self.config.trigger.timeout_s
            source_is_idle = is_external and silent and isinstance(error, DeviceError)
            self.fault = None if source_is_idle else explain(error)
        finally:
            if not source_is_idle:
                self._listening_since_ns = None
            self._cameras_in_use.release()

    def _silent_s(self, since_ns: int) -> float:
        arrivals_ns = (frame.arrived_ns for frame in self.latest.copy().values())
        return (time.perf_counter_ns() - max([since_ns, *arrivals_ns])) / 1e9

    def _show(self, purpose: str) -> None:
        if rig := self._rig:
            rig.announce_take(purpose)

    def _release(self) -> None:
        rig, self._rig = self._rig, None
        self.fault, self._watch = None, TakeMonitor()
        self.latest.clear()
        if rig is not None:
            rig.close()
