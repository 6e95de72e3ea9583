"""Which view each camera of a file belongs to."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from stenope.formats.images import IMAGE_SUFFIXES
from stenope.model.camera import Camera
from stenope.model.names import natural_key
from stenope.model.wording import listed

_NUMBERED = re.compile(r"(?:cam|camera|port|image|im|p)?[ _-]?(\d{1,2})", re.IGNORECASE)

logger = logging.getLogger(__name__)


def by_view(cameras: Iterable[tuple[str, Camera]]) -> dict[str, Camera]:
    """Key cameras by their images' stems or, where each camera has a folder, by the folders.

    A folder's camera is that of its first image.
    """
    paths = [(PurePosixPath(name.replace("\\", "/")), camera) for name, camera in cameras]
    if not paths:
        raise ValueError("it lists no camera")
    if len({path.parent for path, _ in paths}) > 1:
        last_first = sorted(paths, key=lambda pair: pair[0], reverse=True)
        return dict(reversed({path.parent.name: camera for path, camera in last_first}.items()))
    named: dict[str, Camera] = {}
    for path, camera in paths:
        stem = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
        if stem in named:
            raise ValueError(f"'{stem}' is listed twice")
        named[stem] = camera
    return named


def match_numbered(
    path: Path, cameras: dict[str, Camera], views: Sequence[str]
) -> dict[str, Camera]:
    """Give the views' names to cameras that the file only numbers, if no name matches.

    Views that are numbered as cameras go by their numbers. Others go in order, if there is one
    camera for each.
    """
    by_number = {_number(name): name for name in cameras}
    numbered = None not in by_number and len(by_number) == len(cameras)
    is_pair = {name.lower() for name in cameras} == {"l", "r"}
    if not views or not (numbered or is_pair) or not set(cameras).isdisjoint(views):
        return cameras
    wanted = [_number(view) for view in views]
    if numbered and len(set(wanted)) == len(views) and set(wanted) <= set(by_number):
        names = [by_number[number] for number in wanted]
    elif len(cameras) == len(views):
        names = sorted(cameras, key=natural_key)
    else:
        return cameras
    return renamed(path, cameras, dict(zip(names, views, strict=True)))


def renamed(
    path: Path, cameras: Mapping[str, Camera], views: Mapping[str, str]
) -> dict[str, Camera]:
    """Return the cameras under the names of their views, and tell the user which is which."""
    pairs = listed(f"{name} is {view}" for name, view in views.items())
    logger.warning("%s names no views, so its cameras are taken in order: %s.", path, pairs)
    return {view: cameras[name] for name, view in views.items()}


def _number(name: str) -> int | None:
    match = _NUMBERED.fullmatch(name)
    return int(match[1]) if match else None
