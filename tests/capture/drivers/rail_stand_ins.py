"""Controllers that speak Zaber's and GRBL's wire protocols, on loopback or a pseudo-terminal."""

import os
import re
import select
import socket
import threading
import time
from contextlib import suppress

HOMING_S = 0.02


class Carriage:
    """Moves ``haste`` times faster than asked, so that tests are quick."""

    def __init__(self, position):
        self.haste = 200.0
        self.targets = []
        self.blocked_at = None
        self.stalled = False
        self._start = self._end = position
        self._left_s = self._arrives_s = 0.0

    @property
    def moving(self):
        return time.monotonic() < self._arrives_s

    @property
    def position(self):
        moment_s = time.monotonic()
        if moment_s >= self._arrives_s:
            return self._end
        share = (moment_s - self._left_s) / (self._arrives_s - self._left_s)
        return self._start + share * (self._end - self._start)

    def go(self, target, speed):
        self.targets.append(target)
        self.stalled = self.blocked_at is not None and target > self.blocked_at
        self._start, self._end = self.position, self.blocked_at if self.stalled else target
        self._left_s = time.monotonic()
        self._arrives_s = self._left_s + abs(self._end - self._start) / speed / self.haste

    def halt(self):
        self._end, self._arrives_s = self.position, 0.0


class Controller:
    """Serves one client at a time from a thread of its own. ``port`` is for the rig file."""

    def __init__(self, pty=False):
        self.heard = []
        self._closing = threading.Event()
        self._client = self._listener = None
        if pty:
            import tty

            self._client, self._terminal = os.openpty()
            tty.setraw(self._terminal)
            self.port = os.ttyname(self._terminal)
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.port = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.unplug()

    def unplug(self):
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        if self._listener is None:
            os.close(self._client)
            os.close(self._terminal)
            return
        self._listener.close()
        if self._client is not None:
            self._client.close()

    def say(self, *lines):
        data = "".join(f"{line}\r\n" for line in lines).encode()
        with suppress(OSError):
            if self._listener is None:
                os.write(self._client, data)
            elif self._client is not None:
                self._client.sendall(data)

    def _serve(self):
        while not self._closing.is_set():
            self.tick()
            if not select.select([self._client or self._listener], [], [], 0.002)[0]:
                continue
            if self._client is None:
                self._client = self._listener.accept()[0]
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connected()
            elif data := self._read():
                for character in data.decode("latin-1"):
                    self.receive(character)
            else:
                self._client.close()
                self._client = None

    def _read(self):
        with suppress(OSError):
            return self._client.recv(256) if self._listener else os.read(self._client, 256)

    def connected(self):
        pass

    def tick(self):
        pass


class ZaberStage(Controller):
    """A stage with 150 mm of travel in microsteps of 0.5 µm."""

    MICROSTEP_UM = 0.5

    def __init__(self, pty=False):
        super().__init__(pty)
        self.settings = {
            "limit.min": 0,
            "limit.max": 300_000,
            "maxspeed": 153_600,
            "comm.packet.size.max": 80,
        }
        self.carriage = Carriage(300_000)  # An unhomed stage reports its far end.
        self.homed = False
        self._line = ""

    @property
    def targets_mm(self):
        return [target * self.MICROSTEP_UM / 1000 for target in self.carriage.targets]

    def receive(self, character):
        self._line += character
        if character != "\n":
            return
        request, self._line = self._line.strip(), ""
        device, axis, number, command = re.match(r"/(\d+) (\d+) (\d+) ?([^:]*)", request).groups()
        if device in ("0", "1"):
            self.heard.append(command)
            accepted, data = self._obey(command.split())
            state = "BUSY" if self.carriage.moving else "IDLE"
            self.say(
                f"@01 {axis} {number} {accepted} {state} {(self._flags() or ['--'])[0]} {data}"
            )

    def _flags(self):
        stalled = self.carriage.stalled and not self.carriage.moving
        return ["FS"] * stalled + ["WR"] * (not self.homed)

    def _obey(self, words):
        match words:
            case []:
                pass
            case ["home"]:
                self.carriage.go(0, 1e5)
                self.homed = True
            case ["stop"]:
                self.carriage.halt()
            case ["move", "abs", target]:
                if not self.homed or not 0 <= int(target) <= self.settings["limit.max"]:
                    return "RJ", "BADDATA"
                self.carriage.go(int(target), self.settings["maxspeed"] / 1.6384)
            case ["get", "pos"]:
                return "OK", round(self.carriage.position)
            case ["get", name] if name in self.settings:
                return "OK", self.settings[name]
            case ["set", "maxspeed", speed]:
                if not 1 <= float(speed) <= 1_048_576:
                    return "RJ", "BADDATA"
                self.settings["maxspeed"] = int(float(speed))
            case ["warnings", *_]:
                return "OK", " ".join([f"{len(self._flags()):02}", *self._flags()])
            case _:
                return "RJ", "BADCOMMAND"
        return "OK", 0


class GrblBoard(Controller):
    """GRBL 1.1h with 200 mm of travel on X. On a pseudo-terminal, opening does not restart it."""

    BANNER = "Grbl 1.1h ['$' for help]"

    def __init__(self, pty=False):
        super().__init__(pty)
        self.settings = {1: 25, 25: 500.0, 10: 1, 13: 0, 20: 1, 22: 1, 23: 0, 27: 1.0, 130: 200.0}
        self.options = "V"
        self.carriage = Carriage(0.0)
        self.homing_s, self.switch_works = HOMING_S, True
        self.state = "Alarm"
        self._line, self._reports = "", 0
        self._boots_s = self._homes_s = None
        self._dwelling = self._dead = False

    @property
    def targets_mm(self):
        return self.carriage.targets

    def connected(self):
        self._boots_s = time.monotonic() + 0.03

    def restart(self):
        self.carriage.halt()
        self.state, self._dwelling, self._reports = "Alarm", False, 0
        self.say("", self.BANNER, "[MSG:'$H'|'$X' to unlock]")

    def hit_limit_switch(self):
        self.carriage.halt()
        self.state, self._dwelling, self._dead = "Alarm", False, True
        self.say("ALARM:1", "[MSG:Reset to continue]")

    def tick(self):
        if self._boots_s and time.monotonic() > self._boots_s:
            self._boots_s = None
            self.restart()
        if self._homes_s and time.monotonic() > self._homes_s:
            self._homes_s = None
            self.state = "Idle" if self.switch_works else "Alarm"
            self.carriage.go(-self.settings[27], 1e9)
            self.say(*(["ok"] if self.switch_works else ["ALARM:9", "ok", "", self.BANNER]))
        if self._dwelling and self.state == "Idle" and not self.carriage.moving:
            self._dwelling = False
            self.say("ok")

    def receive(self, character):
        if character == "\x18":
            self._reset()
        elif self._homes_s or self._dead:
            pass
        elif character == "?":
            self._report()
        elif character == "!":
            if self.state == "Idle":
                self.carriage.halt()
                self.state = "Hold:0"
        elif character in "\r\n":
            line, self._line = self._line, ""
            self.heard.append(line)
            self._obey(line)
        else:
            self._line += character

    def _reset(self):
        if self._homes_s or self.carriage.moving:
            self.say("ALARM:6" if self._homes_s else "ALARM:3")
            self.state = "Alarm"
        self.carriage.halt()
        self.state = "Alarm" if self.state == "Alarm" else "Idle"
        self._homes_s, self._dwelling, self._dead, self._reports = None, False, False, 0
        self.say("", self.BANNER)

    def _report(self):
        state = "Run" if self.carriage.moving else self.state
        unit, offset = 25.4 if self.settings[13] else 1, 7.0
        name, shift = ("MPos", 0) if self.settings[10] & 1 else ("WPos", offset)
        extra = f"|WCO:{offset / unit:.4f},0,0" if self._reports % 10 == 0 else ""
        self._reports += 1
        self.say(
            f"<{state}|{name}:{(self.carriage.position - shift) / unit:.4f},0,0|FS:0,0{extra}>"
        )

    def _obey(self, line):
        if line == "$$":
            self.say(*(f"${number}={value}" for number, value in self.settings.items()), "ok")
        elif line == "$I":
            self.say("[VER:1.1h.20190830:]", f"[OPT:{self.options},15,128]", "ok")
        elif line == "$H" and self.settings[22]:
            self._homes_s = time.monotonic() + self.homing_s
        elif line.startswith("$"):
            self.say("error:5" if line == "$H" else "error:3")
        elif line and self.state == "Alarm":
            self.say("error:9")
        elif line.startswith("G4"):
            self._dwelling = True
        elif move := re.fullmatch(r"G21 G90 G53 G1 X(\S+) F(\S+)", line):
            self.carriage.go(float(move[1]), float(move[2]) / 60)
            self.say("ok")
        else:
            self.say("error:20" if line else "ok")
