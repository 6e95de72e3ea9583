import shutil
from pathlib import Path

import pytest

from stenope.workflows.replay import replay

RELEASED = Path(__file__).with_name("session-0.1.0")
"""Recorded by release 0.1.0: dark, still, scene-1 and scene-2, with both calibrations."""


@pytest.fixture(scope="session")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replayed") / "s"
    replay(RELEASED, folder)
    return folder


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "s")


@pytest.fixture
def current(replayed, tmp_path):
    """The same takes and calibrations, as this release stores them."""
    return shutil.copytree(replayed, tmp_path / "s")


@pytest.fixture(params=["released", "current"])
def session(request):
    return request.getfixturevalue(request.param)
