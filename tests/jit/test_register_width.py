import os
import subprocess
import sys

from stenope.jit.simd import LANES_VARIABLE

PROGRAM = """
import numpy as np

from stenope.jit.compiled import kernel
from stenope.jit.simd import load_register, total

@kernel
def count_lanes(ones):
    return total(load_register(ones, 0))

print(int(count_lanes(np.ones(32, np.float32))), len(count_lanes.stats.cache_hits))
"""


def run(folder, lanes):
    program = folder / "program.py"
    if not program.exists():  # a newer file would renew the cache
        program.write_text(PROGRAM)
    environment = os.environ | {LANES_VARIABLE: lanes}
    return subprocess.run(
        [sys.executable, program], env=environment, capture_output=True, text=True, check=False
    )


def test_each_width_keeps_its_own_cached_kernel(tmp_path):
    lanes_and_hits = [run(tmp_path, lanes).stdout.strip() for lanes in ("8", "16", "8")]
    assert lanes_and_hits == ["8 0", "16 0", "8 1"]


def test_a_width_that_no_kernel_is_written_for_is_refused(tmp_path):
    assert f"{LANES_VARIABLE} must be 8 or 16, not '32'" in run(tmp_path, "32").stderr
