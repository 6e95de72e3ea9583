"""A simulated camera's counter and clock, and all that can befall a frame on its way."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stenope.capture.devices import Frame
from stenope.capture.simulated.settings import Faults

_COUNTER_BITS = (8, 12, 16, 32, 64)
_DRIFT = 100e-6
_LATENCY_NS = (5_000, 25_000)


class Link:
    """Makes frames of exposures. It reads no clock, so it also runs in simulated time.

    The camera's clock has any offset and drifts. Its counter has any width, and starts anywhere,
    often just short of wrapping. A 16-bit one skips zero, as GigE Vision's does.

    Attributes:
        triggers: how many it has been sent.
    """

    def __init__(self, faults: Faults, rng: np.random.Generator) -> None:
        self.counter_bits = int(rng.choice(_COUNTER_BITS))
        self.triggers = 0
        self._faults, self._rng = faults, rng
        to_wrap = int(rng.integers(1, 40 if rng.random() < 0.5 else 2**63))
        self._counter = -to_wrap % 2**self.counter_bits
        self._clock_start_ns = int(rng.integers(1, 2**61))
        self._clock_rate = 1 + rng.uniform(-_DRIFT, _DRIFT)
        self._first_trigger_ns: int | None = None
        self._blocked_until_ns = 0

    @property
    def unplugged(self) -> bool:
        after = self._faults.unplugged_after
        return after is not None and self.triggers > after

    def carry(self, trigger_ns: int, ready_ns: int, parts: Mapping[str, np.ndarray]) -> list[Frame]:
        """Return what arrives for one trigger, at ``ready_ns`` or later: no, one or two frames."""
        faults = self._faults
        shares = [faults.ignored, faults.dropped, faults.incomplete]
        shares += [faults.late, faults.overtaken, faults.repeated]
        ignored, dropped, incomplete, late, overtaken, repeated = self._rng.random(6) < shares
        self.triggers += 1
        first, last = faults.silent or (0, 0)
        ignored |= first <= self.triggers <= last
        if ignored or self.unplugged or self.triggers % (faults.ignore_every or np.inf) == 0:
            return []
        frame_id, timestamp_ns = self._count(), self._timestamp(trigger_ns)
        if dropped:
            return []
        delay_ns = round(faults.late_s * 1e9)
        self._blocked_until_ns = max(self._blocked_until_ns, ready_ns + (delay_ns if late else 0))
        arrived_ns = self._blocked_until_ns + (delay_ns if overtaken else 0)
        frame = Frame({} if incomplete else parts, frame_id, timestamp_ns, arrived_ns=arrived_ns)
        return [frame, replace(frame, arrived_ns=arrived_ns + 1)] if repeated else [frame]

    def _count(self) -> int:
        self._counter = (self._counter + 1) % 2**self.counter_bits or int(self.counter_bits == 16)
        return self._counter

    def _timestamp(self, trigger_ns: int) -> int:
        if self._first_trigger_ns is None:
            self._first_trigger_ns = trigger_ns
        exposed_ns = trigger_ns + int(self._rng.integers(*_LATENCY_NS))
        return self._clock_start_ns + round(
            (exposed_ns - self._first_trigger_ns) * self._clock_rate
        )
