"""Commands that compute nothing must not wait for the libraries that do."""

import subprocess
import sys
from pathlib import Path

import pytest

from stenope.cli.app import main

RIG = Path(__file__).parents[2] / "configs" / "sim-tof.yaml"
SCRIPT = """
import sys
from stenope.cli.app import main
try:
    main(sys.argv[1:])
finally:
    print("imported:", *sorted({"llvmlite", "numba", "scipy", "sklearn"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    with pytest.raises(SystemExit, match="0"):
        main(["capture", str(RIG), "-o", str(folder / "session"), "--frames", "1"])
    return folder


@pytest.mark.parametrize(
    "words", [["--help"], ["denoise", "--help"], ["inspect", "session"], ["rig", "check", RIG]]
)
def test_no_compiler_is_imported(folder, words):
    command = [sys.executable, "-c", SCRIPT, *words]
    assert subprocess.check_output(command, cwd=folder).splitlines()[-1] == b"imported:"
