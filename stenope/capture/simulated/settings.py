"""The ``simulation`` section of a rig file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import Count, Number, Positive, RailConfig, Section, Text
from stenope.model.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(ge=0)]


def _check_board(description: str) -> str:
    from stenope.model.board import Board

    try:
        Board.parse(description)
    except InputError as error:
        raise ValueError(str(error)) from error
    return description


class SensorSettings(Section):
    """The image sensors, as in ``simulation.sensor.Sensor``. Counts are those of 12 bits.

    Attributes:
        response_spread: deviation of the cameras' sensitivities, per colour, as a share.
    """

    counts_per_electron: Positive = 0.25
    read_noise_e: Deviation = 2.0
    black_level: float = Field(default=128.0, ge=0, le=2048)
    offset_pattern_e: Deviation = 0.0
    response_pattern: Share = 0.0
    hot_pixel_share: Share = 0.0
    vignetting: Share = 0.0
    row_noise_e: Deviation = 0.0
    gamma: float = Field(default=1.0, ge=0.1, le=10)
    flicker: Share = 0.0
    response_spread: Share = 0.0


class TofSettings(Section):
    """The time-of-flight sensor, as in ``simulation.tof.TofSensor``."""

    wrap_m: float = Field(default=5.0, gt=0, le=100)
    white_amplitude: Positive = 12000.0
    read_noise: Deviation = 12.0
    least_amplitude: Deviation = 90.0


class Mounts(Section):
    """Deviations of each camera from where it should be, about and along each axis."""

    rotation_deg: float = Field(default=0.0, ge=0, le=20)
    shift_mm: Deviation = 0.0


class MotionSettings(Section):
    """What moves between the triggers of a scene take, as in ``simulation.motion.Motion``."""

    objects_mm: Number = 0.0
    rig_mm: tuple[Number, Number, Number] = (0.0, 0.0, 0.0)
    rig_deg: tuple[Number, Number, Number] = (0.0, 0.0, 0.0)


class Faults(Section):
    """What goes wrong on the way to the host.

    Attributes:
        cameras: the names of those that it happens to; all if not given.
        ignored: share of triggers that a camera does not answer, so that its counter stands still.
        dropped: share of frames that are exposed and counted, but never arrive.
        incomplete: share of frames that arrive without their pixels.
        late: share of frames that are held up, with those behind them, for ``late_s``.
        overtaken: share of frames that are held up alone, for ``late_s``.
        repeated: share of frames that arrive twice.
        ignore_every: ignore every nth trigger, as a camera does that is still reading out.
        unplugged_after: the number of triggers after which the cable is pulled.
        silent: the first and last trigger, counted from 1, of a spell in which none is answered.
        covered: the lens cap stays on.
    """

    cameras: tuple[Text, ...] | None = None
    ignored: Share = 0.0
    dropped: Share = 0.0
    incomplete: Share = 0.0
    late: Share = 0.0
    overtaken: Share = 0.0
    late_s: float = Field(default=3.0, gt=0, le=3600)
    repeated: Share = 0.0
    ignore_every: Count | None = None
    unplugged_after: int | None = Field(default=None, ge=0)
    silent: tuple[Count, Count] | None = None
    covered: bool = False


class Simulation(Section):
    """What simulated devices look at, and how good they are.

    Attributes:
        seed: chooses the scene's textures, the fixed patterns, the noise and the faults.
        views: a folder of clean pictures to look at in place of the rendered scene.
        distance_m: of the rendered scene's middle.
        electrons_per_ms: that a pixel gathers from a white surface in a scene take.
        board: shown in board takes, written as for ``calibrate poses --board``.
        distortion: of every lens, in OpenCV's order.
        first_pulse_s: how long after the cameras begin to listen an outside source starts.
    """

    seed: int = Field(default=0, ge=0)
    views: Path | None = None
    distance_m: float = Field(default=1.5, ge=0.1, le=100)
    electrons_per_ms: Positive = 20.0
    board: Annotated[str, AfterValidator(_check_board)] = "chessboard:9x6:25mm"
    distortion: tuple[float, ...] = Field(default=(), max_length=8)
    first_pulse_s: float = Field(default=0.2, gt=0, le=3600)
    sensor: SensorSettings = SensorSettings()
    tof: TofSettings = TofSettings()
    mounts: Mounts = Mounts()
    motion: MotionSettings = MotionSettings()
    faults: Faults = Faults()

    @property
    def moves(self) -> bool:
        return any((self.motion.objects_mm, *self.motion.rig_mm, *self.motion.rig_deg))


class SimulatedRigConfig(RigConfig):
    simulated = True

    simulation: Simulation = Simulation()

    @property
    def board(self) -> str:
        return self.simulation.board


class SimulatedRailConfig(RailConfig):
    simulated = True
