"""What every way of finding poses takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stenope.calibration.poses.bundle import rms_px
from stenope.model.camera import Camera
from stenope.model.poses import RailPoses

USELESS_FOCAL_UNCERTAINTY = 0.4
"""The share of a focal length, either way, from which it counts as undetermined."""


@dataclass(frozen=True, eq=False)
class Station:
    """A view to be placed.

    Attributes:
        device: views of one device share a lens.
        size_px: (width, height).
        reading_m: the rail's, if the device rides one.
        lens: the intrinsics and distortion to keep, if they are known.
    """

    name: str
    device: str
    size_px: tuple[int, int]
    reading_m: float | None = None
    lens: Camera | None = None


@dataclass(frozen=True, eq=False)
class ViewFit:
    """A view's (point, 2) observed pixels and residuals, and how many of its pictures they span."""

    pixels: np.ndarray
    residuals: np.ndarray
    picture_count: int = 1

    @property
    def rms_px(self) -> float:
        """The root of the mean squared distance between a point and its projection."""
        return rms_px(self.residuals)


@dataclass(frozen=True, eq=False)
class Solution:
    """The views that were placed, and the evidence.

    Attributes:
        metric: whether lengths are metres.
        points_world: (point, 3) board corners or scene points.
        held_out_rms_px: the error on pictures that the fit had not seen.
        focal_uncertainty_px: half of each device's 95% interval, where its lens was not given.
            Infinite where the pictures cannot show the focal length.
        world_from_board: the board's pose at each instant that was used.
        set_aside: (view, instant) of the pictures that were found bad.
        warnings: sentences for the user.
    """

    cameras: dict[str, Camera]
    fits: dict[str, ViewFit]
    metric: bool
    points_world: np.ndarray
    rail: RailPoses | None = None
    held_out_rms_px: float | None = None
    focal_uncertainty_px: Mapping[str, float] = field(default_factory=dict)
    world_from_board: Mapping[str, np.ndarray] = field(default_factory=dict)
    set_aside: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()

    @property
    def rms_px(self) -> float:
        """Over every point that was used."""
        return rms_px(np.concatenate([fit.residuals for fit in self.fits.values()]))

    def baselines(self) -> list[tuple[str, str, float]]:
        """Each view with the nearest of those before it, and the distance between them."""
        names = list(self.cameras)
        centres = np.array([camera.centre_world for camera in self.cameras.values()])
        found = []
        for index in range(1, len(names)):
            distances = np.linalg.norm(centres[:index] - centres[index], axis=1)
            found.append((names[int(distances.argmin())], names[index], float(distances.min())))
        return found


def rides_rail(stations: Sequence[Station]) -> bool:
    """Return whether every view has a rail's reading, and those differ."""
    readings = [station.reading_m for station in stations if station.reading_m is not None]
    return len(readings) == len(stations) > 0 and float(np.ptp(readings)) > 1e-6


def fit_rail(
    stations: Sequence[Station], cameras: Mapping[str, Camera]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the direction, and each device's pose at 0, that best explain its stops' poses."""
    devices = list(dict.fromkeys(station.device for station in stations))
    design = np.array(
        [[one.reading_m, *(one.device == device for device in devices)] for one in stations], float
    )
    centres = np.array([cameras[one.name].centre_world for one in stations])
    direction, *origins = np.linalg.lstsq(design, centres, rcond=None)[0]
    poses = {}
    for device, origin in zip(devices, origins, strict=True):
        turns = [
            cameras[one.name].cam_from_world[:3, :3] for one in stations if one.device == device
        ]
        left, _, right = np.linalg.svd(np.sum(turns, axis=0))
        poses[device] = np.eye(4)
        poses[device][:3] = left @ right @ np.column_stack([np.eye(3), -origin])
    return direction, poses
