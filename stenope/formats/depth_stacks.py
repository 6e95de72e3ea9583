"""Files of one or many single-channel frames, read a frame at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from stenope.formats.images import TIFF_SUFFIXES, read_header, read_image, reading
from stenope.model.errors import InputError

SUFFIXES = (".npy", ".png", *TIFF_SUFFIXES)
MAX_PIXELS = 40_000_000


@dataclass(frozen=True)
class Slice:
    """One frame of a file.

    Attributes:
        index: its place in a stack, or None if the file is one frame.
        shape: (row, column).
    """

    path: Path
    index: int | None
    shape: tuple[int, ...]

    def read(self) -> np.ndarray:
        """Return the (row, column) values, in the file's own number type."""
        with reading(self.path):
            values = np.array(self._mapped()).reshape(self.shape)
        if values.dtype.kind not in "uif":
            raise InputError(f"{self.path} holds {values.dtype}. Save it as integers or floats.")
        return values

    def _mapped(self) -> np.ndarray:
        which = ... if self.index is None else self.index
        if self.path.suffix.lower() == ".npy":
            return np.load(self.path, mmap_mode="r")[which]
        if self.index is None:
            return read_image(self.path)
        with tifffile.TiffFile(self.path) as tiff:
            series = tiff.series[0]
            if series.dataoffset is not None and series.ndim > 2:
                stored = series.dtype.newbyteorder(tiff.byteorder)
                return np.memmap(self.path, stored, "r", series.dataoffset, series.shape)[which]
            if series.keyframe.shape == self.shape:
                return tiff.pages[self.index].asarray()
            return series.asarray()[which]


def list_slices(path: Path) -> list[Slice]:
    """Return the frames of a ``.npy`` file, a TIFF or a PNG, without reading their pixels."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is of no kind that holds depth. Give .npy, TIFF or 16-bit PNG.")
    with reading(path):
        shape = _shape(path)
    if len(shape) > 2 and shape[-1] == 1:
        shape = shape[:-1]
    if len(shape) not in (2, 3) or not all(shape) or (len(shape) == 3 and shape[2] == 3):
        raise InputError(
            f"{path} has the shape {shape}. Give one channel, as (row, column) or "
            "(frame, row, column)."
        )
    if shape[-2] * shape[-1] > MAX_PIXELS:
        raise InputError(
            f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels a frame. Crop it first."
        )
    indices = [None] if len(shape) == 2 else list(range(shape[0]))
    return [Slice(path, index, shape[-2:]) for index in indices]


def _shape(path: Path) -> tuple[int, ...]:
    if path.suffix.lower() == ".npy":
        return tuple(np.load(path, mmap_mode="r").shape)
    if path.suffix.lower() == ".png":
        return read_header(path).shape
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        # Frames that were appended one by one each make a series of their own.
        appended = len(tiff.series) > 1 and all(one.shape == series.shape for one in tiff.series)
        return (len(tiff.series), *series.shape) if appended else tuple(series.shape)
