"""How a live rig's cameras and rail are doing, as plain values for the page."""

import time
from typing import Any

from stenope.capture.devices import Frame
from stenope.capture.live_counts import LiveCounts
from stenope.capture.rail import Rail
from stenope.capture.rig import Rig
from stenope.capture.tally import REMEDIES
from stenope.formats.session import Status
from stenope.model.errors import DeviceError
from stenope.model.wording import cameras_called

# The preview slows to one picture a second while the computer is busy.
_OLD_AFTER_S = 2.0
_CAUSES = {
    Status.MISSING: "sends no frame for some triggers",
    Status.INCOMPLETE: "sends frames that arrive without their pixels",
    Status.UNTRIGGERED: "does not answer some triggers",
    Status.UNDECIDED: "sends frames that cannot be matched to a trigger",
}


def loss_notices(counts: LiveCounts) -> list[str]:
    """Return one sentence, with its remedy, for each way in which frames are being lost."""
    groups = {
        cause: [name for name, one in counts.causes.items() if one == cause] for cause in _CAUSES
    }
    return [
        f"{cameras_called(sorted(names))} {_CAUSES[cause]}. {REMEDIES[cause.value]}"
        for cause, names in groups.items()
        if names
    ]


def camera_summary(
    rig: Rig, name: str, frame: Frame | None, counts: LiveCounts, fault: str | None
) -> dict[str, Any]:
    """Return an open camera's state. ``old_s`` is its newest picture's age, if that is not live."""
    asked, state = rig.asked[name], rig.states[name]
    lost = fault is not None and f"{rig.cameras[name]} " in fault.replace(",", " ")
    age_s = (time.perf_counter_ns() - frame.arrived_ns) / 1e9 if frame else 0
    return {
        "state": "lost" if lost else "dropping" if name in counts.causes else "ok",
        "model": state.model,
        "format": f"{state.region.width}×{state.region.height} {state.pixel_format}",
        "exposure_us": {"asked": asked.exposure_us, "read": state.exposure_us},
        "gain_db": {"asked": asked.gain_db, "read": state.gain_db},
        "temperature_c": (frame and frame.temperature_c) or state.temperature_c,
        "dropped": counts.lost.get(name, 0),
        "old_s": age_s if age_s > _OLD_AFTER_S + (state.exposure_us or 0) / 1e6 else None,
    }


def rail_summary(rail: Rail) -> dict[str, Any]:
    """Return where the carriage is and may go, or why that is not known."""
    about = {"manual": rail.config.by_hand, "stops_mm": rail.config.positions_mm}
    try:
        # A rail that has not been homed reports a position that means nothing.
        position_mm = rail.position_mm() if rail.homed() else None
        return about | {"position_mm": position_mm, "limits_mm": rail.limits_mm(), "fault": None}
    except DeviceError as error:
        return about | {"position_mm": None, "limits_mm": (None, None), "fault": str(error)}
