"""Pairing when the lab's own source sends the pulses, and only the frames tell of them.

Each camera's clock is set against the host's by its quickest deliveries: a frame may be held up
on its way, but never hurried. Frames whose corrected times agree then answer one pulse. This asks
that the cameras' quickest deliveries differ by under a third of the time between pulses.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from stenope.capture.devices import Frame
from stenope.capture.pairing.ledger import (
    CLOCK_DRIFT,
    MEMORY,
    Answer,
    Pairer,
    clock_turned_back,
    counter_step,
)
from stenope.formats.session import Status
from stenope.model.errors import DeviceError

_SAME_PULSE_PERIODS = 1 / 3
_UNKNOWN_PERIOD_NS = 60_000_000
# Frames that were held up together arrive with unlike delays, so a run of like ones is prompt.
_PROMPT_RUN = 3
_LEAST_WATCHED_FRAMES = 6
_LONGEST_WAIT_FRAMES = 16
_MOST_HELD_FRAMES = 64


class _Clock:
    """One camera's clock, and the frames that wait until it is known.

    Attributes:
        lag_ns: the least that arrival on the host's clock lies after a timestamp.
        interval_ns: the shortest time between two exposures.
        placed: the last frame that was paired, with its corrected time.
        previous: the last frame that came.
    """

    def __init__(self, interval_ns: float = math.inf) -> None:
        self.held: deque[Frame] = deque()
        self.known = False
        self.lag_ns, self.interval_ns = math.inf, interval_ns
        self.placed: tuple[Frame, float] | None = None
        self.previous: Frame | None = None

    def watch(self, frame: Frame) -> None:
        if self.previous is not None:
            since_ns = abs(_stamp(frame) - _stamp(self.previous))
            self.lag_ns += round(CLOCK_DRIFT * since_ns)
            each_ns = since_ns / (counter_step(self.previous, frame) or 1)
            if each_ns and (counter_step(self.previous, frame) or 1) < MEMORY:
                self.interval_ns = min(self.interval_ns, each_ns)
        self.lag_ns = min(self.lag_ns, frame.arrived_ns - _stamp(frame))
        self.previous = frame
        self.held.append(frame)

    def longest_prompt_run(self, tolerance_ns: float) -> int:
        longest = run = 0
        for frame in self.held:
            run = run + 1 if frame.arrived_ns - self.corrected(frame) < tolerance_ns else 0
            longest = max(longest, run)
        return longest

    def corrected(self, frame: Frame) -> float:
        return _stamp(frame) + self.lag_ns


class PulsePairer(Pairer):
    """Finds the first ``wanted`` pulses after ``ready_ns``, when every camera was listening.

    Pulses that follow a counted one by less than ``interval_s`` are passed over.
    """

    def __init__(
        self,
        cameras: Iterable[str],
        patience_s: float,
        emit: Callable[[Answer], None],
        *,
        wanted: float,
        ready_ns: int,
        rate_hz: float | None,
        interval_s: float = 0.0,
    ) -> None:
        super().__init__(cameras, patience_s, emit)
        self._clocks = {name: _Clock() for name in self.ledgers}
        self._wanted, self._ready_ns, self._rate_hz = wanted, ready_ns, rate_hz
        self._interval_ns, self._due_ns = interval_s * 1e9, float(ready_ns)
        # Times and numbers; those of pulses that do not count are None.
        self._pulses: deque[tuple[float, int | None]] = deque(maxlen=4 * MEMORY)

    def awaits(self, camera: str) -> bool:
        """Return whether a camera may still send a frame for the pulses found so far."""
        return bool(self.ledgers[camera].open)

    @property
    def triggers_seen(self) -> int:
        if self._pulses:
            return self.triggers
        # No pulse is numbered until the clocks are known, which takes several frames.
        frames = max(len(self._held_in_time(camera)) for camera in self._clocks)
        return int(min(frames, 1 if self._interval_ns else self._wanted))

    def likely_status(self, camera: str, number: int) -> Status:
        whole = all(frame.complete for frame in self._held_in_time(camera))
        return super().likely_status(camera, number) if whole else Status.INCOMPLETE

    def _frames_in_hand(self, camera: str) -> int:
        return sum(frame.complete for frame in self._held_in_time(camera))

    def _held_in_time(self, camera: str) -> list[Frame]:
        return [frame for frame in self._clocks[camera].held if frame.arrived_ns > self._ready_ns]

    def finish(self) -> None:
        # A short run of pulses gives too few frames to be as strict as before.
        lone_pulse = not self._pulses and all(len(c.held) <= 1 for c in self._clocks.values())
        for clock in self._clocks.values():
            clock.known |= lone_pulse or clock.longest_prompt_run(self._tolerance_ns) >= 2
        self._release()
        for name, clock in self._clocks.items():
            ledger = self.ledgers[name]
            ledger.stray += len(clock.held)
            ledger.suspect(ledger.open if clock.held else (), Status.UNDECIDED)
        super().finish()

    @property
    def _period_ns(self) -> float:
        seen_ns = min(clock.interval_ns for clock in self._clocks.values())
        period_ns = min(seen_ns, 1e9 / self._rate_hz if self._rate_hz else math.inf)
        return period_ns if period_ns < math.inf else _UNKNOWN_PERIOD_NS

    @property
    def _tolerance_ns(self) -> float:
        return _SAME_PULSE_PERIODS * self._period_ns

    def _place(self, camera: str, frame: Frame) -> None:
        clock, ledger = self._clocks[camera], self.ledgers[camera]
        if frame.timestamp_ns is None and not frame.complete:
            ledger.suspect([ledger.newest + 1], Status.INCOMPLETE)
            return
        if frame.timestamp_ns is None and len(self._clocks) > 1:
            raise DeviceError(
                f"Camera {camera} sends no timestamps, so its frames cannot be paired under an "
                "external trigger. Turn its chunk data on, or choose another trigger mode."
            )
        if clock_turned_back(clock.previous, frame):
            ledger.stray += len(clock.held)
            clock = self._clocks[camera] = _Clock(clock.interval_ns)
        clock.watch(frame)
        if not clock.known and len(clock.held) >= _LEAST_WATCHED_FRAMES:
            clock.known = clock.longest_prompt_run(self._tolerance_ns) >= _PROMPT_RUN
        full = len(clock.held) >= _LONGEST_WAIT_FRAMES
        # The first pulses are numbered only when every camera has had its say.
        if self._pulses or full or all(one.known for one in self._clocks.values()):
            self._release()
        if len(clock.held) > _MOST_HELD_FRAMES:
            clock.held.popleft()
            ledger.stray += 1

    def _release(self) -> None:
        ready = []
        for name, clock in self._clocks.items():
            while clock.known and clock.held:
                frame = clock.held.popleft()
                ready.append((clock.corrected(frame), name, frame))
        for time_ns, name, frame in sorted(ready, key=lambda item: item[0]):
            self._pair(name, frame, time_ns)

    def _pair(self, camera: str, frame: Frame, time_ns: float) -> None:
        clock, tolerance_ns = self._clocks[camera], self._tolerance_ns
        if not self._pulses or time_ns > self._pulses[-1][0] + tolerance_ns:
            for unseen_ns in self._unseen_pulses(clock, frame, time_ns):
                self._add_pulse(unseen_ns)
            self._add_pulse(time_ns)
        pulse_ns, number = min(self._pulses, key=lambda pulse: abs(pulse[0] - time_ns))
        clock.placed = (replace(frame, parts={}), time_ns)
        if abs(pulse_ns - time_ns) > tolerance_ns:
            self.ledgers[camera].stray += time_ns > self._ready_ns
        elif number is not None:
            self.ledgers[camera].settle(number, frame)

    def _unseen_pulses(self, clock: _Clock, frame: Frame, time_ns: float) -> list[float]:
        """Return the times of pulses since the last known one, of which no frame has come."""
        if not self._pulses:
            return []
        since_ns, steps = self._pulses[-1][0], 1
        if self._rate_hz:
            steps = round((time_ns - since_ns) * self._rate_hz / 1e9)
        elif clock.placed is not None:
            earlier, earlier_ns = clock.placed
            known = sum(pulse_ns > earlier_ns + self._tolerance_ns for pulse_ns, _ in self._pulses)
            steps = (counter_step(earlier, frame) or 1) - known
        steps = min(steps, round((time_ns - since_ns) / self._period_ns))
        return [since_ns + (time_ns - since_ns) * step / steps for step in range(1, steps)]

    def _add_pulse(self, time_ns: float) -> None:
        counts = time_ns > self._due_ns and self.triggers < self._wanted
        self._pulses.append((time_ns, self.triggers if counts else None))
        if counts:
            self._due_ns = time_ns + max(self._interval_ns - self._tolerance_ns, 0)
            self.expect(round(time_ns), round(time_ns))


def _stamp(frame: Frame) -> int:
    """A lone camera has no partner to be mispaired with, so it can do without timestamps."""
    return frame.arrived_ns if frame.timestamp_ns is None else frame.timestamp_ns
