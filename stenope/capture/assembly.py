"""From a rig file's values to its devices: the one place that knows every driver."""

from stenope.capture.devices import CameraDevice
from stenope.capture.drivers.gentl import GenTLCamera, Producers
from stenope.capture.drivers.grbl import GrblRail
from stenope.capture.drivers.manual import Ask, ManualRail, ask_in_terminal
from stenope.capture.drivers.sensor_setup import ImageSetup
from stenope.capture.drivers.spinnaker import Spinnaker, SpinnakerCamera
from stenope.capture.drivers.tof_setup import TofSetup
from stenope.capture.drivers.zaber import ZaberRail
from stenope.capture.rail import Rail
from stenope.capture.rig import Rig
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import RailConfig


def assemble_rig(config: RigConfig, ask: Ask | None = None) -> Rig:
    """Return the rig, not yet open. ``ask`` is how a manual rail prompts; else, in the terminal."""
    if config.driver == "simulated":
        from stenope.capture.simulated.rig import simulated_devices

        return Rig(config, *simulated_devices(config))
    rail = _rail(config.rail, ask or ask_in_terminal) if config.rail else None
    return Rig(config, _cameras(config), rail)


def _cameras(config: RigConfig) -> list[CameraDevice]:
    if config.driver == "spinnaker":
        sdk = Spinnaker([entry.serial for entry in config.cameras])
        return [SpinnakerCamera(entry, sdk) for entry in config.cameras]
    producers = Producers(config.producers)
    return [
        GenTLCamera(
            entry, producers, TofSetup(config.profile) if config.kind == "tof" else ImageSetup()
        )
        for entry in config.cameras
    ]


def _rail(config: RailConfig, ask: Ask) -> Rail:
    if config.driver == "manual":
        return ManualRail(config, ask)
    return ZaberRail(config) if config.driver == "zaber" else GrblRail(config)
