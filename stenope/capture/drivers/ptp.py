"""GigE cameras on one PTP clock, which a scheduled action command triggers together."""

import time

from stenope.capture.drivers.nodes import Ledger, Nodes
from stenope.model.errors import DeviceError

GROUP_KEY = GROUP_MASK = 1
ACTION_LEAD_S = 0.02
"""How far ahead an action is scheduled, so that the command reaches every camera first."""

LOCK_TIMEOUT_S = 60.0
_LOCK_POLL_S = 0.2
_LOCKED_OFFSET_NS = 10_000


def accept_actions(ledger: Ledger, device_key: int) -> None:
    """Join the PTP clock, and listen for the action commands that carry ``device_key``."""
    if not ledger.require("GevIEEE1588", True, "mode"):
        return
    ledger.attempt("ActionUnconditionalMode", "On")
    if not ledger.require("ActionGroupKey", GROUP_KEY, "mode"):
        return
    ledger.require("ActionGroupMask", GROUP_MASK, "mode")
    # The standard makes this key write-only, so it is the one setting that is not read back.
    ledger.nodes.write("ActionDeviceKey", device_key)


def await_lock(owner: str, nodes: Nodes) -> str:
    """Wait until the camera leads or closely follows the clock; return ``Master`` or ``Slave``."""
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        nodes.execute("GevIEEE1588DataSetLatch")
        status = str(nodes.read("GevIEEE1588StatusLatched"))
        offset_ns = abs(nodes.number("GevIEEE1588OffsetFromMasterLatched") or 0)
        if status == "Master" or (status == "Slave" and offset_ns <= _LOCKED_OFFSET_NS):
            return status
        if time.monotonic() > deadline:
            raise DeviceError(
                f"{owner} did not lock to the PTP clock in {LOCK_TIMEOUT_S:g} s ({status}, "
                f"{offset_ns:.0f} ns off). Connect all cameras to one switch that passes PTP."
            )
        time.sleep(_LOCK_POLL_S)


def action_time_ns(nodes: Nodes) -> int:
    """Return a moment just ahead on the common clock."""
    nodes.execute("TimestampLatch")
    return int(nodes.read("TimestampLatchValue") or 0) + round(ACTION_LEAD_S * 1e9)
