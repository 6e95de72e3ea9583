"""From a rig file's values to its devices."""

from stenope.capture.rail import Ask, ask_in_terminal
from stenope.capture.registry import camera_driver, rail_driver
from stenope.capture.rig import Rig
from stenope.capture.rig_config import RigConfig


def assemble_rig(config: RigConfig, ask: Ask | None = None) -> Rig:
    """Return the rig, not yet open. ``ask`` is how a manual rail prompts; else, in the terminal."""
    rail = None
    if config.rail is not None:
        rail = rail_driver(config.rail.driver).rail(config.rail, ask or ask_in_terminal)
    return Rig(config, camera_driver(config.driver).cameras(config, rail), rail)
