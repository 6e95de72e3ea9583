"""A whole rig file, as values."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field, SerializeAsAny

from stenope.capture.devices import TriggerWiring
from stenope.capture.settings import (
    CameraEntry,
    CameraSettings,
    Count,
    DriverName,
    Layout,
    Positive,
    RailConfig,
    Section,
    TriggerConfig,
)

FORMAT_VERSION = 1
MAX_CAMERAS = 1024
_TOF_FRAMES = 20


class CalibrationFiles(Section):
    """Files made earlier, which each new session of this rig starts with."""

    noise: Path | None = None
    cameras: Path | None = None


class RigConfig(Section):
    """The devices of a rig, and what is asked of them.

    A driver with keys of its own subclasses this.

    Attributes:
        driver: that of the cameras.
        profile: the ToF camera's family; told from its model name if not given.
        links_mb_s: what each hub, controller or network port carries, in 10⁶ bytes a second.
        frames: the default of ``--frames``.
    """

    simulated: ClassVar[bool] = False

    format_version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: str | None = None
    kind: Literal["array", "rail", "tof"]
    driver: DriverName
    profile: Literal["helios", "blaze", "visionary-t", "standard"] | None = None
    cameras: tuple[CameraEntry, ...] = Field(min_length=1, max_length=MAX_CAMERAS)
    settings: CameraSettings = CameraSettings()
    layout: Layout | None = None
    trigger: TriggerConfig = TriggerConfig()
    links_mb_s: dict[str, Positive] = Field(default_factory=dict)
    rail: SerializeAsAny[RailConfig] | None = None
    frames: Count | None = None
    calibrations: CalibrationFiles = CalibrationFiles()

    @property
    def board(self) -> str | None:
        """The board that board takes show, if the driver knows it."""
        return None

    @property
    def frame_count(self) -> int:
        """The triggers in a take, or at each stop of a rail, unless the operator says otherwise."""
        return self.frames or (_TOF_FRAMES if self.kind == "tof" else 1)

    @property
    def primary(self) -> CameraEntry | None:
        """The camera that triggers the others of a wired rig."""
        if self.trigger.mode != "wired":
            return None
        wanted = self.trigger.primary or self.cameras[0].label
        return next((one for one in self.cameras if wanted in (one.label, one.serial)), None)

    def settings_of(self, camera: CameraEntry) -> CameraSettings:
        """Return the rig's settings, with the camera's own in their place."""
        return self.settings.overlaid(camera.settings)

    def hookup_of(self, camera: CameraEntry) -> TriggerWiring:
        """Return the camera's trigger wiring and its share of its link."""
        trigger, share_mb_s = self.trigger, None
        if camera.link is not None:
            sharers = sum(other.link == camera.link for other in self.cameras)
            share_mb_s = self.links_mb_s[camera.link] / sharers
        if camera == self.primary:
            return TriggerWiring(
                output_line=camera.output_line or trigger.output_line,
                power_line=trigger.power_line,
                link_share_mb_s=share_mb_s,
            )
        if trigger.mode == "wired" or trigger.mode == "external":
            line = camera.input_line or trigger.input_line
            return TriggerWiring("line", line, trigger.edge, link_share_mb_s=share_mb_s)
        return TriggerWiring(trigger.mode, link_share_mb_s=share_mb_s)
