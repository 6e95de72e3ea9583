"""PGM, PPM and PFM. OpenCV and Pillow rescale some of these, by their stated maximum or scale."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NETPBM_SUFFIXES = frozenset({".pgm", ".ppm", ".pnm", ".pfm"})

_LONGEST_HEADER_BYTES = 2**16
_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_HEADER = re.compile(rb"P([2356fF])%b(\d+)%b(\d+)%b([-+.\deE]+)" % ((_GAP,) * 3))


@dataclass(frozen=True)
class NetpbmLayout:
    """Where a file's (row, column, channel) samples start, and how they are stored."""

    shape: tuple[int, int, int]
    dtype: np.dtype
    offset_bytes: int
    is_text: bool


def read_layout(path: Path) -> NetpbmLayout:
    """Return what a file's header says, or raise ``ValueError``."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    if not (header := _HEADER.match(start)):
        raise ValueError("it has no PGM, PPM or PFM header")
    kind, limit = header[1].decode(), float(header[4])
    shape = int(header[3]), int(header[2]), 3 if kind in "36F" else 1
    floats, integers = "<f4" if limit < 0 else ">f4", "u1" if limit < 256 else ">u2"
    dtype = np.dtype(floats if kind in "fF" else integers)
    offset_bytes, is_text = header.end() + 1, kind in "23"
    spare_bytes = path.stat().st_size - offset_bytes - math.prod(shape) * dtype.itemsize
    if spare_bytes < 0 and not is_text:
        raise ValueError("the file ends before its pixels do")
    # One space ends the header, but a header that Windows wrote as text ends in two.
    offset_bytes += spare_bytes > 0 and start.startswith(b"\r\n", header.end())
    return NetpbmLayout(shape, dtype, offset_bytes, is_text)


def read_samples(path: Path, layout: NetpbmLayout) -> np.ndarray:
    """Return the (row, column, channel) samples as they are stored."""
    count = math.prod(layout.shape)
    if layout.is_text:
        words = re.sub(rb"#.*", b"", path.read_bytes()[layout.offset_bytes :]).split()
        samples = np.array(words[:count]).astype(layout.dtype)
    else:
        samples = np.fromfile(path, layout.dtype, count, offset=layout.offset_bytes)
    image = samples.reshape(layout.shape)
    return image[::-1] if layout.dtype.kind == "f" else image  # PFM's rows run upwards.
