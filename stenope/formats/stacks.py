"""Files of many pictures: multi-page, ImageJ, Micro-Manager and OME TIFF, and NumPy arrays."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stenope.formats.frames import ListedFrame, Page, instant_name
from stenope.formats.images import (
    ImageHeader,
    check_counts,
    check_page_count,
    limited_shape,
    open_tiff,
    reading,
)
from stenope.model.errors import InputError, SettingError

NPY_SUFFIX = ".npy"
PAGE_MEANINGS = ("views", "instants", "channels")

_LEAST_SIDE_PX = 16
# By tifffile's letters. Z is left open, since ImageJ calls the pages of any plain stack slices.
_STATED_MEANINGS = {"T": "instants", "R": "views", "C": "channels"}

logger = logging.getLogger(__name__)

Index = tuple[int, ...]


@dataclass(frozen=True)
class _Mapped:
    """An uncompressed array in a file, with its picture's axes last."""

    offset_bytes: int
    dtype: np.dtype
    shape: tuple[int, ...]
    order: Any = "C"


@dataclass(frozen=True, slots=True)
class _Plane:
    """A part of a mapped array, or the TIFF page at an offset."""

    path: Path
    place: Index | int
    mapped: _Mapped | None = None

    def read(self) -> np.ndarray:
        if (whole := self.mapped) is not None:
            start = whole.offset_bytes
            return np.memmap(self.path, whole.dtype, "r", start, whole.shape, whole.order)[
                self.place
            ]
        # Asking for a page by its number would walk through all those before it, every time.
        with tifffile.TiffFile(self.path) as tiff:
            assert isinstance(self.place, int)
            tiff.filehandle.seek(self.place)
            return tifffile.TiffPage(tiff, 0).asarray()


@dataclass(frozen=True, slots=True, kw_only=True)
class StackFrame(ListedFrame):
    """A picture in a stack: one plane, or one for each colour."""

    planes: tuple[_Plane, ...]
    samples_first: bool
    number: int

    def __str__(self) -> str:
        return f"{self.path}, picture {self.number}"

    def _samples(self) -> np.ndarray:
        with reading(self.path):
            planes = [plane.read() for plane in self.planes]
            image = planes[0] if len(planes) == 1 else np.dstack(planes)
            image = np.moveaxis(image, 0, -1) if self.samples_first else image
            rows, columns, channels = self.stated.shape
            return image.reshape(rows, columns, -1)[..., :channels]


@dataclass(frozen=True)
class _Series:
    """An array of planes.

    Attributes:
        axes: tifffile's letter for each axis that counts planes; Q where it is unknown.
        sizes: of those axes.
        plane: returns the plane at an index, or None if it was never recorded.
        name: of the view that the whole series is, in a file of several.
    """

    axes: str
    sizes: Index
    shape: tuple[int, int, int]
    samples_first: bool
    plane: Callable[[Index], _Plane | None]
    name: str = ""


def holds_pictures(path: Path) -> bool:
    """Return whether a NumPy file may hold pictures, rather than a matrix or a list of times."""
    try:
        shape = np.load(path, mmap_mode="r").shape
    except (ValueError, EOFError):
        return True  # Reading it will say what is wrong.
    return len(shape) > 1 and min(_split_shape(shape)[1][:2]) >= _LEAST_SIDE_PX


def is_stack(path: Path) -> bool:
    """Return whether a TIFF file holds more than one grey or RGB picture."""
    with reading(path), open_tiff(path) as tiff:
        first, *others = _tiff_series(path, tiff)
    return bool(others) or (math.prod(first.sizes) > 1 and (first.axes, first.sizes) != ("C", (3,)))


def list_pages(path: Path, meanings: str | None, usual: str | None = None) -> list[Page]:
    """Return the pictures in a stack, placed by the file's own axes, without reading them.

    Args:
        meanings: a word of ``PAGE_MEANINGS`` for each axis that the file leaves open, with commas.
        usual: what a single open axis is, if ``meanings`` does not say.
    """
    path = path.absolute()
    with reading(path):
        if path.suffix.lower() == NPY_SUFFIX:
            return list(_pages(path, _npy_series(path), meanings, usual))
        with open_tiff(path) as tiff:
            every = _tiff_series(path, tiff)
            if not (pages := [p for one in every for p in _pages(path, one, meanings, usual)]):
                raise ValueError("it has no pictures")
            return pages


def _pages(path: Path, series: _Series, meanings: str | None, usual: str | None) -> Iterator[Page]:
    check_page_count(path, math.prod(series.sizes))
    roles = _roles(path, series, meanings, usual)
    along = {role: [axis for axis, one in enumerate(roles) if one == role] for role in set(roles)}
    sizes, shape = list(series.sizes), series.shape
    channels = along.get("channels", [])
    colours = channels[0] if [sizes[axis] for axis in channels] == [3] and shape[2] == 1 else None
    if colours is not None:
        sizes[colours], shape, channels = 1, (*shape[:2], 3), []
    header, missing = ImageHeader(shape), 0
    for number, index in enumerate(np.ndindex(*sizes)):
        indices = [index]
        if colours is not None:
            indices = [(*index[:colours], colour, *index[colours + 1 :]) for colour in range(3)]
        planes = tuple(filter(None, map(series.plane, indices)))
        if len(planes) < len(indices):
            missing += 1
            continue
        frame = StackFrame(
            planes[0].path,
            stated=header,
            planes=planes,
            samples_first=series.samples_first and colours is None,
            number=number,
        )
        view = [series.name, *(f"{index[axis]:02d}" for axis in along.get("views", []))]
        instant = [instant_name(index[axis]) for axis in along.get("instants", [])]
        layer = [f"c{index[axis]}" for axis in channels]
        layer += [f"z{index[axis]:03d}" for axis in along.get("planes", [])]
        yield Page(frame, *("_".join(filter(None, parts)) for parts in (view, instant, layer)))
    if missing:
        logger.warning("%s lacks %d of the pictures that it lists.", path, missing)


def _roles(path: Path, series: _Series, meanings: str | None, usual: str | None) -> list[str]:
    """Return what each axis counts. Beside a time axis, Z can only be focal planes."""
    stated = _STATED_MEANINGS | ({"Z": "planes"} if "T" in series.axes and not meanings else {})
    axes = zip(series.axes, series.sizes, strict=True)
    open_sizes = [size for axis, size in axes if axis not in stated]
    words = [word.strip().lower() for word in (meanings or usual or "").split(",") if word.strip()]
    if unknown := set(words) - set(PAGE_MEANINGS):
        raise SettingError(f"Pages are views, instants or channels, not '{min(unknown)}'.", "pages")
    if open_sizes and len(words) != len(open_sizes):
        each = ", with a word for each axis, such as instants,views" * (len(open_sizes) > 1)
        raise SettingError(
            f"{path} holds a stack of {'×'.join(map(str, open_sizes))} pages, and does not say "
            f"what they are. Say whether they are views, instants or channels{each}.",
            "pages",
        )
    given = iter(words)
    return [stated.get(axis) or next(given) for axis in series.axes]


def _split_shape(shape: Index) -> tuple[Index, Index]:
    """Part an array's shape into the axes that count pictures, and a picture's own."""
    own = 3 if len(shape) > 2 and shape[-1] in (1, 3, 4) else 2
    return shape[:-own], shape[-own:]


def _npy_series(path: Path) -> _Series:
    array = np.load(path, mmap_mode="r")
    if array.ndim < 2 or array.dtype.kind not in "uif":
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, and no pictures.")
    counting, (rows, columns, *samples) = _split_shape(array.shape)
    sizes = tuple(size for size in counting if size != 1)
    shape = limited_shape(path, rows, columns, math.prod(samples))
    order = "C" if array.flags.c_contiguous else "F"
    mapped = _Mapped(array.offset, array.dtype, (*sizes, rows, columns, *samples), order)
    return _Series("Q" * len(sizes), sizes, shape, False, lambda index: _Plane(path, index, mapped))


def _tiff_series(path: Path, tiff: tifffile.TiffFile) -> list[_Series]:
    """Return OME's series as views, and any other file's as one array. Small ones are previews."""
    largest = max(tiff.series, key=lambda one: one.size)
    if largest.kind == "ome":
        side_px = max(largest.keyframe.shape)
        kept = [one for one in tiff.series if max(one.keyframe.shape) > side_px // 2]
        names = _view_names([one.name for one in kept]) if len(kept) > 1 else [""]
        return [_as_series(path, one, name) for one, name in zip(kept, names, strict=True)]
    alike = [one for one in tiff.series if (one.shape, one.dtype) == (largest.shape, largest.dtype)]
    first, *_ = parts = [_as_series(path, one) for one in alike]
    if len(parts) == 1:
        return parts

    def plane(index: Index) -> _Plane | None:
        return parts[index[0]].plane(index[1:])

    axes, sizes = "Q" + first.axes, (len(parts), *first.sizes)
    return [_Series(axes, sizes, first.shape, first.samples_first, plane)]


def _view_names(names: Sequence[str]) -> list[str]:
    """Return the names in a form that is safe for files, or numbers if they are not distinct."""
    safe = [re.sub(r"[^\w-]+", "_", name)[:64].strip("_") for name in names]
    if all(safe) and len({name.casefold() for name in safe}) == len(safe):
        return safe
    return [f"{number:02d}" for number in range(len(names))]


def _as_series(path: Path, series: Any, name: str = "") -> _Series:
    page = series.keyframe
    check_counts(path, page)
    shape = limited_shape(path, page.imagelength, page.imagewidth, page.samplesperpixel)
    # The leading axes count pages, whatever a writer has made of each page's own.
    page_count, count = series.size // page.size, 0
    while math.prod(series.shape[:count]) < page_count:
        count += 1
    if math.prod(series.shape[:count]) != page_count or page.imagedepth > 1 or page.axes == "X":
        raise InputError(f"{path} holds an array of shape {series.shape}. Save a page per picture.")
    kept = [axis for axis in range(count) if series.shape[axis] > 1]
    axes, sizes = "".join(series.axes[axis] for axis in kept), tuple(series.shape[a] for a in kept)
    mapped = None
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        mapped = _Mapped(series.dataoffset, dtype, (*sizes, *page.shape))
        _check_within(page, series.dataoffset + series.nbytes)

    def plane(index: Index) -> _Plane | None:
        if mapped is not None:
            return _Plane(Path(page.parent.filehandle.path), index, mapped)
        if (stored := series[int(np.ravel_multi_index(index, sizes)) if sizes else 0]) is None:
            return None
        _check_within(stored, max(np.add(stored.dataoffsets, stored.databytecounts)))
        return _Plane(Path(stored.parent.filehandle.path), int(stored.offset))

    return _Series(axes, sizes, shape, page.axes[0] == "S", plane, name)


def _check_within(page: Any, end_bytes: int) -> None:
    if end_bytes > page.parent.filehandle.size:
        raise ValueError("the file ends before its pixels do")
