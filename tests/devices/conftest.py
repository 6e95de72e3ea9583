import sys

import pytest

from stenope.capture import usb_memory
from tests.devices.rigs import Bench


@pytest.fixture(autouse=True)
def no_real_cameras(request, monkeypatch):
    """On a lab's PC, an installed SDK would search the network and take hold of cameras."""
    if request.node.get_closest_marker("hardware") is None:
        monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
        monkeypatch.setitem(sys.modules, "PySpin", None)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """After every test, whatever its path, PySpin must have been left in good order."""
    monkeypatch.setattr(usb_memory, "LIMIT_FILE", tmp_path / "usbfs_memory_mb")
    bench = Bench(tmp_path, monkeypatch)
    yield bench
    if bench.pyspin is not None:
        assert bench.pyspin.abuses == []
        assert bench.pyspin.instances == 0
