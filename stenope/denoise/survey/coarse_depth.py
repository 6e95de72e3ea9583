"""Just enough depth to compare the brightness of views: a plane sweep on their thumbnails."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.survey.distances import nearest_views
from stenope.imaging.resampling import read_at
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry

STRIDE = 3
"""Thumbnail pixels between a lattice's points; the first is at (1, 1)."""

_MOST_DEPTHS, _SWEPT_VIEWS = 40, 6


def detail_band(thumbnail: np.ndarray) -> np.ndarray:
    """Return a thumbnail's (row, column) band that gain, vignetting and row noise leave alone."""
    grey = thumbnail.sum(axis=2, dtype=np.float64)
    band = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.blur(grey, (9, 9))
    band -= np.median(band, axis=1, keepdims=True)
    return (band / (np.abs(band).mean() or 1)).astype(np.float32)


def swept_lattice(
    details: Sequence[np.ndarray], geometry: Geometry, distances: np.ndarray, view: int
) -> np.ndarray:
    """Return (row, column, 3) points (x, y, disparity) of a view, where the others look like it.

    ``geometry`` is the thumbnails'.
    """
    others = nearest_views(distances, view)[: 4 * _SWEPT_VIEWS]
    others = others[:: len(others) // _SWEPT_VIEWS or 1]
    height, width = details[view].shape
    x, y = np.meshgrid(np.arange(1, width, STRIDE), np.arange(1, height, STRIDE))
    low, high = geometry.disparity_range[view]
    ends = np.array([[width / 2, height / 2, low], [width / 2, height / 2, high]])
    reach = max(np.ptp(transfer(geometry, o, view, ends)[:, :2], axis=0).max() for o in others)
    disparities = np.linspace(low, high, int(np.clip(2 * reach, 1, _MOST_DEPTHS)))
    points = np.stack(np.broadcast_arrays(x, y, disparities[:, None, None]), axis=3)
    costs = np.zeros(points.shape[:3], np.float32)
    for other in others:
        places = transfer(geometry, other, view, points).reshape(-1, x.shape[1], 3)
        seen = read_at(details[other], places).reshape(costs.shape)
        costs += np.minimum(np.abs(seen - details[view][y, x]), 1.0)
    pooled = np.stack([cv2.GaussianBlur(cost, (3, 3), 0) for cost in costs])
    return np.stack([x, y, disparities[pooled.argmin(axis=0)]], axis=2)
