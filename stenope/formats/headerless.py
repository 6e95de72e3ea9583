"""Headerless frames, as camera vendors' programs save them: the bytes that the camera sent."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stenope.formats.frames import ListedFrame
from stenope.formats.images import ImageHeader, limited_shape, reading
from stenope.imaging.pixel_formats import KNOWN_FORMATS, PixelFormat, pixel_format
from stenope.model.errors import InputError, SettingError

HEADERLESS_SUFFIXES = frozenset({".raw"})

_LAYOUT = re.compile(r"\s*([1-9]\d{0,5})\s*[xX×]\s*([1-9]\d{0,5})\s*[:,\s]\s*(\w+)\s*")
_EXAMPLE = "640x480:Mono12p"


@dataclass(frozen=True, slots=True, kw_only=True)
class HeaderlessFrame(ListedFrame):
    """A file that holds one frame's pixels and nothing else."""

    pixel_format: PixelFormat

    def _samples(self) -> np.ndarray:
        rows, columns, _ = self.stated.shape
        with reading(self.path):
            image = self.pixel_format.decode(np.fromfile(self.path, np.uint8), columns, rows)
        if image.max() >= 2**self.pixel_format.bit_depth:
            raise SettingError(
                f"{self.path} holds values up to {image.max()}, too large for "
                f"{self.pixel_format.name}. State a 16-bit format for left-aligned samples.",
                "raw",
            )
        return np.atleast_3d(image)


def headerless_frame(path: Path, layout: str | None) -> HeaderlessFrame:
    """Return the frame in a file, given its width, height and GenICam pixel format as text."""
    size_bytes = path.stat().st_size
    if layout is None:
        raise SettingError(
            f"{path} is a headerless frame of {size_bytes:,} bytes. State its width, height and "
            f"pixel format, such as {_EXAMPLE}.",
            "raw",
        )
    if not (parts := _LAYOUT.fullmatch(layout)) or not (stated := pixel_format(parts[3])):
        raise SettingError(
            f"'{layout}' is not a width, height and pixel format such as {_EXAMPLE}. "
            f"The formats are {KNOWN_FORMATS}.",
            "raw",
        )
    shape = limited_shape(path, int(parts[2]), int(parts[1]), len(stated.channels))
    expected_bytes = -(-shape[0] * shape[1] * stated.bits_per_pixel // 8)
    if size_bytes != expected_bytes:
        raise InputError(
            f"{path} has {size_bytes:,} bytes, and one frame of {layout} has {expected_bytes:,}. "
            "Check the size and the pixel format, and that the file is whole."
        )
    return HeaderlessFrame(
        path.absolute(), stated=ImageHeader(shape, stated.bayer), pixel_format=stated
    )
