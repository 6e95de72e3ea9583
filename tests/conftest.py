import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from stenope.cli.app import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DEFAULT_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which is no part of the project."""
    folder = Path(os.environ.get("STENOPE_DATA", DEFAULT_DATA))
    if not folder.is_dir():
        pytest.skip("no real data: set STENOPE_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(autouse=True)
def no_real_cameras(request, monkeypatch):
    """On a lab's PC, an installed SDK would search the network and take hold of cameras."""
    if request.node.get_closest_marker("hardware") is None:
        monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
        monkeypatch.setitem(sys.modules, "PySpin", None)
        monkeypatch.setitem(sys.modules, "gi", None)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def stenope(capsys):
    """Run the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    return run
