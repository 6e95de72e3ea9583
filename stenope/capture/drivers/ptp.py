"""GigE cameras on one PTP clock, which a scheduled action command triggers together."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from stenope.capture.drivers.nodes import Nodes, NodeWriter
from stenope.model.errors import DeviceError

GROUP_KEY = GROUP_MASK = 1
ACTION_LEAD_S = 0.02
"""How far ahead an action is scheduled, so that the command reaches every camera first."""

LOCK_TIMEOUT_S = 60.0
_LOCK_POLL_S = 0.2
_LOCKED_OFFSET_NS = 10_000


def accept_actions(ledger: NodeWriter, device_key: int) -> None:
    """Join the PTP clock, and listen for the action commands that carry ``device_key``."""
    if not ledger.require("GevIEEE1588", True, "mode"):
        return
    ledger.attempt("ActionUnconditionalMode", "On")
    if not ledger.require("ActionGroupKey", GROUP_KEY, "mode"):
        return
    ledger.require("ActionGroupMask", GROUP_MASK, "mode")
    # The standard makes this key write-only, so it is the one setting that is not read back.
    ledger.nodes.write("ActionDeviceKey", device_key)


class ClockStatus(NamedTuple):
    """A camera's PTP state, such as ``Master``, and how far it is from its master."""

    state: str
    offset_ns: float

    @property
    def follows(self) -> bool:
        return self.state == "Slave" and abs(self.offset_ns) <= _LOCKED_OFFSET_NS


def clock_status(nodes: Nodes) -> ClockStatus:
    """Return the camera's present status."""
    nodes.execute("GevIEEE1588DataSetLatch")
    offset_ns = nodes.number("GevIEEE1588OffsetFromMasterLatched") or 0
    return ClockStatus(str(nodes.read("GevIEEE1588StatusLatched")), offset_ns)


def await_one_clock(cameras: Mapping[str, Callable[[], ClockStatus]]) -> None:
    """Wait until at most one of the named cameras is master, and the rest follow closely.

    All are asked in each round: during an election, several are master for some seconds.
    """
    deadline_s = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        statuses = {name: ask() for name, ask in cameras.items()}
        masters = [name for name, status in statuses.items() if status.state == "Master"]
        faults = [
            f"Camera {name} did not lock to the PTP clock in {LOCK_TIMEOUT_S:g} s "
            f"({status.state}, {abs(status.offset_ns):.0f} ns off)."
            for name, status in statuses.items()
            if name not in masters and not status.follows
        ]
        if len(masters) > 1:
            faults.append(f"Cameras {' and '.join(masters)} each lead a PTP clock of their own.")
        if not faults:
            return
        if time.monotonic() >= deadline_s:
            raise DeviceError(f"{' '.join(faults)} Connect all to one switch that passes PTP.")
        time.sleep(_LOCK_POLL_S)


def send_action(interface: Nodes, device_key: int, time_ns: int) -> None:
    """Broadcast a scheduled action command from one network interface of the host."""
    interface.write("GevActionDeviceKey", device_key)
    interface.write("GevActionGroupKey", GROUP_KEY)
    interface.write("GevActionGroupMask", GROUP_MASK)
    interface.write("GevActionTime", time_ns)
    interface.execute("ActionCommand")


def action_time_ns(nodes: Nodes) -> int:
    """Return a moment just ahead on the common clock."""
    nodes.execute("TimestampLatch")
    return int(nodes.read("TimestampLatchValue") or 0) + round(ACTION_LEAD_S * 1e9)
