"""Run a recorded session through the capture code again, into another session."""

from dataclasses import replace
from pathlib import Path

from stenope.capture.recorder import Recording
from stenope.capture.replay import replay_take
from stenope.capture.takes import Watch
from stenope.formats.session import Session
from stenope.formats.session.writer import (
    check_session_target,
    free_take_name,
    session_for_recording,
)
from stenope.model.errors import InputError
from stenope.model.progress import span
from stenope.workflows.inspection import inspect_session

_CHECKING_SHARE = 0.2


def replay(
    source: Path,
    output: Path,
    *,
    take: str | None = None,
    recorded_speed: bool = False,
    watch: Watch | None = None,
) -> list[Recording]:
    """Replay every take, or one, with the calibrations in use. A damaged session is refused."""
    watch = watch or Watch()
    original = Session(source)
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(
            f"The output {output} lies in the session {source}, and inputs never change. "
            "Choose a folder beside it."
        )
    check_session_target(output)
    inspection = inspect_session(source, take, span(watch.progress, 0, _CHECKING_SHARE))
    if damage := inspection.damage:
        raise InputError(
            f"{source / damage[0].file} {damage[0].cause}, so the session cannot be replayed. "
            "Copy it again from the original recording; 'stenope inspect' lists all the damage."
        )
    takes = [findings.take for findings in inspection.takes]
    recordings = []
    with session_for_recording(output, original.document().data.get("rig", {})) as session:
        for one in takes:
            free_take_name(output, one.name, one.purpose)
        for kind, path in inspection.calibrations.items():
            if session.calibration(kind) is None:
                session.add_calibration(kind, path)
        replaying = span(watch.progress, _CHECKING_SHARE, 1)
        for index, one in enumerate(takes):
            part = replace(
                watch, progress=span(replaying, index / len(takes), (index + 1) / len(takes))
            )
            recordings.append(replay_take(one, session, recorded_speed, part))
            if recordings[-1].stopped:
                break
    return recordings
