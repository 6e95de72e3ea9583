"""The rig that a camera file describes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.rig import (
    FORWARD,
    ROLL,
    SIDEWAYS,
    ZOOM,
    AdjustableGeometry,
    Fault,
)
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.geometry import (
    LENS_SIZE,
    Geometry,
    distances_between,
    packed_lens,
)
from stenope.model.views import ViewSet

# Lengths are in the distance to a camera's neighbours.
_FAULTS = (
    Fault(math.radians(0.5), ({(0, 2): 1.0, (2, 0): -1.0}, {(1, 2): 1.0, (2, 1): -1.0})),
    Fault(math.radians(0.5), ROLL),
    Fault(0.03, SIDEWAYS + FORWARD),
    Fault(0.003, ZOOM),
)
_SHIFT_FAULT, _DOUBTED_SHIFT = 2, 10.0
_NEAREST_DEPTH = 0.5
_WIDEST_ANGLE_DEG = 75


class Cameras:
    """Views with cameras.

    Attributes:
        rig: as calibrated, with every depth allowed.
        distances: (view, view); infinite between cameras that face too differently to compare.
    """

    neighbour_count = 12
    views_per_anchor = 2.5

    def __init__(self, views: ViewSet, cameras: list[Camera]) -> None:
        self.rig, self.distances = _calibrated_rig(views, cameras)
        self._views, self._cameras = views, cameras

    def moved_to(self, centres: np.ndarray, *, doubted: bool) -> "Cameras":
        """The same cameras at (view, 3) other places, which may be only ``doubted`` guesses."""
        cameras = []
        for camera, centre in zip(self._cameras, centres, strict=True):
            cam_from_world = camera.cam_from_world.copy()
            cam_from_world[:3, 3] = -cam_from_world[:3, :3] @ centre
            cameras.append(replace(camera, cam_from_world=cam_from_world))
        moved = Cameras(self._views, cameras)
        moved.rig = moved.rig.loosened(_SHIFT_FAULT, _DOUBTED_SHIFT if doubted else 1.0)
        return moved

    def start(
        self, pyramid: Sequence[Level], neighbourhoods: Sequence[np.ndarray]
    ) -> AdjustableGeometry:
        """The rig to refine."""
        return self.rig

    def finish(
        self, rig: AdjustableGeometry, trusted: np.ndarray
    ) -> tuple[Geometry, Geometry, None]:
        """The refined geometry, and the one that its corrections are measured against."""
        return rig.geometry, self.rig.nominal, None


def _calibrated_rig(views: ViewSet, cameras: list[Camera]) -> tuple[AdjustableGeometry, np.ndarray]:
    centres = np.array([camera.centre_world for camera in cameras])
    axes = np.array([camera.cam_from_world[2, :3] for camera in cameras])
    distances = distances_between(centres)
    units, lenses = np.tile(np.eye(4), (len(views), 1, 1)), np.zeros((len(views), LENS_SIZE))
    for view, camera, unit, lens in zip(views, cameras, units, lenses, strict=True):
        unit[:3, :3] = _intrinsics_for(view.name, view.image.shape, camera)
        lens[:] = packed_lens(camera, unit[:3, :3])
    matrices = units @ np.array([camera.cam_from_world for camera in cameras])
    units[:, 3, 3] = 1 / _spacings(distances, np.abs(centres).max())
    ranges = np.outer(units[:, 3, 3], [0, 1 / _NEAREST_DEPTH])
    distances[axes @ axes.T < math.cos(math.radians(_WIDEST_ANGLE_DEG))] = np.inf
    return AdjustableGeometry.around(
        Geometry(matrices, ranges, lenses, True), units, _FAULTS
    ), distances


def _spacings(distances: np.ndarray, extent: float) -> np.ndarray:
    """(view,) distance to each camera's nearest others; 1 where all stand in one place."""
    apart = [np.sort(row[row > 1e-9 * extent])[:2] for row in distances]
    return np.array([near.mean() if len(near) else 1.0 for near in apart])


def _intrinsics_for(name: str, shape: tuple[int, ...], camera: Camera) -> np.ndarray:
    """K for a picture that may have been enlarged or reduced since the calibration."""
    try:
        return camera.resized((shape[1], shape[0])).intrinsics
    except ValueError as error:
        raise InputError(
            f"View {name} is {error}. Use pictures that are neither cropped nor turned, or "
            "calibrate at this size."
        ) from None
