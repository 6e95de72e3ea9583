"""What is true of a session now, from its files alone. The console and ``inspect`` both show it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stenope.formats.session import Session
from stenope.formats.session.catalogue import Listed
from stenope.workflows.status.calibrations import CalibrationsInUse, NoiseStatus, PoseStatus
from stenope.workflows.status.results import ResultStatus, list_results
from stenope.workflows.status.takes import LostTake, TakeStatus, take_status


@dataclass(frozen=True)
class SessionStatus:
    """Takes and results are listed oldest first.

    Attributes:
        lost: the takes that do not open and are not set aside.
        calibrations: the names of those in use, by kind.
        calibration_faults: why one of them cannot be read, by kind.
    """

    takes: Sequence[TakeStatus] = ()
    lost: Sequence[LostTake] = ()
    calibrations: dict[str, str] = field(default_factory=dict)
    calibration_faults: dict[str, str] = field(default_factory=dict)
    noise: Sequence[NoiseStatus] = ()
    poses: PoseStatus | None = None
    results: Sequence[ResultStatus] = ()


def session_status(session: Session, takes: Sequence[Listed] | None = None) -> SessionStatus:
    """Return the status of a session, with all its takes or only some."""
    takes = session.listed_takes() if takes is None else takes
    in_use = CalibrationsInUse.of(session)
    lost = (one for one in takes if one.damage and not one.entry.set_aside)
    return SessionStatus(
        [take_status(one, in_use) for one in takes if one.take],
        [LostTake(one.label, one.purpose, str(one.damage)) for one in lost],
        in_use.names,
        in_use.faults,
        in_use.noise_status(),
        in_use.pose_status(),
        list_results(session.folder),
    )
