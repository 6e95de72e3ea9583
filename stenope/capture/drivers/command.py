"""Any camera that a program can drive: it is run for each picture, and its file is read."""

import re
import shutil
import tempfile
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from stenope.capture.devices import IMAGE, CameraDevice, CameraState, Frame, TriggerWiring
from stenope.capture.drivers.program import ProgramRun
from stenope.capture.registry import CameraDriver, Faults
from stenope.capture.rig_config import RigConfig
from stenope.capture.rig_rules import all_settings
from stenope.capture.settings import CameraEntry, CameraSettings, Region, Text, TriggerConfig
from stenope.formats.images import (
    IMAGE_SUFFIXES,
    JPEG_SUFFIXES,
    ImageHeader,
    read_header,
    read_image,
)
from stenope.imaging.pixel_formats import format_name, pixel_format
from stenope.model.errors import DeviceError, InputError

_TIMEOUT_S = 60.0
_POLL_S = 0.003
_MOST_GAIN_DB = 120
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PASSED_AS = {"exposure_us": {"exposure_us", "exposure_s"}, "gain_db": {"gain_db", "gain"}}


def _typed_as_text(given: object) -> object:
    if type(given) not in (str, int) or "\0" in str(given):
        raise ValueError('put this argument in quotes, as in "{output}" or "0.5"')
    return str(given)


Argument = Annotated[
    str, StringConstraints(strip_whitespace=False), BeforeValidator(_typed_as_text)
]


class CommandConfig(RigConfig):
    """A rig whose pictures a program takes.

    Attributes:
        command: the program and its arguments, with placeholders such as ``{output}``.
        file_type: the extension of the file that it writes.
        command_folder: where it runs; the rig file's folder if not given.
    """

    command: tuple[Argument, ...] = Field(min_length=1)
    file_type: Text = "tiff"
    command_folder: Path = Field(default=Path(), validate_default=True)
    trigger: TriggerConfig = TriggerConfig(timeout_s=_TIMEOUT_S)

    @field_validator("trigger")
    @classmethod
    def _programs_take_longer(cls, trigger: TriggerConfig) -> TriggerConfig:
        stated = "timeout_s" in trigger.model_fields_set
        return trigger if stated else trigger.model_copy(update={"timeout_s": _TIMEOUT_S})

    @property
    def suffix(self) -> str:
        return f".{self.file_type.lstrip('.')}"

    @property
    def placeholders(self) -> set[str]:
        return set(_PLACEHOLDER.findall(" ".join(self.command)))

    def passes(self, key: str) -> bool:
        """Return whether the program is told ``exposure_us`` or ``gain_db``."""
        return bool(_PASSED_AS[key] & self.placeholders)


@dataclass(frozen=True)
class _Exposure:
    """A picture that is being taken, with the settings that the program was given."""

    run: ProgramRun
    file: Path
    frame: Frame

    def discard(self) -> None:
        self.run.close()
        shutil.rmtree(self.file.parent, ignore_errors=True)


class CommandCamera(CameraDevice):
    """Nothing can be read back, so one trial picture shows the size and the format."""

    def __init__(self, entry: CameraEntry, config: CommandConfig) -> None:
        super().__init__(entry)
        self._config = config
        self._settings = config.settings_of(entry)
        self._lock = threading.RLock()
        self._pending: deque[_Exposure] = deque()
        self._program = ""
        self._count = 0
        self._started = False
        self._described: tuple[CameraState, tuple[Any, ...]] | None = None

    def open(self) -> None:
        name = self._config.command[0]
        has_folder = Path(name).name != name
        found = shutil.which(str(self._config.command_folder / name) if has_folder else name)
        if found is None:
            raise DeviceError(
                f"{self}: there is no program '{name}' that can be run. Install it, or give its "
                "path. Each of its arguments is an item of the list 'command'."
            )
        self._program = str(Path(found).absolute())

    def configure(self, settings: CameraSettings, hookup: TriggerWiring) -> CameraState:
        self._settings = settings
        trial = self._expose()
        try:
            while trial.run.running():
                time.sleep(_POLL_S)
            counts, header = self._read(trial)
        finally:
            trial.discard()
        self._described = self._describe(counts, header), (counts.shape, counts.dtype)
        return self.adjust(None, None)

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> CameraState:
        state, faults = self._state(), []
        for key, value in (("exposure_us", exposure_us), ("gain_db", gain_db)):
            if value is None or value == getattr(self._settings, key):
                continue
            if not self._config.passes(key):
                faults.append(f"{self}: {key} cannot change, since 'command' has no {{{key}}}.")
            elif key == "gain_db" and abs(value) > _MOST_GAIN_DB:
                faults.append(f"{self}: no camera has a gain of {value:g} dB.")
            else:
                self._settings = self._settings.model_copy(update={key: value})
        exposure_us, gain_db = self._settings.exposure_us, self._settings.gain_db
        return replace(
            state, exposure_us=exposure_us, gain_db=gain_db, faults=(*state.faults, *faults)
        )

    def start(self) -> None:
        self._state()
        self._started = True

    def fire(self) -> None:
        if not self._started:
            raise DeviceError(f"{self} must be started to be triggered.")
        while self._busy():  # Two runs cannot share the camera.
            time.sleep(_POLL_S)
        with self._lock:
            self._pending.append(self._expose())

    def grab(self, timeout_s: float) -> Frame | None:
        deadline_s = time.monotonic() + timeout_s
        while (exposure := self._finished()) is None:
            if time.monotonic() >= deadline_s:
                return None
            time.sleep(_POLL_S)
        arrived_ns = time.perf_counter_ns()
        try:
            counts, _ = self._read(exposure)
        finally:
            exposure.discard()
        if fault := self._misfit(counts):
            raise DeviceError(fault)
        return replace(exposure.frame, parts={IMAGE: counts}, arrived_ns=arrived_ns)

    def stop(self) -> None:
        with self._lock:
            self._started = False
            while self._pending:
                self._pending.pop().discard()

    def close(self) -> None:
        self.stop()
        self._described = None

    def _state(self) -> CameraState:
        if self._described is None:
            raise DeviceError(f"{self} must be opened and configured first.")
        return self._described[0]

    def _busy(self) -> bool:
        with self._lock:
            return any(exposure.run.running() for exposure in self._pending)

    def _finished(self) -> _Exposure | None:
        with self._lock:
            ended = self._pending and not self._pending[0].run.running()
            return self._pending.popleft() if ended else None

    def _expose(self) -> _Exposure:
        """Each run writes into a new folder, so that no earlier picture can pass for its own."""
        config, settings = self._config, self._settings
        file = Path(tempfile.mkdtemp(prefix="stenope-"), f"picture{config.suffix}")
        values = self._values(file)
        arguments = [
            _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), argument)
            for argument in config.command[1:]
        ]
        timeout_s = config.trigger.timeout_s + (settings.exposure_us or 0) / 1e6
        try:
            run = ProgramRun([self._program, *arguments], config.command_folder, timeout_s)
        except OSError as error:
            file.parent.rmdir()
            raise DeviceError(
                f"{self}: {config.command[0]} cannot be run ({error.strerror}). Check 'command'."
            ) from None
        self._count += 1
        return _Exposure(run, file, Frame({}, self._count, None, *self._exposed()))

    def _exposed(self) -> tuple[float | None, float | None]:
        return self._settings.exposure_us, self._settings.gain_db

    def _values(self, file: Path) -> dict[str, str]:
        exposure_us, gain_db = (value or 0.0 for value in self._exposed())
        numbers = {
            "exposure_us": exposure_us,
            "exposure_s": exposure_us / 1e6,
            "gain_db": gain_db,
            "gain": 10 ** (gain_db / 20),
        }
        return {
            "output": str(file),
            "output_stem": str(file.with_suffix("")),
            "serial": self.serial,
            "name": self.name,
            **{
                key: np.format_float_positional(value, 6, trim="-")
                for key, value in numbers.items()
            },
        }

    def _read(self, exposure: _Exposure) -> tuple[np.ndarray, ImageHeader]:
        """Return (H, W) or (H, W, 3) counts, or raise with what the program said."""
        failure, file = exposure.run.failure(), exposure.file
        if failure is None and not file.is_file():
            wrote = ", ".join(sorted(path.name for path in file.parent.iterdir())) or "nothing"
            failure = f"wrote {wrote}, and not {file.name}; check {{output}} and 'file_type'"
        if failure is None:
            try:
                counts, header = read_image(file), read_header(file)
            except InputError as error:
                failure = f"wrote a file that cannot be read ({error})"
            else:
                if counts.dtype in (np.uint8, np.uint16):
                    return counts[..., 0] if counts.shape[2] == 1 else counts, header
                failure = f"wrote {counts.dtype} samples, and not counts of 8 or 16 bits"
        said = exposure.run.last_words()
        raise DeviceError(
            f"{self}: {self._config.command[0]} {failure}. "
            + (f"It said: {said}" if said else "It said nothing. Try it in a terminal.")
        )

    def _misfit(self, counts: np.ndarray) -> str | None:
        state = self._state()
        assert self._described is not None
        if (counts.shape, counts.dtype) != self._described[1]:
            return (
                f"{self} began with {state.pixel_format} pictures of {state.region.width}×"
                f"{state.region.height}, and then gave another size or type. Fix its settings."
            )
        if counts.max() >= 2**state.bit_depth:
            return (
                f"{self} gave a count of {counts.max()}, which {state.pixel_format} cannot hold. "
                "Choose a 'pixel_format' of 16 bits."
            )
        return None

    def _describe(self, counts: np.ndarray, header: ImageHeader) -> CameraState:
        height, width, channels = header.shape
        found = format_name(8 * counts.itemsize, channels, header.bayer)
        stated = pixel_format(self._settings.pixel_format or found)
        assert stated is not None
        fits = (stated.bit_depth > 8, stated.channels == "Y") == (
            counts.itemsize > 1,
            channels == 1,
        )
        fault = f"{self} gives {found}, and not {stated.name}. Change 'pixel_format'."
        blacks = header.black_level
        return CameraState(
            serial=self.serial,
            model=Path(self._program).name,
            pixel_format=stated.name,
            bit_depth=stated.bit_depth,
            region=Region(width=width, height=height),
            bayer=stated.bayer,
            black_level=float(np.mean(blacks)) if blacks and np.ptp(blacks) <= 1 else None,
            white_level=header.white_level,
            frame_bytes=counts.nbytes,
            faults=() if fits and header.bayer in (None, stated.bayer) else (fault,),
            warnings=self._warnings(is_raw=header.white_level is not None),
        )

    def _warnings(self, is_raw: bool) -> tuple[str, ...]:
        warnings = [
            f"{self}: 'command' has no {{{key}}}, so it is only recorded. Set the camera to it."
            for key in _PASSED_AS
            if getattr(self._settings, key) is not None and not self._config.passes(key)
        ]
        if self._config.suffix.lower() in JPEG_SUFFIXES:
            warnings.append(f"{self}: JPEG is not linear, and blurs the noise. Record raw files.")
        elif not is_raw:
            warnings.append(
                f"{self}: linear output is not confirmed. A noise calibration will show."
            )
        return tuple(warnings)


def _command_is_complete(config: CommandConfig) -> Faults:
    if not {"output", "output_stem"} & config.placeholders:
        yield ("command",), 'give "{output}" where the program takes the name of the file to write'
    if config.suffix.lower() not in IMAGE_SUFFIXES:
        known = ", ".join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))
        yield ("file_type",), f"'{config.file_type}' cannot be read: use {known}"
    if not config.command_folder.is_dir():
        yield ("command_folder",), f"there is no folder {config.command_folder}"
    for key in filter(config.passes, _PASSED_AS):
        if any(getattr(config.settings_of(camera), key) is None for camera in config.cameras):
            yield ("settings", key), "this key is missing, and 'command' passes it on"


def _settings_can_be_passed(config: CommandConfig) -> Faults:
    for place, settings in all_settings(config):
        for key in ("region", "features", "raw_gain"):
            if getattr(settings, key):
                yield (*place, key), "a program cannot be told this: put it in 'command'"
        if abs(settings.gain_db or 0) > _MOST_GAIN_DB:
            yield (*place, "gain_db"), "this is in decibels, and is too large: it is no ISO value"


DRIVER = CameraDriver(
    lambda config, rail: [CommandCamera(entry, config) for entry in config.cameras],
    CommandConfig,
    rules=(_command_is_complete, _settings_can_be_passed),
)
