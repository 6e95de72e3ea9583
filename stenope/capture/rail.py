"""What every rail does: home, keep within limits, approach from below, settle, read back."""

import math
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from stenope.capture.settings import RailConfig
from stenope.model.errors import CancelledError, DeviceError

_HOMING_MARGIN_S = 120.0
_MOVE_MARGIN_S = 5.0
QUICKEST_ANSWER_S = 0.6
"""Nobody moves a carriage sooner, so a quicker answer is a key that was pressed twice."""

Ask = Callable[[str], str]
"""Puts a question to the operator, and returns the answer once there is one."""


def ask_in_terminal(question: str) -> str:
    """Ask on standard error, which leaves standard output to ``--json``."""
    print(question, end=" ", file=sys.stderr, flush=True)
    asked_s = time.monotonic()
    try:
        answer = input()
        while sys.stdin.isatty() and time.monotonic() - asked_s < QUICKEST_ANSWER_S:
            answer = input()
        return answer
    except EOFError:
        raise DeviceError(
            "The manual rail got no answer. Run this in a terminal, where someone can reply."
        ) from None


class RailStoppedError(CancelledError):
    """A move that ``Rail.stop`` cut short."""


class Rail(ABC):
    """A carriage on one axis. A driver supplies the abstract methods; the rules live here.

    ``stop``, ``position_mm`` and ``homed`` may be called from any thread at any moment.
    Every failure is a ``DeviceError``, and halts the carriage, as Ctrl-C does.

    Attributes:
        warnings: what ``open`` found that may spoil a take, each as a whole message.
    """

    poll_s = 0.02
    warnings: tuple[str, ...] = ()

    def __init__(self, config: RailConfig) -> None:
        self.config = config
        self._stop_asked = threading.Event()
        self._in_motion = threading.Lock()
        self._slack_taken_up = False

    def __str__(self) -> str:
        port = f" on {self.config.port}" if self.config.port else ""
        return f"The {self.config.driver} rail{port}"

    @abstractmethod
    def open(self) -> None:
        """Connect, without moving."""

    @abstractmethod
    def close(self) -> None:
        """Let go, from any state. Never raises."""

    @abstractmethod
    def homed(self) -> bool:
        """Return whether the rail knows where it is."""

    @abstractmethod
    def position_mm(self) -> float:
        """Return the position that the rail itself reports."""

    @abstractmethod
    def _begin_homing(self) -> None: ...

    @abstractmethod
    def _begin_move(self, target_mm: float) -> None: ...

    @abstractmethod
    def _moving(self) -> bool:
        """Return whether the move or homing is still going on; raise if it failed."""

    @abstractmethod
    def _halt(self) -> None:
        """Tell the carriage to stop. Called from any thread, also when it stands still."""

    def _travel_mm(self) -> tuple[float, float]:
        """Return the ends of the travel, as far as the device knows them."""
        return -math.inf, math.inf

    def _homing_speed_mm_s(self) -> float:
        """Return how fast it looks for its home, which sets how long it is given."""
        return self.config.speed_mm_s

    def diagnostics(self) -> Mapping[str, object]:
        """Return all that the open device says of itself, as plain values, for a fault report."""
        return {}

    def limits_mm(self) -> tuple[float, float]:
        """Return the travel that both the device and the rig file allow."""
        low, high = self._travel_mm()
        asked_low, asked_high = self.config.limits_mm or (low, high)
        return max(low, asked_low), min(high, asked_high)

    def check_within_limits(self, target_mm: float) -> None:
        """Raise unless the carriage may go to ``target_mm``."""
        low, high = self.limits_mm()
        if not low <= target_mm <= high:
            raise DeviceError(
                f"{self} may travel from {low:g} to {high:g} mm, so not to {target_mm:g} mm. "
                "Choose a position within that range."
            )

    def home(self) -> None:
        """Find the reference position, and wait until that is done."""
        with self._motion():
            self._slack_taken_up = False
            low, high = self._travel_mm()
            travel_s = (high - low) / self._homing_speed_mm_s() if math.isfinite(high - low) else 0
            self._run(self._begin_homing, travel_s + _HOMING_MARGIN_S)
            if not self.homed():
                raise DeviceError(f"{self} did not find its home. Check the limit switch.")

    def move_to(self, target_mm: float) -> float:
        """Go to ``target_mm`` from below, wait until settled, and return the position read back."""
        with self._motion():
            if not self.homed():
                raise DeviceError(f"{self} does not know where it is. Home it first.")
            self.check_within_limits(target_mm)
            for waypoint_mm in self._approach(target_mm):
                self._go(waypoint_mm)
            self._pause(self.config.settle_s)
            return self._arrived_at(target_mm)

    def stop(self) -> None:
        """Halt the carriage. The ``home`` or ``move_to`` under way raises ``RailStoppedError``."""
        self._stop_asked.set()
        self._halt()

    def _approach(self, target_mm: float) -> list[float]:
        """Return waypoints whose last leg runs upwards, far enough to take up the slack."""
        rise_mm = target_mm - self.position_mm()
        needed_mm = -self.config.tolerance_mm if self._slack_taken_up else self.config.backlash_mm
        below_mm = max(target_mm - self.config.backlash_mm, self.limits_mm()[0])
        direct = rise_mm >= needed_mm or below_mm == target_mm
        return [target_mm] if direct else [below_mm, target_mm]

    def _go(self, target_mm: float) -> None:
        duration_s = abs(target_mm - self.position_mm()) / self.config.speed_mm_s
        self._run(lambda: self._begin_move(target_mm), 3 * duration_s + _MOVE_MARGIN_S)

    def _arrived_at(self, target_mm: float) -> float:
        position_mm = self.position_mm()
        if abs(position_mm - target_mm) > self.config.tolerance_mm:
            raise DeviceError(
                f"{self} was sent to {target_mm:g} mm but reads {position_mm:g} mm. "
                "Clear whatever blocks the carriage, and home it."
            )
        self._slack_taken_up = True
        return position_mm

    def _run(self, begin: Callable[[], None], timeout_s: float) -> None:
        self._pause(0)
        deadline = time.monotonic() + timeout_s
        begin()
        while self._moving():
            if time.monotonic() > deadline:
                raise DeviceError(
                    f"{self} is still moving after {timeout_s:.0f} s, so it was halted. "
                    "Check the carriage, and that it can reach 'speed_mm_s'."
                )
            self._pause(self.poll_s)
        self._pause(0)

    def _pause(self, seconds: float) -> None:
        if self._stop_asked.wait(seconds):
            raise RailStoppedError(f"{self} was stopped.")

    @contextmanager
    def _motion(self) -> Iterator[None]:
        if not self._in_motion.acquire(blocking=False):
            raise DeviceError(f"{self} is moving. Wait for it, or stop it.")
        self._stop_asked.clear()
        try:
            yield
        except BaseException as error:
            self._slack_taken_up = False
            with suppress(DeviceError):
                self._halt()
            # A device may report an interrupted move as a failure; the cause is the stop.
            if self._stop_asked.is_set() and isinstance(error, DeviceError):
                raise RailStoppedError(f"{self} was stopped.") from error
            raise
        finally:
            self._in_motion.release()


class PassiveRail(Rail):
    """A rail with no device behind it. It needs no homing, and is at once wherever it is sent."""

    _position_mm = 0.0

    def open(self) -> None:
        """There is nothing to connect to, let go of, home or halt."""

    close = _begin_homing = _halt = open

    def homed(self) -> bool:
        return True

    def position_mm(self) -> float:
        return self._position_mm

    def _begin_move(self, target_mm: float) -> None:
        self._position_mm = target_mm

    def _moving(self) -> bool:
        return False

    def _approach(self, target_mm: float) -> list[float]:
        return [target_mm]

    def _arrived_at(self, target_mm: float) -> float:
        return self._position_mm
