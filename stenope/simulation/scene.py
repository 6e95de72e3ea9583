"""What a simulated camera looks at: painted cards and balls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

FULL_SCALE = 65535
"""The texture value of a white, and of an opaque, texel."""

Vector = Sequence[float] | np.ndarray


@dataclass(frozen=True, eq=False)
class Surface:
    """A matte surface, which looks the same from everywhere.

    Attributes:
        world_from_local: (4, 4) affine map of the square from (-1, -1, 0) to (1, 1, 0), or of the
            unit sphere.
        texture: (row, column, 4) uint16, linear RGB and opacity, laid over local x and y.
        is_ball: whether it is the sphere.
    """

    world_from_local: np.ndarray
    texture: np.ndarray
    is_ball: bool = False

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        """The texture, halved again and again."""
        levels = [self.texture]
        while min(levels[-1].shape[:2]) >= 4:
            height, width = levels[-1].shape[:2]
            half = (width // 2, height // 2)
            levels.append(cv2.resize(levels[-1], half, interpolation=cv2.INTER_AREA))
        return levels

    def moved(self, new_from_world: np.ndarray) -> "Surface":
        """Return the surface after a (4, 4) affine map."""
        return replace(self, world_from_local=new_from_world @ self.world_from_local)


Scene = Sequence[Surface]


def placement(centre_m: Vector = (0, 0, 0), turn_deg: Vector = (0, 0, 0)) -> np.ndarray:
    """Return the (4, 4) map that turns about x, then y, then z, and moves to ``centre_m``."""
    matrix = np.eye(4)
    for axis in np.diag(np.radians(turn_deg)):
        matrix[:3, :3] = cv2.Rodrigues(axis)[0] @ matrix[:3, :3]
    matrix[:3, 3] = centre_m
    return matrix


def card(texture: np.ndarray, size_m: Vector, place: np.ndarray) -> Surface:
    """Return a flat rectangle of (width, height), which faces -z before it is placed."""
    return Surface(place @ np.diag([size_m[0] / 2, size_m[1] / 2, 1, 1]), texture)


def ball(texture: np.ndarray, radii_m: Vector, place: np.ndarray) -> Surface:
    """Return an ellipsoid, painted from the front."""
    return Surface(place @ np.diag([*radii_m, 1]), texture, is_ball=True)


def as_texture(linear: np.ndarray, opacity: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the texture of (row, column, 3) linear reflectances from 0 to 1."""
    texture = np.empty((*linear.shape[:2], 4), np.uint16)
    texture[..., :3] = np.clip(linear, 0, 1) * FULL_SCALE
    texture[..., 3] = opacity * FULL_SCALE
    return texture
