"""The demo's folder. A second run replaces the first, but nothing that a user has put there."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stenope.formats.files import plain, write_json
from stenope.formats.locks import exclusive
from stenope.formats.results import read_record
from stenope.formats.session.layout import LOG_FILE, TAKES_FOLDER, check_clear_of_recordings
from stenope.model.errors import InputError

_RECORD = "demo.json"
_HEADER = {"format_version": 1, "command": "demo"}
_RESULTS = ("rigs", "session", "calibrations", "denoised", "tof-truth", "tof-denoised")
_TAKES = ("dark", "still", "board", "scene", "still-tof", "scene-tof")
PAGE = "index.html"


@contextmanager
def demo_folder(folder: Path, overwrite: bool) -> Iterator[None]:
    """Lock a new or empty folder, or an earlier demo's, and clear it of that demo."""
    check_clear_of_recordings(folder)
    if folder.is_file() or (any(folder.glob("[!.]*")) and not _record(folder)):
        raise InputError(f"{folder} is neither empty nor an earlier demo. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"Another demo is running in {folder}. Wait for it, or choose another folder."
    with exclusive(folder / ".stenope-lock", busy):
        _check_no_recordings(folder)
        if not overwrite and (changed := next(_changed_files(folder), None)):
            raise InputError(
                f"{changed} is newer than the demo that it lies in. Choose another folder, "
                "or pass `overwrite` to replace it."
            )
        write_json(folder / _RECORD, _HEADER)
        (folder / PAGE).unlink(missing_ok=True)
        for name in _RESULTS:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / name)
        try:
            yield
        except BaseException:
            close_demo(folder, {})
            raise


def close_demo(folder: Path, summary: dict[str, Any]) -> None:
    """Mark the demo as ended. Whatever is written after this is the user's."""
    inside = plain(summary, lambda path: path.relative_to(folder).as_posix())
    write_json(folder / _RECORD, _HEADER | {"ended": True} | inside)


def _check_no_recordings(folder: Path) -> None:
    """The demo can record its own takes again, and no others."""
    own = {folder / "session" / TAKES_FOLDER / name for name in _TAKES}
    for log in (path for name in _RESULTS for path in (folder / name).rglob(LOG_FILE)):
        if log.parent not in own and not log.parent.name.startswith("."):
            raise InputError(
                f"{log.parent} is a take that the demo did not record, and recordings never "
                "change. Choose another folder."
            )


def _record(folder: Path) -> dict[str, Any]:
    record = read_record(folder / _RECORD)
    return record if record.get("command") == _HEADER["command"] else {}


def _changed_files(folder: Path) -> Iterator[Path]:
    if _record(folder).get("ended"):
        ended_ns = (folder / _RECORD).stat().st_mtime_ns
        for path in (path for name in _RESULTS for path in (folder / name).rglob("[!.]*")):
            # Moving a file in keeps its own time, and changes its folder's.
            if max(path.lstat().st_mtime_ns, path.parent.stat().st_mtime_ns) > ended_ns:
                yield path if path.lstat().st_mtime_ns > ended_ns else path.parent
