"""Paths in files that travel. An absolute path holds its user's name, and fits no other machine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from stenope.formats.files import plain, real_path
from stenope.formats.session.layout import is_session, session_around


def short_path(path: PurePath | str) -> str:
    """Return a path for people to read: from its session's name on, or else only its own name."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    session = next(filter(is_session, whole.parents), None)
    return whole.relative_to(session.parent).as_posix() if session else whole.name


def portable(value: Any, near: Iterable[Path] = ()) -> Any:
    """Return plain data with each path shortened as by ``short_path``.

    Inside sentences, the folders above the paths ``near`` are left out too.
    """
    parents = {path.parent for path in near}
    spellings = {one for path in parents for one in (path.absolute(), real_path(path))}
    above = {f"{one}{os.sep}" for path in spellings for one in (path, *path.parents) if one.name}
    pattern = "|".join(map(re.escape, sorted(above, key=len, reverse=True)))
    folders = re.compile(rf"(?<![\w.])(?:{pattern})") if above else None

    def shortened(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: shortened(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [shortened(inner) for inner in item]
        if not isinstance(item, str):
            return item
        text = folders.sub("", item) if folders else item
        # A serial port names no user, and is not found by its short name.
        return short_path(text) if Path(text).is_absolute() and text[:5] != "/dev/" else text

    return shortened(plain(value, short_path))


def link_to(target: Path, file: Path) -> str:
    """Return how ``file`` names ``target``, so that ``linked_path`` finds it again.

    The path is relative to the file, unless that would spell out somebody's home folder.
    """
    target, folder, home = real_path(target), real_path(file.parent), real_path(Path.home())
    if target.is_relative_to(home) and not folder.is_relative_to(home):
        return f"~/{target.relative_to(home).as_posix()}"
    homes = home.parent
    if homes.name and target.is_relative_to(homes):
        own_home = homes.joinpath(*target.relative_to(homes).parts[:1])
        if not folder.is_relative_to(own_home):
            return target.name
    if target.anchor != folder.anchor:
        return target.name
    return Path(os.path.relpath(target, folder)).as_posix()


def linked_path(link: str, file: Path) -> Path:
    """Return the path that ``file`` means by ``link``.

    A session's own copy of a file has left the place that its links start from, and the session
    may have been renamed since. There, a link that leads nowhere means the session.
    """
    folder = real_path(file.parent)
    path = Path.home() / link[2:] if link.startswith("~/") else folder / link
    path = Path(os.path.normpath(path))
    return path if path.exists() else session_around(file) or path
