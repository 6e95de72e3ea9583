"""DNG and camera raw, through rawpy: the sensor's own counts, never developed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stenope.model.errors import InputError, MissingExtraError
from stenope.model.views import BAYER_PATTERNS

RAW_SUFFIXES = frozenset(
    {".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef", ".srw"}
)
_CFA, _LINEAR_RAW = tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW


@dataclass(frozen=True, eq=False)
class RawPicture:
    """The visible part of a raw file.

    Attributes:
        image: (row, column, channel); one channel unless the file was already demosaiced.
        bayer: the colours of the top-left 2×2 samples, for a mosaic.
        black_level: for red, green and blue, or one value for a sensor without colour.
        white_level: where the sensor saturates.
    """

    image: np.ndarray
    bayer: str | None
    black_level: tuple[float, ...]
    white_level: float


def read_raw(path: Path) -> RawPicture:
    """Return a raw file's counts, pattern and levels."""
    try:
        import rawpy
    except ImportError as error:
        raise MissingExtraError(f"Reading {path}", "raw") from error

    with path.open("rb") as file, rawpy.imread(file) as raw:
        image = np.atleast_3d(raw.raw_image_visible)[..., :3].copy()
        red, green, blue, other_green = map(float, raw.black_level_per_channel)
        white_level = float(raw.white_level)
        if path.suffix.lower() == ".dng" and (stated := _dng_black_level(path)):
            red, green, blue = stated
            other_green = green
        if raw.num_colors == 1:
            return RawPicture(image[..., :1], None, (red,), white_level)
        if image.shape[2] == 3:
            return RawPicture(image, None, (red, green, blue), white_level)
        black_level = (red, (green + other_green) / 2, blue)
        return RawPicture(image, _pattern(path, raw), black_level, white_level)


def _dng_black_level(path: Path) -> tuple[float, float, float] | None:
    """Return red's, green's and blue's from the tags, which LibRaw rounds and may misplace.

    The black levels and the colour filter both repeat from the corner of the active area.
    """
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        pages = [page.aspage() for page in (first, *(first.pages or ()))]
        raws = (p for p in pages if p.photometric in (_CFA, _LINEAR_RAW) and not p.is_reduced)
        page = next(raws, None)
        if page is None or "BlackLevel" not in page.tags or page.sampleformat != 1:
            return None
        repeat = page.tags.valueof("BlackLevelRepeatDim", (1, 1))
        black = _numbers(page.tags["BlackLevel"]).reshape(*repeat, -1)
        for name in ("BlackLevelDeltaH", "BlackLevelDeltaV"):
            black += _numbers(page.tags[name]).mean() if name in page.tags else 0
        filters = np.array(list(page.tags.valueof("CFAPattern", ())))
    if filters.size == 4 and set(filters) == {0, 1, 2}:
        tiled, colours = np.tile(black[..., 0], (2, 2)), np.tile(filters.reshape(2, 2), repeat)
        levels = [tiled[colours == colour].mean() for colour in range(3)]
    else:
        levels = list(np.resize(black.mean(axis=(0, 1)), 3))
    return float(levels[0]), float(levels[1]), float(levels[2])


def _numbers(tag: tifffile.TiffTag) -> np.ndarray:
    values = np.array(tag.value, np.float64).ravel()
    in_pairs = tag.dtype in (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL)
    return values[::2] / values[1::2] if in_pairs else values


def _pattern(path: Path, raw: Any) -> str:
    colours = raw.color_desc.decode("ascii")
    pattern = "".join(colours[index] for index in raw.raw_colors_visible[:2, :2].ravel())
    if raw.raw_pattern.shape != (2, 2) or pattern not in BAYER_PATTERNS:
        raise InputError(
            f"{path} has a colour filter that is not a Bayer pattern. "
            "Develop it to a linear 16-bit TIFF, and denoise that."
        )
    return pattern
