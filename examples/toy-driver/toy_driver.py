"""The least that a camera and a rail must do. Copy this folder to start a driver of your own."""

import queue
from dataclasses import replace

import numpy as np

from stenope.capture.devices import IMAGE, CameraDevice, CameraState, Frame
from stenope.capture.rail import Rail
from stenope.capture.registry import CameraDriver, RailDriver
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import RailConfig, Region


class ToyConfig(RigConfig):
    grey_level: int = 100


def grey_level_fits(config):
    if not 0 <= config.grey_level <= 255:
        yield ("grey_level",), "a toy camera has 8 bits"


class ToyCamera(CameraDevice):
    """Every picture is an even grey."""

    def __init__(self, entry, grey_level):
        super().__init__(entry)
        self._grey_level = grey_level
        self._frames = queue.Queue()
        self._count = 0

    def open(self):
        pass

    def configure(self, settings, hookup):
        region = settings.region or Region(width=32, height=24)
        size = region.width * region.height
        self._state = CameraState(self.serial, "Toy", "Mono8", 8, region, frame_bytes=size)
        return self.adjust(settings.exposure_us, settings.gain_db)

    def adjust(self, exposure_us, gain_db):
        if exposure_us is not None:
            self._state = replace(self._state, exposure_us=exposure_us)
        faults = () if gain_db is None else (f"{self} has no gain. Leave 'gain_db' out.",)
        return replace(self._state, faults=faults)

    def start(self):
        self._frames = queue.Queue()

    def fire(self):
        self._count += 1
        shape = self._state.region.height, self._state.region.width
        self._frames.put(Frame({IMAGE: np.full(shape, self._grey_level, np.uint8)}, self._count))

    def grab(self, timeout_s):
        try:
            return self._frames.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def stop(self):
        pass

    def close(self):
        pass


class ToyRailConfig(RailConfig):
    length_mm: float = 100


class ToyRail(Rail):
    """It arrives at once."""

    _at_mm = None

    def open(self):
        pass

    def close(self):
        self._at_mm = None

    def homed(self):
        return self._at_mm is not None

    def position_mm(self):
        return self._at_mm or 0.0

    def _travel_mm(self):
        return 0.0, self.config.length_mm

    def _begin_homing(self):
        self._at_mm = 0.0

    def _begin_move(self, target_mm):
        self._at_mm = target_mm

    def _moving(self):
        return False

    def _halt(self):
        pass


CAMERA_DRIVER = CameraDriver(
    lambda config, rail: [ToyCamera(entry, config.grey_level) for entry in config.cameras],
    ToyConfig,
    rules=[grey_level_fits],
)
RAIL_DRIVER = RailDriver(lambda config, ask: ToyRail(config), ToyRailConfig)
