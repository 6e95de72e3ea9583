"""Where things lie in a session's folder, and which of them no output may touch."""

import os
from pathlib import Path

from stenope.formats.files import real_path
from stenope.model.errors import InputError

SESSION_FILE = "session.yaml"
TAKES_FOLDER = "takes"
CALIBRATIONS_FOLDER = "calibrations"
TAKE_FILE = "take.yaml"
LOG_FILE = "frames.jsonl"

_PROTECTED = {
    SESSION_FILE: "record",
    TAKES_FOLDER: "takes",
    CALIBRATIONS_FOLDER: "calibrations",
}


def is_session(path: Path | str) -> bool:
    """Return whether a path is a recorded session's folder."""
    return Path(path, SESSION_FILE).is_file()


def is_take(folder: Path) -> bool:
    """Return whether a folder has a take's record or its log, in a session or not."""
    return (folder / TAKE_FILE).is_file() or (folder / LOG_FILE).is_file()


def holds_recordings(folder: Path) -> bool:
    """Return whether a folder is a session, or was one until it lost ``session.yaml``."""
    return is_session(folder) or any((folder / TAKES_FOLDER).glob(f"[!.]*/{TAKE_FILE}"))


def session_around(path: Path) -> Path | None:
    """Return the session that a path lies in, spelled as the path is where that is possible."""
    return next(filter(is_session, (*path.parents, *real_path(path).parents)), None)


def protected_part(path: Path) -> str | None:
    """Return, in words, the part of a session that a path is or lies in, if there is one.

    A path counts both as it is spelled and where its links lead, because ``takes`` may itself be a
    link to another disk.
    """
    for spelling in dict.fromkeys([real_path(path), Path(os.path.abspath(path))]):  # noqa: PTH100
        inner = (spelling, *spelling.parents)
        for part in inner:
            # Compared without case, as Windows and macOS compare names.
            if (name := _PROTECTED.get(part.name.casefold())) and holds_recordings(part.parent):
                return f"the {name} of the session {part.parent}"
        for folder in inner:
            if (folder / TAKE_FILE).is_file() and (folder / LOG_FILE).is_file():
                return f"the take {folder}"
    return None


def check_clear_of_recordings(output: Path) -> None:
    """Refuse an output in or over the takes, the calibrations or the record of any session."""
    if part := protected_part(output):
        raise InputError(
            f"The output {output} would change {part}, and recordings never change. "
            "Choose an output outside the session, or in its folder 'results'."
        )
