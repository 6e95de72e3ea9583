"""The session's status in the page's words, and what can be done with it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stenope.capture.recorder import describe_devices
from stenope.console.session import ConsoleSession
from stenope.console.viewing import VIEWABLE_COMMANDS
from stenope.console.wording import all_for_page, explain, for_page
from stenope.formats.session import DamageError, Session
from stenope.formats.session.layout import SESSION_FILE, TAKES_FOLDER, holds_recordings
from stenope.model.errors import DeviceError
from stenope.workflows.export.result import CAMERAS_NAME
from stenope.workflows.status import SessionStatus, session_status
from stenope.workflows.status.calibrations import CalibrationsInUse
from stenope.workflows.status.results import RESULTS_FOLDER, ResultStatus


def revision(console: ConsoleSession) -> str:
    """Return a text that changes when the overview may have, and that is quick to find."""
    folder, dates = console.folder, []
    for path in (folder / SESSION_FILE, folder / TAKES_FOLDER, *folder.glob(f"{RESULTS_FOLDER}/*")):
        with suppress(OSError):
            dates.append(path.stat().st_mtime_ns)
    jobs = [
        (job.number, job.outcome) for job in console.jobs.all() if job.kind not in ("rail", "shot")
    ]
    gains = [state.gain_db for state in console.live.states.values()]
    return str(hash((*dates, *jobs, *gains)))


def overview(console: ConsoleSession) -> dict[str, Any]:
    """Return ``session_status`` without the take that is being recorded, and these beside it.

    Keys:
        fault: why the session cannot be read.
        truth: the name of the result that ToF errors are measured against.
        noise_misfit: why the noise calibration does not fit the cameras as they are set now.
    """
    more: dict[str, Any] = {"fault": None, "truth": None, "noise_misfit": None}
    if not holds_recordings(console.folder):
        return vars(SessionStatus()) | more
    try:
        session = Session(console.folder)
    except DamageError as error:
        return vars(SessionStatus()) | more | {"fault": for_page(explain(error))}
    takes = session.listed_takes()
    if job := console.jobs.running("rig"):
        takes = [one for one in takes if one.label != job.about.get("take")]
    status, cameras = session_status(session, takes), list(console.live.states)
    if truth := console.processing.truth(status.results):
        more["truth"] = truth[0].name
    with suppress(DeviceError, KeyError):  # The rig is closed, or is being opened.
        more["noise_misfit"] = CalibrationsInUse.of(session).noise_misfit(
            describe_devices(console.live.rig)
        )
    reworded = {
        "takes": [
            replace(one, faults=all_for_page(one.faults), misfits=_each_for_page(one.misfits))
            for one in status.takes
        ],
        "lost": [replace(one, fault=for_page(one.fault)) for one in status.lost],
        "calibration_faults": _each_for_page(status.calibration_faults),
        "results": [_result(console, one, cameras) for one in status.results],
    }
    return vars(status) | reworded | more | {"noise_misfit": for_page(more["noise_misfit"] or "")}


def _each_for_page(texts: dict[str, str]) -> dict[str, str]:
    return {kind: for_page(text) for kind, text in texts.items()}


def _result(
    console: ConsoleSession, result: ResultStatus, cameras: Sequence[str]
) -> dict[str, Any]:
    return vars(result) | {
        "warnings": all_for_page(result.warnings, cameras),
        "viewable": result.finished and result.command in VIEWABLE_COMMANDS,
        "request": console.processing.request_for(result),
        "export_kinds": _export_kinds(result, console.folder / result.folder),
    }


def _export_kinds(result: ResultStatus, folder: Path) -> list[str]:
    if not result.finished or result.command != "denoise":
        return []
    videos = ["video"] if (result.total or 0) > 1 else []
    scenes = ["colmap", "nerfstudio", "ply"] if (folder / CAMERAS_NAME).exists() else []
    return ["png8", "png16", *videos, *scenes]
