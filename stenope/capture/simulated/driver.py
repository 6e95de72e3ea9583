"""The simulated cameras and rail, as drivers. Reading a rig file loads no renderer."""

from collections.abc import Sequence

from stenope.capture.devices import CameraDevice
from stenope.capture.rail import Rail
from stenope.capture.registry import CameraDriver, Faults, RailDriver
from stenope.capture.simulated.rail import SimulatedRail
from stenope.capture.simulated.settings import SimulatedRailConfig, SimulatedRigConfig


def _cameras(config: SimulatedRigConfig, rail: Rail | None) -> Sequence[CameraDevice]:
    from stenope.capture.simulated.rig import simulated_cameras

    return simulated_cameras(config, rail)


def _simulation_faults(config: SimulatedRigConfig) -> Faults:
    if config.simulation.moves and config.simulation.views is not None:
        yield ("simulation", "motion"), "the pictures of 'views' cannot move: remove one of the two"
    names = {entry.label for entry in config.cameras}
    for name in sorted(set(config.simulation.faults.cameras or ()) - names):
        yield ("simulation", "faults", "cameras"), f"the rig has no camera '{name}'"


CAMERA_DRIVER = CameraDriver(
    _cameras,
    SimulatedRigConfig,
    rules=(_simulation_faults,),
    kinds=("array", "rail", "tof"),
    trigger_modes=("software", "wired", "external", "action", "free"),
)
RAIL_DRIVER = RailDriver(lambda config, ask: SimulatedRail(config), SimulatedRailConfig)
