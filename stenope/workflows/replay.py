"""Run a recorded session through the capture code again, into another session."""

import logging
from dataclasses import replace
from pathlib import Path

from stenope.capture.recorder import Recording
from stenope.capture.replay import intact_frames, replay_take
from stenope.capture.takes import TakeMonitor
from stenope.formats.files import real_path
from stenope.formats.session import Session, Take
from stenope.formats.session.layout import TAKES_FOLDER
from stenope.formats.session.writer import check_session_target, session_for_recording
from stenope.model.errors import InputError
from stenope.model.names import composed
from stenope.model.progress import span, with_spans
from stenope.workflows.inspection import Inspection, inspect_session

logger = logging.getLogger(__name__)

_CHECKING_SHARE = 0.2


def replay(
    source: Path,
    output: Path,
    *,
    take: str | None = None,
    recorded_speed: bool = False,
    watch: TakeMonitor | None = None,
) -> list[Recording]:
    """Replay every take, or one, with the calibrations in use. A damaged session is refused.

    After an interruption the same call goes on, and returns the takes that it had left to do.
    """
    watch = watch or TakeMonitor()
    original = Session(source)
    if real_path(output).is_relative_to(real_path(source)):
        raise InputError(
            f"The output {output} lies in the session {source}, and inputs never change. "
            "Choose a folder beside it."
        )
    check_session_target(output)
    inspection = inspect_session(source, take, span(watch.progress, 0, _CHECKING_SHARE))
    _check_undamaged(inspection)
    takes = [findings.take for findings in inspection.takes]
    recordings = []
    with session_for_recording(output, original.document().data.get("rig", {})) as session:
        pairs = [(one, _earlier_replay(one, session)) for one in takes]
        due = [(one, earlier) for one, earlier in pairs if not _is_complete(one, earlier)]
        if takes and not due:
            raise InputError(
                f"{output} already has a take called '{takes[-1].name}', and the replay is "
                "complete. To replay it again, choose another output folder."
            )
        if any(earlier for _, earlier in pairs):
            logger.info("Resuming: %d of %d takes are done.", len(takes) - len(due), len(takes))
        for kind, path in inspection.calibrations.items():
            if session.intact_calibration(kind) is None:
                session.add_calibration(kind, path)
        for (one, earlier), share in with_spans(due, span(watch.progress, _CHECKING_SHARE, 1)):
            part = replace(watch, progress=share)
            recordings.append(replay_take(one, session, recorded_speed, part, earlier))
            if recordings[-1].stopped:
                break
    return recordings


def _check_undamaged(inspection: Inspection) -> None:
    for damage in inspection.damage:
        where = inspection.folder / damage.file
        # A session with no list of takes may have been trimmed on purpose.
        if damage.file == TAKES_FOLDER:
            logger.warning("%s %s.", where, damage.cause)
        else:
            raise InputError(
                f"{where} {damage.cause}, so the session cannot be replayed. {damage.remedy}"
            )


def _earlier_replay(take: Take, session: Session) -> Take | None:
    """Return the output's take of that name if it is a replay of this one, and refuse any other."""
    name = composed(take.name).casefold()
    for listed in session.listed_takes():
        if composed(listed.entry.name or "").casefold() != name:
            continue
        if listed.take and listed.take.name == take.name and _is_part_of(listed.take, take):
            return listed.take
        raise InputError(
            f"{session.folder} already has a take called '{listed.label}', and recorded frames "
            "never change. Choose another output folder."
        )
    return None


def _is_part_of(replayed: Take, take: Take) -> bool:
    ours, theirs = (
        [one.started, one.purpose, one.triggers, [device.serial for device in one.devices]]
        for one in (replayed.record, take.record)
    )
    checksums = {(frame.device, frame.trigger): frame.checksums for frame in take.log.frames}
    kept = (frame for frame in replayed.log.frames if frame.checksums)
    return ours == theirs and all(checksums.get((f.device, f.trigger)) == f.checksums for f in kept)


def _is_complete(take: Take, replayed: Take | None) -> bool:
    if replayed is None or replayed.log.faults:
        return False
    endings = ("finished",) if take.finished else ("finished", "stopped")
    kept = sum(bool(frame.checksums) for frame in take.log.frames)
    return replayed.record.ending in endings and len(intact_frames(replayed)) == kept
