import pytest

import stenope as api
from tests.workflows.scenes import TOLD, write_take


@pytest.fixture(scope="session")
def take(tmp_path_factory):
    """Four instants of four cameras."""
    return write_take(tmp_path_factory.mktemp("take"), 4)


@pytest.fixture(scope="session")
def settings():
    """Two tiles an instant."""
    return api.DenoiseSettings(api.DenoiseOptions(fast=True), tau2=TOLD[1], tile_px=72)


@pytest.fixture(scope="session")
def undisturbed(take, settings, tmp_path_factory):
    """The take's results from one process, in one go."""
    out = tmp_path_factory.mktemp("undisturbed")
    api.denoise_files(take, out, settings)
    return out
