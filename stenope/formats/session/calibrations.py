"""A session's copies of its calibrations, and whether they are still as they were stored."""

import codecs
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import xxhash

from stenope.formats.files import write_bytes
from stenope.formats.session.damage import DamageError, calibration_advice
from stenope.formats.yaml_files import read_yaml
from stenope.model.errors import InputError

KINDS = ("noise", "cameras")

_LONGEST_PATH = 240


def copy_calibration(source: Path, copy: Path, session: Path) -> dict[str, str]:
    """Copy a calibration with the files that it names; return their checksums by name."""
    names = set(_texts_in(read_yaml(source).data))
    beside = sorted(os.path.normpath(name) for name in names if _is_file_in(source.parent, name))
    checksums = {}
    for origin, path in [
        *((source.parent / one, copy.parent / one) for one in beside),
        (source, copy),
    ]:
        write_bytes(path, origin.read_bytes())
        checksums[path.relative_to(session).as_posix()] = _checksum(path)
    return checksums


def files_beside(name: str, checksums: Mapping[str, str]) -> list[str]:
    """Return the listed files that belong to the calibration ``name``, with itself."""
    folder = PurePosixPath(name).parent
    return [one for one in checksums if PurePosixPath(one).is_relative_to(folder)]


def calibration_damage(
    session: Path, name: str, checksums: Mapping[str, str], read_maps: bool = True
) -> Iterator[DamageError]:
    """Yield what is wrong with one calibration's files. Unlisted ones are checked by parsing.

    Maps are large, and their readers verify them, so a job has no need to ``read_maps``.
    """
    listed = files_beside(name, checksums) if name in checksums else []
    for one in listed or [name]:
        path = session / one
        if not _is_file_in(session, one):
            yield _damage(session, path, "is gone")
        elif not path.stat().st_size:
            yield _damage(session, path, "is empty")
        elif listed and (read_maps or one == name) and _checksum(path) != checksums[one]:
            yield _damage(session, path, "has changed since it was stored")
        elif read_maps and not listed:
            yield from _unreadable_files(session, path)


def _unreadable_files(session: Path, path: Path) -> Iterator[DamageError]:
    from stenope.formats.noise_profiles import read_noise_file
    from stenope.formats.pose_files import read_poses

    try:
        if path.stem == "cameras":
            read_poses(path)
            return
        maps = {one.path: one for stored in read_noise_file(path) for one in stored.maps}
    except InputError:
        yield _damage(session, path, "is damaged: it cannot be read as a calibration")
        return
    for one in maps.values():
        try:
            one.read()
        except InputError:
            cause = "has changed since it was stored" if one.path.exists() else "is gone"
            yield _damage(session, one.path, cause)


def _damage(session: Path, path: Path, cause: str) -> DamageError:
    return DamageError(path, cause, calibration_advice(session))


def _checksum(path: Path) -> str:
    """A checkout on Windows changes the line ends of text, and that is no damage."""
    content = path.read_bytes()
    if path.suffix == ".yaml":
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return xxhash.xxh3_64_hexdigest(content)


def _texts_in(data: Any) -> Iterator[str]:
    """Yield every text in parsed YAML that is short enough to be a path."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(item)
    elif isinstance(data, str) and len(data.encode()) <= _LONGEST_PATH:
        yield data


def _is_file_in(folder: Path, name: str) -> bool:
    relative = Path(os.path.normpath(name))
    return not relative.anchor and ".." not in relative.parts and (folder / relative).is_file()
