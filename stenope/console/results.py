"""What a session holds: its takes, and the results that are made from them in ``results/``."""

import shutil
from itertools import chain, count
from pathlib import Path
from typing import Any

from stenope.formats.session import Session, Take, is_session
from stenope.workflows.inspection import CUT_SHORT

_RESULTS = "results"


def result_folder(session: Path, name: str) -> Path:
    """Return a folder with no finished result: a new one, or one to be resumed."""
    names = chain([name], (f"{name}.{number}" for number in count(2)))
    folders = (session / _RESULTS / one for one in names)
    return next(folder for folder in folders if not any(folder.glob("*.html")))


def contents(session: Path) -> dict[str, Any]:
    """Return the takes, the lost ones, the calibrations in use and the reports, oldest first."""
    if not is_session(session):
        return {"takes": [], "lost": [], "calibrations": [], "reports": []}
    opened = Session(session)
    listed = [one for one in opened.listed_takes() if not one.entry.set_aside]
    reports = sorted((session / _RESULTS).glob("*/*.html"), key=lambda path: path.stat().st_mtime)
    return {
        "takes": [_take(one.take) for one in listed if one.take],
        "lost": [{"name": one.label, "purpose": one.purpose} for one in listed if one.damage],
        "calibrations": list(opened.contents().calibrations),
        "reports": [
            {"name": path.parent.name, "path": path.relative_to(session).as_posix()}
            for path in reports
        ],
    }


def free_bytes(session: Path) -> int:
    """Return the room on the disk that the session is on, or will be."""
    folders = (session.absolute(), *session.absolute().parents)
    return shutil.disk_usage(next(folder for folder in folders if folder.exists())).free


def _take(take: Take) -> dict[str, Any]:
    device, kept = take.record.devices[0], sum(map(len, take.instants.values()))
    return {
        "name": take.name,
        "purpose": take.purpose,
        "kind": take.kind,
        "board": take.board,
        "started": take.record.started,
        "ending": take.record.ending or CUT_SHORT,
        "exposure_us": device.exposure_us,
        "gain_db": device.gain_db,
        "views": len(take.views),
        "instants": len(take.instants),
        "dropped": len(take.log.frames) - kept,
    }
