"""A simulated rail, which takes as long to move as its speed says."""

import math
import time

from stenope.capture.rail import Rail
from stenope.capture.settings import RailConfig

TRAVEL_MM = (0.0, 300.0)
_PARKED_MM = 20.0


class SimulatedRail(Rail):
    """Like a real one, it must be homed before it knows where it is."""

    poll_s = 0.005

    def __init__(self, config: RailConfig) -> None:
        super().__init__(config)
        self._homed = self._homing = False
        # From where, to where and since when: one value, since any thread may read or halt it.
        self._move = (_PARKED_MM, _PARKED_MM, 0.0)

    def open(self) -> None:
        """There is nothing to connect to."""

    def close(self) -> None:
        self._halt()

    def homed(self) -> bool:
        return self._homed

    def position_mm(self) -> float:
        start_mm, target_mm, since_s = self._move
        gone_mm = (time.monotonic() - since_s) * self.config.speed_mm_s
        if gone_mm >= abs(target_mm - start_mm):
            return target_mm
        return start_mm + math.copysign(gone_mm, target_mm - start_mm)

    def _travel_mm(self) -> tuple[float, float]:
        return TRAVEL_MM

    def _begin_homing(self) -> None:
        self._homed, self._homing = False, True
        self._begin_move(TRAVEL_MM[0])

    def _begin_move(self, target_mm: float) -> None:
        self._move = (self.position_mm(), target_mm, time.monotonic())

    def _moving(self) -> bool:
        moving = self.position_mm() != self._move[1]
        if self._homing and not moving:
            self._homed, self._homing = True, False
        return moving

    def _halt(self) -> None:
        self._homing = False
        self._begin_move(self.position_mm())
