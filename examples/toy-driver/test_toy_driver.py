from pathlib import Path

import pytest

from stenope.testing import CameraContract, RailContract


@pytest.fixture
def rig_file():
    return Path(__file__).with_name("rig.yaml")


class TestToyCamera(CameraContract):
    pass


class TestToyRail(RailContract):
    pass
