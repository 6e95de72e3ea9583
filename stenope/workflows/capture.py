"""Record a take into a session, from a rig file or on a rig that is already open."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from stenope.capture.assembly import assemble_rig
from stenope.capture.recorder import Recording, describe_devices, record
from stenope.capture.rig import Rig
from stenope.capture.rig_config import RigConfig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.settings import check_folder_name
from stenope.capture.takes import TakeMonitor, TakePlan
from stenope.formats.session import PURPOSES, Session, Take, TakeRecord
from stenope.formats.session.records import purpose_of
from stenope.formats.session.writer import (
    check_session_target,
    free_take_name,
    now,
    session_for_recording,
)
from stenope.model.board import Board
from stenope.model.errors import InputError
from stenope.workflows.status.verdicts import picture_faults

MAX_FRAMES = 1_000_000

logger = logging.getLogger(__name__)


def capture(
    rig_file: Path,
    session: Path,
    *,
    take: str | None = None,
    purpose: str | None = None,
    frames: int | None = None,
    board: str | None = None,
    in_place: bool = False,
    exposure_us: float | None = None,
    gain_db: float | None = None,
    watch: TakeMonitor | None = None,
) -> Recording:
    """Open a rig, record one take as ``record_take`` does, and close the rig.

    ``exposure_us`` and ``gain_db`` stand in for the rig file's, on every camera.
    """
    config = read_rig_file(rig_file)
    _check_request(config, session, take, purpose, frames)
    _subject(take, purpose, board)
    if not (exposure_us is None or 0 < exposure_us < 1e12) or not abs(gain_db or 0) < 1e3:
        raise InputError(
            "The exposure must be a number of µs above 0, and the gain a number of dB."
        )
    with assemble_rig(config) as rig:
        if exposure_us is not None or gain_db is not None:
            rig.adjust(exposure_us, gain_db)
        return record_take(
            rig,
            session,
            take=take,
            purpose=purpose,
            frames=frames,
            board=board,
            in_place=in_place,
            watch=watch,
        )


def record_take(
    rig: Rig,
    session: Path,
    *,
    take: str | None = None,
    purpose: str | None = None,
    frames: int | None = None,
    board: str | None = None,
    in_place: bool = False,
    interval_s: float = 0.0,
    watch: TakeMonitor | None = None,
) -> Recording:
    """Add a take to a session, which is begun if need be, and store what is wrong with it.

    Args:
        rig: open, and not streaming.
        session: its folder.
        take: a new name; by default the purpose and a number.
        purpose: by default what the name begins with, or else ``board`` or ``scene``.
        frames: triggers, at each stop of a rail; by default the rig file's.
        board: the one that a board take shows, as ``Board.parse`` reads it.
        in_place: leave a rail's carriage where it stands, as darks and flats always do.
        interval_s: the least time between triggers, such as to move a board in.
        watch: to follow, preview and stop the take.
    """
    config = rig.config
    _check_request(config, session, take, purpose, frames)
    purpose, board = _subject(take, purpose, board)
    if purpose == "board" and board is None and config.board:
        board = str(Board.parse(config.board))
    plan = TakePlan(
        int(frames or config.frame_count),
        stops_mm(config, purpose, in_place),
        interval_s=interval_s,
    )
    described = config.model_dump(mode="json", exclude_none=True)
    with session_for_recording(session, described) as opened:
        name = free_take_name(session, take, purpose)
        _adopt_calibrations(opened, config)
        _warn_before(rig, plan, session)
        about = TakeRecord(
            number=opened.next_take_number(),
            purpose=purpose,
            kind=config.kind,
            started=now(),
            repeats=plan.repeats or 0,
            devices=describe_devices(rig),
            stops_m=tuple(round(stop_mm / 1000, 12) for stop_mm in plan.stops_mm),
            board=board,
            rig=described,
        )
        rig.announce_take(purpose, about.number)
        recording = record(rig, plan, opened, name, about, watch or TakeMonitor())
    if recording.folder.exists():
        faults = (*recording.tally.faults(), *picture_faults(Take(recording.folder)))
        for fault in faults:
            logger.warning("%s", fault)
        with suppress(OSError):  # On a full disk, whoever reads the take judges it anew.
            opened.note(name, faults=faults)
    return recording


def stops_mm(config: RigConfig, purpose: str, in_place: bool) -> Sequence[float]:
    """Return where a take sends the rail. Darks and flats look the same from every stop."""
    if config.rail is None or in_place or purpose in ("dark", "flat"):
        return ()
    return config.rail.positions_mm


def _subject(take: str | None, purpose: str | None, board: str | None) -> tuple[str, str | None]:
    """Return a take's purpose, and its board in the one spelling by which takes are compared."""
    named = purpose_of(take or "")
    if board is None:
        return purpose or named, None
    purpose = purpose or ("board" if named == "scene" else named)
    if purpose != "board":
        raise InputError(
            f"A board is for a board take, and this is a {purpose} take. Leave it out."
        )
    return purpose, str(Board.parse(board))


def _check_request(
    config: RigConfig, session: Path, take: str | None, purpose: str | None, frames: int | None
) -> None:
    """Refuse what can be refused before any device is touched or any file made."""
    if purpose not in (None, *PURPOSES):
        raise InputError(f"'{purpose}' is no purpose. Choose from {', '.join(PURPOSES)}.")
    if frames is not None and not (isinstance(frames, Integral) and 1 <= frames <= MAX_FRAMES):
        raise InputError(f"The number of frames runs from 1 to {MAX_FRAMES:,}, not {frames}.")
    check_session_target(session)
    if take is not None:
        try:
            check_folder_name(take)
        except ValueError as error:
            raise InputError(f"The take's name: {error}.") from error
        free_take_name(session, take, "scene")
    for kind, path in config.calibrations:
        if path is not None and not path.is_file():
            raise InputError(f"The rig's {kind} calibration {path} is not there. Check the path.")


def _adopt_calibrations(session: Session, config: RigConfig) -> None:
    """The rig file's calibrations serve until the session has its own."""
    for kind, path in config.calibrations:
        if path is not None and session.intact_calibration(kind) is None:
            session.add_calibration(kind, path)


def _warn_before(rig: Rig, plan: TakePlan, session: Path) -> None:
    for warning in rig.warnings():
        logger.warning("%s", warning)
    needed = plan.total * sum(state.frame_bytes for state in rig.states.values())
    free = shutil.disk_usage(session).free
    if needed > free:
        logger.warning(
            "The take needs about %.1f GB, and %s has %.1f GB free. It will end when that is full.",
            *(needed / 1e9, session, free / 1e9),
        )
