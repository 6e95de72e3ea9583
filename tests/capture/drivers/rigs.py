"""Rigs of every driver, on whatever stands in for its hardware."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from stenope.capture.assembly import assemble_rig
from stenope.capture.rig_file import read_rig_file
from stenope.testing.camera_contract import shoot as shoot
from tests.capture.drivers.pyspin_stand_in import PySpin

CONFIGS = Path(__file__).parents[3] / "configs"
TLSIMU_SERIALS = ["SN_InterfaceA_0", "SN_InterfaceB_0"]
needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def viky():
    """The producer in the genicam wheel: free-running cameras with 3D parts, on no network."""
    pytest.importorskip("harvesters")
    path = Path(find_spec("genicam").origin).with_name("viky.cti")
    if not path.exists():
        pytest.skip("viky.cti comes with genicam 1.6")
    return str(path)


def tlsimu():
    """The producer in genicam 1.5.0: cameras that take software triggers, on no network."""
    pytest.importorskip("harvesters")
    if "STENOPE_TLSIMU" not in os.environ:
        pytest.skip("set STENOPE_TLSIMU to the TLSimu.cti of genicam 1.5.0")
    return os.environ["STENOPE_TLSIMU"]


def flir(serials=("101", "102"), **more):
    settings = {"exposure_us": 2000, "gain_db": 18, "pixel_format": "BayerRG16"}
    settings |= more.pop("settings", {})
    rig = {"kind": "array", "driver": "spinnaker", "cameras": list(serials), "settings": settings}
    return rig | more


def triggered_genicam(**more):
    rig = {"kind": "array", "driver": "genicam", "cameras": TLSIMU_SERIALS}
    return rig | {"producers": [tlsimu()], "settings": {"pixel_format": "Mono8"}} | more


def free_genicam(kind, **more):
    rig = {"kind": kind, "driver": "genicam", "producers": [viky()], "cameras": ["0"]}
    settings = {"region": {"width": 120, "height": 100}, "features": {"AcquisitionFrameRate": 50}}
    return rig | {"trigger": {"mode": "free"}, "settings": settings} | more


def by_command(*options, **more):
    """Two cameras that the program ``snap.py`` stands in for."""
    snap = [sys.executable, "-S", str(Path(__file__).with_name("snap.py"))]
    command = [*snap, "{output}", "{name}", "{exposure_us}", *options]
    rig = {"kind": "array", "driver": "command", "cameras": ["a", "b"], "command": command}
    return rig | {"file_type": "pgm", "settings": {"exposure_us": 1000}} | more


def zaber(stage, **more):
    rail = {"driver": "zaber", "port": stage.port, "microstep_um": stage.MICROSTEP_UM}
    return rail | {"stops_mm": [10, 15, 20], "settle_s": 0} | more


def grbl(board, **more):
    return {"driver": "grbl", "port": board.port, "stops_mm": [-30, -25, -20], "settle_s": 0} | more


class Bench:
    """Writes rig files, and plugs stand-ins in."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.pyspin = None

    def plug_in(self, *cameras):
        self.pyspin = PySpin(cameras)
        self.monkeypatch.setitem(sys.modules, "PySpin", self.pyspin)
        return cameras

    def file(self, values):
        path = self.folder / "rig.yaml"
        path.write_text(yaml.safe_dump(values, sort_keys=False), encoding="utf-8")
        return path

    def rig(self, values, ask=None):
        return assemble_rig(read_rig_file(self.file(values)), ask)

    def rail(self, values, ask=None):
        return self.rig(flir(kind="rail", rail=values), ask).rail
