import numpy as np
import pytest

from stenope.imaging.bayer import colour_image, colour_planes, to_mosaic
from stenope.imaging.resampling import block_means, read_at, read_exactly_at
from stenope.imaging.robust import decile_spread, robust_spread
from stenope.model.views import BAYER_PATTERNS


@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
def test_a_mosaic_of_odd_size_gives_its_colours_back(pattern):
    colour = np.array([10, 20, 30])
    mosaic = to_mosaic(np.tile(colour, (5, 7, 1)), pattern)[..., None]
    assert all((plane == colour[index]).all() for index, plane in colour_planes(mosaic, pattern))
    assert np.array_equal(colour_image(mosaic, pattern), np.tile(colour, (2, 3, 1)))


def test_block_means_leave_out_the_ragged_edge():
    image = np.random.default_rng(0).random((7, 11), np.float32)
    assert block_means(image, 3) == pytest.approx(image[:6, :9].reshape(2, 3, 3, 3).mean((1, 3)))


@pytest.mark.parametrize(("read", "tolerance_px"), [(read_at, 1 / 60), (read_exactly_at, 0.002)])
def test_a_ramp_reads_as_the_place_and_goes_on_past_its_edges(read, tolerance_px):
    ramp = np.dstack(np.meshgrid(np.arange(9), np.arange(6))).astype(np.float32)
    places = np.random.default_rng(0).uniform(-2, 10, (20, 20, 2))
    assert read(ramp, places) == pytest.approx(places.clip(0, (8, 5)), abs=tolerance_px)


@pytest.mark.parametrize("spread", [robust_spread, decile_spread])
def test_spreads_ignore_outliers(spread):
    values = np.random.default_rng(0).normal(0, 3, 20_000)
    values[:100] = 1e6
    assert spread(values) == pytest.approx(3, rel=0.03)
