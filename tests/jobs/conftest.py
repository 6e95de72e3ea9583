import pytest

import stenope as api
from tests.workflows.scenes import TOLD, write_take


@pytest.fixture(scope="session")
def take(tmp_path_factory):
    """Ten instants of four cameras."""
    return write_take(tmp_path_factory.mktemp("take"), 10)


@pytest.fixture(scope="session")
def settings():
    """Runs that start at instants 0, 4 and 8, in two tiles each."""
    options = api.DenoiseOptions(fast=True, neighbours=1)
    return api.DenoiseSettings(options, tau2=TOLD[1], tile_px=72)


@pytest.fixture(scope="session")
def undisturbed(take, settings, tmp_path_factory):
    """The take's results from one process, in one go."""
    out = tmp_path_factory.mktemp("undisturbed")
    api.denoise_files(take, out, settings)
    return out
