"""A rail that the operator moves by hand, when asked to."""

import math

from stenope.capture.rail import Ask, PassiveRail
from stenope.capture.registry import RailDriver
from stenope.capture.settings import RailConfig

_FAR_MM = 5.0


class ManualRailConfig(RailConfig):
    by_hand = True


class ManualRail(PassiveRail):
    """Its position is what the operator last confirmed, or read off the scale."""

    def __init__(self, config: RailConfig, ask: Ask) -> None:
        super().__init__(config)
        self._ask = ask

    def _begin_move(self, target_mm: float) -> None:
        question = (
            f"Bring the carriage up to {target_mm:g} mm and let go. "
            "Press Enter, or type the reading in mm:"
        )
        doubted_mm = None
        while True:
            reading_mm = _reading_mm(self._ask(question), target_mm)
            if reading_mm is None:
                question = f"Type a number such as {target_mm:.1f}, or just press Enter:"
            elif reading_mm == doubted_mm or self._is_near(reading_mm, target_mm):
                self._position_mm = reading_mm
                return
            else:
                doubted_mm = reading_mm
                question = (
                    f"{reading_mm:g} mm is far from the stop at {target_mm:g} mm. Type it again "
                    f"if it is right. Or type another, or press Enter for {target_mm:g} mm:"
                )

    def _is_near(self, reading_mm: float, target_mm: float) -> bool:
        """A reading that is far off, or halfway to another stop, is likely a slip of the hand."""
        halfway = (abs(one - target_mm) / 2 for one in self.config.positions_mm if one != target_mm)
        return abs(reading_mm - target_mm) < min([_FAR_MM, *halfway])


def _reading_mm(answer: str, target_mm: float) -> float | None:
    try:
        reading_mm = float(answer.strip().removesuffix("mm") or target_mm)
    except ValueError:
        return None
    return reading_mm if math.isfinite(reading_mm) else None


DRIVER = RailDriver(ManualRail, ManualRailConfig)
