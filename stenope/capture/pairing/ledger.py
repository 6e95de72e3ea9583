"""What every way of pairing shares: the triggers that each camera still owes a frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from stenope.capture.devices import Frame
from stenope.formats.session import Status

CLOCK_DRIFT = 300e-6
"""The most that a camera's clock gains or loses on the host's: a few times any crystal's."""

MEMORY = 128
"""How many frames back a repeat is recognised, and how many triggers back an answer may lie."""


@dataclass(frozen=True)
class Trigger:
    """A trigger, sent between two readings of ``time.perf_counter_ns``."""

    number: int
    sent_ns: int
    done_ns: int


@dataclass(frozen=True)
class Answer:
    """What one camera made of one trigger. Only with ``OK`` and ``LATE`` has the frame pixels."""

    camera: str
    trigger: Trigger
    status: Status
    frame: Frame | None = None


def counter_step(earlier: Frame | None, later: Frame) -> int | None:
    """Return the exposures from one frame to another, if their ids tell.

    Across a wrap they do not: counters differ in width, and GigE Vision's skips zero.
    """
    if earlier is None or earlier.frame_id is None or later.frame_id is None:
        return None
    return later.frame_id - earlier.frame_id if later.frame_id > earlier.frame_id else None


def clock_turned_back(earlier: Frame | None, later: Frame) -> bool:
    """Return whether the very next exposure has a lower timestamp: the clock wrapped or was set."""
    if earlier is None or earlier.timestamp_ns is None or later.timestamp_ns is None:
        return False
    return counter_step(earlier, later) == 1 and later.timestamp_ns < earlier.timestamp_ns


class TriggerLedger:
    """One camera's unanswered triggers.

    Attributes:
        open: those triggers, by number.
        likely: what to call some of them, in place of missing, should no frame answer them.
        newest: the number of the latest trigger that was answered.
        repeated: frames that came twice.
        stray: frames that answer no trigger that could be told.
    """

    def __init__(self, camera: str, patience_ns: int, emit: Callable[[Answer], None]) -> None:
        self.open: dict[int, Trigger] = {}
        self.newest = -1
        self.repeated = 0
        self.stray = 0
        self._camera, self._patience_ns, self._emit = camera, patience_ns, emit
        self._newest_frame: Frame | None = None
        self.likely: dict[int, Status] = {}
        self._recent: dict[tuple[int | None, int | None], None] = {}

    def is_new(self, frame: Frame) -> bool:
        """Return whether a frame has not come before."""
        mark = (frame.frame_id, frame.timestamp_ns)
        if mark != (None, None) and mark in self._recent:
            self.repeated += 1
            return False
        self._recent[mark] = None
        if len(self._recent) > MEMORY:
            del self._recent[next(iter(self._recent))]
        return True

    def suspect(self, numbers: Iterable[int], status: Status) -> None:
        """Say what to call triggers, in place of missing, should no frame answer them."""
        for number in numbers:
            if number in self.open:
                self.likely.setdefault(number, status)

    def settle(self, number: int, frame: Frame) -> None:
        """Pass a frame on as the answer to a trigger."""
        trigger = self.open.pop(number, None)
        if trigger is None:
            self.stray += 1
            return
        self.likely.pop(number, None)
        if number > self.newest:
            if counter_step(self._newest_frame, frame) == 1:
                self.suspect(range(self.newest + 1, number), Status.UNTRIGGERED)
            self.newest, self._newest_frame = number, frame
        late = frame.arrived_ns > trigger.done_ns + self._patience_ns
        status = Status.INCOMPLETE if not frame.complete else Status.LATE if late else Status.OK
        self._emit(Answer(self._camera, trigger, status, frame))

    def give_up(self, before: float) -> None:
        """Pass on that no frame answers the open triggers below a number."""
        for number in [number for number in self.open if number < before]:
            status = self.likely.pop(number, Status.MISSING)
            self._emit(Answer(self._camera, self.open.pop(number), status))


class Pairer(ABC):
    """Pairs the frames of one run of triggers.

    Attributes:
        ledgers: by camera.
        triggers: how many there have been.
    """

    def __init__(
        self, cameras: Iterable[str], patience_s: float, emit: Callable[[Answer], None]
    ) -> None:
        self.ledgers = {
            name: TriggerLedger(name, round(patience_s * 1e9), emit) for name in cameras
        }
        self.triggers = 0

    def expect(self, sent_ns: int, done_ns: int) -> None:
        """Note the next trigger."""
        trigger = Trigger(self.triggers, sent_ns, done_ns)
        self.triggers += 1
        for ledger in self.ledgers.values():
            ledger.open[trigger.number] = trigger
            # Until then a gap stays open, in case its frame was only overtaken.
            ledger.give_up(before=trigger.number - MEMORY)

    def receive(self, camera: str, frame: Frame) -> None:
        """Take a frame. Its answer may follow only once later frames have told more."""
        if self.ledgers[camera].is_new(frame):
            self._place(camera, frame)

    def awaits(self, camera: str) -> bool:
        """Return whether nothing has come from a camera that could answer the last trigger."""
        return self.triggers - 1 in self.ledgers[camera].open

    @property
    def triggers_seen(self) -> int:
        """How many triggers there seem to have been, with those that have no number yet."""
        return self.triggers

    def overdue(self, camera: str) -> list[int]:
        """Return the unanswered triggers before the last that no frame in hand can answer."""
        unanswered = [*self.ledgers[camera].open, *range(self.triggers, self.triggers_seen)]
        past = [number for number in unanswered if number < self.triggers_seen - 1]
        return past[self._frames_in_hand(camera) :]

    def likely_status(self, camera: str, number: int) -> Status:
        """Return what an overdue trigger will be called if no frame answers it."""
        return self.ledgers[camera].likely.get(number, Status.MISSING)

    def _frames_in_hand(self, camera: str) -> int:
        """Return how many of a camera's whole frames have come and are not yet placed."""
        return 0

    @property
    def pause_s(self) -> float:
        """How much later than it is due the next trigger should be sent."""
        return 0.0

    def finish(self) -> None:
        """Answer for every trigger that is still open."""
        for ledger in self.ledgers.values():
            ledger.give_up(before=self.triggers)

    @abstractmethod
    def _place(self, camera: str, frame: Frame) -> None: ...
