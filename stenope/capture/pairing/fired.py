"""Pairing when the host sends the triggers, and so knows when each was sent.

A camera's counter starts anywhere and its clock has any offset, so one frame alone proves little.
Every reading of the frames so far is kept that agrees with what is certain:

- a frame is exposed just after its trigger, and arrives after that;
- a camera exposes at most once for each trigger;
- the offset of its clock from the host's changes only by drift, unless the clock turns back.

A frame is passed on when all readings give it the same trigger. Mostly that is at once, because the
host sends no trigger while it waits for a frame. When it gives up waiting, that long pause is a
mark in the cameras' timestamps which tells the readings apart. Where the triggers are evenly spaced
even so, the pairer asks for a few uneven pauses.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stenope.capture.devices import Frame
from stenope.capture.pairing.ledger import (
    CLOCK_DRIFT,
    MEMORY,
    Answer,
    Pairer,
    Trigger,
    TriggerLedger,
    clock_turned_back,
    counter_step,
)
from stenope.formats.session import Status

_LONGEST_LATENCY_NS = 100_000_000
# Timestamps may be rounded, or taken a row's time before the exposure.
_TIMESTAMP_SLACK_NS = 200_000
_MOST_HELD_FRAMES = 16
_MARK_S = 2.5 * _LONGEST_LATENCY_NS / 1e9
_MOST_MARKS = 4
_MISFITS_TO_DISTRUST_CLOCK = 2


class _Reading(NamedTuple):
    """One way to read a camera's frames so far.

    Attributes:
        spans: for each frame still held, the least and the greatest trigger that it may answer.
        last: the trigger of the last frame.
        offset_ns: bounds on the camera's clock less the host's.
    """

    spans: tuple[tuple[int, int], ...] = ()
    last: int = -1
    offset_ns: tuple[float, float] = (-math.inf, math.inf)

    def merged(self, other: "_Reading") -> "_Reading":
        """Return a reading that allows all that either does, so that their number stays small."""
        spans = tuple(map(_hull, self.spans, other.spans))
        return _Reading(spans, self.last, _hull(self.offset_ns, other.offset_ns))


class FiredPairer(Pairer):
    """Pairs by frame ids and by timestamps corrected to the host's clock.

    Noise on a trigger line can start an exposure, so one that begins long after a trigger does not
    answer it. With ``software`` triggers nothing else starts one, and a camera may take its time
    for as long as the host waits.
    """

    def __init__(
        self,
        cameras: Iterable[str],
        patience_s: float,
        emit: Callable[[Answer], None],
        software: bool = False,
    ) -> None:
        super().__init__(cameras, patience_s, emit)
        latency_ns = round(patience_s * 1e9) if software else _LONGEST_LATENCY_NS
        self._tracks = {name: _Track(ledger, latency_ns) for name, ledger in self.ledgers.items()}

    def expect(self, sent_ns: int, done_ns: int) -> None:
        super().expect(sent_ns, done_ns)
        for track in self._tracks.values():
            track.expect(Trigger(self.triggers - 1, sent_ns, done_ns))

    def awaits(self, camera: str) -> bool:
        return all(reading.last < self.triggers - 1 for reading in self._tracks[camera].readings)

    @property
    def pause_s(self) -> float:
        doubts = (track.triggers_in_doubt for track in self._tracks.values())
        return _MARK_S * max((count for count in doubts if count <= _MOST_MARKS), default=0)

    def finish(self) -> None:
        for track in self._tracks.values():
            track.finish()
        super().finish()

    def _frames_in_hand(self, camera: str) -> int:
        return self._tracks[camera].frames_in_hand

    def _place(self, camera: str, frame: Frame) -> None:
        self._tracks[camera].receive(frame)


class _Track:
    """The readings of one camera's frames."""

    def __init__(self, ledger: TriggerLedger, awaited_latency_ns: int) -> None:
        self.readings = [_Reading()]
        self.triggers_in_doubt = 0
        self._ledger, self._awaited_latency_ns = ledger, awaited_latency_ns
        self._triggers: deque[Trigger] = deque(maxlen=MEMORY)
        self._held: list[Frame] = []
        self._overtaken: deque[Frame] = deque(maxlen=_MOST_HELD_FRAMES)
        self._previous: Frame | None = None
        self._previous_timestamp_ns: int | None = None
        self._misfits = 0

    @property
    def frames_in_hand(self) -> int:
        return sum(frame.complete for frame in (*self._held, *self._overtaken))

    def expect(self, trigger: Trigger) -> None:
        self._triggers.append(trigger)
        self.triggers_in_doubt = self.triggers_in_doubt + 1 if len(self.readings) > 1 else 0

    def receive(self, frame: Frame) -> None:
        if not frame.complete and frame.frame_id is None and frame.timestamp_ns is None:
            # It cannot be told from a repeat of itself, so it is no evidence.
            self._ledger.suspect(self._latest_before(frame), Status.INCOMPLETE)
        elif self._was_overtaken(frame):
            self._ledger.stray += len(self._overtaken) == self._overtaken.maxlen
            self._overtaken.append(frame)
        else:
            self._follow(frame)
        self._release(keep=_MOST_HELD_FRAMES)
        self._place_overtaken()

    def finish(self) -> None:
        self._release(keep=0)
        self._ledger.stray += len(self._overtaken)
        self._overtaken.clear()

    def _was_overtaken(self, frame: Frame) -> bool:
        if (counter_step(self._previous, frame) or MEMORY) < MEMORY:
            return False
        if frame.timestamp_ns is not None and self._previous_timestamp_ns is not None:
            return frame.timestamp_ns < self._previous_timestamp_ns
        behind = counter_step(frame, self._previous) if self._previous else None
        return (behind or MEMORY) < MEMORY

    def _follow(self, frame: Frame) -> None:
        """Extend every reading by the next frame, in every way that it can be."""
        if clock_turned_back(self._previous, frame):
            self._forget_clock()
        readings = self._extended(frame, counter_step(self._previous, frame) or 1)
        if not readings and frame.timestamp_ns is not None:
            # The counter ran ahead of the triggers, as after a glitch on the line.
            readings = self._extended(frame, 1)
        if not readings:
            self._reject(frame)
            return
        self.readings, self._misfits = readings, 0
        self._held.append(frame)
        self._previous = frame
        if frame.timestamp_ns is not None:
            self._previous_timestamp_ns = frame.timestamp_ns

    def _extended(self, frame: Frame, least_step: int) -> list[_Reading]:
        alike: dict[object, _Reading] = {}
        for reading in self.readings:
            for number, offset_ns in self._fits(frame, reading, reading.last + least_step):
                longer = _Reading((*reading.spans, (number, number)), number, offset_ns)
                # A frame with no timestamp leaves rival clocks apart, for a later one to choose.
                key = (number, offset_ns) if frame.timestamp_ns is None else number
                alike[key] = longer.merged(alike[key]) if key in alike else longer
        return list(alike.values())

    def _fits(
        self, frame: Frame, reading: _Reading, first: int
    ) -> Iterator[tuple[int, tuple[float, float]]]:
        """Yield each trigger from ``first`` on that a frame may answer, and the offset then."""
        next_sent_ns: int | None = None
        for trigger in reversed(self._triggers):
            if trigger.number < first:
                return
            if trigger.sent_ns > frame.arrived_ns:
                continue
            low, high = reading.offset_ns
            if frame.timestamp_ns is not None:
                since_ns = frame.timestamp_ns - (self._previous_timestamp_ns or frame.timestamp_ns)
                drift_ns = round(CLOCK_DRIFT * abs(since_ns))
                latency_ns = self._awaited_latency_ns
                if next_sent_ns is not None:
                    latency_ns = min(_LONGEST_LATENCY_NS, (next_sent_ns - trigger.done_ns) // 4)
                latest_ns = min(trigger.done_ns + latency_ns, frame.arrived_ns)
                low = max(low - drift_ns, frame.timestamp_ns - latest_ns - _TIMESTAMP_SLACK_NS)
                high = min(
                    high + drift_ns, frame.timestamp_ns - trigger.sent_ns + _TIMESTAMP_SLACK_NS
                )
            if low <= high:
                yield trigger.number, (low, high)
            next_sent_ns = trigger.sent_ns

    def _reject(self, frame: Frame) -> None:
        """Set aside a frame that fits no trigger: a glitch, or the camera's clock has jumped."""
        self._ledger.stray += 1
        self._ledger.suspect(self._latest_before(frame), Status.UNDECIDED)
        self._misfits += 1
        if self._misfits >= _MISFITS_TO_DISTRUST_CLOCK:
            self._forget_clock()
            self._previous = None

    def _forget_clock(self) -> None:
        unknown = _Reading().offset_ns
        self.readings = [reading._replace(offset_ns=unknown) for reading in self.readings]
        self._previous_timestamp_ns = None

    def _release(self, keep: int) -> None:
        """Pass on the held frames that are decided, and give up all but ``keep`` of the others."""
        while self._held:
            least = min(reading.spans[0][0] for reading in self.readings)
            greatest = max(reading.spans[0][1] for reading in self.readings)
            if least == greatest:
                self._ledger.settle(least, self._held.pop(0))
            elif len(self._held) > keep:
                # One without its pixels is lost whichever it answers, and its link is to blame.
                status = Status.UNDECIDED if self._held.pop(0).complete else Status.INCOMPLETE
                self._ledger.suspect(range(least, greatest + 1), status)
            else:
                return
            self.readings = [each._replace(spans=each.spans[1:]) for each in self.readings]

    def _place_overtaken(self) -> None:
        """Frames that came out of order are placed by the clock alone, once that is known."""
        if len(self.readings) > 1:
            return
        while self._overtaken:
            frame, (reading,) = self._overtaken.popleft(), self.readings
            fits = [n for n, _ in self._fits(frame, reading, 0) if n < reading.last]
            if len(fits) == 1 and frame.timestamp_ns is not None:
                self._ledger.settle(fits[0], frame)
            else:
                self._ledger.stray += 1

    def _latest_before(self, frame: Frame) -> list[int]:
        return [t.number for t in self._triggers if t.sent_ns <= frame.arrived_ns][-1:]


def _hull(one: tuple, other: tuple) -> tuple:
    return min(one[0], other[0]), max(one[1], other[1])
