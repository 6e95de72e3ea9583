"""The kernels against plain statements of what they compute."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.fusion.placing import HALF
from stenope.denoise.fusion.stack_plan import plan_stacks
from stenope.denoise.matching.neighbours import ViewMaps, find_neighbours, merge_rounds
from tests.denoise.scenes import grid_geometry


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
