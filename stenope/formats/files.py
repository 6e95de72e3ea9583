"""Text and JSON, and files that appear whole or not at all, even after a power cut."""

import dataclasses
import errno
import json
import math
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import xxhash

from stenope.model.errors import InputError

PARTIAL_SUFFIX = ".stenope-partial"

SYNC_THREADS = 8
"""A file system joins the files that are forced at one time into one write of its journal."""

_CHUNK_BYTES = 2**20


def real_path(path: Path) -> Path:
    """Return the absolute path with its links followed. A loop of links is bad input."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(
                f"{path} leads into a loop of links. Remove the link, or choose another path."
            ) from error
    return Path(os.path.realpath(path))


def check_exists(*paths: Path | None) -> None:
    """Refuse an input that is given, and is not there."""
    for path in paths:
        if path and not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")


def nearest_existing(folder: Path) -> Path:
    """Return the folder, or the nearest one above it that exists: its disk will be the same."""
    return next(one for one in (folder.absolute(), *folder.absolute().parents) if one.exists())


def file_checksum(path: Path) -> str:
    """Return the XXH3-64 of a file of any size, in hexadecimal."""
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def sync_file(path: Path | str) -> None:
    """Force a file's content to the disk. Its name is its folder's to force."""
    _sync(path, os.O_RDWR)  # Windows forces only a file that is open for writing.


def sync_folder(folder: Path) -> None:
    """Force a folder's names to the disk. Windows has no call for it; NTFS journals them."""
    if os.name != "nt":
        _sync(folder, os.O_RDONLY)


def _sync(path: Path | str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems cannot force anything.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Make a folder and those above it, and force their names to the disk."""
    if not folder.is_dir() and folder != folder.parent:
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def partial_name(path: Path) -> Path:
    """Return a new hidden name beside ``path``, for what is not yet whole."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")


@contextmanager
def atomic_path(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a hidden name beside ``path``, which becomes ``path`` if the block succeeds.

    The file is on the disk when the block ends, and a power cut leaves the old one or the new one.
    Without ``sync`` that is left to the caller, who can then force many files at once.
    """
    make_folder(path.parent)
    partial = partial_name(path)
    try:
        yield partial
        if sync:
            sync_file(partial)
        partial.replace(path)
        if sync:
            sync_folder(path.parent)
    except OSError as error:
        # A full disk names no file, and the hidden name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file, making its folder if need be."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write a whole UTF-8 file."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def plain(value: Any, spell_path: Callable[[PurePath], str] = str) -> Any:
    """Return arrays, paths and dataclasses as lists, text and dicts; NaN and infinity as None."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return plain(value.tolist(), spell_path)
    if isinstance(value, Mapping):
        return {key: plain(item, spell_path) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, spell_path) for item in value]
    if isinstance(value, PurePath):
        return spell_path(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def to_json(value: Any) -> str:
    """Return strict, indented JSON."""
    return json.dumps(plain(value), indent=2, allow_nan=False)


def write_json(path: Path, value: Any) -> None:
    """Write a whole JSON file."""
    write_text(path, to_json(value) + "\n")
