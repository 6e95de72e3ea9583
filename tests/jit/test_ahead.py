import os
import subprocess
import sys

from stenope.denoise import rehearsals
from stenope.denoise.fusion import merge, stack_filter, stack_plan
from stenope.denoise.matching import refinement, sweep
from stenope.denoise.spatial import ridge
from stenope.jit.ahead import COMPILING
from stenope.jit.compiled import THREADS_VARIABLE

KERNELS = """
from pathlib import Path
from stenope.jit.compiled import kernel

@kernel
def early(value):
    return value + 1

@kernel
def late(value):
    return value * 2

def rehearse():
    late(1)
    Path(__file__).with_name("rehearsed").touch()
"""
JOB = """
import time
from pathlib import Path
from kernels import early, late, rehearse
from stenope.jit.ahead import compiling_ahead

with compiling_ahead(lambda step, share: print(step, share), [rehearse]) as progress:
    progress("Adding", 0.25)
    early(1)
    for _ in range(1200 * len(early.stats.cache_misses)):
        if Path(__file__).with_name("rehearsed").exists():
            break
        time.sleep(0.05)
    progress("Doubling", 0.5)
    print(late(4), len(late.stats.cache_misses))
"""


def test_a_first_run_says_that_it_compiles_and_finds_later_kernels_ready(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "job.py").write_text(JOB)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "kernels.py").write_text("raise SystemExit")  # not to be taken for the job's

    def run():
        command, variables = [sys.executable, tmp_path / "job.py"], {THREADS_VARIABLE: "2"}
        text = subprocess.check_output(
            command, cwd=elsewhere, env=os.environ | variables, text=True
        )
        return text.splitlines()

    assert run() == ["Adding 0.25", f"{COMPILING} 0.25", "Doubling 0.5", "8 0"]
    assert run() == ["Adding 0.25", "Doubling 0.5", "8 0"]


def test_rehearsals_compile_the_very_kernels_that_a_job_calls():
    ahead = (stack_plan._lay, stack_filter._filter_batch, merge._merge_band, ridge._regress)
    ahead += (refinement._enlarge,)
    for rehearse in rehearsals.REHEARSALS:
        rehearse()
    assert [len(kernel.signatures) for kernel in ahead] == [1] * 5
    rehearsals.rehearse_all()
    kernels = (*ahead, sweep._sweep_band)
    assert [len(kernel.signatures) for kernel in kernels] == [1] * 6
