"""A rig file's simulated devices, and the truth that is planted in what they record."""

from dataclasses import dataclass

import numpy as np

from stenope.capture.rail import Rail
from stenope.capture.rig_config import RigConfig
from stenope.capture.simulated.camera import Cable, SimulatedCamera
from stenope.capture.simulated.sensors import SimulatedImageCamera, SimulatedTofCamera
from stenope.capture.simulated.settings import SimulatedRigConfig
from stenope.capture.simulated.stage import Shot, Stage
from stenope.formats.session import view_name
from stenope.model.camera import Camera
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.simulation.render import render
from stenope.simulation.scene import Scene


@dataclass(frozen=True, eq=False)
class PlantedView:
    """What a scene take's view would be without noise or fixed pattern.

    Attributes:
        image: (row, column, channel) float32 in the recorded counts; RGB for a mosaic.
        camera: in metres. It means nothing for a folder of the user's own views.
        depth_m: (row, column) z; None for a folder of the user's own views.
        scene: as it stood at that instant.
    """

    image: np.ndarray
    noise: NoiseModel
    camera: Camera
    depth_m: np.ndarray | None
    scene: Scene


def simulated_cameras(config: SimulatedRigConfig, rail: Rail | None) -> list[SimulatedCamera]:
    """Return the cameras, not yet open, which see the scene from wherever ``rail`` stands."""
    cable = Cable(Stage(config), rail.position_mm if rail else lambda: None)
    kind = SimulatedTofCamera if config.kind == "tof" else SimulatedImageCamera
    cable.cameras = [kind(index, cable) for index in range(len(config.cameras))]
    return cable.cameras


def planted_views(config: RigConfig, instant: int = 0) -> dict[str, PlantedView]:
    """Return the truth of a simulated array's or rail's scene takes, by the views' names.

    Where something moves, ``instant`` is the number of the trigger in its take.
    """
    stops = list(enumerate(config.rail.positions_mm)) if config.rail else [(None, None)]
    views = {}
    for device in _configured(config):
        assert isinstance(device, SimulatedImageCamera), "a ToF rig has planted_range"
        for stop, position_mm in stops:
            shot = Shot(position_mm=position_mm, instant=instant)
            camera = device.stage.camera(device.index, device.size_px, shot)
            scene = device.stage.scene(shot) if device.stage.settings.views is None else ()
            depth_m = render(scene, camera).depth_m if scene else None
            view = PlantedView(device.expected(shot), device.noise_model(), camera, depth_m, scene)
            views[view_name(device.name, stop)] = view
    return views


def planted_range(config: RigConfig, instant: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row, column) true radial range in metres, and amplitude, of a ToF rig."""
    device = _configured(config)[0]
    assert isinstance(device, SimulatedTofCamera), "an array or rail has planted_views"
    return device.expected(Shot(instant=instant))


def _configured(config: RigConfig) -> list[SimulatedCamera]:
    if not isinstance(config, SimulatedRigConfig):
        raise InputError("Only a rig with 'driver: simulated' has a planted truth.")
    cameras = simulated_cameras(config, None)
    for camera, entry in zip(cameras, config.cameras, strict=True):
        camera.configure(config.settings_of(entry), config.hookup_of(entry))
    return cameras
