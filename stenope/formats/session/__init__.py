"""Recorded sessions: a day's takes as plain files, with the calibrations in use."""

from stenope.formats.session.damage import DamageError, recorded_damage
from stenope.formats.session.layout import is_session
from stenope.formats.session.records import (
    IMAGE,
    PURPOSES,
    DeviceRecord,
    FrameRecord,
    Status,
    TakeRecord,
    TofRecord,
    view_name,
)
from stenope.formats.session.session import Session
from stenope.formats.session.take import Take, TakeView, TofFrame

__all__ = [
    "IMAGE",
    "PURPOSES",
    "DamageError",
    "DeviceRecord",
    "FrameRecord",
    "Session",
    "Status",
    "Take",
    "TakeRecord",
    "TakeView",
    "TofFrame",
    "TofRecord",
    "is_session",
    "recorded_damage",
    "view_name",
]
