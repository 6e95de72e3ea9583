"""A rig's calibrated cameras, and the rail that carries them."""

from dataclasses import dataclass, field, replace

import numpy as np

from stenope.model.camera import Camera


@dataclass(frozen=True, eq=False)
class RailPoses:
    """A straight rail, which places its cameras at any reading.

    Attributes:
        direction_world: (3,) how far the carriage moves for each metre that the rail reads.
        cameras_at_zero: each device, where it stands at a reading of 0.
    """

    direction_world: np.ndarray
    cameras_at_zero: dict[str, Camera]

    def camera_at(self, device: str, reading_m: float) -> Camera:
        """Return a device's camera with the carriage at a reading."""
        camera = self.cameras_at_zero[device]
        cam_from_world = camera.cam_from_world.copy()
        cam_from_world[:3, 3] -= cam_from_world[:3, :3] @ self.direction_world * reading_m
        return replace(camera, cam_from_world=cam_from_world)


@dataclass(frozen=True)
class Device:
    """Which camera was calibrated, and its (x, y, width, height) region on the sensor."""

    serial: str
    region: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class RigPoses:
    """What a camera file holds.

    Attributes:
        cameras: by view.
        metric: whether lengths are metres. If not, their unit is arbitrary.
        devices: by name, where a recording said which they were.
    """

    cameras: dict[str, Camera]
    metric: bool = True
    rail: RailPoses | None = None
    devices: dict[str, Device] = field(default_factory=dict)
