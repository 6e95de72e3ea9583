"""Checking and replaying recordings from a script."""

from pathlib import Path
from typing import Any

from stenope.capture.takes import TakeMonitor
from stenope.model.progress import Progress, silent
from stenope.workflows import inspection
from stenope.workflows.api.calls import file_errors_explained, like_its_command
from stenope.workflows.api.rig import summary_of
from stenope.workflows.replay import replay

inspect_session = like_its_command(inspection.inspect_session)


def replay_session(
    source: Path | str,
    output: Path | str,
    *,
    take: str | None = None,
    recorded_speed: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Record every take of a session again, or one, as ``stenope replay`` does."""
    with file_errors_explained():
        recordings = replay(
            Path(source),
            Path(output),
            take=take,
            recorded_speed=recorded_speed,
            watch=TakeMonitor(progress),
        )
    return {"takes": [summary_of(recording) for recording in recordings]}
