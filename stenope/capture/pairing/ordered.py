"""Pairing for devices that are asked for a frame, not told to expose one."""

from stenope.capture.devices import Frame
from stenope.capture.pairing.ledger import Pairer


class OrderedPairer(Pairer):
    """A frame answers the last request made before it arrived.

    That holds for a lone free-running camera, whose next frame is as good as any, and for a replay,
    which hands a frame over while it is being asked.
    """

    def _place(self, camera: str, frame: Frame) -> None:
        ledger = self.ledgers[camera]
        asked = [n for n, trigger in ledger.open.items() if trigger.sent_ns <= frame.arrived_ns]
        ledger.settle(max(asked, default=-1), frame)
