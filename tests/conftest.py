import json
import os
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
