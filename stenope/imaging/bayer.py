"""The colour planes of Bayer mosaics. A pattern names the top-left 2×2 samples, row by row."""

from collections.abc import Iterator

import numpy as np

from stenope.model.errors import InputError
from stenope.model.views import BAYER_PATTERNS

PLANES = tuple((slice(row, None, 2), slice(column, None, 2)) for row, column in np.ndindex(2, 2))
"""The index of the samples under each letter of a pattern."""


def checked_pattern(text: str | None) -> str | None:
    """Return a pattern that a user gave, in capitals."""
    if text and text.upper() not in BAYER_PATTERNS:
        raise InputError(f"'{text}' is no Bayer pattern. Give one of {', '.join(BAYER_PATTERNS)}.")
    return text.upper() if text else None


def to_mosaic(image: np.ndarray, pattern: str) -> np.ndarray:
    """Return the (row, column) samples that a Bayer sensor takes of a (row, column, 3) image."""
    mosaic = np.empty(image.shape[:2], image.dtype)
    for plane, colour in zip(PLANES, pattern, strict=True):
        mosaic[plane] = image[plane][..., "RGB".index(colour)]
    return mosaic


def colour_planes(image: np.ndarray, bayer: str | None) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each colour's index and (row, column) samples, sharing the image's memory.

    ``image`` is (row, column, channel). A mosaic has four planes of half its size, two green.
    """
    if bayer is None or image.shape[2] == 3:
        yield from enumerate(np.moveaxis(image, 2, 0))
    else:
        for plane, colour in zip(PLANES, bayer, strict=True):
            yield "RGB".index(colour), image[plane][..., 0]


def colour_image(image: np.ndarray, bayer: str | None) -> np.ndarray:
    """Return the image, or a mosaic's red, second green and blue samples at half size."""
    if bayer is None:
        return image
    planes = dict(colour_planes(image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2], bayer))
    return np.stack([planes[colour] for colour in range(3)], axis=2)
