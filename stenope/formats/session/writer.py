"""Add to a session so that it is sound at every moment, and after a power cut.

A frame's file gets its name only when it is on the disk, and its line in the log only after that.
The session lists a take before its first frame, and a take is finished only when all of it is safe.
"""

import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from stenope.formats.files import (
    PARTIAL_SUFFIX,
    SYNC_THREADS,
    make_folder,
    partial_name,
    plain,
    sync_file,
    sync_folder,
    write_bytes,
)
from stenope.formats.locks import exclusive
from stenope.formats.session.layout import (
    LOG_FILE,
    SESSION_FILE,
    TAKE_FILE,
    TAKES_FOLDER,
    check_clear_of_recordings,
    holds_recordings,
)
from stenope.formats.session.portable import portable
from stenope.formats.session.records import FORMAT_VERSION, FrameRecord, TakeRecord
from stenope.formats.session.session import Session
from stenope.formats.session.syncing import Groups
from stenope.formats.yaml_files import VERSION_KEY, write_yaml
from stenope.model.errors import InputError

_ENCODER = json.JSONEncoder(default=plain)

_Written = tuple[FrameRecord, bytes]


def now() -> str:
    """Return the local time in ISO 8601, with its zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


def check_session_target(folder: Path) -> None:
    """Refuse a path that is neither a session nor a new or empty folder outside all takes."""
    check_clear_of_recordings(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a session is a folder. Choose another name.")
    if not holds_recordings(folder) and any(folder.glob("[!.]*")):
        raise InputError(
            f"{folder} is not a session, and is not empty. Choose a new folder or a session."
        )


def free_take_name(folder: Path, wanted: str | None, purpose: str) -> str:
    """Return ``wanted`` if the session has no such take, or with None the purpose and a number."""
    names = [path.name for path in (folder / TAKES_FOLDER).glob("*")]
    if holds_recordings(folder):
        # A new take under a lost one's name would hide the loss.
        names += [entry.name for entry in Session(folder).contents().takes or () if entry.name]
    # Compared without case, or the session would not survive a copy to Windows.
    taken = {name.casefold() for name in names}
    if wanted is not None and wanted.casefold() not in taken:
        return wanted
    stem, number = (purpose, 1) if wanted is None else (wanted, 2)
    while f"{stem}-{number}".casefold() in taken:
        number += 1
    if wanted is None:
        return f"{stem}-{number}"
    raise InputError(
        f"{folder} already has a take called '{wanted}', and recorded frames never change. "
        f"Choose another name, such as `take` {stem}-{number}."
    )


@contextmanager
def recording_lock(folder: Path) -> Iterator[None]:
    """Keep all others from changing a session's takes."""
    busy = f"Another run is recording to {folder}. Wait for it, or choose another session."
    with exclusive(folder / ".recording.lock", busy):
        yield


@contextmanager
def session_for_recording(folder: Path, rig: Mapping[str, Any]) -> Iterator[Session]:
    """Yield the session in a folder, begun if need be, and keep other recorders out of it."""
    check_session_target(folder)
    make_folder(folder)
    with recording_lock(folder):
        if not holds_recordings(folder):
            begin_session(folder, rig)
        yield Session(folder)


def begin_session(folder: Path, rig: Mapping[str, Any]) -> None:
    """Write a ``session.yaml`` that lists nothing."""
    about = {VERSION_KEY: FORMAT_VERSION, "created": now(), "stenope": __version__}
    lists: dict[str, Any] = {"calibrations": {}, "calibration_files": {}, "takes": []}
    write_yaml(folder / SESSION_FILE, about | lists | {"rig": portable(rig)})


def write_take_record(folder: Path, record: TakeRecord) -> None:
    """Write a take's ``take.yaml``."""
    about = portable(record, near=[folder.parent])
    write_yaml(folder / TAKE_FILE, {VERSION_KEY: FORMAT_VERSION} | about)


def write_log(folder: Path, frames: Sequence[FrameRecord]) -> None:
    """Write a take's whole log."""
    write_bytes(folder / LOG_FILE, b"".join(map(_line, frames)))


class TakeWriter:
    """A take being recorded. ``write`` may be called from several threads.

    Attributes:
        frames_written: how many have pixels and a line.
    """

    def __init__(
        self,
        session: Session,
        name: str,
        record: TakeRecord,
        *,
        may_wait: bool = True,
        kept: Sequence[FrameRecord] | None = None,
    ) -> None:
        """Begin a take.

        Args:
            may_wait: whether ``write`` may wait for a slow disk, so that little is ever at risk.
            kept: to go on with an interrupted take, its frames that stay. Writing one does nothing.
        """
        self.folder = session.folder / TAKES_FOLDER / name
        self._session, self._record = session, replace(record, ending=None, lines=None)
        self._is_resumed = kept is not None
        if kept is None:
            self._create()
        else:
            write_take_record(self.folder, self._record)
            write_log(self.folder, kept)
        with session.editing():  # This lists every take that has a folder.
            pass
        self._kept = {(frame.device, frame.trigger) for frame in kept or ()}
        self._lines = len(self._kept)
        self.frames_written = sum(bool(frame.checksums) for frame in kept or ())
        self._log = (self.folder / LOG_FILE).open("ab", buffering=0)
        self._pool = ThreadPoolExecutor(SYNC_THREADS)
        self._groups = Groups(self._commit, may_wait)

    @property
    def longest_wait_s(self) -> float:
        """The most time that a written frame has taken to reach the disk."""
        return self._groups.longest_wait_s

    def write(self, frame: FrameRecord, parts: Mapping[str, np.ndarray]) -> None:
        """Store a frame's (row, column) or (row, column, 3) parts, if any, and soon its line."""
        if (frame.device, frame.trigger) not in self._kept:
            checksums = {
                part: _write_frame(f"{self.folder}/{frame.file_name(part)}", counts)
                for part, counts in parts.items()
            }
            frame = replace(frame, checksums=checksums)
            self._groups.add((frame, _line(frame)))

    def flush(self) -> None:
        """Wait until all that was written is on the disk. Nothing may be written after this."""
        try:
            self._groups.close()
        finally:
            self._pool.shutdown()
            self._log.close()
            for partial in self.folder.glob(f"*/.*{PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)

    def close(self, ending: str) -> None:
        """After ``flush``, note how the take ended."""
        write_take_record(self.folder, replace(self._record, ending=ending, lines=self._lines))

    def discard(self) -> None:
        """After ``flush``, remove a new take that has no frames."""
        if self._is_resumed:
            return
        with self._session.editing() as contents:
            contents.takes = [one for one in contents.takes or () if one.name != self.folder.name]
        shutil.rmtree(self.folder.rename(partial_name(self.folder)), ignore_errors=True)

    def _create(self) -> None:
        """The folder appears with its record, its log and its devices' folders, or not at all."""
        partial = partial_name(self.folder)
        make_folder(partial)
        try:
            for device in self._record.devices:
                (partial / device.name).mkdir()
            write_log(partial, [])
            write_take_record(partial, self._record)
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        sync_folder(self.folder.parent)

    def _commit(self, group: Sequence[_Written]) -> None:
        """Force a group's frames, then their lines, then their folders."""
        paths = [
            [f"{self.folder}/{frame.file_name(part)}" for part in frame.checksums]
            for frame, _ in group
        ]
        list(
            self._pool.map(
                sync_file, (partial_frame_path(path) for parts in paths for path in parts)
            )
        )
        for parts, (_, line) in zip(paths, group, strict=True):
            for path in parts:
                os.replace(partial_frame_path(path), path)  # noqa: PTH105
            self._append(line)
            self._lines += 1
            self.frames_written += bool(parts)
        sync_file(self.folder / LOG_FILE)
        list(self._pool.map(sync_folder, {self.folder / frame.device for frame, _ in group}))

    def _append(self, line: bytes) -> None:
        whole_bytes = self._log.tell()
        try:
            _write_all(self._log, line)
        except OSError as error:
            # Half a line would swallow the next, should room be found for that.
            self._log.truncate(whole_bytes)
            self._log.seek(whole_bytes)
            raise _named(error, self.folder / LOG_FILE) from error


def _line(frame: FrameRecord) -> bytes:
    values = {key: value for key, value in vars(frame).items() if key != "rebuilt" or value}
    return f"{_ENCODER.encode(values)}\n".encode()


def partial_frame_path(path: str) -> str:
    """Return the hidden name that a frame's file has until it is on the disk."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name}{PARTIAL_SUFFIX}"


def _write_frame(path: str, counts: np.ndarray) -> str:
    """Write an uncompressed TIFF under a hidden name, and return its checksum.

    At thousands of frames a second, ``pathlib`` and a copy of the pixels cost as much as the write.
    """
    counts = np.ascontiguousarray(counts)
    header, pixels = _tiff_header(counts.shape, counts.dtype), counts.data.cast("B")
    checksum = xxhash.xxh3_64(header)
    checksum.update(pixels)
    try:
        with io.FileIO(partial_frame_path(path), "w") as file:
            _write_all(file, header)
            _write_all(file, pixels)
    except OSError as error:
        with suppress(OSError):
            Path(partial_frame_path(path)).unlink()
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
