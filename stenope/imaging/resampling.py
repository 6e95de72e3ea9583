"""Read a (row, column[, channel]) picture on another grid, or between its pixels."""

import cv2
import numpy as np


def block_means(image: np.ndarray, side_px: int) -> np.ndarray:
    """Return the means over whole squares. The rows and columns past the last are left out."""
    rows, columns = (length // side_px for length in image.shape[:2])
    whole = image[: rows * side_px, : columns * side_px]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)


def read_at(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return bilinear values at (row, column, 2 or more) places that start (x, y).

    The edges go on outside the picture. OpenCV 4 rounds each place to a 32nd of a pixel.
    """
    x, y = (places[..., axis].astype(np.float32) for axis in (0, 1))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def read_exactly_at(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``read_at`` without the rounding, and slower, for (..., 2) places and a channel axis."""
    places = np.clip(places, 0, np.array(image.shape[1::-1]) - 1.001)
    (x, y), (right, down) = (np.moveaxis(one, -1, 0) for one in (places.astype(int), places % 1))
    top, bottom = (
        image[row, x] + (image[row, x + 1] - image[row, x]) * right[..., None] for row in (y, y + 1)
    )
    return top + (bottom - top) * down[..., None]
