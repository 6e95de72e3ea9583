"""A grid of clean views, with its cameras and true depth, in one call."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from stenope.model.camera import Camera
from stenope.simulation.cameras import pinhole
from stenope.simulation.motion import Motion
from stenope.simulation.render import render
from stenope.simulation.scene import Scene


@dataclass(frozen=True, eq=False)
class RenderedView:
    """One camera of a grid, and what it sees.

    Attributes:
        name: ``view_<row>_<column>``.
        grid_position: (row, column); rows run down and columns right.
        camera: in metres.
        image: (row, column, 3) float32, linear, from 0 to 1.
        depth_m: (row, column) float32 z.
        scene: as it stood at that instant.
    """

    name: str
    grid_position: tuple[int, int]
    camera: Camera
    image: np.ndarray
    depth_m: np.ndarray
    scene: Scene


def render_grid(
    rows: int = 5,
    columns: int = 5,
    size_px: tuple[int, int] = (320, 240),
    spacing_m: float = 0.02,
    seed: int = 0,
    motion: Motion = Motion(),  # noqa: B008
    instant: int = 0,
) -> list[RenderedView]:
    """Return the still life as parallel cameras of (width, height) see it, row by row."""
    scene = motion.scene(instant, seed)
    views = []
    for row, column in product(range(rows), range(columns)):
        centre_m = spacing_m * np.array([column - (columns - 1) / 2, row - (rows - 1) / 2, 0])
        camera = motion.camera(pinhole(size_px, centre_m), instant)
        seen = render(scene, camera)
        name = f"view_{row:02d}_{column:02d}"
        views.append(RenderedView(name, (row, column), camera, seen.image, seen.depth_m, scene))
    return views
