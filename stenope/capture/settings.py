"""The sections of a rig file that say what is asked of cameras, triggers and rails."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, ClassVar, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

MAX_STOPS = 10_000
_FOLDER_NAME = re.compile(r'[^\W_][^/\\:*?"<>|]{0,63}(?<![. ])')
_RESERVED_ON_WINDOWS = {"con", "prn", "aux", "nul"} | {
    f"{port}{number}" for port in ("com", "lpt") for number in range(1, 10)
}


def check_folder_name(name: str) -> str:
    """Return ``name`` if it can be a folder's name on every system, else raise ``ValueError``."""
    if not name.isprintable() or not _FOLDER_NAME.fullmatch(name):
        raise ValueError(
            f"'{name}' cannot be a folder's name: use up to 64 characters, with a letter or digit "
            'first, no dot or space last, and none of / \\ : * ? " < > |'
        )
    if name.partition(".")[0].strip().lower() in _RESERVED_ON_WINDOWS:
        raise ValueError(f"Windows allows no folder called '{name}': choose another name")
    return name


def _check_camera_name(name: str) -> str:
    """It also becomes the stem of files, where a dot would begin the extension."""
    if not all(character.isalnum() or character in "_- " for character in name):
        raise ValueError(f"'{name}' cannot be a folder's name: use letters, digits, - and _")
    return check_folder_name(name)


def _not_a_switch(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError(f"expected a number, not {str(given).lower()}")
    return given


def _not_a_decimal(given: object) -> object:
    """The serial 12E3 has been read as 12000.0, and cannot be told from it any more."""
    if isinstance(given, float):
        raise ValueError("this reads as a decimal number: put it in quotes")
    return given


def _anchored(value: object, folder: Path) -> object:
    if isinstance(value, tuple):
        return tuple(_anchored(item, folder) for item in value)
    return folder / os.path.expanduser(value) if isinstance(value, Path) else value  # noqa: PTH111


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_switch)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_not_a_decimal)]
DriverName = Annotated[Text, AfterValidator(str.lower)]
CameraName = Annotated[Text, AfterValidator(_check_camera_name)]


class Section(BaseModel):
    """Base of every part of a rig file: immutable, finite, and with no key that we do not know."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_keys_are_absent(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[info.field_name or ""].annotation
        is_keyword = Literal in map(get_origin, (annotation, *get_args(annotation)))
        return value.strip().lower() if is_keyword and isinstance(value, str) else value

    @field_validator("*")
    @classmethod
    def _paths_start_at_the_rig_file(cls, value: object, info: ValidationInfo) -> object:
        return _anchored(value, info.context["folder"]) if info.context else value


class Region(Section):
    """A window of the sensor, in its pixels."""

    x: int = Field(default=0, ge=0)
    y: int = Field(default=0, ge=0)
    width: Count
    height: Count


class RawGain(Section):
    """How a camera's ``GainRaw`` gives decibels, from its manual. Give one of the two.

    Attributes:
        db_per_step: where dB = db_per_step × GainRaw.
        unity: where dB = 20 log10(GainRaw / unity).
    """

    db_per_step: Positive | None = None
    unity: Positive | None = None

    @model_validator(mode="after")
    def _one_law(self) -> "RawGain":
        if (self.db_per_step is None) == (self.unity is None):
            raise ValueError("give either 'db_per_step' or 'unity'")
        return self


class CameraSettings(Section):
    """What is asked of a camera. What is ``None`` is left to the camera, and read back.

    Attributes:
        raw_gain: for a camera whose gain is not in decibels.
        region: the whole sensor if not given.
        f_number: the aperture, which is set on the lens and only recorded.
        features: further GenICam nodes by name, written in order and read back.
    """

    exposure_us: Positive | None = None
    gain_db: Number | None = None
    raw_gain: RawGain | None = None
    pixel_format: Text | None = None
    region: Region | None = None
    f_number: Positive | None = None
    features: dict[str, bool | int | float | str] = {}

    def overlaid(self, other: "CameraSettings") -> "CameraSettings":
        """Return these settings, with those that ``other`` gives in their place."""
        given = {key: value for key, value in other if value is not None}
        return self.model_copy(update=given | {"features": self.features | other.features})


class CameraEntry(Section):
    """One camera. A rig file may give its serial alone.

    Attributes:
        name: its folder in a session; the serial if not given.
        link: the entry of the rig's ``links_mb_s`` that it shares with other cameras.
        input_line, output_line: its trigger wiring, where that differs from the rig's.
        settings: those that differ from the rig's.
    """

    serial: Text
    name: CameraName | None = None
    link: Text | None = None
    input_line: Text | None = None
    output_line: Text | None = None
    settings: CameraSettings = CameraSettings()

    @model_validator(mode="before")
    @classmethod
    def _serial_alone(cls, given: object) -> object:
        return {"serial": given} if isinstance(given, (str, int, float)) else given

    @model_validator(mode="after")
    def _has_a_folder(self) -> "CameraEntry":
        try:
            _check_camera_name(self.label)
        except ValueError as error:
            raise ValueError(f"give this camera a 'name', since {error}") from None
        return self

    @property
    def label(self) -> str:
        """What sessions and messages call this camera."""
        return self.name or self.serial


class Layout(Section):
    """A grid that ``cameras`` fills row by row from the top left, seen from behind the cameras."""

    rows: Count
    columns: Count
    spacing_mm: Positive | None = None


class TriggerConfig(Section):
    """How the cameras are made to expose together.

    Attributes:
        mode: ``software`` sends each camera a command; ``wired`` sends one to the primary, whose
            output triggers the rest; ``external`` waits for the lab's own pulses; ``action``
            schedules one PTP action command; ``free`` takes the next frame of a running stream.
        primary: name or serial of the primary of a wired rig; the first camera if not given.
        rate_hz: the most triggers a second, or the rate of an external source.
        timeout_s: how long after its exposure a frame may take to arrive.
        power_line: a line of the primary whose 3.3 V supply feeds the output's pull-up.
    """

    mode: Literal["software", "wired", "external", "action", "free"] = "software"
    primary: Text | None = None
    rate_hz: Positive | None = None
    timeout_s: float = Field(default=2.0, gt=0, le=3600)
    input_line: Text = "Line3"
    output_line: Text = "Line2"
    power_line: Text | None = None
    edge: Literal["rising", "falling"] = "rising"


class EvenStops(Section):
    """Stops at equal distances."""

    first_mm: Number
    step_mm: Positive
    count: Count = Field(le=MAX_STOPS)


class RailConfig(Section):
    """A carriage on one axis. Give either ``stops`` or ``stops_mm``.

    A driver with keys of its own subclasses this.

    Attributes:
        port: a serial port (``COM3``, ``/dev/ttyUSB0``), or ``socket://HOST:PORT``.
        limits_mm: the travel that is safe with the camera and its cables mounted.
        backlash_mm: how far below a stop the carriage goes before it comes back up to it.
        settle_s: the wait after a move, for vibration to die down.
        tolerance_mm: how far from its target the position read back may be.
        axis: which of a controller's axes; the first if not given.
    """

    simulated: ClassVar[bool] = False
    by_hand: ClassVar[bool] = False
    """Whether the operator moves it, when asked to."""

    driver: DriverName
    stops: EvenStops | None = None
    stops_mm: tuple[float, ...] | None = Field(default=None, min_length=1, max_length=MAX_STOPS)
    port: Text | None = None
    baud: Count = 115200
    limits_mm: tuple[float, float] | None = None
    speed_mm_s: Positive = 10.0
    backlash_mm: float = Field(default=0.5, ge=0)
    settle_s: float = Field(default=0.3, ge=0, le=3600)
    tolerance_mm: Positive = 0.05
    axis: Text | None = None

    @field_validator("stops_mm")
    @classmethod
    def _each_stop_once(cls, stops_mm: tuple[float, ...] | None) -> tuple[float, ...] | None:
        for lower, upper in pairwise(sorted(stops_mm or ())):
            if lower == upper:
                raise ValueError(f"{lower:g} mm is listed twice: use 'frames' to repeat a stop")
        return stops_mm

    @property
    def positions_mm(self) -> tuple[float, ...]:
        """The stops, in the order that they are visited."""
        if self.stops is None:
            return self.stops_mm or ()
        first_mm, step_mm = self.stops.first_mm, self.stops.step_mm
        return tuple(round(first_mm + step_mm * index, 9) for index in range(self.stops.count))
