"""Fuse calibrated views' depth maps into one cloud of the points that they agree on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stenope.imaging.transfer import transfer
from stenope.model.camera import Camera
from stenope.model.geometry import (
    Geometry,
    distances_between,
    packed_lens,
)

_WITNESSES = 6
_AGREEING = 2
_ROUND_TRIP_PX = 1.0
_DEPTH_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class FusedPoints:
    """The points that one view adds to a cloud.

    Attributes:
        points_world: (point, 3) float64.
        views: the view itself, and then those that it was checked against.
        pixels: (point, view, 2) float32 (x, y) in each of those; NaN where that one disagrees.
    """

    points_world: np.ndarray
    views: list[int]
    pixels: np.ndarray


def fuse_depths(
    cameras: Sequence[Camera], read_depth: Callable[[int], np.ndarray]
) -> Iterator[FusedPoints]:
    """Yield each view's points, from the middle of the rig outwards.

    A pixel becomes a point if two nearby views, or the only one, find the same surface there. Its
    depth is the mean of theirs, and the pixels that agreed give no further point.

    Args:
        read_depth: returns a view's (row, column) z, NaN where unknown. Few are held at a time.
    """
    geometry = _geometry(cameras)
    disparity = lru_cache(2 * _WITNESSES)(lambda view: geometry.depth(read_depth(view)))
    centres = np.array([camera.centre_world for camera in cameras])
    distances = distances_between(centres)
    axes = np.array([camera.cam_from_world[2, :3] for camera in cameras])
    unused = [np.isfinite(disparity(view)) for view in range(len(cameras))]
    has_depth = np.array([mask.any() for mask in unused])
    for view in np.argsort(distances.sum(axis=1), kind="stable").tolist():
        usable = has_depth & (distances[view] > 0) & (axes @ axes[view] > 0)
        others = [one for one in np.argsort(distances[view]).tolist() if usable[one]][:_WITNESSES]
        rows, columns = np.nonzero(unused[view])
        own = np.column_stack([columns, rows, disparity(view)[rows, columns]])
        pixels = np.full((len(own), 1 + len(others), 2), np.nan, np.float32)
        pixels[:, 0], sums = own[:, :2], own[:, 2].copy()
        for slot, other in enumerate(others, 1):
            agreeing, there_px, found = _check(geometry, view, own, other, disparity(other))
            pixels[agreeing, slot] = there_px
            sums[agreeing] += found
        votes = np.isfinite(pixels[..., 0]).sum(axis=1)
        kept = votes > np.clip(len(others), 1, _AGREEING)
        own[:, 2], pixels = sums / votes, pixels[kept]
        for slot, other in enumerate([view, *others]):
            x, y = np.rint(pixels[np.isfinite(pixels[:, slot, 0]), slot]).astype(int).T
            unused[other][y, x] = False
        yield FusedPoints(_in_world(geometry, view, own[kept]), [view, *others], pixels)


def _geometry(cameras: Sequence[Camera]) -> Geometry:
    matrices = np.tile(np.eye(4), (len(cameras), 1, 1))
    lenses = np.array([packed_lens(camera, camera.intrinsics) for camera in cameras])
    for camera, matrix in zip(cameras, matrices, strict=True):
        matrix[:3] = camera.intrinsics @ camera.cam_from_world[:3]
    return Geometry(matrices, np.zeros((len(cameras), 2)), lenses, calibrated=True)


def _check(
    geometry: Geometry, view: int, own: np.ndarray, other: int, disparity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Carry (point, 3) pixels and disparities to another view, and back by that one's disparity.

    Returns the indices of those that come back, where they were there, and their new disparities.
    """
    there = transfer(geometry, other, view, own)
    last = np.array(disparity.shape[::-1]) - 1
    inside = np.flatnonzero(((there[:, :2] >= 0) & (there[:, :2] <= last)).all(axis=1))
    x, y = np.rint(there[inside, :2]).astype(int).T
    back = transfer(geometry, view, other, np.column_stack([there[inside, :2], disparity[y, x]]))
    moved = back - own[inside]
    agree = np.hypot(moved[:, 0], moved[:, 1]) < _ROUND_TRIP_PX
    agree &= np.abs(moved[:, 2]) < _DEPTH_TOLERANCE * own[inside, 2]
    return inside[agree], there[inside[agree], :2], back[agree, 2]


def _in_world(geometry: Geometry, view: int, points: np.ndarray) -> np.ndarray:
    ideal = transfer(geometry, view, view, points, to_ideal=True)
    world = np.insert(ideal, 2, 1.0, axis=1) @ np.linalg.inv(geometry.pixel_from_world[view]).T
    return world[:, :3] / world[:, 3:]
