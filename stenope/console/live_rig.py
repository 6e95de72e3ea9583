"""An open rig that previews whenever nothing else needs its cameras."""

import copy
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import CameraState, Frame
from stenope.capture.rail import Rail
from stenope.capture.rig import Rig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.takes import Plan, TakeRun, Watch
from stenope.capture.tally import Tally
from stenope.console.jobs import explain
from stenope.formats.session import Status
from stenope.model.errors import CancelledError, DeviceError, InputError

PREVIEW_RATE_HZ = 10.0
_UNWATCHED_S = 3.0
_LOST = set(Status) - {Status.OK, Status.LATE}


class LiveRig:
    """The rig of a rig file, shared between a preview and one other user at a time.

    The preview runs only while somebody asks for frames, and has ended before ``exclusive`` lets
    anyone else at the cameras.

    Attributes:
        latest: each camera's newest frame, from the preview or from a take.
        tally: of the preview or take that ran last.
        fault: why the rig is not open, or why its preview ended.
        question: what a manual rail is waiting to be told.
        recording: the purpose of the take that has the cameras.
    """

    def __init__(self, rig_file: Path) -> None:
        self.config = read_rig_file(rig_file)
        self.latest: dict[str, Frame] = {}
        self.tally: Tally | None = None
        self.fault: str | None = None
        self._source_idle_ns: int | None = None
        self.question: str | None = None
        self.recording: str | None = None
        self._file = rig_file
        self._rig: Rig | None = None
        self._adjusted: dict[str, float] = {}
        self._subject = "scene"
        self._answers: queue.Queue[str | None] = queue.Queue()
        self._cameras_in_use, self._adjusting = threading.Lock(), threading.Lock()
        self._preview_rate_hz = PREVIEW_RATE_HZ
        self._watched_s = 0.0
        self._wanted = threading.Event()

    @property
    def rig(self) -> Rig:
        """The open rig."""
        if (rig := self._rig) is None:
            raise DeviceError("The rig is not open. Mend its faults, and reconnect.")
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
            self.recording = recording
            try:
                yield
            finally:
                self.recording = None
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
                rig = assemble_rig(self.config, self._ask)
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

    def answer(self, text: str | None) -> None:
        """Answer the manual rail's question, or with None refuse to."""
        if self.question is not None:
            self.question = None
            self._answers.put(text)

    def halt(self) -> None:
        """Stop the rail, if there is one. It waits for nothing, and may be called at any moment."""
        self.answer(None)
        if (rig := self._rig) and rig.rail:
            rig.rail.stop()

    def summary(self) -> dict[str, Any]:
        """Return the state of every device, as plain values."""
        rig, tally = self._rig, self.tally
        return {
            "open": rig is not None,
            "fault": self.fault,
            "awaiting_pulses": (self._source_idle_ns or 0) > self._heard_ns(),
            "recording": self.recording,
            "cameras": [self._camera(entry.label, entry.serial) for entry in self.config.cameras],
            "sync": tally
            and {"sets": tally.triggers, "dropped": tally.lost_frames, "skew_us": tally.skew_us},
            "rail": rig and rig.rail and _rail_summary(rig.rail) | {"question": self.question},
        }

    def _camera(self, name: str, serial: str) -> dict[str, Any]:
        rig, tally, frame = self._rig, self.tally, self.latest.get(name)
        about: dict[str, Any] = {"name": name, "serial": serial, "state": "closed"}
        if rig is None or name not in rig.states:
            return about
        asked, state = rig.asked[name], rig.states[name]
        dropped = sum(tally.cameras[name][one.value] for one in _LOST) if tally else 0
        lost = self.fault is not None and f"{rig.cameras[name]} " in self.fault.replace(",", " ")
        return about | {
            "state": "lost" if lost else "dropping" if dropped else "ok",
            "model": state.model,
            "format": f"{state.region.width}×{state.region.height} {state.pixel_format}",
            "exposure_us": {"asked": asked.exposure_us, "read": state.exposure_us},
            "gain_db": {"asked": asked.gain_db, "read": state.gain_db},
            "temperature_c": (frame and frame.temperature_c) or state.temperature_c,
            "dropped": dropped,
        }

    def _run_preview(self) -> None:
        rate_hz, started_ns = self._preview_rate_hz, time.perf_counter_ns()

        def end_when_unwanted(step: str, share: float) -> None:
            unwatched = time.monotonic() - self._watched_s > _UNWATCHED_S
            if unwatched or self._wanted.is_set() or rate_hz != self._preview_rate_hz:
                raise CancelledError("The preview gives way.")

        try:
            watch = Watch(end_when_unwanted, latest=self.latest)
            run = TakeRun(paced(self.rig, rate_hz), Plan(None), lambda *frame: None, watch)
            self.tally = run.tally
            run.run()
        except Exception as error:
            # A source that runs only for takes is no fault. A lost camera fails before the timeout.
            trigger, now_ns = self.config.trigger, time.perf_counter_ns()
            silent_s = (now_ns - max(started_ns, self._heard_ns())) / 1e9
            idle = trigger.mode == "external" and silent_s >= trigger.timeout_s
            if idle and isinstance(error, DeviceError):
                self._source_idle_ns, self.tally = now_ns, None
            else:
                self.fault = explain(error)
        finally:
            self._cameras_in_use.release()

    def _heard_ns(self) -> int:
        return max((frame.arrived_ns for frame in self.latest.copy().values()), default=0)

    def _show(self, purpose: str) -> None:
        if rig := self._rig:
            rig.announce_take(purpose)

    def _release(self) -> None:
        rig, self._rig = self._rig, None
        self.fault = self.tally = self._source_idle_ns = None
        self.latest.clear()
        if rig is not None:
            rig.close()

    def _ask(self, question: str) -> str:
        self.question = question
        if (answer := self._answers.get()) is None:
            raise CancelledError("The move was called off.")
        return answer


def paced(rig: Rig, rate_hz: float) -> Rig:
    """Return the same open devices, triggered no faster than this. An outside source rules."""
    trigger = rig.config.trigger
    if trigger.mode == "external" or rate_hz >= (trigger.rate_hz or float("inf")):
        return rig
    slower = copy.copy(rig)
    trigger = trigger.model_copy(update={"rate_hz": rate_hz})
    slower.config = rig.config.model_copy(update={"trigger": trigger})
    return slower


def _rail_summary(rail: Rail) -> dict[str, Any]:
    about = {"manual": rail.config.by_hand, "stops_mm": rail.config.positions_mm}
    try:
        # A rail that has not been homed reports a position that means nothing.
        position_mm = rail.position_mm() if rail.homed() else None
        return about | {"position_mm": position_mm, "limits_mm": rail.limits_mm(), "fault": None}
    except DeviceError as error:
        return about | {"position_mm": None, "limits_mm": (None, None), "fault": str(error)}
