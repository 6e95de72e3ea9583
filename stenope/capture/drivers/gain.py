"""A GenICam camera's gain in decibels, also where the camera counts it in steps of its own."""

import math
import re

from stenope.capture.drivers.nodes import Nodes, NodeWriter
from stenope.capture.settings import RawGain

GAIN_NODES = ("Gain", "GainAbs", "GainRaw")
_IN_DECIBELS = GAIN_NODES[:2]
_TOLERANCE_DB = 0.15
_FAR_BEYOND_ANY_GAIN_DB = 200

# From Basler's manuals. The law differs from model to model, so none is guessed.
_KNOWN_LAWS = {
    r"acA2000-50g|acA2040-25g": RawGain(unity=32),
    r"acA(640-(90|100|120)|645-100|750-30|780-75|1300-30|1600-20)g|piA": RawGain(
        db_per_step=0.0359
    ),
}
_REMEDY = (
    "Give the formula in its manual under 'settings', as 'raw_gain: {db_per_step: 0.1}' or, "
    "for 20 log10(GainRaw / 136), as 'raw_gain: {unity: 136}'."
)


def raw_gain_law(nodes: Nodes, stated: RawGain | None) -> RawGain | None:
    """Return how ``GainRaw`` gives decibels, if the rig file or the camera's model tells."""
    model = str(nodes.read("DeviceModelName"))
    return stated or next((law for name, law in _KNOWN_LAWS.items() if re.match(name, model)), None)


def write_gain(ledger: NodeWriter, gain_db: float, law: RawGain | None) -> None:
    """Set the gain, or the nearest raw step to it, or else note a fault."""
    name = ledger.nodes.first(*GAIN_NODES) or GAIN_NODES[0]
    if name in _IN_DECIBELS:
        ledger.require(name, gain_db, "gain_db", _TOLERANCE_DB)
    elif law is None:
        ledger.fault(name, f"its gain is GainRaw, in steps of no known size. {_REMEDY}")
    else:
        ledger.require(name, round(_to_raw(gain_db, law)), "gain_db")


def read_gain(ledger: NodeWriter, law: RawGain | None) -> float | None:
    """Return the gain in decibels. A raw gain is kept for the record, with or without a law."""
    nodes = ledger.nodes
    if (gain_db := nodes.number(*_IN_DECIBELS)) is not None:
        return gain_db
    if (raw := nodes.number("GainRaw")) is None:
        return None
    ledger.note("GainRaw")
    if law is None:
        ledger.warn(
            "raw gain",
            f"its gain is GainRaw {raw:g}, of no known decibels, so a noise profile cannot be "
            f"checked against it. {_REMEDY}",
        )
        return None
    if law.db_per_step:
        return round(law.db_per_step * raw, 6)
    return round(20 * math.log10(raw / law.unity), 6) if raw > 0 and law.unity else None


def _to_raw(gain_db: float, law: RawGain) -> float:
    if law.db_per_step:
        return gain_db / law.db_per_step
    return (law.unity or 0) * 10 ** (min(gain_db, _FAR_BEYOND_ANY_GAIN_DB) / 20)
