"""The kernels against plain statements of what they compute."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.fusion.placing import HALF
from stenope.denoise.fusion.stack_plan import plan_stacks
from stenope.denoise.matching.neighbours import ViewMaps, find_neighbours, merge_rounds
from stenope.denoise.planes import Planes
from stenope.denoise.spatial.ridge import RidgePass, regress
from tests.denoise.scenes import grid_geometry


@pytest.mark.parametrize(("side", "extra"), [(5, 2), (8, 3)])
def test_ridge_regression_follows_its_equation(side, extra):
    # So small a picture holds one group, of all its patches.
    shape = (1, side + extra, side + extra)
    rng = np.random.default_rng(0)
    pilot = rng.normal(0, 2, shape).astype(np.float32)
    noisy = pilot + rng.standard_normal(shape, np.float32)
    windows = [np.s_[0, y : y + side, x : x + side] for y, x in np.ndindex(extra + 1, extra + 1)]
    x, y = (np.array([image[w].ravel() for w in windows], float) for image in (pilot, noisy))
    centre = (x.mean(0) + y.mean(0)) / 2
    x, y = x - x.mean(0), y - y.mean(0)
    d = 0.9 * side**2 * np.eye(len(windows))
    patches = y - d @ np.linalg.solve(x @ x.T + d, y) + centre
    sums, counts = np.zeros(shape), np.zeros(shape)
    for window, patch in zip(windows, patches, strict=True):
        sums[window] += patch.reshape(side, side)
        counts[window] += 1

    planes = map(Planes.of, (noisy, pilot, np.ones(shape, np.float32)))
    result = regress(*planes, RidgePass(side, 4, 32, 11, 0.5), 0)
    np.testing.assert_allclose(result, sums / counts, atol=1e-3)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 24))
def test_merging_counts_every_view_exactly_once(rows, columns, most_warps):
    count = rows * columns
    neighbours = find_neighbours(grid_geometry(rows, columns, (-1, 1)), np.full((count, 2), 100))
    held = np.eye(count)
    for sources in merge_rounds(neighbours, most_warps):
        held = np.array([held[[view, *others]].sum(0) for view, others in enumerate(sources)])
    assert (held == 1).all()


def test_batches_of_a_wave_write_to_different_pixels():
    geometry, sizes = grid_geometry(1, 3, (-20, 20)), np.full((3, 2), 260)
    maps = ViewMaps.of(geometry, find_neighbours(geometry, sizes), sizes)
    steps = np.random.default_rng(0).integers(-20, 20, (3, 13, 13)).astype(np.float32)
    waves = plan_stacks(maps, np.kron(steps, np.ones((10, 10), np.float32)), 3, 0)
    assert max(map(len, waves)) > 1
    for wave in waves:
        writers = np.zeros((3, 260, 400), int)
        for batch in wave:
            written = np.zeros(writers.shape, bool)
            for view, x, y, disparity in batch[:, :4]:
                for other in range(3):
                    left, top = round(x - HALF - (other - view) * disparity), round(y - HALF)
                    if -2 <= left <= 254:
                        written[other, top : top + 8, left + 8 : left + 16] = True
            writers += written
        assert writers.max() == 1
