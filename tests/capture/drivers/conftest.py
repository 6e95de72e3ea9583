import pytest

from stenope.capture import usb_memory
from tests.capture.drivers.rigs import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """After every test, whatever its path, PySpin must have been left in good order."""
    monkeypatch.setattr(usb_memory, "LIMIT_FILE", tmp_path / "usbfs_memory_mb")
    bench = Bench(tmp_path, monkeypatch)
    yield bench
    if bench.pyspin is not None:
        assert bench.pyspin.abuses == []
        assert bench.pyspin.instances == 0
