"""The full solver of ridge regression against its equation."""

import numpy as np
import pytest

from stenope.denoise.spatial.solver import LANES, add_gram, factorise, subtract_noise
from stenope.jit.compiled import kernel
from stenope.jit.simd import pointer


@kernel
def solve(guides, patches, noise, count, room):
    gram, upper, inverse = pointer(room[0], 0), pointer(room[1], 0), pointer(room[2], 0)
    add_gram(pointer(guides, 0), count, guides.shape[1], gram)
    factorise(gram, pointer(noise, 0), count, upper, inverse)
    subtract_noise(upper, inverse, pointer(noise, 0), count, pointer(patches, 0))


@pytest.mark.parametrize("count", [1, 9, 32])
def test_the_solver_follows_its_equation(count):
    rng = np.random.default_rng(0)
    guides, patches = rng.standard_normal((2, LANES + 1, LANES), np.float32)
    noise = rng.uniform(5, 30, LANES).astype(np.float32)
    x, y, d = guides[:count], patches[:count], np.diag(noise[:count])
    expected = y - d @ np.linalg.solve(x @ x.T + d, y)
    solve(guides, patches, noise, count, np.zeros((3, LANES + 1, LANES), np.float32))
    np.testing.assert_allclose(y, expected, atol=1e-3)
