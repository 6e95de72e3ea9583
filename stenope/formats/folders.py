"""What a file or folder holds: which cameras, and which frames of each. Every command asks here."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stenope.formats import stacks
from stenope.formats.files import check_exists
from stenope.formats.frames import Page, StoredFrame, instant_name
from stenope.formats.headerless import HEADERLESS_SUFFIXES, headerless_frame
from stenope.formats.images import (
    IMAGE_SUFFIXES,
    PREVIEW_SUFFIXES,
    TIFF_SUFFIXES,
    is_thumbnail,
    list_files,
    read_header,
)
from stenope.formats.noise_profiles import MAPS_SUFFIX
from stenope.formats.outputs import is_output, is_unfinished, settle_results
from stenope.formats.video import VIDEO_SUFFIXES, Video, VideoFrame, open_video
from stenope.formats.view_names import common_pattern, name_pattern
from stenope.model.errors import InputError
from stenope.model.names import natural_key
from stenope.model.wording import listed

FLAT_INSTANT = ""
"""The name of the one instant of views that have a single picture each."""

_ARRAY_SUFFIXES = frozenset({stacks.NPY_SUFFIX})
_KINDS = (IMAGE_SUFFIXES, VIDEO_SUFFIXES, HEADERLESS_SUFFIXES, _ARRAY_SUFFIXES)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hints:
    """What some files do not say of themselves.

    Attributes:
        pages: what a stack's pages are: views, instants or channels, with a word for each axis.
        raw: the size and pixel format of headerless frames, such as ``640x480:Mono12p``.
        usual_pages: what the command takes pages for, if ``pages`` does not say.
    """

    pages: str | None = None
    raw: str | None = None
    usual_pages: str | None = None


@dataclass(frozen=True, eq=False)
class FolderContents:
    """The frames under a path, before they are paired into instants.

    Attributes:
        views: each one's frames in order, by their file's stem or their number in it.
        numbered: whether they go by those numbers, each view having one video or stack.
        videos: by view, where each has one.
        layers: the channel or focal plane of each view that is one of several in a stack.
    """

    folder: Path
    views: Mapping[str, Mapping[str, StoredFrame]]
    numbered: bool = False
    videos: Mapping[str, Video] = field(default_factory=dict)
    layers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_flat(self) -> bool:
        """Whether each view is one picture."""
        return all(FLAT_INSTANT in frames for frames in self.views.values())

    def series(self) -> dict[str, list[StoredFrame]]:
        """Return each camera's frames over time. A flat folder is then one camera's."""
        if not self.is_flat:
            return {view: list(frames.values()) for view, frames in self.views.items()}
        series: dict[str, list[StoredFrame]] = {}
        for view, frames in self.views.items():
            name = _joined(self.folder.resolve().name, self.layers.get(view, ""))
            series.setdefault(name, []).append(frames[FLAT_INSTANT])
        return series


@dataclass(frozen=True)
class _Files:
    """The files of one kind: those in a folder itself, or else those in each camera's folder."""

    own: Sequence[Path] = ()
    cameras: Mapping[str, Sequence[Path]] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [*self.own, *(path for paths in self.cameras.values() for path in paths)]

    @property
    def size(self) -> tuple[int, int]:
        return len(self.own) or len(self.cameras), len(self.paths)


def is_footage_file(path: Path) -> bool:
    """Return whether a path is a file that is named as a picture, a stack or a video."""
    return path.is_file() and any(path.suffix.lower() in kind for kind in _KINDS)


def list_contents(path: Path, hints: Hints, exclude: Collection[Path] = ()) -> FolderContents:
    """List a picture, video or stack, a folder of them, a folder for each camera, or a result.

    Args:
        exclude: folders inside ``path`` that are known to be no cameras.
    """
    settle_results(path)
    check_exists(path)
    if path.is_file():
        if not is_footage_file(path):
            raise _no_images(f"{path} is neither a folder nor an image")
        return _contents(path, _Files([path]), hints)
    if is_unfinished(path):
        logger.warning("%s is the output of a job that has not ended, and may lack frames.", path)
    if is_output(path) and (path / "views").is_dir():
        return list_contents(path / "views", hints)
    return _contents(path, _chosen_files(path, hints, exclude), hints)


def _no_images(cause: str) -> InputError:
    return InputError(
        f"{cause}. Give a folder of pictures, stacks or videos (MP4, MOV, AVI or MKV), "
        "a folder with one such folder for each camera, or a recorded session."
    )


def _chosen_files(folder: Path, hints: Hints, exclude: Collection[Path]) -> _Files:
    """Take the kind of file that gives the most views."""
    excluded = {path.resolve() for path in exclude}
    inner = [
        path
        for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.name))
        if path.is_dir() and not path.name.startswith((".", "__", "@"))
        if not (is_thumbnail(path.name) or path.suffix == MAPS_SUFFIX or is_output(path))
        if path.resolve() not in excluded
    ]
    pictures, videos, headerless = (_layout(folder, inner, kind) for kind in _KINDS[:3])
    found = [pictures, videos, headerless]
    # Arrays beside pictures or videos are usually their depth maps or poses.
    if len(pictures.paths) < 2 and not videos.paths:
        found.append(_layout(folder, inner, _ARRAY_SUFFIXES))
    chosen = headerless if hints.raw and headerless.paths else max(found, key=lambda one: one.size)
    if not chosen.paths:
        raise _no_images(f"{folder} holds no images")
    if left := [path for one in found if one is not chosen for path in one.paths[: one.size[0]]]:
        logger.warning(
            "%s holds several kinds of file. Those like %s are taken, and these are left out: %s.",
            folder,
            chosen.paths[0].name,
            listed(path.name for path in left),
        )
    return chosen


def _layout(folder: Path, inner: Sequence[Path], suffixes: frozenset[str]) -> _Files:
    def files_in(path: Path) -> list[Path]:
        files = list_files(path, suffixes)
        return list(filter(stacks.holds_pictures, files)) if suffixes is _ARRAY_SUFFIXES else files

    own = files_in(folder)
    cameras = {path.name: files for path in inner if (files := files_in(path))}
    # One picture beside several cameras' folders is a photograph of the rig, or the like.
    if not own or (len(own) == 1 and len(cameras) > 1):
        return _Files(cameras=cameras)
    if sum(map(len, cameras.values())) > len(own) and len(cameras) > 1:
        logger.warning(
            "The %d files in %s are taken, and its folders (%s) are left out. "
            "If those are the cameras, move the files away.",
            len(own),
            folder,
            listed(cameras),
        )
    return _Files(own)


def _contents(folder: Path, files: _Files, hints: Hints) -> FolderContents:
    views: dict[str, dict[str, StoredFrame]] = {}
    layers, numbered = {}, True
    for camera, paths in (files.cameras or {"": files.own}).items():
        opened = _pages_by_stem(_without_strays(paths), hints)
        several = len(opened) > 1
        # Files that each hold several views at one time can only be the instants.
        are_instants = several and all(
            page.view and not page.instant for pages in opened.values() for page in pages
        )
        for stem, pages in opened.items():
            for page in pages:
                if camera or are_instants:
                    view = _joined(camera, page.view)
                    instant = _joined(stem if several or not page.instant else "", page.instant)
                else:
                    named = page.view[:1].isalpha() and not several
                    view, instant = _joined("" if named else stem, page.view), page.instant
                view = _joined(view, page.layer)
                views.setdefault(view, {})[instant] = page.frame
                numbered &= instant == page.instant != ""
                if page.layer:
                    layers[view] = page.layer
    firsts = {view: next(iter(frames.values())) for view, frames in views.items()}
    videos = {view: one.video for view, one in firsts.items() if isinstance(one, VideoFrame)}
    return FolderContents(folder, views, numbered, videos if numbered else {}, layers)


def _joined(*parts: str) -> str:
    return "_".join(filter(None, parts))


def _pages_by_stem(paths: Sequence[Path], hints: Hints) -> dict[str, list[Page]]:
    suffix = paths[0].suffix.lower()
    if suffix in HEADERLESS_SUFFIXES:
        return {path.stem: [Page(headerless_frame(path, hints.raw))] for path in paths}
    if suffix in VIDEO_SUFFIXES:
        return {
            path.stem: [
                Page(frame, instant=instant_name(frame.number))
                for frame in open_video(path).frames()
            ]
            for path in paths
        }
    if not (stacked := paths if suffix in _ARRAY_SUFFIXES else _stacks_among(paths)):
        return {path.stem: [Page(StoredFrame(path.absolute()))] for path in paths}
    opened: dict[str, list[Page]] = {}
    covered: set[Path] = set()
    for path in stacked:
        # Each file of an acquisition that spans several describes the whole.
        if path.resolve() not in covered:
            pages = stacks.list_pages(path, hints.pages, hints.usual_pages)
            opened[path.stem.removesuffix(".ome")] = pages
            covered |= {file.resolve() for file in {page.frame.path for page in pages}}
    return opened


def _stacks_among(paths: Sequence[Path]) -> list[Path]:
    """Return the stacks, unless most of the files are single pictures."""
    tiffs = [path for path in paths if path.suffix.lower() in TIFF_SUFFIXES]
    # Looking at the largest alone spares opening every frame of a long recording.
    if not tiffs or not stacks.is_stack(max(tiffs, key=lambda path: path.stat().st_size)):
        return []
    stacked = list(filter(stacks.is_stack, tiffs))
    single = sorted(set(paths) - set(stacked))
    if len(single) > len(stacked):
        return []
    if single:
        names = listed(path.name for path in single)
        logger.warning("Left out of %s, as the other files are stacks: %s.", paths[0].parent, names)
    return stacked


def _without_strays(paths: Sequence[Path]) -> list[Path]:
    """Return the files without JPEG or WebP twins of others, and without odd ones out.

    An odd one has a name unlike the others', and is of another file type or much smaller.
    """
    originals = {path.stem for path in paths if path.suffix.lower() not in PREVIEW_SUFFIXES}
    paths = [
        p for p in paths if p.suffix.lower() not in PREVIEW_SUFFIXES or p.stem not in originals
    ]
    if pattern := common_pattern([path.stem for path in paths]):
        typical = next(path for path in paths if name_pattern(path.stem) == pattern)
        odd = [p for p in paths if name_pattern(p.stem) != pattern and _is_unlike(p, typical)]
        if odd:
            names = ", ".join(path.name for path in odd)
            logger.warning("Left out of %s, as unlike the other views: %s.", typical.parent, names)
        paths = [path for path in paths if path not in odd]
    # Compared without case, since the results' names must differ on Windows too.
    stem, count = Counter(path.stem.casefold() for path in paths).most_common(1)[0]
    if count > 1:
        twins = " and ".join(path.name for path in paths if path.stem.casefold() == stem)
        raise InputError(
            f"{paths[0].parent} holds {twins}, and a picture is known by its name without the "
            "extension. Move or rename all but one."
        )
    return paths


def _is_unlike(path: Path, typical: Path) -> bool:
    if path.suffix.lower() != typical.suffix.lower():
        return True
    if (
        path.suffix.lower() not in IMAGE_SUFFIXES
        or _stacks_among([path])
        or _stacks_among([typical])
    ):
        return False
    return max(read_header(path).shape[:2]) <= max(read_header(typical).shape[:2]) // 2
