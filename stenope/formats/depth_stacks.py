"""Files of one or many single-channel frames, read a frame at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from stenope.formats import depth_layouts
from stenope.formats.depth_layouts import FRAMES_FIRST, FRAMES_LAST, POINTS
from stenope.formats.images import TIFF_SUFFIXES, read_header, read_image, reading
from stenope.model.errors import InputError

SUFFIXES = (".npy", ".png", *TIFF_SUFFIXES)
MAX_PIXELS = 40_000_000

_MOST_PARTS = 4


@dataclass(frozen=True)
class Slice:
    """One frame of a file.

    Attributes:
        index: its place in a stack, or None if the file is one frame.
        shape: (row, column).
        axis: the one that ``index`` counts along.
    """

    path: Path
    index: int | None
    shape: tuple[int, ...]
    axis: int = 0

    def read(self) -> np.ndarray:
        """Return the (row, column) values, in the file's own number type."""
        with reading(self.path):
            values = np.array(self._mapped()).reshape(self.shape)
        return _checked(values, self.path)

    def _mapped(self) -> np.ndarray:
        if self.path.suffix.lower() != ".npy":
            if self.index is None:
                return read_image(self.path)
            with tifffile.TiffFile(self.path) as tiff:
                if not self.axis and _is_paged(tiff.series[0], self.shape):
                    return tiff.pages[self.index].asarray()
        whole = _whole(self.path)
        return whole if self.index is None else np.moveaxis(whole, self.axis, 0)[self.index]


def find_layout(path: Path, stated: str | None = None) -> str:
    """Return which of the layouts a file has: the ``stated`` one, or the only one that fits."""
    shape = _checked_shape(path)
    if len(shape) == 2:
        return stated if stated == POINTS else FRAMES_FIRST
    if stated:
        return stated
    with reading(path):
        if path.suffix.lower() in TIFF_SUFFIXES and min(shape[0], shape[2]) > _MOST_PARTS:
            return FRAMES_FIRST  # Each page is a frame.
        values = _checked(_whole(path).reshape(shape), path)
    if layout := depth_layouts.guess_layout(values):
        return layout
    raise InputError(
        f"{path} has the shape {shape}, and its axes can be read in several ways. State its "
        f"layout: {FRAMES_FIRST} for (frame, row, column), {FRAMES_LAST} for (row, column, frame), "
        f"or {POINTS} for planes of x, y and z. Save depth and amplitude in separate files."
    )


def list_slices(path: Path, layout: str = FRAMES_FIRST) -> list[Slice]:
    """Return a file's frames, or its planes of x, y, z and amplitude, without reading them."""
    shape = _checked_shape(path)
    axis: int | None = 2 if layout == FRAMES_LAST else 0
    if layout == POINTS:
        axis = depth_layouts.point_axis(shape) if len(shape) == 3 else None
    if axis is None:
        raise InputError(
            f"{path} has the shape {shape}, which has no axis for x, y and z. State another layout."
        )
    if len(shape) == 2:
        slices = [Slice(path, None, shape)]
    else:
        frame = shape[:2] if axis else shape[1:]
        slices = [Slice(path, index, frame, axis) for index in range(shape[axis])]
    if np.prod(slices[0].shape, dtype=np.int64) > MAX_PIXELS:
        raise InputError(
            f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels a frame. Crop it first."
        )
    return slices


def _checked(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind not in "uif":
        raise InputError(f"{path} holds {values.dtype}. Save it as integers or floats.")
    return values


def _checked_shape(path: Path) -> tuple[int, ...]:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is of no kind that holds depth. Give .npy, TIFF or 16-bit PNG.")
    with reading(path):
        shape = _shape(path)
    if len(shape) > 2 and shape[-1] == 1:
        shape = shape[:-1]
    is_colour = len(shape) == 3 and path.suffix.lower() == ".png"
    if len(shape) not in (2, 3) or not all(shape) or is_colour:
        raise InputError(
            f"{path} has the shape {shape}. Give one channel, as (row, column) or "
            "(frame, row, column)."
        )
    return shape


def _shape(path: Path) -> tuple[int, ...]:
    if path.suffix.lower() == ".npy":
        return tuple(np.load(path, mmap_mode="r").shape)
    if path.suffix.lower() == ".png":
        return read_header(path).shape
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        return (len(tiff.series), *series.shape) if _is_appended(tiff) else tuple(series.shape)


def _is_appended(tiff: tifffile.TiffFile) -> bool:
    """Frames that were appended one by one each make a series of their own."""
    return len(tiff.series) > 1 and all(one.shape == tiff.series[0].shape for one in tiff.series)


def _is_mappable(series: tifffile.TiffPageSeries) -> bool:
    return series.dataoffset is not None and series.ndim > 2


def _is_paged(series: tifffile.TiffPageSeries, shape: tuple[int, ...]) -> bool:
    return not _is_mappable(series) and series.keyframe.shape == shape


def _whole(path: Path) -> np.ndarray:
    """Return a file's array, mapped into memory wherever the file allows it."""
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r")
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        if _is_appended(tiff):
            return np.stack([one.asarray() for one in tiff.series])
        if not _is_mappable(series):
            return series.asarray()
        stored = series.dtype.newbyteorder(tiff.byteorder)
        return np.memmap(path, stored, "r", series.dataoffset or 0, series.shape)
