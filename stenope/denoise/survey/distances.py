"""Which views stand nearest to each other, before their geometry is known."""

import numpy as np

from stenope.model.geometry import distances_between
from stenope.model.views import ViewSet


def view_distances(views: ViewSet) -> np.ndarray:
    """Return (view, view) distances between cameras, grid places, or else places in the list."""
    cameras = [view.camera.centre_world for view in views if view.camera is not None]
    places = [view.grid_position for view in views if view.grid_position is not None]
    if len(cameras) == len(views):
        points = np.array(cameras)
    elif len(places) == len(views):
        points = np.array(places, float)
    else:
        points = np.arange(len(views), dtype=float)[:, None]
    return distances_between(points)


def nearest_views(distances: np.ndarray, view: int) -> list[int]:
    """Return the other views, nearest first."""
    order = np.argsort(distances[view], kind="stable")
    return order[order != view].tolist()
