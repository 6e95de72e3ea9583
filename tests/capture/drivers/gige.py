"""Aravis' fake GigE cameras, each in a network namespace, wired to one more for the host.

Discovery broadcasts, so nothing here may touch the computer's own network.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

FAKE = "arv-fake-gv-camera-0.8"
_PROBE = "import gi; gi.require_version('Aravis', '0.8')"
_WAIT_FOR_CABLE = "echo; read address; ip addr add $address/24 brd + dev eye; ip link set eye up"


def obstacle():
    """Return why the fake cameras cannot be used here, if they cannot."""
    if missing := [name for name in (FAKE, "unshare", "nsenter", "ip") if not shutil.which(name)]:
        return f"needs {', '.join(missing)}"
    probes = {
        "needs the 'aravis' extra and Aravis' typelib": [sys.executable, "-c", _PROBE],
        "cannot make network namespaces": ["unshare", "-rn", "ip", "link", "add", "type", "veth"],
    }
    for reason, probe in probes.items():
        if subprocess.run(probe, capture_output=True, check=False).returncode:
            return reason
    return None


class Network:
    """``cameras`` holds each fake's process by its serial."""

    def __init__(self):
        if reason := obstacle():
            pytest.skip(reason)
        self.cameras, self._processes = {}, []
        self._host = self._shell(["unshare", "-rn"], "echo; read never")

    def _shell(self, prefix, script, *arguments):
        command = [*prefix, "sh", "-c", script, "sh", *arguments]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._processes.append(process)
        process.stdout.readline()  # Its namespace is there.
        return process

    def _on_host(self, *words):
        return ["nsenter", "-t", str(self._host.pid), "-U", "-n", "--preserve-credentials", *words]

    def plug_in(self, serial, lost_per_thousand=0):
        number = len(self.cameras) + 1
        options = ["-i", "eye", "-s", serial, "-r", str(lost_per_thousand)]
        script = f'{_WAIT_FOR_CABLE}; exec {FAKE} "$@"'
        camera = self.cameras[serial] = self._shell(
            self._on_host("unshare", "-n"), script, *options
        )
        for words in (
            f"link add port{number} type veth peer name eye netns {camera.pid}",
            f"addr add 10.77.{number}.1/24 brd + dev port{number}",
            f"link set port{number} up",
        ):
            subprocess.run(self._on_host("ip", *words.split()), check=True)
        print(f"10.77.{number}.2", file=camera.stdin, flush=True)
        while ":0F74 " not in Path(f"/proc/{camera.pid}/net/udp").read_text():  # Its control port.
            assert camera.poll() is None
            time.sleep(0.02)

    def start(self, *arguments, variables=()):
        """Start Python on the host's side."""
        command = self._on_host("env", *variables, sys.executable, *map(str, arguments))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._processes.append(subprocess.Popen(command, text=True, **pipes))
        return self._processes[-1]

    def run(self, *arguments, variables=()):
        process = self.start(*arguments, variables=variables)
        out, err = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def stenope(self, *arguments):
        return self.run("-m", "stenope", *arguments)

    def close(self):
        for process in reversed(self._processes):
            with process:
                process.kill()
