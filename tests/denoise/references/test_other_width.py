"""The references again, with registers of the width that this processor lacks."""

import os
import re
import subprocess
import sys
from pathlib import Path

from stenope.jit.simd import LANES_VARIABLE, REGISTER_LANES

ROOT = Path(__file__).parents[3]
TESTS_BY_SOURCE = {
    "stenope/denoise/spatial/solver.py": "tests/denoise/references/test_solver.py",
}
"""Other kernels have vectors of a fixed length, so they are not compiled a second time."""


def test_every_file_that_depends_on_the_width_is_listed():
    users = {
        path.relative_to(ROOT).as_posix()
        for path in ROOT.glob("stenope/**/*.py")
        if path.parent.name != "jit"
        and re.search(r"REGISTER_LANES|(load|splat)_register", path.read_text(encoding="utf-8"))
    }
    assert users == set(TESTS_BY_SOURCE)


def test_kernels_agree_with_their_references_at_the_other_width():
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS_BY_SOURCE.values()],
        cwd=ROOT,
        env=os.environ | {LANES_VARIABLE: "8" if REGISTER_LANES == 16 else "16"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
