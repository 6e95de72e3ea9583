"""Run a take on an open rig: move, trigger, pair, count. Storing the frames is the caller's part.

The host sends the next trigger only when every camera has answered the last, or its time is up.
So no camera is triggered faster than it can go, and a slow disk slows the take and loses nothing.
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from stenope.capture.devices import Frame
from stenope.capture.inbox import Inbox
from stenope.capture.live_counts import LiveCounts
from stenope.capture.pairing import Answer, FiredPairer, OrderedPairer, Pairer, PulsePairer
from stenope.capture.rig import Rig
from stenope.capture.tally import REPEATED, STRAY, Tally
from stenope.formats.session import FrameRecord
from stenope.model.errors import CancelledError, DeviceError
from stenope.model.progress import Progress, silent

Store = Callable[[FrameRecord, Mapping[str, np.ndarray]], None]
"""Takes each camera's answer to each trigger, with the parts of its frame if that was kept."""

_SILENT_TRIGGERS = 10
_MOST_FRAMES_UNPAIRED = 100
_GRACE_S = 0.5
_TICK_S = 0.05
_PROGRESS_EVERY_S = 0.05
# Under an external trigger, frames that come this soon may be of a pulse that some cameras missed.
_START_MARGIN_S = 0.05


@dataclass(frozen=True)
class TakePlan:
    """The triggers of a take.

    Attributes:
        repeats: at each stop, or in all; None to go on until stopped, even if a camera is silent.
        stops_mm: where the rail goes; with none it stays where it is.
        triggers: where given, the take ends after this many in all.
        times_s: where given, no trigger is sent before its time from the first.
        amend: may change each frame's record before it is counted and stored.
        interval_s: the least time between triggers. Outside pulses that come sooner are not used.
    """

    repeats: int | None
    stops_mm: Sequence[float] = ()
    triggers: int | None = None
    times_s: Sequence[float] = ()
    amend: Callable[[FrameRecord], FrameRecord] | None = None
    interval_s: float = 0.0

    @property
    def total(self) -> float:
        """The number of triggers."""
        planned = math.inf if self.repeats is None else self.repeats * (len(self.stops_mm) or 1)
        return planned if self.triggers is None else min(planned, self.triggers)


@dataclass
class TakeMonitor:
    """How an operator follows and stops a take.

    Attributes:
        progress: is told the step, with the count of lost frames.
        stop: set it from any thread to end the take early. To halt a move at once, also call the
            rail's ``stop``.
        latest: each camera's newest whole frame, for a preview to read whenever it likes. Nothing
            waits for the reader, so no preview costs a recorded frame.
        counts: how the take stands, for anyone to read in the same way.
        awaits_source: wait for an outside source's first pulse until stopped, with no timeout.
    """

    progress: Progress = silent
    stop: threading.Event = field(default_factory=threading.Event)
    latest: dict[str, Frame] = field(default_factory=dict)
    counts: LiveCounts = field(default_factory=LiveCounts)
    awaits_source: bool = False


def collect(rig: Rig, triggers: int | None, watch: TakeMonitor | None = None) -> Tally:
    """Trigger an open rig where it stands and store nothing: a test of sync, or a live preview."""
    run = TakeRun(rig, TakePlan(triggers), lambda record, parts: None, watch or TakeMonitor())
    run.run()
    return run.tally


class TakeRun:
    """One take. However it ends, every frame that came has been handed to ``store``.

    Attributes:
        tally: the counts so far.
        stopped: whether the operator ended it early.
    """

    def __init__(self, rig: Rig, plan: TakePlan, store: Store, watch: TakeMonitor) -> None:
        self.tally = Tally(rig.cameras)
        self.stopped = False
        self._rig, self._plan, self._store, self._watch = rig, plan, store, watch
        self._trigger = rig.config.trigger
        self._earlier_triggers = 0
        self._stop: int | None = None
        self._position_m: float | None = None
        self._first_sent_ns: int | None = None
        self._last_sent_ns: int | None = None
        self._heard_at = dict.fromkeys(rig.cameras, 0)
        self._heard = False
        self._reported_s = -math.inf

    def run(self) -> None:
        """Take the frames. Ctrl-C counts as a stop."""
        try:
            if self._plan.stops_mm:
                self._visit_stops()
            else:
                self._burst(self._plan.total)
        except (CancelledError, KeyboardInterrupt):
            self.stopped = True
            return
        self._check_heard(self._earlier_triggers, self._earlier_triggers)

    def _visit_stops(self) -> None:
        rail, plan = self._rig.rail, self._plan
        assert rail is not None
        assert plan.repeats is not None
        if not rail.homed():
            self._watch.progress("Homing the rail", 0.0)
            rail.home()
        for stop_mm in plan.stops_mm:
            rail.check_within_limits(stop_mm)
        for stop, stop_mm in enumerate(plan.stops_mm):
            if self._earlier_triggers >= plan.total:
                break
            self._stop = stop
            self._report(None)
            self._position_m = round(rail.move_to(stop_mm) / 1000, 12)
            self._burst(min(plan.repeats, plan.total - self._earlier_triggers))

    def _burst(self, triggers: float) -> None:
        """Stream for some triggers. Between bursts the cameras rest, whatever their line does."""
        with _ctrl_c_sets(self._watch.stop), self._rig.streaming():
            pairer, inbox = self._pairer(triggers), Inbox(self._rig.cameras)
            try:
                self._take_frames(pairer, inbox, triggers)
            except (CancelledError, DeviceError):
                self._let_last_set_arrive(pairer, inbox)
                raise
            finally:
                self._wind_up(pairer, inbox)
        if self._trigger.mode == "external" and pairer.triggers < triggers:
            raise DeviceError(
                f"Only {pairer.triggers} of {triggers:g} trigger pulses were seen. Check the "
                f"source, or raise trigger.timeout_s from {self._trigger.timeout_s:g} s."
            )

    def _take_frames(self, pairer: Pairer, inbox: Inbox, triggers: float) -> None:
        if self._trigger.mode == "external":
            self._await_pulses(pairer, inbox, triggers)
        else:
            self._send_triggers(pairer, inbox, triggers)
        owed = [ledger.open for ledger in pairer.ledgers.values()]
        self._listen(pairer, inbox, self._patience_s, lambda: not any(owed))

    def _let_last_set_arrive(self, pairer: Pairer, inbox: Inbox) -> None:
        deadline_s = time.monotonic() + min(self._patience_s, _GRACE_S)
        while any(map(pairer.awaits, self._rig.cameras)) and time.monotonic() < deadline_s:
            if delivery := inbox.get(_TICK_S):
                self._receive(pairer, *delivery)

    def _pairer(self, triggers: float) -> Pairer:
        shared = (self._rig.cameras, self._patience_s, self._answer)
        if self._trigger.mode == "external":
            ready_ns = time.perf_counter_ns() + round((self._exposure_s + _START_MARGIN_S) * 1e9)
            return PulsePairer(
                *shared,
                wanted=triggers,
                ready_ns=ready_ns,
                rate_hz=self._trigger.rate_hz,
                interval_s=self._plan.interval_s,
            )
        if self._trigger.mode == "free":
            return OrderedPairer(*shared)
        return FiredPairer(*shared, software=self._trigger.mode == "software")

    def _send_triggers(self, pairer: Pairer, inbox: Inbox, triggers: float) -> None:
        while pairer.triggers < triggers:
            self._listen(pairer, inbox, self._until_due_s(pairer), lambda: False)
            sent_ns = self._last_sent_ns = time.perf_counter_ns()
            self._first_sent_ns = self._first_sent_ns or sent_ns
            try:
                self._rig.fire()
            finally:
                # Some cameras may have exposed before one of them failed.
                pairer.expect(sent_ns, time.perf_counter_ns())
            answered = partial(_answered, pairer, list(self._rig.cameras))
            self._listen(pairer, inbox, self._patience_s, answered)
            if self._plan.repeats is not None:
                self._check_heard(self._earlier_triggers + pairer.triggers, _SILENT_TRIGGERS)

    def _await_pulses(self, pairer: Pairer, inbox: Inbox, triggers: float) -> None:
        quiet_s = self._patience_s + 1 / (self._trigger.rate_hz or math.inf)
        # Frames that arrive so unevenly that no pulse can be told must not be awaited for ever.
        frames_left = _MOST_FRAMES_UNPAIRED * len(self._rig.cameras)
        self._heard = False
        self._listen(
            pairer, inbox, math.inf if self._watch.awaits_source else quiet_s, lambda: self._heard
        )
        while self._heard and pairer.triggers < triggers and frames_left:
            self._heard = False
            self._listen(pairer, inbox, quiet_s, lambda: self._heard)
            frames_left -= not pairer.triggers

    def _until_due_s(self, pairer: Pairer) -> float:
        if self._first_sent_ns is None or self._last_sent_ns is None:
            return 0.0
        interval_s = max(1 / (self._trigger.rate_hz or math.inf), self._plan.interval_s)
        due_ns = self._last_sent_ns + 1e9 * interval_s
        if self._plan.times_s:
            time_s = self._plan.times_s[self._earlier_triggers + pairer.triggers]
            due_ns = max(due_ns, self._first_sent_ns + time_s * 1e9)
        return max(due_ns - time.perf_counter_ns(), 0) / 1e9 + pairer.pause_s

    def _listen(self, pairer: Pairer, inbox: Inbox, for_s: float, done: Callable[[], bool]) -> None:
        """Pair the frames that come, until ``done`` or for a time."""
        deadline_s = time.monotonic() + for_s
        # Frames that are waiting when the time is up did come in time; the host was busy.
        overtime = 2 * len(self._rig.cameras)
        while not done() and overtime:
            self._report(pairer)
            if inbox.failure is not None:
                raise inbox.failure
            left_s = deadline_s - time.monotonic()
            if delivery := inbox.get(min(left_s, _TICK_S)):
                self._receive(pairer, *delivery)
                overtime -= left_s <= 0
            elif left_s <= 0:
                return

    def _receive(self, pairer: Pairer, camera: str, frame: Frame) -> None:
        self._heard_at[camera] = self._earlier_triggers + max(pairer.triggers, 1)
        self._heard = True
        if frame.complete:
            self._watch.latest[camera] = frame
        pairer.receive(camera, frame)

    def _wind_up(self, pairer: Pairer, inbox: Inbox) -> None:
        # No thread may be inside a camera when it is stopped, whatever becomes of the frames.
        for camera, frame in list(inbox.close()):
            self._receive(pairer, camera, frame)
        pairer.finish()
        self.tally.close()
        self._earlier_triggers += pairer.triggers
        for name, ledger in pairer.ledgers.items():
            self.tally.cameras[name].update({REPEATED: ledger.repeated, STRAY: ledger.stray})
        self._watch.counts = LiveCounts.of(self.tally, self._earlier_triggers, None)

    def _answer(self, answer: Answer) -> None:
        frame, state = answer.frame or Frame({}), self._rig.states[answer.camera]
        self._first_sent_ns = self._first_sent_ns or answer.trigger.sent_ns
        record = FrameRecord(
            device=answer.camera,
            trigger=self._earlier_triggers + answer.trigger.number,
            repeat=answer.trigger.number,
            status=answer.status,
            stop=self._stop,
            time_s=round((answer.trigger.sent_ns - self._first_sent_ns) / 1e9, 6),
            frame_id=frame.frame_id,
            timestamp_ns=frame.timestamp_ns,
            exposure_us=state.exposure_us if frame.exposure_us is None else frame.exposure_us,
            gain_db=state.gain_db if frame.gain_db is None else frame.gain_db,
            metadata_from_frame=frame.metadata_from_frame,
            rail_position_m=self._position_m,
            temperature_c=frame.temperature_c,
        )
        if self._plan.amend is not None:
            record = self._plan.amend(record)
        self._store(record, frame.parts)
        self.tally.count(record.device, record.trigger, record.status, record.timestamp_ns)

    def _check_heard(self, triggers: int, last: int) -> None:
        """Raise for the cameras that have sent nothing at all for the last of the triggers."""
        cameras = self._rig.cameras
        mute = [str(cameras[name]) for name, at in self._heard_at.items() if at <= triggers - last]
        if mute and triggers:
            which = "the trigger" if last == 1 else f"any of the last {last} triggers"
            raise DeviceError(
                f"{', '.join(mute)} sent no frame within {self._trigger.timeout_s:g} s of {which}. "
                "Check the cable, the trigger wiring, and the bandwidth of a shared link."
            )

    def _report(self, pairer: Pairer | None) -> None:
        if self._watch.stop.is_set():
            raise CancelledError("The take was stopped.")
        if time.monotonic() - self._reported_s < _PROGRESS_EVERY_S:
            return
        self._reported_s = time.monotonic()
        counts = self._watch.counts = LiveCounts.of(self.tally, self._earlier_triggers, pairer)
        plan, done, lost = self._plan, counts.triggers, counts.lost_frames
        if self._stop is not None:
            step = f"Stop {self._stop + 1} of {len(plan.stops_mm)}"
        else:
            step = f"Trigger {done}" + ("" if plan.repeats is None else f" of {plan.total}")
        self._watch.progress(f"{step}, {lost} dropped", done / max(plan.total, 1))

    @property
    def _exposure_s(self) -> float:
        return max(state.exposure_us or 0 for state in self._rig.states.values()) / 1e6

    @property
    def _patience_s(self) -> float:
        return self._exposure_s + self._trigger.timeout_s


@contextmanager
def _ctrl_c_sets(stop: threading.Event) -> Iterator[None]:
    """Turn a first Ctrl-C into a stop, so that it cannot strike while a frame is in hand."""
    usual = signal.default_int_handler
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def ask_to_stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stop.set()

    signal.signal(signal.SIGINT, ask_to_stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _answered(pairer: Pairer, owing: list[str]) -> bool:
    """Strike cameras off the end of ``owing`` as they answer, and return whether all have."""
    while owing and not pairer.awaits(owing[-1]):
        owing.pop()
    return not owing
