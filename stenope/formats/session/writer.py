"""Add to a session so that it is sound at every moment.

A frame's file gets its name only when it is whole, and its line in the log only after that.
Whenever the process dies or the disk fills, every line of the log stands for a whole frame.
"""

import io
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xxhash

from stenope._version import __version__
from stenope.formats.files import PARTIAL_SUFFIX, plain
from stenope.formats.locks import exclusive
from stenope.formats.session.records import (
    FORMAT_VERSION,
    LOG_FILE,
    PURPOSES,
    SESSION_FILE,
    TAKE_FILE,
    TAKES_FOLDER,
    FrameRecord,
    TakeRecord,
)
from stenope.formats.session.session import Session, is_session
from stenope.formats.yaml_files import VERSION_KEY, write_yaml
from stenope.model.errors import InputError

_ENCODER = json.JSONEncoder(default=plain)


def now() -> str:
    """Return the local time in ISO 8601, with its zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


def purpose_of(take_name: str) -> str:
    """Return the purpose that a name such as ``dark``, ``darks`` or ``dark-24db`` begins with."""
    named = re.match(rf"({'|'.join(PURPOSES)})s?(?![a-z])", take_name.lower())
    return named[1] if named else "scene"


def check_session_target(folder: Path) -> None:
    """Refuse a path that is neither a session nor a new or empty folder."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a session is a folder. Choose another name.")
    if not is_session(folder) and any(folder.glob("[!.]*")):
        raise InputError(
            f"{folder} is not a session, and is not empty. Choose a new folder or a session."
        )


def free_take_name(folder: Path, wanted: str | None, purpose: str) -> str:
    """Return ``wanted`` if the session has no such take, or with None the purpose and a number."""
    # Compared without case, or the session would not survive a copy to Windows.
    taken = {path.name.casefold() for path in (folder / TAKES_FOLDER).glob("*")}
    if wanted is not None and wanted.casefold() not in taken:
        return wanted
    stem, number = (purpose, 1) if wanted is None else (wanted, 2)
    while f"{stem}-{number}".casefold() in taken:
        number += 1
    if wanted is None:
        return f"{stem}-{number}"
    raise InputError(
        f"{folder} already has a take called '{wanted}', and recorded frames never change. "
        f"Choose another name, such as --take {stem}-{number}."
    )


@contextmanager
def session_for_recording(folder: Path, rig: Mapping[str, Any]) -> Iterator[Session]:
    """Yield the session in a folder, begun if need be, and keep other recorders out of it."""
    check_session_target(folder)
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"Another run is recording to {folder}. Wait for it, or choose another session."
    with exclusive(folder / ".recording.lock", busy):
        if not is_session(folder):
            about = {VERSION_KEY: FORMAT_VERSION, "created": now(), "stenope": __version__}
            write_yaml(folder / SESSION_FILE, about | {"calibrations": {}, "rig": rig})
        yield Session(folder)


class TakeWriter:
    """A new take. ``write`` may be called from several threads; ``close`` says how it ended."""

    def __init__(self, session: Session, name: str, record: TakeRecord) -> None:
        self.folder = session.folder / TAKES_FOLDER / name
        self._record = record
        self.folder.mkdir(parents=True)
        self._describe()
        for device in record.devices:
            (self.folder / device.name).mkdir()
        self._log = (self.folder / LOG_FILE).open("xb", buffering=0)
        self._log_guard = threading.Lock()
        self._log_bytes = 0
        self.frames_written = 0

    def write(self, frame: FrameRecord, parts: Mapping[str, np.ndarray]) -> None:
        """Store a frame's (row, column) or (row, column, 3) parts, if any, and then its line."""
        checksums = {
            part: _write_frame(f"{self.folder}/{frame.file_name(part)}", counts)
            for part, counts in parts.items()
        }
        line = f"{_ENCODER.encode(vars(frame) | {'checksums': checksums})}\n".encode()
        with self._log_guard:
            try:
                _write_all(self._log, line)
            except OSError as error:
                # Half a line would swallow the next, should room be found for that.
                self._log.truncate(self._log_bytes)
                self._log.seek(self._log_bytes)
                raise _named(error, self.folder / LOG_FILE) from error
            self._log_bytes += len(line)
            self.frames_written += bool(parts)

    def close(self, ending: str) -> None:
        """Note how the take ended. On a full disk it is left looking as if it had been killed."""
        self._log.close()
        self._record = replace(self._record, ending=ending)
        with suppress(OSError):
            self._describe()

    def discard(self) -> None:
        """Remove a take that has no frames."""
        self._log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _describe(self) -> None:
        write_yaml(self.folder / TAKE_FILE, {VERSION_KEY: FORMAT_VERSION} | plain(self._record))


def _write_frame(path: str, counts: np.ndarray) -> str:
    """Write an uncompressed TIFF straight from the array's memory, and return its checksum.

    At thousands of frames a second, ``pathlib`` and ``atomic_path`` cost as much as the write.
    """
    counts = np.ascontiguousarray(counts)
    header, pixels = _tiff_header(counts.shape, counts.dtype), counts.data.cast("B")
    checksum = xxhash.xxh3_64(header)
    checksum.update(pixels)
    folder, _, name = path.rpartition("/")
    partial = f"{folder}/.{name}{PARTIAL_SUFFIX}"
    try:
        with io.FileIO(partial, "w") as file:
            _write_all(file, header)
            _write_all(file, pixels)
        os.replace(partial, path)  # noqa: PTH105
    except OSError as error:
        with suppress(OSError):
            Path(partial).unlink()
        raise _named(error, Path(path)) from error
    return checksum.hexdigest()


@lru_cache(maxsize=64)
def _tiff_header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """Return all of a TIFF file but its pixels, which come last. Frames of one size share it."""
    file = io.BytesIO()
    blank = np.zeros(shape, dtype)
    photometric = "rgb" if len(shape) == 3 else "minisblack"
    tifffile.imwrite(file, blank, photometric=photometric, metadata=None, software=False)
    return file.getvalue()[: -blank.nbytes]


def _write_all(file: io.RawIOBase, content: bytes | memoryview) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]


def _named(error: OSError, path: Path) -> OSError:
    """A full disk names no file."""
    return OSError(error.errno, error.strerror, str(path))
