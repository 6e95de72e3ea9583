"""For other people's tests: replaying a recording, and the contracts that drivers must keep.

The contracts need pytest, so each name is loaded when it is first used.
"""

import importlib
import sys
from typing import Any

_HOMES = {
    "assert_replay_matches": "replay",
    "CameraContract": "camera_contract",
    "RailContract": "rail_contract",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    module = f"{__name__}.{_HOMES[name]}"
    if name.endswith("Contract") and module not in sys.modules:
        importlib.import_module("pytest").register_assert_rewrite(module)
    return getattr(importlib.import_module(module), name)
