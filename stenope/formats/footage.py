"""A job's frames by instant and view, from a flat folder, a folder per camera or a session."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from stenope.formats.images import (
    IMAGE_SUFFIXES,
    JPEG_SUFFIXES,
    Window,
    is_thumbnail,
    list_images,
    natural_key,
    read_header,
    read_image,
)
from stenope.formats.outputs import is_output, is_unfinished
from stenope.formats.session import IMAGE, Session, Take, is_session
from stenope.formats.view_names import common_pattern, name_pattern
from stenope.model.errors import InputError
from stenope.model.wording import listed

FLAT_INSTANT = ""
"""The name of a flat folder's one instant."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    """One picture's file, by its absolute path, and the checksum that a session recorded for it."""

    path: Path
    checksum: str | None = None

    def read(self, window: Window | None = None, verify: bool = True) -> np.ndarray:
        """Return (row, column, channel) counts. Verifying reads the whole file."""
        if (
            verify
            and self.checksum
            and self.checksum != xxhash.xxh3_64_hexdigest(self.path.read_bytes())
        ):
            raise InputError(
                f"{self.path} has changed since it was recorded. "
                "Copy it again from the original recording."
            )
        return read_image(self.path, window)


@dataclass(frozen=True, eq=False)
class Footage:
    """The frames of a job.

    Attributes:
        folder: the one that holds them: the input, or a session's take.
        views: their names, in natural order or the rig's.
        instants: each one's frames by view. A view may be missing from some.
    """

    folder: Path
    views: Sequence[str]
    instants: Mapping[str, Mapping[str, Frame]]
    session: Session | None = field(default=None, repr=False)
    take: Take | None = field(default=None, repr=False)

    def frames_of(self, view: str) -> list[Frame]:
        """Return one view's frames in order."""
        return [frames[view] for frames in self.instants.values() if view in frames]

    def inputs(self) -> list[Path]:
        """Return the folder and every frame's file: all that an output must keep clear of."""
        frames = (frame for frames in self.instants.values() for frame in frames.values())
        return [self.folder, *(frame.path for frame in frames)]


def result_name(view: str, instant: str) -> str:
    """Return the name of a frame's result within its folder of results."""
    return f"{view}.tiff" if instant == FLAT_INSTANT else f"{view}/{instant}.tiff"


def open_footage(
    path: Path, take: str | None = None, purposes: Sequence[str] = ("scene", "still")
) -> Footage:
    """List the frames under ``path``, which may also be one image or one of our output folders.

    ``take`` names a session's take; without it, ``purposes`` choose the latest that fits.
    """
    if not path.exists():
        raise InputError(f"{path}: there is no such folder. Check the path.")
    if is_session(path):
        return _recorded(Session(path), take, purposes)
    if take is not None:
        raise InputError(f"{path} is not a recorded session, so it has no takes. Leave --take out.")
    if is_session(path.resolve().parent.parent) and path.resolve().parent.name == "takes":
        return _recorded(Session(path.resolve().parent.parent), path.resolve().name, purposes)
    if path.is_file():
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            raise _no_images(f"{path} is neither a folder nor an image")
        return _flat(path, [path])
    if is_unfinished(path):
        logger.warning("%s is the output of a job that has not ended, and may lack frames.", path)
    if is_output(path) and (path / "views").is_dir():
        return open_footage(path / "views")
    images, cameras = list_images(path), _camera_folders(path)
    # One picture beside several cameras' folders is a photograph of the rig, or the like.
    if len(images) > 1 or (images and len(cameras) < 2):
        if sum(map(len, cameras.values())) > len(images) and len(cameras) > 1:
            logger.warning(
                "The %d pictures in %s are taken, and its folders (%s) are left out. "
                "If those are the cameras, move the pictures away.",
                len(images),
                path,
                listed(cameras),
            )
        return _flat(path, _views_among(images))
    if not cameras:
        raise _no_images(f"{path} holds no images")
    return _by_camera(path, cameras)


def _no_images(cause: str) -> InputError:
    return InputError(
        f"{cause}. Give a folder of views (TIFF, PNG, PGM, PPM, BMP, JPEG or camera raw), "
        "a folder with one such folder for each camera, or a recorded session."
    )


def _recorded(session: Session, name: str | None, purposes: Sequence[str]) -> Footage:
    take = session.take(name, purposes, kinds=("array", "rail"))
    if take.kind == "tof":
        raise InputError(f"{take.folder} holds time-of-flight frames. Use 'stenope tof' for it.")
    if not take.instants:
        raise InputError(f"{take.folder} holds no frames. Choose another take with --take.")
    instants = {
        instant: {
            view: Frame(take.path(frame).absolute(), frame.checksums.get(IMAGE))
            for view, frame in frames.items()
        }
        for instant, frames in take.instants.items()
    }
    return Footage(take.folder, list(take.views), instants, session, take)


def _flat(folder: Path, images: Sequence[Path]) -> Footage:
    frames = {path.stem: Frame(path.absolute()) for path in images}
    return Footage(folder, list(frames), {FLAT_INSTANT: frames})


def _camera_folders(folder: Path) -> dict[str, list[Path]]:
    candidates = (
        path
        for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.name))
        if path.is_dir() and not path.name.startswith((".", "__", "@"))
    )
    kept = (path for path in candidates if not is_thumbnail(path.name) and not is_output(path))
    return {path.name: images for path in kept if (images := list_images(path))}


def _views_among(images: Sequence[Path]) -> list[Path]:
    """Return the images without JPEG twins of other files, and without odd ones out.

    An odd one has a name unlike the others', and is of another file type or much smaller.
    """
    lossless = {path.stem for path in images if path.suffix.lower() not in JPEG_SUFFIXES}
    images = [p for p in images if p.suffix.lower() not in JPEG_SUFFIXES or p.stem not in lossless]
    if pattern := common_pattern([path.stem for path in images]):
        typical = next(path for path in images if name_pattern(path.stem) == pattern)
        odd = [p for p in images if name_pattern(p.stem) != pattern and _is_unlike(p, typical)]
        if odd:
            names = ", ".join(path.name for path in odd)
            logger.warning("Left out of %s, as unlike the other views: %s.", typical.parent, names)
        images = [path for path in images if path not in odd]
    # Compared without case, since the results' names must differ on Windows too.
    stem, count = Counter(path.stem.casefold() for path in images).most_common(1)[0]
    if count > 1:
        twins = " and ".join(path.name for path in images if path.stem.casefold() == stem)
        raise InputError(
            f"{images[0].parent} holds {twins}, and a picture is known by its name without the "
            "extension. Move or rename all but one."
        )
    return images


def _is_unlike(path: Path, typical: Path) -> bool:
    if path.suffix.lower() != typical.suffix.lower():
        return True
    return max(read_header(path).shape[:2]) <= max(read_header(typical).shape[:2]) // 2


def _by_camera(folder: Path, cameras: Mapping[str, Sequence[Path]]) -> Footage:
    """Pair frames by stem; where stems name the camera too, by the number that counts them."""
    images = {camera: _views_among(paths) for camera, paths in cameras.items()}
    for keyed in (_by_stem(images), {name: _by_counter(paths) for name, paths in images.items()}):
        counts = Counter(name for paths in keyed.values() for name in paths)
        distinct = all(len(keyed[camera]) == len(images[camera]) for camera in images)
        if distinct and (len(images) == 1 or _all_paired(keyed, counts)):
            return _paired(folder, keyed, sorted(counts, key=natural_key))
    if all(len(paths) == 1 for paths in images.values()):
        instant = next(iter(images.values()))[0].stem
        return _paired(
            folder, {name: {instant: paths[0]} for name, paths in images.items()}, [instant]
        )
    examples = " and ".join(f"{name}/{paths[0].name}" for name, paths in list(images.items())[:4])
    raise InputError(
        f"The frames in the folders of {folder} cannot be paired ({examples}). Give each "
        "instant's files the same name in every camera's folder, and move other folders out."
    )


def _by_stem(images: Mapping[str, Sequence[Path]]) -> dict[str, dict[str, Path]]:
    """Stems that differ only in case or leading zeros are one, spelled as the first camera does."""
    spellings: dict[tuple[Any, ...], str] = {}
    return {
        camera: {
            spellings.setdefault(tuple(natural_key(path.stem)[0]), path.stem): path
            for path in paths
        }
        for camera, paths in images.items()
    }


def _by_counter(paths: Sequence[Path]) -> dict[str, Path]:
    """Key one camera's frames by the last number that changes among them."""
    numbers = [[int(text) for text in re.findall(r"[0-9]+", path.stem)] for path in paths]
    from_the_end = list(zip(*map(reversed, numbers), strict=False))
    if not from_the_end:
        return {path.stem: path for path in paths}
    counter = next((column for column in from_the_end if len(set(column)) > 1), from_the_end[0])
    return {f"{number:06d}": path for number, path in zip(counter, paths, strict=True)}


def _all_paired(keyed: Mapping[str, Mapping[str, Path]], counts: Counter[str]) -> bool:
    return all(any(counts[name] > 1 for name in paths) for paths in keyed.values())


def _paired(folder: Path, keyed: Mapping[str, Mapping[str, Path]], names: Sequence[str]) -> Footage:
    instants = {
        name: {
            view: Frame(paths[name].absolute()) for view, paths in keyed.items() if name in paths
        }
        for name in names
    }
    return Footage(folder, list(keyed), instants)
