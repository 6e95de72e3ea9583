import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

from stenope.imaging.transfer import OUTSIDE_PX, distort, undistort
from stenope.jit.compiled import SCRATCH_BYTES, THREADS_VARIABLE, thread_map

KERNEL = """
from helpers import GAIN
from stenope.jit.compiled import kernel

@kernel
def amplify(value):
    return value * GAIN

print(amplify(1))
"""


def test_a_cached_kernel_follows_a_change_in_any_file_that_it_imports(tmp_path):
    (tmp_path / "program.py").write_text(KERNEL)
    (tmp_path / "helpers.py").write_text("from sibling.constants import GAIN")
    (tmp_path / "sibling").mkdir()
    for gain in (2, 30):
        (tmp_path / "sibling/constants.py").write_text(f"GAIN = {gain}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "program.py"])) == gain


@pytest.mark.parametrize(("share", "threads"), [(0.01, 6), (0.3, 3), (5, 2)])
def test_threads_are_as_many_as_their_memory_allows(monkeypatch, share, threads):
    monkeypatch.setenv(THREADS_VARIABLE, "6")
    together = threading.Barrier(threads)

    def meet(_):
        together.wait(60)
        return threading.get_ident()

    assert len(set(thread_map(meet, range(12), int(share * SCRATCH_BYTES)))) == threads


def test_a_lens_is_undone_up_to_its_fold_and_no_further():
    # This lens puts nothing farther than 54.4 pixels from its centre.
    lens = np.array([1, 100, 100, 0, 0, -0.5, *[0] * 7], float)

    @numba.njit
    def there_and_back(lens, x):
        ideal = undistort(lens, x, 0.0)
        return ideal, distort(lens, *ideal)

    for x in (0.0, 20.0, 53.0):
        np.testing.assert_allclose(there_and_back(lens, x)[1], (x, 0), atol=1e-3)
    for x in (56.0, 90.0, 400.0):
        assert there_and_back(lens, x)[0] == (OUTSIDE_PX, OUTSIDE_PX)
