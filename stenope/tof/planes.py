"""Small tools for (row, column) float32 pictures."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from stenope.jit.compiled import inlined, thread_map
from stenope.jit.simd import Lanes, floor, maximum

LANES = 16
_TILE_PX = 256
_SAMPLES = 30_000


def at_once(*jobs: Callable[[], Any]) -> list[Any]:
    """Return the results of jobs that start no threads themselves, run side by side."""
    return thread_map(lambda job: job(), jobs)


def blurred(plane: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return a Gaussian blur that reaches three deviations."""
    size = 2 * int(np.ceil(3 * sigma_px)) + 1
    return cv2.GaussianBlur(plane, (size, size), sigma_px)


def box_mean(plane: np.ndarray, side_px: int, outside: int = cv2.BORDER_DEFAULT) -> np.ndarray:
    """Return the mean over a square; for floats, quicker than OpenCV's own."""
    taps = np.full(side_px, 1 / side_px, np.float32)
    return cv2.sepFilter2D(plane, -1, taps, taps, borderType=outside)


def typical(values: np.ndarray) -> float:
    """Return the median of an even sample of the values, or zero if there are none."""
    return float(np.median(values.ravel()[:: values.size // _SAMPLES | 1])) if values.size else 0.0


def filled_from_nearest(plane: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the picture with each pixel that is not ``known`` taken from the nearest that is."""
    if known.all():
        return plane
    _, labels = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return plane[known][labels - 1]


def in_tiles(
    function: Callable[[np.ndarray], np.ndarray],
    planes: Sequence[np.ndarray],
    margin_px: int,
    outside: int = cv2.BORDER_REFLECT,
) -> np.ndarray:
    """Apply a local filter tile by tile, on threads, so that its work stays in the cache.

    ``function`` maps (plane, row, column) to (result, row, column) of the same size, and need not
    fill the margin. Each tile's width between its margins is a multiple of ``LANES``. ``outside``
    is OpenCV's rule for the picture's border.
    """
    rows, columns = planes[0].shape
    width = -(-columns // LANES) * LANES
    border = (margin_px, margin_px, margin_px, margin_px + width - columns, outside)
    padded = np.empty((len(planes), rows + 2 * margin_px, width + 2 * margin_px), np.float32)
    for plane, target in zip(planes, padded, strict=True):
        cv2.copyMakeBorder(np.asarray(plane, np.float32), *border, dst=target)
    span = _TILE_PX + 2 * margin_px

    def filtered(corner: tuple[int, int]) -> np.ndarray:
        top, left = corner
        tile = np.ascontiguousarray(padded[:, top : top + span, left : left + span])
        return function(tile)[:, margin_px:-margin_px, margin_px:-margin_px]

    corners = [(y, x) for y in range(0, rows, _TILE_PX) for x in range(0, columns, _TILE_PX)]
    tiles = thread_map(filtered, corners)
    whole = np.empty((len(tiles[0]), rows, columns), np.float32)
    for (top, left), tile in zip(corners, tiles, strict=True):
        whole[:, top : top + _TILE_PX, left : left + _TILE_PX] = tile[
            :, : rows - top, : columns - left
        ]
    return whole


def window(radius_px: int, sigma_px: float, step_px: int = 1) -> np.ndarray:
    """Return the float32 (tap, 3) x, y and Gaussian weight of the pixels of a disc."""
    y, x = np.mgrid[-radius_px : radius_px + 1 : step_px, -radius_px : radius_px + 1 : step_px]
    # Staggered, or the picture would fall apart into lattices that never meet.
    x, y = x + y // step_px % step_px, y + x // step_px % step_px
    squared = x * x + y * y
    taps = np.dstack([x, y, np.exp(-squared / (2 * sigma_px**2))])
    return taps[squared <= radius_px * (radius_px + 1)].astype(np.float32)


@inlined
def bell(squared: Lanes) -> Lanes:
    """About exp(-squared / 2) in each lane, and zero past four deviations."""
    root = maximum(1.0 - squared * 0.0625, 0.0)
    root = root * root
    root = root * root
    return root * root


@inlined
def wrapped_lanes(difference: Lanes, wrap_m: float, per_wrap: float) -> Lanes:
    """``wrap.wrapped`` in each lane. ``per_wrap`` is one over the wrap distance, or zero."""
    return difference - floor(difference * per_wrap + 0.5) * wrap_m if wrap_m else difference
