"""Rails driven by GRBL 1.1, through pyserial. Positions are machine coordinates."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stenope.capture.rail import Rail
from stenope.capture.registry import Faults, RailDriver
from stenope.capture.rig_rules import port_is_named
from stenope.capture.settings import RailConfig
from stenope.model.errors import DeviceError, MissingExtraError

BOOT_TIMEOUT_S = 2.5
REPLY_TIMEOUT_S = 2.0
_BRAKING_TIMEOUT_S = 10.0
_STATUS_PERIOD_S = 0.2  # GRBL asks for no more than five status queries a second.
_READ_TIMEOUT_S = 0.005
_STATUS, _HOLD, _RESET = b"?", b"!", b"\x18"
_ALWAYS_POWERED = 255  # Any other $1 is the milliseconds after a move at which the motor lets go.
_USUAL_HOMING_MM_MIN = 500

_HOMING_FAILED = "homing failed. Check the switch, and that the firmware homes this axis alone."
_MEANINGS = {
    "ALARM:1": "it ran into a limit switch. Free the carriage, and home it.",
    "ALARM:2": "the target is beyond its soft limits. Narrow 'limits_mm', and home it.",
    "ALARM:3": "it was reset while moving. Home it.",
    **dict.fromkeys(("ALARM:6", "ALARM:7", "ALARM:8", "ALARM:9"), _HOMING_FAILED),
    "error:5": "homing is off. Fit a limit switch and set $22=1, or use the manual rail.",
    "error:9": "it is locked by an alarm. Home it.",
}


class GrblRail(Rail):
    """One axis. ``ok`` only means that a move is queued, so a dwell after it marks its end."""

    def __init__(self, config: RailConfig) -> None:
        super().__init__(config)
        self._letter = (config.axis or "X").upper()
        self._index = "XYZ".index(self._letter)
        self._port: Any = None
        self._talking = threading.RLock()
        self._writing = threading.Lock()  # Apart, so that a halt never queues behind a reply.
        self._received = b""
        self._settings: dict[int, float] = {}
        self._home_is_origin = False
        self._work_offset = 0.0
        self._position_mm = 0.0
        self._oks_due = 0
        self._homing = self._homed = False
        self._failure: str | None = None

    def open(self) -> None:
        try:
            import serial
        except ImportError:
            raise MissingExtraError("A GRBL rail", "grbl") from None
        try:
            self._port = serial.serial_for_url(
                self.config.port or "", self.config.baud, timeout=_READ_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"{self} could not be opened ({error}). Check 'port', and close other programs."
            ) from None
        self._received, self._homed = b"", False
        try:  # Opening the port restarts an Arduino; other boards have to be told to.
            self._read_until(_is_banner, BOOT_TIMEOUT_S)
            self._oks_due, self._failure = 0, None
        except DeviceError:
            self._reset()
        self._read_settings()
        self._status()  # The first report is the one that carries the work offset.
        self.warnings = ()
        if (idle_ms := self._settings.get(1, _ALWAYS_POWERED)) != _ALWAYS_POWERED:
            self.warnings = (
                f"{self} cuts the motor's power {idle_ms:g} ms after each move, so the carriage "
                f"may creep or drop before the exposure. Set $1={_ALWAYS_POWERED}.",
            )

    def close(self) -> None:
        if self._port is not None:
            with suppress(DeviceError):
                self._halt()
            with self._talking, suppress(OSError):
                self._port.close()
        self._port = None

    def homed(self) -> bool:
        with self._talking:
            self._catch_up()
            return self._homed

    def position_mm(self) -> float:
        with self._talking:
            self._catch_up()
            if not self._homing:  # It answers no query then.
                self._status()
            return self._position_mm

    def diagnostics(self) -> dict[str, object]:
        return {f"${number}": value for number, value in self._settings.items()}

    def _homing_speed_mm_s(self) -> float:
        return (self._settings.get(25) or _USUAL_HOMING_MM_MIN) / 60

    def _travel_mm(self) -> tuple[float, float]:
        """Homed coordinates are negative, unless the firmware was built to make home 0."""
        travel_mm, pull_off_mm = self._settings[130 + self._index], self._settings.get(27, 0)
        if not self._home_is_origin:
            return pull_off_mm - travel_mm, -pull_off_mm
        homes_downwards = int(self._settings.get(23, 0)) >> self._index & 1
        return (0, travel_mm) if homes_downwards else (-travel_mm, 0)

    def _begin_homing(self) -> None:
        with self._talking:
            self._catch_up()
            if self._failure is not None:  # After a limit alarm it listens only to a reset.
                self._reset()
            self._homing, self._homed = True, False
            self._send("$H")

    def _begin_move(self, target_mm: float) -> None:
        feed = self.config.speed_mm_s * 60
        with self._talking:
            self._send(f"G21 G90 G53 G1 {self._letter}{target_mm:.3f} F{feed:.1f}")
            self._send("G4 P0.01")

    def _moving(self) -> bool:
        with self._talking:
            self._catch_up()
            self._raise_failure()
            return self._oks_due > 0

    def _halt(self) -> None:
        """Brake, then reset to empty the queue: a reset at rest keeps the position."""
        if not self._oks_due and self._failure is None:
            return
        self._write(_HOLD)  # Homing ignores this, but is ended by the reset.
        with self._talking:
            deadline = time.monotonic() + _BRAKING_TIMEOUT_S
            while self._homed and not self._homing and time.monotonic() < deadline:
                if not self._status().startswith(("Run", "Hold:1")):
                    break
                time.sleep(_STATUS_PERIOD_S)
            self._reset()

    def _reset(self) -> None:
        self._homed &= not self._homing
        self._homing = False
        self._catch_up()
        homed = self._homed
        self._write(_RESET)
        said = self._read_until(_is_banner)
        self._homed = homed and not any(line.startswith("ALARM") for line in said)
        self._oks_due, self._failure = 0, None

    def _read_settings(self) -> None:
        said = []
        for query in ("$$", "$I"):
            self._send(query)
            said += self._read_until(lambda _: not self._oks_due)
        pairs = (re.match(r"\$(\d+)=(-?\d+\.?\d*)", line) for line in said)
        self._settings = {int(pair[1]): float(pair[2]) for pair in pairs if pair}
        self._home_is_origin = any(re.match(r"\[OPT:[^,]*Z", line) for line in said)
        if 130 + self._index not in self._settings:
            raise DeviceError(f"{self} does not list its settings. It needs GRBL 1.1.")

    def _status(self) -> str:
        """Return the state, such as ``Idle`` or ``Hold:0``, and note the position."""
        self._write(_STATUS)
        report = self._read_until(lambda line: line.startswith("<"))[-1]
        state, *fields = report.strip("<>").split("|")
        try:
            named = dict(field.split(":", 1) for field in fields if ":" in field)
            if "WCO" in named:
                self._work_offset = float(named["WCO"].split(",")[self._index])
            position = float((named.get("MPos") or named["WPos"]).split(",")[self._index])
        except (KeyError, IndexError, ValueError):
            raise DeviceError(f"{self} reported '{report}'. It needs GRBL 1.1.") from None
        position += 0 if "MPos" in named else self._work_offset
        self._position_mm = position * (25.4 if self._settings.get(13) else 1)
        return state

    def _send(self, line: str) -> None:
        self._oks_due += 1
        self._write(f"{line}\n".encode("ascii"))  # CR LF would be answered twice.

    def _write(self, data: bytes) -> None:
        with self._writing:
            self._use_port(lambda port: port.write(data))

    def _use_port(self, action: Callable[[Any], Any]) -> Any:
        if self._port is None:
            raise DeviceError(f"{self} is not open.")
        try:
            return action(self._port)
        except OSError as error:
            self._homed = False
            raise DeviceError(f"{self} was lost ({error}). Check its cable.") from None

    def _next_line(self) -> str | None:
        """Return the next whole line if one has come, after noting what it means."""
        self._received += self._use_port(lambda port: port.readline())
        if not self._received.endswith(b"\n"):
            return None
        line, self._received = self._received.decode("ascii", "replace").strip(), b""
        if line == "ok" or line.startswith("error:"):
            self._oks_due = max(self._oks_due - 1, 0)
        if line == "ok" and self._homing and self._failure is None:
            self._homing, self._homed = False, True
        elif line.startswith(("error:", "ALARM:")) or _is_banner(line):
            self._homing = False
            self._homed &= line.startswith("error:")
            self._failure = self._failure or line
        return line

    def _catch_up(self) -> None:
        while self._use_port(lambda port: port.in_waiting) and self._next_line() is not None:
            pass

    def _read_until(self, last: Callable[[str], bool], timeout_s: float | None = None) -> list[str]:
        lines = []
        deadline = time.monotonic() + (timeout_s or REPLY_TIMEOUT_S)
        while time.monotonic() < deadline:
            if (line := self._next_line()) is not None:
                lines.append(line)
                if last(line):
                    return lines
        raise DeviceError(f"{self} does not answer as GRBL does. Check 'port', 'baud' and power.")

    def _raise_failure(self) -> None:
        if self._failure is None:
            return
        usual = "it restarted. Check its power, and home it." if _is_banner(self._failure) else None
        meaning = _MEANINGS.get(self._failure, usual or "see GRBL's list of codes.")
        raise DeviceError(f"{self} answered {self._failure}: {meaning}")


def _is_banner(line: str) -> bool:
    return line.startswith("Grbl")


def _axis_is_a_letter(config: RailConfig) -> Faults:
    if (config.axis or "X").upper() not in list("XYZ"):
        yield ("axis",), "GRBL's axes are X, Y and Z"


DRIVER = RailDriver(lambda config, ask: GrblRail(config), rules=(port_is_named, _axis_is_a_letter))
