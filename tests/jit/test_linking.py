import gc
import subprocess
import sys

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary

from stenope.jit import linking
from stenope.jit.compiled import subroutine

# The sum is rearranged each time that it is optimised, so its copies round differently.
PROGRAM = """
import numpy as np

from stenope.jit.compiled import kernel, subroutine

@subroutine
def convolve(values, first, out):
    for i in range(first, len(values) - 32):
        total = np.float32(0)
        for k in range(24):
            total += values[i + k] * values[k] + values[i]
        out[i] = total

@kernel
def twice(values, out):
    convolve(values, 0, out[0])
    convolve(values, 3, out[1])

out = np.zeros((2, 300), np.float32)
twice(np.random.default_rng(0).standard_normal(300, np.float32), out)
print(out.tobytes().hex(), len(twice.stats.cache_hits))
"""


def test_numba_calls_the_override_that_makes_copies_private(monkeypatch):
    # This fails if Numba renames its private hook, or no longer takes our library.
    hook, callees = linking._Library._optimize_final_module, []
    assert callable(JITCodeLibrary._optimize_final_module)

    def watched(library):
        hook(library)
        functions = library._final_module.functions
        callees.extend(f.linkage.name for f in functions if "fibonacci" in f.name)

    @numba.njit("int64(int64)")
    def fibonacci(n):  # recursive, so that it is not inlined away
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    monkeypatch.setattr(linking._Library, "_optimize_final_module", watched)
    caller = numba.njit(pipeline_class=linking.SelfContained)(lambda n: fibonacci(n))
    assert caller(10) == 55
    assert set(callees) == {"internal"}


def test_only_the_kernel_is_optimised_and_numba_is_left_as_it_was(monkeypatch):
    optimise, names = JITCodeLibrary._optimize_final_module, []
    halve = subroutine(lambda n: max(n // 2, 3))
    ours = numba.njit(pipeline_class=linking.SelfContained)(lambda n: halve(n) + 1)
    numba.njit(lambda: 0)()  # Numba sets itself up

    def watched(library):
        names.append(library.name)
        optimise(library)

    monkeypatch.setattr(JITCodeLibrary, "_optimize_final_module", watched)
    assert ours(20) == 11
    assert len(names) == 1
    assert gc.isenabled()
    assert numba.njit(lambda n: max(halve(n), 12))(20) == 12


def test_a_private_copy_never_serves_other_numba_code():
    @subroutine
    def collatz(n, limit):
        return 0 if n in (1, limit) else 1 + collatz(3 * n + 1 if n % 2 else n // 2, limit)

    ours = numba.njit(pipeline_class=linking.SelfContained)(lambda n: collatz(n, np.int64(1)))
    assert ours(27) == 111
    assert numba.njit(lambda n, limit: collatz(n, limit))(27, 41) == 2


def test_a_cold_and_a_cached_run_agree_to_the_bit(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    cold, cached = (subprocess.check_output([sys.executable, program]).split() for _ in range(2))
    assert (cold.pop(), cached.pop()) == (b"0", b"1")
    assert cold == cached
