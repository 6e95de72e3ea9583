"""A take's counts while it runs. Pairing decides late, and an operator must know at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stenope.capture.pairing import Pairer
from stenope.capture.tally import Tally
from stenope.formats.session import Status

RECENT_TRIGGERS = 20


@dataclass(frozen=True)
class LiveCounts:
    """How a take stands. A frame that is overdue counts as lost until it comes.

    Attributes:
        lost: frames, by camera.
        causes: for each camera that has lost a frame of the last ``RECENT_TRIGGERS``, how.
    """

    triggers: int = 0
    lost: Mapping[str, int] = field(default_factory=dict)
    causes: Mapping[str, Status] = field(default_factory=dict)
    skew_us: float | None = None

    @classmethod
    def of(cls, tally: Tally, earlier_triggers: int, pairer: Pairer | None) -> "LiveCounts":
        """Return what a tally holds, with what the pairer of a burst has yet to pass on."""
        lost = {name: tally.lost_by(name) for name in tally.cameras}
        losses = dict(tally.last_loss)
        for name in tally.cameras:
            if pairer and (overdue := pairer.overdue(name)):
                lost[name] += len(overdue)
                if (at := earlier_triggers + overdue[-1]) > losses.get(name, (-1,))[0]:
                    losses[name] = (at, pairer.likely_status(name, overdue[-1]))
        triggers = earlier_triggers + (pairer.triggers_seen if pairer else 0)
        recent = triggers - RECENT_TRIGGERS
        causes = {name: status for name, (at, status) in losses.items() if at >= recent}
        return cls(triggers, lost, causes, tally.skew_us)

    @property
    def lost_frames(self) -> int:
        return sum(self.lost.values())
