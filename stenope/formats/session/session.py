"""A session's folder: its takes, and the calibrations in use."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stenope.formats.files import write_bytes
from stenope.formats.session.records import (
    FORMAT_VERSION,
    LOG_FILE,
    PURPOSES,
    SESSION_FILE,
    TAKE_FILE,
    TAKES_FOLDER,
)
from stenope.formats.session.take import Take
from stenope.formats.yaml_files import YamlFile, read_yaml, write_yaml
from stenope.model.errors import InputError
from stenope.model.names import composed

_CALIBRATIONS = "calibrations"
_LONGEST_PATH = 240


def is_session(path: Path) -> bool:
    """Return whether a path is a recorded session's folder."""
    return (path / SESSION_FILE).is_file()


class Session:
    """A recorded session. Each call reads the folder afresh, so it may be growing meanwhile."""

    def __init__(self, folder: Path) -> None:
        if not is_session(folder):
            other = "it is a file" if folder.exists() else "there is no such folder"
            cause = f"it has no {SESSION_FILE}" if folder.is_dir() else other
            raise InputError(
                f"{folder} is not a recorded session: {cause}. "
                "Give the folder that 'stenope capture' wrote."
            )
        self.folder = folder
        self.document()

    def document(self) -> YamlFile:
        """Return ``session.yaml``."""
        document = read_yaml(self.folder / SESSION_FILE)
        document.check_version(FORMAT_VERSION)
        return document

    def takes(self) -> list[Take]:
        """Return every take, the oldest first."""
        return sorted(map(Take, self._take_folders()), key=lambda take: take.record.number)

    def take(
        self,
        name: str | None = None,
        purposes: Sequence[str] = ("scene",),
        kinds: Sequence[str] = ("array", "rail", "tof"),
    ) -> Take:
        """Return the take of that name, or else the latest with frames that fits.

        ``purposes`` are in order of preference. A purpose may also stand for a name.
        """
        for folder in self._take_folders():
            if name is not None and composed(folder.name) == composed(name):
                return Take(folder)
        takes = self.takes()
        wanted = purposes if name is None else [name] if name in PURPOSES else []
        for purpose in wanted:
            for take in reversed(takes):
                if take.purpose == purpose and take.kind in kinds and take.instants:
                    return take
        lacking = f"fitting {' or '.join(wanted)} take" if wanted else f"take called '{name}'"
        held = ", ".join(f"{take.name} ({take.kind}, {take.purpose})" for take in takes)
        remedy = f"Record one, or choose with --take from: {held}." if takes else "Record one."
        raise InputError(f"{self.folder} has no {lacking}. {remedy}")

    def next_take_number(self) -> int:
        """Return the number that puts a new take after all others, damaged ones included."""
        folders = self._take_folders()
        numbers = [len(folders)]
        for folder in folders:
            with suppress(InputError):
                numbers.append(Take(folder).record.number)
        return max(numbers) + 1

    def calibrations(self) -> dict[str, Path]:
        """Return every calibration in use, by its kind."""
        paths = {kind: self.calibration(kind) for kind in ("noise", "cameras")}
        return {kind: path for kind, path in paths.items() if path}

    def calibration(self, kind: str) -> Path | None:
        """Return the session's copy of the ``noise`` or ``cameras`` file in use, if it has one."""
        document = self.document()
        name = _calibrations(document).get(kind)
        if name is not None and not _is_file_inside(self.folder, name):
            raise document.fault(
                [_CALIBRATIONS, kind], f"the session holds no file {name}. Calibrate again."
            )
        return None if name is None else self.folder / name

    def add_calibration(self, kind: str, source: Path) -> Path:
        """Copy a calibration in, with the files that it names, and make it the one in use.

        Earlier ones stay in their folders. Returns the copy.
        """
        from stenope.formats.locks import exclusive

        names = _names_in(read_yaml(source).data)
        beside = sorted({name for name in names if _is_file_inside(source.parent, name)})
        busy = f"Another run is adding a calibration to {self.folder}. Try again."
        with exclusive(self.folder / ".calibrating.lock", busy):
            number = 1
            while (folder := self.folder / _CALIBRATIONS / f"{kind}-{number}").exists():
                number += 1
            copy = folder / f"{kind}.yaml"
            for name in beside:
                write_bytes(folder / name, (source.parent / name).read_bytes())
            write_bytes(copy, source.read_bytes())
            document = self.document()
            in_use = _calibrations(document) | {kind: copy.relative_to(self.folder).as_posix()}
            write_yaml(document.path, document.data | {_CALIBRATIONS: in_use})
        return copy

    def _take_folders(self) -> list[Path]:
        takes = self.folder / TAKES_FOLDER
        found = (path for name in (TAKE_FILE, LOG_FILE) for path in takes.glob(f"[!.]*/{name}"))
        return sorted({path.parent for path in found})


def _calibrations(document: YamlFile) -> dict[str, str]:
    listed = document.data.get(_CALIBRATIONS) or {}
    if not (isinstance(listed, dict) and all(isinstance(name, str) for name in listed.values())):
        raise document.fault([_CALIBRATIONS], "write each as 'noise: calibrations/…/noise.yaml'.")
    return listed


def _names_in(data: Any) -> Iterator[str]:
    """Yield every text in parsed YAML that is short enough to be a path."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _names_in(item)
    elif isinstance(data, str) and len(data.encode()) <= _LONGEST_PATH:
        yield data


def _is_file_inside(folder: Path, name: str) -> bool:
    relative = Path(os.path.normpath(name))
    return not relative.anchor and ".." not in relative.parts and (folder / relative).is_file()
