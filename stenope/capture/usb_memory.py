"""Linux's limit on USB buffers, past which libusb fails to start a camera, or crashes."""

import math
from collections.abc import Iterable
from pathlib import Path

from stenope.capture.devices import CameraState

LIMIT_FILE = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")
_USUAL_LIMIT_MB = 1000


def usb_memory_faults(states: Iterable[CameraState]) -> list[str]:
    """Return a fault if the USB cameras' buffers exceed the limit, which we never change."""
    on_usb = [state for state in states if state.transport == "usb"]
    if not on_usb or not LIMIT_FILE.exists():
        return []
    needed_mb = math.ceil(sum(state.frame_bytes * state.buffer_count for state in on_usb) / 2**20)
    limit_mb = int(LIMIT_FILE.read_text(encoding="ascii"))
    if limit_mb == 0 or needed_mb <= limit_mb:  # 0 is no limit.
        return []
    return [
        f"The USB cameras need {needed_mb} MB of buffers, but usbfs_memory_mb is {limit_mb}. "
        f"Run: echo {max(_USUAL_LIMIT_MB, 2 * needed_mb)} | sudo tee {LIMIT_FILE}"
    ]
